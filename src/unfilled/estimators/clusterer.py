"""`Clusterer`: groups of like samples, with soft memberships."""

from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
import torch
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from unfilled import rules
from unfilled.checks.gap_pattern import warn_of_gap_clusters
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import warn
from unfilled.estimators import labelled
from unfilled.estimators.base import Estimator
from unfilled.features.fingerprint import digest
from unfilled.features.rows import Rows
from unfilled.fitting.run import Run
from unfilled.models import registry
from unfilled.models.networks.clustering import Clustering
from unfilled.models.networks.fitted import FittedNetwork, Preparation, restored
from unfilled.models.networks.rows import RowModel
from unfilled.models.networks.stability import most_stable, stabilities
from unfilled.nn.clusters import ClusterNet
from unfilled.training.devices import seeded

_STABLE = 0.7


class Clusterer(ClusterMixin, Estimator):
    """Deep embedded clustering of a table with gaps, or of events by their summaries.

    Args:
        n_clusters: How many clusters to make, or `"auto"` to choose from 2 to 10 by stability under resampling.
        model: `"anynet"` (also `"auto"`), `"mlp"`, or a settings object.
        init: `"k-means"` on the bottleneck, as in the paper; `"mixture"` then allows for unequal spreads.
        n_init: Starts, each with its own autoencoder. The one that agrees best with the others is kept.
        gamma: The weight of the clustering loss beside the reconstruction; with 0, the start stands.

    The other arguments are those of `Classifier`; `max_epochs` applies to each phase of each start.

    Attributes:
        labels_: The cluster of each training sample, from 0 for the largest. A model file does not hold them.
        n_clusters_: The number of clusters.
    """

    model_: RowModel

    _rules: ClassVar[dict[str, rules.Rule]] = Estimator._rules | {
        "n_clusters": rules.Rule(
            'a whole number from 1, or "auto"', lambda v: rules.COUNT.holds(v) or str(v) == "auto"
        ),
        "init": rules.one_of("mixture", "k-means"),
        "n_init": rules.COUNT,
        "gamma": rules.NOT_NEGATIVE,
    }

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        model: Any = "auto",
        init: str = "mixture",
        n_init: int = 3,
        gamma: float = 0.1,
        window: Any = None,
        step: Any = None,
        categorical: Any = None,
        allow: Any = None,
        max_epochs: int | None = None,
        time_limit: float | None = None,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool | None = None,
        checkpoint: Any = None,
    ) -> None:
        super().__init__(
            model,
            window=window,
            step=step,
            categorical=categorical,
            allow=allow,
            max_epochs=max_epochs,
            time_limit=time_limit,
            device=device,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
            checkpoint=checkpoint,
        )
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.gamma = gamma

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Cluster all of `X`. A column that `y` names is no input; resamples keep each of `groups` together."""
        run, model = self._begin(), registry.resolve_unsupervised(self.model, "Clusterer")
        layout, cohort = self._unsupervised(X, y, groups)
        groups = labelled.groups_of(cohort, groups)
        key = cache(lambda: self._key([layout.facts(), digest(cohort), groups.tolist()]))
        view, training = self._unsupervised_view(layout, cohort, groups, key)
        preparation, rows = model._prepare(cohort, view, None)
        run = self._resumable(run, key, view)
        with self._threads(), seeded(run.rng, run.device):
            n_clusters, evidence = self._how_many(model, preparation, rows, groups, run)
            best = Clustering(model, preparation, rows, run, n_clusters, self.init, self.gamma).fit(
                self.n_init
            )
        warn_of_gap_clusters(cohort, view.window, view.vocabulary, best.labels)
        self.labels_, self.n_clusters_ = best.labels, n_clusters
        fitted = FittedNetwork(preparation, best.network.cpu(), best.history)
        self._keep(model, layout, view, fitted, training | {"stability": evidence})
        return self

    def fit_predict(self, X: Any, y: Any = None, **keywords: Any) -> np.ndarray:
        """Fit, and give `labels_`."""
        return self.fit(X, y, **keywords).labels_

    def _how_many(
        self, model: RowModel, preparation: Preparation, rows: Rows, groups: np.ndarray, run: Run
    ) -> tuple[int, dict[str, list[float]] | None]:
        """The number of clusters, and the evidence for it if it was chosen."""
        if self.n_clusters != "auto":
            return int(self.n_clusters), None
        evidence = stabilities(model, preparation, rows, groups, run.with_time(0.5))
        if (best := max(evidence["stability"])) < _STABLE:
            warn(
                f"No number of clusters is stable under resampling (at best {best:.2f} of 1). There may be none."
            )
        return most_stable(evidence), evidence

    @property
    def stability_(self) -> pl.DataFrame | None:
        """With `n_clusters="auto"`, the mean and `std` of the resamples' agreement at each `n_clusters`."""
        check_is_fitted(self)
        evidence = self._training["stability"]
        return None if evidence is None else pl.DataFrame(evidence)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Soft memberships, as (samples, clusters). They sum to 1, but are not calibrated probabilities."""
        return self._memberships(self._cohort(X))

    def predict(self, X: Any) -> np.ndarray:
        """The nearest cluster of each sample."""
        return self.predict_proba(X).argmax(axis=1)

    def _memberships(self, cohort: CohortData) -> np.ndarray:
        memberships = self._outputs(cohort).astype(np.float64)
        return memberships / memberships.sum(axis=1, keepdims=True)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"n_clusters": self.n_clusters_}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = super()._from_state(state)
        model, self.n_clusters_ = self.model_, state["n_clusters"]
        preparation = model._restore_preparation(state["fitted"]["preparation"], self._view)
        self._fitted = restored(
            state["fitted"],
            preparation,
            lambda: ClusterNet(
                model._autoencoder(preparation),
                torch.empty(model.d_latent, model.d_latent),
                torch.empty(self.n_clusters_, model.d_latent),
            ),
        )
        return self
