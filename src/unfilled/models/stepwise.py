"""Ridge regression under any task's likelihood by Newton's method, and the choice of the next input to add.

    design    (columns, samples)
    theta     the task's d_out intercepts, and then the coefficients as (scores, columns)

A fit leaves samples out by giving them no weight, so it has outputs for those too.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.models.terms import Candidate, Term, rows_at
from unfilled.tasks.base import Targets, Task

USUAL_PENALTY = 8.0
"""As if one standard deviation of an input were expected to move the log odds by a third."""
_SLIGHT_PENALTY = 0.1
"""That of the unshrunk coefficients. It keeps them finite where an input separates the classes."""
_INTERCEPT_PULL = 0.01
"""Keeps the intercepts finite where a fold lacks a class or an event."""
_SHORTLIST = 20
_BEND_COST = 1.0
"""The log of the prior odds against each bend."""
_NUDGE = 1e-5
_MOST_STEPS = 50

Choice = tuple[int, list[int]]
"""The position of a candidate, and one of its `shapes`."""


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """The fit of some chosen inputs."""

    chosen: list[Choice]
    intercepts: np.ndarray
    coefficients: np.ndarray
    """(scores, columns)."""
    dispersion: float = 1.0
    """See `Task.dispersion`. Penalties are multiplied by it."""


class Candidates:
    """The columns of all candidates, for all samples."""

    def __init__(self, candidates: list[Candidate], table: np.ndarray) -> None:
        self.candidates = candidates
        self.offsets = ragged.offsets_of(
            np.array([each.basis.shape[1] for each in candidates], dtype=np.int64)
        )
        self.columns = np.empty((self.offsets[-1], len(table)), dtype=np.float32)
        for at, each in enumerate(candidates):
            self.columns[self.offsets[at] : self.offsets[at + 1]] = rows_at(
                each.knots, each.basis, table[:, at]
            ).T
        self.squares = np.einsum("cn,cn->c", self.columns, self.columns) / len(table)

    def design(self, chosen: list[Choice]) -> np.ndarray:
        return self.columns[[self.offsets[at] + each for at, shape in chosen for each in shape]].astype(
            np.float64
        )


class Stepwise:
    """Fits on the samples that have a weight among the `targets`."""

    def __init__(self, inputs: Candidates, task: Task, targets: Targets) -> None:
        self._inputs = inputs
        self._task = task
        self._targets = targets
        self._effects = task.effects
        self._start = task.intercepts(targets)

    def empty(self) -> RidgeFit:
        return self.fitted(RidgeFit([], self._start, np.zeros((len(self._effects), 0))), USUAL_PENALTY)

    def outputs(self, fit: RidgeFit) -> np.ndarray:
        return fit.intercepts + (fit.coefficients @ self._inputs.design(fit.chosen)).T @ self._effects

    def fitted(self, start: RidgeFit, penalty: float, last_step: float = 0.02) -> RidgeFit:
        """The fit of the inputs of `start`. Its error is about the square of the `last_step`."""
        design = self._inputs.design(start.chosen)
        d_out = self._task.d_out
        centre = np.append(self._start, np.zeros(start.coefficients.size))
        pull = self._pull(start, penalty)

        def at(theta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            outputs = (
                theta[:d_out] + (theta[d_out:].reshape(start.coefficients.shape) @ design).T @ self._effects
            )
            loss, residual = self._task.likelihood(outputs, self._targets)
            return loss + pull @ (theta - centre) ** 2 / 2, outputs, residual

        theta = np.append(start.intercepts, start.coefficients)
        loss, outputs, residual = at(theta)
        for _ in range(_MOST_STEPS):
            gradient = np.append(residual.sum(axis=0), (design @ (residual @ self._effects.T)).T)
            curvature = self._curvature(design, outputs, residual) + np.diag(pull)
            step = -np.linalg.solve(curvature, gradient + pull * (theta - centre))
            while not (trial := at(theta + step))[0] <= loss and np.abs(step).max() > 1e-9:
                step /= 2
            theta = theta + step
            (loss, outputs, residual) = trial
            if np.abs(step).max() < last_step:
                break
        dispersion = max(self._task.dispersion(outputs, self._targets), 1e-6)
        return RidgeFit(
            start.chosen, theta[:d_out], theta[d_out:].reshape(start.coefficients.shape), dispersion
        )

    def _pull(self, fit: RidgeFit, penalty: float) -> np.ndarray:
        sizes = [len(fit.intercepts), fit.coefficients.size]
        return fit.dispersion * np.repeat([_INTERCEPT_PULL, penalty], sizes)

    def _rises(self, outputs: np.ndarray, residual: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """How fast each sample's gradient changes as its outputs move in a direction, as (samples, d_out)."""
        return (self._task.likelihood(outputs + _NUDGE * direction, self._targets)[1] - residual) / _NUDGE

    def _curvature(self, design: np.ndarray, outputs: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """The second derivatives of the likelihood in `theta`."""
        n_scores = len(self._effects)
        width = len(design)
        rises = [self._rises(outputs, residual, each) for each in self._effects]
        corner = np.array(
            [self._rises(outputs, residual, each).sum(axis=0) for each in np.eye(self._task.d_out)]
        )
        side = np.vstack([design @ each for each in rises])
        body = np.empty((n_scores, width, n_scores, width))
        for one, other in combinations_with_replacement(range(n_scores), 2):
            body[one, :, other] = body[other, :, one] = (
                design * (rises[one] @ self._effects[other])
            ) @ design.T
        return np.block([[corner, side.T], [side, body.reshape(n_scores * width, n_scores * width)]])

    def extended(self, fit: RidgeFit) -> RidgeFit:
        """The fit with one more input: that, in the shape, for which there is the most evidence."""
        inputs, outputs, penalty = self._inputs, self.outputs(fit), USUAL_PENALTY * fit.dispersion
        residual = self._task.likelihood(outputs, self._targets)[1]
        weights = np.array([(self._rises(outputs, residual, each) @ each).clip(0) for each in self._effects])
        gradient = (inputs.columns @ (residual @ self._effects.T).astype(np.float32)).T

        # Score tests that ignore what the model has already pick a few candidates to look at closely.
        tests = gradient**2 / (np.outer(weights.sum(axis=1), inputs.squares) + penalty) / fit.dispersion
        promise = np.add.reduceat((tests - 1).sum(axis=0), inputs.offsets[:-1])
        left = np.setdiff1d(np.arange(len(promise)), [at for at, _ in fit.chosen])
        present = np.vstack([np.ones(len(outputs)), inputs.design(fit.chosen)])
        weighted = weights[:, None] * present
        inverse = np.linalg.inv(weighted @ present.T + penalty * np.diag([1e-3, *[1] * (len(present) - 1)]))

        def evidence(at: int) -> tuple[float, Choice]:
            """The log Bayes factor of a candidate's best shape, by Laplace's approximation."""
            span = slice(inputs.offsets[at], inputs.offsets[at + 1])
            own = inputs.candidates[at]
            columns = inputs.columns[span].astype(np.float64)
            shared = weighted @ columns.T
            information = (weights[:, None] * columns) @ columns.T - shared.swapaxes(1, 2) @ inverse @ shared
            found = []
            for shape in own.shapes():
                precision = information[:, shape][:, :, shape] + penalty * np.eye(len(shape))
                slope = gradient[:, span][:, shape, None]
                gain = (slope * np.linalg.solve(precision, slope)).sum() / fit.dispersion
                cost = np.linalg.slogdet(precision / penalty)[1].sum()
                found.append(
                    ((gain - cost) / 2 - _BEND_COST * (len(shape) - len(columns) + own.n_bends), (at, shape))
                )
            return max(found)

        shortlist = left[np.argsort(-promise[left], kind="stable")[:_SHORTLIST]].tolist()
        choice = max(map(evidence, shortlist))[1]
        coefficients = np.pad(fit.coefficients, ((0, 0), (0, len(choice[1]))))
        return self.fitted(
            replace(fit, chosen=[*fit.chosen, choice], coefficients=coefficients), USUAL_PENALTY
        )

    def terms(self, shrunk: RidgeFit, groups: np.ndarray) -> list[Term]:
        """The term of each chosen input.

        The covariance is the inverse of the curvature. With weights, or with several samples in a group, it is a
        sandwich of that around the groups' gradients.
        """
        fit = self.fitted(shrunk, _SLIGHT_PENALTY, last_step=1e-3)
        design = self._inputs.design(fit.chosen)
        outputs = self.outputs(fit)
        pull = self._pull(fit, _SLIGHT_PENALTY)
        residual = self._task.likelihood(outputs, self._targets)[1]
        inverse = np.linalg.inv(self._curvature(design, outputs, residual) + np.diag(pull))
        covariance = fit.dispersion * inverse
        counted = self._targets.weights > 0
        group = np.unique(groups[counted], return_inverse=True)[1]
        if group.max() + 1 < len(group) or (self._targets.weights[counted] != 1).any():
            gradients = (*residual.T, *(row * each for each in self._effects @ residual.T for row in design))
            sums = np.array([np.bincount(group, each[counted]) for each in gradients])
            covariance = inverse @ (sums @ sums.T + np.diag(fit.dispersion * pull)) @ inverse
        n_scores, width = fit.coefficients.shape
        body = covariance[len(fit.intercepts) :, len(fit.intercepts) :].reshape(
            n_scores, width, n_scores, width
        )
        by_score = np.einsum("kikj->kij", body)
        terms = []
        first = 0
        for at, shape in fit.chosen:
            own = slice(first, first := first + len(shape))
            both = shrunk.coefficients[:, own].T, fit.coefficients[:, own].T
            terms.append(self._inputs.candidates[at].term(shape, *both, by_score[:, own, own]))
        return terms
