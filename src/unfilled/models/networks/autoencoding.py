"""Training an autoencoder."""

import numpy as np
from torch import Tensor

from unfilled.data.cohort.samples import CohortData
from unfilled.fitting.run import Run
from unfilled.models.base import View
from unfilled.models.networks.fitted import FittedNetwork, Inputs, Preparation, run_on, settler
from unfilled.models.networks.rows import RowModel
from unfilled.nn.autoencoder import AutoencoderNet
from unfilled.training.devices import on_device, seeded
from unfilled.training.trainer import History, Trainer


def fit_autoencoder(
    model: RowModel, view: View, train: CohortData, validation: CohortData | None, run: Run
) -> FittedNetwork:
    preparation, inputs = model._prepare(train, view, None)
    held_out = None if validation is None else preparation.transform(validation)
    with seeded(run.rng, run.device):
        network, history = pretrain(model, preparation, inputs, run, held_out)
    return FittedNetwork(preparation, network.cpu(), history)


def pretrain(
    model: RowModel, preparation: Preparation, inputs: Inputs, run: Run, held_out: Inputs | None = None
) -> tuple[AutoencoderNet, History]:
    settle = settler(inputs, run, model.hide_unsupervised)

    def loss(network: AutoencoderNet, samples: np.ndarray) -> Tensor:
        batch = on_device(inputs.batch(samples, model.hide_unsupervised, run.rng), run.device)
        return network.loss(network.embed(batch), batch)

    def validate(network: AutoencoderNet) -> float | None:
        settle(network.standardise, network.body)
        if held_out is None:
            return None
        losses = run_on(
            lambda b: network.loss(network.embed(b), b).expand(len(b["value"])), held_out, run.device
        )
        return losses.mean().item()

    network, schedule = model._autoencoder(preparation).to(run.device), model._schedule(len(inputs))
    trainer = Trainer(
        network, n_samples=len(inputs), loss=loss, validate=validate, schedule=schedule, run=run
    )
    return network, trainer.fit("Training the autoencoder")
