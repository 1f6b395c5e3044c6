"""Joining a model from elsewhere with one that was fitted on a site's own patients."""

from collections.abc import Collection
from dataclasses import replace
from typing import cast

import numpy as np

from unfilled.data.cohort.samples import CohortData
from unfilled.errors import Suspicion, quoted, refuse
from unfilled.estimators.record import TRAINING, UPDATE, SupervisedRecord
from unfilled.estimators.trained import TrainedSupervised
from unfilled.features.drift import Norms
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.metrics.calibration import Calibration, fit_blend
from unfilled.models.base import Part, n_copies_of
from unfilled.models.ensemble import Blend, Ensemble, Member

_MOST_EXPECTED = 0.5
"""The weight that a local model is expected to earn follows its share of all the samples, up to this."""
_FEW_UNREAD = 0.05
_FEWEST_FOR_A_PROFILE = 100
"""With fewer local groups, later data is still checked against the earlier site's."""


def extended_view(earlier: View, train: CohortData, local: Vocabulary, allowed: Collection[str]) -> View:
    """The view of an updated model: the earlier variables, and then those of `local` that are new.

    Refuses a variable of which the site writes much in a way that the earlier model cannot read.
    """
    view = View.fit(train, earlier.window, earlier.vocabulary.extended_by(local))
    view = replace(view, hashed_length=earlier.hashed_length)
    known = {(each.source, each.kind, each.form) for each in earlier.vocabulary.variables}
    unlike = {each.source for each in local.variables if (each.source, each.kind, each.form) not in known}
    is_unread = cast(Norms, view.profile.norms).unknown > np.maximum(view.profile.share / 2, _FEW_UNREAD)
    suspicions = [
        Suspicion(
            variable.source,
            f"At this site {quoted(variable.source)} is in another unit or of another type than the model knows, so "
            "it would go unused. Convert it, or rename it to have it learnt as a new variable.",
        )
        for variable, unread in zip(earlier.vocabulary.variables, is_unread, strict=False)
        if unread and variable.source in unlike
    ]
    refuse(suspicions, allowed)
    if len(np.unique(train.groups)) < _FEWEST_FOR_A_PROFILE:
        return replace(view, profile=earlier.profile.extended_by(view.profile))
    return view


def joined(
    earlier: TrainedSupervised, local: TrainedSupervised, validation: Part, outputs: np.ndarray
) -> tuple[TrainedSupervised, np.ndarray]:
    """An ensemble of the two, blended and calibrated on the local held-out samples, and its outputs for those.

    Args:
        earlier: The model that is updated.
        local: The local model, with the same task. Its view has the variables of both.
        validation: The samples that it was validated on.
        outputs: Its outputs for those before calibration, with NaN for any that were not held out.
    """
    task = local.task
    shift = np.asarray(local.record.shift or 0)
    is_held = ~np.isnan(outputs[:, 0])
    held = validation[np.flatnonzero(is_held)]
    n_earlier = earlier.record.n_samples + (earlier.record.n_updated or 0)
    share = min(local.record.n_samples / (local.record.n_samples + n_earlier), _MOST_EXPECTED)
    weights = np.array([1.0, 0.0])
    change = Calibration(1.0, np.zeros(task.d_out))
    blended = np.full(outputs.shape, np.nan)
    if len(held):
        # The held-out samples may be a draw, among which the outputs are less by `shift`.
        both = np.stack([earlier.outputs(held.cohort), local.calibration(outputs[is_held])]) - shift
        weights = fit_blend(both, task.held_out(both, held.targets), np.array([1 - share, share]))[0]
        is_real = np.flatnonzero(is_held) < validation.n_real
        blend = np.tensordot(weights, both[:, is_real], 1)
        change = Calibration.adjustment(blend, task.held_out(blend[None], held.targets[is_real]))
        change = Calibration(1.0, np.zeros(task.d_out) - shift).then(change).shifted(shift)
        blended[is_held] = change(np.tensordot(weights, both + shift, 1))
    models = earlier, local
    slopes = weights * [each.calibration.slope for each in models]
    biases = weights @ np.stack([each.calibration.biases for each in models])
    members = [_member(each, float(slope / slopes.sum())) for each, slope in zip(models, slopes, strict=True)]
    members[0] = replace(members[0], vocabulary=earlier.view.vocabulary)
    parts = replace(
        local,
        model=Ensemble(members=[each.model for each in members], damaged_copies=n_copies_of(local.model)),
        fitted=Blend(members, local.fitted.history),
        record=_record(earlier.record, local.record),
        calibration=Calibration(float(slopes.sum()), biases).then(change),
        empty=change(weights @ np.stack([each.of_nothing(validation.cohort) for each in models])),
    )
    return parts, blended


def _member(model: TrainedSupervised, weight: float) -> Member:
    scores = {"folds": None, "loss": model.record.loss, model.task.score_name: None}
    return Member(model.model, model.fitted, weight, weight, model.calibration, scores)


def _record(earlier: SupervisedRecord, local: SupervisedRecord) -> SupervisedRecord:
    """The record of the first fit, with the samples of the update beside it."""
    sketches = earlier.sketches | {UPDATE: [*earlier.sketches.get(UPDATE, ()), *local.sketches[TRAINING]]}
    return replace(
        earlier,
        target=earlier.target if local.target is None else local.target,
        has_repeats=local.has_repeats,
        sketches=sketches,
        shift=None,
        threshold=None,
        size=earlier.size and local.size and earlier.size.joined(local.size),
        n_updated=(earlier.n_updated or 0) + local.n_samples,
    )
