"""What a network is fed, and running and restoring a fitted one."""

import copy
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from unfilled.data.cohort.samples import CohortData
from unfilled.features.sequences.tokens import Tokens
from unfilled.fitting.run import History, Run
from unfilled.nn.cores import one_thread
from unfilled.nn.heads import Standardise
from unfilled.nn.layers import Batch
from unfilled.threads import side_by_side
from unfilled.training.devices import choose_device, on_device
from unfilled.training.resident import Resident

_PREDICTED_AT_ONCE = 256
_STANDARDISED_ON = 512
"""How many training samples set the head's standardisation."""


class Inputs(Protocol):
    """Samples in the form that one network takes."""

    def __len__(self) -> int: ...

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        """The arrays of the samples at these positions, with a share `hide` of their cells hidden by `rng`."""


class Preparation(Protocol):
    """The fitted way from a cohort to `Inputs`."""

    light: ClassVar[bool]
    """Whether its inputs are so small that a network's work on them hardly counts."""

    def transform(self, cohort: CohortData) -> Inputs:
        """The inputs of each sample, which must not depend on the other samples."""

    def state(self) -> dict[str, Any]:
        """What was fitted, as JSON values and arrays."""


@dataclass(frozen=True, eq=False)
class OnDemand:
    """Inputs that are made from the store a batch at a time, so that overlapping windows take no memory."""

    preparation: Preparation
    cohort: CohortData

    def __len__(self) -> int:
        return len(self.cohort)

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        return self.preparation.transform(self.cohort[samples]).batch(np.arange(len(samples)), hide, rng)


def feeder(inputs: Inputs, device: str) -> Callable[[np.ndarray, float, np.random.Generator], Batch]:
    """A function that makes training batches, as `Inputs.batch` does but on the device, where tokens stay."""
    if isinstance(inputs, Tokens) and device.startswith("cuda"):
        arrays = {"bin": inputs.bin, "row": inputs.row, "value": inputs.value}
        return Resident(inputs.offsets, arrays, inputs.row == inputs.count_row, device).batch
    return lambda samples, hide, rng: on_device(inputs.batch(samples, hide, rng), device)


def run_on(
    function: Callable[[dict[str, Tensor]], Tensor],
    inputs: Inputs,
    device: str,
    samples: np.ndarray | None = None,
) -> Tensor:
    """`function` of the samples, or of them all, a batch at a time and without gradients."""
    samples = np.arange(len(inputs)) if samples is None else samples
    parts = np.split(samples, range(_PREDICTED_AT_ONCE, len(samples), _PREDICTED_AT_ONCE))

    def result(part: np.ndarray) -> Tensor:
        with one_thread(), torch.no_grad():
            return function(on_device(inputs.batch(part), device))

    return torch.cat(side_by_side(result, parts) if device.startswith("cpu") else list(map(result, parts)))


def standardiser(
    inputs: Inputs, run: Run, hide: float, samples: np.ndarray | None = None
) -> Callable[[nn.Module, nn.Module], None]:
    """A function that fits a `Standardise` to what an encoder gives for one fixed draw of the samples.

    It does nothing for a network that has another module in that place.
    """
    order = run.rng.permutation(len(inputs) if samples is None else samples)
    # A small set is repeated, so that the chance of which cells are hidden averages out.
    typical = np.resize(order, _STANDARDISED_ON) if hide else order[:_STANDARDISED_ON]
    batch = on_device(inputs.batch(typical, hide, run.rng), run.device)

    def fit(standardise: nn.Module, encoder: nn.Module) -> None:
        if isinstance(standardise, Standardise):
            standardise.fit(encoder(batch))

    return fit


@dataclass
class FittedNetwork:
    """A trained network. It rests on the CPU, so it pickles and saves alike wherever it was trained."""

    preparation: Preparation
    network: nn.Module
    history: History

    def outputs(self, cohort: CohortData, device: str) -> np.ndarray:
        return self._run("forward", cohort, device)

    def embed(self, cohort: CohortData, device: str) -> np.ndarray:
        return self._run("embed", cohort, device)

    def _run(self, method: str, cohort: CohortData, device: str) -> np.ndarray:
        device = choose_device(device)
        is_cpu = device.startswith("cpu")
        # Where it costs little, double precision keeps a sample's result from rounding with its batch.
        dtype = torch.float64 if self.preparation.light and is_cpu else torch.float32
        as_it_rests = dtype == torch.float32 and is_cpu
        network = self.network if as_it_rests else copy.deepcopy(self.network).to(device, dtype)

        def function(batch: dict[str, Tensor]) -> Tensor:
            return getattr(network, method)(
                {k: x.to(dtype) if x.is_floating_point() else x for k, x in batch.items()}
            )

        with one_thread():
            return run_on(function, self.preparation.transform(cohort), device).cpu().numpy()

    def state(self) -> dict[str, Any]:
        weights = {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}
        return {"preparation": self.preparation.state(), "weights": weights, "history": asdict(self.history)}


def restored(
    state: dict[str, Any], preparation: Preparation, build: Callable[[], nn.Module]
) -> FittedNetwork:
    """The network that `build` makes, with the weights in `state`."""
    # On the meta device a network takes no memory and no random numbers, whatever sizes the file declares.
    with torch.device("meta"):
        network = build()
    weights = {name: torch.tensor(array, dtype=torch.float32) for name, array in state["weights"].items()}
    network.load_state_dict(weights, assign=True)
    return FittedNetwork(preparation, network.eval(), History(**state["history"]))
