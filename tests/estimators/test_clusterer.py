import warnings

import numpy as np
import polars as pl
import pytest
import torch
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

import unfilled as uf
from helpers import planted
from unfilled.models.mixture import Mixture, responsibilities
from unfilled.models.networks import clustering


def mixture(sizes, seed=0, missing=0.2):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(y), 12)) + 4 * np.tile(np.eye(4), 3)[y]
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="error", category=uf.DataWarning):
        return uf.Clusterer(3, n_init=3, random_state=0).fit(mixture([150, 35, 30])[0])


def test_unequal_groups_are_found_largest_first(model):
    assert adjusted_rand_score(mixture([150, 35, 30])[1], model.labels_) > 0.9
    assert sorted(np.bincount(model.labels_), reverse=True) == np.bincount(model.labels_).tolist()


def test_a_training_row_gets_its_own_cluster_and_new_rows_theirs(model):
    X, _ = mixture([150, 35, 30])
    assert [model.predict(X[i : i + 1])[0] for i in range(0, 215, 10)] == model.labels_[::10].tolist()
    new, y = mixture([40, 40, 40], seed=1)
    assert adjusted_rand_score(y, model.predict(new)) > 0.85
    np.testing.assert_allclose(model.predict_proba(new).sum(axis=1), 1)


def test_memberships_are_the_students_t_kernel_of_the_embedding(model):
    X = mixture([5, 5, 5])[0]
    kernel = 1 / (
        1
        + ((model.embed(X)[:, None] - model._trained.fitted.network.centres.detach().numpy()) ** 2).sum(
            axis=2
        )
    )
    np.testing.assert_allclose(model.predict_proba(X), kernel / kernel.sum(axis=1, keepdims=True), atol=1e-6)


def test_the_clustering_loss_sharpens_the_memberships():
    X = mixture([50, 50])[0]
    loose, sharp = (
        uf.Clusterer(2, init="k-means", n_init=1, gamma=gamma, max_epochs=60, random_state=0).fit(X)
        for gamma in (0, 3)
    )
    assert sharp.predict_proba(X).max(axis=1).mean() > loose.predict_proba(X).max(axis=1).mean()


def test_no_cluster_is_empty_even_if_training_empties_one(monkeypatch):
    train = clustering.Clustering._train

    def emptying(self, network, *arguments):
        history = train(self, network, *arguments)
        network.centres.data[0] = 1e3
        return history

    monkeypatch.setattr(clustering.Clustering, "_train", emptying)
    assert set(uf.Clusterer(6, n_init=1, max_epochs=4, random_state=0).fit_predict(mixture([30])[0])) == set(
        range(6)
    )


def test_more_clusters_than_distinct_rows_is_refused():
    X = np.tile([[1.0, np.nan], [2.0, 5.0], [np.nan, 1.0]], (10, 1))
    with pytest.raises(uf.InputError, match="4 clusters cannot be made from 3 distinct rows"):
        uf.Clusterer(4).fit(X)


@pytest.mark.parametrize("sizes", [[70, 70], [60, 50, 50, 40]])
def test_auto_finds_the_number_and_shows_its_evidence(sizes, tmp_path):
    model = uf.Clusterer("auto", n_init=1, max_epochs=50, random_state=0).fit(mixture(sizes)[0])
    assert model.n_clusters_ == len(sizes)
    assert model.stability_["n_clusters"].to_list() == list(range(2, 11))
    assert model.stability_["stability"][len(sizes) - 2] > 0.9
    model.save(tmp_path / "m")
    assert uf.load(tmp_path / "m").stability_.equals(model.stability_)


def test_auto_says_when_nothing_is_stable():
    with pytest.warns(uf.DataWarning, match="No number of clusters is stable"):
        uf.Clusterer("auto", n_init=1, max_epochs=20, random_state=0).fit(mixture([120])[0])


def test_clusters_that_follow_the_gaps_warn_by_variable():
    X, y = mixture([60, 60], missing=0)
    frame = pl.DataFrame(X).with_columns(biopsy=pl.Series(np.where(y == 1, X[:, 3], np.nan)))
    with pytest.warns(uf.DataWarning, match='mostly follow which values are missing.*"biopsy"'):
        uf.Clusterer(2, n_init=1, max_epochs=30, random_state=0).fit(frame)


def test_events_are_clustered_by_their_summaries():
    cohort = planted(150, effect=4).read(include=["marker", "pulse"])
    labels = uf.Clusterer(2, n_init=1, random_state=0).fit_predict(cohort)
    assert adjusted_rand_score(cohort.labels("sick"), labels) > 0.9


@pytest.mark.parametrize(
    ("owner", "name", "at"),
    [(clustering.AutoencoderNet, "loss", step) for step in (55, 70, 90, 130)] + [(clustering, "k_means", 1)],
)
def test_ctrl_c_in_any_phase_or_start_keeps_a_trained_model(interrupt, owner, name, at):
    X, y = mixture([30, 30])
    calls = interrupt(owner, name, at)
    with pytest.warns(uf.DataWarning, match="interrupted"):
        assert adjusted_rand_score(y, uf.Clusterer(2, max_epochs=60, random_state=0).fit_predict(X)) > 0.9
    assert len(calls) == at + 1


def test_ctrl_c_before_the_number_is_chosen_leaves_no_model(interrupt):
    interrupt(clustering.AutoencoderNet, "loss", at=5)
    with pytest.raises(KeyboardInterrupt):
        uf.Clusterer("auto").fit(mixture([30, 30])[0])


@pytest.mark.parametrize("n_clusters", [2, "auto"])
@pytest.mark.filterwarnings("ignore:No number of clusters")
def test_a_time_limit_with_no_room_still_gives_a_model_and_says_so(n_clusters):
    with pytest.warns(uf.DataWarning, match="time limit left room for .% of"):
        assert (
            len(
                set(
                    uf.Clusterer(n_clusters, time_limit=1e-9, random_state=0).fit_predict(
                        mixture([30, 30])[0]
                    )
                )
            )
            >= 2
        )


def test_the_mixture_gives_a_scattered_group_its_milder_members_back():
    rng, y = np.random.default_rng(0), np.repeat([0, 1], [600, 150])
    X = rng.normal(size=(750, 4)) * np.where(y, 4, 1)[:, None] + 5 * y[:, None]
    X[rng.random(X.shape) < 0.3] = np.nan
    start = (np.nan_to_num(X).sum(axis=1) > 12) * 1
    odds = np.log(150 / 600) + np.nansum(norm.logpdf(X, 5, 4) - norm.logpdf(X), axis=1)
    found = responsibilities(X, np.zeros(4, int), start, 2, Mixture()).argmax(axis=1)
    assert (found == (odds > 0)).mean() > 0.985 > 0.96 > (start == (odds > 0)).mean()


def test_a_collapsed_network_is_not_blamed_on_the_data(monkeypatch):
    monkeypatch.setattr(
        "unfilled.models.networks.clustering.axes_of",
        lambda model, *_: torch.zeros(model.d_latent, model.d_latent),
    )
    with pytest.raises(uf.InputError, match=r"collapsed.*learning_rate"):
        uf.Clusterer(2, max_epochs=1).fit(np.random.default_rng(0).normal(size=(40, 3)))
