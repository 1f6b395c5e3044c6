"""The name under which a fit is kept: a hash of its settings and its data. Stored work is found by it."""

from typing import Any

import numpy as np
from sklearn.base import clone

from unfilled.data.cohort.saving import hashed
from unfilled.errors import InputError, kw
from unfilled.models import registry
from unfilled.models.base import as_json

NO_BEARING = ("verbose", "n_jobs", "device", "checkpoint", "horizon")
RECIPE = 2
"""Keys leave out defaults, so this number stands for them. It rises with each release that changes how fits go."""


def check_repeatable(seed: Any, keyword: str) -> None:
    """Refuse a seed that is no number for work that `keyword` keeps, since a generator's state is not in the key."""
    if not isinstance(seed, int | np.integer):
        raise InputError(
            f"{kw(keyword)} needs fits that can be repeated. Give {kw.random_state} a whole number."
        )


def fit_key(estimator: Any, data: str, *more: Any) -> str:
    """The name of the estimator's fit on the data with this hash."""
    settings = clone(estimator).set_params(model=registry.resolve(estimator.model))
    if not isinstance(settings.random_state, int | np.integer):
        settings.random_state = None
    name, changed = as_json(settings)
    bearing = {argument: value for argument, value in changed.items() if argument not in NO_BEARING}
    return hashed([[name, bearing], data, *more])
