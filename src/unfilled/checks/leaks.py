"""Statistics of one input beside the outcome, which show that the input gives the outcome away.

Each takes a value and a class for every sample. It asks for a pattern that is both nearly exact and far beyond
chance, since a strong predictor is no leak.
"""

import numpy as np
from scipy.special import gammaln
from scipy.stats import chi2_contingency, hypergeom

FEW_VALUES = 12
"""Numbers with no more different values than this may be a category's codes."""

_EXCEPTIONS = 0.03
"""The share of what chance would give, up to which a pattern counts as exact. Real copies have slips."""

_FEWEST_BY_CHANCE = 8
"""With fewer exceptions to be expected by chance, a nearly exact pattern proves nothing."""

_CHANCE = 1e-7

_SEED = 731_946_285
"""Of the shuffles. It is an unusual one, since data that was simulated from the same seed would follow them."""

_FEW_CLASSES = 4
"""Among more, such as diagnoses, one may well have a sign that is all its own."""


def is_filled_for_one_class(filled: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the samples at the positions `filled` are nearly all of one class, and are many of it."""
    n_all = np.bincount(classes)
    n_filled = np.bincount(classes[filled], minlength=len(n_all))
    own = int(n_filled.argmax())
    if n_all[own] == len(classes):
        return False
    share = n_filled[own] / n_all[own]
    share_of_others = (len(filled) - n_filled[own]) / (len(classes) - n_all[own])
    # A variable of a small, healthy subgroup is filled for the commoner class alone, and is sound.
    is_many = share >= (0.1 if n_all[own] < len(classes) / 2 else 0.5)
    is_exact = share_of_others <= 0.02 * share and n_filled[own] >= 0.95 * len(filled)
    if not (is_many and is_exact):
        return False
    return bool(hypergeom.sf(n_filled[own] - 1, len(classes), n_all[own], len(filled)) < _CHANCE)


def tells_the_class(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether samples with equal values have equal classes, almost without exception."""
    which = np.unique(values, return_inverse=True)[1]
    by_chance = _n_exceptions(which, np.random.default_rng(_SEED).permutation(classes))
    n_exceptions = _n_exceptions(which, classes)
    if by_chance >= _FEWEST_BY_CHANCE:
        return n_exceptions <= _EXCEPTIONS * by_chance
    # A class of a few samples proves it too, if they share their values and no other sample has those.
    counts = np.bincount(classes)
    log_n_orders = gammaln(len(classes) + 1) - gammaln(counts + 1).sum()
    log_n_exact = (which.max() + 1) * np.log(np.count_nonzero(counts))
    return bool(n_exceptions == 0 and log_n_exact - log_n_orders < np.log(_CHANCE))


def tells_one_class(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether the values tell who is in one of a few classes, as `died` does of home, hospice and death."""
    kinds = np.unique(classes)
    if not 2 < len(kinds) <= _FEW_CLASSES:
        return tells_the_class(values, classes)
    return any(tells_the_class(values, (classes == each).astype(int)) for each in kinds)


def _n_exceptions(which: np.ndarray, classes: np.ndarray) -> int:
    """How many samples lack the commonest class of their value."""
    pairs, counts = np.unique(which * (classes.max() + 1) + classes, return_counts=True)
    most = np.zeros(which.max() + 1, dtype=np.int64)
    np.maximum.at(most, pairs // (classes.max() + 1), counts)
    return len(classes) - int(most.sum())


def separates(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether each class lies together in the order of the values, almost without exception."""
    counts = np.bincount(classes)
    by_chance = len(classes) - (counts**2).sum() / len(classes)
    # Ties are shuffled, or a constant column would inherit the order of a sorted file.
    order = np.lexsort((np.random.default_rng(_SEED).random(len(values)), values))
    excess = np.count_nonzero(np.diff(classes[order])) - (np.count_nonzero(counts) - 1)
    return bool(by_chance >= _FEWEST_BY_CHANCE and excess <= _EXCEPTIONS * by_chance)


def has_a_constant_class(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether all of one class have one value, as when survivors have 0 days to their death."""
    own = (values[classes == each] for each in np.unique(classes))
    return any(len(each) >= 10 and np.mean(each == np.median(each)) >= 1 - _EXCEPTIONS for each in own)


def varies_in_one_class(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether one value stands for a gap: nearly all of one class have others, and no other sample has."""
    distinct, counts = np.unique(values, return_counts=True)
    filled = np.flatnonzero(values != distinct[counts.argmax()])
    if len(distinct) < 3 or not is_filled_for_one_class(filled, classes):
        return False
    # A sign that only the ill have, such as albumin in the urine, is sound. But many of the ill lack it.
    n_filled = np.bincount(classes[filled], minlength=classes.max() + 1)
    return bool((n_filled > 0.8 * np.bincount(classes)).any())


def is_cut_from(values: np.ndarray, quantities: np.ndarray) -> bool:
    """Whether a few values are bands of the quantities, or a copy of a few.

    A strong predictor can separate the quantities too, but only where they are sparse.
    """
    levels, which = np.unique(quantities, return_inverse=True)
    if len(levels) <= FEW_VALUES:
        return tells_the_class(values, which)
    order = np.lexsort((values, quantities))
    cuts = np.flatnonzero(np.diff(values[order]))
    if len(cuts) >= len(np.unique(values)):
        return False
    cuts = cuts[(cuts >= 9) & (cuts < len(values) - 10)]
    return bool((quantities[order][cuts + 5] - quantities[order][cuts - 4] < 0.4 * quantities.std()).any())


def is_scattered(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether neighbouring values differ in class about as often as any two, as ids do and measurements do not."""
    own = classes[np.unique(values, return_index=True)[1]]
    by_chance = len(own) - (np.bincount(own) ** 2).sum() / len(own)
    return bool(np.count_nonzero(np.diff(own)) > by_chance / 2)


def is_in_the_order_of(values: np.ndarray, quantities: np.ndarray) -> bool:
    """Whether the values only rise, or only fall, with the quantities: a copy in another unit or scale."""
    if min(len(np.unique(values)), len(np.unique(quantities))) <= FEW_VALUES or len(values) < 30:
        return False
    for signed in (values, -values):
        steps = np.diff(signed[np.lexsort((signed, quantities))])
        if (steps < 0).sum() <= _EXCEPTIONS / 3 * len(np.unique(quantities)):
            return True
    return False


def differs_by_class(flags: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a yes-or-no trait is clearly commoner in some class than in the rest."""
    classes = np.unique(classes, return_inverse=True)[1]
    n_all = np.bincount(classes)
    n_flagged = np.bincount(classes, flags)
    if len(n_all) < 2 or not 0 < flags.sum() < len(flags):
        return False
    difference = np.abs(n_flagged / n_all - (flags.sum() - n_flagged) / (len(flags) - n_all))
    is_large = (difference[n_all >= 10] >= 0.1).any()
    return bool(is_large and chi2_contingency([n_flagged, n_all - n_flagged]).pvalue < 1e-3)
