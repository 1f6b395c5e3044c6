"""Deep embedded clustering on an autoencoder, with the reconstruction term kept."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from unfilled.data.rows import Rows
from unfilled.errors import InputError, counted
from unfilled.models.autoencoding import pretrain
from unfilled.models.network import Preparation, run_on, settler
from unfilled.models.tabular import RowModel
from unfilled.nn.autoencoder import AutoencoderNet
from unfilled.nn.clusters import ClusterNet, balanced_axes, divergence, memberships, sharpened
from unfilled.training.devices import on_device
from unfilled.training.trainer import History, Run, Trainer

_AXES_FROM = 2_000
_N_REFRESHES = 10
"""How many times the target P is computed during the clustering phase."""


@dataclass(frozen=True)
class Start:
    network: ClusterNet
    history: History
    labels: np.ndarray


def k_means(latent: np.ndarray, n_clusters: int, rng: np.random.Generator) -> KMeans:
    if (n_distinct := len(np.unique(latent, axis=0))) < n_clusters:
        raise InputError(
            f"{n_clusters} clusters cannot be made from {counted(n_distinct, 'distinct row')}. Ask for fewer."
        )
    return KMeans(n_clusters, n_init=10, random_state=int(rng.integers(2**31))).fit(latent)


def axes_of(model: RowModel, autoencoder: AutoencoderNet, rows: Rows, run: Run) -> Tensor:
    """The map from the latent space to the one in which clusters are sought."""
    if not model.balance_latent:
        return torch.eye(model.d_latent, device=run.device)
    latent = run_on(autoencoder.embed, rows, run.device, run.rng.permutation(len(rows))[:_AXES_FROM])
    with torch.no_grad():
        return balanced_axes(latent, autoencoder.decoders(latent)).to(run.device)


def fit_clusters(
    model: RowModel,
    preparation: Preparation,
    rows: Rows,
    run: Run,
    *,
    n_clusters: int,
    n_init: int,
    gamma: float,
) -> Start:
    """Of several starts, the one that agrees best with the others, with its clusters in order of size."""
    starts: list[Start] = []
    for number in range(n_init):
        own = run.with_time(1 / (n_init - number))
        autoencoder, history = pretrain(model, preparation, rows, own.with_time(2 / 3))
        starts.append(_refined(model, autoencoder, history, rows, own, n_clusters, gamma))
        if starts[-1].history.stopped == "interrupted" or run.out_of_time:
            break
    agreement = [sum(adjusted_rand_score(one.labels, other.labels) for other in starts) for one in starts]
    best = starts[int(np.argmax(agreement))]
    order = np.argsort(-np.bincount(best.labels), kind="stable")
    best.network.centres.data = best.network.centres.data[order]
    return replace(best, labels=np.argsort(order)[best.labels])


def _refined(
    model: RowModel,
    autoencoder: AutoencoderNet,
    history: History,
    rows: Rows,
    run: Run,
    n_clusters: int,
    gamma: float,
) -> Start:
    axes = axes_of(model, autoencoder, rows, run)
    latent = (run_on(autoencoder.embed, rows, run.device) @ axes).cpu().numpy()
    centres = torch.from_numpy(k_means(latent, n_clusters, run.rng).cluster_centers_).to(run.device)
    first = network = ClusterNet(autoencoder, axes, centres)
    if gamma and history.stopped != "interrupted":
        network = copy.deepcopy(first)
        later = _train(model, network, rows, run, gamma)
        history = replace(later, n_epochs=history.n_epochs + later.n_epochs)
    labels = run_on(network, rows, run.device).argmax(dim=1).cpu().numpy()
    if len(np.unique(labels)) < n_clusters:  # The clustering loss emptied a cluster, so k-means stands.
        network, labels = first, run_on(first, rows, run.device).argmax(dim=1).cpu().numpy()
    return Start(network, history, labels)


def _train(model: RowModel, network: ClusterNet, rows: Rows, run: Run, gamma: float) -> History:
    settle = settler(rows, run, model.hide_unsupervised)
    target = sharpened(run_on(network, rows, run.device))

    def loss(network: ClusterNet, samples: np.ndarray) -> Tensor:
        batch = on_device(rows.batch(samples, model.hide_unsupervised, run.rng), run.device)
        latent = network.autoencoder.embed(batch)
        q = memberships(latent @ network.axes, network.centres)
        return network.autoencoder.loss(latent, batch) + gamma * divergence(target[samples], q)

    def refresh(network: ClusterNet) -> None:
        settle(network.autoencoder.standardise, network.autoencoder.body)
        target.copy_(sharpened(run_on(network, rows, run.device)))

    schedule = model._schedule(len(rows))
    # A gentler rate than in pretraining, or the latent space drifts away from the centres.
    rate, n_epochs = schedule.learning_rate / 5, max(schedule.n_epochs // 2, 1)
    schedule = replace(schedule, n_epochs=n_epochs, learning_rate=rate, n_checks=_N_REFRESHES)
    trainer = Trainer(network, n_samples=len(rows), loss=loss, validate=refresh, schedule=schedule, run=run)
    return trainer.fit("Clustering")
