"""Fitting any network. A subclass says what goes in and which network it is."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import Split, spaced
from unfilled.features.view import View
from unfilled.fitting.plans import Piece, Plan, carried_out
from unfilled.fitting.run import History, Run
from unfilled.models.base import Model, Problem, Validated
from unfilled.models.networks.fitted import (
    FittedNetwork,
    Inputs,
    OnDemand,
    Preparation,
    feeder,
    restored,
    run_on,
    standardiser,
)
from unfilled.nn.cores import Work, mean_of_shards
from unfilled.nn.heads import Bag, Predictor
from unfilled.nn.layers import Batch
from unfilled.tasks.base import Targets, Task
from unfilled.threads import Once
from unfilled.training.devices import built, on_torch
from unfilled.training.schedule import TrainingSchedule
from unfilled.training.trainer import Check, Trainer

_FEW = 2_000
"""Up to this many samples, one fold is too small to stop by, so all folds stop by their pooled loss."""
_PER_STAY = 2
_MOST_PREPARED = 20_000_000
_PREPARED_ON = 10_000
"""Of windows that overlap, or hold more observations than that, this many are used to fit the bins and the scaling.
Their inputs are then made a batch at a time."""


def _n_in_epoch(cohort: CohortData) -> int:
    """How many samples an epoch or a check takes: all, or under `every=` a fresh draw of a few for each stay."""
    if cohort.stay is None:
        return len(cohort)
    return min(len(cohort), max(_PER_STAY * len(np.unique(cohort.stay)), _FEW))


def _as_tensors(targets: Targets, device: str) -> Targets[Tensor]:
    tensors = map(torch.from_numpy, (targets.values, targets.weights))
    return Targets(*((x.float() if x.is_floating_point() else x).to(device) for x in tensors))


class NetworkModel(Model):
    """A model that is trained by gradient steps. A subclass gives the settings below their defaults."""

    learning_rate: float
    weight_decay: float
    batch_size: int | None
    hide: float
    focal_gamma: float

    _cost: ClassVar[int] = 5
    _shard_size: ClassVar[int | None] = None
    """How many samples of a batch one thread takes, if that is work enough. The head must then not standardise."""
    _standardises_hidden: ClassVar[bool] = False
    """Whether the head is standardised as in training, with cells hidden. A sum needs that; a mean does not."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "learning_rate": rules.POSITIVE,
        "weight_decay": rules.NOT_NEGATIVE,
        "batch_size": rules.COUNT.or_none(),
        "hide": rules.SHARE,
        "focal_gamma": rules.NOT_NEGATIVE,
    }

    @abstractmethod
    def _prepare(self, cohort: CohortData, view: View, step: Any) -> tuple[Any, Inputs]:
        """A `Preparation` fitted on `cohort`, and that cohort's inputs."""

    @abstractmethod
    def _restore_preparation(self, state: dict[str, Any], view: View) -> Preparation:
        """The preparation whose `state()` was `state`. Any error is reported as damage to the file."""

    @abstractmethod
    def _predictor(self, preparation: Any, d_out: int) -> Predictor:
        """A new network from a batch of the preparation's inputs to (samples, d_out).

        It is also built to take stored weights, so its attribute names are part of the model file.
        """

    @abstractmethod
    def _schedule(self, n_samples: int) -> TrainingSchedule:
        """How to train when an epoch has this many samples."""

    def _loss(self, network: Predictor, batch: Batch, targets: Targets[Tensor], task: Task) -> Tensor:
        """What one step minimises."""
        return task.loss(network(batch), targets, focus=self.focal_gamma)

    def _pretrain(self, encoder: Any, inputs: Inputs, samples: np.ndarray, run: Run) -> None:
        """Train the encoder on these samples without their outcomes, before it is trained with them."""

    def _criterion(self, task: Task, outputs: np.ndarray, targets: Targets, records: np.ndarray) -> float:
        """What training stops by; lower is better. It may keep two `records` from one check to the next."""
        return task.held_out_loss(outputs, targets)

    def _inputs(self, problem: Problem) -> tuple[Any, Inputs, Inputs]:
        """A fitted `Preparation`, and the inputs to train and to validate on."""
        train = problem.train.cohort
        validation = problem.validation.cohort
        is_large = not self._takes_rows and (
            train.stay is not None or problem.view.window.runs(train)[1].sum() > _MOST_PREPARED
        )
        fitted_on = train[spaced(len(train), _PREPARED_ON)] if is_large else train
        preparation, inputs = self._prepare(fitted_on, problem.view, problem.step)
        if is_large:
            return preparation, OnDemand(preparation, train), OnDemand(preparation, validation)
        return preparation, inputs, inputs if problem.has_folds else preparation.transform(validation)

    def _fit(self, problem: Problem, run: Run) -> Validated:
        return carried_out([self._plan(problem, run)], problem, run)[0]

    def _plan(self, problem: Problem, run: Run) -> Plan:
        """A piece for each fold. Each has its own seed, so it is the same wherever and whenever it is trained."""
        n_folds = len(problem.splits)
        runs = [run]
        if n_folds > 1:
            runs = [
                replace(run.of(f"fold {number}"), rng=rng, title=f"{run.title}, fold {number} of {n_folds}")
                for number, rng in enumerate(run.rng.spawn(n_folds), 1)
            ]
        are_folds = n_folds > 1 and not np.array_equal(problem.splits[0].held, problem.splits[1].held)
        folds = _Folds(self, together=are_folds and len(problem.train) <= _FEW)
        pieces = [Piece(partial(folds.fit, at), own) for at, own in enumerate(runs)]
        return Plan(pieces, partial(folds.joined, problem, run))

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
        task, device, records = problem.task, run.device, torch.zeros(2, dtype=torch.float64)
        targets = _as_tensors(problem.train.targets, device)
        n_samples = _n_in_epoch(problem.train.cohort[split.train])
        checked = split.held[problem.validation.targets.weights[split.held] > 0]
        checked = checked[spaced(len(checked), _n_in_epoch(problem.validation.cohort[checked]))]
        fit_scale = standardiser(inputs, run, self.hide if self._standardises_hidden else 0.0, split.train)
        feed = feeder(inputs, device)

        def loss(network: Predictor, positions: np.ndarray) -> Tensor:
            is_whole = n_samples == len(split.train)
            samples = split.train[positions] if is_whole else run.rng.choice(split.train, len(positions))

            def loss_of(own: np.ndarray) -> Work:
                return partial(self._loss, network, feed(own, self.hide, run.rng), targets[own], task)

            return mean_of_shards(loss_of, samples, self._shard_size, network)

        def validate(network: Predictor) -> float | None:
            fit_scale(network.standardise, network.encoder)
            if keep_checks or not len(split.held):
                return None
            outputs = run_on(network, held_out, device, checked).cpu().numpy()
            return self._criterion(task, outputs, problem.validation.targets[checked], records.numpy())

        network = built(lambda: self._predictor(preparation, task.d_out), device)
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
            carried={"records": records},
        )

    def _restore(self, state: dict[str, Any], view: View, task: Task) -> FittedNetwork:
        preparation = self._restore_preparation(state["preparation"], view)

        def build() -> nn.Module:
            n_bagged = Bag.size_of(state["weights"])
            networks = [self._predictor(preparation, task.d_out) for _ in range(n_bagged or 1)]
            return Bag(networks) if n_bagged else networks[0]

        return restored(state, preparation, build)


class _Fold(NamedTuple):
    preparation: Preparation
    network: Predictor
    history: History
    checks: list[Check]
    outputs: list[np.ndarray]
    """For the samples that it held out, at each check."""


@dataclass(eq=False)
class _Folds:
    model: NetworkModel
    together: bool
    """Whether all stop at one check, by their pooled loss."""
    _prepared: Once[tuple[Any, Inputs, Inputs]] = field(default_factory=Once)

    def fit(self, at: int, problem: Problem, run: Run) -> _Fold:
        prepared = self._prepared.get(lambda: self.model._inputs(problem))
        (preparation, _, held_out) = prepared
        split = problem.splits[at]
        outputs = []
        with on_torch(run) as run:
            trainer = self.model._trainer(problem, *prepared, split, run, self.together)
            network = trainer.network
            history = trainer.fit()
            for check in trainer.checks if len(split.held) else ():
                check.rewind(network, history)
                outputs.append(run_on(network, held_out, run.device, split.held).cpu().numpy())
        checks = [
            c._replace(weights={name: x.cpu() for name, x in c.weights.items()}) for c in trainer.checks
        ]
        return _Fold(preparation, network.cpu(), history, checks, outputs)

    def joined(self, problem: Problem, run: Run, folds: list[_Fold]) -> Validated:
        def outputs(check: int) -> np.ndarray:
            return problem.held_out(fold.outputs[: check + 1][-1] for fold in folds if fold.outputs)

        best = 0
        if self.together:
            losses = [
                problem.task.held_out_loss(*problem.known(outputs(at))) for at in range(len(folds[0].checks))
            ]
            best = run.team.agreed(min(range(len(losses)), key=losses.__getitem__))
        for fold in folds:
            fold.checks[: best + 1][-1].rewind(fold.network, fold.history)
        network = Bag(fold.network for fold in folds).eval() if folds[1:] else folds[0].network
        fitted = FittedNetwork(folds[0].preparation, network, folds[0].history)
        return Validated(fitted, outputs(best), [fold.history for fold in folds])
