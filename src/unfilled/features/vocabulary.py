"""The variables and category levels that a model knows, and any store's observations in their terms."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from unfilled.data.cells import results
from unfilled.data.cells.cells import number_text
from unfilled.data.cells.glossary import told_apart
from unfilled.data.cells.labels import Known
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.store import HAPPENED, Store
from unfilled.errors import InputError, choices, quoted
from unfilled.features.variable_types import RARE, Remarks, TypingRules, Variable, find_variables
from unfilled.features.windows import Visible, Window

_ANSWERS = Known(["no", "yes"])
_LARGEST = 1e100
"""Numbers are held within this, so that their sums and squares stay finite."""


@dataclass(frozen=True)
class Observations:
    """`Visible` in a vocabulary's terms: `value` is the number, the level's position, or 1 for an event."""

    n_samples: int
    sample: np.ndarray
    time: np.ndarray
    variable: np.ndarray
    value: np.ndarray
    first_sample: int
    """The position in the cohort of the sample from which `sample` counts."""

    @property
    def cohort_sample(self) -> np.ndarray:
        """The position in the cohort of each observation's sample."""
        return self.sample + self.first_sample


@dataclass(frozen=True)
class Vocabulary:
    """Variables, each with its type. A fit puts them in order of name."""

    variables: tuple[Variable, ...]

    def __len__(self) -> int:
        return len(self.variables)

    @cached_property
    def names(self) -> list[str]:
        """What results call the variables."""
        return told_apart([each.name for each in self.variables], (each.title for each in self.variables))

    def title_of(self, source: str) -> str:
        """What results call one of `sources`."""
        return next(
            (name for name, each in zip(self.names, self.variables, strict=True) if each.name == source),
            source,
        )

    def position(self, name: Any) -> int:
        """That of the variable with this name or title."""
        for known in ([each.name for each in self.variables], self.names):
            if isinstance(name, str) and name in known:
                return known.index(name)
        raise InputError(f"The model has no variable {quoted(name)}. {choices(name, self.names)}")

    def sources_in(self, store: Store) -> list[str | None]:
        """For each variable of a store, the one of `sources` that it counts in: its own, or its family; if any."""
        found = [name if name in self.kinds else None for name in store.variables]
        if families := {each.name for each in self.variables if each.is_family}:
            has_values = np.zeros(len(found), dtype=bool)
            has_values[store.code_variable[[word != HAPPENED for word in store.code_word]]] = True
            for at in (at for at in np.flatnonzero(~has_values) if found[at] is None):
                found[at] = next(
                    (each for each in store.glossary.families_of(store.variables[at]) if each in families),
                    None,
                )
        return found

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The type of each column or code of the data that the variables come from."""
        return {each.source: "number" if each.part_of else each.kind for each in self.variables}

    @property
    def sources(self) -> list[str]:
        """The names of those columns and codes."""
        return list(self.kinds)

    @cached_property
    def n_levels(self) -> np.ndarray:
        """The number of levels of each variable: 0 unless it is a category."""
        return np.array([len(variable.levels) for variable in self.variables], dtype=np.int64)

    @property
    def n_parameters(self) -> int:
        """How many coefficients the plainest regression on these variables has."""
        return max(int((self.n_levels - 1).clip(1).sum()), 1)

    @cached_property
    def rare_level(self) -> np.ndarray:
        """The position of `RARE` among each variable's levels, or NaN."""
        return np.array([v.levels.index(RARE) if RARE in v.levels else np.nan for v in self.variables])

    @classmethod
    def fit(
        cls, cohort: CohortData, window: Window, rules: TypingRules | None = None
    ) -> tuple["Vocabulary", Remarks]:
        """Type every variable that the windows of `cohort` hold, and say what that did to the data."""
        variables, remarks = find_variables(cohort, window, rules or TypingRules())
        return cls(tuple(variables)), remarks

    def extended_by(self, other: "Vocabulary") -> "Vocabulary":
        """These variables and levels in their places, followed by those that only `other` has."""
        theirs = {each.name: each.levels for each in other.variables}
        own = (
            replace(each, levels=tuple(dict.fromkeys([*each.levels, *theirs.get(each.name, ())])))
            if each.levels
            else each
            for each in self.variables
        )
        return Vocabulary((*own, *(each for each in other.variables if each.source not in self.kinds)))

    def observations(
        self, cohort: CohortData, window: Window, *, once: bool = False
    ) -> Iterator[Observations]:
        """What `Window.visible` gives of the known variables."""
        translate = Translation(self, cohort.store)
        first_sample = 0
        for seen in window.visible(cohort, once=once):
            variable, value = translate(seen)
            known = ~np.isnan(value)
            arrays = seen.sample[known], seen.time[known], variable[known], value[known]
            yield Observations(seen.n_samples, *arrays, first_sample)
            first_sample += seen.n_samples

    def state(self) -> list[dict[str, Any]]:
        return [asdict(variable) for variable in self.variables]

    @classmethod
    def from_state(cls, state: list[dict[str, Any]]) -> "Vocabulary":
        return cls(tuple(replace(Variable(**each), levels=tuple(each["levels"])) for each in state))


class Translation:
    """From the observations of one store to a vocabulary's variables and values.

    The value is NaN where a model cannot use the observation. The variable is then -1 if that is harmless, as
    for a gap or a variable that the model does not know, and otherwise the one whose cell could not be read.
    """

    def __init__(self, vocabulary: Vocabulary, store: Store) -> None:
        self._vocabulary = vocabulary
        self._levels = {at: Known(v.levels) for at, v in enumerate(vocabulary.variables) if v.levels}
        by_form: dict[str, dict[str, int]] = defaultdict(dict)
        for at, variable in enumerate(vocabulary.variables):
            by_form[variable.source][variable.form] = at
        self._variable = np.full(len(store.code_word), -1, dtype=np.int32)
        self._constant = np.full(len(store.code_word), np.nan)
        self._is_number = np.zeros(len(store.code_word), dtype=bool)
        self._is_numbered_level = np.zeros(len(store.code_word), dtype=bool)
        sources = vocabulary.sources_in(store)
        for code, owner in enumerate(store.code_variable.tolist()):
            if (name := sources[owner]) is None:
                continue
            if vocabulary.kinds[name] == "number":
                self._add_result(code, store.code_word[code], store.code_form[code], by_form[name])
            else:
                self._add_level(code, store.code_word[code], by_form[name][results.PLAIN])

    def _add_result(self, code: int, word: str | None, form: str, by_form: dict[str, int]) -> None:
        """Route a code of a numeric variable to the part of it that takes cells of this form."""
        key = results.form_key(form, by_form) if form else form
        whole = [at for at in by_form.values() if self._vocabulary.variables[at].part_of is None]
        # A bare number is in the variable's one unit, and any unit is that of a variable that stated none.
        has_no_unit = not any(map(results.is_unit, by_form))
        fitting = [by_form[key]] if key in by_form else []
        if key == results.PLAIN or (results.is_unit(key) and has_no_unit):
            fitting += whole
        if fitting and key != results.TEXT:
            self._variable[code] = fitting[0]
            self._is_number[code] = True
        elif fitting and (position := self._levels[fitting[0]].position(word)) >= 0:
            self._variable[code] = fitting[0]
            self._constant[code] = position
        elif (
            whole
            and self._vocabulary.variables[whole[0]].is_binary
            and (answer := _ANSWERS.position(word)) >= 0
        ):
            self._variable[code] = whole[0]
            self._constant[code] = answer
        elif word is None or (word != HAPPENED and not results.is_no_result(word)):
            self._variable[code] = (whole or list(by_form.values()))[0]

    def _add_level(self, code: int, word: str | None, at: int) -> None:
        """Route a code of a category, or of an event."""
        if word == results.SECOND_WORD:
            return
        if at not in self._levels:
            self._variable[code] = at
            self._constant[code] = 1.0
        elif word is None:
            self._variable[code] = at
            self._is_numbered_level[code] = True
        elif word not in (HAPPENED, results.DASH) or self._levels[at].position(word) >= 0:
            self._variable[code], self._constant[code] = at, self._level(at, word)

    def _level(self, variable: int, text: str) -> float:
        position = self._levels[variable].position(text)
        return self._vocabulary.rare_level[variable] if position < 0 else position

    def __call__(self, seen: Visible) -> tuple[np.ndarray, np.ndarray]:
        variable = self._variable[seen.code]
        number = seen.number.clip(-_LARGEST, _LARGEST)
        value = np.where(self._is_number[seen.code], number, self._constant[seen.code])
        if (numbered := self._is_numbered_level[seen.code]).any():
            numbers, which = np.unique(seen.number[numbered], return_inverse=True)
            keys, which = np.unique(variable[numbered] * np.int64(len(numbers)) + which, return_inverse=True)
            pairs = zip(*np.divmod(keys, len(numbers)), strict=True)
            value[numbered] = np.array([self._level(v, number_text(float(numbers[n]))) for v, n in pairs])[
                which
            ]
        return variable, value
