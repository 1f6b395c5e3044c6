"""The baseline networks that take observations at their true times. They have no use for `step`."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.features.channels import Channels
from unfilled.features.points import PointMaker, Points
from unfilled.fitting.run import Run
from unfilled.models.base import View
from unfilled.models.networks.fitted import Inputs
from unfilled.models.networks.sequence import SequenceBaseline
from unfilled.nn.baselines.mtan import MtanEncoder
from unfilled.nn.baselines.strats import StratsEncoder
from unfilled.training.devices import on_device
from unfilled.training.trainer import Trainer

_EARLIEST_CUT = 0.25
"""A forecast is made from at least this share of the window."""


class PointBaseline(SequenceBaseline):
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

    def _encoder(self, preparation: PointMaker) -> StratsEncoder:
        sizes = self._settings("d_model", "n_heads", "n_layers", "dropout")
        return StratsEncoder(len(preparation.channels), **sizes)

    def _pretrain(self, encoder: Any, inputs: Inputs, samples: np.ndarray, run: Run) -> None:
        def loss(encoder: StratsEncoder, positions: np.ndarray) -> Tensor:
            batch = on_device(inputs.batch(samples[positions]), run.device)
            cut = torch.empty(len(positions), device=run.device).uniform_(
                _EARLIEST_CUT, 1 - self.forecast_horizon
            )
            return encoder.forecast_loss(batch, cut, self.forecast_horizon)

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
