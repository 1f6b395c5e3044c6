"""What `inspect` gives, and how it prints."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from unfilled.errors import counted, printable
from unfilled.report.text import Grid, Shown

_MOST_SHOWN = 200


@dataclass(frozen=True, repr=False, eq=False)
class Inspection(Shown):
    """A summary of a cohort or a table. It prints as a table."""

    n_samples: int
    n_groups: int
    notes: tuple[str, ...]
    command: str | None
    """A `fit` command to start from. Capitals stand for what is left to fill in."""
    _variables: pl.DataFrame

    def to_frame(self) -> pl.DataFrame:
        """One row for each variable, or with `by` for each variable in each `group`.

        `missing` is the share of samples in which the variable is never observed. With `like`, `change` is
        `"new"`, `"absent"`, `"shifted"` or null, and `fitted_median` is that of the model's training data.
        Where variables have display names, `code` is what the data calls them.
        """
        return self._variables.clone()

    def _parts(self) -> list[Any]:
        heading = (
            f"{counted(self.n_samples, 'sample')} in {counted(self.n_groups, 'group')}, "
            f"{counted(self._variables['variable'].n_unique(), 'variable')}"
        )
        command = ["To fit a model, start from:", f"  {self.command}"] if self.command else []
        return [heading, *self.notes, *self._table(), *command]

    def _table(self) -> list[Any]:
        """The table of variables. Of very many, it has those that changed and the commonest."""
        variables = self._variables
        changed = pl.col("^change$").is_not_null().any()
        ranks = variables.group_by("variable", maintain_order=True).agg(changed, pl.col("count").sum())
        ranks = ranks.sort(sorted(ranks.columns[1:]), descending=True, maintain_order=True)
        shown = variables.filter(pl.col("variable").is_in(ranks["variable"].head(_MOST_SHOWN).implode()))
        table = _side_by_side(shown) if "group" in shown.columns else [_listing(shown)]
        n_more = len(ranks) - _MOST_SHOWN
        return table + (
            [f"There are {n_more:,} rarer variables, which to_frame() lists."] if n_more > 0 else []
        )


def _listing(variables: pl.DataFrame) -> Grid:
    compared = "change" in variables.columns
    rows = [["Variable", "Type", "Count", "Missing", "Values", *(["Change"] if compared else [])]]
    for row in variables.iter_rows(named=True):
        cells = [row["variable"], row["type"], f"{row['count']:,}", f"{row['missing']:.0%}", _values(row)]
        rows.append(cells + ([_change(row)] if compared else []))
    if "code" in variables.columns:
        rows = [[code, *row] for code, row in zip(["Code", *variables["code"]], rows, strict=True)]
    return Grid(rows, "<" * ("code" in variables.columns) + "<<>><" + "<" * compared)


def _change(row: dict[str, Any]) -> str:
    has_median = row["change"] == "shifted" and row["fitted_median"] is not None
    return f"shifted; the median was {row['fitted_median']:g}" if has_median else row["change"] or ""


def _side_by_side(variables: pl.DataFrame) -> list[Any]:
    columns = [["Variable", *variables["variable"].unique(maintain_order=True)]]
    for part in variables.partition_by("group", maintain_order=True):
        cells = [f"{_typical(row)} [{row['missing']:.0%}]" for row in part.iter_rows(named=True)]
        columns.append([f"{part['group'][0]} (n={part['n_samples'][0]:,})", *cells])
    legend = "Each cell has the median, the commonest level or the count of events, and [the share missing]."
    return [Grid.of_numbers(list(zip(*columns, strict=True))), legend]


def _typical(row: dict[str, Any]) -> str:
    if row["median"] is not None:
        return f"{row['median']:.4g}" if abs(row["median"]) < 1e3 else f"{row['median']:,.0f}"
    if row["commonest"] is not None:
        return f"{row['commonest_share']:.0%} {printable(row['commonest'], 20)}"
    return f"{row['count']:,}" if row["type"] == "event" else "-"


def _values(row: dict[str, Any]) -> str:
    if row["median"] is not None:
        return f"{row['min']:g} to {row['max']:g}, median {row['median']:g}"
    if row["commonest"] is not None:
        return f"{counted(row['distinct'], 'level')}, {row['commonest_share']:.0%} {row['commonest']}"
    return ""
