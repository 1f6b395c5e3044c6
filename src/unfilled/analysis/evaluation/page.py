"""The report of an evaluation: what it says, section by section."""

from typing import Any

import numpy as np
import polars as pl

from unfilled.analysis.evaluation import provenance
from unfilled.analysis.evaluation.evidence import Evidence
from unfilled.analysis.evaluation.result import TITLES, Evaluation, brief, shown
from unfilled.analysis.explanation.explain import MOST_FOR_IMPORTANCE, attributed
from unfilled.analysis.explanation.observed import Observed
from unfilled.analysis.inspection.variables import describe
from unfilled.data.cohort.splits import generator
from unfilled.errors import counted, listed, printable, quoted
from unfilled.estimators.predictions import per_sample
from unfilled.features.drift import groups_having
from unfilled.report import curve_plots, explanation_plots, style
from unfilled.report.text import Grid, Picture, Section, html_page, number
from unfilled.tasks.charts import charts_of

_MOST_VARIABLES, _FEWEST_SHOWN = 500, 5
_PREDICTIONS = 16_000
"""About how many the importance may take."""


def report(result: Evaluation, *, importance: bool, rows: bool) -> str:
    evidence: Evidence = result._evidence
    pictures = [
        Picture(each.title, each.caption, style.data_uri(curve_plots.draw(each)))
        for each in charts_of(evidence)
    ]
    sections = [
        Section("Cohort", _cohort(result, evidence)),
        Section(
            "Performance",
            [
                result._heading() + ".",
                result._table(compared=False),
                result._method(),
                *result.notes,
                pictures,
            ],
        ),
        Section("Comparison", _comparison(result)),
        Section("Subgroups", _subgroups(result)),
        Section("Importance", _importance(evidence) if importance else []),
        Section("Variables", _variables(evidence)),
        Section("Model", [provenance.how_made(evidence)]),
        Section("TRIPOD+AI", provenance.tripod(result, evidence)),
        Section("Samples", [_samples(evidence)] if rows else []),
    ]
    main = ", ".join(f"{TITLES[name]} {brief(result.metrics[name])}" for name in result._main[:2])
    main = f"Apparent performance, on data that the model has seen: {main}" if result.apparent else main
    lead = (
        f"{main}, on {counted(result.n_samples, 'sample')}. This is research software, not a medical device."
    )
    title = f"Evaluation of a model of {provenance.outcome_name(evidence.data.target)}"
    return html_page(title, lead, [section for section in sections if section.parts])


def _cohort(result: Evaluation, evidence: Evidence) -> list[Any]:
    data, truth = evidence.data, evidence.scorer.truth
    rows = [["Samples", f"{result.n_samples:,}"], ["Groups (patients)", f"{result.n_groups:,}"]]
    if n_left := data.n_given - result.n_samples:
        rows.append(["Left out for having no outcome, or as training data", f"{n_left:,}"])
    for label, count in list(result.class_counts.items())[:50]:
        role = " (positive)" if label == result.pos_label else ""
        rows.append([f"Class {quoted(label)}{role}", f"{count:,} ({count / result.n_samples:.1%})"])
    if result.n_events is not None:
        rows.append(["Events", f"{result.n_events:,}"])
    if result.horizon is not None:
        rows.append(["Follow-up, median (quartiles)", _spread(truth["time"]) + result._unit])
        rows.append(["Horizon", f"{result.horizon:g}{result._unit}"])
    elif not result.class_counts:
        rows.append(["Outcome, median (quartiles)", _spread(truth)])
    return [Grid([["", "Evaluated"], *rows], "<>")]


def _spread(values: Any) -> str:
    return "{1} ({0} to {2})".format(*map(number, np.quantile(values, [0.25, 0.5, 0.75])))


def _comparison(result: Evaluation) -> list[Any]:
    if not result.against:
        return []
    rows = [
        [TITLES[name], shown(result.metrics[name])[0], shown(other)[0], brief(result.differences[name], "+")]
        for name, other in result.against.items()
    ]
    return [
        "Both are scored on the same samples and resamples. An interval that spans 0 does not establish a difference.",
        Grid([["Metric", "Model", "Other", "Difference (95% interval)"], *rows], "<>>>"),
    ]


def _subgroups(result: Evaluation) -> list[Any]:
    if not result.subgroups:
        return []
    parts: list[Any] = [result._subgroup_table()]
    if result.threshold is not None:
        parts.append(result._subgroup_table(["sensitivity", "specificity", "ppv"]))
    if "lead_time" in result.metrics:
        parts.append(result._subgroup_table(list(result.metrics)[-3:]))
    if (name := result._main[0]) in result.differences:
        rows = [[label, brief(each.differences[name], "+")] for label, each in result.subgroups.items()]
        parts.append(Grid([["Subgroup", f"{TITLES[name]} less the other's"], *rows], "<>"))
    return [*parts, *result._subgroup_notes()]


def _importance(evidence: Evidence) -> list[Any]:
    """Each sample is explained by the fit that predicted it. With very many variables, fewer samples are."""
    rng, cohort = generator(evidence.random_state), evidence.data.cohort
    chosen = rng.permutation(len(cohort))[:MOST_FOR_IMPORTANCE]
    n_players = max(
        Observed.of(cohort[chosen], evidence.fits[0][0]._view).frame().n_unique(["sample", "variable"]), 1
    )
    chosen = chosen[: max(len(chosen) * _PREDICTIONS // (2 * n_players), 10)]
    n_orders = int(np.clip(_PREDICTIONS // n_players // 2 * 2, 2, 20))
    parts = [
        attributed(model, cohort[own], True, n_orders, rng)
        for model, rows in evidence.fits
        if len(own := np.intersect1d(rows, chosen))
    ]
    weighted = (
        part.by_variable().with_columns(pl.col("importance") * len(part.samples) / len(chosen))
        for part in parts
    )
    totals = (
        pl.concat(weighted)
        .group_by("variable")
        .agg(pl.col("importance").sum())
        .sort(-pl.col("importance"), "variable")
    )
    plot = explanation_plots.importance(totals, parts[0].scale, "The most important", 20, width=5.5)
    caption = (
        f"How far each variable's observations move the {parts[0].scale}, as the mean absolute Shapley value over "
        f"{counted(len(chosen), 'sample')} drawn at random. That a variable was measured counts too. It shows what the "
        "model uses, not what causes the outcome."
    )
    return [[Picture("Importance by variable", caption, style.data_uri(plot))]]


def _variables(evidence: Evidence) -> list[Any]:
    """Quartiles and not extremes, which would be one subject's values."""
    view, cohort = evidence.fits[0][0]._view, evidence.data.cohort
    found = describe(cohort, view.window, view.vocabulary)[0]
    n_groups = groups_having(view.vocabulary.observations(cohort, view.window), cohort.groups, len(found))
    found = found.with_columns(
        n_groups=n_groups, fitted_missing=1 - view.profile.share, fitted=view.profile.medians
    )
    size = (len(cohort), "sample") if cohort.stay is None else (len(np.unique(cohort.stay)), "stay")
    is_external, rows = len(evidence.fits) == 1, []
    for row in found.sort("missing", "variable").head(_MOST_VARIABLES).sort("variable").iter_rows(named=True):
        cells = [row["variable"], f"{row['missing']:.0%}", _typical(row, *size)]
        fitted = [f"{row['fitted_missing']:.0%}", "" if np.isnan(row["fitted"]) else number(row["fitted"])]
        rows.append(cells + fitted * is_external)
    heading = [
        "Variable",
        "Missing",
        "Median (quartiles), or commonest",
        *["Missing in training", "Median in training"] * is_external,
    ]
    parts = [
        "Missing is the share of the samples with no observation in their window.",
        Grid([heading, *rows], "<>>>>"),
    ]
    if len(found) > len(rows):
        parts.append(f"There are {len(found) - len(rows):,} rarer variables.")
    if is_external and (changes := view.profile.shifts(cohort, view.window, view.vocabulary)):
        names = [view.vocabulary.names[index] for index in sorted(changes)]
        parts.append(f"Absent here, or shifted from the training data: {listed(names, 30)}.")
    return parts


def _typical(row: dict[str, Any], n_samples: int, unit: str) -> str:
    if row["n_groups"] * (row["commonest_share"] or 1) < _FEWEST_SHOWN:
        return "too few to show"
    if row["type"] == "event":
        return f"{row['count'] / n_samples:.2g} times a {unit}"
    if row["type"] == "category":
        return f"{printable(row['commonest'], 24)} ({row['commonest_share']:.0%})"
    return f"{number(row['median'])} ({number(row['lower_quartile'])} to {number(row['upper_quartile'])})"


def _samples(evidence: Evidence) -> Grid:
    frame = per_sample(evidence.data.cohort, evidence.scorer.columns(evidence.predictions))
    rows = [
        [number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in frame.iter_rows()
    ]
    return Grid([frame.columns, *rows], "<" + ">" * (frame.width - 1))
