"""The SUMMIT paper's baselines: that each learns, and what makes each the method that it is."""

import importlib.util

import numpy as np
import polars as pl
import pytest
import torch
import xgboost
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import roc_auc_score

import unfilled as uf
from helpers import LONG, followed, gappy_table, planted, tree_job
from unfilled.data.cohort.splits import Split
from unfilled.features import imputed
from unfilled.features.sequences import points
from unfilled.models import tree_baselines
from unfilled.nn.baselines.grud import GrudEncoder
from unfilled.nn.baselines.mtan import MtanEncoder
from unfilled.nn.baselines.sand import SandEncoder, dense_interpolation
from unfilled.nn.baselines.strats import StratsEncoder
from unfilled.nn.baselines.tcn import TcnEncoder, covering_kernel
from unfilled.nn.baselines.transformer import TransformerEncoder
from unfilled.training.trainer import Trainer
from unfilled.trees import process

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TREES, NETWORKS = ["forest", "xgboost"], ["transformer", "tcn", "sand", "mtan", "strats", "grud"]
FRAME, Y = gappy_table(120)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", TREES + NETWORKS)
def test_the_default_sizes_find_a_planted_signal(name):
    train, test = planted(400, effect=3).read(), planted(300, seed=1, effect=3).read()
    model = uf.Classifier(name, window=24, step=8, max_epochs=8, random_state=0).fit(train, "sick")
    assert roc_auc_score(test.labels("sick"), model.predict_proba(test)[:, 1]) >= 0.95


def test_a_pair_that_does_not_exist_is_refused_by_name():
    with pytest.raises(uf.InputError, match='"tcn" needs events with times'):
        uf.Classifier("tcn").fit(FRAME, Y)
    for model in ("forest", uf.models.Ensemble(members=["linear", "forest"])):
        with pytest.raises(uf.InputError, match='Survival cannot use the model "forest"'):
            uf.Survival(model).fit(FRAME, followed(1.0 * Y))
    with pytest.raises(uf.InputError, match="n_heads=5 does not divide d_model=64"):
        uf.Classifier(uf.models.STraTS(n_heads=5)).fit(FRAME, Y)


def test_xgboost_is_needed_to_fit_and_not_to_load(tmp_path, monkeypatch):
    model = uf.Classifier("xgboost").fit(FRAME, Y)
    model.save(tmp_path / "m")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    np.testing.assert_array_equal(uf.load(tmp_path / "m").predict_proba(FRAME), model.predict_proba(FRAME))
    with pytest.raises(uf.InputError, match='pip install "xgboost'):
        model.fit(FRAME, Y)


@pytest.mark.parametrize(
    ("name", "module", "limit", "message"),
    [
        ("tcn", imputed, "MAX_GRID", "fills a grid of 4 bins by 9"),
        ("forest", tree_baselines, "MAX_TABLE", "flattened bins would have 8,640 cells"),
        ("mtan", points, "MAX_POINTS", "has 41 observations in its window"),
    ],
)
def test_past_a_limit_it_refuses(cohort, monkeypatch, name, module, limit, message):
    monkeypatch.setattr(module, limit, 30)
    with pytest.raises(uf.InputError, match=message):
        uf.Classifier(name, window=24, step=6).fit(cohort, "sick")


def test_the_grid_has_the_training_mean_or_mode_in_its_gaps():
    rows = [
        (1, 0, "x", "0"),
        (1, 1, "x", "2"),
        (2, 1, "x", "10"),
        (1, 0, "c", "b"),
        (1, 1, "c", "b"),
        (2, 1, "c", "a"),
    ]
    cohort = uf.read_events(pl.DataFrame(rows, list(LONG.values()), orient="row"), **LONG, start=0)
    model = uf.Classifier(uf.models.GRUD(scaling="minmax"), window=2, step=1, max_epochs=1, allow="c").fit(
        cohort, [0, 1]
    )
    batch = model._trained.fitted.preparation.transform(cohort._data).batch(np.array([1]))
    # The columns are a, b, x and the entry count.
    np.testing.assert_allclose(batch["value"], [[[0, 1, 0.4, 0], [1, 0, 1, 1]]], atol=1e-6)
    np.testing.assert_array_equal(batch["observed"], [[[0, 0, 0, 1], [1, 1, 1, 1]]])


def job(name, n_classes):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(200, 4)).round(1).astype(np.float32)  # Many rows lie exactly on a threshold.
    y = table[:, 0] + table[:, 1] * table[:, 2]
    y = y if name == "squares" else np.searchsorted([0, 1][: n_classes - 1], y)
    split, parameters = Split(np.arange(200), np.arange(0)), {"n_trees": 10, "seed": 3, "n_jobs": 1}
    return tree_job(table, y, name, np.arange(n_classes) / 2, [split], parameters)


OBJECTIVES = [("classes", 2), ("classes", 3), ("squares", 1)]


@pytest.mark.parametrize(("name", "d_out"), OBJECTIVES)
def test_the_stored_forest_is_scikit_learns(name, d_out):
    own = job(name, d_out)
    found, new = process.grow_here("forest", own).trees[0], own.table[:, ::-1].copy()
    kind = RandomForestRegressor if d_out == 1 else RandomForestClassifier
    forest = kind(10, random_state=3).fit(own.table, own.rows.labels)
    expected = forest.predict(new)[:, None] if d_out == 1 else forest.predict_proba(new)[:, 1:]
    np.testing.assert_allclose(found(new, d_out)[:, -expected.shape[1] :], expected, atol=1e-9)


@pytest.mark.parametrize("grow", [process.grow_here, process.grow_apart], ids=["here", "apart"])
@pytest.mark.parametrize(("name", "d_out"), OBJECTIVES)
def test_the_stored_boosting_is_xgboosts(name, d_out, grow):
    own = job(name, d_out)
    start = own.objective.start[-1:] if d_out < 3 else own.objective.start
    data = xgboost.DMatrix(own.table, own.rows.labels, base_margin=np.tile(start, (200, 1)))
    settings = [{}, {"objective": "binary:logistic"}, {"objective": "multi:softprob", "num_class": 3}][
        d_out - 1
    ]
    expected = (
        xgboost.train(settings | {"nthread": 1}, data, 10).predict(data, output_margin=True).reshape(200, -1)
    )
    found = own.objective.start + grow("xgboost", own).trees[0](own.table, d_out)
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, atol=1e-5)


@pytest.mark.parametrize("name", TREES)
def test_trees_take_many_classes_join_an_ensemble_and_heed_a_time_limit(name):
    y = np.where(Y, "b", np.where(FRAME["c"].fill_null(0) > 0, "a", "c"))
    model = uf.Classifier(uf.models.Ensemble(members=[name], n_folds=2), random_state=0).fit(FRAME, y)
    assert model.members_["auroc"][0] > 0.85
    assert (model.predict(FRAME) == y).mean() > 0.85
    with pytest.warns(uf.DataWarning, match="time limit left room"):
        uf.Classifier(name, time_limit=1e-3).fit(FRAME, Y)


def grid(n_bins=12):
    return {"value": torch.randn(2, n_bins, 3), "observed": (torch.rand(2, n_bins, 3) < 0.5).float()}


def moved_by(function, batch, bin):
    """For each output, whether it changes with the values of one bin."""
    other = batch | {"value": batch["value"] + 3 * (torch.arange(batch["value"].shape[1]) == bin)[:, None]}
    with torch.no_grad():
        return ((function(batch) - function(other)).abs().amax(dim=(0, -1)) > 1e-7).tolist()


def test_the_transformer_has_a_token_for_each_bin_and_knows_their_order_and_mask():
    network, batch = (
        TransformerEncoder(12, 3, d_model=8, d_feedforward=8, n_heads=2, n_layers=2, dropout=0),
        grid(),
    )
    backwards = {name: each.flip(1) for name, each in batch.items()}
    assert not torch.allclose(network(batch), network(backwards), atol=1e-3)
    assert not torch.allclose(network(batch), network(batch | {"observed": 1 - batch["observed"]}), atol=1e-3)
    network.positions.zero_()
    torch.testing.assert_close(network(batch), network(backwards))


def test_the_tcn_is_causal_with_the_reach_of_its_dilations():
    network = TcnEncoder(3, d_model=32, n_layers=2, kernel_size=2, dropout=0)
    assert moved_by(network.states, grid(), 3) == [3 <= bin <= 3 + 2 * (1 + 2) for bin in range(12)]


@pytest.mark.parametrize("n_bins", [1, 13, 14, 40])
def test_the_tcn_sees_its_whole_window(n_bins):
    network = TcnEncoder(3, d_model=32, n_layers=2, kernel_size=covering_kernel(n_bins, 2), dropout=0)
    assert moved_by(network.states, grid(n_bins), 0)[-1]


@pytest.mark.parametrize("training", [True, False])
def test_sand_is_causal_within_its_reach(training):
    sizes = {
        "d_model": 8,
        "n_heads": 2,
        "n_layers": 2,
        "kernel_size": 2,
        "reach": 2,
        "n_factors": 3,
        "dropout": 0,
    }
    network = SandEncoder(12, 3, **sizes).train(training)
    assert moved_by(network.states, grid(), 3) == [3 <= bin <= 3 + 1 + 2 * 2 for bin in range(12)]


def test_dense_interpolation_follows_its_papers_loop():
    states, expected = torch.randn(1, 5, 2), torch.zeros(3, 2)
    for t, m in np.ndindex(5, 3):
        expected[m] += (1 - abs(3 * (t + 1) / 5 - (m + 1)) / 3) ** 2 * states[0, t]
    torch.testing.assert_close(dense_interpolation(states, 3)[0] * 5, expected)


@torch.no_grad()
def test_grud_decays_its_inputs_and_its_state_as_its_paper_says():
    network, batch, mean = GrudEncoder(3, d_model=4, dropout=0), grid(), torch.tensor([0.5, -1.0, 0.0])
    network.input_bias.normal_(std=0.1)
    batch["value"] = torch.where(batch["observed"] > 0, batch["value"], mean)
    state, last, delta = torch.zeros(2, 4), mean, torch.zeros(2, 3)
    for x, m in zip(batch["value"].unbind(1), batch["observed"].unbind(1), strict=True):
        gamma = torch.exp(-(network.input_rate * delta + network.input_bias).clamp(min=0))
        x, last = m * x + (1 - m) * (gamma * last + (1 - gamma) * mean), m * x + (1 - m) * last
        state = network.cell(
            torch.cat([x, m], dim=1), torch.exp(-network.state_rate(delta).clamp(min=0)) * state
        )
        delta = 1 / 12 + (1 - m) * delta
    torch.testing.assert_close(network(batch), state)


def observations():
    """Of three samples, the second of which has none. Channel 3 is static."""
    channel = torch.tensor([0, 0, 0, 1, 3, 2, 0, 2])
    return {
        "lengths": torch.tensor([5, 0, 3]),
        "sample": torch.tensor([0] * 5 + [2] * 3),
        "time": torch.tensor([0.1, 0.5, 0.9, 0.55, 0.0, 0.2, 0.3, 0.8]),
        "static": channel == 3,
        "channel": channel,
        "value": torch.randn(8),
    }


@torch.no_grad()
def test_mtan_attends_over_each_variables_own_times():
    network, batch = (
        MtanEncoder(4, d_model=8, d_time=16, n_heads=2, n_references=5, dropout=0),
        observations(),
    )
    network.query.normal_(std=0.3)
    found, references = network.interpolated(batch), network.embedded(torch.linspace(0, 1, 5))
    for sample, channel, head in np.ndindex(3, 4, 2):
        own = (batch["sample"] == sample) & (batch["channel"] == channel)
        keys = network.embedded(batch["time"][own]) @ network.key[head]
        expected = (references @ network.query[head] @ keys.T / 4).softmax(dim=1) @ batch["value"][own]
        torch.testing.assert_close(found[sample, :, head, channel], expected)
        assert (found[sample, :, 2, channel] == own.any()).all()


@pytest.mark.parametrize(("name", "sees"), [("mtan", True), ("strats", True), ("grud", False)])
def test_only_mtan_and_strats_see_times_within_a_bin(tables, cohort, name, sees):
    model = uf.Classifier(name, window=24, step=12, max_epochs=1, random_state=0, allow="open").fit(
        cohort, "sick"
    )
    hour = pl.col("hour")
    squeezed = tables.read(
        tables.events.with_columns(hour.clip(0, 23.99) // 12 * 12 + hour.clip(0, 23.99) % 12 / 2)
    )
    assert (np.abs(model.embed(cohort) - model.embed(squeezed)).max() > 1e-3) == sees


@torch.no_grad()
def test_strats_is_indifferent_to_order_and_to_other_samples():
    network, batch = StratsEncoder(4, d_model=8, n_heads=2, n_layers=2, dropout=0), observations()

    def taken(order, lengths):
        return {name: each[order] for name, each in batch.items() if name != "lengths"} | {"lengths": lengths}

    torch.testing.assert_close(network(taken([4, 2, 0, 3, 1, 7, 5, 6], batch["lengths"])), network(batch))
    torch.testing.assert_close(network(taken(list(range(5)), torch.tensor([5]))), network(batch)[:1])


def test_the_forecast_of_strats_is_from_the_past_about_the_horizon():
    network, batch = StratsEncoder(4, d_model=8, n_heads=2, n_layers=1, dropout=0), observations()
    value, cut = batch["value"].requires_grad_(), torch.tensor([0.45, 0.5, 0.25])
    loss = network.forecast_loss(batch, cut, 0.2)
    past = {name: each[[0, 4, 5]] for name, each in batch.items() if name != "lengths"}
    forecast = network.forecast(network(past | {"lengths": torch.tensor([2, 0, 1])}))
    torch.testing.assert_close(loss, (forecast[[0, 0, 2], [0, 1, 0]] - value[[1, 3, 6]]).square().mean())
    assert (torch.autograd.grad(loss, value)[0] == 0).tolist() == [at in (2, 7) for at in range(8)]


@pytest.mark.parametrize(("share", "n_runs"), [(0, 1), (0.5, 2)])
def test_strats_pretrains_on_the_training_samples_alone(cohort, monkeypatch, share, n_runs):
    runs, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda self, *title: runs.append(self) or fit(self, *title))
    uf.Classifier(uf.models.STraTS(pretraining=share), window=24, max_epochs=2).fit(cohort, "sick")
    assert [(run.n_samples, run.history.n_epochs) for run in runs] == [(96, 1), (96, 2)][-n_runs:]
