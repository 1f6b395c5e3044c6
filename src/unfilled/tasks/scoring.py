"""`Scorer`: how a task's predictions are scored against known outcomes, and what a report says of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError
from unfilled.metrics.alerts import Schedule
from unfilled.metrics.bootstrap import Estimate
from unfilled.metrics.catalogue import title_of
from unfilled.report.charts import Chart
from unfilled.report.text import number

Scores = Callable[[np.ndarray], dict[str, float]]
"""From the weight of each sample to each metric, by its key in the catalogue."""


class ScoringOptions(NamedTuple):
    cohort: CohortData
    weights: np.ndarray
    horizons: tuple[float, ...] = ()
    threshold: float | None = None
    schedule: Schedule | None = None
    """Under `every=`, when each prediction is made."""
    is_pooled: bool = False
    """Whether the predictions come from several fits."""
    are_given: bool = False
    """Whether they come from no model of ours, so that the task was fitted on these very outcomes."""


class Other(NamedTuple):
    """Predictions that may come from anywhere, such as those that a model is compared with."""

    predictions: np.ndarray
    only: tuple[str, ...] | None = None
    """For scores that only rank, the metrics that they can support."""
    note: str = ""
    """For those, why they are taken so."""


class Shortlist(NamedTuple):
    """Which metrics stand for a model where there is no room for all."""

    headline: tuple[str, ...]
    """For a table of subgroups. The first two open a report."""
    ranked_by: str
    """What `compare` ranks by, unless it is told otherwise."""
    beside: tuple[str, ...]
    """`compare` shows the first two of these that it does not rank by."""


class Slice(NamedTuple):
    """One of several ways to score the same predictions: by one horizon, or at one cut between ordered classes."""

    key: Any
    title: str
    scorer: "Scorer"
    select: Callable[[np.ndarray], np.ndarray]
    """From the predictions to those that its scorer takes."""


@dataclass(frozen=True, eq=False)
class Scorer(ABC):
    """The known outcomes of some samples. `predictions` have a row for each, in a form that the scorer chooses."""

    truth: np.ndarray
    weights: np.ndarray
    output: ClassVar[str]
    """What a model of this task gives, for the report."""

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, truth=self.truth[rows], weights=self.weights[rows])

    @abstractmethod
    def predictions(self, task: Any, outputs: np.ndarray) -> np.ndarray:
        """From one model's calibrated `outputs` to rows that can be pooled with another's. `task` is that model's."""

    @abstractmethod
    def given(self, scores: np.ndarray) -> Other:
        """A user's finite scores, with a row for each sample, as predictions. Refuses a shape that does not fit."""

    @abstractmethod
    def scores(self, predictions: np.ndarray) -> Scores:
        """The metrics of these predictions, prepared for many weightings: `weights`, times a bootstrap's counts."""

    @abstractmethod
    def columns(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """The outcomes and then the predictions, as the columns of a user's table."""

    @abstractmethod
    def charts(self, predictions: np.ndarray, other: Other | None, groups: np.ndarray) -> list[Chart]:
        """The report's charts, with the `other` predictions beside the model's. None may show a single sample."""

    @abstractmethod
    def summary(self, unit: str) -> list[list[str]]:
        """The report's rows on the outcomes, each a name and a value. `unit` can follow a length of time."""

    @property
    @abstractmethod
    def shortlist(self) -> Shortlist:
        """The metrics to show first."""

    def title_of(self, metric: str) -> str:
        """What tables call one of its metrics."""
        return title_of(metric)

    def heading(self, unit: str) -> list[str]:
        """Phrases on the outcomes, which follow the number of samples at the top of an evaluation."""
        return []

    def slices(self) -> list[Slice]:
        """Further ways in which the predictions are scored, for `Evaluation.at`."""
        return []

    @property
    def width(self) -> int:
        """How many scores `given` takes for each sample."""
        return 1

    def metrics(self) -> list[str]:
        """The keys that `scores` gives."""
        uninformed = self.given(np.full((len(self.truth), self.width), 1 / self.width)).predictions
        return list(self.scores(uninformed)(self.weights))

    def kinds(self) -> list[np.ndarray]:
        """A mask of the samples with each kind of outcome. The scarcest bounds what the data can support."""
        return [np.ones(len(self.truth), dtype=bool)]

    def alerts(self, predictions: np.ndarray) -> np.ndarray | None:
        """Which samples count as positive, where there is a threshold. Then `kinds` are the cases and the controls."""
        return None

    def facts(self) -> dict[str, Any]:
        """Further fields of an `Evaluation`."""
        return {}

    def notes(self, metrics: dict[str, Estimate]) -> list[str]:
        """What a reader of these metrics should know."""
        return []


def one_each(scores: np.ndarray) -> np.ndarray:
    """A user's scores as one column."""
    if scores.size != len(scores):
        raise InputError(f"The scores have shape {scores.shape}. Pass one score for each sample.")
    return scores.reshape(-1, 1)


NO_PROBABILITIES = "are not all from 0 to 1, so they only rank. If they are percentages, divide them by 100."


def as_ranks(scores: np.ndarray) -> np.ndarray:
    """Numbers between 0 and 1 in the order of the scores."""
    return (np.unique(scores, return_inverse=True)[1] + 1) / (len(scores) + 1)


def by_name(
    predictions: np.ndarray, other: Other | None, *, calibrated: bool = False
) -> dict[str, np.ndarray]:
    """The predictions that a chart shows. With `calibrated`, other scores that only rank are left out."""
    if other is None or (calibrated and other.only):
        return {"Model": predictions}
    return {"Model": predictions, "Other": other.predictions}


def quartiles(values: np.ndarray) -> str:
    """The median and the quartiles, for a summary.

    >>> quartiles(np.arange(5))
    '2 (1 to 3)'
    """
    return "{1} ({0} to {2})".format(*map(number, np.quantile(values, [0.25, 0.5, 0.75])))
