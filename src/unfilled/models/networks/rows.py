"""The networks on rows: AnyNets and its paper's baseline. They serve every estimator, and take events as summaries."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import nn

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.imputed import Imputer
from unfilled.features.rows import RowMaker, Rows
from unfilled.features.scaling import METHODS
from unfilled.features.view import View
from unfilled.models.networks.base import NetworkModel
from unfilled.nn.anynet import AnyNetEncoder
from unfilled.nn.autoencoder import AutoencoderNet, Decoders
from unfilled.nn.baselines.mlp import MlpEncoder
from unfilled.nn.heads import Predictor
from unfilled.training.schedule import TrainingSchedule, scaled_batch_size, scaled_epochs

_ACTIVATIONS: dict[str, type[nn.Module]] = {"gelu": nn.GELU, "relu": nn.ReLU}
_PAPER = {
    "scaling": "minmax",
    "standardise": False,
    "head_activation": "relu",
    "head_dropout": 0.0,
    "shared_decoder": True,
    "n_decoder_layers": 1,
    "category_loss": "squared",
    "balance_latent": False,
    "hide": 0.0,
    "hide_unsupervised": 0.0,
    "weight_decay": 0.0,
}
_SPACE = {
    "learning_rate": (1e-3, 3e-2),
    "hide": (0.0, 0.6),
    "d_model": [32, 64, 128, 256],
    "n_layers": [1, 2, 3],
}


@dataclass(kw_only=True, repr=False, eq=False)
class RowModel(NetworkModel):
    """A network on a table, or on the summaries of events. `AnyNet` describes these settings."""

    n_layers: int = 1
    d_model: int = 64
    d_latent: int = 8
    d_decoder: int = 16
    n_decoder_layers: int = 0
    balance_latent: bool = True
    shared_decoder: bool = False
    category_loss: str = "cross-entropy"
    scaling: str = "zscore"
    standardise: bool = True
    head_activation: str = "gelu"
    head_dropout: float = 0.2
    hide: float = 0.4
    hide_unsupervised: float = 0.5
    focal_gamma: float = 0.0
    learning_rate: float = 5e-3
    weight_decay: float = 0.05
    batch_size: int | None = None

    _takes_rows: ClassVar[bool] = True
    _standardises_hidden: ClassVar[bool] = True
    _rules: ClassVar[dict[str, rules.Rule]] = NetworkModel._rules | {
        **dict.fromkeys(["d_model", "d_latent", "d_decoder"], rules.COUNT),
        **dict.fromkeys(["head_dropout", "hide_unsupervised"], rules.SHARE),
        "n_layers": rules.between(1, 256),
        "n_decoder_layers": rules.between(0, 256),
        **dict.fromkeys(["balance_latent", "shared_decoder", "standardise"], rules.FLAG),
        "category_loss": rules.one_of("cross-entropy", "squared"),
        "head_activation": rules.one_of(*_ACTIVATIONS),
        "scaling": rules.one_of(*METHODS),
    }

    @classmethod
    def paper(cls, **settings: Any) -> Self:
        """The network and the loss of the AnyNets paper, with no cells hidden and no weight decay."""
        return cls().set_params(**_PAPER | settings)

    @abstractmethod
    def _encoder(self, n_levels: list[int]) -> nn.Module:
        """A new module from a batch of rows to (samples, d_model).

        `n_levels` has each column's number of levels, or 0 for a number. The batch has `value`, `observed` and
        `shown`, each as (samples, columns); only the cells that are `shown` may count.
        """

    def _is_quick(self, n_samples: int) -> bool:
        return n_samples <= 2_000

    def _prepare(self, cohort: CohortData, view: View, step: Any) -> tuple[Any, Rows]:
        return RowMaker.fit_transform(cohort, view.window, view.vocabulary, scaling=self.scaling)

    def _restore_preparation(self, state: dict[str, Any], view: View) -> Any:
        return RowMaker.from_state(state, view.window, view.vocabulary)

    def _predictor(self, preparation: Any, d_out: int) -> Predictor:
        encoder = self._encoder(preparation.summaries.n_levels.tolist())
        return Predictor(
            encoder,
            d_in=self.d_model,
            d_hidden=self.d_model,
            d_out=d_out,
            dropout=self.head_dropout,
            standardise=self.standardise,
            activation=_ACTIVATIONS[self.head_activation],
        )

    def _autoencoder(self, preparation: Any) -> AutoencoderNet:
        n_levels = preparation.summaries.n_levels.tolist()
        decoders = Decoders(
            n_levels,
            d_latent=self.d_latent,
            d_hidden=self.d_decoder,
            n_layers=self.n_decoder_layers,
            d_shared=self.d_model if self.shared_decoder else None,
        )
        return AutoencoderNet(
            self._encoder(n_levels),
            decoders,
            d_model=self.d_model,
            d_latent=self.d_latent,
            standardise=self.standardise,
            squares_categories=self.category_loss == "squared",
        )

    def _schedule(self, n_samples: int) -> TrainingSchedule:
        batch_size = self.batch_size or scaled_batch_size(n_samples, 128, fewest=64)
        n_epochs = scaled_epochs(n_samples, batch_size, usual=20, fewest_steps=300, most_steps=20_000)
        return TrainingSchedule(n_epochs, batch_size, self.learning_rate, self.weight_decay, n_checks=20)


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
        shared_decoder: Whether a layer of width `d_model`, for all features, follows the bottleneck.
        category_loss: An autoencoder's loss for a category: `"cross-entropy"`, or the paper's `"squared"` error.
        scaling: `"zscore"`, `"quantile"`, or the paper's `"minmax"`.
        standardise: Whether the sum is centred and scaled before the next layer.
        head_activation: In a supervised head: `"gelu"`, or the paper's `"relu"`.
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
    _space: ClassVar[dict[str, Any]] = _SPACE | {"d_encoder": [8, 16, 32], "weight_decay": (1e-2, 1.0)}

    def _encoder(self, n_levels: list[int]) -> nn.Module:
        return AnyNetEncoder(n_levels, d_encoder=self.d_encoder, d_model=self.d_model, n_layers=self.n_layers)


@dataclass(kw_only=True, repr=False, eq=False)
class MLP(RowModel):
    """A fully connected network on imputed rows. The settings that are not listed are those of `AnyNet`.

    Args:
        impute: `"mean"` (the mode of a category), `"zero"` (the 0 of a scale from 0 to 1, and no level of a
            category) or `"knn"`. A k-NN model keeps its training rows, so it cannot be saved.
        n_neighbors: How many rows k-NN averages.
        n_layers: Layers in the encoder.
        d_model: Their width.
    """

    impute: str = "mean"
    n_neighbors: int = 5

    _rules: ClassVar[dict[str, rules.Rule]] = RowModel._rules | {
        "impute": rules.one_of("zero", "mean", "knn"),
        "n_neighbors": rules.COUNT,
    }
    _space: ClassVar[dict[str, Any]] = _SPACE | {"weight_decay": (1e-2, 1.0)}

    @property
    def _imputes(self) -> bool:
        return True

    def _prepare(self, cohort: CohortData, view: View, step: Any) -> tuple[Imputer, Rows]:
        maker, rows = super()._prepare(cohort, view, step)
        imputer = Imputer.fit(maker, rows, self.impute, self.n_neighbors)
        return imputer, imputer.filled(rows)

    def _restore_preparation(self, state: dict[str, Any], view: View) -> Imputer:
        return Imputer.from_state(state, super()._restore_preparation(state, view))

    def _encoder(self, n_levels: list[int]) -> nn.Module:
        return MlpEncoder(n_levels, d_model=self.d_model, n_layers=self.n_layers)
