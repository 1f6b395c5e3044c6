"""`Cohort`: samples to predict for, as users hold, label and split them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from unfilled.data.cells import times
from unfilled.data.cells.roles import Upcoming
from unfilled.data.cohort import splits, upcoming
from unfilled.data.cohort.follow_up import checked
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.survival import SurvivalReader
from unfilled.errors import InputError, counted, kw, quoted, warn


class Cohort:
    """Samples to predict for: each is a subject and the period that may be looked at.

    Made by `read_events`. Indexing by a position, a slice, a list of positions or a mask gives a cohort in
    that order, and copies no observations.

    >>> import polars as pl
    >>> import unfilled as uf
    >>> labs = pl.DataFrame({"id": [1, 2, 3], "hour": [0, 0, 5], "pH": [7.4, 7.3, 7.2], "died": [0, 0, 1]})
    >>> cohort = uf.read_events(labs, id="id", time="hour", outcomes="died")
    >>> cohort.labels("died").tolist()
    [0, 0, 1]
    >>> cohort[[2, 0]].ids.tolist()
    [3, 1]
    """

    def __init__(self, data: CohortData) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, key: Any) -> "Cohort":
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        if isinstance(key, str):
            raise InputError(f"A cohort is indexed by position. For an outcome, use .labels({quoted(key)}).")
        return Cohort(self._data[key])

    @property
    def ids(self) -> np.ndarray:
        """The id of each sample."""
        return self._data.ids

    @property
    def groups(self) -> np.ndarray:
        """The group of each sample: its id, unless the reader was given `group=`."""
        return self._data.groups

    @property
    def prediction_times(self) -> np.ndarray | None:
        """The `end` of each sample (in UTC where times have a zone), or `None` if there is no `end`."""
        clock = self._data.store.clock
        end = self._data.end
        return None if clock is None or end is None else clock.to_array(end)

    def labels(self, column: str) -> np.ndarray:
        """An outcome's value for each sample; NaN or `None` where it has none."""
        return self._data.outcome(column).to_numpy(writable=True)

    def with_outcome(
        self,
        name: str,
        *,
        event: str | Sequence[str],
        within: Any,
        until: Any = None,
        competing: str | Sequence[str] | None = None,
        recurrent: bool | None = None,
    ) -> "Cohort":
        """The samples that are still at risk, with an outcome that is 1 if the event is in (t, t + `within`].

        Samples whose follow-up ends too soon to know are left out, and in fits and scores the others are weighted to
        stand for them. A model that is fitted on it remembers how the outcome is made, for `evaluate` on later data.

        Args:
            name: What to call the new outcome.
            event: The outcome that holds the event's time, and is empty without one. Or an outcome of the events
                that is yes or no, whose first yes is the event. Or an `Event`. Of several, the first to come counts.
                Samples from then on are left out.
            within: How far ahead to look: a duration such as `"24h"`, or a number for numeric times.
            until: The outcome that says when follow-up ended, or the one date on which it did for everyone. Of
                several outcomes, the first that is filled counts. By default it is the last date in the data or,
                without a real calendar, never.
            competing: Outcomes, in the forms of `event`, after which it cannot happen, such as a death. One that
                comes first makes the outcome 0.
            recurrent: Whether an event among the events can happen again, so that the next one counts. By
                default, an `Event` can if any subject has it twice.
        """
        events = event if isinstance(event, str) else outcome_names(event)
        rule = Upcoming(
            name,
            events,
            within,
            outcome_names(until) if isinstance(until, list | tuple) else until,
            outcome_names(competing),
            None if recurrent is None else bool(recurrent),
        )
        return Cohort(upcoming.with_rule(self._data, rule))

    def survival(
        self,
        *,
        time: str | Sequence[str],
        event: str | Sequence[str],
        event_value: Any = None,
        censored: Any = None,
        entry: str | None = None,
        origin: str | None = None,
        recurrent: bool = False,
    ) -> np.ndarray:
        """The `y` of `Survival`: a structured array of `event`, and `time` from the prediction time.

        Where other events compete it has the `cause` of each ending too, and with `entry` that. The time is NaN for
        a sample that lacks one, or that had an event of the events table before. Fits leave those out.

        Args:
            time: The outcome that says when follow-up ended, on the events' clock. Of several, the first
                that is filled counts, unless there is one for each of several yes-or-no columns of `event`. From
                dates, the result is in days.
            event: The outcome that says how it ended. A date, or an outcome among the events, gives the event's
                time too. Of several, the first to come counts.
            event_value: Which value is the event, or which values, unless that is 1, true or yes. Of several
                columns, which of them; by default any. Other kinds of event compete with it.
            censored: The values, or columns, that mean that follow-up ended without an event. By default 0, no,
                and words such as "censored", "alive" and "lost".
            entry: The outcome that says from when a sample is at risk, in the form of `time`.
            origin: Where `time` holds lengths, from when they count: `"start"`, `"end"`, or an outcome of moments.
                In a table whose `time` holds dates, the column of the dates from which follow-up counts, in days.
            recurrent: Whether the samples of one subject may each have an event of their own.
        """
        return SurvivalReader(
            self._data,
            outcome_names(time),
            outcome_names(event),
            event_value,
            censored,
            entry,
            origin,
            recurrent,
        ).read()

    def split(
        self,
        test_size: float | None = None,
        *,
        stratify: Any = None,
        random_state: Any = 0,
        after: Any = None,
        gap: Any = None,
        overlap: str = "drop",
    ) -> tuple["Cohort", "Cohort"]:
        """A training and a test cohort with no group in common, at random or by time.

        Args:
            test_size: The share of the samples to draw for the test; by default 0.2.
            stratify: An outcome's name or an array, whose mix of classes is kept alike on both sides. Of
                survival outcomes, that is the share of events.
            random_state: The seed of the draw.
            after: A date or number on the events' clock. Samples whose prediction time, or else start, is
                from then on are the test.
            gap: Leave out the samples this long before `after`, whose outcomes would reach into the test.
            overlap: A group on both sides of `after` is dropped from the later one, unless this is `"allow"`.
        """
        if after is not None:
            if test_size is not None or stratify is not None:
                raise InputError(
                    f"{kw.after} splits by time, so it takes no {kw.test_size} or {kw.stratify}. Give one way."
                )
            earlier, later = _split_in_time(self._data, after, gap, overlap)
            return self[earlier], self[later]
        if gap is not None or overlap != "drop":
            raise InputError(f"{kw.gap} and {kw.overlap} belong to a split by time. Give {kw.after} too.")
        test_size = 0.2 if test_size is None else test_size
        if not isinstance(test_size, float | np.floating) or not 0 < test_size < 1:
            raise InputError(
                f"{kw.test_size} must be a share between 0 and 1, such as 0.2, not {test_size!r}."
            )
        classes = None
        if stratify is not None:
            classes = np.asarray(self.labels(stratify) if isinstance(stratify, str) else stratify)
            classes = (checked(classes)["event"] if classes.dtype.names else classes).astype(str)
            if classes.shape != self.shape:
                raise InputError(f"stratify must be an outcome's name, or an array of {len(self):,} classes.")
        train, test = splits.hold_out(self.groups, test_size, classes, splits.generator(random_state))
        if not len(test):
            raise InputError(
                f"{kw.test_size(test_size)} leaves no test sample among "
                f"{counted(len(np.unique(self.groups)), 'group')}. Raise it, or stratify by fewer classes."
            )
        return self[train], self[test]

    def folds(self, n_splits: int = 5, *, random_state: Any = 0) -> splits.GroupFolds:
        """A splitter for scikit-learn's `cv=` that keeps each group in one fold."""
        return splits.GroupFolds(n_splits, random_state)

    def __repr__(self) -> str:
        samples = counted(len(self), "sample")
        groups = counted(len(np.unique(self.groups)), "group")
        return f"<Cohort: {samples} in {groups}, {counted(len(self._data.store.variables), 'variable')}>"


def data_of(cohort: Cohort | CohortData) -> CohortData:
    """What a cohort holds. The package hands its own `CohortData` to public functions too."""
    return cohort if isinstance(cohort, CohortData) else cohort._data


def outcome_names(given: Any) -> tuple[str, ...]:
    """The names of no outcome, one or several."""
    if given is None:
        return ()
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"Outcomes are given by their names, not as {quoted(given)}.")
    return names


def _split_in_time(cohort: CohortData, after: Any, gap: Any, overlap: str) -> splits.Split:
    """The positions of the samples before and from `after`, with the arguments of `Cohort.split`."""
    time = cohort.start if cohort.end is None else cohort.end
    clock = cohort.store.clock
    if time is None or clock is None:
        raise InputError(
            f"{kw.after} needs times, but this is a table. Read it as events with {kw.time}, or use {kw.test_size}."
        )
    if overlap not in ("drop", "allow"):
        raise InputError(f'overlap must be "drop" or "allow", not {quoted(overlap)}.')
    if (moment := times.moment(after, "after", clock, cohort.roles)) is None:
        raise InputError(f"after must be a {clock.kind}, as the events' times are, not {quoted(after)}.")
    if (length := 0.0 if gap is None else clock.length(gap, "gap")) < 0:
        raise InputError(f"gap must be from zero, not {quoted(gap)}.")
    earlier = time < moment - length
    later = time >= moment
    left_out = {"in the gap": ~earlier & (time < moment), "without a time": np.isnan(time)}
    if overlap == "drop":
        is_on_both = later & np.isin(cohort.groups, cohort.groups[earlier])
        left_out["of a group that is also on the earlier side"] = is_on_both
        later &= ~is_on_both
    counts = " ".join(
        f"{counted(int(r.sum()), 'sample')} {why}, left out." for why, r in left_out.items() if r.any()
    )
    if not (earlier.any() and later.any()):
        span = "nowhere"
        if len(known := time[~np.isnan(time)]):
            span = " to ".join(map(str, clock.to_array(np.array([known.min(), known.max()]))))
        raise InputError(
            f"{kw.after(str(after))} leaves no {'test' if earlier.any() else 'training'} sample. The samples' times "
            f"run from {span}; choose one between. {counts}".strip()
        )
    if counts:
        warn(counts)
    return splits.Split(np.flatnonzero(earlier), np.flatnonzero(later))
