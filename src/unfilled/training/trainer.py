"""The training loop that every network shares."""

import copy
import math
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from unfilled.errors import InputError
from unfilled.fitting.progress import Report
from unfilled.fitting.run import History, Run
from unfilled.training import checkpoint
from unfilled.training.devices import copy_of
from unfilled.training.schedule import TrainingSchedule

Net = TypeVar("Net", bound=nn.Module)

_WORK_PER_CHECKPOINT = 50
"""An epoch ends with a checkpoint once training has gone on for this many times what the last took to write."""


class Check(NamedTuple):
    """The averaged weights at one moment of training."""

    epoch: int
    share: float
    weights: dict[str, Tensor]

    def rewind(self, network: nn.Module, history: History) -> None:
        network.load_state_dict(self.weights)
        network.eval().zero_grad()
        history.best_epoch = self.epoch
        history.best_share = self.share


class Trainer(Generic[Net]):
    """Trains `network` in place, and leaves it with the averaged weights that validated best.

    `loss(network, samples)` gives the training loss of those sample numbers. `validate(network)` is handed
    the averaged network in evaluation mode, may set its buffers, and gives its validation loss, or `None`
    when there is no validation data and the latest weights count as the best. Whatever else it
    changes must be in `carried`, which checkpoints then hold too.
    """

    def __init__(
        self,
        network: Net,
        *,
        n_samples: int,
        loss: Callable[[Net, np.ndarray], Tensor],
        validate: Callable[[Net], float | None],
        schedule: TrainingSchedule,
        run: Run,
        keep_checks: bool = False,
        carried: dict[str, Tensor] | None = None,
    ) -> None:
        self.network = network
        self.n_samples = n_samples
        self.loss = loss
        self.validate = validate
        self.schedule = schedule
        self.run = run
        self.n_batches = schedule.n_batches(n_samples)
        self.n_epochs = run.max_epochs or schedule.n_epochs
        self.history = History(n_planned=self.n_epochs)
        self._average = copy_of(network).eval().requires_grad_(False)
        self._optimiser = _adamw(network, schedule)
        self.checks: list[Check] = []
        """The best check, or with `keep_checks` each one, so that a caller can choose among them."""
        self._keep_checks = keep_checks
        self._carried = carried or {}
        self._best_loss = math.inf
        self._n_steps = 0
        self._done = 0.0
        self._check_seconds = self._checkpoint_due = 0.0

    def fit(self, title: str | None = None) -> History:
        history = self.history
        run = self.run
        title = title or self.run.title
        try:
            if not self._resume(title):
                with (
                    run.team.sharing(self.network, self.loss, run.rng, run.device) as self.loss,
                    run.progress(title) as report,
                ):
                    self._epochs(report)
                self._checkpoint(is_finished=True)
        except KeyboardInterrupt:
            history.stopped = "interrupted"
            if not self.checks:
                self._check()
        if not self.checks:
            raise InputError("Training gave no finite loss. Lower the model's learning_rate.")
        self.checks[-1].rewind(self.network, history)
        return history

    def _epochs(self, report: Report) -> None:
        history = self.history
        began = time.monotonic()
        n_before = self.history.n_epochs
        while history.n_epochs < self.n_epochs:
            history.n_epochs += 1
            in_time = self.epoch(report)
            last = not in_time or history.n_epochs == self.n_epochs or self._done > self.run.until - 1e-9
            if last or self.schedule.is_checked(history.n_epochs, self.n_epochs):
                self._check()
                if not last and self.schedule.is_stalled(
                    history.n_epochs - history.best_epoch, self.n_epochs
                ):
                    history.stopped = "no progress"
                    return
            if last:
                history.stopped = history.stopped if in_time else "time limit"
                return
            self._replan((time.monotonic() - began) / (history.n_epochs - n_before))
            self._checkpoint(is_finished=False)

    def _replan(self, epoch_seconds: float) -> None:
        """Shorten the schedule to what time allows, so the rate still decays before the end."""
        left = self.run.team.agreed((self.run.deadline - time.monotonic()) / max(epoch_seconds, 1e-9))
        # The first epochs of a process are slow, so no plan is made from them while much time is left.
        settled = self.history.n_epochs >= 0.1 * left
        if settled and self.history.n_epochs + left < self.n_epochs:
            self.n_epochs = self.history.n_epochs + max(
                math.ceil(left), 1
            )  # Only an epoch ends with a check.
            self.history.stopped = "time limit"
            self.run.cuts.add("epochs")

    def epoch(self, report: Report = lambda done, status: None) -> bool:
        """One pass over the samples. False if the time limit cut it short."""
        self.network.train()
        losses = self.history.losses
        status = f"epoch {self.history.n_epochs} of {self.n_epochs}"
        status += f", validation loss {losses[-1][1]:.4f}" if losses else ""
        for samples in np.array_split(self.run.rng.permutation(self.n_samples), self.n_batches):
            self._step(samples)
            report(self._done, status)
            if not self.run.team.goes_on(time.monotonic() + self._check_seconds < self.run.deadline):
                self.run.cuts.add("epochs")
                return False
        return True

    def _step(self, samples: np.ndarray) -> None:
        n_planned = self.n_epochs * self.n_batches
        self._done += (1 - self._done) / max(n_planned - self._n_steps, 1)
        self._n_steps += 1
        for group in self._optimiser.param_groups:
            group["lr"] = self.schedule.rate(self._done) * group["factor"]
        self._optimiser.zero_grad()
        self.loss(self.network, samples).backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self._optimiser.step()
        # Early on the memory is shorter, so that the average soon forgets the random start.
        memory = max(min(self.schedule.averaged * n_planned, self._n_steps / 3), 1)
        with torch.no_grad():
            torch._foreach_lerp_(
                list(self._average.parameters()), list(self.network.parameters()), 1 / memory
            )

    def _check(self) -> None:
        began = time.monotonic()
        with torch.no_grad():
            loss = self.run.team.agreed(self.validate(self._average))
        self._check_seconds = time.monotonic() - began
        state = self._average.state_dict()
        if not all(tensor.isfinite().all() for tensor in state.values()):
            return
        if loss is not None and math.isfinite(loss):
            self.history.losses.append((self.history.n_epochs, loss))
        self.run.watch(loss)
        if loss is None or loss < self._best_loss:
            check = Check(self.history.n_epochs, self._done, copy.deepcopy(state))
            self.checks = [*self.checks, check] if self._keep_checks else [check]
            self._best_loss = math.inf if loss is None else loss
            self.history.best_epoch = check.epoch
            self.history.best_share = check.share

    def _checkpoint(self, *, is_finished: bool) -> None:
        if self.run.checkpoints is None or (
            (began := time.monotonic()) < self._checkpoint_due and not is_finished
        ):
            return
        self.run.keep(
            {
                "is_finished": is_finished,
                "position": [self.n_epochs, self._n_steps, self._done, self._best_loss],
                "history": asdict(self.history),
                "weights": checkpoint.arrays_of(self.network.state_dict()),
                "average": checkpoint.arrays_of(self._average.state_dict()),
                "checks": [
                    [each.epoch, each.share, checkpoint.arrays_of(each.weights)] for each in self.checks
                ],
                "carried": checkpoint.arrays_of(self._carried),
                "moments": checkpoint.moments_of(self._optimiser, self.network),
                "chances": checkpoint.random_state_of(self.run.rng, self.run.device),
            }
        )
        self._checkpoint_due = began + _WORK_PER_CHECKPOINT * (time.monotonic() - began)

    def _resume(self, title: str) -> bool:
        """Go on from a checkpoint, if there is one. Gives whether training had finished."""
        run = self.run
        history = self.history
        with run.kept() as own:
            if (state := run.team.agreed(own)) is None:
                return False
            self._restore(state)
        if history.stopped == "time limit":
            run.cuts.add("epochs")
        for _, loss in history.losses:
            run.watch(loss)
        if run.verbose:
            print(f"{title}: resumed after epoch {history.n_epochs} of {self.n_epochs}", file=sys.stderr)
        return bool(state["is_finished"])

    def _restore(self, state: dict[str, Any]) -> None:
        self.n_epochs, self._n_steps, self._done, self._best_loss = state["position"]
        vars(self.history).update(vars(History(**state["history"])))
        self.history.losses = [(epoch, loss) for epoch, loss in self.history.losses]
        weights = self.network.state_dict()
        self.network.load_state_dict(checkpoint.tensors_like(state["weights"], weights))
        self._average.load_state_dict(checkpoint.tensors_like(state["average"], weights))
        self.checks = [
            Check(epoch, share, checkpoint.tensors_like(arrays, weights))
            for epoch, share, arrays in state["checks"]
        ]
        for name, tensor in checkpoint.tensors_like(state["carried"], self._carried).items():
            self._carried[name].copy_(tensor)
        checkpoint.set_moments(self._optimiser, self.network, state["moments"])
        checkpoint.set_random_state(self.run.rng, self.run.device, state["chances"])


def _adamw(network: nn.Module, schedule: TrainingSchedule) -> torch.optim.Optimizer:
    """The optimiser. Weight decay applies to matrices, and not to biases or the gains of a normalisation."""
    kinds: dict[tuple[float, bool], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        factor = next(
            (value for prefix, value in schedule.rate_factors.items() if name.startswith(prefix)), 1.0
        )
        kinds.setdefault((factor, parameter.ndim > 1 and not name.endswith("bias")), []).append(parameter)
    # AdamW decays by the rate times this, so a faster part is not pulled to 0 any harder than the rest.
    groups: list[dict[str, Any]] = [
        {"params": parameters, "factor": factor, "weight_decay": decays * schedule.weight_decay / factor}
        for (factor, decays), parameters in kinds.items()
    ]
    return torch.optim.AdamW(groups, lr=schedule.learning_rate, fused=True)
