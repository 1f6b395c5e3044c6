"""What `compare` returns."""

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from unfilled.analysis.evaluation import provenance
from unfilled.analysis.evaluation.result import (
    Evaluation,
    estimate_cells,
    estimate_text,
    heading,
    method_note,
    metric_table,
    shortlist,
)
from unfilled.data.formats.atomic import write_page
from unfilled.errors import choices, quoted
from unfilled.metrics.bootstrap import Estimate, estimate_columns
from unfilled.metrics.catalogue import title_of
from unfilled.report.text import Grid, Picture, Section, Shown, html_page, number

_CHOSEN = "The best was picked on these same samples, so its lead is on average a little too large."


class Seconds(NamedTuple):
    fit: float
    predict: float


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparison(Shown):
    """Models from best to worst. It prints as a table, and `result["summit"]` is one model's evaluation."""

    metric: str
    evaluations: dict[str, Evaluation]
    """Each but the best has `differences`: its metrics less the best's, on the same resamples."""
    seconds: dict[str, Seconds]
    models: dict[str, Any] = field(compare=False)
    """The fitted estimators, where there was a test set."""
    failures: dict[str, str]
    """Why each model that is left out did not finish."""
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> str:
        return next(iter(self.evaluations))

    def __getitem__(self, label: str) -> Evaluation:
        if label not in self.evaluations:
            cause = self.failures.get(label) or choices(label, self.evaluations)
            raise KeyError(f"There is no result for {quoted(label)}. {cause}")
        return self.evaluations[label]

    def _difference(self, label: str) -> Estimate:
        return self[label].differences.get(self.metric, Estimate(0.0, 0.0, 0.0))

    def to_frame(self) -> pl.DataFrame:
        """A row for each `model`: each metric and the `difference`, with `_low` and `_high`; seconds; any `error`."""
        rows: list[dict[str, Any]] = []
        for label, each in self.evaluations.items():
            estimates = {
                self.metric: each.metrics[self.metric],
                "difference": self._difference(label),
            } | each.metrics
            cells: dict[str, float] = {}
            for name, estimate in estimates.items():
                cells |= estimate_columns(name, estimate)
            seconds = dict(zip(("fit_seconds", "predict_seconds"), self.seconds[label], strict=True))
            rows.append({"model": label} | cells | seconds | {"error": None})
        rows += [{"model": label, "error": cause} for label, cause in self.failures.items()]
        return pl.DataFrame(rows, schema_overrides={"error": pl.String}).fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        models = {
            label: each.to_dict() | {"seconds": self.seconds[label]._asdict()}
            for label, each in self.evaluations.items()
        }
        return {"metric": self.metric, "best": self.best, "models": models, "failures": dict(self.failures)}

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Each model's metric and its difference to the best, with intervals, and its time to fit. A `Figure`."""
        from unfilled.report import comparison_plot, style

        rows = [
            comparison_plot.Row(
                label, each.metrics[self.metric], self._difference(label), self.seconds[label].fit
            )
            for label, each in self.evaluations.items()
        ]
        return style.save(comparison_plot.draw(title_of(self.metric), rows), path)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write one page that needs no network and holds no ids or rows; without a `path`, return it."""
        return write_page(path, self._page)

    def _page(self) -> str:
        from unfilled.report import style

        best, size, table, *notes = self[self.best], *self._parts()
        caption = "Bars are 95% intervals. A difference whose bar crosses 0 may be chance."
        picture = Picture("The models side by side", caption, style.data_uri(self.plot()))
        sections = [Section("Ranking", [f"{size}.", table, [picture], *notes])]
        for label, each in self.evaluations.items():
            sections.append(Section(label, [metric_table(each, self.best), provenance.how_made(each)]))
        title = f"Comparison of models of {provenance.outcome_title(best)}"
        score = estimate_text(best.metrics[self.metric])
        lead = f"{quoted(self.best)} is first by {title_of(self.metric)}, at {score}."
        return html_page(title, f"{lead} This is research software, not a medical device.", sections)

    def _parts(self) -> list[Any]:
        best = self[self.best]
        beside = [name for name in shortlist(best).beside if name != self.metric][:2]
        titles = [title_of(self.metric), "Difference to the best", *map(title_of, beside)]
        rows = [["Model", *titles, "Fit (s)", "Predict (s)"]]
        for label, each in self.evaluations.items():
            difference = "" if each is best else estimate_text(self._difference(label), "+")
            others = [estimate_cells(each.metrics[name])[0] for name in beside]
            own = estimate_text(each.metrics[self.metric])
            rows.append([label, own, difference, *others, *map(number, self.seconds[label])])
        failures = [f"{quoted(label)} is left out. {cause}" for label, cause in self.failures.items()]
        how = f"{method_note(best)} Differences are on the same resamples. {_CHOSEN}"
        return [heading(best), Grid(rows, "<<<" + ">" * (len(beside) + 2)), *failures, how, *self.notes]
