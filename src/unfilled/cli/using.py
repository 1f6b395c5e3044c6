"""`unfilled inspect`, `predict`, `evaluate` and `recalibrate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import unfilled as uf
from unfilled.cli.flags import flag, with_flag_groups
from unfilled.cli.outcome import Horizon, Outcome
from unfilled.cli.output import check_output, emit, save_model, show
from unfilled.cli.reading import Data, ModelFile, Reading
from unfilled.errors import InputError

TableOut = Annotated[Path | None, flag("FILE", "A CSV or Parquet file. By default, CSV on stdout.")]


@with_flag_groups
def inspect(
    data: Data,
    reading: Reading,
    by: Annotated[str | None, flag("COL", "Show the groups of this column side by side.")] = None,
) -> None:
    """Show what was read, and each variable's type, range and gaps."""
    show(uf.inspect(reading.cohort(data, outcomes=[by] if by else [], quiet=True), by=by))


@with_flag_groups
def predict(
    model: ModelFile, data: Data, reading: Reading, horizon: Horizon = None, out: TableOut = None
) -> None:
    """Write each sample's prediction. The model remembers how to read the files."""
    check_output(out, model, *reading.files(data))
    estimator = uf.load(model)
    if isinstance(estimator, uf.Autoencoder):
        raise InputError(f"{model} is an Autoencoder, which predicts nothing. Use its transform in Python.")
    if horizon is not None and not isinstance(estimator, uf.Survival):
        raise InputError(
            f"--horizon applies to a survival model, but {model} is a {type(estimator).__name__}."
        )
    emit(predictions(estimator, reading.cohort(data, like=estimator), horizon), out)


def predictions(estimator: Any, cohort: Any, horizon: str | None = None) -> Any:
    from unfilled.evaluation.predictions import per_sample, probability_columns

    if not hasattr(estimator, "predict_proba"):
        risk = {} if horizon is None else {"risk": estimator.predict_risk(cohort, horizon)}
        return per_sample(cohort, {"prediction": estimator.predict(cohort)} | risk)
    probabilities = estimator.predict_proba(cohort)
    if isinstance(estimator, uf.Clusterer):
        classes, first = range(estimator.n_clusters_), {"cluster": probabilities.argmax(axis=1)}
    else:
        classes = estimator.classes_
        first = {"prediction": classes[estimator._decide(probabilities)]}
    return per_sample(cohort, first | probability_columns(classes, probabilities))


@with_flag_groups
def evaluate(
    model: ModelFile,
    data: Data,
    reading: Reading,
    outcome: Outcome,
    horizon: Horizon = None,
    against: Annotated[
        Path | None, flag("MODEL", "A second model, to compare with on the same samples.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Score a model on data with known outcomes, with 95% intervals."""
    estimator, cohort = _with_outcomes(model, data, reading, outcome)
    other = None if against is None else uf.load(against)
    result = uf.evaluate(estimator, cohort, outcome.named(), horizon=horizon, against=other)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        show(result)


@with_flag_groups
def recalibrate(
    model: ModelFile,
    data: Data,
    reading: Reading,
    outcome: Outcome,
    out: Annotated[Path, flag("MODEL", "Where to save the recalibrated model.")],
) -> None:
    """Fit a model's calibration again, on labelled data from where it is to be used."""
    check_output(out, model, *reading.files(data))
    estimator, cohort = _with_outcomes(model, data, reading, outcome)
    save_model(estimator.recalibrate(cohort, outcome.named()), out)


def _with_outcomes(model: Path, data: Path, reading: Reading, outcome: Outcome) -> tuple[Any, Any]:
    estimator = uf.load(model)
    if not hasattr(estimator, "recalibrate"):
        raise InputError(
            f"{model} ({type(estimator).__name__}) predicts no outcome. Give a model that `fit` wrote."
        )
    if outcome.named() is None and estimator._training["target"] is None:
        flags = "--duration and --event" if isinstance(estimator, uf.Survival) else "--target"
        raise InputError(f"The model was fitted on an array of outcomes. Name them here with {flags}.")
    return estimator, reading.cohort(data, like=estimator, outcomes=outcome.columns())
