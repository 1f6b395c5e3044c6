"""What `tune` returns."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from unfilled.errors import counted
from unfilled.report.text import Grid, Shown, number

_SHOWN = 10
_FIXED = ("trial", "loss", "seconds", "status")


def trials_table(trials: list[Any], names: Any) -> pl.DataFrame:
    """`Tuning.trials`, from Optuna's trials. The first has no settings of its own."""
    columns = {
        "trial": pl.Series(range(1, len(trials) + 1), dtype=pl.Int64),
        "loss": pl.Series(
            [t.value if t.state.name == "COMPLETE" else None for t in trials], dtype=pl.Float64
        ),
        "seconds": pl.Series([t.user_attrs["seconds"] for t in trials], dtype=pl.Float64),
        "status": pl.Series([t.user_attrs["outcome"] for t in trials], dtype=pl.String),
    }
    return pl.DataFrame(
        columns | {name: pl.Series([t.params.get(name) for t in trials], strict=False) for name in names}
    )


@dataclass(frozen=True, repr=False, kw_only=True)
class Tuning(Shown):
    """The best model of a search. It prints as the best trials."""

    model: Any = field(compare=False)
    """The estimator, fitted with the best settings."""
    settings: dict[str, Any]
    """What was changed in it; nothing, if no trial beat the model as it was given."""
    trials: pl.DataFrame = field(compare=False)
    """In order: `trial`, validation `loss`, `seconds`, `status`, and each setting."""
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pl.DataFrame:
        """The `trials`."""
        return self.trials.clone()

    def _parts(self) -> list[Any]:
        trials = self.trials
        status = self.trials["status"]
        failed = status.filter(status.str.starts_with("failed"))
        best = (
            ", ".join(f"{name}={_text(value)}" for name, value in self.settings.items())
            or "the model as given"
        )
        ended = f"{(status == 'pruned').sum()} pruned, {len(failed)} failed"
        heading = f"{counted(len(trials), 'trial')}: {ended}. Best: {best}"
        names = [name for name in trials.columns if name not in _FIXED]
        rows = []
        for row in trials.drop_nulls("loss").sort("loss", "trial").head(_SHOWN).iter_rows(named=True):
            settings = [_text(row[name]) for name in names]
            rows.append([str(row["trial"]), f"{row['loss']:.4f}", number(row["seconds"]), *settings])
        table = Grid([["Trial", "Loss", "Seconds", *names], *rows], ">" * (3 + len(names)))
        caution = "Trial 1 is the model as given. These losses chose the best, so score it on other data."
        failures = [f"A trial {each}" for each in failed.unique(maintain_order=True)[:3]]
        return [heading, table, caution, *failures, *self.notes]


def _text(value: Any) -> str:
    return "" if value is None else number(value) if isinstance(value, float) else str(value)
