"""One hash of a whole set of samples, by which a score on the training data is recognised."""

import hashlib

import numpy as np

from unfilled.data.cohort import Cohort
from unfilled.data.vocabulary import Vocabulary
from unfilled.data.windows import Window


def _mixed(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


def fingerprint(cohort: Cohort, window: Window, vocabulary: Vocabulary) -> str:
    """It covers what a model sees, and depends on neither the ids nor the order of the samples."""
    return hashlib.sha256(
        np.sort(sample_hashes(cohort, window, vocabulary)).astype("<u8").tobytes()
    ).hexdigest()


def sample_hashes(cohort: Cohort, window: Window, vocabulary: Vocabulary) -> np.ndarray:
    sums = []
    for seen in vocabulary.observations(cohort, window):
        bits = seen.variable.astype(np.uint64)
        for part in (seen.value, np.nan_to_num(seen.time)):
            bits = _mixed(bits) + part.view(np.uint64)
        total = np.zeros(seen.n_samples, dtype=np.uint64)
        np.add.at(total, seen.sample, _mixed(bits))
        sums.append(total)
    return np.concatenate(sums)
