"""`Clusterer`: groups of like samples, with soft memberships."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import ClusterMixin

from unfilled import rules
from unfilled.checks.gap_pattern import warn_of_gap_clusters
from unfilled.estimators.base import Estimator, shared_arguments, trained
from unfilled.estimators.inputs import Layout
from unfilled.estimators.labelled import unlabelled_data
from unfilled.estimators.record import ClusteringRecord
from unfilled.estimators.setup import FitSetup
from unfilled.estimators.stored.migrations import MIXTURE_OF_FORMAT_1
from unfilled.estimators.trained import TrainedClusters
from unfilled.features.fingerprint import digest
from unfilled.features.view import View
from unfilled.models import registry
from unfilled.models.mixture import Mixture
from unfilled.threads import threads

if TYPE_CHECKING:
    from unfilled.models.networks.rows import RowModel


class Clusterer(ClusterMixin, Estimator[TrainedClusters]):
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

    Examples:
        >>> import numpy as np, unfilled as uf
        >>> table = np.random.default_rng(0).normal(size=(90, 4)) + np.repeat([0, 8], [60, 30])[:, None]
        >>> table[::7, 0] = np.nan
        >>> np.bincount(uf.Clusterer(2, n_init=1, max_epochs=5, random_state=0).fit(table).labels_).tolist()
        [60, 30]
    """

    model_: "RowModel"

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
        super().__init__(**shared_arguments(locals()))
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.gamma = gamma

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Cluster all of `X`. A column that `y` names is no input; resamples keep each of `groups` together."""
        from unfilled.models.networks.clustering import fit_clusters

        run = self._begin()
        model = registry.resolve_unsupervised(self.model, "Clusterer")
        layout, cohort, groups = unlabelled_data(X, y, groups)
        setup = FitSetup(self, layout, lambda: [layout.facts(), digest(cohort), groups.tolist()])
        view, record = setup.without_outcome(cohort, groups)
        wanted = None if self.n_clusters == "auto" else int(self.n_clusters)
        run = setup.resumable(run, view, model)
        mixture = MIXTURE_OF_FORMAT_1 if setup.is_begun_in_format_1() else Mixture()
        with threads(self.n_jobs):
            found = fit_clusters(
                model,
                view,
                cohort,
                groups,
                run,
                n_clusters=wanted,
                mixture=mixture if self.init == "mixture" else None,
                n_init=self.n_init,
                gamma=self.gamma,
            )
        warn_of_gap_clusters(cohort, view.window, view.vocabulary, found.labels)
        self.labels_ = found.labels
        parts = TrainedClusters(
            model=model,
            layout=layout,
            view=view,
            fitted=found.fitted,
            record=ClusteringRecord(**record.state(), stability=found.stability),
            notes=setup.notes,
            n_clusters=found.n_clusters,
        )
        return self._keep(parts)

    def fit_predict(self, X: Any, y: Any = None, **keywords: Any) -> np.ndarray:
        """Fit, and give `labels_`."""
        return self.fit(X, y, **keywords).labels_

    @property
    def n_clusters_(self) -> int:
        return self._trained.n_clusters

    @property
    def stability_(self) -> pl.DataFrame | None:
        """With `n_clusters="auto"`, the mean and `std` of the resamples' agreement at each `n_clusters`."""
        evidence = trained(self).record.stability
        return None if evidence is None else pl.DataFrame(evidence)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Soft memberships, as (samples, clusters). They sum to 1, but are not calibrated probabilities."""
        own = trained(self)
        return own.memberships(own.cohort(X))

    def predict(self, X: Any) -> np.ndarray:
        """The nearest cluster of each sample."""
        return self.predict_proba(X).argmax(axis=1)

    def _restored(self, state: dict[str, Any], layout: Layout, view: View) -> TrainedClusters:
        from unfilled.models.networks.clustering import restore_clusters

        return TrainedClusters(
            model=self.model_,
            layout=layout,
            view=view,
            fitted=restore_clusters(self.model_, state["fitted"], view, state["n_clusters"]),
            record=ClusteringRecord(**state["training"]),
            n_clusters=state["n_clusters"],
        )
