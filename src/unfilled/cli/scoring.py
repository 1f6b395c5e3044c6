"""The flags that say how a model is scored, and what is then written."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from unfilled.cli.flags import flag, name_list
from unfilled.cli.outcome import Horizon
from unfilled.cli.output import say

Threshold = Annotated[float | None, flag("P", "The risk from which a sample counts as positive.")]


@dataclass(frozen=True)
class Scoring:
    threshold: Threshold = None
    horizon: Horizon = None
    by: Annotated[list[str] | None, flag("COLS", "Also score the subgroups of these columns.")] = None
    report: Annotated[Path | None, flag("FILE", "Write the full report, as one HTML page.")] = None
    report_rows: Annotated[bool, typer.Option("--report-rows", help="List each id and prediction in it.")] = (
        False
    )

    @property
    def columns(self) -> list[str]:
        return name_list(self.by) or []

    def keywords(self) -> dict[str, Any]:
        by = self.columns[0] if len(self.columns) == 1 else self.columns or None
        return {"threshold": self.threshold, "horizon": self.horizon, "by": by}

    def prepare(self, estimator: Any, cohort: Any, y: Any) -> None:
        """Before a fit: refuse what its scoring would, and have a classifier keep the threshold."""
        from unfilled.analysis.evaluation.evaluate import check_scoring

        check_scoring(estimator, cohort, y, **self.keywords())
        if hasattr(estimator, "threshold"):
            estimator.set_params(threshold=self.threshold)

    def write_report(self, result: Any) -> None:
        if self.report is not None:
            result.to_html(self.report, rows=self.report_rows)
            say(f"Wrote {self.report}.", verbatim=True)
