"""Fitting, running and restoring any network. A subclass says what goes in and which network it is."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from unfilled.data.cohort import Cohort
from unfilled.data.splits import Split, spaced
from unfilled.models import rules
from unfilled.models.base import Model, Problem, Validated, View, blocks
from unfilled.models.tasks import Task
from unfilled.nn.heads import Bag, Predictor, Standardise
from unfilled.training.devices import on_device, seeded
from unfilled.training.repeats import while_time_lasts
from unfilled.training.schedule import Schedule
from unfilled.training.trainer import History, Run, Trainer

_PREDICTED_AT_ONCE = 256
_FEW = 2_000
"""Up to this many samples, one fold is too small to stop by, so all folds stop by their pooled loss."""
_PER_STAY = 2
_PREPARED_ON = 10_000
"""Of overlapping windows, this many settle the bins and the scaling."""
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


@dataclass(frozen=True, eq=False)
class OnDemand:
    """Inputs that are made from the store a batch at a time, so that overlapping windows take no memory."""

    preparation: Preparation
    cohort: Cohort

    def __len__(self) -> int:
        return len(self.cohort)

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        return self.preparation.transform(self.cohort[samples]).batch(np.arange(len(samples)), hide, rng)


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


def _n_in_epoch(cohort: Cohort) -> int:
    """Under `every=`, an epoch is a fresh draw of a few samples for each stay, and so is a check."""
    if cohort._stay is None:
        return len(cohort)
    return min(len(cohort), max(_PER_STAY * len(np.unique(cohort._stay)), _FEW))


def settler(
    inputs: Inputs, run: Run, hide: float, samples: np.ndarray | None = None
) -> Callable[[Standardise, nn.Module], None]:
    """Sets a standardisation from what an encoder gives for some fixed ones of the training samples."""
    order = run.rng.permutation(len(inputs) if samples is None else samples)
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
        as_it_rests = dtype == torch.float32 and device.type == "cpu"
        network = self.network if as_it_rests else copy.deepcopy(self.network).to(device, dtype)

        def function(batch: dict[str, Tensor]) -> Tensor:
            return getattr(network, method)(
                {k: x.to(dtype) if x.is_floating_point() else x for k, x in batch.items()}
            )

        parts = [run_on(function, self.preparation.transform(b), device).cpu() for b in blocks(cohort)]
        return torch.cat(parts).numpy()

    def state(self) -> dict[str, Any]:
        weights = {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}
        return {"preparation": self.preparation.state(), "weights": weights, "history": asdict(self.history)}


class NetworkModel(Model):
    learning_rate: float
    weight_decay: float
    batch_size: int | None
    hide: float
    focal_gamma: float

    _takes_rows: ClassVar[bool] = False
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

    def _loss(self, network: Predictor, batch: dict[str, Tensor], targets: Tensor, task: Task) -> Tensor:
        return task.loss(network(batch), targets, focus=self.focal_gamma)

    def _pretrain(self, encoder: Any, inputs: Inputs, samples: np.ndarray, run: Run) -> None:
        """Train the encoder on these samples without their outcomes, before it is trained with them."""

    def _criterion(self, task: Task) -> Callable[[np.ndarray, np.ndarray], float]:
        """For one training run: what it stops by, from held-out outputs and targets. Lower is better."""
        return task.held_out_loss

    def _inputs(self, problem: Problem) -> tuple[Any, Inputs, Inputs]:
        """A fitted `Preparation`, and the inputs to train and to validate on."""
        train, validation = problem.train, problem.validation
        fitted_on = train if self._takes_rows else train._spaced(_PREPARED_ON)
        preparation, inputs = self._prepare(fitted_on, problem.view, problem.step)
        if train._stay is not None and not self._takes_rows:
            return preparation, OnDemand(preparation, train), OnDemand(preparation, validation)
        return preparation, inputs, inputs if validation is train else preparation.transform(validation)

    def _fit(self, problem: Problem, run: Run) -> Validated:
        preparation, inputs, held_out = self._inputs(problem)
        together = problem.validation is problem.train and len(problem.splits) > 1 and len(inputs) <= _FEW

        def fits() -> Iterator[Trainer[Predictor]]:
            for number, split in enumerate(problem.splits, 1):
                title = f"{run.title}, fold {number} of {len(problem.splits)}"
                own = replace(run, title=title) if len(problem.splits) > 1 else run
                with seeded(run.rng, run.device):
                    trainer = self._trainer(problem, preparation, inputs, held_out, split, own, together)
                    trainer.fit()
                yield trainer

        def outputs(check: int) -> np.ndarray:
            """Leaves each network as it was at that check."""
            for trainer in trainers:
                trainer.rewind(trainer.checks[min(check, len(trainer.checks) - 1)])
            return problem.held_out(
                run_on(trainer.network, held_out, run.device, split.held).cpu().numpy()
                for trainer, split in zip(trainers, problem.splits, strict=False)
                if len(split.held)
            )

        trainers = while_time_lasts(fits(), run.deadline)
        if len(trainers) < len(problem.splits):
            run.cuts.add("folds")
        checks = range(len(trainers[0].checks))
        best = outputs(min(checks, key=lambda check: problem.loss_of(outputs(check))) if together else 0)
        networks, histories = [each.network.cpu() for each in trainers], [each.history for each in trainers]
        fitted = FittedNetwork(
            preparation, Bag(networks).eval() if networks[1:] else networks[0], histories[0]
        )
        return Validated(fitted, best, histories)

    def _trainer(
        self,
        problem: Problem,
        preparation: Any,
        inputs: Inputs,
        held_out: Inputs,
        split: Split,
        run: Run,
        keep_checks: bool = False,
    ) -> Trainer[Predictor]:
        task, device, criterion = problem.task, run.device, self._criterion(problem.task)
        targets = torch.from_numpy(problem.targets)
        targets = (targets.float() if targets.is_floating_point() else targets).to(device)
        n_samples, checked = _n_in_epoch(problem.train[split.train]), split.held
        checked = checked[spaced(len(checked), _n_in_epoch(problem.validation[checked]))]
        settle = settler(inputs, run, self.hide if self._settles_hidden else 0.0, split.train)

        def loss(network: Predictor, positions: np.ndarray) -> Tensor:
            samples = (
                split.train[positions]
                if n_samples == len(split.train)
                else run.rng.choice(split.train, len(positions))
            )
            batch = on_device(inputs.batch(samples, self.hide, run.rng), device)
            return self._loss(network, batch, targets[samples], task)

        def validate(network: Predictor) -> float | None:
            if isinstance(network.standardise, Standardise):
                settle(network.standardise, network.encoder)
            if keep_checks or not len(split.held):
                return None
            outputs = run_on(network, held_out, device, checked).cpu().numpy()
            return criterion(outputs, problem.validation_targets[checked])

        network = self._predictor(preparation, task.d_out).to(device)
        self._pretrain(network.encoder, inputs, split.train[spaced(len(split.train), n_samples)], run)
        schedule = self._schedule(n_samples)
        return Trainer(
            network,
            n_samples=n_samples,
            loss=loss,
            validate=validate,
            schedule=schedule,
            run=run,
            keep_checks=keep_checks,
        )

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> FittedNetwork:
        preparation = self._restore_preparation(state["preparation"], view)

        def build() -> nn.Module:
            n_bagged = Bag.size_of(state["weights"])
            networks = [self._predictor(preparation, task.d_out) for _ in range(n_bagged or 1)]
            return Bag(networks) if n_bagged else networks[0]

        return restored(state, preparation, build)


def restored(
    state: dict[str, Any], preparation: Preparation, build: Callable[[], nn.Module]
) -> FittedNetwork:
    # On the meta device a network takes no memory and no random numbers, whatever sizes the file declares.
    with torch.device("meta"):
        network = build()
    weights = {name: torch.tensor(array, dtype=torch.float32) for name, array in state["weights"].items()}
    network.load_state_dict(weights, assign=True)
    return FittedNetwork(preparation, network.eval(), History(**state["history"]))
