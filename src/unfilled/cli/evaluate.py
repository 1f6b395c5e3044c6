"""`unfilled evaluate` and `robustness`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import unfilled as uf
from unfilled.cli.flags import column_list, flag, name_list, with_flag_groups
from unfilled.cli.guard import check_outputs
from unfilled.cli.options import AsJson, Horizon, OutcomeFlags, Scoring, Threshold, with_outcomes
from unfilled.cli.output import (
    ResultOut,
    check_result_out,
    print_result,
    show,
    write_result,
)
from unfilled.cli.reading import Data, ModelFile, Reading
from unfilled.data.formats import kinds
from unfilled.errors import InputError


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
    as_json: AsJson = False,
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
    keywords: dict[str, Any] = {"pos_label": pos_label, "ordered": name_list(ordered)} | outcome.keywords(
        reading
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
    scoring: dict[str, Any] = {"threshold": threshold, "horizon": horizon} | outcome.keywords(reading)
    estimator.set_params(verbose=True)
    write_result(uf.robustness(estimator, cohort, outcome.named(), without=lost, **scoring), out)
