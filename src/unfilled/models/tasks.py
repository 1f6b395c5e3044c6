"""What a model's outputs mean. Any task goes with any model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from unfilled.metrics.calibration import Calibration
from unfilled.nn.losses import focal_loss


class Task(Protocol):
    @property
    def d_out(self) -> int: ...

    def loss(self, outputs: Tensor, targets: Tensor, *, focus: float) -> Tensor:
        """The loss that a network trains on. `focus` is the weight of hard samples, where that applies."""

    def held_out_loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """The loss by which training stops."""


@dataclass(frozen=True)
class Classification:
    """One logit for each class; targets are class numbers."""

    d_out: int

    def loss(self, outputs: Tensor, targets: Tensor, *, focus: float) -> Tensor:
        return focal_loss(outputs, targets, gamma=focus)

    def held_out_loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """Log loss after calibration: that is how the outputs will be used, and it is smoother than AUPRC."""
        return Calibration.fit(outputs, targets)[1]
