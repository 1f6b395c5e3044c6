"""How long a network trains, and how fast."""

import math
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TrainingSchedule:
    """AdamW with a linear warm-up and a cosine decay, and a moving average of the weights."""

    n_epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    rate_factors: dict[str, float] = field(default_factory=dict)
    """How many times as fast the parameters learn whose names begin with each key."""
    warm_up: float = 0.05
    """The share of the steps over which the rate rises."""
    final_rate: float = 0.05
    """The last rate, as a share of the highest."""
    averaged: float = 0.08
    """The memory of the moving average, as a share of the steps."""
    patience: float = 0.3
    """The share of the epochs without a better validation loss after which training stops."""
    n_checks: int = 40
    """Validation runs after every epoch, but at most this many times."""
    rhythm: tuple[int, int] | None = None
    """In place of the last two: the epochs between checks, and those without progress after which it stops."""

    def is_checked(self, epoch: int, n_epochs: int) -> bool:
        return epoch % (self.rhythm[0] if self.rhythm else math.ceil(n_epochs / self.n_checks)) == 0

    def is_stalled(self, n_idle: int, n_epochs: int) -> bool:
        return n_idle >= self.rhythm[1] if self.rhythm else n_idle > max(self.patience * n_epochs, 2)

    def n_batches(self, n_samples: int) -> int:
        """The number of batches in an epoch. They are made equal in size, so none is left with a single sample."""
        return max(round(n_samples / self.batch_size), 1)

    def rate(self, done: float) -> float:
        """The learning rate when a share `done` of the steps has been taken."""
        if done < self.warm_up:
            return self.learning_rate * done / self.warm_up
        cosine = (1 + math.cos(math.pi * (done - self.warm_up) / (1 - self.warm_up))) / 2
        return self.learning_rate * (self.final_rate + (1 - self.final_rate) * cosine)


def scaled_batch_size(n_samples: int, largest: int, *, fewest: int) -> int:
    """A batch small enough that an epoch has several steps."""
    return min(max(n_samples // 10, fewest), largest)


def scaled_epochs(n_samples: int, batch_size: int, *, usual: int, fewest_steps: int, most_steps: int) -> int:
    """The `usual` number of epochs, but more on small data and fewer on large."""
    n_batches = max(round(n_samples / batch_size), 1)
    return max(min(max(usual, math.ceil(fewest_steps / n_batches)), most_steps // n_batches), 1)
