"""From the state in a model file of an earlier format to that of today's."""

from collections.abc import Callable
from typing import Any

from unfilled.data.cells import roles

State = dict[str, Any]


def _from_format_1(state: State) -> None:
    """Format 2 adds the norms of the training samples and the sketches of them, which cannot be made up."""
    training = state["training"]
    state["profile"] |= {
        "n_samples": min(training.get("n_drawn", training["n_samples"]), 2_000),
        "norms": None,
    }
    state["layout"]["roles"] = roles.from_format_1(state["layout"]["roles"], state["window"]["clock"])


_STEPS: list[Callable[[State], None]] = [_from_format_1]
"""Each takes the state of one format to the next, in place."""


def migrated(state: State) -> State:
    for step in _STEPS[state["format_version"] - 1 :]:
        step(state)
    return state
