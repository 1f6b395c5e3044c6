"""Scoring as the command and the service do it: those who are due, with each score logged."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from unfilled.analysis.monitoring.due import Live, due, moment_of
from unfilled.analysis.monitoring.log import Log, SavedModel
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData
from unfilled.estimators.base import allowing, trained
from unfilled.estimators.predictions import judged_predictions


@dataclass(frozen=True)
class LiveScoring:
    model: SavedModel
    log: Log | None = None
    allow: Any = None

    def like(self, when: Any) -> Any:
        """What a reader takes as `like=`, for data that is to be scored at this moment."""
        return self.model.estimator if when is None else Live(trained(self.model.estimator))

    def scored(self, data: Cohort, when: Any = None) -> tuple[CohortData, pl.DataFrame]:
        """The samples, which with a moment `when` are those that are due, and their rows of `predict`."""
        estimator = allowing(self.model.estimator, self.allow)
        cohort = data_of(data)
        now = None
        own = trained(estimator)
        is_survivor = np.zeros(len(cohort), dtype=bool)
        if when is not None:
            now = moment_of(when, own.view.window.clock, cohort.roles)
            cohort, is_survivor = due(own, cohort, now)
        if not len(cohort):  # The columns are still of use.
            rows, _ = judged_predictions(estimator, data_of(data)[:1], None, **self.model.settings)
            return cohort, rows.clear()
        on_clock = None if own.view.window.clock is None else now
        rows, doubts = judged_predictions(estimator, cohort, on_clock, **self.model.settings)
        if self.log is not None and not doubts.is_open.all():
            closed = ~doubts.is_open
            self.log.add(self.model, cohort[closed], rows.filter(closed), now, is_survivor[closed])
        return cohort, rows
