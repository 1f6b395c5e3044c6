"""Training an autoencoder, and restoring one from a file."""

from typing import Any

import numpy as np
from torch import Tensor

from unfilled.data.cohort.samples import CohortData
from unfilled.features.view import View
from unfilled.fitting.run import History, Run
from unfilled.models.networks.fitted import FittedNetwork, Inputs, Preparation, restored, run_on, standardiser
from unfilled.models.networks.rows import RowModel
from unfilled.nn.autoencoder import AutoencoderNet
from unfilled.training.devices import built, on_device, on_torch
from unfilled.training.trainer import Trainer


def fit_autoencoder(
    model: RowModel, view: View, train: CohortData, validation: CohortData | None, run: Run
) -> FittedNetwork:
    """An autoencoder of the `train` samples, which stops early by any `validation` samples."""
    preparation, inputs = model._prepare(train, view, None)
    held_out = None if validation is None else preparation.transform(validation)
    with on_torch(run) as run:
        network, history = pretrain(model, preparation, inputs, run, held_out)
    return FittedNetwork(preparation, network.cpu(), history)


def restore_autoencoder(model: RowModel, state: dict[str, Any], view: View) -> FittedNetwork:
    preparation = model._restore_preparation(state["preparation"], view)
    return restored(state, preparation, lambda: model._autoencoder(preparation))


def pretrain(
    model: RowModel, preparation: Preparation, inputs: Inputs, run: Run, held_out: Inputs | None = None
) -> tuple[AutoencoderNet, History]:
    """A new autoencoder, trained to reconstruct the observed cells from those that are not hidden."""
    fit_scale = standardiser(inputs, run, model.hide_unsupervised)

    def loss(network: AutoencoderNet, samples: np.ndarray) -> Tensor:
        batch = on_device(inputs.batch(samples, model.hide_unsupervised, run.rng), run.device)
        return network.loss(network.embed(batch), batch)

    def validate(network: AutoencoderNet) -> float | None:
        fit_scale(network.standardise, network.body)
        if held_out is None:
            return None
        losses = run_on(
            lambda b: network.loss(network.embed(b), b).expand(len(b["value"])), held_out, run.device
        )
        return losses.mean().item()

    network, schedule = (
        built(lambda: model._autoencoder(preparation), run.device),
        model._schedule(len(inputs)),
    )
    trainer = Trainer(
        network, n_samples=len(inputs), loss=loss, validate=validate, schedule=schedule, run=run
    )
    return network, trainer.fit("Training the autoencoder")
