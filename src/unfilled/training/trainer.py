"""The training loop that every network shares."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from unfilled.errors import InputError
from unfilled.training.progress import Report, progress
from unfilled.training.schedule import Schedule

Net = TypeVar("Net", bound=nn.Module)


@dataclass(frozen=True)
class Run:
    """The circumstances of one fit."""

    rng: np.random.Generator
    device: torch.device
    max_epochs: int | None = None
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    verbose: bool | None = False
    until: float = 1.0
    """The share of the schedule after which to stop, where other fits have shown when it is best."""
    title: str = "Training"
    """What a progress bar calls it."""
    watch: Callable[[float | None], None] = lambda loss: None
    """Is called at each check, with any validation loss. It may end the fit by raising."""
    cuts: set[str] = field(default_factory=set)
    """What the deadline has shortened. Every run that is derived from this one adds to the same set."""

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def with_time(self, share: float) -> "Run":
        """This run, with a share of the time that it has left."""
        now = time.monotonic()
        return replace(self, deadline=now + (self.deadline - now) * share)


@dataclass
class History:
    n_epochs: int = 0
    """Epochs run, counting one that was cut short."""
    n_planned: int = 0
    best_epoch: int = 0
    best_share: float = 0.0
    """How much of the schedule had run by then."""
    stopped: Literal["finished", "no progress", "time limit", "interrupted"] = "finished"
    losses: list[tuple[int, float]] = field(default_factory=list)
    """The epoch and the validation loss of each check."""

    @property
    def share_run(self) -> float:
        """How much of what was planned a time limit or Ctrl-C left."""
        is_cut = self.stopped in ("time limit", "interrupted") and self.n_planned
        return min(self.n_epochs / self.n_planned, 1.0) if is_cut else 1.0


class Check(NamedTuple):
    """The averaged weights at one moment of training."""

    epoch: int
    share: float
    weights: dict[str, Tensor]


class Trainer(Generic[Net]):
    """Trains `network` in place, and leaves it with the averaged weights that validated best.

    `loss(network, samples)` gives the training loss of those sample numbers. `validate(network)` is handed
    the averaged network in evaluation mode, may set its buffers, and gives its validation loss, or `None`
    when there is no validation data and the latest weights count as the best.
    """

    def __init__(
        self,
        network: Net,
        *,
        n_samples: int,
        loss: Callable[[Net, np.ndarray], Tensor],
        validate: Callable[[Net], float | None],
        schedule: Schedule,
        run: Run,
        keep_checks: bool = False,
    ) -> None:
        self.network, self.n_samples, self.loss, self.validate = network, n_samples, loss, validate
        self.schedule, self.run = schedule, run
        self.n_batches = schedule.n_batches(n_samples)
        self.n_epochs = run.max_epochs or schedule.n_epochs
        self.history = History(n_planned=self.n_epochs)
        self._average = copy.deepcopy(network).eval().requires_grad_(False)
        self._optimiser = _adamw(network, schedule)
        self.checks: list[Check] = []
        """The best check, or with `keep_checks` each one, so that a caller can choose among them."""
        self._keep_checks = keep_checks
        self._best_loss = math.inf
        self._n_steps = 0
        self._done = 0.0
        self._check_seconds = 0.0

    def fit(self, title: str | None = None) -> History:
        history = self.history
        try:
            with progress(title or self.run.title, self.run.verbose) as report:
                self._epochs(report)
        except KeyboardInterrupt:
            history.stopped = "interrupted"
            if not self.checks:
                self._check()
        if not self.checks:
            raise InputError("Training gave no finite loss. Lower the model's learning_rate.")
        self.rewind(self.checks[-1])
        return history

    def rewind(self, check: Check) -> None:
        self.network.load_state_dict(check.weights)
        self.network.eval().zero_grad()
        self.history.best_epoch, self.history.best_share = check.epoch, check.share

    def _epochs(self, report: Report) -> None:
        history, began = self.history, time.monotonic()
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
            self._replan((time.monotonic() - began) / history.n_epochs)

    def _replan(self, epoch_seconds: float) -> None:
        """Shorten the schedule to what time allows, so the rate still decays before the end."""
        left = (self.run.deadline - time.monotonic()) / max(epoch_seconds, 1e-9)
        # The first epochs of a process are slow, so no plan is made from them while much time is left.
        settled = self.history.n_epochs >= 0.1 * left
        if settled and self.history.n_epochs + left < self.n_epochs:
            self.n_epochs = self.history.n_epochs + max(math.ceil(left), 0)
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
            if time.monotonic() + self._check_seconds >= self.run.deadline:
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
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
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
            loss = self.validate(self._average)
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
            self.history.best_epoch, self.history.best_share = check.epoch, check.share


def _adamw(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Weight decay applies to matrices, and not to biases or the gains of a normalisation."""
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
