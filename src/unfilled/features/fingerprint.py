"""Hashes of samples, by which training data and the data of a kept fit are recognised."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from unfilled.data.cohort.samples import CohortData
from unfilled.features.vocabulary import Observations, Vocabulary
from unfilled.features.windows import Visible, Window

_FILL = 0.78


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


def sample_hashes(cohort: CohortData, window: Window, vocabulary: Vocabulary) -> np.ndarray:
    """A hash of what a model sees of each sample. Ids and outcomes are no part of it."""
    parts = vocabulary.observations(cohort, window)
    return np.concatenate([_hashes(seen, seen.variable, seen.value) for seen in parts])


def fingerprint(hashes: np.ndarray) -> str:
    """One hash for a set of samples, whatever their order."""
    return hashlib.sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()


@dataclass(frozen=True, eq=False)
class Sketch:
    """A Bloom filter of samples that is kept nearly full, so it recognises a cohort but hardly a patient.

    Each sample sets one bit. An unseen one finds its bit set with a chance of `_FILL`, and a seen one always, so
    only the count over many samples shows an overlap. At this fill, an overlap of half in 400 samples is caught
    more than 99 times in 100.
    """

    bits: np.ndarray
    n_bits: int
    salt: int
    alike: float
    """An upper estimate of the share of unseen samples that equal a seen one by chance."""

    @classmethod
    def of(cls, hashes: np.ndarray, groups: np.ndarray) -> "Sketch":
        # Only the whole set gives the salt, so the same fit writes the same file, and no two models share one.
        salt = int(fingerprint(_mixed(hashes))[:15], 16)
        salted = _salted(np.unique(hashes), salt)
        n_bits = max(len(salted) // 2, 1)
        while (bits := np.bincount(salted % n_bits, minlength=n_bits) > 0).mean() > _FILL:
            n_bits += n_bits // 100 + 1
        return cls(np.packbits(bits), n_bits, salt, share_alike(hashes, groups))

    def chance_of_hits(self, hashes: np.ndarray) -> float:
        """The chance that unseen samples would find as many of their bits set as these do."""
        bits = np.unpackbits(self.bits, count=self.n_bits)
        hits = bits[_salted(np.unique(hashes), self.salt) % self.n_bits]
        return float(binom.sf(int(hits.sum()) - 1, len(hits), bits.mean() + (1 - bits.mean()) * self.alike))


def _salted(hashes: np.ndarray, salt: int) -> np.ndarray:
    return (_mixed(_mixed(hashes ^ np.uint64(salt)) + np.uint64(salt)) >> np.uint64(1)).astype(np.int64)


def share_alike(hashes: np.ndarray, groups: np.ndarray) -> float:
    """An upper estimate of the share of new samples that would equal one of these by chance.

    It is the share of these that equal a sample of another group (Good-Turing), with a margin.
    """
    which, group = (np.unique(each, return_inverse=True)[1] for each in (hashes, groups))
    n_groups = np.bincount(np.unique(which * np.int64(len(group)) + group) // len(group))
    share = np.mean(n_groups[which] > 1)
    return float(min(share + 2 * np.sqrt(share / len(hashes)) + 0.01, 1.0))


def digest(cohort: CohortData) -> str:
    """It covers all that any model could see, as it was written, in the order of the samples."""
    store = cohort.store
    window = Window.fit(cohort, "all")
    codes = zip(store.code_variable.tolist(), store.code_word, strict=True)
    texts = (json.dumps([store.variables[variable], word]).encode() for variable, word in codes)
    names = np.frombuffer(b"".join(hashlib.sha256(text).digest()[:8] for text in texts), dtype="<u8")
    result = hashlib.sha256(
        json.dumps([window.state(), sorted(store.categorical), sorted(store.columns)]).encode()
    )
    if cohort.stay is not None:
        result.update(
            np.stack([cohort.anchor - cohort.start, np.diff(cohort.stay, prepend=-1) != 0]).tobytes()
        )
    for seen in window.visible(cohort, once=cohort.stay is not None):
        # The bits of a NaN may vary, so none is hashed.
        static = np.isnan(seen.time).astype(np.uint64)
        number = np.nan_to_num(seen.number, nan=-1e300)
        result.update(_hashes(seen, names[seen.code] + static, number).astype("<u8").tobytes())
    return result.hexdigest()
