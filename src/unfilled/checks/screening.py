"""The one place that judges the inputs before a fit: ids, codes for "missing", and leaks of the outcome."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unfilled.checks import leaks
from unfilled.data.cells import column_names, sentinels
from unfilled.data.cells.cells import number_text
from unfilled.data.cells.column_names import VALUE_WORDS, VARIABLE_WORDS, named
from unfilled.data.cells.ids import is_serial
from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.store import ELAPSED
from unfilled.errors import Suspicion, counted, kw, listed, quoted
from unfilled.features import silence
from unfilled.features.variable_types import TypingRules, Variable
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window

_MOST_SAMPLES = 20_000
_FEWEST_ENTRIES = 3


class GuardedOutcome(NamedTuple):
    """What no input may give away, with an entry for each sample."""

    classes: np.ndarray | None = None
    """Numbered from 0: the class, or whether the event happened."""
    quantity: np.ndarray | None = None
    """A number to predict, or a survival time."""
    is_from_0: bool = False
    """Whether it is a survival time without an entry."""

    def at(self, rows: np.ndarray) -> "GuardedOutcome":
        classes, quantity = (None if each is None else each[rows] for each in (self.classes, self.quantity))
        return self._replace(classes=classes, quantity=quantity)

    @property
    def quarters(self) -> np.ndarray | None:
        """The quantity as four classes."""
        if self.quantity is None:
            return None
        return np.searchsorted(np.quantile(self.quantity, [0.25, 0.5, 0.75]), self.quantity)


@dataclass
class Findings:
    aside: list[str] = field(default_factory=list)
    """The inputs that are ids or dates, which a model does not use."""
    leaking: list[str] = field(default_factory=list)
    """The inputs that give the outcome away. Each has a suspicion."""
    coded: list[str] = field(default_factory=list)
    """The inputs that seem to have a code for "missing". Each has a suspicion."""
    suspicions: list[Suspicion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _Input(NamedTuple):
    """One variable in the samples that are judged."""

    variable: Variable
    values: np.ndarray
    """All its observations."""
    samples: np.ndarray
    """The samples that have it."""
    last: np.ndarray
    """The last value in each of those."""
    is_timed: bool


def screen(
    cohort: CohortData,
    window: Window,
    outcome: GuardedOutcome,
    *,
    groups: np.ndarray | None = None,
    categorical: Collection[str] = (),
    allowed: Collection[str] = (),
    is_whole_record: bool = False,
) -> Findings:
    """Judge the inputs of a fit, on a seeded draw of its samples.

    Args:
        cohort: The samples of the fit.
        window: What the model will see of them.
        outcome: Theirs; empty for a fit without one.
        groups: Theirs, if not the cohort's own.
        categorical: The variables that the user declared to be categories.
        allowed: The words of `allow=`. These variables are not judged.
        is_whole_record: Whether the user chose `window="all"`, so that there is no prediction time.
    """
    findings = Findings(suspicions=list(cohort.notes.suspicions), notes=list(cohort.samples.links))
    findings.suspicions += _mistaken_roles(cohort)
    group = np.unique(cohort.groups if groups is None else groups, return_inverse=True)[1]
    if outcome.is_from_0 and window.clock is None:
        findings.suspicions += _unread_entries(cohort, window, outcome, group)
    rows = _drawn(cohort, window, outcome, group)
    cohort = cohort[rows]
    outcome = outcome.at(rows)
    group = group[rows]
    vocabulary = Vocabulary.fit(cohort, window, TypingRules(categorical))[0]
    # A user who gives one input alone means it.
    numbered = set(vocabulary.kinds).difference(categorical) if len(vocabulary) > 1 else set()
    separating = []
    if cohort.samples.has_names:
        # A column of text in which nearly every row differs is no variable, whatever its name.
        unused = cohort.store.columns.difference(vocabulary.kinds, allowed)
        findings.aside += sorted(filter(column_names.names_a_record, unused))
        findings.notes += [f"{quoted(name)} is an id, so it is no input." for name in findings.aside]
    stset = column_names.made_by_stset({*cohort.store.columns, *cohort.samples.outcomes})
    if of_outcome := [name for name in stset if name in cohort.store.columns and name not in allowed]:
        findings.aside += of_outcome
        findings.notes.append(
            f"Stata's stset keeps an outcome in these, so they are no inputs: {listed(of_outcome)}."
        )
    for each in _inputs(cohort, window, vocabulary):
        name = each.variable.source
        if (
            name in allowed
            or name in of_outcome
            or name == ELAPSED
            or _is_set_aside(each, cohort, numbered, findings)
        ):
            continue
        if each.variable.kind == "number" and (codes := sentinels.spikes(each.values, each.variable.column)):
            findings.coded.append(name)
            findings.suspicions.append(_sentinel(name, codes, each.values))
        # An event within the window was known by the prediction time, however much it foretells. And an array
        # is no raw export: whoever made it chose its columns.
        is_foretelling = each.variable.kind == "event" and each.is_timed and not is_whole_record
        if (cause := _leak(each, outcome, group)) and cohort.samples.has_names and not is_foretelling:
            findings.suspicions.append(Suspicion(name, f"{quoted(name)} {cause}."))
            findings.leaking.append(name)
        elif cause or _separates(each, outcome):
            separating.append(name)
    if separating:
        findings.warnings.append(
            f"The outcome follows almost exactly from {listed(separating)} alone. Make sure that this is known "
            f"at the prediction time; if not, {_leave_out()}."
        )
    if not is_whole_record:
        findings.suspicions += _early_ends(cohort, window, vocabulary, outcome)
    return findings


def _leave_out() -> str:
    return f"leave it out: drop the column, or read with {kw.exclude}"


def _mistaken_roles(cohort: CohortData) -> list[Suspicion]:
    """A suspicion if the names of the columns show that long form was read as wide, or the wrong way round."""
    store = cohort.store
    roles = cohort.roles
    if named(VALUE_WORDS, [roles.variable]) and named(VARIABLE_WORDS, [roles.value]):
        swapped = f"{kw.variable(str(roles.value))} and {kw.value(str(roles.variable))}"
        message = f"The columns of events look swapped. If so, read them with {swapped}."
        return [Suspicion(str(roles.variable), message)]
    inputs = [name for name in roles.columns if name in store.columns and store.clock is not None]
    variables = named(VARIABLE_WORDS, inputs)
    values = named(VALUE_WORDS, inputs)
    if not (variables and values) or roles.variable is not None:
        return []
    message = (
        f"{quoted(variables[0])} and {quoted(values[0])} are read as two variables. If one names what the other "
        f"holds, read the events with {kw.variable(variables[0])} and {kw.value(values[0])}."
    )
    return [Suspicion(variables[0], message)]


def _unread_entries(
    cohort: CohortData, window: Window, outcome: GuardedOutcome, group: np.ndarray
) -> list[Suspicion]:
    """A suspicion if a table has a delayed entry: by a column's name, or as it begins where censored rows end."""
    assert outcome.quantity is not None
    time = outcome.quantity
    is_censored = outcome.classes == 0
    columns = {
        n: c.to_numpy() for n in cohort.samples.outcomes if (c := cohort.outcome(n)).dtype.is_numeric()
    }
    for each in _inputs(cohort, window, Vocabulary.fit(cohort, window)[0]):
        if each.variable.kind == "number":
            columns[each.variable.source] = np.bincount(each.samples, each.last, len(time))
    for name, column in columns.items():
        start = np.nan_to_num(column)
        if (start > time).any() or (is_late := start > 0).sum() < _FEWEST_ENTRIES:
            continue
        # A score called T0 may lie below all times. An entry lies among them, and still never after its own.
        is_among_times = len(np.unique(start[start > np.quantile(time, 0.05)])) >= _FEWEST_ENTRIES
        if column_names.is_plainly_an_entry(name) and is_among_times:
            message = (
                f"{quoted(name)} looks like the time from which each row is at risk, and the rows would wrongly count "
                f"from time 0. Name it with {kw.entry(name)}."
            )
            return [Suspicion(name, message)]
        # Without groups, any two rows could be one patient's, so the name must say so too.
        whose = 0 * group if column_names.names_an_entry(name) else group
        ends = Counter(zip(whose[is_censored], time[is_censored], strict=True))
        begins = Counter(zip(whose[is_late & (start < time)], start[is_late & (start < time)], strict=True))
        if (begins & ends).total() >= 0.8 * is_late.sum():
            message = (
                f"{quoted(name)} begins where other rows end, so the rows look like (start, stop, event), and each "
                f"would wrongly count from time 0. Name the start with {kw.entry(name)}."
            )
            return [Suspicion(name, message)]
    return []


def _drawn(cohort: CohortData, window: Window, outcome: GuardedOutcome, group: np.ndarray) -> np.ndarray:
    """The positions of the samples to judge.

    They are one of each subject and class, since its others prove no more. A group with a single class, as a patient
    has and a centre has not, counts as one subject.
    """
    kind = np.zeros(len(cohort), dtype=np.int64) if outcome.classes is None else outcome.classes
    subject = cohort.subject
    if outcome.classes is not None:
        is_mixed = np.bincount(np.unique(np.column_stack([group, kind]), axis=0)[:, 0]) > 1
        subject = np.where(is_mixed[group], subject, -1 - group)
    order = np.random.default_rng(0).permutation(len(cohort))
    key = subject * np.int64(kind.max() + 1) + kind
    rows = order[np.sort(np.unique(key[order], return_index=True)[1])][:_MOST_SAMPLES]
    return np.sort(rows[: window.n_within(cohort[rows])])


def _inputs(cohort: CohortData, window: Window, vocabulary: Vocabulary) -> Iterator[_Input]:
    variable, value, sample, is_timed = ragged.concatenated(
        (seen.variable, seen.value, seen.cohort_sample, ~np.isnan(seen.time))
        for seen in vocabulary.observations(cohort, window)
    )
    for index, where in ragged.by_key(variable):
        last = where[np.append(ragged.run_starts(sample[where])[1:], len(where)) - 1]
        yield _Input(
            vocabulary.variables[index], value[where], sample[last], value[last], is_timed[where].any()
        )


def _is_set_aside(each: _Input, cohort: CohortData, numbered: Collection[str], findings: Findings) -> bool:
    """Whether it is an id, a row number or a date. If so, `findings` has it.

    `numbered` are the inputs that could be row numbers.
    """
    name = each.variable.source
    variable = each.variable
    if not variable.column or not cohort.samples.has_names:
        return False
    n_distinct = len(variable.levels) or len(np.unique(each.last))
    is_whole = len(each.last) > 0.9 * len(cohort)
    is_dated = variable.kind == "number" and column_names.names_a_date(name)
    if column_names.is_id(name, n_distinct, len(each.last)):
        findings.notes.append(f"{quoted(name)} is an id, so it is no input.")
    elif is_whole and variable.kind == "number" and name in numbered and is_serial(each.last):
        findings.warnings.append(
            f"{quoted(name)} numbers the rows, like an id, so it is no input. If it is a measurement, pass "
            f"{kw.allow([name])}."
        )
    elif is_dated and 1_000 < each.values.min() <= each.values.max() < 80_000:
        findings.warnings.append(
            f"{quoted(name)} holds a spreadsheet's dates as numbers, and dates are no inputs. If it is a "
            f"measurement, pass {kw.allow([name])}."
        )
    else:
        return False
    findings.aside.append(name)
    return True


def _sentinel(name: str, codes: Sequence[float], values: np.ndarray) -> Suspicion:
    rest = values[~np.isin(values, codes)]
    texts = ", ".join(map(number_text, codes))
    return Suspicion(
        name,
        f"{quoted(name)} is {texts} in {counted(len(values) - len(rest), 'cell')}, far from all its other values "
        f'({rest.min():g} to {rest.max():g}). If that stands for "missing", read the data with '
        f"{kw.missing({name: json.loads(f'[{texts}]')})}.",
    )


def _leak(each: _Input, outcome: GuardedOutcome, group: np.ndarray) -> str | None:
    """How the variable gives the outcome away, with the ways out; `None` if it does not."""
    if_later = f"If it is known only once the outcome is, {_leave_out()}"
    is_number = each.variable.kind == "number"
    is_common = len(each.samples) >= 0.3 * len(group)
    if outcome.classes is not None and leaks.is_filled_for_one_class(each.samples, outcome.classes):
        return f"is filled for one outcome only, so it gives the outcome away. {if_later}"
    is_filled = np.bincount(each.samples, minlength=len(group))
    if outcome.classes is not None and leaks.tells_one_class(is_filled, outcome.classes):
        return f"is empty for one outcome only, so it gives the outcome away. {if_later}"
    # Among thousands of rare codes, some tell the outcome of their few samples.
    if not (is_common or (each.variable.column and len(each.samples) >= 30)):
        return None
    values = each.last
    is_few = len(np.unique(each.last)) <= leaks.FEW_VALUES
    if outcome.quantity is not None:
        quantities = outcome.quantity[each.samples]
        if is_number and leaks.is_in_the_order_of(values, quantities):
            return f"is the outcome on another scale. {if_later}"
        if is_few and leaks.is_cut_from(values, quantities):
            return f"is the outcome in bands or in other words. {if_later}"
    classes = outcome.quarters if outcome.classes is None else outcome.classes
    if classes is None or (is_few and outcome.classes is None):
        return None
    classes = classes[each.samples]
    is_recoding = f"is the outcome in other words: its values tell who has which outcome. {if_later}"
    if is_few:
        is_told = leaks.tells_one_class(values, classes) or leaks.varies_in_one_class(values, classes)
        return is_recoding if is_told else None
    if outcome.classes is not None and leaks.varies_in_one_class(values, classes):
        return is_recoding
    if is_number and leaks.separates(values, classes):
        if is_serial(values):
            return f"numbers the rows of a file that is sorted by the outcome. {if_later}"
        return is_recoding if leaks.has_a_constant_class(values, classes) else None
    # What one group repeats is no evidence, since a split keeps the group together.
    once = np.unique(np.column_stack([values, group[each.samples], classes]), axis=0, return_index=True)[1]
    values = values[once]
    classes = classes[once]
    if leaks.tells_the_class(values, classes) and (not is_number or leaks.is_scattered(values, classes)):
        return (
            f"has many values, and each has one outcome. {if_later}. If rows with one value are one patient's, "
            f"name the patient with {kw.group} on reading, or with groups in a fit"
        )
    return None


def _separates(each: _Input, outcome: GuardedOutcome) -> bool:
    divisions = [classes for classes in (outcome.classes, outcome.quarters) if classes is not None]
    return any(
        len(each.samples) >= len(classes) / 2 and leaks.separates(each.last, classes[each.samples])
        for classes in divisions
    )


def _early_ends(
    cohort: CohortData, window: Window, vocabulary: Vocabulary, outcome: GuardedOutcome
) -> list[Suspicion]:
    """A suspicion if records that stop within the window tell the outcome, and nothing says who was still there."""
    roles = cohort.roles
    clock = window.clock
    classes = outcome.quarters if outcome.classes is None else outcome.classes
    is_survival = outcome.classes is not None and outcome.quantity is not None
    is_followed = (
        roles.at_risk
        or roles.every
        or is_survival
        or any(each.until or each.competing for each in roles.upcoming)
    )
    if clock is None or classes is None or is_followed:
        return []
    if not leaks.differs_by_class(ended := silence.has_ended(cohort, window, vocabulary), classes):
        return []
    end = "" if window.backward else f"{kw.end(clock.spell(window.length))} and "
    message = (
        f"The records of {ended.mean():.0%} of the samples fall silent long before the window ends, and that tells "
        "the outcome, as when patients die or leave within it. Predict only for those who are still there: read the "
        f"data with {end}{kw.at_risk}, the column of when each stay ended. Or choose a window that all stays outlast."
    )
    return [Suspicion("silence", message)]
