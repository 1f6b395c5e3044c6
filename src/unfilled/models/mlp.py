"""The settings of the AnyNets paper's baseline: impute, then a fully connected network."""

from typing import Any, ClassVar

from torch import nn

from unfilled.data.cohort import Cohort
from unfilled.data.imputation import Imputer
from unfilled.data.rows import Rows
from unfilled.models import rules
from unfilled.models.base import View
from unfilled.models.tabular import RowModel
from unfilled.nn.baselines.mlp import MlpEncoder


class MLP(RowModel):
    """A fully connected network on imputed rows. The settings that are not listed are those of `AnyNet`.

    Args:
        impute: `"mean"` (the mode of a category), `"zero"` (the 0 of a scale from 0 to 1, and no level of a
            category) or `"knn"`. A k-NN model keeps its training rows, so it cannot be saved.
        n_neighbors: How many rows k-NN averages.
        n_layers: Layers in the encoder.
        d_model: Their width.
    """

    _rules: ClassVar[dict[str, rules.Rule]] = RowModel._rules | {
        "impute": rules.one_of("zero", "mean", "knn"),
        "n_neighbors": rules.COUNT,
    }

    def __init__(
        self,
        *,
        impute: str = "mean",
        n_neighbors: int = 5,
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
        self.impute = impute
        self.n_neighbors = n_neighbors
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

    def _prepare(self, cohort: Cohort, view: View, step: Any) -> tuple[Imputer, Rows]:
        maker, rows = super()._prepare(cohort, view, step)
        imputer = Imputer.fit(maker, rows, self.impute, self.n_neighbors)
        return imputer, imputer.filled(rows)

    def _restore_preparation(self, state: dict[str, Any], view: View) -> Imputer:
        return Imputer.from_state(state, super()._restore_preparation(state, view))

    def _encoder(self, n_levels: list[int]) -> nn.Module:
        return MlpEncoder(n_levels, d_model=self.d_model, n_layers=self.n_layers)
