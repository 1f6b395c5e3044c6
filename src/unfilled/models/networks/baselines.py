"""The baseline networks on events: those on a grid of imputed bins, and those on observations at their true times."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.imputed import Filled, GridMaker, fit_grid
from unfilled.features.scaling import METHODS
from unfilled.features.sequences.channels import Channels
from unfilled.features.sequences.points import PointMaker, Points
from unfilled.features.view import View
from unfilled.fitting.run import Run
from unfilled.models.networks.base import NetworkModel
from unfilled.models.networks.fitted import Inputs
from unfilled.models.networks.summit import PAPER_SPACE
from unfilled.nn.baselines.grud import GrudEncoder
from unfilled.nn.baselines.mtan import MtanEncoder
from unfilled.nn.baselines.sand import SandEncoder
from unfilled.nn.baselines.strats import StratsEncoder
from unfilled.nn.baselines.tcn import TcnEncoder, covering_kernel
from unfilled.nn.baselines.transformer import TransformerEncoder
from unfilled.nn.cores import Work, mean_of_shards
from unfilled.nn.heads import Predictor
from unfilled.nn.layers import GENERATOR
from unfilled.training.devices import on_device
from unfilled.training.schedule import TrainingSchedule, scaled_batch_size, scaled_epochs
from unfilled.training.trainer import Trainer

_SPACE = {"learning_rate": (2e-4, 5e-3), "hide": (0.0, 0.5), "dropout": (0.0, 0.5), "d_model": [32, 64, 128]}
_EARLIEST_CUT = 0.25
"""STraTS forecasts from at least this share of the window."""


@dataclass(kw_only=True, repr=False, eq=False)
class SequenceBaseline(NetworkModel):
    """A baseline network on events. Each has these settings beside its own.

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
        """A new module from a batch of the preparation's inputs to (samples, width), with that width as `d_out`."""

    def _predictor(self, preparation: Any, d_out: int) -> Predictor:
        encoder = self._encoder(preparation)
        return Predictor(
            encoder, d_in=encoder.d_out, d_hidden=self.d_head, d_out=d_out, dropout=0.0, standardise=False
        )

    def _schedule(self, n_samples: int) -> TrainingSchedule:
        batch_size = self.batch_size or scaled_batch_size(n_samples, 64, fewest=16)
        n_epochs = scaled_epochs(
            n_samples, batch_size, usual=self._usual_epochs, fewest_steps=200, most_steps=10_000
        )
        return TrainingSchedule(n_epochs, batch_size, self.learning_rate, self.weight_decay)


class GridBaseline(SequenceBaseline):
    """Its batch has imputed bins: `value` and `observed`, as (samples, bins, columns)."""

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

    _shard_size: ClassVar[int | None] = 32
    _usual_epochs: ClassVar[int] = 10
    _rules: ClassVar[dict[str, rules.Rule]] = (
        GridBaseline._rules | rules.LAYERS | {"d_feedforward": rules.COUNT}
    )
    _space: ClassVar[dict[str, Any]] = PAPER_SPACE | {"n_layers": [1, 2, 4, 8, 16]}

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
    _space: ClassVar[dict[str, Any]] = _SPACE | {"n_layers": [2, 3, 4, 5]}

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

    _shard_size: ClassVar[int | None] = 32
    _rules: ClassVar[dict[str, rules.Rule]] = (
        GridBaseline._rules | rules.LAYERS | dict.fromkeys(["kernel_size", "reach", "n_factors"], rules.COUNT)
    )
    _space: ClassVar[dict[str, Any]] = _SPACE | {
        "n_layers": [1, 2, 4],
        "reach": [3, 6, 12, 48],
        "n_factors": [4, 12, 24],
    }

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

    _space: ClassVar[dict[str, Any]] = _SPACE | {"d_model": [32, 64, 128, 256]}

    def _encoder(self, preparation: GridMaker) -> GrudEncoder:
        return GrudEncoder(preparation.n_columns, **self._settings("d_model", "dropout"))


class PointBaseline(SequenceBaseline):
    """Its batch has each observation's `sample`, `time`, `channel` and `value`."""

    def _prepare(self, cohort: CohortData, view: View, step: Any) -> tuple[PointMaker, Points]:
        maker = PointMaker(view.window, Channels.fit(cohort, view.window, view.vocabulary, self.scaling))
        return maker, maker.transform(cohort)

    def _restore_preparation(self, state: dict[str, Any], view: View) -> PointMaker:
        return PointMaker(view.window, Channels.from_state(state, view.vocabulary))


@dataclass(kw_only=True, repr=False, eq=False)
class MTAN(PointBaseline):
    """Multi-time attention (Shukla and Marlin 2021), in its form with an encoder alone.

    Args:
        d_time: The width of a time's embedding.
        n_heads: How many kernels interpolate each variable.
        n_references: The evenly spread times at which they do.
    """

    d_model: int = 256
    d_head: int = 20
    d_time: int = 128
    n_heads: int = 1
    n_references: int = 32

    _usual_epochs: ClassVar[int] = 10
    _rules: ClassVar[dict[str, rules.Rule]] = PointBaseline._rules | dict.fromkeys(
        ["d_time", "n_heads", "n_references"], rules.COUNT
    )
    _space: ClassVar[dict[str, Any]] = _SPACE | {
        "d_model": [64, 128, 256],
        "n_heads": [1, 2],
        "n_references": [16, 32, 64],
    }

    def _encoder(self, preparation: PointMaker) -> MtanEncoder:
        sizes = self._settings("d_model", "d_time", "n_heads", "n_references", "dropout")
        return MtanEncoder(len(preparation.channels), **sizes)


@dataclass(kw_only=True, repr=False, eq=False)
class STraTS(PointBaseline):
    """The self-supervised Transformer for time series (Tipirneni and Reddy 2022).

    Args:
        n_heads: Attention heads; they must divide `d_model`.
        n_layers: Transformer layers.
        pretraining: Epochs of forecasting that come first, for each epoch on the outcome.
        forecast_horizon: How far ahead it forecasts, as a share of the window.
    """

    n_heads: int = 4
    n_layers: int = 2
    pretraining: float = 0.5
    forecast_horizon: float = 0.05
    dropout: float = 0.1
    learning_rate: float = 2e-3

    _shard_size: ClassVar[int | None] = 16
    _usual_epochs: ClassVar[int] = 6
    _rules: ClassVar[dict[str, rules.Rule]] = (
        PointBaseline._rules
        | rules.LAYERS
        | {
            "pretraining": rules.NOT_NEGATIVE,
            "forecast_horizon": rules.Rule(
                "a share above 0, up to 0.5", lambda v: rules.PART.holds(v) and v <= 0.5
            ),
        }
    )
    _space: ClassVar[dict[str, Any]] = _SPACE | {"n_layers": [1, 2, 3], "pretraining": [0.0, 0.5, 1.0]}

    def _encoder(self, preparation: PointMaker) -> StratsEncoder:
        sizes = self._settings("d_model", "n_heads", "n_layers", "dropout")
        return StratsEncoder(len(preparation.channels), **sizes)

    def _pretrain(self, encoder: Any, inputs: Inputs, samples: np.ndarray, run: Run) -> None:
        def loss_of(positions: np.ndarray) -> Work:
            batch = on_device(inputs.batch(samples[positions]), run.device)
            cut = torch.empty(len(positions))
            cut.uniform_(_EARLIEST_CUT, 1 - self.forecast_horizon, generator=GENERATOR.get())
            return partial(encoder.forecast_loss, batch, cut.to(run.device), self.forecast_horizon)

        def loss(encoder: StratsEncoder, positions: np.ndarray) -> Tensor:
            return mean_of_shards(loss_of, positions, self._shard_size, encoder)

        schedule = self._schedule(len(samples))
        if n_epochs := math.ceil(self.pretraining * (run.max_epochs or schedule.n_epochs)):
            own = replace(run.with_time(1 / 3).of("pretraining"), max_epochs=n_epochs, until=1.0)
            trainer = Trainer(
                encoder,
                n_samples=len(samples),
                loss=loss,
                validate=lambda _: None,
                schedule=schedule,
                run=own,
            )
            if trainer.fit("Pretraining").stopped == "interrupted":
                raise KeyboardInterrupt  # Nothing predicts the outcome yet, so there is no model to keep.
