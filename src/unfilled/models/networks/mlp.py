"""The settings of the AnyNets paper's baseline: impute, then a fully connected network."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import nn

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.imputed import Imputer
from unfilled.features.rows import Rows
from unfilled.models.base import View
from unfilled.models.networks.rows import RowModel
from unfilled.nn.baselines.mlp import MlpEncoder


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
