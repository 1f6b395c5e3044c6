"""How much each sample counts: by the user's `sample_weight`, and for those that `with_outcome` left out."""

from typing import Any, NamedTuple

import numpy as np

from unfilled.data.cohort.outcomes import numbers_in
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.upcoming import censoring_weights
from unfilled.errors import InputError, counted, kw, quoted
from unfilled.tasks.outcome import Outcome

_MOST_ON_AVERAGE = 4.0


class Weighting(NamedTuple):
    """Where some weights came from."""

    is_given: bool = False
    column: str | None = None
    for_censoring: bool = False

    @property
    def words(self) -> str:
        """What can follow "weighted"; empty if they are not."""
        given = f"by {quoted(self.column)}" if self.column else "as given"
        return ", and ".join(
            [given] * self.is_given + ["for those not followed long enough"] * self.for_censoring
        )


def weight_column(X: Any, sample_weight: Any) -> str | None:
    """The column of `X` that `sample_weight` names or is a copy of, which is then no input."""
    if isinstance(sample_weight, str):
        return sample_weight or None
    name = getattr(sample_weight, "name", None)
    is_own = (
        isinstance(name, str) and name in getattr(X, "columns", ()) and np.array_equal(X[name], sample_weight)
    )
    return name if is_own else None


def weights_of(
    cohort: CohortData, kept: np.ndarray, outcome: Outcome, given: Any
) -> tuple[np.ndarray, Weighting]:
    """The weights of the `kept` samples. `given` is an array for the whole cohort, an outcome's name, or nothing."""
    column = given if isinstance(given, str) and given else None
    is_given = column is not None or not (given is None or isinstance(given, str))
    weights = _given(cohort, given) if is_given else np.ones(len(cohort))
    if len(wrong := kept[~((weights[kept] >= 0) & np.isfinite(weights[kept]))]):
        raise InputError(
            f"{kw.sample_weight} is {'empty' if np.isnan(weights[wrong[0]]) else f'{weights[wrong[0]]:g}'} for "
            f"{quoted(cohort.ids[wrong[0]])} ({counted(len(wrong), 'sample')} in all). Give each a number from 0."
        )
    if not weights[kept].any():
        raise InputError(f"{kw.sample_weight} is zero for every sample. Give some a weight above zero.")

    def of_base(base: CohortData) -> np.ndarray:
        """An array has no weights for samples that were left out before, and then none counts for censoring."""
        if column is None and not np.array_equal(base.rows, cohort.rows):
            return np.ones(len(base))
        return np.nan_to_num(weights if column is None else _given(base, column), posinf=0).clip(0)

    rule = outcome.rule_in(cohort)
    inverse = None if rule is None else censoring_weights(cohort, rule, of_base)
    weighting = Weighting(is_given, column, inverse is not None)
    return weights[kept] * (1 if inverse is None else inverse[kept]), weighting


def _given(cohort: CohortData, given: Any) -> np.ndarray:
    if isinstance(given, str):
        return numbers_in(cohort.outcome(given), cohort, "Weights must be numbers.").astype(np.float64)
    try:
        weights = np.array(np.asarray(given), dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            f"{kw.sample_weight} must be numbers, or the name of a column that holds them."
        ) from None
    if weights.shape not in ((len(cohort),), ()):
        raise InputError(
            f"{kw.sample_weight} has shape {weights.shape} for {counted(len(cohort), 'sample')}. Pass one for each."
        )
    return np.broadcast_to(weights, len(cohort))


def as_counts(weights: np.ndarray) -> np.ndarray:
    """The weights as a fit takes them, where each counts as so many samples beside penalties and priors.

    Shares of 1, or a survey's thousands, say nothing of how much data there is. So a mean below 1 or above 4 is
    scaled to that.
    """
    return weights * (np.clip(weights.mean(), 1, _MOST_ON_AVERAGE) / weights.mean())
