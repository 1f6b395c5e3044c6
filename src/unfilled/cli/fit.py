"""`unfilled fit` and `cluster`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import unfilled as uf
from unfilled.cli.flags import flag, with_flag_groups
from unfilled.cli.guard import check_outputs
from unfilled.cli.options import (
    ModelName,
    ModelOut,
    OutcomeFlags,
    Scoring,
    Splitting,
    TaskFlags,
    Training,
    Validation,
)
from unfilled.cli.output import TableOut, emit, members_text, save_model, say, show, stop_with_partial_model
from unfilled.cli.reading import Data, Reading
from unfilled.data.formats import kinds
from unfilled.errors import InputError, counted, listed, quoted
from unfilled.fitting.team import place


@with_flag_groups
def fit(
    data: Data,
    outcome: OutcomeFlags,
    kind: TaskFlags,
    training: Training,
    splitting: Splitting,
    validation: Validation,
    scoring: Scoring,
    reading: Reading,
    out: ModelOut,
    model: ModelName = "auto",
    cv: Annotated[int | None, flag("N", "Score by N folds, then fit on all the data.")] = None,
    leave_out: Annotated[
        str | None, flag("COL", "Score by leaving out each of these centres, then fit on all the data.")
    ] = None,
) -> None:
    """Train a model and save it. Ctrl-C saves the best model so far, under another name."""
    from unfilled.analysis.evaluation.result import with_final_fit
    from unfilled.estimators.base import trained
    from unfilled.estimators.supervised import remember_held_out

    scoring.check_has_data(splitting.is_scored(cv, leave_out), "--cv, --leave-out, --test-size or --after")
    outputs = {"--out": (out, kinds.MODEL), "--report": (scoring.report, kinds.REPORT)}
    check_outputs(outputs, [*reading.sources(data), *validation.sources()])
    y = outcome.required()
    cohort = outcome.read(reading, data, beside=[leave_out] if leave_out else [])
    estimator = kind.estimator(cohort, y, training.arguments(model, reading))
    weights = outcome.sample_weight
    scoring.prepare(estimator, cohort, y, weights)
    train, test = splitting.apply(cohort, estimator, y)
    X_val = validation.read(outcome, reading, data)
    result: Any = None
    if cv is not None or leave_out is not None:
        result = uf.cross_validate(
            estimator,
            train,
            y,
            cv=5 if cv is None else cv,
            leave_out=leave_out,
            sample_weight=weights,
            random_state=training.seed,
            **scoring.keywords(),
        )
        show(result)
    estimator.fit(train, y, weights, X_val=X_val)
    if place().rank:
        return
    if test is not None:
        remember_held_out(estimator, cohort, test, y)
    for note in trained(estimator).notes:
        say(note)
    say(_summary(estimator))
    if trained(estimator).was_interrupted:
        stop_with_partial_model(estimator, out)
    save_model(estimator, out)
    if test is not None:
        show(result := uf.evaluate(estimator, test, y, **scoring.keywords()))
    elif result is not None:
        result = with_final_fit(result, estimator)
    scoring.write_report(result)


@with_flag_groups
def cluster(
    data: Data,
    training: Training,
    reading: Reading,
    k: Annotated[str, flag("N", 'The number of clusters, or "auto".')] = "auto",
    model: Annotated[str, flag("NAME", "anynet (also auto) or mlp.")] = "auto",
    out: TableOut = None,
    save: Annotated[Path | None, flag("MODEL", "Also save the model, for `predict`.")] = None,
) -> None:
    """Write each sample's cluster and memberships. The clusters' profile goes to stderr."""
    from unfilled.estimators.base import trained

    if k != "auto" and not (k.isdecimal() and int(k)):
        raise InputError(f'--k must be a whole number from 1, or "auto", not {quoted(k)}.')
    check_outputs({"--out": (out, kinds.PREDICTIONS), "--save": (save, kinds.MODEL)}, reading.sources(data))
    cohort = reading.cohort(data)
    estimator = uf.Clusterer(k if k == "auto" else int(k), **training.arguments(model, reading)).fit(cohort)
    if trained(estimator).was_interrupted:
        stop_with_partial_model(estimator, save)
    for note in trained(estimator).notes:
        say(note)
    if (evidence := estimator.stability_) is not None:
        scores = ", ".join(f"{n}: {value:.2f}" for n, value, _ in evidence.iter_rows())
        say(f"Chose {estimator.n_clusters_} clusters. Stability under resampling, from 0 to 1, is {scores}.")
    say(f"\n{replace(uf.inspect(cohort, by=estimator.labels_), notes=(), command=None)}")
    if save is not None:
        save_model(estimator, save)
    emit(uf.predict(estimator, cohort), out)


def _summary(estimator: Any) -> str:
    from unfilled.estimators.base import trained
    from unfilled.models.registry import name_of

    own = trained(estimator)
    size = f"{counted(own.record.n_samples, 'sample')} and {counted(len(estimator.variables_), 'variable')}"
    text = f"Fitted a {type(estimator).__name__} ({name_of(estimator.model_)}) on {size}"
    if hasattr(estimator, "n_epochs_"):
        text += f", keeping epoch {own.fitted.history.best_epoch} of {estimator.n_epochs_}"
    if own.task.pos_label is not None:
        text += f". The positive class is {quoted(own.task.pos_label)}"
    elif causes := getattr(estimator, "causes_", [])[1:]:
        text += f". Competing with the event: {listed(causes)}"
    elif hasattr(estimator, "classes_"):
        text += f". Its {len(estimator.classes_):,} classes are {listed(estimator.classes_)}"
    return f"{text}. {members_text(estimator)}" if hasattr(estimator, "members_") else f"{text}."
