"""`inspect`: what was read, and each variable's type, counts, range and gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from unfilled.data import ragged
from unfilled.data.cohort import Cohort
from unfilled.data.roles import Roles
from unfilled.data.table import is_frame, table_of
from unfilled.data.tabular import table_cohort
from unfilled.data.vocabulary import Variable, Vocabulary
from unfilled.data.windows import Window
from unfilled.errors import counted, listed, printable
from unfilled.estimators.inputs import Layout
from unfilled.evaluation.subgroups import subgroups
from unfilled.evaluation.text import text_table

_SCHEMA = {
    "variable": pl.String,
    "type": pl.String,
    "count": pl.Int64,
    "missing": pl.Float64,
    "min": pl.Float64,
    "median": pl.Float64,
    "max": pl.Float64,
    "levels": pl.Int64,
    "commonest": pl.String,
    "commonest_share": pl.Float64,
}


@dataclass(frozen=True, repr=False, eq=False)
class Inspection:
    """A summary of a cohort or a table. It prints as a table."""

    n_samples: int
    n_groups: int
    notes: tuple[str, ...]
    _variables: pl.DataFrame

    def to_frame(self) -> pl.DataFrame:
        """One row for each variable, or with `by` for each variable in each `group`.

        `missing` is the share of samples in which the variable is never observed.
        """
        return self._variables.clone()

    def __repr__(self) -> str:
        heading = (
            f"{counted(self.n_samples, 'sample')} in {counted(self.n_groups, 'group')}, "
            f"{counted(self._variables['variable'].n_unique(), 'variable')}"
        )
        return "\n".join([heading, *(printable(note, 500) for note in self.notes), "", self._table()])

    def _table(self) -> str:
        return (
            _side_by_side(self._variables)
            if "group" in self._variables.columns
            else _listing(self._variables)
        )


def _listing(variables: pl.DataFrame) -> str:
    rows = [["Variable", "Type", "Count", "Missing", "Values"]]
    for row in variables.iter_rows(named=True):
        rows.append(
            [row["variable"], row["type"], f"{row['count']:,}", f"{row['missing']:.0%}", _values(row)]
        )
    return text_table(rows, "<<>><")


def _side_by_side(variables: pl.DataFrame) -> str:
    columns = [["Variable", *variables["variable"].unique(maintain_order=True)]]
    for part in variables.partition_by("group", maintain_order=True):
        cells = [f"{_typical(row)} [{row['missing']:.0%}]" for row in part.iter_rows(named=True)]
        columns.append([f"{part['group'][0]} (n={part['n_samples'][0]:,})", *cells])
    legend = "Each cell has the median, the commonest level or the count of events, and [the share missing]."
    return f"{text_table(list(zip(*columns, strict=True)), '<' + '>' * (len(columns) - 1))}\n\n{legend}"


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
        return f"{counted(row['levels'], 'level')}, {row['commonest_share']:.0%} {row['commonest']}"
    return ""


def inspect(X: Any, *, by: Any = None) -> Inspection:
    """Summarise a cohort, a frame or an array: all that each sample has from its start to its end.

    With `by`, a column's name or an array such as clusters, its groups are shown side by side.
    """
    if is_frame(X):
        table = table_of(X, "X")
        cohort = table_cohort(
            table, Roles(outcomes=(table.column(by, "by").name,) if isinstance(by, str) else ())
        )
    else:
        cohort = Layout.fit(X)[1]
    window = Window.fit(cohort, "all")
    vocabulary, typing_notes = Vocabulary.fit(cohort, window)
    notes = [*cohort._samples.notes.lines, *typing_notes]
    variables, n_empty = _describe(cohort, window, vocabulary)
    if window.clock is not None:
        notes.append(
            f"Times are {window.clock.kind}s; the longest sample spans {window.clock.spell(window.length)}."
        )
    if unused := sorted(set(cohort._store.variables) - set(vocabulary.names)):
        notes.append(f"Not observed, or not usable: {listed(unused)}.")
    if n_empty:
        notes.append(f"Nothing is observed for {counted(n_empty, 'sample')}.")
    if outcomes := [*cohort._samples.outcomes, *cohort._samples.unreadable]:
        notes.append(f"Outcomes and other columns that are never inputs: {listed(outcomes, 20)}.")
    if by is not None and len(vocabulary):
        variables = pl.concat(
            _describe(cohort[members], window, vocabulary)[0].select(
                pl.lit(name).alias("group"), pl.lit(len(members), pl.Int64).alias("n_samples"), pl.all()
            )
            for name, members in subgroups(cohort, by)
        )
    return Inspection(len(cohort), len(np.unique(cohort.groups)), tuple(notes), variables)


def _describe(cohort: Cohort, window: Window, vocabulary: Vocabulary) -> tuple[pl.DataFrame, int]:
    """A row for each variable, and the number of samples with nothing observed."""
    values: list[list[np.ndarray]] = [[np.zeros(0)] for _ in vocabulary.variables]
    n_having, n_empty = np.zeros(len(vocabulary), dtype=int), 0
    for seen in vocabulary.observations(cohort, window):
        n_empty += seen.n_samples - len(ragged.run_starts(seen.sample))
        for index, where in ragged.by_key(seen.variable):
            values[index].append(seen.value[where])
            n_having[index] += len(ragged.run_starts(seen.sample[where]))
    rows = [
        _row(variable, np.concatenate(parts), 1 - n / len(cohort))
        for variable, parts, n in zip(vocabulary.variables, values, n_having, strict=True)
    ]
    return pl.DataFrame(rows, schema=_SCHEMA), n_empty


def _row(variable: Variable, values: np.ndarray, missing: float) -> dict[str, Any]:
    row: dict[str, Any] = {
        "variable": variable.name,
        "type": variable.kind,
        "count": len(values),
        "missing": missing,
    }
    if len(values) and variable.kind == "number":
        row |= {"min": values.min(), "median": np.median(values), "max": values.max()}
    if len(values) and variable.kind == "category":
        counts = np.bincount(values.astype(int))
        row |= {
            "levels": np.count_nonzero(counts),
            "commonest": variable.levels[counts.argmax()],
            "commonest_share": counts.max() / len(values),
        }
    return row
