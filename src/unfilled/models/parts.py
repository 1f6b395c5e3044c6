"""Fitting each part of a task on its own, so that a rare cause gets its own penalty and its own number of trees."""

from abc import abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from unfilled.data.cohort.samples import CohortData
from unfilled.features.view import View
from unfilled.fitting.run import History, Run
from unfilled.models.base import BaggedModel, Fitted, Part, Problem, Validated
from unfilled.tasks.base import Targets, Task


@dataclass(kw_only=True, repr=False, eq=False)
class ByPart(BaggedModel):
    """A model that gains nothing from learning all of `Task.parts` together."""

    @abstractmethod
    def _fit_part(self, problem: Problem, run: Run) -> Validated:
        """`Model._fit`, for a task of one part."""

    @abstractmethod
    def _restore_part(self, state: dict[str, Any], view: View, task: Task) -> Fitted:
        """`Model._restore`, for a task of one part."""

    def _fit(self, problem: Problem, run: Run) -> Validated:
        if len(parts := problem.task.parts()) == 1:
            return self._fit_part(problem, run)
        results = []
        for at, part in enumerate(parts):
            own = run.of(f"part {at + 1}").with_time(1 / (len(parts) - at))
            results.append(self._fit_part(_problem_of(problem, *part), own))
            if results[-1].history.stopped == "interrupted":
                run = replace(
                    run, deadline=0
                )  # There is no model without the other parts, so each gets a first step.
        history = min(
            (each.history for each in results), key=lambda own: (own.stopped != "interrupted", own.share_run)
        )
        fitted = SideBySide([each.fitted for each in results], history)
        return Validated(
            fitted, np.hstack([each.outputs for each in results]), [history] * len(problem.splits)
        )

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> Fitted:
        if len(parts := task.parts()) == 1:
            return self._restore_part(state, view, task)
        pairs = zip(state["parts"], parts, strict=True)
        return SideBySide(
            [self._restore_part(own, view, part) for own, (part, _) in pairs], History(**state["history"])
        )


def _problem_of(problem: Problem, task: Task, outputs: slice) -> Problem:
    def own(part: Part) -> Part:
        return replace(part, targets=Targets(part.targets.values[..., outputs], part.targets.weights))

    train = own(problem.train)
    return replace(
        problem, task=task, train=train, validation=train if problem.has_folds else own(problem.validation)
    )


@dataclass
class SideBySide:
    parts: list[Fitted]
    history: History

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        return np.hstack([each.outputs(cohort, device) for each in self.parts])

    def state(self) -> dict[str, Any]:
        return {"parts": [each.state() for each in self.parts], "history": asdict(self.history)}
