"""Ordered classes, by continuation ratios: for each but the last, the log odds of going past it, once there.

An output is what a sample adds to those log odds among all training samples. Targets are the classes' ranks.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit, log_expit

from unfilled.data.cells.labels import Known
from unfilled.errors import InputError, kw, listed, quoted
from unfilled.metrics.classification import OrderedScores, above_each_cut
from unfilled.metrics.curves import Risks
from unfilled.metrics.sample_size import Sufficiency
from unfilled.report.text import Grid
from unfilled.tasks.base import Formula, Targets, Task
from unfilled.tasks.class_scoring import BinaryScorer, ClassScorer
from unfilled.tasks.classification import Classification
from unfilled.tasks.outcome import Outcome
from unfilled.tasks.scoring import Other, Scorer, Scores, ScoringOptions, Shortlist, Slice, as_ranks
from unfilled.trees.job import TreeRows

if TYPE_CHECKING:
    from torch import Tensor

_OWN_EFFECT = 0.5
"""How freely a linear model gives an input an effect of its own at one step, beside the one that all steps share."""
_PROPORTIONALITY = 10.0
"""How strongly a network is pulled toward the same effect at every step. It fades as samples grow."""


def order_of(classes: np.ndarray, ordered: Any) -> np.ndarray:
    """The positions of the `classes` from the lowest to the highest, by the user's `ordered`.

    >>> order_of(np.array(["high", "low", "medium"]), ["none", "low", "medium", "high"]).tolist()
    [1, 2, 0]
    """
    if ordered is True and classes.dtype.kind in "biuf":
        return np.arange(len(classes))
    if np.ndim(ordered) != 1:
        raise InputError(
            f"{kw.ordered} must list the classes from the lowest to the highest: {listed(classes)}."
        )
    levels = list(ordered)
    ranks = np.array(list(map(Known(levels).position, classes)))
    if len(set(map(str, levels))) < len(levels):
        raise InputError(f"{kw.ordered} has a class twice: {listed(levels, 20)}. List each once.")
    if (ranks < 0).any():
        raise InputError(
            f"y holds {listed(classes[ranks < 0])}, which {kw.ordered} lacks. Add it in its place."
        )
    return np.argsort(ranks)


@dataclass(frozen=True, eq=False)
class Ordered(Classification):
    order: np.ndarray = field(kw_only=True)
    """See `order_of`."""
    odds: np.ndarray = field(kw_only=True)
    """The log odds of going past each class, among all training samples that reach it."""
    n_samples: int = field(kw_only=True)

    name = "ordered"
    words = ("classify", "ordered classification")
    score_name = "rps"
    tree_loss = "binary"
    trees_by_output = True
    has_baseline = True

    # These are as for a task without classes.
    intercepts = Task.intercepts
    thinned_by = Task.thinned_by

    @classmethod
    def of(cls, plain: Classification, order: np.ndarray, targets: Targets) -> Self:
        """The task with the classes of a `plain` one, whose targets these are, in this order."""
        counts = np.bincount(targets.values, targets.weights, minlength=len(order))[order]
        beyond = counts[::-1].cumsum()[::-1][1:]
        odds = np.log((beyond + 0.5) / (counts[:-1] + 0.5))
        return cls(plain.classes, order=order, odds=odds, n_samples=max(round(counts.sum()), 1))

    def encode(self, values: np.ndarray, argument: str) -> np.ndarray:
        return np.argsort(self.order)[self.numbers(values, argument)]

    @property
    def d_out(self) -> int:
        return len(self.odds)

    def likelihood(self, outputs: np.ndarray, targets: Targets) -> tuple[float, np.ndarray]:
        ahead = targets.values[:, None] - np.arange(self.d_out)
        log_odds = outputs + self.odds
        weights = targets.weights[:, None] * (ahead >= 0)
        passes = ahead > 0
        loss = (weights * (np.logaddexp(0, log_odds) - passes * log_odds)).sum()
        return float(loss), weights * (expit(log_odds) - passes)

    def loss(self, outputs: "Tensor", targets: "Targets[Tensor]", *, focus: float) -> "Tensor":
        ahead = targets.values[:, None] - targets.values.new_tensor(range(self.d_out))
        log_odds = outputs + outputs.new_tensor(self.odds)
        each = (ahead >= 0) * (log_odds.logaddexp(log_odds.new_zeros(1)) - (ahead > 0) * log_odds)
        varying = outputs - outputs.mean(dim=1, keepdim=True)
        departure = (varying - varying.mean(dim=0)).square().mean()
        return (targets.weights * each.sum(dim=1)).mean() + _PROPORTIONALITY / self.n_samples * departure

    @property
    def directions(self) -> np.ndarray:
        return np.vstack([np.ones(self.d_out), _OWN_EFFECT * np.eye(self.d_out)])

    @property
    def effects(self) -> np.ndarray:
        return np.ones((1, self.d_out))

    def tree_rows(self, targets: Targets) -> TreeRows:
        """A row for each class that a sample reaches."""
        sample, step = np.nonzero(targets.values[:, None] >= np.arange(self.d_out))
        passes = (targets.values[sample] > step) * 1.0
        return TreeRows(sample, passes, targets.weights[sample], step, self.odds[step])

    def scores(self, outputs: np.ndarray, targets: Targets) -> dict[str, float]:
        return OrderedScores(targets.values, self.probabilities(outputs)[:, self.order])(targets.weights)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        log_odds = outputs + self.odds
        reached = np.pad(log_expit(log_odds).cumsum(axis=1), ((0, 0), (1, 0)))
        return np.exp(reached + np.pad(log_expit(-log_odds), ((0, 0), (0, 1))))[:, np.argsort(self.order)]

    def formula(self, outputs: np.ndarray) -> Formula:
        *lower, highest = self.classes[self.order]
        steps = [[str(label), f"{each:.3f}"] for label, each in zip(lower, outputs + self.odds, strict=True)]
        rule = [
            "One who is in a class or above it is above it with a chance of 1 / (1 + exp(-score - the class's "
            f"constant)). Those above them all are in {quoted(highest)}.",
            Grid([["Class", "Constant"], *steps], "<>"),
        ]
        return Formula(["the score"], np.zeros(1), rule, "Probability", "continuation odds ratio")

    def curves(self, outputs: np.ndarray) -> tuple[str, dict[str, np.ndarray]]:
        title, lines = super().curves(outputs)
        return title, lines if len(lines) == 1 else dict(list(lines.items())[at] for at in self.order)

    def sufficiency(self, values: np.ndarray, groups: np.ndarray, n_parameters: int) -> Sufficiency:
        """All steps share their effects, so it is as for the cut nearest to the middle."""
        ranks = self.encode(values, "y")
        cut = np.abs(np.bincount(ranks).cumsum()[:-1] - len(ranks) / 2).argmin()
        return Sufficiency.of_classes(groups, (ranks > cut) * 1, n_parameters)

    def explained(self, outputs: np.ndarray, own: np.ndarray) -> np.ndarray:
        return self.probabilities(outputs) @ np.argsort(self.order)

    def explained_name(self, outcome: Outcome) -> str:
        return f"expected number of steps above {quoted(self.classes[self.order[0]])}"

    def explained_columns(self, outputs: np.ndarray) -> dict[str, Any]:
        return {}

    def scorer(self, values: np.ndarray, options: ScoringOptions) -> Scorer:
        return OrderedScorer(self.numbers(values, "y"), options.weights, self, order=self.order)

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "order": self.order.tolist(),
            "odds": self.odds,
            "n_samples": self.n_samples,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        classes = Classification.from_state(state).classes
        order = np.array(state["order"], dtype=np.int64)
        if sorted(order) != list(range(len(classes))):
            raise ValueError("its classes are not in order")
        odds = state["odds"].reshape(len(classes) - 1)
        return cls(classes, order=order, odds=odds, n_samples=int(state["n_samples"]))


@dataclass(frozen=True, eq=False)
class OrderedScorer(ClassScorer):
    """Scores each cut: whether a sample is of a class or of a higher one."""

    order: np.ndarray = field(kw_only=True)

    @property
    def _ranks(self) -> np.ndarray:
        return np.argsort(self.order)[self.truth]

    def given(self, scores: np.ndarray) -> Other:
        """One score for each sample ranks it at every cut."""
        if scores.size != len(scores):
            return super().given(scores)
        rows = np.zeros((len(scores), self.width))
        ranks = as_ranks(scores.ravel())
        rows[:, self.order[0]] = 1 - ranks
        rows[:, self.order[-1]] = ranks
        return Other(rows, ("auprc", "auroc"), "only rank, since there is no probability for each class.")

    def scores(self, predictions: np.ndarray) -> Scores:
        return OrderedScores(self._ranks, predictions[:, self.order])

    def slices(self) -> list[Slice]:
        return [self._cut(rank) for rank in range(1, len(self.order))]

    def _cut(self, rank: int) -> Slice:
        def select(predictions: np.ndarray) -> np.ndarray:
            risk = above_each_cut(predictions[:, self.order])[:, rank - 1]
            return np.column_stack([1 - risk, risk])

        label = self.task.classes.tolist()[self.order[rank]]
        title = str(label) if rank == len(self.order) - 1 else f"{label} or above"
        sides = Classification(np.array([f"below {label}", title]), 1)
        return Slice(label, title, BinaryScorer((self._ranks >= rank) * 1, self.weights, sides), select)

    def charted(self, predictions: np.ndarray) -> tuple[dict[str, Risks], str]:
        risks = {
            each.title: Risks.of(each.select(predictions)[:, 1], each.scorer.truth == 1, self.weights)
            for each in self.slices()
        }
        return risks, " Each is of one cut between the classes."

    @property
    def shortlist(self) -> Shortlist:
        return Shortlist(("rps", "auroc"), "rps", ("auroc", "rps", "log_loss"))

    def heading(self, unit: str) -> list[str]:
        return [f"{self.width} ordered classes, scored at each cut"]
