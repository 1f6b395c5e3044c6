"""Finding clusters that mostly follow which values are missing."""

import numpy as np
from sklearn.metrics import cohen_kappa_score
from sklearn.tree import DecisionTreeClassifier

from unfilled.data.cohort.samples import CohortData
from unfilled.errors import listed, warn
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window

_MOST_SAMPLES = 4_000
_MOSTLY = 0.6
"""Cohen's kappa between the clusters and a guess at them from the gaps alone."""


def warn_of_gap_clusters(
    cohort: CohortData, window: Window, vocabulary: Vocabulary, clusters: np.ndarray
) -> None:
    """Warn if a small tree, shown only which variables each sample has, can guess the clusters of others."""
    chosen = np.random.default_rng(0).permutation(len(cohort))[:_MOST_SAMPLES]
    has = np.zeros((len(chosen), len(vocabulary)), dtype=bool)
    for seen in vocabulary.observations(cohort[chosen], window):
        has[seen.cohort_sample, seen.variable] = True
    # For an event without a value, being absent is the information itself.
    has[:, [variable.kind == "event" for variable in vocabulary.variables]] = False
    clusters = clusters[chosen]
    guess = np.empty(len(chosen), dtype=int)
    if len(chosen) < 20 or clusters.max() == clusters.min():
        return
    tree = DecisionTreeClassifier(max_leaf_nodes=4 * (clusters.max() + 1), min_samples_leaf=2, random_state=0)
    for fold in range(4):
        held = np.arange(len(chosen)) % 4 == fold
        guess[held] = tree.fit(has[~held], clusters[~held]).predict(has[held])
    if cohen_kappa_score(clusters, guess) >= _MOSTLY:
        weight = tree.feature_importances_
        names = [vocabulary.names[i] for i in np.argsort(-weight)[:3] if weight[i] >= 0.1 * weight.max()]
        warn(
            f"The clusters mostly follow which values are missing, above all those of {listed(names)}: that "
            f"alone places {np.mean(guess == clusters):.0%} of the samples. They may reflect who was measured "
            "for what. Look at their profile, and consider leaving those variables out."
        )
