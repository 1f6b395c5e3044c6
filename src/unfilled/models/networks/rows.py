"""What the networks on rows share. They serve every estimator, and take events as summaries."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import nn

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.rows import RowMaker, Rows
from unfilled.features.scaling import METHODS
from unfilled.fitting.schedule import Schedule, scaled_batch_size, scaled_epochs
from unfilled.models.base import View
from unfilled.models.networks.base import NetworkModel
from unfilled.nn.autoencoder import AutoencoderNet, Decoders
from unfilled.nn.heads import Predictor


@dataclass(kw_only=True, repr=False, eq=False)
class RowModel(NetworkModel):
    """`AnyNet` describes these settings."""

    n_layers: int = 1
    d_model: int = 64
    d_latent: int = 8
    d_decoder: int = 16
    n_decoder_layers: int = 0
    balance_latent: bool = True
    scaling: str = "zscore"
    head_dropout: float = 0.2
    hide: float = 0.4
    hide_unsupervised: float = 0.5
    focal_gamma: float = 0.0
    learning_rate: float = 5e-3
    weight_decay: float = 0.05
    batch_size: int | None = None

    _takes_rows: ClassVar[bool] = True
    _settles_hidden: ClassVar[bool] = True
    _rules: ClassVar[dict[str, rules.Rule]] = NetworkModel._rules | {
        **dict.fromkeys(["d_model", "d_latent", "d_decoder"], rules.COUNT),
        **dict.fromkeys(["head_dropout", "hide_unsupervised"], rules.SHARE),
        "n_layers": rules.between(1, 256),
        "n_decoder_layers": rules.between(0, 256),
        "balance_latent": rules.FLAG,
        "scaling": rules.one_of(*METHODS),
    }

    @abstractmethod
    def _encoder(self, n_levels: list[int]) -> nn.Module:
        """From a batch of rows to (samples, d_model)."""

    def _is_quick(self, n_samples: int) -> bool:
        return n_samples <= 2_000

    def _prepare(self, cohort: CohortData, view: View, step: Any) -> tuple[Any, Rows]:
        return RowMaker.fit_transform(cohort, view.window, view.vocabulary, scaling=self.scaling)

    def _restore_preparation(self, state: dict[str, Any], view: View) -> Any:
        return RowMaker.from_state(state, view.window, view.vocabulary)

    def _predictor(self, preparation: Any, d_out: int) -> Predictor:
        encoder = self._encoder(preparation.summaries.n_levels.tolist())
        return Predictor(
            encoder, d_in=self.d_model, d_hidden=self.d_model, d_out=d_out, dropout=self.head_dropout
        )

    def _autoencoder(self, preparation: Any) -> AutoencoderNet:
        n_levels = preparation.summaries.n_levels.tolist()
        decoders = Decoders(
            n_levels, d_latent=self.d_latent, d_hidden=self.d_decoder, n_layers=self.n_decoder_layers
        )
        return AutoencoderNet(self._encoder(n_levels), decoders, d_model=self.d_model, d_latent=self.d_latent)

    def _schedule(self, n_samples: int) -> Schedule:
        batch_size = self.batch_size or scaled_batch_size(n_samples, 128, fewest=64)
        n_epochs = scaled_epochs(n_samples, batch_size, usual=20, fewest_steps=300, most_steps=20_000)
        return Schedule(n_epochs, batch_size, self.learning_rate, self.weight_decay, n_checks=20)
