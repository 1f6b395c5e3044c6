"""The commands for a statistical reviewer: `equation`, `effect`, `stability` and `sample-size`."""

from dataclasses import replace
from typing import Annotated

import typer

import unfilled as uf
from unfilled.cli.flags import flag, with_flag_groups
from unfilled.cli.options import Cause, Horizon, OutcomeFlags, Resume, Threshold, with_outcomes
from unfilled.cli.output import ResultOut, check_result_out, show, write_result
from unfilled.cli.reading import Data, ModelFile, Reading
from unfilled.data.formats import kinds
from unfilled.errors import InputError


def equation(model: ModelFile, horizon: Horizon = None, cause: Cause = None, out: ResultOut = None) -> None:
    """Print an additive model: its terms with their intervals, a points chart and a worked example."""
    check_result_out(out, kinds.EQUATION, [], model)
    if not hasattr(estimator := uf.load(model), "equation"):
        raise InputError(f"{model} predicts no outcome. Give a model that `fit --model additive` wrote.")
    write_result(estimator.equation(horizon, cause=cause), out)


@with_flag_groups
def effect(
    model: ModelFile,
    data: Data,
    reading: Reading,
    of: Annotated[str, flag("NAME", "The variable to set to each of its values.")],
    horizon: Horizon = None,
    cause: Cause = None,
    out: ResultOut = None,
) -> None:
    """Show how the prediction moves with one variable, and what it is when that is not measured."""
    check_result_out(out, kinds.EFFECT, reading.sources(data), model)
    cohort = reading.cohort(data, like=(estimator := uf.load(model)))
    write_result(uf.effect(estimator, cohort, of, horizon=horizon, cause=cause, allow=reading.allowed), out)


@with_flag_groups
def stability(
    model: ModelFile,
    data: Data,
    reading: Reading,
    outcome: OutcomeFlags,
    n_bootstrap: Annotated[int, flag("N", "How many fits to make.")] = 200,
    new: Annotated[
        list[str] | None, flag("FILE", "Give intervals for these patients, not those of DATA.")
    ] = None,
    threshold: Threshold = None,
    horizon: Horizon = None,
    resume: Resume = None,
    seed: Annotated[int, flag("N", "The seed of the bootstrap.", min=0)] = 0,
    out: ResultOut = None,
) -> None:
    """Fit a model's settings again on bootstrap samples of its training data, for intervals and its optimism."""
    from unfilled.data.cohort.cohort import data_of
    from unfilled.estimators.base import allowing, trained

    check_result_out(out, kinds.STABILITY, reading.sources([*data, *(new or ())]), model)
    estimator, cohort = with_outcomes(model, data, reading, outcome)
    estimator = allowing(estimator, reading.allowed)
    own = trained(estimator)
    store = data_of(cohort).store
    pairs = zip(store.variables, own.view.vocabulary.sources_in(store), strict=True)
    if unknown := [name for name, source in pairs if source is None]:  # A new fit would use them.
        narrower = replace(reading, exclude=[*own.layout.roles.exclude, *sorted(unknown)])
        cohort = with_outcomes(model, data, narrower, outcome)[1]
    record = own.record
    cohort = cohort[own.training_rows(cohort, outcome.named())]
    result = uf.stability(
        estimator.set_params(verbose=True),
        cohort,
        outcome.named() or record.target,
        n_bootstrap=n_bootstrap,
        new=replace(reading, labels=None).cohort(new, like=estimator) if new else None,
        threshold=threshold,
        horizon=horizon,
        sample_weight=outcome.sample_weight or record.weight_column,
        resume=resume,
        random_state=seed,
    )
    write_result(result, out)


def sample_size(
    n_parameters: Annotated[int, flag("N", "How many coefficients are considered.")],
    r2: Annotated[
        float | None, typer.Option("--r2", metavar="<R2>", help="The expected Cox-Snell R squared, if known.")
    ] = None,
    prevalence: Annotated[
        float | None, flag("SHARE", "For a yes-or-no outcome, the share who have it.")
    ] = None,
    rate: Annotated[
        float | None, flag("RATE", "For a time to an event, the events per unit of time.")
    ] = None,
    horizon: Annotated[float | None, flag("H", "With --rate, the time by which risks are wanted.")] = None,
    follow_up: Annotated[float | None, flag("TIME", "With --rate, the mean follow-up.")] = None,
) -> None:
    """Say how many patients it takes to develop a model, by Riley's criteria."""
    show(uf.sample_size(**locals()))
