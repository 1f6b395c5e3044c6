"""Hashes of whole sets of samples, by which training data and the data of a kept fit are recognised."""

import hashlib
import json

import numpy as np

from unfilled.data.cohort import Cohort
from unfilled.data.vocabulary import Observations, Vocabulary
from unfilled.data.windows import Visible, Window


def _mixed(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


def _hashes(seen: Observations | Visible, name: np.ndarray, value: np.ndarray) -> np.ndarray:
    """One for each sample, whatever the order of its observations."""
    bits = name.astype(np.uint64)
    for part in (value, np.nan_to_num(seen.time)):
        bits = _mixed(bits) + part.view(np.uint64)
    total = np.zeros(seen.n_samples, dtype=np.uint64)
    np.add.at(total, seen.sample, _mixed(bits))
    return total


def fingerprint(cohort: Cohort, window: Window, vocabulary: Vocabulary) -> str:
    """It covers what a model sees, and depends on neither the ids nor the order of the samples."""
    sums = [_hashes(seen, seen.variable, seen.value) for seen in vocabulary.observations(cohort, window)]
    return hashlib.sha256(np.sort(np.concatenate(sums)).astype("<u8").tobytes()).hexdigest()


def digest(cohort: Cohort) -> str:
    """It covers all that any model could see, as it was written, in the order of the samples."""
    store, window = cohort._store, Window.fit(cohort, "all")
    codes = zip(store.code_variable.tolist(), store.code_word, strict=True)
    texts = (json.dumps([store.variables[variable], word]).encode() for variable, word in codes)
    names = np.frombuffer(b"".join(hashlib.sha256(text).digest()[:8] for text in texts), dtype="<u8")
    result = hashlib.sha256(
        json.dumps([window.state(), sorted(store.categorical), sorted(store.columns)]).encode()
    )
    if cohort._stay is not None:
        result.update(
            np.stack([cohort._anchor - cohort._start, np.diff(cohort._stay, prepend=-1) != 0]).tobytes()
        )
    for seen in window.visible(cohort, once=cohort._stay is not None):
        # The bits of a NaN may vary, so none is hashed.
        static, number = np.isnan(seen.time).astype(np.uint64), np.nan_to_num(seen.number, nan=-1e300)
        result.update(_hashes(seen, names[seen.code] + static, number).astype("<u8").tobytes())
    return result.hexdigest()
