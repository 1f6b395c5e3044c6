"""The commands that adjust a fitted model: `update`, `recalibrate` and `threshold`."""

from pathlib import Path
from typing import Annotated

import unfilled as uf
from unfilled.cli.flags import flag, with_flag_groups
from unfilled.cli.guard import check_outputs
from unfilled.cli.options import OutcomeFlags, with_outcomes
from unfilled.cli.output import (
    members_text,
    print_result,
    save_model,
    say,
    stop_with_partial_model,
)
from unfilled.cli.reading import Data, ModelFile, Reading
from unfilled.data.formats import kinds
from unfilled.errors import InputError, listed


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
    estimator.set_params(verbose=True).update(cohort, outcome.named(), **outcome.keywords(reading))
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
    save_model(estimator.recalibrate(cohort, outcome.named(), **outcome.keywords(reading)), out)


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
    estimator.choose_threshold(cohort, outcome.named(), **outcome.keywords(reading), **{name: aim})
    print_result(str(estimator.threshold))
    save_model(estimator, out)
