"""`unfilled explain`."""

from pathlib import Path
from typing import Annotated, Any

import unfilled as uf
from unfilled.cli.flags import flag, name_list, with_flag_groups
from unfilled.cli.output import check_output, emit, say, show
from unfilled.cli.reading import Data, ModelFile, Reading
from unfilled.errors import InputError, choices, counted, quoted


@with_flag_groups
def explain(
    model: ModelFile,
    data: Data,
    reading: Reading,
    subject: Annotated[
        list[str] | None, flag("ID", "Whom to explain: an id, or a table's row number.")
    ] = None,
    at: Annotated[str | None, flag("WHEN", "Of its prediction times, the last by then.")] = None,
    method: Annotated[
        str, flag("M", "attribution, rollout, plain-rollout, embeddings or influence.")
    ] = "attribution",
    member: Annotated[str | None, flag("NAME", "Explain one member of an ensemble.")] = None,
    per: Annotated[str | None, flag("WHAT", "observation (with --subject) or variable (without).")] = None,
    n_samples: Annotated[int, flag("N", "Without --subject, how many to draw at random.")] = 100,
    n_permutations: Annotated[int | None, flag("N", "How many orders of removal to average.")] = None,
    n_layers: Annotated[int | None, flag("N", "Roll out the first N layers.")] = None,
    seed: Annotated[int, flag("N", "The seed of the draws.")] = 0,
    out: Annotated[
        Path | None, flag("FILE", "A table (.csv, .parquet) or a plot (.png, .svg, .pdf).")
    ] = None,
) -> None:
    """Show which observations move one subject's prediction, or which variables matter in a cohort."""
    from unfilled.report import style

    check_output(out, model, *reading.files(data))
    if out is not None and out.suffix.lower() not in (".csv", ".parquet", *style.PICTURES):
        raise InputError(
            "--out must end in .csv or .parquet for a table, or in .png, .svg or .pdf for a plot."
        )
    estimator = uf.load(model).set_params(verbose=True)
    if member is not None and not hasattr(estimator, "member"):
        raise InputError(f"{model} has no members. Leave out --member.")
    estimator = estimator if member is None else estimator.member(member)
    cohort = reading.cohort(data, like=estimator)
    is_costly = not isinstance(estimator, uf.Clusterer) and method != "embeddings"
    cohort = (
        _of_subjects(cohort, subject, at)
        if subject
        else _drawn(cohort, n_samples, seed)
        if is_costly
        else cohort
    )
    per = per or ("observation" if subject else "variable")
    result = uf.explain(
        estimator,
        cohort,
        method=method,
        per=per,
        n_permutations=n_permutations,
        n_layers=n_layers,
        random_state=seed,
    )
    show(result)
    if out is not None and out.suffix.lower() in style.PICTURES:
        style.save(result.plot(), out)
        say(f"Wrote {out}.", verbatim=True)
    elif out is not None:
        frame = result.to_frame()
        emit(frame.drop("without", strict=False) if out.suffix.lower() == ".csv" else frame, out)


def _of_subjects(cohort: Any, subjects: list[str], at: str | None) -> Any:
    """One sample of each: the last, or the last by `at`."""
    from unfilled.data.times import point

    ids = [str(each) for each in cohort.ids.tolist()]
    known = set(ids)
    wanted = [
        name for text in subjects for name in ([text] if text in known else name_list([text]) or [text])
    ]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"The data has no subject {quoted(unknown[0])}. {choices(unknown[0], ids[:10_000])}")
    rows = [row for row, each in enumerate(ids) if each in wanted]
    if cohort._end is None and at is None:
        return cohort[rows]
    if at is not None:
        if (
            cohort._end is None
            or (moment := point(at, "at", cohort._store.clock, cohort._samples.roles)) is None
        ):
            raise InputError("--at takes a time on the events' clock, for data with prediction times.")
        if not (rows := [row for row in rows if cohort._end[row] <= moment]):
            raise InputError(f"There is no prediction time by {quoted(at)}. Choose a later --at.")
    last = {ids[row]: row for row in rows}
    if at is None and len(last) < len(rows):
        say("Of several prediction times, the last is explained. Choose another with --at.")
    return cohort[list(last.values())]


def _drawn(cohort: Any, n_samples: int, seed: int) -> Any:
    from unfilled.data.splits import generator

    if n_samples < 1:
        raise InputError("--n-samples must be at least 1.")
    if len(cohort) <= n_samples:
        return cohort
    say(
        f"Explaining {counted(n_samples, 'sample')} of {len(cohort):,}, drawn at random. Choose one with --subject."
    )
    return cohort[sorted(generator(seed).permutation(len(cohort))[:n_samples])]
