"""`unfilled inspect`, and the commands that take a model: to predict, to score it and to adjust it."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import unfilled as uf
from unfilled.cli.flags import column_list, flag, name_list, with_flag_groups
from unfilled.cli.guard import check_outputs, would_read
from unfilled.cli.options import Cause, Horizon, OutcomeFlags, Scoring, Threshold
from unfilled.cli.output import (
    ResultOut,
    TableOut,
    check_result_out,
    emit,
    members_text,
    print_result,
    save_model,
    say,
    show,
    stop_with_partial_model,
    write_result,
)
from unfilled.cli.reading import Data, ModelFile, Reading
from unfilled.data.formats import kinds
from unfilled.errors import InputError, counted, listed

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

    model, log = SavedModel.at(path, **settings), None if folder is None else Log(folder)
    if type(model.estimator).__name__ == "Autoencoder":
        raise InputError(f"{path} is an Autoencoder, which predicts nothing. Use its transform in Python.")
    own = trained(model.estimator).focused(settings["horizon"], settings["cause"])
    if log is not None:
        if not has_id and own.layout.roles.id is None:
            raise InputError(
                "A logged score needs an id, by which its outcome is found later. Name it with --id."
            )
        log.begin(model)
    return LiveScoring(model, log, allow)


@with_flag_groups
def evaluate(
    files: Annotated[
        list[str],
        Argument(
            metavar="MODEL DATA...", help="A file that `fit` wrote, unless --risks is given. Then the data."
        ),
    ],
    reading: Reading,
    outcome: OutcomeFlags,
    scoring: Scoring,
    risks: Annotated[
        list[str] | None,
        flag("COLS", "Score this column in place of a model; or one for each class or horizon."),
    ] = None,
    pos_label: Annotated[str | None, flag("LABEL", "With --risks, the class that they are of.")] = None,
    ordered: Annotated[
        list[str] | None, flag("CLASSES", "With --risks, the classes from the lowest up.")
    ] = None,
    against: Annotated[
        str | None, flag("MODEL", "A second model's file, or a column of scores, to compare with.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON in place of a table.")] = False,
) -> None:
    """Score a model, or a column of risks, on data with known outcomes, with 95% intervals."""
    from unfilled.analysis.evaluation.evaluate import OnOwnData
    from unfilled.estimators.base import allowing, trained

    is_file = against is not None and (Path(against).exists() or against.endswith(".unfilled"))
    if not risks and len(files) < 2:
        raise InputError("Give a model's file and then the data, or the data alone with --risks.")
    models, data = ([], files) if risks else ([Path(files[0])], files[1:])
    models += [Path(str(against))] if is_file else []
    check_outputs({"--report": (scoring.report, kinds.REPORT)}, reading.sources(data), models)
    beside = [*scoring.columns, *([against] if against and not is_file else [])]
    if risks:
        outcome.required()
        estimator: Any = column_list(risks)
        cohort = outcome.read(reading, data, beside=[*estimator, *beside[len(scoring.columns) :]])
    else:
        estimator, cohort = with_outcomes(models[0], data, reading, outcome, beside)
    other: Any = against
    if is_file:
        second = allowing(uf.load(str(against)), reading.allowed)
        is_alike = not risks and trained(second).layout.roles == trained(estimator).layout.roles
        own = cohort if is_alike else outcome.read(reading, data, like=second, quiet=True)
        other = OnOwnData(second, own)
    keywords: dict[str, Any] = {"pos_label": pos_label, "ordered": name_list(ordered)} | _shared(
        reading, outcome
    )
    result = uf.evaluate(estimator, cohort, outcome.named(), against=other, **keywords, **scoring.keywords())
    if as_json:
        print_result(json.dumps(result.to_dict(), indent=2))
    else:
        show(result)
    scoring.write_report(result)


@with_flag_groups
def robustness(
    model: ModelFile,
    data: Data,
    reading: Reading,
    outcome: OutcomeFlags,
    without: Annotated[
        list[str] | None, flag("COLS", "Also lose these variables together. May be repeated.")
    ] = None,
    threshold: Threshold = None,
    horizon: Horizon = None,
    out: ResultOut = None,
) -> None:
    """Score a model when variables are lost, thinned or repeated, and name the feeds that it needs."""
    check_result_out(out, kinds.ROBUSTNESS, reading.sources(data), model)
    estimator, cohort = with_outcomes(model, data, reading, outcome)
    lost = {text: name_list([text]) for text in without or ()}
    scoring: dict[str, Any] = {"threshold": threshold, "horizon": horizon} | _shared(reading, outcome)
    estimator.set_params(verbose=True)
    write_result(uf.robustness(estimator, cohort, outcome.named(), without=lost, **scoring), out)


@with_flag_groups
def update(
    model: ModelFile,
    data: Data,
    reading: Reading,
    outcome: OutcomeFlags,
    out: Annotated[Path, flag("MODEL", "Where to save the updated model.")],
) -> None:
    """Let a model learn from the labelled data of another site, also from variables that are new."""
    from unfilled.estimators.base import trained

    check_outputs({"--out": (out, kinds.MODEL)}, reading.sources(data), [model])
    estimator, cohort = with_outcomes(model, data, reading, outcome)
    known = set(estimator.variables_)
    estimator.set_params(verbose=True).update(cohort, outcome.named(), **_shared(reading, outcome))
    for note in trained(estimator).notes:
        say(note)
    if new := [name for name in estimator.variables_ if name not in known]:
        say(f"New variables: {listed(new)}.")
    say(f"Updated. {members_text(estimator)}")
    if trained(estimator).was_interrupted:
        stop_with_partial_model(estimator, out)
    save_model(estimator, out)


@with_flag_groups
def recalibrate(
    model: ModelFile,
    data: Data,
    reading: Reading,
    outcome: OutcomeFlags,
    out: Annotated[Path, flag("MODEL", "Where to save the recalibrated model.")],
) -> None:
    """Fit a model's calibration again, on labelled data from where it is to be used."""
    check_outputs({"--out": (out, kinds.MODEL)}, reading.sources(data), [model])
    estimator, cohort = with_outcomes(model, data, reading, outcome)
    save_model(estimator.recalibrate(cohort, outcome.named(), **_shared(reading, outcome)), out)


@with_flag_groups
def threshold(
    model: ModelFile,
    data: Data,
    reading: Reading,
    outcome: OutcomeFlags,
    out: Annotated[Path, flag("MODEL", "Where to save the model with its threshold.")],
    sensitivity: Annotated[
        float | None, flag("SHARE", "Alert on this share of the positive samples.")
    ] = None,
    specificity: Annotated[
        float | None, flag("SHARE", "Be silent on this share of the negative ones.")
    ] = None,
    events_caught: Annotated[
        float | None, flag("SHARE", "With --every, catch this share of the events.")
    ] = None,
    false_alerts_per_day: Annotated[
        float | None, flag("N", "With --every, at most this many for a patient.")
    ] = None,
) -> None:
    """Choose a classifier's threshold for one aim, on validation data."""
    from unfilled.tasks.thresholds import one_aim

    check_outputs({"--out": (out, kinds.MODEL)}, reading.sources(data), [model])
    aims = {"sensitivity": sensitivity, "specificity": specificity, "events_caught": events_caught}
    name, aim = one_aim(aims | {"false_alerts_per_day": false_alerts_per_day})
    estimator, cohort = with_outcomes(model, data, reading, outcome)
    if not isinstance(estimator, uf.Classifier):
        raise InputError(f"{model} is a {type(estimator).__name__}, and only a classifier keeps a threshold.")
    estimator.choose_threshold(cohort, outcome.named(), **_shared(reading, outcome), **{name: aim})
    print_result(str(estimator.threshold))
    save_model(estimator, out)


def _shared(reading: Reading, outcome: OutcomeFlags) -> dict[str, Any]:
    """The keywords that every call on labelled data takes."""
    return {"sample_weight": outcome.sample_weight, "allow": reading.allowed}


def with_outcomes(
    model: Path, data: list[str], reading: Reading, outcome: OutcomeFlags, beside: Sequence[str] = ()
) -> tuple[Any, Any]:
    """The model, and the data with the outcome that the flags or else the model name."""
    from unfilled.estimators.base import trained
    from unfilled.estimators.supervised import Supervised
    from unfilled.tasks.outcome import Column, parse_outcome

    estimator = uf.load(model)
    if not isinstance(estimator, Supervised):
        raise InputError(
            f"{model} ({type(estimator).__name__}) predicts no outcome. Give a model that `fit` wrote."
        )
    own, named = trained(estimator), outcome.named()
    if named is None and own.record.target is None:
        flags = "--target" if own.task.named_by is Column else "--duration and --event"
        raise InputError(f"The model was fitted on an array of outcomes. Name them here with {flags}.")
    if named is not None and not isinstance(parse_outcome(named), own.task.named_by):
        raise InputError(
            f"{model} is a {type(estimator).__name__}. --duration and --event name the outcome of a survival "
            "model, and --target that of any other."
        )
    kept = [name for name in beside if name not in own.view.vocabulary.kinds]
    return estimator, outcome.read(reading, data, like=estimator, beside=kept)
