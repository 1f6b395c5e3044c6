"""Classes: a logit for each. Values are the user's labels, and targets are their numbers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy.special import log_softmax, logsumexp, softmax

from unfilled.checks.screening import GuardedOutcome
from unfilled.data.cells.labels import class_numbers
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, quoted
from unfilled.metrics.classification import ClassScores
from unfilled.metrics.sample_size import Sufficiency
from unfilled.tasks.base import Formula, Targets, Task
from unfilled.tasks.class_scoring import BinaryScorer, ClassScorer
from unfilled.tasks.classes import find_classes, label_array, positive_class, probability_columns
from unfilled.tasks.outcome import Outcome
from unfilled.tasks.scoring import Scorer, ScoringOptions
from unfilled.trees.job import TreeLoss

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Classification(Task):
    classes: np.ndarray
    """The user's labels, sorted."""
    positive: int | None = None
    """Of two classes, the number of the one that a risk is of."""

    name = "classes"
    words = ("classify", "classification")
    score_name = "auroc"
    tree_loss: ClassVar[TreeLoss] = "classes"

    @classmethod
    def values(cls, y: Any, cohort: CohortData) -> np.ndarray:
        return label_array(y)

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray, pos_label: Any = None) -> Self:
        classes = find_classes(values)
        return cls(classes, positive_class(classes, class_numbers(values, classes), pos_label))

    def numbers(self, values: np.ndarray, argument: str) -> np.ndarray:
        """The position of each label among the classes."""
        return class_numbers(values, self.classes, argument)

    def encode(self, values: np.ndarray, argument: str) -> np.ndarray:
        return self.numbers(values, argument)

    @classmethod
    def lacks(cls, values: np.ndarray) -> str | None:
        return "only one class" if len(np.unique(values)) < 2 else None

    @classmethod
    def stratify(cls, cohort: Cohort, y: Any) -> Any:
        return y

    def guarded(self, values: np.ndarray) -> GuardedOutcome:
        return GuardedOutcome(classes=self.encode(values, "y"))

    def counts(self, values: np.ndarray) -> list[tuple[str, int]]:
        counts = np.bincount(self.numbers(values, "y"), minlength=len(self.classes)).tolist()
        return [(f"of class {quoted(label)}", n) for label, n in zip(self.classes, counts, strict=True)]

    def sufficiency(self, values: np.ndarray, groups: np.ndarray, n_parameters: int) -> Sufficiency:
        return Sufficiency.of_classes(groups, self.numbers(values, "y"), n_parameters)

    def strata(self, targets: Targets) -> np.ndarray:
        return targets.values

    def thinned_by(self, targets: Targets) -> np.ndarray:
        return targets.values

    @property
    def d_out(self) -> int:
        return len(self.classes)

    def likelihood(self, outputs: np.ndarray, targets: Targets) -> tuple[float, np.ndarray]:
        log_p = log_softmax(outputs, axis=1)
        own = np.arange(len(targets)), targets.values
        gradient = np.exp(log_p)
        gradient[own] -= 1
        return -float((targets.weights * log_p[own]).sum()), targets.weights[:, None] * gradient

    def loss(self, outputs: "Tensor", targets: "Targets[Tensor]", *, focus: float) -> "Tensor":
        """The focal loss -(1 - p)^focus log p, where p is the probability of the true class (Lin et al. 2017).

        Classes weigh the same, as with that paper's alpha of 0.5. A `focus` of 0 gives cross-entropy.
        """
        surprise = -outputs.log_softmax(dim=1).gather(1, targets.values[:, None])[:, 0]
        # The floor keeps the gradient finite at p = 1 for a focus below 1.
        missed = (-(-surprise).expm1()).clamp(min=1e-12)
        return (targets.weights * (missed**focus * surprise)).mean()

    def intercepts(self, targets: Targets) -> np.ndarray:
        prior = np.log(np.bincount(targets.values, targets.weights, minlength=self.d_out) + 0.5)
        return prior - prior[0]

    @property
    def directions(self) -> np.ndarray:
        return np.array([[0.0, 1.0]]) if self.d_out == 2 else np.eye(self.d_out)

    @property
    def effects(self) -> np.ndarray:
        """The log odds of the positive class or, of several, of each against the first."""
        return np.eye(self.d_out)[slice(1, None) if self.positive is None else [self.positive]]

    def scores(self, outputs: np.ndarray, targets: Targets) -> dict[str, float]:
        probabilities = self.probabilities(outputs)
        decisions = outputs.argmax(axis=1)
        return ClassScores(targets.values, probabilities, decisions, self.positive, targets.weights)(
            targets.weights
        )

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """(samples, classes), in the order of `classes`."""
        return softmax(outputs, axis=1)

    @property
    def pos_label(self) -> Any:
        return None if self.positive is None else self.classes.tolist()[self.positive]

    @property
    def has_risk(self) -> bool:
        return self.positive is not None

    def check_threshold(self, threshold: float | None) -> None:
        if threshold is not None and not self.has_risk:
            raise InputError(
                f"threshold applies to two classes, but there are {len(self.classes)}. Leave it out."
            )

    def decide(self, probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
        """The number of each sample's likeliest class or, given a threshold, of the class on its side of it."""
        self.check_threshold(threshold)
        if threshold is None or self.positive is None:
            return probabilities.argmax(axis=1)
        return np.where(probabilities[:, self.positive] >= threshold, self.positive, 1 - self.positive)

    def columns(self, outputs: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        return self.columns_of(self.probabilities(outputs), threshold)

    def columns_of(self, probabilities: np.ndarray, threshold: float | None) -> dict[str, np.ndarray]:
        decisions = self.classes[self.decide(probabilities, threshold)]
        return {"prediction": decisions} | probability_columns(self.classes, probabilities)

    def curves(self, outputs: np.ndarray) -> tuple[str, dict[str, np.ndarray]]:
        probabilities = self.probabilities(outputs)
        if self.positive is None:
            return "Risk of each class", probability_columns(self.classes, probabilities)
        return "Risk", {"risk": probabilities[:, self.positive]}

    def formula(self, outputs: np.ndarray) -> Formula:
        if self.positive is not None:
            rule = f"The risk of {quoted(self.pos_label)} is 1 / (1 + exp(-score))."
            intercepts = self.explained(outputs[None], outputs)
            return Formula(["the score"], intercepts, [rule], "Risk", "odds ratio")
        first, *others = map(quoted, self.classes)
        rule = (
            f"A class's probability is exp(its score) over the sum of that for all classes. The score of {first} is 0, "
            "and odds are against that class."
        )
        scores = [f"the score of {label}" for label in others]
        return Formula(scores, outputs[1:] - outputs[0], [rule], "Probability", "odds ratio")

    def is_case(self, labels: pl.Series) -> np.ndarray | None:
        if self.positive is None:
            return None
        return (
            class_numbers(labels.cast(pl.String).fill_null("").to_numpy(), self.classes, None)
            == self.positive
        )

    def explained(self, outputs: np.ndarray, own: np.ndarray) -> np.ndarray:
        at = self._explained_class(own)
        return outputs[:, at] - logsumexp(np.delete(outputs, at, axis=1), axis=1)

    def explained_name(self, outcome: Outcome) -> str:
        return f"log odds of {quoted(self.pos_label) if self.has_risk else 'the predicted class'}"

    def explained_columns(self, outputs: np.ndarray) -> dict[str, Any]:
        return {"class": self.classes[[self._explained_class(own) for own in outputs]].tolist()}

    def _explained_class(self, own: np.ndarray) -> int:
        return int(own.argmax()) if self.positive is None else self.positive

    def scorer(self, values: np.ndarray, options: ScoringOptions) -> Scorer:
        if self.positive is None:
            return ClassScorer(self.encode(values, "y"), options.weights, self)
        return BinaryScorer(
            self.encode(values, "y"),
            options.weights,
            self,
            options.threshold,
            self.positive,
            options.schedule,
        )

    def state(self) -> dict[str, Any]:
        return {"labels": self.classes.tolist(), "dtype": self.classes.dtype.str, "positive": self.positive}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        classes = np.array(state["labels"], dtype=str if "U" in state["dtype"] else state["dtype"])
        return cls(classes, {None: None, 0: 0, 1: 1}[state["positive"]])
