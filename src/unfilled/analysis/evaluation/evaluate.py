"""`evaluate` and `robustness`: how well a fitted model predicts known outcomes, also when the gaps change."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from unfilled.analysis.evaluation.evidence import (
    UNGROUPED,
    Evidence,
    evaluation_of,
    predictions_of,
    scorer_for,
)
from unfilled.analysis.evaluation.given import columns_of, numbers_of, with_risks
from unfilled.analysis.evaluation.result import Evaluation
from unfilled.analysis.evaluation.robustness import Robustness, measured
from unfilled.analysis.inspection.subgroups import names_by, subgroups_of
from unfilled.checks.doubts import SKIPPED
from unfilled.data.cells.notes import Notes
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.cohort.selection import check_known
from unfilled.data.cohort.splits import generator
from unfilled.data.readers.keywords import names
from unfilled.errors import DataWarning, InputError, counted, kw, listed, warn
from unfilled.estimators.base import allowing, trained
from unfilled.estimators.labelled import Labelled, regrouped, training_data
from unfilled.estimators.supervised import Supervised, check_supervised, task_for, task_type_of
from unfilled.tasks.scoring import Other, Scorer

_SHAPING = ("start", "end", "include", "exclude", "codes", "missing", "birth", "copies")
"""The reader keywords that change what a model sees."""
_BACKWARDS = (
    "The risks rank the samples backwards. They must be higher where the outcome is likelier: of the event and not of "
    "survival, and of the class that the heading names."
)
_PREDICTIONS = 250_000
"""About how many `robustness` may make."""


class OnOwnData(NamedTuple):
    """A model to compare with, and the same samples read in its own way."""

    model: Any
    X: Any


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    threshold: float | None = None,
    horizon: Any = None,
    by: Any = None,
    against: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    pos_label: Any = None,
    ordered: Any = None,
    allow: Any = None,
    random_state: Any = 0,
) -> Evaluation:
    """Score a fitted model, or anyone's risks, with 95% intervals from 1,000 bootstrap samples of the groups.

    Args:
        model: A fitted `Classifier`, `Regressor` or `Survival`; or risks, as an array in the order of `X` or the name
            of a column. Several classes, in sorted order, or several horizons have a column each. Scores that are
            no probabilities get the metrics of ranking.
        X: Data that it has not seen. On any other, the result is labelled as apparent.
        y: An array or an outcome's name; by default, the name that the model was fitted on.
        threshold: The risk from which a sample counts as positive, for sensitivity and the like. By default a
            classifier's own, else 0.5; a survival model has these metrics only with one.
        horizon: For survival, the time by which risks are judged, or a list of times. By default the model's own,
            or else the median event time.
        by: A column to score the subgroups of, or several, or an array in the order of `X`.
        against: What to compare with, by differences on the same resamples: a second fitted model, an array
            of risks or scores in the order of `X`, or the name of a column that holds them.
        sample_weight: How many samples each stands for: an array or a column's name. By default, the column that the
            model was fitted with, if `X` has it; `""` for none.
        groups: What the intervals resample, as for `fit`. By default, the groups of `X`.
        pos_label: For risks, the class that they are of, as for a `Classifier`.
        ordered: For the probabilities of classes, their order, as for a `Classifier`.
        allow: Words that overrule a refusal, for this call.
        random_state: The seed of the intervals.

    >>> import unfilled as uf
    >>> evaluate([0.1, 0.4, 0.35, 0.8], None, [0, 0, 1, 1])["auroc"]
    0.75
    """
    classes = {
        name: each for name, each in (("pos_label", pos_label), ("ordered", ordered)) if each is not None
    }
    if isinstance(model, Supervised):
        if classes:
            raise InputError(f"{kw(next(iter(classes)))} is for risks from elsewhere. A model has its own.")
        named = [*names_by(by), *columns_of(against)]
        model, data, notes, is_apparent = _to_score(
            model, X, y, sample_weight, groups, allow, "evaluate", named
        )
        scorer = scorer_for(model, trained(model).task, data, horizon, threshold)
        fits = [(copy.copy(model), np.arange(len(data.cohort)))]
        predictions = predictions_of(model, data.cohort, scorer)
        evidence = Evidence(fits, data, scorer, predictions, random_state, is_apparent=is_apparent)
    else:
        model, data, risks = with_risks(model, X, y, sample_weight, groups, classes, notes := Notes())
        scorer = scorer_for(model, task_for(model, data), data, horizon, threshold, are_given=True)
        if (own := scorer.given(risks)).only:
            if threshold is not None:
                raise InputError(f"{kw.threshold} is a probability, but the scores {own.note}")
            notes.append(f"The scores {own.note}")
        evidence = Evidence([], data, scorer, own.predictions, random_state, only=own.only)
    other = None if against is None else _other(against, model, X, data, scorer, notes)
    result = evaluation_of(replace(evidence, other=other, subgroups=subgroups_of(data, by)), notes.lines)
    if not evidence.fits and "auroc" in result.metrics and result.metrics["auroc"].high < 0.5:
        warn(_BACKWARDS)
        return replace(result, notes=(_BACKWARDS, *result.notes))
    return result


def robustness(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    without: Any = None,
    threshold: float | None = None,
    horizon: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    allow: Any = None,
    random_state: Any = 0,
) -> Robustness:
    """Score a fitted model when variables are lost, thinned or repeated, and name the feeds that it needs.

    Each feed is lost in turn: a group of variables that are measured together in `X`. The other arguments are those
    of `evaluate`. Of very many samples, a draw is used.

    Args:
        model: A fitted `Classifier`, `Regressor` or `Survival`.
        X: Data that it has not seen.
        y: An array or an outcome's name; by default, the name that the model was fitted on.
        without: Further variables to lose together: a list of names, or a dict of such lists by a title.

    >>> import unfilled as uf
    >>> _, table, labels = uf.datasets.simulate(400)
    >>> table = table.drop("patient").with_columns(labels["died"])
    >>> model = uf.Classifier("boosting", random_state=0).fit(table[:200], "died")
    >>> robustness(model, table[200:]).to_frame()["change"].head(3).to_list()
    ['As it is', 'Two thirds of the cells', 'A third of the cells']
    """
    model, data, notes, _ = _to_score(model, X, y, sample_weight, groups, allow, "robustness")
    own = trained(model)
    scorer = scorer_for(model, own.task, data, horizon, threshold)
    losses = {}
    if without is not None:
        given = without if isinstance(without, Mapping) else {listed(names(without), 3): without}
        by_title = {own.view.vocabulary.title_of(name): name for name in own.view.vocabulary.sources}
        by_title |= {name: name for name in own.view.vocabulary.sources}
        losses = {
            f"Without {title}": [by_title.get(name, name) for name in names(each)]
            for title, each in given.items()
        }
        check_known(
            {"without": [name for each in losses.values() for name in each]}, own.view.vocabulary.sources
        )
    fits = [(model, np.arange(len(data.cohort)))]
    rng = generator(random_state)
    return measured(
        fits,
        data,
        scorer,
        rng,
        n_predictions=_PREDICTIONS,
        without=losses,
        notes=[*notes.lines, *own.caveats],
    )


def _to_score(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    allow: Any,
    function: str,
    named: Sequence[str] = (),
) -> tuple[Supervised, Labelled, Notes, bool]:
    """The model for one call of `function`, the samples to score, notes on them, and whether it has seen them."""
    check_supervised(model, function)
    model = allowing(model, allow)
    notes = Notes()
    own = trained(model)
    beside = [*named, *([groups] if isinstance(groups, str) else [])]
    data, uses = own.to_score(own.labelled(X, y, sample_weight, beside, notes), notes)
    if groups is None and own.record.has_repeats and not data.is_grouped:
        notes.warn(f"{UNGROUPED} Give the data its column of groups or, in Python, pass them as groups.")
    if uses:
        notes.warn(note_on_seen("The model", uses))
    if own.view.profile.norms is None:
        notes.append(SKIPPED)
    return model, regrouped(data, groups), notes, bool(uses)


def note_on_seen(model: str, uses: list[str]) -> str:
    return (
        f"{model} has seen many of these samples, in its {' and '.join(uses)}, so its scores are apparent: "
        "better than they will be on new patients. Use held-out data."
    )


def check_scoring(
    model: Supervised, X: Any, y: Any, *, threshold: Any, horizon: Any, by: Any, sample_weight: Any
) -> None:
    """Refuse, before any time is spent on a fit, what its evaluation would."""
    if any(each is not None for each in (threshold, horizon, by)):
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            data = training_data(X, y, None, task_type_of(model), sample_weight)
        scorer_for(model, task_for(model, data), data, horizon, threshold)
        subgroups_of(data, by)


def _other_model(
    other: Supervised, X: Any, model: Supervised, data: Labelled, scorer: Scorer, notes: Notes
) -> Other:
    if not other.__sklearn_is_fitted__():
        raise InputError(f"{kw.against} takes a fitted model. Fit it first.")
    own = trained(other)
    cohort = own.cohort(X, data.outcome.columns)
    if len(cohort) != data.n_given or (cohort.ids[data.kept] != data.cohort.ids).any():
        raise InputError(
            "The two models make different samples of this data, so their scores cannot be paired. "
            f"Give both the same {kw.start}, {kw.end}, {kw.every} and {kw.at_risk}."
        )
    cohort, fitted, read = cohort[data.kept], own.layout.roles, cohort.roles
    if isinstance(X, Cohort) and (unlike := [k for k in _SHAPING if getattr(fitted, k) != getattr(read, k)]):
        notes.warn(f"The other model was fitted with another {kw(unlike[0])} than this data was read with.")
    first = trained(model).record.target if model.__sklearn_is_fitted__() else data.outcome.state()
    if len({str(target) for target in (own.record.target, first) if target}) > 1:
        notes.warn(f"The other model was fitted on another outcome, {own.record.target}.")
    if (threshold := own.usage.threshold) not in (None, used := scorer.facts().get("threshold")):
        notes.warn(f"The other model has a threshold of {threshold:g}, but both are scored at {used:g}.")
    if uses := own.uses_of(cohort):
        notes.warn(note_on_seen("The other model", uses))
    return Other(predictions_of(other, cohort, scorer))


def _other(against: Any, model: Supervised, X: Any, data: Labelled, scorer: Scorer, notes: Notes) -> Other:
    other, own_X = against if isinstance(against, OnOwnData) else (against, X)
    if isinstance(other, Supervised) and type(other) is type(model):
        return _other_model(other, own_X, model, data, scorer, notes)
    way_out = (
        f"{kw.against} takes a fitted {type(model).__name__}, an array of scores, or the name of a column."
    )
    given = numbers_of(other, data, "against", way_out)
    if n_missing := int((~np.isfinite(given)).sum()):
        raise InputError(
            f"against lacks {counted(n_missing, 'score')}. Compare on the samples that have one."
        )
    if (found := scorer.given(given)).only:
        notes.append(f"The other scores {found.note}")
    return found
