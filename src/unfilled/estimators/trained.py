"""What a fit leaves in an estimator. Other packages get it from `trained(estimator)`, and use nothing else of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from unfilled.checks.doubts import OPEN_WORD, Doubts, judge
from unfilled.data.cells import times
from unfilled.data.cells.notes import Notes
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, Suspicion, counted, kw, refuse, warn
from unfilled.estimators.inputs import Layout
from unfilled.estimators.labelled import Labelled, with_outcomes
from unfilled.estimators.record import (
    OVERLAP_WORD,
    RECALIBRATION,
    VALIDATION,
    ChosenThreshold,
    ClusteringRecord,
    SupervisedRecord,
    TrainingRecord,
    fingerprint,
)
from unfilled.estimators.residuals import Residuals
from unfilled.estimators.weights import weight_column
from unfilled.features.damage import changed
from unfilled.features.view import View
from unfilled.metrics.calibration import Calibration
from unfilled.models import registry
from unfilled.models.base import Fitted, Model, in_blocks
from unfilled.models.ensemble import earlier_vocabularies
from unfilled.tasks.base import Task
from unfilled.tasks.classes import probability_columns
from unfilled.tasks.outcome import length_of, parse_outcome
from unfilled.threads import threads

Kind = TypeVar("Kind", bound=Task, covariant=True)


class Usage(NamedTuple):
    """The estimator's name, and those of its arguments that still bear on its use after the fit."""

    estimator: str = ""
    allowed: tuple[str, ...] = ()
    window: Any = None
    device: str = "auto"
    n_jobs: int | None = None
    verbose: bool | None = None
    threshold: float | None = None
    horizon: Any = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Trained:
    """A fitted model, and the way to it from any `X`."""

    model: Model
    layout: Layout
    view: View
    fitted: Fitted
    record: TrainingRecord
    notes: Sequence[str] = ()
    """What the fit did to the inputs, for its summary. They may name rare values, so they are not saved."""
    usage: Usage = field(default_factory=Usage)

    @property
    def was_interrupted(self) -> bool:
        """Whether Ctrl-C ended the fit, which then keeps the best model so far and raises nothing."""
        return self.fitted.history.stopped == "interrupted"

    @property
    def caveats(self) -> list[str]:
        """What every result of this model should say."""
        return []

    def focused(self, horizon: Any = None, cause: Any = None) -> Self:
        """The model whose results are of the risk of `cause` by `horizon`, which only one of survival takes."""
        for keyword, value in (("horizon", horizon), ("cause", cause)):
            if value is not None:
                raise InputError(
                    f"{kw(keyword)} applies to a survival model, but this is a {self.usage.estimator}."
                )
        return self

    def moment(self, now: Any) -> float:
        """A user's `now` on the events' clock."""
        if (clock := self.view.window.clock) is None:
            raise InputError(f"{kw.now} applies to events, but this is a table. Leave it out.")
        return times.checked_moment(now, "now", clock, self.layout.roles)

    def doubts(self, cohort: CohortData, now: float | None = None) -> Doubts:
        """What is doubtful about data to predict for, at the present time `now`."""
        view = self.view
        is_whole_record = self.layout.sees_whole_records(view.window, self.usage.window)
        may_be_open = OPEN_WORD not in self.usage.allowed and not is_whole_record
        return judge(cohort, view.window, view.vocabulary, view.profile, now=now, may_be_open=may_be_open)

    def judged(
        self, X: Any, outcomes: tuple[str, ...] = (), now: float | None = None
    ) -> tuple[CohortData, Doubts]:
        """Data to predict for, in which the columns `outcomes` are no inputs, and its doubts.

        Refuses data that is suspect as a whole.
        """
        cohort = self.layout.cohort(X, self.usage.estimator, outcomes)
        doubts = self.doubts(cohort, now)
        refuse(doubts.suspicions, self.usage.allowed)
        return cohort, doubts

    def cohort(self, X: Any, outcomes: tuple[str, ...] = (), notes: Notes | None = None) -> CohortData:
        """The same where every sample must get a number: it warns once of doubts, and refuses an open window."""
        cohort, doubts = self.judged(X, outcomes)
        refuse(doubts.refusal_of_open_windows(), ())
        if summary := doubts.summary():
            (notes or Notes()).warn(summary)
        return cohort

    def outputs(self, cohort: CohortData) -> np.ndarray:
        """The model's outputs, as (samples, d_out); for a task, after calibration."""
        with threads(self.usage.n_jobs):
            return in_blocks(lambda block: self.fitted.outputs(block, self.usage.device), cohort)

    def state(self) -> dict[str, Any]:
        return {
            "model": registry.state_of(self.model),
            "layout": self.layout.state(),
            **self.view.state(),
            "training": self.record.state(),
            "fitted": self.fitted.state(),
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainedClusters(Trained):
    record: ClusteringRecord
    n_clusters: int

    def memberships(self, cohort: CohortData) -> np.ndarray:
        memberships = self.outputs(cohort).astype(np.float64)
        return memberships / memberships.sum(axis=1, keepdims=True)

    def columns(self, cohort: CohortData) -> dict[str, np.ndarray]:
        """The columns of `predict`."""
        memberships = self.memberships(cohort)
        return {"cluster": memberships.argmax(axis=1)} | probability_columns(
            range(self.n_clusters), memberships
        )

    def state(self) -> dict[str, Any]:
        return super().state() | {"n_clusters": self.n_clusters}


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainedSupervised(Trained, Generic[Kind]):
    record: SupervisedRecord
    task: Kind
    calibration: Calibration
    empty: np.ndarray | None = None
    """The calibrated outputs for a sample with nothing observed, where the fit has set them."""
    residuals: Residuals | None = None
    """Of a regressor, for its intervals."""

    @property
    def chosen_threshold(self) -> ChosenThreshold | None:
        """What `choose_threshold` set, if the estimator still has that threshold."""
        chosen = self.record.threshold
        return chosen if chosen is not None and chosen.value == self.usage.threshold else None

    @property
    def caveats(self) -> list[str]:
        size = self.record.size
        return [size.caveat] if size is not None and size.is_far_short else []

    def outputs(self, cohort: CohortData) -> np.ndarray:
        outputs = self.calibration(super().outputs(cohort))
        if self.empty is not None:
            outputs[self.view.is_empty(cohort)] = self.empty
        return outputs

    def of_nothing(self, like: CohortData) -> np.ndarray:
        """The (d_out,) outputs for the first sample of `like`, if nothing of it were observed."""
        return self.outputs(changed(like[:1], self.view, lambda entries: 0 * entries.record))[0]

    def focused(self, horizon: Any = None, cause: Any = None) -> Self:
        if not self.task.takes_horizon:
            return super().focused(horizon, cause)
        horizon = self.usage.horizon if horizon is None else horizon
        length = None if horizon is None else length_of(horizon, self.view.window.clock)
        return replace(
            self, task=self.task.focused(length, cause), usage=self.usage._replace(horizon=horizon)
        )

    def columns(self, cohort: CohortData) -> dict[str, np.ndarray]:
        """The columns of `predict`."""
        return self.task.columns(self.outputs(cohort), self.usage.threshold)

    def labelled(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        beside: Sequence[str] = (),
        notes: Notes | None = None,
    ) -> Labelled:
        """The samples of `X` that have an outcome. `y` and the weights are by default the columns of the fit.

        Columns `beside` it are kept as outcomes too, unless they are inputs.
        """
        outcome = self.task.as_at_fit(self.record.outcome if y is None else parse_outcome(y))
        beside = [*beside, *filter(None, [weight_column(X, sample_weight)])]
        kept = (*outcome.columns, *(name for name in beside if name not in self.view.vocabulary.kinds))
        cohort = self.cohort(X, kept, notes).with_rules(self.layout.roles.upcoming)
        if sample_weight is None and self.record.weight_column in cohort.samples.outcomes:
            sample_weight = self.record.weight_column
        return with_outcomes(self.layout, cohort, outcome, type(self.task), sample_weight)

    def uses_of(self, cohort: CohortData) -> list[str]:
        """The uses at which the model has seen many of these samples."""
        return self.record.uses_of(self._hashings(cohort))

    def to_score(self, data: Labelled, notes: Notes) -> tuple[Labelled, list[str]]:
        """The samples to score and their `uses_of`. Of the data of a fit that held out a part, that part alone."""
        hashings = self._hashings(data.cohort)
        held_out = self.record.held_out
        if held_out is not None and (rows := held_out.rows_among(hashings[0])) is not None:
            notes.warn(
                f"This is the data that the model was fitted on, so only the {counted(len(rows), 'sample')} that "
                f"were held out of its {len(data.cohort):,} are used."
            )
            data = data[rows]
            hashings = [hashes[rows] for hashes in hashings]
        return data, self.record.uses_of(hashings)

    def training_rows(self, X: Any, y: Any) -> np.ndarray:
        """The positions of the samples to fit again on: of the fit's own data, those that it did not hold out."""
        data = self.labelled(X, y)
        rows = np.arange(data.n_given)[data.kept]
        hashes = self.view.hashes(data.cohort)
        if self.record.held_out is not None and (held := self.record.held_out.rows_among(hashes)) is not None:
            return np.delete(rows, held)
        if fingerprint(hashes) != self.record.fingerprint:
            warn(
                "This is not the data that the model was fitted on, so the result is of a new fit with its settings."
            )
        return rows

    def _hashings(self, cohort: CohortData) -> list[np.ndarray]:
        """The samples' hashes under each vocabulary that the model has had, from the first. An update may add one."""
        vocabularies = dict.fromkeys([*earlier_vocabularies(self.fitted), self.view.vocabulary])
        return [replace(self.view, vocabulary=each).hashes(cohort) for each in vocabularies]

    def unseen(
        self, X: Any, y: Any, sample_weight: Any, purpose: str, beside: Sequence[str] = ()
    ) -> Labelled:
        """Labelled data by which to adjust the model. It may have served to stop the training, but no more."""
        data, uses = self.to_score(self.labelled(X, y, sample_weight, beside), Notes())
        if lack := self.task.lacks(data.values[data.weights > 0]):
            raise InputError(f"y has {lack}, so it cannot {purpose}. Give more samples.")
        if uses := [use for use in uses if use != VALIDATION]:
            message = (
                f"The model has seen many of these samples, in its {' and '.join(uses)}, so it is too sure of them "
                f"and they cannot {purpose}. Give data that was held out."
            )
            if RECALIBRATION in uses:
                message += (
                    " To do both on one set, choose the threshold first: it moves with the calibration."
                )
            refuse([Suspicion(OVERLAP_WORD, message)], self.usage.allowed)
        return data

    def state(self) -> dict[str, Any]:
        own = {
            self.task.name: self.task.state(),
            "calibration": self.calibration.state(),
            "empty": self.empty,
            "residuals": self.residuals and self.residuals.state(),
        }
        return super().state() | own
