"""`compare`: several models on the same splits."""

import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from unfilled.analysis.evaluation.evaluate import note_on_seen
from unfilled.analysis.evaluation.evidence import UNGROUPED, Evidence, evaluation_of
from unfilled.analysis.selection.comparison import Comparison, Seconds, ranking_metric, sort_key
from unfilled.analysis.selection.cross_validate import Course, Lap, folds_of
from unfilled.analysis.selection.fits import Fits, cause_of, folder_for
from unfilled.errors import DataWarning, InputError, choices, counted, printable, quoted, warn
from unfilled.estimators import labelled
from unfilled.estimators.choosing import estimator_type
from unfilled.estimators.inputs import Layout
from unfilled.estimators.seen import uses_of
from unfilled.estimators.supervised import Supervised
from unfilled.fitting.workers import Shared
from unfilled.models import registry
from unfilled.models.base import Model
from unfilled.tasks.scoring import Other, scorer_for

USUAL = ("auto", "boosting", "linear")


def compare(
    models: Sequence[Any] | Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    test: Any = None,
    y_test: Any = None,
    cv: Any = None,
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
        groups: As for `fit`.
        X_val: Validation data that every fit is given, as for `fit`.
        y_val: Its outcomes.
        task: `"classify"`, `"regress"` or `"survive"`. By default `y` shows which.
        metric: What ranks the models. By default AUPRC; log loss for more than two classes; RMSE; or the c-index.
        threshold: As for `evaluate`.
        horizon: As for `evaluate`.
        resume: A folder that keeps each finished fit. A later call with the same data and settings reuses them.
        random_state: The seed of the folds, the fits and the intervals.
        settings: Arguments for every estimator, such as `window`, `step` and `time_limit`.
    """
    notes: list[str] = []
    estimators = _estimators(_labelled(models), task, X, y, settings, notes)
    first, folder = next(iter(estimators.values())), folder_for(resume, "compare")
    data, owner = labelled.training_data(X, y, groups, first._values), type(first).__name__
    given, fitted_task = (
        labelled.validation_data(data, X_val, y_val, owner, first._values),
        first._fit_task(data.outcomes),
    )
    held = labelled.validation_data(data, test, y_test, owner, first._values, names=("test", "y_test"))
    if held is None:
        folds = folds_of(first, 5 if cv is None else cv, data, random_state)
        splits = [(Fits(data[train], given, random_state, folder), rows) for train, rows in folds]
        notes.append(
            f"Predictions are out of fold, pooled over {counted(len(folds), 'fold')}, and times are their sum."
        )
    elif cv is None:
        splits = [(Fits(data, given, random_state, folder), np.arange(len(held.cohort)))]
        if data.has_repeats and not held.is_grouped:
            notes.append(f"{UNGROUPED} Name a column of groups that both have.")
    else:
        raise InputError("test= and cv= are different ways to score models. Give one.")
    scorer = scorer_for(first, fitted_task, held or data, horizon, threshold, pooled=held is None)
    contest = _Contest(Course(splits, held or data, scorer), random_state)
    metric = ranking_metric(metric, scorer.metrics())
    return contest.result(*contest.run(estimators), metric, notes)


def _labelled(models: Any) -> dict[str, Any]:
    """An unknown name is refused here, before any time is spent."""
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
            cohort = Layout.fit(X, targets=labelled.names_in(y))[1]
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
    for name in ("pos_label", "threshold"):
        if len({str(getattr(each, name, None)) for each in estimators.values()}) > 1:
            raise InputError(
                f"These models differ in {name}=, so they cannot be scored alike. Give all the same."
            )
    return estimators


def _lap(label: str, estimator: Supervised, at: int, course: Course) -> tuple[str, Lap | Exception]:
    try:
        lap = course.lap(estimator, at)
        if len(course.splits) == 1:
            lap.model._cohort(course.tested.cohort)
    except Exception as error:
        return label, error
    return label, lap


class _Entry(NamedTuple):
    fits: list[tuple[Supervised, np.ndarray]]
    predictions: np.ndarray
    seconds: Seconds


@dataclass(frozen=True, eq=False)
class _Contest:
    course: Course
    random_state: Any

    def run(self, estimators: dict[str, Supervised]) -> tuple[dict[str, _Entry], dict[str, str]]:
        """The models that finished, and why each other one did not."""
        n_splits, laps = len(self.course.splits), defaultdict[str, list[Lap]](list)
        entries, errors = dict[str, _Entry](), dict[str, Exception]()

        def pieces() -> Iterator[Callable[[Course], tuple[str, Lap | Exception]]]:
            for number, (label, estimator) in enumerate(estimators.items(), 1):
                if estimator.verbose:
                    print(
                        f"Model {number} of {len(estimators)}: {printable(label)}",
                        file=sys.stderr,
                        flush=True,
                    )
                yield from (
                    partial(_lap, label, estimator, at) for at in range(n_splits) if label not in errors
                )

        try:
            for label, lap in Shared(self.course).map(pieces(), spread=len(estimators) * n_splits > 1):
                if isinstance(lap, Exception):
                    errors.setdefault(label, lap)
                    continue
                laps[label].append(lap)
                if len(laps[label]) == n_splits:
                    seconds = Seconds(*np.sum([each.seconds for each in laps[label]], axis=0).tolist())
                    entries[label] = _Entry(*self.course.pooled(laps[label]), seconds)
        except KeyboardInterrupt:
            if not entries:
                raise
        if not entries:
            raise next(iter(errors.values()))
        left = [label for label in estimators if label not in entries]
        return entries, {
            label: cause_of(errors[label]) if label in errors else "Interrupted." for label in left
        }

    def result(
        self, entries: dict[str, _Entry], failures: dict[str, str], metric: str, notes: list[str]
    ) -> Comparison:
        for label, cause in failures.items():
            warn(f"{quoted(label)} is left out of the comparison. {cause}")
        ones = np.ones(len(self.course.tested.cohort))
        values = {
            label: self.course.scorer.scores(each.predictions)(ones)[metric]
            for label, each in entries.items()
        }
        ranked = sorted(entries, key=lambda label: sort_key(metric, values[label]))
        best = entries[ranked[0]]
        evidence = Evidence(
            best.fits, self.course.tested, self.course.scorer, best.predictions, self.random_state
        )
        model, rows = best.fits[0]
        if len(best.fits) == 1 and (
            uses := uses_of(model._training, model._view.hashes(evidence.data.cohort[rows]))
        ):
            notes = [*notes, note_on_seen("Each model", uses)]
            warn(notes[-1])
            evidence = replace(evidence, is_apparent=True)
        evaluations = {ranked[0]: evaluation_of(evidence, notes)}
        for label in ranked[1:]:
            own = replace(evidence, fits=entries[label].fits, predictions=entries[label].predictions)
            evaluations[label] = evaluation_of(replace(own, other=Other(best.predictions)), notes)
        return Comparison(
            metric=metric,
            evaluations=evaluations,
            seconds={label: entries[label].seconds for label in ranked},
            models={label: entries[label].fits[0][0] for label in ranked if len(self.course.splits) == 1},
            failures=failures,
            notes=evaluations[ranked[0]].notes,
        )
