"""The settings of AnyNets."""

from dataclasses import dataclass
from typing import ClassVar

from torch import nn

from unfilled import rules
from unfilled.models.networks.rows import RowModel
from unfilled.nn.anynet import AnyNetEncoder


@dataclass(kw_only=True, repr=False, eq=False)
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
        hide: The mean share of observed cells that supervised training hides; it varies from row to row.
        hide_unsupervised: The same for an autoencoder, which must still reconstruct them.
        focal_gamma: The exponent of the focal loss; 0 gives cross-entropy.
        learning_rate: The highest rate of the schedule.
        weight_decay: AdamW's decay.
        batch_size: By default 128, and fewer on small data.
    """

    d_encoder: int = 16

    _rules: ClassVar[dict[str, rules.Rule]] = RowModel._rules | {"d_encoder": rules.COUNT}

    def _encoder(self, n_levels: list[int]) -> nn.Module:
        return AnyNetEncoder(n_levels, d_encoder=self.d_encoder, d_model=self.d_model, n_layers=self.n_layers)
