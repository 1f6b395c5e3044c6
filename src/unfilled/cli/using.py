"""`unfilled inspect`, `predict` and `evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import unfilled as uf
from unfilled.cli.output import as_flags, check_output, emit, sample_columns, with_results
from unfilled.cli.reading import Data, ModelFile, Reading, with_reading


@with_reading
def inspect(data: Data, reading: Reading) -> None:
    """Show what was read, and each variable's type, range and gaps."""
    print(as_flags(str(uf.inspect(reading.cohort(data, quiet=True)))))


@with_reading
def predict(
    model: ModelFile,
    data: Data,
    reading: Reading,
    out: Annotated[
        Path | None, Option(metavar="<FILE>", help="A CSV or Parquet file. By default, stdout.")
    ] = None,
) -> None:
    """Write each sample's predicted class and probabilities. The model remembers how to read the files."""
    check_output(out, model, *reading.files(data))
    estimator = uf.load(model)
    cohort = reading.cohort(data, like=estimator)
    probabilities = estimator.predict_proba(cohort)
    results = {"prediction": estimator.classes_[estimator._decide(probabilities)]}
    results |= {
        f"p_{label}": column for label, column in zip(estimator.classes_, probabilities.T, strict=True)
    }
    emit(with_results(sample_columns(cohort), results), out)


@with_reading
def evaluate(
    model: ModelFile,
    data: Data,
    reading: Reading,
    target: Annotated[str | None, Option(metavar="<COL>", help="The outcome, if not the fitted one.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Score a model on data with known outcomes, with 95% intervals."""
    estimator = uf.load(model)
    if target is None and estimator._training.get("target") is None:
        raise uf.InputError(
            "The model was fitted on an array of labels. Name the outcome's column with target=."
        )
    result = uf.evaluate(estimator, reading.cohort(data, like=estimator, outcome=target), target)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
