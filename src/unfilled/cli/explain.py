"""`unfilled explain` and `curve`."""

from typing import Annotated, Any

from typer import Argument

import unfilled as uf
from unfilled.cli.flags import flag, name_list, with_flag_groups
from unfilled.cli.options import Horizon
from unfilled.cli.output import ResultOut, check_result_out, say, write_result
from unfilled.cli.reading import Data, ModelFile, Reading
from unfilled.data.formats import kinds
from unfilled.errors import InputError, counted


@with_flag_groups
def explain(
    model: ModelFile,
    reading: Reading,
    data: Annotated[
        list[str] | None, Argument(metavar="DATA...", help="As for `predict`. The embeddings need none.")
    ] = None,
    subject: Annotated[
        list[str] | None, flag("ID", "Whom to explain: an id, or a table's row number.")
    ] = None,
    at: Annotated[str | None, flag("WHEN", "Of its prediction times, the last by then.")] = None,
    method: Annotated[
        str, flag("M", "attribution, rollout, plain-rollout, embeddings or influence.")
    ] = "attribution",
    member: Annotated[str | None, flag("NAME", "Explain one member of an ensemble.")] = None,
    per: Annotated[str | None, flag("WHAT", "observation (with --subject) or variable (without).")] = None,
    horizon: Horizon = None,
    n_samples: Annotated[int, flag("N", "Without --subject, how many to draw at random.")] = 100,
    n_permutations: Annotated[int | None, flag("N", "How many orders of removal to average.")] = None,
    n_layers: Annotated[int | None, flag("N", "Roll out the first N layers.")] = None,
    seed: Annotated[int, flag("N", "The seed of the draws.", min=0)] = 0,
    out: ResultOut = None,
) -> None:
    """Show which observations move one subject's prediction, or which variables matter in a cohort."""
    from unfilled.estimators.base import allowing

    check_result_out(out, kinds.EXPLANATION, reading.sources(data or []), model)
    if not data and (method != "embeddings" or subject):
        raise InputError("Give the data to explain, after the model's file.")
    if at is not None and not subject:
        raise InputError("--at chooses among one subject's prediction times. Give --subject too.")
    estimator = allowing(uf.load(model).set_params(verbose=True), reading.allowed)
    if member is not None and not hasattr(estimator, "member"):
        raise InputError(f"{model} has no members. Leave out --member.")
    estimator = estimator if member is None else estimator.member(member)
    cohort = reading.cohort(data, like=estimator) if data else None
    is_costly = not isinstance(estimator, uf.Clusterer) and method != "embeddings"
    if subject:
        cohort = _of_subjects(cohort, subject, at)
    elif is_costly:
        cohort = _drawn(cohort, n_samples, seed)
    per = per or ("observation" if subject else "variable")
    result = uf.explain(
        estimator,
        cohort,
        method=method,
        per=per,
        horizon=horizon,
        n_permutations=n_permutations,
        n_layers=n_layers,
        random_state=seed,
    )
    write_result(result, out)


@with_flag_groups
def curve(
    model: ModelFile,
    data: Data,
    reading: Reading,
    subject: Annotated[str | None, flag("ID", "Whose risk to show.")] = None,
    horizon: Horizon = None,
    out: ResultOut = None,
) -> None:
    """Show one subject's risk at each prediction time, over their observations."""
    from unfilled.estimators.base import allowing

    check_result_out(out, kinds.CURVE, reading.sources(data), model)
    estimator = allowing(uf.load(model), reading.allowed)
    write_result(
        uf.risk_curve(estimator, reading.cohort(data, like=estimator), subject=subject, horizon=horizon), out
    )


def _of_subjects(cohort: Any, subjects: list[str], at: str | None) -> Any:
    """One sample of each: the last, or the last by `at`."""
    from unfilled.analysis.explanation.risk_curve import of_subject, sample_at
    from unfilled.data.cohort.cohort import data_of

    cohort = data_of(cohort)
    known = set(cohort.ids.astype(str).tolist())
    wanted = [
        name for text in subjects for name in ([text] if text in known else name_list([text]) or [text])
    ]
    parts = [of_subject(cohort, name) for name in dict.fromkeys(wanted)]
    if cohort.end is not None or at is not None:
        if at is None and any(len(rows) > 1 for rows in parts):
            say("Of several prediction times, the last is explained. Choose another with --at.")
        parts = [rows[[sample_at(cohort[rows], at)]] for rows in parts]
    return cohort[sorted(row for rows in parts for row in rows)]


def _drawn(cohort: Any, n_samples: int, seed: int) -> Any:
    from unfilled.data.cohort.splits import generator

    if n_samples < 1:
        raise InputError("--n-samples must be at least 1.")
    if len(cohort) <= n_samples:
        return cohort
    say(
        f"Explaining {counted(n_samples, 'sample')} of {len(cohort):,}, drawn at random. Choose one with --subject."
    )
    return cohort[sorted(generator(seed).permutation(len(cohort))[:n_samples])]
