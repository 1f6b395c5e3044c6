"""The settings of SetGRU."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.scaling import METHODS
from unfilled.features.sequences.bins import Bins
from unfilled.features.sequences.channels import Channels
from unfilled.features.sequences.timelines import TimelineMaker, Timelines
from unfilled.features.view import View
from unfilled.models.networks.base import NetworkModel
from unfilled.nn.heads import Predictor
from unfilled.nn.layers import Batch
from unfilled.nn.setgru import SetGRUEncoder
from unfilled.tasks.base import Targets, Task
from unfilled.training.schedule import TrainingSchedule, scaled_batch_size, scaled_epochs

_MOST_CHOSEN_BINS = 12


@dataclass(kw_only=True, repr=False, eq=False)
class SetGRU(NetworkModel):
    """A GRU over bins, each the sum of its observations and of every variable's last value so far.

    Args:
        d_model: The width of a bin's vector and of the GRU.
        scaling: `"quantile"`, `"zscore"` or `"minmax"`.
        dropout: Dropout on the pooled states; a third of it applies before the GRU.
        hide: The share of observed cells that each training step hides.
        hide_variables: The share of a sample's variables that it hides whole.
        forecast: The weight of a second loss, for foretelling the next bin from each state.
        focal_gamma: The exponent of the focal loss; 0 gives cross-entropy.
        learning_rate: The highest rate of the schedule.
        weight_decay: AdamW's decay.
        batch_size: By default 128, and fewer on small data.
    """

    d_model: int = 192
    scaling: str = "quantile"
    dropout: float = 0.3
    hide: float = 0.3
    hide_variables: float = 0.1
    forecast: float = 5.0
    focal_gamma: float = 0.0
    learning_rate: float = 1e-2
    weight_decay: float = 0.05
    batch_size: int | None = None

    _needs_events: ClassVar[bool] = True
    _rules: ClassVar[dict[str, rules.Rule]] = NetworkModel._rules | {
        "d_model": rules.COUNT,
        "scaling": rules.one_of(*METHODS),
        **dict.fromkeys(["dropout", "hide_variables"], rules.SHARE),
        "forecast": rules.NOT_NEGATIVE,
    }
    _space: ClassVar[dict[str, Any]] = {
        "learning_rate": (2e-3, 2e-2),
        "hide": (0.0, 0.5),
        "dropout": (0.0, 0.5),
        "d_model": [96, 192, 256],
        "forecast": (0.5, 20.0),
    }

    def _prepare(self, cohort: CohortData, view: View, step: Any) -> tuple[TimelineMaker, Timelines]:
        bins = Bins.fit(cohort, view.window, view.vocabulary, step, most_chosen=_MOST_CHOSEN_BINS)
        channels = Channels.fit(cohort, view.window, view.vocabulary, self.scaling)
        maker = TimelineMaker(bins, channels, self.hide_variables)
        return maker, maker.transform(cohort)

    def _restore_preparation(self, state: dict[str, Any], view: View) -> TimelineMaker:
        return TimelineMaker.from_state(state, view.window, view.vocabulary)

    def _predictor(self, preparation: TimelineMaker, d_out: int) -> Predictor:
        sizes = self._settings("d_model", "dropout")
        encoder = SetGRUEncoder(n_channels=len(preparation.channels), n_bins=preparation.bins.count, **sizes)
        return Predictor(
            encoder, d_in=3 * self.d_model, d_hidden=64, d_out=d_out, dropout=0.0, standardise=False
        )

    def _loss(self, network: Predictor, batch: Batch, targets: Targets[Tensor], task: Task) -> Tensor:
        encoder: Any = network.encoder
        states = encoder.states(batch)
        loss = task.loss(network.head(encoder.pooled(states)), targets, focus=self.focal_gamma)
        return loss + self.forecast * encoder.forecast_loss(states, batch) if self.forecast else loss

    def _schedule(self, n_samples: int) -> TrainingSchedule:
        batch_size = self.batch_size or scaled_batch_size(n_samples, 128, fewest=32)
        n_epochs = scaled_epochs(n_samples, batch_size, usual=12, fewest_steps=200, most_steps=4_000)
        return TrainingSchedule(n_epochs, batch_size, self.learning_rate, self.weight_decay, n_checks=12)
