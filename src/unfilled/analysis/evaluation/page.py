"""The report of an evaluation: what it says, section by section."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from unfilled.analysis.evaluation import provenance
from unfilled.analysis.evaluation.result import (
    Evaluation,
    centre_parts,
    difference_parts,
    estimate_cells,
    estimate_text,
    forest,
    heading,
    method_note,
    metric_table,
    metric_title,
    notes_of,
    shortlist,
    slice_parts,
    subgroup_table,
    time_unit,
)
from unfilled.analysis.evaluation.robustness import measured
from unfilled.analysis.explanation.explain import MOST_FOR_IMPORTANCE, attributed
from unfilled.analysis.explanation.observed import Observed
from unfilled.analysis.inspection.variables import describe
from unfilled.data.cohort.splits import generator
from unfilled.errors import counted, listed, printable
from unfilled.estimators.base import trained
from unfilled.estimators.equation import equation_of
from unfilled.estimators.predictions import per_sample
from unfilled.features.drift import groups_having
from unfilled.features.variable_types import TypingRules
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window
from unfilled.metrics.catalogue import title_of
from unfilled.report import curve_plots, explanation_plots, style
from unfilled.report.text import Grid, Picture, Section, html_page, number, parts_of

if TYPE_CHECKING:
    from unfilled.analysis.evaluation.evidence import Evidence

_MOST_VARIABLES = 500
_FEWEST_SHOWN = 5
_PREDICTIONS = 16_000
"""About how many the importance may take."""


def report(
    result: Evaluation, evidence: "Evidence", *, importance: bool, robustness: bool, rows: bool
) -> str:
    pictures = [
        Picture(each.title, each.caption, style.data_uri(curve_plots.draw(each)))
        for each in evidence.charts()
    ]
    performance = [
        f"{heading(result)}.",
        metric_table(result, None),
        *slice_parts(result),
        method_note(result),
        *result.notes,
        pictures,
    ]
    sections = [
        Section("Cohort", _cohort(result, evidence)),
        Section("Performance", performance),
        Section("Comparison", _comparison(result)),
        Section("Subgroups", _subgroups(result)),
        Section("Centres", _centres(result)),
        Section("Equation", _equation(evidence, result.horizon)),
        Section("When the gaps change", _robustness(evidence) if robustness and evidence.fits else []),
        Section("Importance", _importance(evidence, result.horizon) if importance and evidence.fits else []),
        Section("Variables", _variables(evidence)),
        Section("Model", [provenance.how_made(result)] if evidence.fits else []),
        Section("TRIPOD+AI", provenance.tripod(result, evidence)),
        Section("Samples", [_samples(evidence)] if rows else []),
    ]
    main = ", ".join(
        f"{title_of(name)} {estimate_text(result.metrics[name])}" for name in shortlist(result).headline[:2]
    )
    main = f"Apparent performance, on data that the model has seen: {main}" if result.apparent else main
    lead = (
        f"{main}, on {counted(result.n_samples, 'sample')}. This is research software, not a medical device."
    )
    title = f"Evaluation of {'a model' if evidence.fits else 'given predictions'} of {evidence.data.outcome.title}"
    return html_page(title, lead, [section for section in sections if section.parts])


def _cohort(result: Evaluation, evidence: "Evidence") -> list[Any]:
    rows = [["Samples", f"{result.n_samples:,}"], ["Groups (patients)", f"{result.n_groups:,}"]]
    if n_left := evidence.data.n_given - result.n_samples:
        rows.append(["Left out for having no outcome, or as training data", f"{n_left:,}"])
    return [Grid([["", "Evaluated"], *rows, *evidence.scorer.summary(time_unit(result))], "<>")]


def _comparison(result: Evaluation) -> list[Any]:
    if not result.against:
        return []
    rows = []
    for name, other in result.against.items():
        values = [estimate_cells(each)[0] for each in (result.metrics[name], other)]
        rows.append([metric_title(result, name), *values, estimate_text(result.differences[name], "+")])
    return [
        "Both are scored on the same samples and resamples. An interval that spans 0 does not establish a difference.",
        Grid([["Metric", "Model", "Other", "Difference (95% interval)"], *rows], "<>>>"),
    ]


def _subgroups(result: Evaluation) -> list[Any]:
    if not result.subgroups:
        return []
    parts: list[Any] = [subgroup_table(result), *difference_parts(result)]
    if result.threshold is not None:
        parts.append(subgroup_table(result, ["sensitivity", "specificity", "ppv"]))
    if "lead_time" in result.metrics:
        parts.append(subgroup_table(result, list(result.metrics)[-3:]))
    if (name := shortlist(result).headline[0]) in result.differences:
        rows = [
            [label, estimate_text(each.differences[name], "+")] for label, each in result.subgroups.items()
        ]
        parts.append(Grid([["Subgroup", f"{title_of(name)} less the other's"], *rows], "<>"))
    return [*parts, *notes_of(result.subgroups, result)]


def _centres(result: Evaluation) -> list[Any]:
    if not result.centres:
        return []
    caption = "Each centre with its 95% interval, their pooled mean, and where a new centre would lie."
    return [
        *centre_parts(result),
        [Picture("Forest plot", caption, style.data_uri(forest(result, of_centres=True)))],
    ]


def _equation(evidence: "Evidence", horizon: float | None) -> list[Any]:
    if evidence.model is None or (equation := equation_of(trained(evidence.model).focused(horizon))) is None:
        return []
    heading, *parts = parts_of(equation)
    caption = "Read each variable's points off the top scale, and add them up."
    fitted_on = "" if evidence.final is None else ", fitted on all these samples"
    return [
        f"{heading}{fitted_on}.",
        *parts,
        [Picture("Points chart", caption, style.data_uri(equation.plot()))],
    ]


def _robustness(evidence: "Evidence") -> list[Any]:
    rng = generator(evidence.random_state)
    found = measured(evidence.fits, evidence.data, evidence.scorer, rng, n_predictions=3 * _PREDICTIONS)
    size, *parts = found._parts()
    caption = "Dotted lines are the data as it is. Orange marks a change that clearly takes over a fifth of the gain."
    return [f"{size}.", *parts, [Picture("Scores after each change", caption, style.data_uri(found.plot()))]]


def _importance(evidence: "Evidence", horizon: float | None) -> list[Any]:
    """The variables' importance. Each sample is explained by the fit that predicted it, and by any horizon."""
    rng = generator(evidence.random_state)
    cohort = evidence.data.cohort
    chosen = rng.permutation(len(cohort))[:MOST_FOR_IMPORTANCE]
    observed = Observed.of(cohort[chosen], trained(evidence.fits[0][0]).view).frame()
    n_players = max(observed.n_unique(["sample", "variable"]), 1)
    chosen = chosen[: max(len(chosen) * _PREDICTIONS // (2 * n_players), 10)]
    n_orders = int(np.clip(_PREDICTIONS // n_players // 2 * 2, 2, 20))
    parts = [
        attributed(trained(model).focused(horizon), cohort[own], True, n_orders, rng)
        for model, rows in evidence.fits
        if len(own := np.intersect1d(rows, chosen))
    ]
    weighted = (
        part.by_variable().with_columns(pl.col("importance") * len(part.samples) / len(chosen))
        for part in parts
    )
    totals = pl.concat(weighted).group_by("variable").agg(pl.col("importance").sum())
    totals = totals.sort(-pl.col("importance"), "variable")
    plot = explanation_plots.importance(totals, parts[0].scale, "The most important", 20, width=5.5)
    caption = (
        f"How far each variable's observations move the {parts[0].scale}, as the mean absolute Shapley value over "
        f"{counted(len(chosen), 'sample')} drawn at random. That a variable was measured counts too. It shows what the "
        "model uses, not what causes the outcome."
    )
    return [[Picture("Importance by variable", caption, style.data_uri(plot))]]


def _variables(evidence: "Evidence") -> list[Any]:
    """The table of variables. It has quartiles and not extremes, which would be one subject's values."""
    cohort = evidence.data.cohort
    if evidence.fits:
        view = trained(evidence.fits[0][0]).view
    else:
        window = Window.fit(cohort, "all")
        if not len(vocabulary := Vocabulary.fit(cohort, window, TypingRules(is_private=True))[0]):
            return []
        view = View.fit(cohort, window, vocabulary)
    found = describe(cohort, view.window, view.vocabulary)[0]
    n_groups = groups_having(view.vocabulary.observations(cohort, view.window), cohort.groups, len(found))
    found = found.with_columns(
        n_groups=n_groups, fitted_missing=1 - view.profile.share, fitted=view.profile.medians
    )
    size = (len(cohort), "sample") if cohort.stay is None else (len(np.unique(cohort.stay)), "stay")
    is_external = len(evidence.fits) == 1
    rows = []
    for row in found.sort("missing", "variable").head(_MOST_VARIABLES).sort("variable").iter_rows(named=True):
        cells = [row["variable"], f"{row['missing']:.0%}", _typical(row, *size)]
        fitted = [f"{row['fitted_missing']:.0%}", "" if np.isnan(row["fitted"]) else number(row["fitted"])]
        rows.append(cells + fitted * is_external)
    heading = ["Variable", "Missing", "Median (quartiles), or commonest"]
    if is_external:
        heading += ["Missing in training", "Median in training"]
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


def _samples(evidence: "Evidence") -> Grid:
    frame = per_sample(evidence.data.cohort, evidence.scorer.columns(evidence.predictions))
    rows = [
        [number(cell) if isinstance(cell, float) else str(cell) for cell in row] for row in frame.iter_rows()
    ]
    return Grid.of_numbers([frame.columns, *rows])
