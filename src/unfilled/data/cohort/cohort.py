"""A sequence of samples that point into one store of observations."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles, Upcoming
from unfilled.data.cohort import splits, upcoming
from unfilled.data.cohort.store import Store
from unfilled.data.cohort.survival import checked, survival_of
from unfilled.data.cohort.time_split import split_in_time
from unfilled.errors import InputError, choices, counted, quoted


@dataclass(frozen=True, eq=False)
class Samples:
    """Every sample that a reader made. Cohorts are selections of these."""

    store: Store
    subject: np.ndarray
    ids: np.ndarray
    groups: np.ndarray
    start: np.ndarray | None = None
    """`None` for a table; NaN for a subject with no timed event to start from."""
    end: np.ndarray | None = None
    outcomes: dict[str, pl.Series] = field(default_factory=dict)
    """A value for each stay or, of those that are `changing`, for each sample."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Outcomes with no single value per sample, and why. Refused only when asked for."""
    roles: Roles = field(default_factory=Roles)
    notes: Notes = field(default_factory=Notes)
    """What the reader read and set aside."""
    has_ids: bool = True
    """False where `ids` are only row numbers."""
    has_names: bool = True
    """False for an array, whose columns are known by position."""
    links: tuple[str, ...] = ()
    """Where nobody named the `groups` of a table, a note on each way in which its rows were found to be linked."""
    changing: frozenset[str] = frozenset()
    """Outcomes that change over time, and were read at each prediction time."""
    given: dict[str, Any] = field(default_factory=dict)
    """The reader's keywords, with sources as their paths, from which a command can be suggested."""
    stay: np.ndarray | None = None
    """Under `every=`, the series of prediction times that each sample is in. Otherwise each is its own stay."""
    onsets: dict[str, np.ndarray] = field(default_factory=dict)
    """For each timed outcome that is yes or no: when it is first yes in each stay, or NaN."""


class Cohort:
    """Samples to predict for: each is a subject and the period that may be looked at.

    Made by `read_events`. Indexing by a position, a slice, a list of positions or a mask gives a cohort in
    that order, and copies no observations.
    """

    def __init__(self, samples: Samples, rows: np.ndarray | None = None) -> None:
        self._samples = samples
        self._rows = np.arange(len(samples.subject)) if rows is None else rows

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __getitem__(self, key: Any) -> "Cohort":
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        if isinstance(key, str):
            raise InputError(f"A cohort is indexed by position. For an outcome, use .labels({quoted(key)}).")
        if not isinstance(key, slice):
            key = np.asarray(key) if np.size(key) else np.zeros(0, dtype=int)
        return Cohort(self._samples, np.atleast_1d(self._rows[key]))

    @property
    def ids(self) -> np.ndarray:
        """The id of each sample."""
        return self._samples.ids[self._rows]

    @property
    def groups(self) -> np.ndarray:
        """The group of each sample: its id, unless the reader was given `group=`."""
        return self._samples.groups[self._rows]

    @property
    def prediction_times(self) -> np.ndarray | None:
        """The `end` of each sample (in UTC where times have a zone), or `None` if there is no `end`."""
        clock, end = self._store.clock, self._end
        return None if clock is None or end is None else clock.to_array(end)

    def labels(self, column: str) -> np.ndarray:
        """An outcome's value for each sample; NaN or `None` where it has none."""
        return self._outcome(column).to_numpy(writable=True)

    def with_outcome(self, name: str, *, event: str, within: Any, until: str | None = None) -> "Cohort":
        """The samples that are still at risk, with an outcome that is 1 if the event is in (t, t + `within`].

        A model that is fitted on it remembers how the outcome is made, for `evaluate` on later data.

        Args:
            name: What to call the new outcome.
            event: The outcome that holds the event's time, and is empty without one. Or an outcome of the events
                that is yes or no, whose first yes is the event. Samples from then on are left out.
            within: How far ahead to look: a duration such as `"24h"`, or a number for numeric times.
            until: The outcome that says when follow-up ended. Samples for which it ends too soon to know are
                left out. Without it, no event means 0.
        """
        roles = upcoming.roles_with(self, Upcoming(name, event, within, until))
        cohort = Cohort(replace(self._samples, roles=roles), self._rows)
        return cohort[upcoming.known(cohort, roles.upcoming[-1])]

    def survival(
        self, *, time: str | Sequence[str], event: str, event_value: Any = None, recurrent: bool = False
    ) -> np.ndarray:
        """The `y` of `Survival`: a structured array of `event`, and `time` from the prediction time.

        Args:
            time: The outcome that says when follow-up ended, on the events' clock. Of several, the first
                that is filled counts. From dates, the result is in days.
            event: The outcome that says whether it ended with the event. A date says so by being filled, and
                is then the time.
            event_value: Which value is the event, or which values, unless that is 1, true or yes.
            recurrent: Whether the samples of one subject may each have an event of their own.
        """
        return survival_of(self, time, event, event_value, recurrent)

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
                    "after= splits by time, so it takes no test_size= or stratify=. Give one way."
                )
            earlier, later = split_in_time(self, after, gap, overlap)
            return self[earlier], self[later]
        if gap is not None or overlap != "drop":
            raise InputError("gap= and overlap= belong to a split by time. Give after= too.")
        test_size = 0.2 if test_size is None else test_size
        if not isinstance(test_size, float | np.floating) or not 0 < test_size < 1:
            raise InputError(f"test_size= must be a share between 0 and 1, such as 0.2, not {test_size!r}.")
        classes = None
        if stratify is not None:
            classes = np.asarray(self.labels(stratify) if isinstance(stratify, str) else stratify)
            classes = (checked(classes)["event"] if classes.dtype.names else classes).astype(str)
            if classes.shape != self.shape:
                raise InputError(f"stratify must be an outcome's name, or an array of {len(self):,} classes.")
        train, test = splits.hold_out(self.groups, test_size, classes, splits.generator(random_state))
        if not len(test):
            raise InputError(
                f"test_size={test_size} leaves no test sample among "
                f"{counted(len(np.unique(self.groups)), 'group')}. Raise it, or stratify by fewer classes."
            )
        return self[train], self[test]

    def folds(self, n_splits: int = 5, *, random_state: Any = 0) -> splits.GroupFolds:
        """A splitter for scikit-learn's `cv=` that keeps each group in one fold."""
        return splits.GroupFolds(n_splits, random_state)

    def __repr__(self) -> str:
        samples, groups = counted(len(self), "sample"), counted(len(np.unique(self.groups)), "group")
        return f"<Cohort: {samples} in {groups}, {counted(len(self._store.variables), 'variable')}>"

    @property
    def _store(self) -> Store:
        return self._samples.store

    @property
    def _subject(self) -> np.ndarray:
        return self._samples.subject[self._rows]

    @property
    def _start(self) -> np.ndarray | None:
        return None if self._samples.start is None else self._samples.start[self._rows]

    @property
    def _end(self) -> np.ndarray | None:
        return None if self._samples.end is None else self._samples.end[self._rows]

    @property
    def _anchor(self) -> np.ndarray:
        """What a sample's times count from: its end, else its start; 0 in a table."""
        times = self._start if self._samples.end is None else self._end
        return np.zeros(len(self)) if times is None else times

    @property
    def _stay(self) -> np.ndarray | None:
        return None if self._samples.stay is None else self._samples.stay[self._rows]

    @property
    def _every(self) -> float | None:
        clock, every = self._store.clock, self._samples.roles.every
        return None if clock is None or every is None else clock.length(every, "every")

    @property
    def _stay_rows(self) -> np.ndarray:
        """Positions in what `Samples` holds for each stay."""
        return self._rows if (stay := self._stay) is None else stay

    def _spaced(self, most: int) -> "Cohort":
        """Under `every=`, at most this many samples, which stand for their neighbours."""
        return self if self._samples.stay is None else self[splits.spaced(len(self), most)]

    def _upcoming(self, column: Any) -> Upcoming | None:
        """How `with_outcome` makes this outcome, unless the data has it."""
        made = (each for each in self._samples.roles.upcoming if each.name not in self._samples.outcomes)
        return next((each for each in made if each.name == column), None)

    def _with_rules(self, rules: Sequence[Upcoming]) -> "Cohort":
        """With those of a model's rules of `with_outcome` whose names this data has no rule for."""
        roles = self._samples.roles
        own = {each.name for each in roles.upcoming}
        if not (new := [each for each in rules if each.name not in own]):
            return self
        return Cohort(
            replace(self._samples, roles=replace(roles, upcoming=(*roles.upcoming, *new))), self._rows
        )

    def _prediction_column(self) -> dict[str, pl.Series]:
        clock, end = self._store.clock, self._end
        return {} if clock is None or end is None else {"prediction_time": clock.to_series(end)}

    def _outcome(self, column: str) -> pl.Series:
        samples = self._samples
        if not isinstance(column, str):
            raise InputError(f"Name one outcome, not {column!r}.")
        if column in samples.unreadable:
            raise InputError(samples.unreadable[column])
        if column in samples.outcomes:
            return samples.outcomes[column].gather(
                self._rows if column in samples.changing else self._stay_rows
            )
        if rule := self._upcoming(column):
            return upcoming.outcome(self, rule)
        if column in samples.store.variables:
            raise InputError(
                f"{quoted(column)} is an input variable, so it cannot be the outcome too. "
                f"Read the data with outcomes=[{quoted(column)}]."
            )
        known = [*samples.outcomes, *samples.unreadable, *(each.name for each in samples.roles.upcoming)]
        way_out = choices(column, known) if known else "Read the data with labels= or outcomes=."
        raise InputError(f"The data has no outcome {quoted(column)}. {way_out}")
