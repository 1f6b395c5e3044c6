"""From a model file, or the settings of a checkpoint, of an earlier format to today's."""

from collections.abc import Callable
from typing import Any

from sklearn.base import clone

from unfilled.data.cells import roles
from unfilled.data.cells.column_names import names_censoring
from unfilled.models.base import BaggedModel, Model
from unfilled.models.ensemble import Ensemble
from unfilled.models.linear import Linear
from unfilled.models.mixture import Mixture

State = dict[str, Any]

MIXTURE_OF_FORMAT_1 = Mixture(n_steps=5, floor=0.1, weight=1.0)
"""How a `Clusterer` corrected its start when a checkpoint of format 1 was begun."""


def _from_format_1(state: State) -> None:
    """Format 2 adds the norms of the training samples and the sketches of them, which cannot be made up."""
    training = state["training"]
    state["profile"] |= {
        "n_samples": min(training.get("n_drawn", training["n_samples"]), 2_000),
        "norms": None,
    }
    state["layout"]["roles"] = roles.from_format_1(state["layout"]["roles"], state["window"]["clock"])


def _from_format_2(state: State) -> None:
    """Format 3 adds damaged copies and a blend's gate, the outputs for an empty sample, and members' own variables."""
    state["empty"] = None
    members = state["fitted"].get("members", ())
    for member in members:
        member.update(vocabulary=None, damaged_weight=member["weight"])
    if members:
        state["fitted"]["gate"] = None
    for model in (state["model"], *(member["model"] for member in members)):
        if model["name"] in ("auto", "boosting"):
            model["settings"]["damaged_copies"] = 0


def _from_format_3(state: State) -> None:
    """Format 4 adds competing events, ordered classes and weights. A model ranks, and reads `y`, as it did."""
    if (own := state.get("hazards")) is None:
        return
    event = {"cause": "", "hazards": own["baseline"]} | {
        key: own[key] for key in ("cuts", "knots", "n_events")
    }
    state["hazards"] = {"baselines": [event], "step": own["step"], "usual": own["cuts"].ravel()[-1]}
    if (target := state["training"]["target"]) is not None:
        if "date" in (state["window"]["clock"] or ""):
            target["origin"] = "end"
        if names_censoring(target["event"]) and target.get("event_value") is None:
            target["event_value"] = 1


def _from_format_4(state: State) -> None:
    """Format 5 adds additive models, the verdict on the sample size, and a regressor's held-out residuals."""
    state["residuals"] = None


def _from_format_5(state: State) -> None:
    """Format 6 adds titles, families of codes, patterns and the shares of levels. A `*` in a name stood for itself."""
    state["profile"]["levels"] = [[] for _ in state["profile"]["share"]]
    own = state["layout"]["roles"]
    written = [
        *(own.get("include") or ()),
        *own.get("exclude", ()),
        *(row[0] for row in own.get("codes", ())),
    ]
    own["literal"] = [name for name in written if "*" in name]


def _from_format_6(state: State) -> None:
    """Format 7 hashes only the end of a long window under `every=`."""
    state["hashed_length"] = None


_STEPS: list[Callable[[State], None]] = [
    _from_format_1,
    _from_format_2,
    _from_format_3,
    _from_format_4,
    _from_format_5,
    _from_format_6,
]
"""Each takes the state of one format to the next, in place."""


def migrated(state: State) -> State:
    for step in _STEPS[state["format_version"] - 1 :]:
        step(state)
    return state


def settings_of_format_1(model: Model, on_events: bool) -> Model:
    """The settings that `model` stood for when a checkpoint of format 1 was begun."""
    if isinstance(model, Ensemble) and model.members is None:
        model = clone(model).set_params(
            members=[Linear(bend=0.5), "boosting", "setgru" if on_events else "anynet"]
        )
    return clone(model).set_params(damaged_copies=0) if isinstance(model, BaggedModel) else model
