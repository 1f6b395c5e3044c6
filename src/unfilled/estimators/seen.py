"""Recognising samples that a model has seen, from what its training record keeps of them."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.stats import binom

from unfilled.errors import Suspicion, refuse
from unfilled.estimators.labelled import Labelled
from unfilled.features.fingerprint import Sketch, fingerprint, share_alike
from unfilled.models.base import View

TRAINING, VALIDATION, RECALIBRATION = "training", "validation", "recalibration"
"""The uses of data."""

OVERLAP_WORD = "overlap"
"""The word with which `allow=` has seen data taken for unseen."""

_FALSE_ALARMS = 9e-4
"""The chance that unseen data is taken for seen, over all of a model's sketches."""


def record(
    view: View, data: Labelled, validation: Labelled | None, allowed: Collection[str]
) -> dict[str, Any]:
    """What a model keeps of the samples of its fit. Refuses validation data that repeats the training data."""
    hashes = view.hashes(data.cohort)
    kept: dict[str, Any] = {"n_samples": len(hashes), "fingerprint": fingerprint(hashes), "sketches": {}}
    kept["sketches"] = with_sketch(kept, TRAINING, hashes, data.groups)
    if validation is not None:
        own = view.hashes(validation.cohort)
        n_shared, n_distinct = int(np.isin(np.unique(own), hashes).sum()), len(np.unique(own))
        if binom.sf(n_shared - 1, n_distinct, share_alike(hashes, data.groups)) < _FALSE_ALARMS:
            message = (
                f"X_val repeats {n_shared:,} samples of X, so the model would stop late and be too sure. Split by "
                "group, as cohort.split does, or leave out X_val."
            )
            refuse([Suspicion(OVERLAP_WORD, message)], allowed)
        kept["sketches"] = with_sketch(kept, VALIDATION, own, validation.groups)
    return kept


def with_sketch(training: dict[str, Any], use: str, hashes: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """The sketches of a training record, and one of these samples."""
    sketches = training["sketches"]
    return sketches | {use: [*sketches.get(use, ()), asdict(Sketch.of(hashes, groups))]}


def uses_of(training: dict[str, Any], hashes: np.ndarray) -> list[str]:
    """The uses at which the model has seen many of the samples with these hashes."""
    sketches = [(use, Sketch(**each)) for use, own in training["sketches"].items() for each in own]
    uses = [use for use, sketch in sketches if sketch.chance_of_hits(hashes) < _FALSE_ALARMS / len(sketches)]
    is_whole = fingerprint(hashes) == training["fingerprint"]
    return list(dict.fromkeys([TRAINING] * is_whole + uses))


def held_out_record(hashes: np.ndarray, is_held: np.ndarray) -> dict[str, Any]:
    """A bit for each sample in the order of their hashes, which tells nothing to one who lacks the whole data."""
    return {
        "fingerprint": fingerprint(hashes),
        "bits": np.packbits(is_held[np.argsort(hashes, kind="stable")]),
    }


def held_out_rows(training: dict[str, Any], hashes: np.ndarray) -> np.ndarray | None:
    """The positions of the held-out samples, if these are all the samples of a fit that held some out."""
    held = training.get("held_out")
    if held is None or fingerprint(hashes) != held["fingerprint"]:
        return None
    is_held = np.unpackbits(held["bits"], count=len(hashes)) > 0
    return np.sort(np.argsort(hashes, kind="stable")[is_held])
