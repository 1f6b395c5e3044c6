"""`unfilled compare` and `tune`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import unfilled as uf
from unfilled.cli.flags import flag, name_list, with_flag_groups
from unfilled.cli.guard import check_outputs
from unfilled.cli.options import (
    MODEL_NAMES,
    AsJson,
    Horizon,
    ModelName,
    ModelOut,
    OutcomeFlags,
    Resume,
    Scoring,
    Splitting,
    TaskFlags,
    Threshold,
    Training,
    Validation,
)
from unfilled.cli.output import (
    emit,
    partial_name,
    print_result,
    save_model,
    say,
    show,
    stop_with_partial_model,
    table_name,
)
from unfilled.cli.reading import Data, Reading
from unfilled.data.formats import kinds


@with_flag_groups
def compare(
    data: Data,
    outcome: OutcomeFlags,
    kind: TaskFlags,
    training: Training,
    splitting: Splitting,
    validation: Validation,
    reading: Reading,
    models: Annotated[
        list[str] | None, typer.Option("--models", "--model", metavar="<NAMES>", help=f"Of {MODEL_NAMES}")
    ] = None,
    cv: Annotated[int | None, flag("N", "Score by N folds. By default 5, unless data is held out.")] = None,
    metric: Annotated[str | None, flag("NAME", "What ranks the models, such as auroc or log_loss.")] = None,
    threshold: Threshold = None,
    horizon: Horizon = None,
    resume: Resume = None,
    out: Annotated[
        Path | None, flag("FILE", "Write every metric, as .csv or .parquet.", callback=table_name)
    ] = None,
    plot: Annotated[Path | None, flag("FILE", "Draw the models, as .png, .svg or .pdf.")] = None,
    report: Annotated[Path | None, flag("FILE", "Write the comparison as one HTML page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score several models on the same splits; by default auto, boosting and linear."""
    from unfilled.analysis.selection.compare import USUAL
    from unfilled.report.style import picture_kind

    splitting.is_scored(cv)
    outputs = {
        "--out": (out, kinds.COMPARISON),
        "--plot": (plot, kinds.PICTURE),
        "--report": (report, kinds.REPORT),
    }
    check_outputs(outputs, [*reading.sources(data), *validation.sources()])
    if plot is not None:
        picture_kind(plot)
    y = outcome.required()
    cohort = outcome.read(reading, data)
    estimator = kind.estimator(cohort, y, training.arguments("auto", reading))
    train, test = splitting.apply(cohort, estimator, y)
    estimators = [
        type(estimator)(**estimator.get_params() | {"model": name}) for name in name_list(models) or USUAL
    ]
    scoring: dict[str, Any] = {
        "metric": metric,
        "threshold": threshold,
        "horizon": horizon,
        "sample_weight": outcome.sample_weight,
        "X_val": validation.read(outcome, reading, data),
        "random_state": training.seed,
    }
    result = uf.compare(estimators, train, y, test=test, cv=cv, resume=resume, **scoring)
    if as_json:
        print_result(json.dumps(result.to_dict(), indent=2))
    else:
        show(result)
    is_interrupted = "Interrupted." in result.failures.values()
    if is_interrupted:
        out, plot, report = map(partial_name, (out, plot, report))
    if out is not None:
        emit(result.to_frame(), out)
    for path, write in ((plot, result.plot), (report, result.to_html)):
        if path is not None:
            write(path)
            say(f"Wrote {path}.")
    if is_interrupted:
        raise KeyboardInterrupt


@with_flag_groups
def tune(
    data: Data,
    outcome: OutcomeFlags,
    kind: TaskFlags,
    training: Training,
    splitting: Splitting,
    validation: Validation,
    reading: Reading,
    scoring: Scoring,
    out: ModelOut,
    model: ModelName = "auto",
    n_trials: Annotated[int, flag("N", "How many settings to try.")] = 20,
    prune: Annotated[bool, typer.Option(help="End a network's trial early when it lags.")] = True,
    resume: Resume = None,
    trials_out: Annotated[
        Path | None, flag("FILE", "Write every trial, as .csv or .parquet.", callback=table_name)
    ] = None,
) -> None:
    """Search a model's settings and save the best. --time-limit is for the whole search."""
    from unfilled.estimators.base import trained
    from unfilled.estimators.supervised import remember_held_out

    scoring.check_has_data(splitting.is_scored(), "--test-size or --after")
    outputs = {
        "--out": (out, kinds.MODEL),
        "--trials-out": (trials_out, kinds.TRIALS),
        "--report": (scoring.report, kinds.REPORT),
    }
    check_outputs(outputs, [*reading.sources(data), *validation.sources()])
    y = outcome.required()
    cohort = outcome.read(reading, data)
    estimator = kind.estimator(cohort, y, training.arguments(model, reading) | {"time_limit": None})
    scoring.prepare(estimator, cohort, y, outcome.sample_weight)
    train, test = splitting.apply(cohort, estimator, y)
    budget: dict[str, Any] = {
        "n_trials": n_trials,
        "time_limit": training.time_limit,
        "prune": prune,
        "resume": resume,
        "X_val": validation.read(outcome, reading, data),
    }
    show(
        result := uf.tune(
            estimator, train, y, sample_weight=outcome.sample_weight, random_state=training.seed, **budget
        )
    )
    if test is not None:
        remember_held_out(result.model, cohort, test, y)
    if trained(result.model).was_interrupted or any("interrupted" in note for note in result.notes):
        if (name := partial_name(trials_out)) is not None:
            emit(result.trials, name)
        stop_with_partial_model(result.model, out)
    save_model(result.model, out)
    if trials_out is not None:
        emit(result.trials, trials_out)
    if test is not None:
        print()
        show(evaluation := uf.evaluate(result.model, test, y, **scoring.keywords()))
        scoring.write_report(evaluation)
