"""Deep embedded clustering on an autoencoder, with the reconstruction term kept, and the number of clusters."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits
from torch import Tensor

from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, counted, warn
from unfilled.features.rows import Rows
from unfilled.features.view import View
from unfilled.fitting.plans import Piece, Plan, carried_out
from unfilled.fitting.run import History, Run
from unfilled.models.mixture import Mixture, responsibilities
from unfilled.models.networks.autoencoding import pretrain
from unfilled.models.networks.fitted import FittedNetwork, Preparation, restored, run_on, standardiser
from unfilled.models.networks.rows import RowModel
from unfilled.nn.autoencoder import AutoencoderNet
from unfilled.nn.clusters import ClusterNet, balanced_axes, divergence, memberships, sharpened
from unfilled.training.devices import copy_of, on_device, on_torch
from unfilled.training.trainer import Trainer

_AXES_FROM = 2_000
_N_REFRESHES = 5
"""How many times the target P is computed during the clustering phase."""
MOST_CLUSTERS = 10
_N_RESAMPLES = 8
_RESAMPLED_SHARE = 0.6
_MOST_ROWS = 2_000
_STABLE = 0.7
_TOLERANCE = 0.05
"""Merging two true clusters is stable too, so the most clusters within this of the best stability win."""


class Clusters(NamedTuple):
    fitted: FittedNetwork
    labels: np.ndarray
    n_clusters: int
    stability: dict[str, list[float]] | None
    """The evidence for that number, if it was chosen."""


def fit_clusters(
    model: RowModel,
    view: View,
    cohort: CohortData,
    groups: np.ndarray,
    run: Run,
    *,
    n_clusters: int | None,
    mixture: Mixture | None,
    n_init: int,
    gamma: float,
) -> Clusters:
    """Cluster the samples. `n_clusters` is `None` if it is to be chosen, and `mixture` if k-means is not corrected."""
    preparation, rows = model._prepare(cohort, view, None)
    evidence = None
    with on_torch(run) as run:
        if n_clusters is None:
            evidence = stabilities(model, preparation, rows, groups, run.with_time(0.5))
            if (most := max(evidence["stability"])) < _STABLE:
                warn(
                    f"No number of clusters is stable under resampling (at best {most:.2f} of 1). There may be none."
                )
            n_clusters = most_stable(evidence)
        best = Clustering(model, preparation, rows, run, n_clusters, mixture, gamma).fit(n_init)
    return Clusters(
        FittedNetwork(preparation, best.network.cpu(), best.history), best.labels, n_clusters, evidence
    )


def restore_clusters(model: RowModel, state: dict[str, Any], view: View, n_clusters: int) -> FittedNetwork:
    preparation = model._restore_preparation(state["preparation"], view)
    width = model.d_latent

    def build() -> ClusterNet:
        return ClusterNet(
            model._autoencoder(preparation), torch.empty(width, width), torch.empty(n_clusters, width)
        )

    return restored(state, preparation, build)


def k_means(latent: np.ndarray, n_clusters: int, rng: np.random.Generator) -> KMeans:
    if len(np.unique(latent, axis=0)) == 1 < n_clusters:
        raise InputError(
            "The network collapsed, and gives every sample the same embedding. Lower its learning_rate, or raise "
            "d_model or d_latent."
        )
    check_enough_rows(latent, n_clusters)
    with threadpool_limits(1, "openmp"):
        return KMeans(n_clusters, n_init=10, random_state=int(rng.integers(2**31))).fit(latent)


def check_enough_rows(table: np.ndarray, n_clusters: int) -> None:
    if (n_distinct := len(np.unique(np.nan_to_num(table, nan=np.inf), axis=0))) < n_clusters:
        raise InputError(
            f"{n_clusters} clusters cannot be made from {counted(n_distinct, 'distinct row')} "
            f"({counted(len(table), 'sample')}). Ask for fewer."
        )


def axes_of(model: RowModel, autoencoder: AutoencoderNet, rows: Rows, run: Run) -> Tensor:
    """The map from the latent space to the one in which clusters are sought."""
    if not model.balance_latent:
        return torch.eye(model.d_latent, device=run.device)
    latent = run_on(autoencoder.embed, rows, run.device, run.rng.permutation(len(rows))[:_AXES_FROM])
    with torch.no_grad():
        return balanced_axes(latent, autoencoder.decoders(latent)).to(run.device)


@dataclass(frozen=True)
class Start:
    network: ClusterNet
    history: History
    labels: np.ndarray


@dataclass(frozen=True)
class Clustering:
    model: RowModel
    preparation: Any
    rows: Rows
    run: Run
    n_clusters: int
    mixture: Mixture | None
    gamma: float

    def fit(self, n_init: int) -> Start:
        """Of several starts, the one that agrees best with the others, with its clusters in order of size."""
        check_enough_rows(self.rows.table, self.n_clusters)
        runs = (self.run.of(f"{self.n_clusters} clusters").of(f"start {n + 1}") for n in range(n_init))
        plan = Plan([Piece(lambda _, run: self._start(run), run) for run in runs], list)
        (starts,) = carried_out([plan], None, self.run, in_turn=True)
        agreement = [sum(adjusted_rand_score(one.labels, other.labels) for other in starts) for one in starts]
        best = starts[int(np.argmax(agreement))]
        order = np.argsort(-np.bincount(best.labels), kind="stable")
        best.network.centres.data = best.network.centres.data[order]
        return replace(best, labels=np.argsort(order)[best.labels])

    def _start(self, run: Run) -> Start:
        rows = self.rows
        autoencoder, history = pretrain(self.model, self.preparation, rows, run.with_time(0.5))
        axes = axes_of(self.model, autoencoder, rows, run)
        found = k_means(
            (run_on(autoencoder.embed, rows, run.device) @ axes).cpu().numpy(), self.n_clusters, run.rng
        )
        network = ClusterNet(autoencoder, axes, torch.from_numpy(found.cluster_centers_).to(run.device))
        start = Start(network, history, self._labels(network))
        if self.mixture is not None:
            target = responsibilities(
                rows.table, self.preparation.summaries.n_levels, found.labels_, self.n_clusters, self.mixture
            )
            start = self._continued(
                start,
                run.with_time(0.5).of("mixture"),
                self.mixture.weight,
                torch.from_numpy(target).float().to(run.device),
            )
        return self._continued(start, run.of("sharpening"), self.gamma, None) if self.gamma else start

    def _labels(self, network: ClusterNet) -> np.ndarray:
        return run_on(network, self.rows, self.run.device).argmax(dim=1).cpu().numpy()

    def _continued(self, start: Start, run: Run, weight: float, fixed: Tensor | None) -> Start:
        """`start` after a further phase of training, unless that would leave a cluster empty."""
        if (before := start.history).stopped == "interrupted":
            return start
        network = copy_of(start.network)
        later = self._train(network, run, weight, fixed)
        history = replace(
            later, n_epochs=before.n_epochs + later.n_epochs, n_planned=before.n_planned + later.n_planned
        )
        labels = self._labels(network)
        if len(np.unique(labels)) < self.n_clusters:
            return replace(start, history=history)
        return Start(network, history, labels)

    def _train(self, network: ClusterNet, run: Run, weight: float, fixed: Tensor | None) -> History:
        """Minimise reconstruction + weight KL(P || Q), where P is `fixed` or else Q sharpened now and then."""
        rows = self.rows
        hide = self.model.hide_unsupervised
        fit_scale = standardiser(rows, run, hide)
        target = sharpened(run_on(network, rows, run.device)) if fixed is None else fixed

        def loss(network: ClusterNet, samples: np.ndarray) -> Tensor:
            batch = on_device(rows.batch(samples, hide, run.rng), run.device)
            latent = network.autoencoder.embed(batch)
            q = memberships(latent @ network.axes, network.centres)
            return network.autoencoder.loss(latent, batch) + weight * divergence(target[samples], q)

        def refresh(network: ClusterNet) -> None:
            fit_scale(network.autoencoder.standardise, network.autoencoder.body)
            if fixed is None:
                target.copy_(sharpened(run_on(network, rows, run.device)))

        schedule = self.model._schedule(len(rows))
        # A target that follows the network needs a gentle rate, or the two drift away together.
        rate = schedule.learning_rate / (5 if fixed is None else 1)
        schedule = replace(
            schedule, n_epochs=max(schedule.n_epochs // 3, 1), learning_rate=rate, n_checks=_N_REFRESHES
        )
        trainer = Trainer(
            network,
            n_samples=len(rows),
            loss=loss,
            validate=refresh,
            schedule=schedule,
            run=run,
            carried={"target": target},
        )
        return trainer.fit("Clustering")


def stabilities(
    model: RowModel, preparation: Preparation, rows: Rows, groups: np.ndarray, run: Run
) -> dict[str, list[float]]:
    """For each number of clusters, how well the fits on different resamples agree.

    Each resample of the groups trains its own autoencoder, whose k-means clusters then label the same rows.
    Agreement is the adjusted Rand index of each pair of resamples.
    """
    group = np.unique(groups, return_inverse=True)[1]
    judged = run.rng.permutation(len(rows))[:_MOST_ROWS]
    labels: dict[int, list[np.ndarray]] = {k: [] for k in range(2, MOST_CLUSTERS + 1)}
    for number in range(_N_RESAMPLES):
        order = run.rng.permutation(group.max() + 1)[group].argsort(kind="stable")
        part = Rows(rows.table[order[: min(int(np.ceil(_RESAMPLED_SHARE * len(rows))), _MOST_ROWS)]])
        timed = run.with_time(1 / (_N_RESAMPLES - number))
        network, history = pretrain(model, preparation, part, timed.of(f"resample {number + 1}"))
        axes = axes_of(model, network, part, run)
        own, common = (
            (run_on(network.embed, r, run.device, s) @ axes).cpu().numpy()
            for r, s in ((part, None), (rows, judged))
        )
        most = min(len(np.unique(own, axis=0)), len(own) // 3)
        labels = {
            k: [*found, k_means(own, k, run.rng).predict(common)] for k, found in labels.items() if k <= most
        }
        if history.stopped == "interrupted":
            raise KeyboardInterrupt  # Until the number is chosen, there is no model to keep.
        if number and run.out_of_time:  # Agreement needs two.
            break
    if not labels:
        raise InputError("There are too few distinct rows to choose the number of clusters. Pass a number.")
    scores = [[adjusted_rand_score(*pair) for pair in combinations(found, 2)] for found in labels.values()]
    return {
        "n_clusters": list(labels),
        "stability": np.mean(scores, 1).tolist(),
        "std": np.std(scores, 1).tolist(),
    }


def most_stable(evidence: dict[str, list[float]]) -> int:
    stability = np.array(evidence["stability"])
    return int(evidence["n_clusters"][np.flatnonzero(stability >= stability.max() - _TOLERANCE)[-1]])
