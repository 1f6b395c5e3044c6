"""What the baseline networks on events share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from unfilled import rules
from unfilled.features.scaling import METHODS
from unfilled.fitting.schedule import Schedule, scaled_batch_size, scaled_epochs
from unfilled.models.networks.base import NetworkModel
from unfilled.nn.heads import Predictor


@dataclass(kw_only=True, repr=False, eq=False)
class SequenceBaseline(NetworkModel):
    """Each has these settings beside its own.

    Args:
        d_model: The network's width.
        d_head: The width of the head's hidden layer.
        scaling: `"zscore"`, `"quantile"` or `"minmax"`.
        dropout: Dropout inside the network.
        hide: The share of observed cells that each training step hides, as for SUMMIT.
        focal_gamma: The exponent of the focal loss; 0 gives cross-entropy.
        learning_rate: The highest rate of the schedule.
        weight_decay: AdamW's decay.
        batch_size: By default 64, and fewer on small data.
    """

    d_model: int = 64
    d_head: int = 64
    scaling: str = "zscore"
    dropout: float = 0.2
    hide: float = 0.2
    focal_gamma: float = 0.0
    learning_rate: float = 1e-3
    weight_decay: float = 0.05
    batch_size: int | None = None

    _needs_events: ClassVar[bool] = True
    _usual_epochs: ClassVar[int] = 12
    _rules: ClassVar[dict[str, rules.Rule]] = NetworkModel._rules | {
        **dict.fromkeys(["d_model", "d_head"], rules.COUNT),
        "scaling": rules.one_of(*METHODS),
        "dropout": rules.SHARE,
    }

    @abstractmethod
    def _encoder(self, preparation: Any) -> Any:
        """A module from a batch to (samples, its `d_out`)."""

    def _predictor(self, preparation: Any, d_out: int) -> Predictor:
        encoder = self._encoder(preparation)
        return Predictor(
            encoder, d_in=encoder.d_out, d_hidden=self.d_head, d_out=d_out, dropout=0.0, standardise=False
        )

    def _schedule(self, n_samples: int) -> Schedule:
        batch_size = self.batch_size or scaled_batch_size(n_samples, 64, fewest=16)
        n_epochs = scaled_epochs(
            n_samples, batch_size, usual=self._usual_epochs, fewest_steps=200, most_steps=10_000
        )
        return Schedule(n_epochs, batch_size, self.learning_rate, self.weight_decay)
