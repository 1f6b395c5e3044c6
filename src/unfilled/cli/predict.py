"""`unfilled inspect` and `predict`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

import unfilled as uf
from unfilled.cli.flags import flag, with_flag_groups
from unfilled.cli.guard import check_outputs, would_read
from unfilled.cli.options import Cause, Horizon
from unfilled.cli.output import (
    TableOut,
    emit,
    say,
    show,
)
from unfilled.cli.reading import Data, ModelFile, Reading
from unfilled.data.formats import kinds
from unfilled.errors import InputError, counted

if TYPE_CHECKING:
    from unfilled.analysis.monitoring.scoring import LiveScoring

LogFolder = Annotated[Path | None, flag("DIR", "Add each new score to the log in this folder.")]


@with_flag_groups
def inspect(
    data: Data,
    reading: Reading,
    by: Annotated[str | None, flag("COL", "Show the groups of this column side by side.")] = None,
    like: Annotated[
        Path | None, flag("MODEL", "Read as this model does, and compare with its training data.")
    ] = None,
) -> None:
    """Show what was read, each variable's type, range and gaps, and a command to fit it."""
    model = None if like is None else uf.load(like)
    with warnings.catch_warnings(action="ignore", category=uf.DataWarning):  # The summary has them all.
        cohort = reading.cohort(data, like=model, outcomes=[by] if by else [], quiet=True)
    show(uf.inspect(cohort, by=by, like=model))


@with_flag_groups
def predict(
    model: ModelFile,
    data: Data,
    reading: Reading,
    horizon: Horizon = None,
    cause: Cause = None,
    coverage: Annotated[
        float | None, flag("SHARE", "For a number, add an interval that holds this share of the outcomes.")
    ] = None,
    now: Annotated[
        str | None, flag("WHEN", "Score only those who are due: at this time or, without one, at present.")
    ] = None,
    log: LogFolder = None,
    out: TableOut = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 3 if any row has a check.")] = False,
    meds: Annotated[
        bool, Option("--meds", help="Write --out as Parquet in the MEDS evaluation schema.")
    ] = False,
) -> None:
    """Write each sample's prediction, and what is doubtful about it. The model remembers how to read the files."""
    from unfilled.analysis.monitoring.log import FILE
    from unfilled.data.cohort.cohort import Cohort
    from unfilled.estimators.predictions import meds_frame

    check_outputs({"--out": (out, kinds.PREDICTIONS)}, reading.sources(data), [model])
    if log is not None and any(would_read(each, log / FILE) for each in reading.sources(data)):
        raise InputError(
            f"The log in {log} would be read as data the next time. Give --log a place outside the data."
        )
    settings = {"horizon": horizon, "cause": cause, "coverage": coverage}
    live = scoring_with(model, log, reading.allowed, bool(reading.id or reading.id_from_filename), **settings)
    if meds and (out is None or out.suffix.lower() != ".parquet"):
        raise InputError("--meds writes Parquet. Give --out a name that ends in .parquet.")
    cohort, rows = live.scored(whole := reading.cohort(data, like=live.like(now)), now)
    if now is not None:
        say(f"Due: {len(cohort):,} of {counted(len(whole), 'sample')}.")
    emit(meds_frame(live.model.estimator, Cohort(cohort), rows) if meds else rows, out)
    if strict and rows["check"].count():
        raise Exit(3)


def scoring_with(path: Path, folder: Path | None, allow: Any, has_id: bool, **settings: Any) -> "LiveScoring":
    """The model at `path`, ready to score with these keywords of `predict`, and to log in any `folder`."""
    from unfilled.analysis.monitoring.log import Log, SavedModel
    from unfilled.analysis.monitoring.scoring import LiveScoring
    from unfilled.estimators.base import trained

    model = SavedModel.at(path, **settings)
    log = None if folder is None else Log(folder)
    if not hasattr(model.estimator, "predict"):
        raise InputError(f"{path} is an Autoencoder, which predicts nothing. Use its transform in Python.")
    own = trained(model.estimator).focused(settings["horizon"], settings["cause"])
    if log is not None:
        if not has_id and own.layout.roles.id is None:
            raise InputError(
                "A logged score needs an id, by which its outcome is found later. Name it with --id."
            )
        log.begin(model)
    return LiveScoring(model, log, allow)
