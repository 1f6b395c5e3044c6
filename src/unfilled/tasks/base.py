"""`Task`: all that differs between the kinds of outcome.

An outcome passes through three forms, and a model gives a fourth:

    y        what the user passed; see `Outcome`
    values   one checked array in the user's terms, such as labels
    targets  the values as the likelihood takes them, such as class numbers, with each sample's weight
    outputs  (samples, d_out): a model's raw numbers, such as logits, before or after calibration
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import polars as pl
from scipy.optimize import minimize

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, kw
from unfilled.metrics.calibration import Calibration, HeldOut, fit_blend
from unfilled.metrics.sample_size import Sufficiency
from unfilled.tasks.outcome import Column, Outcome
from unfilled.tasks.scoring import Scorer, ScoringOptions
from unfilled.trees.job import Objective, TreeLoss, TreeRows

if TYPE_CHECKING:
    from torch import Tensor

Array = TypeVar("Array", np.ndarray, "Tensor")


@dataclass(frozen=True, eq=False)
class Targets(Generic[Array]):
    """What a model learns of each sample. Both arrays have the samples along their first axis."""

    values: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Any) -> "Targets[Array]":
        return Targets(self.values[rows], self.weights[rows])


class Formula(NamedTuple):
    """How the scores of an additive model give its prediction, as a reader would work it out."""

    scores: list[str]
    """The name of each of the task's `effects`."""
    intercepts: np.ndarray
    """What each score starts from."""
    rule: list[Any]
    """Sentences and `Grid`s that lead from the scores to the prediction."""
    result: str
    """The title of the prediction."""
    ratio: str | None = None
    """What the exponential of a difference in a score is called, where the prediction is a probability."""
    unit: float = 1.0
    """What one unit of the outputs is in a score."""
    charted: int = 0
    """The position of the score that the nomogram shows."""


class Task(ABC):
    """One kind of outcome, fitted on the training outcomes. Models and analyses never ask which kind it is.

    A task that predicts one number for each sample can start from `NumberTask`.
    """

    name: ClassVar[str]
    """Its key in a model file, which must be none of the others that `Trained.state` writes."""
    words: ClassVar[tuple[str, str]]
    """The verb and the noun by which `task=` chooses it."""
    named_by: ClassVar[type[Outcome]] = Column
    """How its outcome is named, where it is not given as values."""
    takes_horizon: ClassVar[bool] = False
    score_name: ClassVar[str]
    """The one of `scores` that is shown for each member of an ensemble."""
    linear_scaling: ClassVar[str] = "quantile"
    """How a linear model scales its inputs by default."""
    tree_loss: ClassVar[TreeLoss]
    """Which of the losses that trees know is its likelihood."""
    trees_by_output: ClassVar[bool] = False
    """Whether one set of trees gives each output in turn, from a row and that output's number."""
    has_baseline: ClassVar[bool] = False
    """Whether outputs are departures from a baseline that `fit` took from all samples, held-out ones too."""

    # From the user's outcomes to targets.

    @classmethod
    @abstractmethod
    def values(cls, y: Any, cohort: CohortData) -> np.ndarray:
        """Check the outcomes `y` that `Outcome.select` found in `cohort`, and give them as one array."""

    @classmethod
    @abstractmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        """Learn what the task needs of the training `values`. Raises `InputError` if no model could be fitted.

        Each has one of the `weights`, which is above 0 and counts as so many samples.
        """

    @abstractmethod
    def encode(self, values: np.ndarray, argument: str) -> np.ndarray:
        """`values` as `likelihood` takes them. A message about one that is unknown names the `argument`."""

    def as_at_fit(self, outcome: Outcome) -> Outcome:
        """The outcome of later data, with anything that the training data showed of how to read it."""
        return outcome

    def targets(self, values: np.ndarray, weights: np.ndarray | None = None, argument: str = "y") -> Targets:
        """The encoded values with their weights, which are by default 1."""
        return Targets(self.encode(values, argument), np.ones(len(values)) if weights is None else weights)

    @classmethod
    @abstractmethod
    def lacks(cls, values: np.ndarray) -> str | None:
        """What keeps these values from showing how good a model is, such as `"no event"`; or `None`."""

    @classmethod
    def check_without_end(cls, window: Any) -> None:
        """Refuse a fit on events that have no prediction time, unless the estimator's `window` makes it sound."""
        if window is None:
            raise InputError(
                f"A fit on events needs {kw.window} or a prediction time ({kw.end}), because the length of a record "
                f"can reveal its outcome. To use whole records all the same, pass {kw.window('all')}."
            )

    @classmethod
    def stratify(cls, cohort: Cohort, y: Any) -> Any:
        """The `stratify` of `Cohort.split` that keeps the named outcome `y` in balance, or `None`."""
        return None

    @abstractmethod
    def guarded(self, values: np.ndarray) -> GuardedOutcome:
        """The values for the search for leaks: as class numbers, as a quantity, or as both."""

    def counts(self, values: np.ndarray) -> list[tuple[str, int]]:
        """How many samples have each kind of outcome, with words that can follow that number."""
        return []

    def sufficiency(self, values: np.ndarray, groups: np.ndarray, n_parameters: int) -> Sufficiency:
        """Whether samples with these values, in these groups, are enough to fit so many parameters."""
        return Sufficiency.of_quantity(groups, n_parameters)

    @abstractmethod
    def strata(self, targets: Targets) -> np.ndarray:
        """A small whole number for each sample, which folds keep in balance."""

    def thinned_by(self, targets: Targets) -> np.ndarray:
        """A class for each sample, of which a fit on very many samples draws fewer where it is common.

        Drawing a share of class k must lower output k by the log of that share. With one class, all are drawn alike.
        """
        return np.zeros(len(targets), dtype=int)

    # Learning.

    @property
    @abstractmethod
    def d_out(self) -> int:
        """How many outputs a model has for each sample."""

    @abstractmethod
    def likelihood(self, outputs: np.ndarray, targets: Targets) -> tuple[float, np.ndarray]:
        """The weighted sum of the negative log likelihoods, and its gradient, in the shape of `outputs`."""

    @abstractmethod
    def loss(self, outputs: "Tensor", targets: "Targets[Tensor]", *, focus: float) -> "Tensor":
        """The mean over a batch of the weighted loss that a network trains on. It uses only methods of tensors.

        `focus` is the exponent of the focal loss, where that applies.
        """

    def intercepts(self, targets: Targets) -> np.ndarray:
        """The (d_out,) outputs of a model without inputs, from which linear models and trees start."""
        return np.zeros(self.d_out)

    def extended_to(self, values: np.ndarray, weights: np.ndarray) -> Self:
        """The task for a model that goes on to learn from these outcomes. Its outputs keep their meaning."""
        return self

    def parts(self) -> list[tuple["Task", slice]]:
        """Tasks whose likelihoods add up to this one's, each with its outputs. Some models fit each on its own.

        If there are several, the last axis of the targets' values is that of the outputs.
        """
        return [(self, slice(None))]

    def own_loss(self, outputs: np.ndarray, targets: Targets) -> float:
        """That part of `likelihood` which is about what results show: of competing events, the chosen one's."""
        return self.likelihood(outputs, targets)[0]

    def best_constant(self, targets: Targets) -> np.ndarray:
        """The (d_out,) outputs that suit these targets best if all samples get the same: their base rate."""

        def objective(outputs: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self.likelihood(np.tile(outputs, (len(targets), 1)), targets)
            return loss / targets.weights.sum(), gradient.sum(axis=0) / targets.weights.sum()

        return minimize(objective, self.intercepts(targets), jac=True, method="L-BFGS-B", tol=1e-12).x

    @property
    def directions(self) -> np.ndarray:
        """The ways in which a linear model may move the outputs, as (any, d_out).

        Each input has a coefficient for each row. They share one penalty, so a row of small numbers is shrunk more.
        """
        return np.eye(self.d_out)

    @property
    def effects(self) -> np.ndarray:
        """The ways in which an additive model moves the outputs, as (scores, d_out). Each makes a printed score."""
        return np.eye(self.d_out)

    def objective(self, start: np.ndarray) -> Objective:
        """What trees minimise, when they add to the outputs `start`."""
        return Objective(self.tree_loss, start, self.trees_by_output)

    def tree_rows(self, targets: Targets) -> TreeRows:
        """The rows that trees learn from; by default, one for each sample."""
        return TreeRows(np.arange(len(targets)), targets.values, targets.weights)

    @abstractmethod
    def scores(self, outputs: np.ndarray, targets: Targets) -> dict[str, float]:
        """Familiar metrics of calibrated outputs during a fit, by their keys. `score_name` is among them."""

    # Calibration.

    def dispersion(self, outputs: np.ndarray, targets: Targets) -> float:
        """What `likelihood` must be divided by to be a log likelihood, where it leaves out a variance."""
        return 1.0

    def held_out(self, outputs: np.ndarray, targets: Targets) -> HeldOut:
        """What calibrates or blends `outputs`, as (models, samples, d_out)."""
        dispersion = min(self.dispersion(each.astype(np.float64), targets) for each in outputs)
        return HeldOut(partial(self.likelihood, targets=targets), targets.weights.sum(), dispersion)

    def calibration(self, outputs: np.ndarray, targets: Targets) -> tuple[Calibration, float]:
        """The calibration of held-out outputs, and their loss per sample after it."""
        if not len(targets) or not np.isfinite(outputs).all():
            return Calibration(1.0, np.zeros(self.d_out)), np.nan
        return fit_blend(outputs[None], self.held_out(outputs[None], targets), np.ones(1))[1:]

    def held_out_loss(self, outputs: np.ndarray, targets: Targets) -> float:
        """The loss by which training stops. It is taken after calibration, as the outputs will be used."""
        return self.calibration(outputs, targets)[1]

    # From calibrated outputs to results.

    def focused(self, horizon: float | None, cause: Any = None) -> Self:
        """The task whose results are of the risk of `cause` by `horizon`. Only with `takes_horizon` are they given."""
        return self

    @property
    def pos_label(self) -> Any:
        """The label that a risk is of, if there is one."""
        return None

    @property
    def has_risk(self) -> bool:
        """Whether it gives one risk for each sample, to which a threshold can apply."""
        return False

    @abstractmethod
    def columns(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        """The columns of `predict`, by their names. The first is `prediction`.

        `threshold` is the estimator's own, if it has one: the risk from which the prediction is the positive class.
        """

    @abstractmethod
    def curves(self, outputs: np.ndarray) -> tuple[str, dict[str, np.ndarray]]:
        """The title of the axis of `risk_curve`, and its lines by their names."""

    @property
    def by_when(self) -> str:
        """What can follow that title, where a risk is by some time."""
        return ""

    def formula(self, outputs: np.ndarray) -> Formula:
        """The way from the scores to the prediction, for a model that has these `outputs` where its terms add 0."""
        scores = [f"output {at + 1}" for at in range(self.d_out)]
        return Formula(scores, outputs, [], self.curves(outputs[None])[0])

    def is_case(self, labels: pl.Series) -> np.ndarray | None:
        """Which of these outcomes, as they were written, `risk_curve` marks; `None` if that does not apply."""
        return None

    @abstractmethod
    def explained(self, outputs: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The number that attributions add up to, such as the log odds, as (rows,).

        Args:
            outputs: (rows, d_out), for one sample with different subsets of its observations.
            own: (d_out,), for that sample with them all. It may decide what is explained, such as which class.
        """

    @abstractmethod
    def explained_name(self, outcome: Outcome) -> str:
        """What that number is, for a model that was fitted on `outcome`, in words that can follow "the"."""

    def explained_columns(self, outputs: np.ndarray) -> dict[str, Any]:
        """Any further columns of `Explanation.samples`."""
        return {}

    @abstractmethod
    def scorer(self, values: np.ndarray, options: ScoringOptions) -> Scorer:
        """What scores and charts predictions against these known `values`."""

    # Storage.

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What `fit` learnt, as JSON values and arrays. Changing it makes a new format of the model file."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The task that gave `state`. Any error is reported as damage to the file."""
