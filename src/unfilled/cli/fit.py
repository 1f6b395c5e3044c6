"""`unfilled fit` and `cluster`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import unfilled as uf
from unfilled.cli.flags import flag, name_list, with_flag_groups
from unfilled.cli.guard import check_outputs
from unfilled.cli.outcome import Aim, Outcome
from unfilled.cli.output import (
    TableOut,
    emit,
    save_model,
    say,
    show,
    stop_with_partial_model,
    was_interrupted,
)
from unfilled.cli.reading import Data, Reading
from unfilled.cli.scoring import Scoring
from unfilled.cli.splitting import Splitting
from unfilled.data.formats import kinds
from unfilled.errors import InputError, counted, listed, quoted
from unfilled.fitting.launch import place

MODEL_NAMES = (
    "auto, boosting, linear, setgru, summit, anynet, or the baselines mlp, forest, xgboost, transformer, tcn, "
    "sand, mtan, strats and grud."
)
ModelName = Annotated[str, flag("NAME", MODEL_NAMES)]
ModelOut = Annotated[Path, flag("MODEL", "Where to save the model.")]


@dataclass(frozen=True)
class Training:
    """The arguments that all estimators share."""

    window: Annotated[str | None, flag("W", 'How much of a sample to use: 48h, a number, or "all".')] = None
    step: Annotated[str | None, flag("S", "The length of a bin. By default it is chosen for you.")] = None
    categorical: Annotated[list[str] | None, flag("COLS", "Variables whose numbers are categories.")] = None
    seed: Annotated[int, flag("N", "The seed of splits and training.", min=0)] = 0
    max_epochs: Annotated[int | None, flag("N", "The length of the schedule.")] = None
    time_limit: Annotated[float | None, flag("SECONDS", "How long a fit may take.")] = None
    device: Annotated[str, flag("NAME", "auto, cpu, cuda, cuda:N or mps.")] = "auto"
    n_jobs: Annotated[int | None, flag("N", "The number of threads.")] = None
    checkpoint: Annotated[Path | None, flag("DIR", "Keep progress here, so that a stopped fit goes on.")] = (
        None
    )

    def arguments(self, model: str, reading: Reading) -> dict[str, Any]:
        given = asdict(self) | {"model": model, "categorical": name_list(self.categorical), "verbose": True}
        given["random_state"] = given.pop("seed")
        return given | {"allow": reading.allowed}


@with_flag_groups
def fit(
    data: Data,
    training: Training,
    reading: Reading,
    outcome: Outcome,
    aim: Aim,
    splitting: Splitting,
    scoring: Scoring,
    out: ModelOut,
    model: ModelName = "auto",
    cv: Annotated[int | None, flag("N", "Score by N folds, then fit on all the data.")] = None,
) -> None:
    """Train a model and save it. Ctrl-C saves the best model so far, under another name."""
    if not splitting.is_scored(cv) and scoring != Scoring():
        raise InputError(
            "--threshold, --horizon, --by and --report are for scores. Add --cv, --test-size or --after."
        )
    outputs = {"--out": (out, kinds.MODEL), "--report": (scoring.report, kinds.REPORT)}
    check_outputs(outputs, reading.sources(data))
    y, cohort = outcome.required(), outcome.read(reading, data)
    estimator = aim.estimator(cohort, y, training.arguments(model, reading))
    scoring.prepare(estimator, cohort, y)
    train, test = splitting.apply(cohort, estimator, y)
    result: Any = None
    if cv is not None:
        show(
            result := uf.cross_validate(
                estimator, train, y, cv=cv, random_state=training.seed, **scoring.keywords()
            )
        )
    estimator.fit(train, y)
    if place().rank:
        return
    if test is not None:
        estimator._remember_held_out(cohort, test, y)
    for note in estimator._notes:
        say(note)
    say(_summary(estimator), verbatim=True)
    if was_interrupted(estimator):
        stop_with_partial_model(estimator, out)
    save_model(estimator, out)
    if test is not None:
        show(result := uf.evaluate(estimator, test, y, **scoring.keywords()))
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
    if k != "auto" and not (k.isdecimal() and int(k)):
        raise InputError(f'--k must be a whole number from 1, or "auto", not {quoted(k)}.')
    check_outputs({"--out": (out, kinds.PREDICTIONS), "--save": (save, kinds.MODEL)}, reading.sources(data))
    cohort = reading.cohort(data)
    estimator = uf.Clusterer(k if k == "auto" else int(k), **training.arguments(model, reading)).fit(cohort)
    if was_interrupted(estimator):
        stop_with_partial_model(estimator, save)
    for note in estimator._notes:
        say(note)
    if (evidence := estimator.stability_) is not None:
        scores = ", ".join(f"{n}: {value:.2f}" for n, value, _ in evidence.iter_rows())
        say(f"Chose {estimator.n_clusters_} clusters. Stability under resampling, from 0 to 1, is {scores}.")
    say(f"\n{replace(uf.inspect(cohort, by=estimator.labels_), notes=(), command=None)}", verbatim=True)
    if save is not None:
        save_model(estimator, save)
    emit(uf.predict(estimator, cohort), out)


def _summary(estimator: Any) -> str:
    from unfilled.models.registry import name_of
    from unfilled.report.text import text_table

    size = f"{counted(estimator._training['n_samples'], 'sample')} and {counted(len(estimator.variables_), 'variable')}"
    text = f"Fitted a {type(estimator).__name__} ({name_of(estimator.model_)}) on {size}"
    if hasattr(estimator, "n_epochs_"):
        text += f", keeping epoch {estimator._fitted.history.best_epoch} of {estimator.n_epochs_}"
    if getattr(estimator, "pos_label_", None) is not None:
        text += f". The positive class is {quoted(estimator.pos_label_)}"
    elif isinstance(estimator, uf.Classifier):
        text += f". Its {len(estimator.classes_):,} classes are {listed(estimator.classes_)}"
    if not hasattr(estimator, "members_"):
        return f"{text}."
    members = estimator.members_
    rows = [
        [f"{x:.3f}" if isinstance(x, float) else str(x or "") for x in row] for row in members.iter_rows()
    ]
    return f"{text}. Its members, on held-out data:\n\n{text_table([members.columns, *rows], '<>>>>')}\n"
