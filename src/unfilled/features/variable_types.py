"""From what training windows hold to a model's variables: numbers, categories and events."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from unfilled.data.cells import results
from unfilled.data.cells.cells import Tally, number_text
from unfilled.data.cells.clock import plain_number
from unfilled.data.cells.column_names import names_codes
from unfilled.data.cells.labels import FEWEST_GROUPS
from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.store import HAPPENED, Store
from unfilled.data.cohort.timing import Timing, timings
from unfilled.errors import counted, kw, listed, quoted
from unfilled.features.families import rolled_up
from unfilled.features.windows import Visible, Window

MAX_LEVELS = 1_000
"""A category keeps this many of its commonest levels."""

RARE = "(rare)"
"""The level that stands for all those of a category that are not stored."""


@dataclass(frozen=True)
class Variable:
    name: str
    kind: Literal["number", "category", "event"]
    levels: tuple[str, ...] = ()
    column: bool = False
    """Whether it was a column, and not a name in a `variable` column."""
    part_of: str | None = None
    """The data's own name, where its cells make several variables."""
    form: str = results.PLAIN
    """The cells that it takes, as a `results.form_key`: those of one unit, half of a pair, or words."""
    is_binary: bool = False
    """Whether its numbers were only 0 and 1, so that no and yes mean those."""
    timing: Timing | None = None
    """How its events were timed in training, by which later ones are read. Format 1 does not say."""
    title: str | None = None
    """What results call it, if not by its name."""
    is_family: bool = False
    """Whether it is the event of any code under it that has no variable of its own."""

    @property
    def source(self) -> str:
        """The name of its column or code in the data."""
        return self.part_of or self.name


@dataclass(frozen=True)
class TypingRules:
    """What the user and the checks of a fit have decided about types."""

    categorical: Collection[str] = ()
    aside: Collection[str] = ()
    """The variables that are no inputs, such as ids."""
    is_private: bool = False
    """Whether to leave out what fewer than `FEWEST_GROUPS` have, as a model must."""
    groups: np.ndarray | None = None
    """A group for each of the `Samples` that cohorts select from, if the fit was given its own."""
    exempt: Collection[str] = ()
    """The variables that are stored whole all the same."""
    as_format_1: bool = False
    """For finishing a checkpoint of that format: codes are numbers, words among numbers are gaps, and
    levels are sorted as text."""


@dataclass
class Remarks:
    """What typing did to the data: for each kind of change, the variables that it befell."""

    bounded: list[str] = field(default_factory=list)
    worded: list[str] = field(default_factory=list)
    with_rare_levels: list[str] = field(default_factory=list)
    rare: list[str] = field(default_factory=list)
    families: list[str] = field(default_factory=list)
    free_text: list[str] = field(default_factory=list)
    lost_words: dict[str, Counter[str]] = field(default_factory=dict)

    @property
    def notes(self) -> list[str]:
        """For the summary."""
        said = {
            "A bound such as <0.01 counts as its number, in {}.": self.bounded,
            f'The words among the numbers are a category of their own, named "{results.TEXT}", in {{}}.': self.worded,
            f'Rare levels are the level "{RARE}" or, if few have one, missing, in {{}}.': self.with_rare_levels,
            "Rare codes count in their families: {}.": self.families,
            f"Fewer than {FEWEST_GROUPS} groups have these, so they are no inputs: {{}}.": self.rare,
        }
        return [text.format(listed(names)) for text, names in said.items() if names]

    @property
    def warnings(self) -> list[str]:
        """On cells that go unused, though the user may have meant them."""
        said = []
        if self.free_text:
            said.append(
                "Not used, for having a different text in nearly every row, like a note or an id: "
                f"{listed(self.free_text)}."
            )
        if self.lost_words:
            examples = [
                f"{quoted(name)}: {listed(sorted(words), 3)}" for name, words in self.lost_words.items()
            ]
            n_cells = sum(words.total() for words in self.lost_words.values())
            said.append(
                f"Rare words among numbers count as missing ({counted(n_cells, 'cell')}). {'; '.join(examples[:5])}. "
                f"If a variable is a category, list it in {kw.categorical}."
            )
        return said


@dataclass
class _Held:
    """What one variable of a store holds in the windows."""

    tally: Tally = field(default_factory=Tally)
    forms: set[str] = field(default_factory=set)
    """Those of its numbers; see `results.forms`."""
    texts: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    """For each of its values, the first few groups that have it."""

    def n_groups(self, texts: Collection[str]) -> int:
        """How many groups have any of `texts`, counted at least up to `FEWEST_GROUPS`."""
        return len(set().union(*(self.texts[text] for text in texts)))


def find_variables(cohort: CohortData, window: Window, rules: TypingRules) -> tuple[list[Variable], Remarks]:
    """Type every variable that the windows of `cohort` hold, in order of name."""
    store = cohort.store
    roles = cohort.roles
    declared = store.categorical | set(rules.categorical)
    own_names = {*store.columns, *rules.exempt, *(roles.include or ()), *(row.name for row in roles.codes)}
    groups = cohort.groups if rules.groups is None else rules.groups[cohort.rows]
    group = np.unique(groups, return_inverse=True)[1]
    # Groups that are this few are centres and not patients, and what all of them have names nobody.
    fewest = min(FEWEST_GROUPS, int(group.max(initial=0)) + 1) if rules.is_private else 1
    fewest_for_words = math.inf if rules.as_format_1 else fewest if rules.is_private else FEWEST_GROUPS
    variables = list[Variable]()
    remarks = Remarks()
    n_units = Counter(code for code, _ in roles.units)
    stated_units = {code: unit for code, unit in roles.units if n_units[code] == 1}
    contents = _contents(cohort, window, declared, group)
    family_of = dict[str, str]()
    codes = [
        name for name, held in contents.items() if name not in own_names and set(held.texts) == {HAPPENED}
    ]
    if rules.is_private and codes:
        family_of = rolled_up(_groups_having(codes, cohort, window, group), store.glossary, fewest)
        remarks.families = sorted(set(family_of.values()).difference(contents))
        variables += [Variable(name, "event", is_family=True) for name in remarks.families]
    for name, held in sorted(contents.items()):
        if name in rules.aside or name in family_of:
            continue
        if name not in own_names and held.n_groups(list(held.texts)) < fewest:
            remarks.rare.append(name)
            continue
        tally = held.tally
        column = name in store.columns
        is_coded = not rules.as_format_1 and _holds_codes(name, tally)
        if not tally.numbers and set(tally.words) <= {results.DASH}:
            variables += [] if column else [Variable(name, "event")]
        elif tally.is_numeric and name not in declared and not is_coded:
            own = _numbers(name, held.forms, stated_units.get(name), column)
            variables += [replace(each, is_binary=set(tally.numbers) <= {"0", "1"}) for each in own]
            variables += _words_among_numbers(name, held, column, fewest_for_words, remarks)
            if any(re.match(results.BOUND, text) for text in tally.numbers):
                remarks.bounded.append(name)
        else:
            needed = 1 if name in rules.exempt else fewest
            own = _category(name, held, column, name in declared, needed, remarks)
            variables += own if rules.as_format_1 else map(_with_numbers_in_order, own)
    if store.clock is not None:
        timing = timings(store)
        timing |= {family: timing[code] for code, family in family_of.items()}
        variables = [replace(variable, timing=timing[variable.source]) for variable in variables]
    variables = [replace(variable, title=_title_of(variable, store)) for variable in variables]
    return sorted(variables, key=lambda variable: variable.name), remarks


def _title_of(variable: Variable, store: Store) -> str | None:
    title = store.glossary.title_of(variable.source)
    return title and title + variable.name.removeprefix(variable.source)


def _groups_having(
    codes: list[str], cohort: CohortData, window: Window, group: np.ndarray
) -> dict[str, np.ndarray]:
    """The distinct groups that have each of these variables in a window."""
    store = cohort.store
    n_groups = int(group.max()) + 1
    done = 0
    pairs = []
    for seen in window.visible(cohort, once=True):
        pairs.append(
            np.unique(store.code_variable[seen.code].astype(np.int64) * n_groups + group[done + seen.sample])
        )
        done += seen.n_samples
    variable, having = np.divmod(np.unique(np.concatenate(pairs)), n_groups)
    found = {store.variables[at]: having[rows] for at, rows in ragged.by_key(variable)}
    return {code: found[code] for code in codes}


def _holds_codes(name: str, tally: Tally) -> bool:
    """Whether its numbers name things, by the variable's name or by leading zeros that are no padding."""
    texts = list(tally.numbers)
    is_whole = all(text.isascii() and text.isdigit() for text in texts)
    if names_codes(name):
        return is_whole or "icd" in name.lower()
    if not is_whole or not any(re.match(r"0\d", text) for text in texts):
        return False
    numbers = [int(text) for text in texts]
    is_padded = len(set(map(len, texts))) == 1 and max(numbers) - min(numbers) < 4 * len(numbers)
    return not is_padded


def _numbers(name: str, forms: set[str], stated_unit: str | None, column: bool) -> list[Variable]:
    """One variable for each unit and each half of a pair. Bare numbers go with a unit that is the only one.

    `stated_unit` is that of the column `unit=`, if any.
    """
    if stated_unit is not None and forms == {results.PLAIN}:
        forms = {stated_unit}
    unambiguous = {results.form_key(form) for form in forms}
    written = {results.form_key(form, unambiguous): form for form in sorted(forms, reverse=True)}
    units = [key for key in written if results.is_unit(key)]
    if len(units) == 1:
        written.pop(results.PLAIN, None)
    variables = []
    for key, form in written.items():
        if key == results.PLAIN or units == [key]:
            variables.append(Variable(name, "number", column=column, form=key))
        else:
            own = f"{name} [{form}]" if key in units else f"{name} {form}"
            variables.append(Variable(own, "number", column=column, part_of=name, form=key))
    return variables


def _words_among_numbers(
    name: str, held: _Held, column: bool, fewest: float, remarks: Remarks
) -> list[Variable]:
    """A category for the words that `fewest` groups have among a variable's numbers, such as `NEG`."""
    counts = held.tally.words
    words = [word for word in counts if not results.is_no_result(word)]
    if results.DASH in counts and results.has_plus(counts):
        words.append(results.DASH)
    usual = [word for word in words if held.n_groups([word]) >= fewest]
    levels = tuple(sorted(sorted(usual, key=lambda word: (-counts[word], word))[:MAX_LEVELS]))
    if lost := set(words) - set(levels):
        remarks.lost_words[name] = Counter({word: counts[word] for word in lost})
    if not levels:
        return []
    remarks.worded.append(name)
    own = f"{name} {results.TEXT}"
    return [Variable(own, "category", levels, column, name, results.TEXT)]


def _category(
    name: str, held: _Held, column: bool, is_declared: bool, fewest: int, remarks: Remarks
) -> list[Variable]:
    """The variable with the levels that `fewest` groups have, unless it is free text."""
    counts = held.tally.numbers + held.tally.words
    if not results.has_plus(counts):
        del counts[results.DASH]
    if not is_declared and len(counts) > max(30, 0.9 * counts.total()):
        remarks.free_text.append(name)
        return []
    usual = [level for level in counts if held.n_groups([level]) >= fewest]
    levels = set(sorted(usual, key=lambda level: (-counts[level], level))[:MAX_LEVELS])
    if rest := set(counts) - levels:
        levels |= {RARE} if held.n_groups(rest) >= fewest else set()
        remarks.with_rare_levels.append(name)
    return [Variable(name, "category", tuple(sorted(levels)), column)] if levels else []


def _with_numbers_in_order(category: Variable) -> Variable:
    """The category with any numbers first among its levels, from the least, so that 9 comes before 10."""
    numbers = {level: x for level in category.levels if (x := plain_number(level)) is not None}
    words = [level for level in category.levels if level not in numbers]
    return replace(category, levels=(*sorted(numbers, key=numbers.__getitem__), *words))


def _contents(
    cohort: CohortData, window: Window, declared: Collection[str], group: np.ndarray
) -> dict[str, _Held]:
    """What each variable holds. Numbers are told apart only where the type or the levels depend on them."""
    store = cohort.store
    in_doubt = np.array([name in declared or names_codes(name) for name in store.variables], dtype=bool)
    in_doubt[store.code_variable[[bool(word) for word in store.code_word]]] = True
    found: dict[str, _Held] = defaultdict(_Held)
    done = 0
    for seen in window.visible(cohort, once=True):
        for code, number, count, groups in _values(seen, group[done + seen.sample], in_doubt, store):
            held = found[store.variables[store.code_variable[code]]]
            word = store.code_word[code]
            if word != results.SECOND_WORD:
                held.tally.add(word, number, count)
            if not np.isnan(number):
                held.forms.add(store.code_form[code])
            if len(holders := held.texts[number_text(number) if word is None else word]) < FEWEST_GROUPS:
                holders.update(groups)
        done += seen.n_samples
    return found


def _values(
    seen: Visible, group: np.ndarray, in_doubt: np.ndarray, store: Store
) -> Iterator[tuple[int, float, int, list[int]]]:
    """Each distinct code and number, with its count and up to `FEWEST_GROUPS` of its groups.

    In a variable that is not `in_doubt`, all numbers but 0 and 1 count as 2.
    """
    apart = in_doubt[store.code_variable[seen.code]] | np.isnan(seen.number)
    numbers, which = np.unique(np.append([0.0, 1.0, 2.0], seen.number[apart]), return_inverse=True)
    position = np.where(seen.number == 0, which[0], np.where(seen.number == 1, which[1], which[2]))
    position[apart] = which[3:]
    key = seen.code * np.int64(len(numbers)) + position
    order = np.lexsort((group, key)) if (np.diff(group) < 0).any() else ragged.stable_order(key)
    key = key[order]
    group = group[order]
    starts = ragged.run_starts(key)
    new_groups = ragged.run_starts(key, group)
    bounds = np.append(np.searchsorted(new_groups, starts), len(new_groups)).tolist()
    codes, positions = np.divmod(key[starts], len(numbers))
    rows = zip(codes.tolist(), numbers[positions].tolist(), np.diff(starts, append=len(key)), strict=True)
    for at, (code, number, count) in enumerate(rows):
        own = new_groups[bounds[at] : min(bounds[at + 1], bounds[at] + FEWEST_GROUPS)]
        yield code, number, int(count), group[own].tolist()
