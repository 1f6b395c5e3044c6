"""Fitting, running and restoring any network. A subclass says what goes in and which network it is."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from unfilled.data.cohort import Cohort
from unfilled.models import rules
from unfilled.models.base import Model, Problem, View
from unfilled.models.tasks import Task
from unfilled.nn.heads import Predictor, Standardise
from unfilled.training.devices import on_device, seeded
from unfilled.training.schedule import Schedule
from unfilled.training.trainer import History, Run, Trainer

_PREDICTED_AT_ONCE = 256
_TRANSFORMED_AT_ONCE = 4096
_SETTLED_ON = 512
"""How many training samples set the head's standardisation."""


class Inputs(Protocol):
    """Samples in the form that one network takes."""

    def __len__(self) -> int: ...

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]: ...


class Preparation(Protocol):
    """The fitted way from a cohort to `Inputs`."""

    light: ClassVar[bool]
    """Whether its inputs are so small that a network's work on them hardly counts."""

    def transform(self, cohort: Cohort) -> Inputs: ...

    def state(self) -> dict[str, Any]: ...


def run_on(
    function: Callable[[dict[str, Tensor]], Tensor],
    inputs: Inputs,
    device: torch.device,
    samples: np.ndarray | None = None,
) -> Tensor:
    """`function` of the samples, or of them all, a batch at a time and without gradients."""
    samples = np.arange(len(inputs)) if samples is None else samples
    parts = np.split(samples, range(_PREDICTED_AT_ONCE, len(samples), _PREDICTED_AT_ONCE))
    with torch.no_grad():
        return torch.cat([function(on_device(inputs.batch(part), device)) for part in parts])


def settler(inputs: Inputs, run: Run, hide: float) -> Callable[[Standardise, nn.Module], None]:
    """Sets a standardisation from what an encoder gives for some fixed training samples."""
    order = run.rng.permutation(len(inputs))
    # A small set is repeated, so that the chance of which cells are hidden averages out.
    typical = np.resize(order, _SETTLED_ON) if hide else order[:_SETTLED_ON]
    batch = on_device(inputs.batch(typical, hide, run.rng), run.device)
    return lambda standardise, encoder: standardise.settle(encoder(batch))


@dataclass
class FittedNetwork:
    """The network rests on the CPU, so it pickles and saves alike wherever it was trained."""

    preparation: Preparation
    network: nn.Module
    history: History

    def outputs(self, cohort: Cohort, device: torch.device) -> np.ndarray:
        return self._run("forward", cohort, device)

    def embed(self, cohort: Cohort, device: torch.device) -> np.ndarray:
        return self._run("embed", cohort, device)

    def _run(self, method: str, cohort: Cohort, device: torch.device) -> np.ndarray:
        # Where it costs little, double precision keeps a sample's result from rounding with its batch.
        dtype = torch.float64 if self.preparation.light and device.type == "cpu" else torch.float32
        network = copy.deepcopy(self.network).to(device, dtype)

        def function(batch: dict[str, Tensor]) -> Tensor:
            return getattr(network, method)(
                {k: x.to(dtype) if x.is_floating_point() else x for k, x in batch.items()}
            )

        blocks = (cohort[i : i + _TRANSFORMED_AT_ONCE] for i in range(0, len(cohort), _TRANSFORMED_AT_ONCE))
        return torch.cat(
            [run_on(function, self.preparation.transform(b), device).cpu() for b in blocks]
        ).numpy()

    def state(self) -> dict[str, Any]:
        weights = {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}
        return {"preparation": self.preparation.state(), "weights": weights, "history": asdict(self.history)}


class NetworkModel(Model):
    learning_rate: float
    weight_decay: float
    batch_size: int | None
    hide: float
    focal_gamma: float

    _settles_hidden: ClassVar[bool] = False
    """Whether the head is standardised as in training, with cells hidden. A sum needs that; a mean does not."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "learning_rate": rules.POSITIVE,
        "weight_decay": rules.NOT_NEGATIVE,
        "batch_size": rules.COUNT.or_none(),
        "hide": rules.SHARE,
        "focal_gamma": rules.NOT_NEGATIVE,
    }

    @abstractmethod
    def _prepare(self, cohort: Cohort, view: View, step: Any) -> tuple[Any, Inputs]:
        """A `Preparation` fitted on `cohort`, and that cohort's inputs."""

    @abstractmethod
    def _restore_preparation(self, state: dict[str, Any], view: View) -> Preparation: ...

    @abstractmethod
    def _predictor(self, preparation: Any, d_out: int) -> Predictor: ...

    @abstractmethod
    def _schedule(self, n_samples: int) -> Schedule: ...

    def _fit(self, problem: Problem, run: Run) -> FittedNetwork:
        with seeded(run.rng, run.device):
            preparation, trainer = self._trainer(problem, run)
            history = trainer.fit()
        return FittedNetwork(preparation, trainer.network.cpu(), history)

    def _trainer(self, problem: Problem, run: Run) -> tuple[Preparation, Trainer[Predictor]]:
        task, device = problem.task, run.device
        preparation, inputs = self._prepare(problem.train, problem.view, problem.step)
        held_out = preparation.transform(problem.validation) if len(problem.validation) else None
        targets = torch.from_numpy(problem.targets).to(device)
        settle = settler(inputs, run, self.hide if self._settles_hidden else 0.0)

        def loss(network: Predictor, samples: np.ndarray) -> Tensor:
            outputs = network(on_device(inputs.batch(samples, self.hide, run.rng), device))
            return task.loss(outputs, targets[samples], focus=self.focal_gamma)

        def validate(network: Predictor) -> float | None:
            settle(network.standardise, network.encoder)
            if held_out is None:
                return None
            return task.held_out_loss(
                run_on(network, held_out, device).cpu().numpy(), problem.validation_targets
            )

        network = self._predictor(preparation, task.d_out).to(device)
        schedule = self._schedule(len(inputs))
        return preparation, Trainer(
            network, n_samples=len(inputs), loss=loss, validate=validate, schedule=schedule, run=run
        )

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> FittedNetwork:
        preparation = self._restore_preparation(state["preparation"], view)
        return restored(state, preparation, lambda: self._predictor(preparation, task.d_out))


def restored(
    state: dict[str, Any], preparation: Preparation, build: Callable[[], nn.Module]
) -> FittedNetwork:
    # On the meta device a network takes no memory and no random numbers, whatever sizes the file declares.
    with torch.device("meta"):
        network = build()
    weights = {name: torch.tensor(array, dtype=torch.float32) for name, array in state["weights"].items()}
    network.load_state_dict(weights, assign=True)
    return FittedNetwork(preparation, network.eval(), History(**state["history"]))
