"""Events in long form: each row names its variable."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from unfilled.data.cells import codes, ids, results, sentinels
from unfilled.data.cells.cells import distinct_pairs, emptied
from unfilled.data.cells.notes import Notes
from unfilled.data.cells.patterns import with_matches
from unfilled.data.cells.roles import Code, Roles
from unfilled.data.cells.table import Table, name_key, respellings
from unfilled.data.cohort import selection
from unfilled.data.cohort.history import EventHistory
from unfilled.data.cohort.store import HAPPENED, Store, StoreBuilder, check_variable_count
from unfilled.data.readers.subjects import SubjectRows
from unfilled.errors import InputError, Suspicion, counted, kw, listed, quoted

CODE_COLUMN = "<which column names the variable>"
"""The position among the columns of `variable=` of the one that is filled in each row."""

_KINDS = {
    "diagnosis": r"diag|\bdx|dx\b|condition|problem|disease",
    "procedure": r"proc|\bpx|\bcpt|hcpcs|opcs|operation|surgery",
    "drug": r"drug|\bmeds?\b|medic|\brx|prescri|\bndc|\batc",
    "test": r"test|\blab(?!el)|analyte|item|variable|param|measure|component|observ|vital|loinc|assay",
}
_GENERAL = r"code|name|label|description|desc|concept|source|type|text|\bcd\b|id\b|(?<!icd)(?<!\d)\d+|\s"
_CODE = re.compile(r"[A-Za-z]?\d[\dA-Za-z.\-]*")


class LongForm:
    """The variable of each row of events in long form.

    Each row is of one kind: a code in a unit. `which` says of which, and the other fields have one entry each.
    """

    def __init__(self, table: Table, roles: Roles, notes: Notes, fitted: Collection[str]) -> None:
        """Name each row's variable.

        `fitted` are the names of a model's variables, which are found in another case or spacing too.
        """
        self.notes = notes
        keys, self.which = ids.keys_of(table, str(roles.variable), "variable")
        names = self._spelled_like(keys.to_list(), fitted, table, roles)
        self._written = set(names)
        given = roles
        roles = roles.among([*names, *(row.name for row in roles.codes)])
        if CODE_COLUMN in table.columns:
            code_of = self._by_column(names, table, roles, fitted)
            names = list(code_of)
            roles = _for_both_columns(roles, code_of)
        pairs = [(name, "") for name in names]
        if roles.unit in table.columns:
            units, unit = ids.keys_of(table, roles.unit, "unit", needed=False)
            kinds, self.which = distinct_pairs(self.which, unit + 1)
            texts = ["", *units]
            pairs = [(names[code], texts[unit]) for code, unit in kinds]
        self.which = self.which.astype(np.min_scalar_type(len(pairs)))
        lookup = codes.Codes(roles.codes, roles.literal)
        found = [lookup.find(*pair) for pair in pairs]
        self.rows = [row or Code(code, code) for (code, _), row in zip(pairs, found, strict=True)]
        withheld = {
            *roles.exclude,
            *roles.outcomes,
            roles.birth,
            *with_matches(table.withheld, set(names), ()),
        }
        used = [
            bool(row and selection.is_input(row.name, roles) and row.code not in withheld) for row in found
        ]
        self.is_input = np.array(used, dtype=bool)
        check_variable_count(sum(used), table.name)
        unlisted = [code for (code, _), row in zip(pairs, found, strict=True) if not row]
        self._note_unlisted(table, unlisted, roles)
        open_pairs = (pairs[at] for at in np.flatnonzero(used) if not self.rows[at].unit)
        apart, units_kept = codes.by_unit(open_pairs, roles.units)
        self.names = [
            f"{row.name} [{apart[pair]}]" if pair in apart and not row.unit else row.name
            for pair, row in zip(pairs, self.rows, strict=True)
        ]
        self.roles = replace(given, units=units_kept)
        self._warn_of_names()
        self._suspect_spellings()
        self._is_missing = self._missing(table, roles)

    def _by_column(
        self, keys: list[str], table: Table, roles: Roles, fitted: Collection[str]
    ) -> dict[str, str]:
        """Tell apart the codes that two columns share. Returns each name, in the order of `which`, with its code."""
        columns = roles.columns_of(roles.variable)
        kinds, kind = distinct_pairs(self.which, table.frame[CODE_COLUMN].to_numpy())
        placed = [(keys[code], columns[place]) for code, place in kinds]
        names = _told_apart(placed, roles, fitted, self.notes)
        code_of = {name: code for name, (code, _) in zip(names, placed, strict=True)}
        position = {name: at for at, name in enumerate(code_of)}
        self.which = np.array([position[name] for name in names], dtype=np.int32)[kind]
        return code_of

    def _spelled_like(
        self, keys: list[str], fitted: Collection[str], table: Table, roles: Roles
    ) -> list[str]:
        if not fitted or table.exact_codes:
            return keys
        inputs = [row.code for row in roles.codes] or fitted
        changes, said = respellings(keys, [*inputs, *roles.outcomes, *roles.exclude], table.name)
        for note in said:
            self.notes.append(note)
        # A file can also hold the model's spelling and another.
        known = {name_key(name): name for name in inputs}
        counts = Counter(map(name_key, inputs))
        own = {*inputs, *roles.named, *changes}
        others = [key for key in keys if key not in own and counts[name_key(key)] == 1 and _is_word(key)]
        if second := {key: known[name_key(key)] for key in others}:
            self.notes.append(f"{table.name}: {listed(second)} taken as {listed(second.values())}.")
        return [changes.get(key) or second.get(key, key) for key in keys]

    def _note_unlisted(self, table: Table, unlisted: list[str], roles: Roles) -> None:
        if len(unlisted) == len(self.rows) > 0 and not table.fitted.codes:
            raise InputError(
                f"{table.name} has none of the codes in {kw.codes}: it has {listed(unlisted, 3)}, and they are "
                f"{listed((row.code for row in roles.codes), 3)}. Spell them alike."
            )
        if unlisted := sorted(set(unlisted) - {*roles.outcomes, *roles.exclude, roles.birth}):
            self.notes.append(f"{table.name}: {counted(len(unlisted), 'code')} not in {kw.codes}, set aside.")

    def _warn_of_names(self) -> None:
        used = [(self.rows[at].name, self.names[at]) for at in np.flatnonzero(self.is_input)]
        if apart := sorted({name for base, name in used if base != name}):
            self.notes.warn(
                f"Kept apart by unit: {listed(apart)}. To merge units, give each its scale in a {kw.codes} table."
            )
        keys = {base: base.lower().rstrip(".") for base, _ in sorted(used)}
        counts = Counter(keys.values())
        if alike := [base for base, key in keys.items() if counts[key] > 1]:
            self.notes.warn(
                f"Kept apart although nearly alike: {listed(alike)}. If they are one variable, spell it one way."
            )

    def _suspect_spellings(self) -> None:
        """Suspect an input that is another spelling of an outcome, or of what is excluded.

        It would bring that back in.
        """
        for keyword in ("outcomes", "exclude"):
            named = {name_key(name): name for name in getattr(self.roles, keyword)}
            for row, is_input in zip(self.rows, self.is_input, strict=True) if named else ():
                if is_input and _is_word(row.code) and (other := named.pop(name_key(row.code), None)):
                    message = (
                        f"{quoted(row.code)} is an input, but {quoted(other)} is in {kw(keyword)}. If they are one "
                        "variable, spell it one way."
                    )
                    self.notes.suspicions.append(Suspicion(row.code, message))

    @property
    def known_names(self) -> list[str]:
        return sorted({name for row in self.rows for name in (row.code, row.name)} | self._written)

    def is_of(self, name: str | None) -> np.ndarray:
        """Which rows have this code or name."""
        return self.is_of_any([name])

    def is_of_any(self, names: Collection[str | None]) -> np.ndarray:
        wanted = set(names)
        return np.array([row.code in wanted or row.name in wanted for row in self.rows], dtype=bool)[
            self.which
        ]

    def history(self, events: SubjectRows, time: np.ndarray) -> EventHistory:
        """The timed rows of the codes that never have a value."""
        valued = np.zeros(len(self.rows), dtype=bool)
        if self.roles.value in events.table.columns:
            valued[self.which[events.table.frame[str(self.roles.value)].is_not_null().to_numpy()]] = True
        with_values = {row.name for row, own in zip(self.rows, valued & self.is_input, strict=True) if own}
        is_kept = np.array(
            [row.name not in with_values and not own for row, own in zip(self.rows, valued, strict=True)],
            dtype=bool,
        )
        rows = np.flatnonzero(is_kept[self.which] & (events.subject >= 0) & np.isfinite(time))
        names = [(row.code, row.name) if kept else () for row, kept in zip(self.rows, is_kept, strict=True)]
        return EventHistory(events.subject[rows], time[rows], self.which[rows], names)

    def add(self, builder: StoreBuilder, events: SubjectRows, time: np.ndarray) -> None:
        """Add the inputs to `builder`.

        A row without a value is kept as "happened". A model finds whether that is an event or a gap.
        """
        table = events.table
        value = self.roles.value
        chosen = self.is_input[self.which] & (events.subject >= 0) & ~self._is_missing
        if value in table.columns:
            frame = emptied(table.frame[value], ~chosen).to_frame()
            cells = replace(table, frame=frame, whole=table).values(value, self.notes)
        else:
            cells = pl.DataFrame(schema={"number": pl.Float64, "word": pl.String}).clear(len(table))
        empty = cells.select(pl.all_horizontal(pl.all().is_null())).to_series() & pl.Series(chosen)
        if empty.any():
            cells = cells.with_columns(word=cells["word"].set(empty, HAPPENED))
        cells = codes.converted(cells, self.rows, self.which, self.roles, self.notes)
        builder.add(self.names, self.which, events.subject, time, cells, chosen)

    def _missing(self, table: Table, roles: Roles) -> np.ndarray:
        """The rows whose value `missing=` names."""
        found = np.zeros(len(table), dtype=bool)
        counts = defaultdict[str, int](int)
        kinds_by_values = defaultdict(list)
        for at, row in enumerate(self.rows if roles.missing and roles.value in table.columns else ()):
            owners = (None, row.name, row.code)
            if values := frozenset(value for owner, value in roles.missing if owner in owners):
                kinds_by_values[values].append(at)
        for values, kinds in kinds_by_values.items():
            rows = np.flatnonzero(np.isin(self.which, kinds))
            found[rows] = sentinels.marked(table, table.frame[str(roles.value)].gather(rows), list(values))
        for at, count in enumerate(np.bincount(self.which[found]).tolist()):
            if count:
                counts[self.rows[at].name] += count
        sentinels.note(counts, self.notes)
        return found

    def values_of(self, name: str, table: Table) -> tuple[np.ndarray, pl.Series]:
        """The rows of a variable that is an outcome, and their values."""
        rows = np.flatnonzero(self.is_of(name) & ~self._is_missing)
        if self.roles.value not in table.columns:
            return rows, pl.Series(name, [None] * len(rows), pl.Boolean)
        values = table.frame[str(self.roles.value)].gather(rows)
        if not any(row.converts for row in self.rows if name in (row.code, row.name)):
            return rows, table.typed(values)
        cells = codes.converted(table.parse(values), self.rows, self.which[rows], self.roles, self.notes)
        return rows, cells["number"].fill_nan(None)


def _is_word(name: str) -> bool:
    """Whether a name has a word in it. In a word, unlike a code or a symbol, case makes no difference."""
    return re.search(r"[^\W\d]{4}", name) is not None


def _for_both_columns(roles: Roles, code_of: dict[str, str]) -> Roles:
    """`roles`, in which a code that is included, excluded or has a sentinel is so under each name that it got."""

    def with_own(names: tuple[str, ...]) -> tuple[str, ...]:
        return (*names, *(name for name, code in code_of.items() if code in names))

    missing = tuple(
        (name, value) for owner, value in roles.missing for name in (with_own((owner,)) if owner else [None])
    )
    include = roles.include and with_own(roles.include)
    return replace(roles, include=include, exclude=with_own(roles.exclude), missing=missing)


def gap_codes(store: Store, fitted_kinds: Mapping[str, str]) -> np.ndarray:
    """Which codes are an empty result of a variable that has values. Those start no window."""
    words = list(zip(store.code_variable.tolist(), store.code_word, strict=True))
    signed = {owner for owner, word in words if word and results.has_plus([word])}
    is_gap = [word == HAPPENED or (word == results.DASH and owner not in signed) for owner, word in words]
    empty = np.array(is_gap, dtype=bool)
    valued = np.isin(np.arange(len(store.variables)), store.code_variable[~empty])
    for at, name in enumerate(store.variables):
        if name in fitted_kinds:
            valued[at] = fitted_kinds[name] != "event"
    return empty & valued[store.code_variable]


def _qualified(code: str, column: str) -> str:
    return f"{code} ({column})"


def _told_apart(
    found: Sequence[tuple[str, str]], roles: Roles, fitted: Collection[str], notes: Notes
) -> list[str]:
    """The name of each (code, column): the code, followed by its column where another column means another thing.

    A name that a model or a keyword has is kept, so a batch with only one of the columns is named as in training.
    """
    known = {name.partition(" [")[0] for name in fitted}
    columns = defaultdict(set)
    for code, column in found:
        columns[code].add(column)
    shared = {
        code for code, own in columns.items() if any(_differ(code, *pair) for pair in combinations(own, 2))
    }
    taken = known | {*roles.outcomes, *(row.code for row in roles.codes)}
    named = taken | roles.named
    asked = {code for code, column in found if _qualified(code, column) in named}
    doubtful = sorted((shared - asked) & taken)
    for code in doubtful[:1]:
        both = sorted(columns[code])
        way_out = (
            "The model knows it from only one of them: remove the other's rows, or fit again with both"
            if code in known
            else f"Say which is meant, as {' or '.join(quoted(_qualified(code, column)) for column in both)}"
        )
        message = f"The code {quoted(code)} is in two columns of {kw.variable}, {listed(both)}. {way_out}."
        notes.suspicions.append(Suspicion(both[-1], message))
    apart = shared.union(asked).difference(doubtful)
    if both := sorted(shared & apart):
        examples = (_qualified(both[0], column) for column in sorted(columns[both[0]]))
        notes.append(
            f"{counted(len(both), 'code')} in two columns of {kw.variable}, kept apart, such as {listed(examples)}. "
            "If the columns mean the same, give them one name."
        )
    return [_qualified(code, column) if code in apart else code for code, column in found]


def _differ(code: str, one: str, other: str) -> bool:
    """Whether a code means different things in columns of these names. A word, unlike a number, seldom does."""
    kinds = {_kind(one), _kind(other)}
    if len(kinds) == 1 or kinds == {"test", ""}:
        return False
    return kinds <= set(_KINDS) or _CODE.fullmatch(code) is not None


def _kind(column: str) -> str:
    """What a column names: one of `_KINDS`, or else its name without the words that any such column has."""
    words = re.sub(r"[\W_]+", " ", column.lower())
    kinds = (kind for kind, form in _KINDS.items() if re.search(form, words))
    return next(kinds, re.sub(_GENERAL, "", words))
