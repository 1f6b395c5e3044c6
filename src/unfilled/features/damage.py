"""Samples as another ward might have measured them: with variables lost, and observations thinned or repeated."""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from unfilled.data.cohort import mapped, ragged
from unfilled.data.cohort.samples import CohortData, Samples
from unfilled.data.cohort.store import STATIC
from unfilled.features.feeds import Feeds, moments
from unfilled.features.view import View
from unfilled.features.windows import CHUNK, Window


class Entries(NamedTuple):
    """Observations of consecutive records, in order of record and time."""

    record: np.ndarray
    source: np.ndarray
    """The position of its variable among `Vocabulary.sources`."""
    time: np.ndarray
    """`STATIC` where it has none."""
    is_measured: np.ndarray
    """Whether it is of the kind that is measured more or less often: a timed one, or any cell of a table."""


Change = Callable[[Entries], np.ndarray]
"""Gives how often each observation is to occur: 0 loses it, and 2 repeats it."""


class _Loss(IntEnum):
    """What a copy loses whole."""

    RARE = 0
    """All that is measured less often than some cut, as when the laboratory's feed fails."""
    COMMON = 1
    FEEDS = 2
    VARIABLES = 3
    NONE = 4
    ALL = 5


_CHANCES = [0.38, 0.08, 0.2, 0.14, 0.18, 0.02]
"""Of each `_Loss`."""
_MOST_LOST = 0.8
_AT_NATURAL_CUT = 0.6
"""The share of the cuts by frequency that are the natural one. The others are anywhere."""
_BLUR = 0.05
"""How far from a cut by frequency a feed may still fall on its other side."""
_THINNED = 0.2
"""The share of the copies that are thinned too, beside those that lose nothing whole."""
_FEWEST_KEPT = 0.15
_MOST_KEPT = 0.9
_REPEATED = 0.08


def changed(cohort: CohortData, view: View, change: Change, record: np.ndarray | None = None) -> CohortData:
    """The same samples on a store of their own, which holds what a model sees of them after a `change`.

    `record` numbers, from 0 and without gaps, the samples that share their observations and so their change. By
    default those are the samples of one subject. The time since the start is no observation, and never changes.
    """
    record = np.unique(cohort.subject, return_inverse=True)[1] if record is None else record
    store = cohort.store
    source_of = {name: at for at, name in enumerate(view.vocabulary.sources)}
    sources = np.array(
        [source_of.get(name or "", -1) for name in view.vocabulary.sources_in(store)], dtype=np.int64
    )
    sources = sources[store.code_variable]
    begin, lengths = _runs(cohort, view.window, record)
    parts = list(ragged.chunks(lengths.sum(axis=1) + 1, CHUNK))
    repeats = mapped.Shelf(store.folder)
    counts = np.zeros(len(begin), dtype=np.int64)
    for part in parts:
        position = ragged.spans(begin[part].ravel(), lengths[part].ravel())
        own = np.arange(part.start, part.stop).repeat(lengths[part].sum(axis=1))
        code = store.code[position]
        n_times = (code == store.elapsed_code).astype(np.int8)
        is_data = (sources[code] >= 0) & (n_times == 0)
        time = store.time[position[is_data]]
        is_measured = (time > STATIC) | (store.clock is None)
        n_times[is_data] = change(Entries(own[is_data], sources[code[is_data]], time, is_measured))
        counts[part] = np.bincount(own - part.start, n_times, part.stop - part.start)
        repeats.put(n_times)
    offsets = ragged.offsets_of(counts)
    given = {name: getattr(store, name) for name in ("time", "code", "number")}
    arrays: dict[str, Any] = {
        name: mapped.empty(store.folder, offsets[-1], x.dtype) for name, x in given.items()
    }
    for part, (n_times,) in zip(parts, repeats, strict=True):
        position = ragged.spans(begin[part].ravel(), lengths[part].ravel()).repeat(n_times)
        for name, array in arrays.items():
            array[offsets[part.start] : offsets[part.stop]] = given[name][position]
    store = replace(store, offsets=offsets, **arrays)
    times = cohort.start, cohort.end
    return CohortData(
        Samples(store, record, cohort.ids, cohort.groups, *times, roles=cohort.roles, stay=cohort.stay)
    )


def _runs(cohort: CohortData, window: Window, record: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Window.runs` for each record, spanning those of its samples."""
    begin, lengths = window.runs(cohort)
    order = np.argsort(record, kind="stable")
    starts = ragged.run_starts(record[order])
    first = np.minimum.reduceat(begin[order], starts)
    return first, np.maximum.reduceat((begin + lengths)[order], starts) - first


def with_copies(
    cohort: CohortData,
    view: View,
    feeds: Feeds,
    copied: np.ndarray,
    strata: np.ndarray,
    rng: np.random.Generator,
) -> CohortData:
    """The samples as they are, and then a copy of those at the positions `copied`, each damaged in its own way.

    `strata` has a number for each copy, such as its class. Each stratum gets the same mix of damage.
    """
    record = np.unique(cohort.subject, return_inverse=True)[1]
    n_real = int(record.max()) + 1
    damage = _at_random(feeds, strata, rng, is_table=view.window.clock is None)

    def change(entries: Entries) -> np.ndarray:
        first = np.searchsorted(entries.record, n_real)
        copies = Entries(entries.record[first:] - n_real, *(each[first:] for each in entries[1:]))
        return np.concatenate([np.ones(first, dtype=np.int64), damage(copies)])

    both = cohort[np.concatenate([np.arange(len(cohort)), copied])]
    return changed(both, view, change, np.concatenate([record, n_real + np.arange(len(copied))]))


def _at_random(feeds: Feeds, strata: np.ndarray, rng: np.random.Generator, *, is_table: bool) -> Change:
    """A change that draws for each record what it loses whole, and how the rest is thinned or repeated."""
    losing, cutting, extent, thinning, depth, timing, repeating = _even_draws(strata, 7, rng)
    loss = np.digitize(losing, np.cumsum(_CHANCES)[:-1])
    is_natural = (loss <= _Loss.COMMON) & (cutting < _AT_NATURAL_CUT)
    cut = np.where(is_natural, feeds.natural_cut(), extent)
    is_thinned = (loss == _Loss.NONE) | (thinning < _THINNED)
    kept_share = np.where(is_thinned, _MOST_KEPT * (_FEWEST_KEPT / _MOST_KEPT) ** depth, 1)
    by_moment = timing < (0 if is_table else 0.5)
    n_times = np.where(repeating < _REPEATED, rng.integers(2, 5, len(strata)), 1)

    def change(entries: Entries) -> np.ndarray:
        record, source, time, is_measured = entries
        kind = loss[record]
        group = np.where(kind == _Loss.VARIABLES, source, feeds.feed[source])
        pairs, pair = np.unique(record * len(feeds.feed) + group, return_inverse=True)
        chance = rng.random(len(pairs))[pair]
        is_rare = feeds.frequency[source] + _BLUR * (2 * chance - 1) < cut[record]
        is_lost = np.select(
            [kind == _Loss.RARE, kind == _Loss.COMMON, kind == _Loss.NONE, kind == _Loss.ALL],
            [is_measured & is_rare, is_measured & ~is_rare, False, True],
            chance < _MOST_LOST * cut[record],
        )
        draws = rng.random(len(record))
        draws = np.where(by_moment[record], draws[moments(record, time)], draws)
        is_lost |= is_measured & (draws >= kept_share[record])
        return ~is_lost * np.where(time > STATIC, n_times[record], 1)

    return change


def _even_draws(strata: np.ndarray, n_each: int, rng: np.random.Generator) -> np.ndarray:
    """(n_each, records): numbers from 0 to 1 that fill their cube evenly within each stratum.

    With independent draws, a kind of damage would by chance fall on more or fewer events than its share, and a model
    would learn that as its risk.
    """
    sequence = qmc.Sobol(n_each, seed=rng).random_base2((len(strata) - 1).bit_length())
    order = np.lexsort((rng.random(len(strata)), strata))
    return sequence[np.argsort(order)].T
