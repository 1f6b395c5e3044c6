"""`compare`: several models on the same splits."""

import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from unfilled.analysis.evaluation.evaluate import note_on_seen
from unfilled.analysis.evaluation.evidence import UNGROUPED, Evidence, evaluation_of, scorer_for
from unfilled.analysis.selection.comparison import Comparison, Seconds
from unfilled.analysis.selection.cross_validate import SplitResult, SplitTests, folds_of
from unfilled.errors import DataWarning, InputError, choices, counted, kw, printable, quoted, warn
from unfilled.estimators.base import trained
from unfilled.estimators.fits import Fits, cause_of, folder_for
from unfilled.estimators.inputs import Layout
from unfilled.estimators.kinds import estimator_type
from unfilled.estimators.labelled import training_data, validation_data
from unfilled.estimators.supervised import Supervised, task_for, task_type_of
from unfilled.fitting.workers import Shared
from unfilled.metrics.catalogue import METRICS, rank_key
from unfilled.models import registry
from unfilled.models.base import Model
from unfilled.tasks.outcome import parse_outcome
from unfilled.tasks.scoring import Other, Scorer

USUAL = ("auto", "boosting", "linear")


def compare(
    models: Sequence[Any] | Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    test: Any = None,
    y_test: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    X_val: Any = None,
    y_val: Any = None,
    task: str | None = None,
    metric: str | None = None,
    threshold: float | None = None,
    horizon: Any = None,
    resume: str | os.PathLike[str] | None = None,
    random_state: Any = 0,
    **settings: Any,
) -> Comparison:
    """Fit each model on the same data and score it on the same samples, with paired differences to the best.

    A model that fails is listed with its cause, and the others go on. Ctrl-C gives those that have finished.

    Args:
        models: Names, settings objects or estimators; or a dict of them by the label to show.
        X: The data to fit on.
        y: An array, or the name of an outcome.
        test: Data to score on. Without it, `X` is cross-validated.
        y_test: Its outcomes; by default those of the name `y`.
        cv: As for `cross_validate`; by default 5 folds.
        sample_weight: As for `fit`. A column of that name counts in `test` and `X_val` too.
        groups: As for `fit`.
        X_val: Validation data that every fit is given, as for `fit`.
        y_val: Its outcomes.
        task: `"classify"`, `"regress"` or `"survive"`. By default `y` shows which.
        metric: What ranks the models. By default AUPRC; log loss for more than two classes, or the ranked
            probability score if they are ordered; RMSE; or the c-index.
        threshold: As for `evaluate`.
        horizon: As for `evaluate`.
        resume: A folder that keeps each finished fit. A later call with the same data and settings reuses them.
        random_state: The seed of the folds, the fits and the intervals.
        settings: Arguments for every estimator, such as `window`, `step` and `time_limit`.
    """
    notes: list[str] = []
    estimators = _estimators(_by_label(models), task, X, y, settings, notes)
    first = next(iter(estimators.values()))
    folder = folder_for(resume, "compare")
    kind = task_type_of(first)
    owner = type(first).__name__
    data = training_data(X, y, groups, kind, sample_weight)
    given = validation_data(data, X_val, y_val, owner, kind)
    fitted_task = task_for(first, data)
    held = validation_data(data, test, y_test, owner, kind, names=("test", "y_test"))
    if held is None:
        folds = folds_of(fitted_task, 5 if cv is None else cv, data, random_state)
        splits = [(Fits(data[train], given, random_state, folder), rows) for train, rows in folds]
        notes.append(
            f"Predictions are out of fold, pooled over {counted(len(folds), 'fold')}, and times are their sum."
        )
    elif cv is None:
        splits = [(Fits(data, given, random_state, folder), np.arange(len(held.cohort)))]
        if data.has_repeats and not held.is_grouped:
            notes.append(f"{UNGROUPED} Name a column of groups that both have.")
    else:
        raise InputError(f"{kw.test} and {kw.cv} are different ways to score models. Give one.")
    scorer = scorer_for(first, fitted_task, held or data, horizon, threshold, is_pooled=held is None)
    tests = SplitTests(splits, held or data, scorer)
    metric = _ranking_metric(metric, scorer)
    return _ranked(tests, *_run_all(tests, estimators), metric, notes, random_state)


def _ranking_metric(metric: str | None, scorer: Scorer) -> str:
    """The user's choice, or the task's usual one."""
    able = [name for name in scorer.metrics() if METRICS[name].better]
    if metric is not None and metric not in able:
        raise InputError(f"These models cannot be ranked by {quoted(metric)}. {choices(metric, able)}")
    return metric or scorer.shortlist.ranked_by


def _by_label(models: Any) -> dict[str, Any]:
    """The models by the labels to show. An unknown name is refused here, before any time is spent."""
    if not isinstance(models, Mapping | list | tuple) or not len(models):
        raise InputError('models must be a list or a dict of models, such as ["auto", "boosting"].')
    pairs = models.items() if isinstance(models, Mapping) else [(None, each) for each in models]
    found: dict[str, Any] = {}
    for label, each in pairs:
        model = each.model if isinstance(each, Supervised) else each
        if not isinstance(model, Model):
            registry.resolve(model)
        label = _label(each, models) if label is None else label
        labels = (f"{label} {n}" if n > 1 else str(label) for n in range(1, len(found) + 2))
        found[next(own for own in labels if own not in found)] = each
    return found


def _label(own: Any, models: Any) -> str:
    """The model's name or changed settings and, of an estimator, the arguments in which the others differ."""
    model = own.model if isinstance(own, Supervised) else own
    if not isinstance(model, str):
        model = registry.name_of(model) if repr(model).endswith("()") else " ".join(repr(model).split())
    given = [each.get_params(deep=False) for each in (own, *models) if isinstance(each, Supervised)]
    if not isinstance(own, Supervised):
        return model
    apart = [
        name for name in given[0] if name != "model" and len({repr(each.get(name)) for each in given}) > 1
    ]
    return ", ".join([model, *(f"{name}={given[0][name]}" for name in apart)])


def _estimators(
    models: dict[str, Any], task: str | None, X: Any, y: Any, settings: dict[str, Any], notes: list[str]
) -> dict[str, Supervised]:
    kinds = {type(each) for each in models.values() if isinstance(each, Supervised)}
    if task is not None or not kinds:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            cohort = Layout.fit(X, outcomes=parse_outcome(y).columns)[1]
        kinds.add(estimator_type(task, cohort, y, notes.append))
    if len(kinds) > 1:
        raise InputError(
            "These models are for different tasks, so they cannot be compared. Give those of one."
        )
    kind = kinds.pop()
    known = [name for name in kind().get_params() if name != "model"]
    if unknown := [name for name in settings if name not in known]:
        raise InputError(
            f"A {kind.__name__} has no argument {quoted(unknown[0])}. {choices(unknown[0], known)}"
        )
    estimators = {
        label: (clone(each) if isinstance(each, Supervised) else kind(each)).set_params(**settings)
        for label, each in models.items()
    }
    for name in ("pos_label", "threshold", "horizon"):
        if len({str(getattr(each, name, None)) for each in estimators.values()}) > 1:
            raise InputError(
                f"These models differ in {kw(name)}, so they cannot be scored alike. Give all the same."
            )
    return estimators


def _attempt(
    label: str, estimator: Supervised, at: int, tests: SplitTests
) -> tuple[str, SplitResult | Exception]:
    try:
        result = tests.run(estimator, at)
        if len(tests.splits) == 1:
            trained(result.model).cohort(tests.tested.cohort)  # Refuses or warns of the user's test data.
    except Exception as error:
        return label, error
    return label, result


class _Finished(NamedTuple):
    """One model, over all the splits."""

    fits: list[tuple[Supervised, np.ndarray]]
    predictions: np.ndarray
    seconds: Seconds


def _run_all(
    tests: SplitTests, estimators: dict[str, Supervised]
) -> tuple[dict[str, _Finished], dict[str, str]]:
    """The models that finished, and why each other one did not."""
    n_splits = len(tests.splits)
    results: dict[str, list[SplitResult]] = defaultdict(list)
    finished: dict[str, _Finished] = {}
    errors: dict[str, Exception] = {}

    def pieces() -> Iterator[Callable[[SplitTests], tuple[str, SplitResult | Exception]]]:
        for number, (label, estimator) in enumerate(estimators.items(), 1):
            if estimator.verbose:
                print(f"Model {number} of {len(estimators)}: {printable(label)}", file=sys.stderr, flush=True)
            yield from (
                partial(_attempt, label, estimator, at) for at in range(n_splits) if label not in errors
            )

    try:
        for label, result in Shared(tests).map(pieces(), spread=len(estimators) * n_splits > 1):
            if isinstance(result, Exception):
                errors.setdefault(label, result)
                continue
            results[label].append(result)
            if len(results[label]) == n_splits:
                seconds = Seconds(*np.sum([each.seconds for each in results[label]], axis=0).tolist())
                finished[label] = _Finished(*tests.pooled(results[label]), seconds)
    except KeyboardInterrupt:
        if not finished:
            raise
    if not finished:
        raise next(iter(errors.values()))
    left = [label for label in estimators if label not in finished]
    return finished, {label: cause_of(errors[label]) if label in errors else "Interrupted." for label in left}


def _ranked(
    tests: SplitTests,
    finished: dict[str, _Finished],
    failures: dict[str, str],
    metric: str,
    notes: list[str],
    random_state: Any,
) -> Comparison:
    for label, cause in failures.items():
        warn(f"{quoted(label)} is left out of the comparison. {cause}")
    weights = tests.scorer.weights
    values = {
        label: tests.scorer.scores(each.predictions)(weights)[metric] for label, each in finished.items()
    }
    ranked = sorted(finished, key=lambda label: rank_key(metric, values[label]))
    best = finished[ranked[0]]
    evidence = Evidence(best.fits, tests.tested, tests.scorer, best.predictions, random_state)
    model, rows = best.fits[0]
    if len(best.fits) == 1 and (uses := trained(model).uses_of(evidence.data.cohort[rows])):
        notes = [*notes, note_on_seen("Each model", uses)]
        warn(notes[-1])
        evidence = replace(evidence, is_apparent=True)
    evaluations = {ranked[0]: evaluation_of(evidence, notes)}
    for label in ranked[1:]:
        own = replace(evidence, fits=finished[label].fits, predictions=finished[label].predictions)
        evaluations[label] = evaluation_of(replace(own, other=Other(best.predictions)), notes)
    return Comparison(
        metric=metric,
        evaluations=evaluations,
        seconds={label: finished[label].seconds for label in ranked},
        models={label: finished[label].fits[0][0] for label in ranked if len(tests.splits) == 1},
        failures=failures,
        notes=evaluations[ranked[0]].notes,
    )
