"""The settings of AnyNets."""

from typing import ClassVar

from torch import nn

from unfilled.models import rules
from unfilled.models.tabular import RowModel
from unfilled.nn.anynet import AnyNetEncoder


class AnyNet(RowModel):
    """AnyNets (Kalweit et al. 2021): an encoder for each feature, summed over those that are observed.

    Args:
        d_encoder: The width of each feature's own layers.
        n_layers: How many of them there are, before the layer that all features share.
        d_model: The width of the shared layer, of the sum, and of the layer after it.
        d_latent: The width of an autoencoder's bottleneck.
        d_decoder: The width of each feature's decoder.
        n_decoder_layers: Hidden layers in each decoder; with 0, it is linear.
        balance_latent: Cluster on the principal axes of the reconstruction, not on the raw bottleneck.
        scaling: `"zscore"`, `"quantile"`, or the paper's `"minmax"`.
        head_dropout: Dropout inside a supervised head.
        hide: The share of observed cells that each step of supervised training hides.
        hide_unsupervised: The same for an autoencoder, which must still reconstruct them.
        focal_gamma: The exponent of the focal loss; 0 gives cross-entropy.
        learning_rate: The highest rate of the schedule.
        weight_decay: AdamW's decay.
        batch_size: By default 128, and fewer on small data.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = RowModel._rules | {"d_encoder": rules.COUNT}

    def __init__(
        self,
        *,
        d_encoder: int = 16,
        n_layers: int = 1,
        d_model: int = 64,
        d_latent: int = 8,
        d_decoder: int = 16,
        n_decoder_layers: int = 0,
        balance_latent: bool = True,
        scaling: str = "zscore",
        head_dropout: float = 0.2,
        hide: float = 0.4,
        hide_unsupervised: float = 0.5,
        focal_gamma: float = 0.0,
        learning_rate: float = 5e-3,
        weight_decay: float = 0.05,
        batch_size: int | None = None,
    ) -> None:
        self.d_encoder = d_encoder
        self.n_layers = n_layers
        self.d_model = d_model
        self.d_latent = d_latent
        self.d_decoder = d_decoder
        self.n_decoder_layers = n_decoder_layers
        self.balance_latent = balance_latent
        self.scaling = scaling
        self.head_dropout = head_dropout
        self.hide = hide
        self.hide_unsupervised = hide_unsupervised
        self.focal_gamma = focal_gamma
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size

    def _encoder(self, n_levels: list[int]) -> nn.Module:
        return AnyNetEncoder(n_levels, d_encoder=self.d_encoder, d_model=self.d_model, n_layers=self.n_layers)
