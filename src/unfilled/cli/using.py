"""`unfilled inspect`, `predict` and `evaluate`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import unfilled as uf
from unfilled.cli.flags import flag, with_flag_groups
from unfilled.cli.output import as_flags, check_output, emit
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
    result = uf.inspect(reading.cohort(data, outcome=by, quiet=True), by=by)
    print(replace(result, notes=tuple(map(as_flags, result.notes))))


@with_flag_groups
def predict(model: ModelFile, data: Data, reading: Reading, out: TableOut = None) -> None:
    """Write each sample's class or cluster, with probabilities. The model remembers how to read the files."""
    check_output(out, model, *reading.files(data))
    estimator = uf.load(model)
    if isinstance(estimator, uf.Autoencoder):
        raise InputError(f"{model} is an Autoencoder, which predicts nothing. Use its transform in Python.")
    emit(predictions(estimator, reading.cohort(data, like=estimator)), out)


def predictions(estimator: Any, cohort: Any) -> Any:
    from unfilled.evaluation.predictions import per_sample, probability_columns

    probabilities = estimator.predict_proba(cohort)
    if isinstance(estimator, uf.Clusterer):
        classes, first = range(estimator.n_clusters_), {"cluster": probabilities.argmax(axis=1)}
    else:
        classes, first = (
            estimator.classes_,
            {"prediction": estimator.classes_[estimator._decide(probabilities)]},
        )
    return per_sample(cohort, first | probability_columns(classes, probabilities))


@with_flag_groups
def evaluate(
    model: ModelFile,
    data: Data,
    reading: Reading,
    target: Annotated[str | None, flag("COL", "The outcome, if not the fitted one.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Score a model on data with known outcomes, with 95% intervals."""
    estimator = uf.load(model)
    if isinstance(estimator, uf.Classifier) and target is None and estimator._training["target"] is None:
        raise InputError(
            "The model was fitted on an array of labels. Name the outcome's column with target=."
        )
    result = uf.evaluate(estimator, reading.cohort(data, like=estimator, outcome=target), target)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
