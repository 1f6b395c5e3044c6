"""The baseline networks that take a grid of bins, imputed by the training mean or mode, and its mask."""

from dataclasses import dataclass
from typing import Any, ClassVar

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.bins import Bins
from unfilled.features.imputed import Filled, GridMaker
from unfilled.features.tokens import Tokenizer
from unfilled.models.base import View
from unfilled.models.networks.sequence import SequenceBaseline
from unfilled.nn.baselines.grud import GrudEncoder
from unfilled.nn.baselines.sand import SandEncoder
from unfilled.nn.baselines.tcn import TcnEncoder, covering_kernel
from unfilled.nn.baselines.transformer import TransformerEncoder


def fit_grid(cohort: CohortData, view: View, step: Any, scaling: str) -> tuple[GridMaker, Filled]:
    bins = Bins.fit(cohort, view.window, view.vocabulary, step)
    tokenizer, tokens = Tokenizer.fit_transform(
        cohort, bins, view.vocabulary, scaling=scaling, mode=True, by_level=True
    )
    maker = GridMaker.fit(tokenizer, tokens)
    return maker, Filled(maker, tokens)


class GridBaseline(SequenceBaseline):
    @property
    def _imputes(self) -> bool:
        return True

    def _prepare(self, cohort: CohortData, view: View, step: Any) -> tuple[GridMaker, Filled]:
        return fit_grid(cohort, view, step, self.scaling)

    def _restore_preparation(self, state: dict[str, Any], view: View) -> GridMaker:
        return GridMaker.from_state(state, view.window, view.vocabulary)


@dataclass(kw_only=True, repr=False, eq=False)
class Transformer(GridBaseline):
    """A Transformer encoder with one token for each bin, at the SUMMIT paper's PhysioNet size.

    Args:
        d_feedforward: The width inside a layer's feed-forward block.
        n_heads: Attention heads; they must divide `d_model`.
        n_layers: Transformer layers.
    """

    d_model: int = 144
    d_feedforward: int = 144
    n_heads: int = 1
    n_layers: int = 8
    dropout: float = 0.1
    learning_rate: float = 3e-4

    _usual_epochs: ClassVar[int] = 10
    _rules: ClassVar[dict[str, rules.Rule]] = (
        GridBaseline._rules | rules.LAYERS | {"d_feedforward": rules.COUNT}
    )

    def _encoder(self, preparation: GridMaker) -> TransformerEncoder:
        sizes = self._settings("d_model", "d_feedforward", "n_heads", "n_layers", "dropout")
        return TransformerEncoder(preparation.n_bins, preparation.n_columns, **sizes)


@dataclass(kw_only=True, repr=False, eq=False)
class TCN(GridBaseline):
    """A temporal convolutional network (Bai et al. 2018).

    Args:
        n_layers: Residual blocks. Each doubles the dilation.
        kernel_size: By default 3, or more where the last bin would not see the first.
    """

    n_layers: int = 4
    kernel_size: int | None = None
    learning_rate: float = 2e-3

    _rules: ClassVar[dict[str, rules.Rule]] = GridBaseline._rules | {
        "n_layers": rules.between(1, 12),
        "kernel_size": rules.COUNT.or_none(),
    }

    def _encoder(self, preparation: GridMaker) -> TcnEncoder:
        kernel_size = self.kernel_size or covering_kernel(preparation.n_bins, self.n_layers)
        sizes = self._settings("d_model", "n_layers", "dropout")
        return TcnEncoder(preparation.n_columns, kernel_size=kernel_size, **sizes)


@dataclass(kw_only=True, repr=False, eq=False)
class SAnD(GridBaseline):
    """Simply Attend and Diagnose (Song et al. 2018).

    Args:
        n_heads: Attention heads; they must divide `d_model`.
        n_layers: Attention layers.
        kernel_size: The bins that the input convolution spans.
        reach: How many earlier bins each attends to.
        n_factors: The points of the dense interpolation.
    """

    n_heads: int = 4
    n_layers: int = 4
    kernel_size: int = 1
    reach: int = 12
    n_factors: int = 12
    learning_rate: float = 5e-4

    _rules: ClassVar[dict[str, rules.Rule]] = (
        GridBaseline._rules | rules.LAYERS | dict.fromkeys(["kernel_size", "reach", "n_factors"], rules.COUNT)
    )

    def _encoder(self, preparation: GridMaker) -> SandEncoder:
        sizes = self._settings(
            "d_model", "n_heads", "n_layers", "kernel_size", "reach", "n_factors", "dropout"
        )
        return SandEncoder(preparation.n_bins, preparation.n_columns, **sizes)


@dataclass(kw_only=True, repr=False, eq=False)
class GRUD(GridBaseline):
    """GRU-D (Che et al. 2018): a GRU whose inputs and state decay at learnt rates while values are missing."""

    d_model: int = 128
    learning_rate: float = 2e-3

    def _encoder(self, preparation: GridMaker) -> GrudEncoder:
        return GrudEncoder(preparation.n_columns, **self._settings("d_model", "dropout"))
