"""SetGRU's cells and sums against loops over the definition."""

import numpy as np
import polars as pl
import pytest
import torch

import unfilled as uf
from helpers import gappy_table, planted, quick
from unfilled.analysis.explanation.observed import Observed
from unfilled.features.sequences import channels
from unfilled.nn import setgru
from unfilled.training.devices import on_device

SETTINGS = uf.models.SetGRU(d_model=8, scaling="minmax")


@pytest.fixture(scope="module")
def model(cohort):
    return quick(SETTINGS, window=24, step=4, max_epochs=1).fit(cohort, "sick")


@pytest.fixture
def batch(model, cohort):
    inputs = model._trained.fitted.preparation.transform(cohort._data)
    return on_device(inputs.batch(np.array([5, 2, 2, 9]), 0.4, np.random.default_rng(0)), torch.device("cpu"))


def test_a_cell_summarises_its_observations(model, tables, cohort):
    maker, index = model._trained.fitted.preparation, model.variables_.index("pulse")
    rows = (
        tables.events.filter(id=3, test="pulse").sort("hour").group_by(bin=pl.col("hour") // 4).agg("result")
    )
    expected = []
    for _, results in rows.sort("bin").iter_rows():
        x = maker.channels.scaling.apply(index, np.array(results))
        expected.append([x.mean(), x.min(), x.max(), x[-1]])
    cells = maker.transform(cohort._data).batch(np.array([3]))
    np.testing.assert_allclose(
        cells["values"][cells["channel"] == maker.channels.ranks[index]], expected, atol=1e-6
    )


@pytest.mark.parametrize("sparsest", [0, 10**6], ids=["look-ups", "grid"])
def test_each_bin_sums_its_shown_cells_and_the_last_values(model, batch, monkeypatch, sparsest):
    monkeypatch.setattr(setgru, "_SPARSEST_GRID", sparsest)
    encoder, batch["values"] = model._trained.fitted.network.encoder, torch.randn(len(batch["bin"]), 4) * 2
    expected = torch.zeros(4, 6, 8)
    for sample in range(4):
        last = {}
        for bin in range(6):
            for cell in torch.nonzero((batch["sample"] == sample) & (batch["bin"] == bin) & batch["shown"])[
                :, 0
            ]:
                mean, low, high, last[int(batch["channel"][cell])] = batch["values"][cell].tolist()
                expected[sample, bin] += (
                    torch.tensor([1, mean, low, high]) @ encoder.now[batch["channel"][cell]]
                )
            for channel, x in last.items():
                features = [1, x, max(-1 - x, 0), max(x, 0), max(x - 1, 0)]
                expected[sample, bin] += torch.tensor(features) @ encoder.held[channel]
    torch.testing.assert_close(encoder.sets(batch), expected, atol=1e-5, rtol=1e-4)


def test_a_state_knows_nothing_of_later_bins_or_hidden_cells(model, batch):
    encoder, unknown = model._trained.fitted.network.encoder, (batch["bin"] >= 3) | ~batch["shown"]
    before, after = (
        encoder.states(batch | {"values": batch["values"] + shift * unknown[:, None]}) for shift in (0, 1)
    )
    torch.testing.assert_close(before[:, :3], after[:, :3])
    assert (before[:, 3] - after[:, 3]).abs().max() > 1e-3


def test_the_forecast_is_of_the_next_bin(model, batch):
    encoder = model._trained.fitted.network.encoder
    states = encoder.states(batch)
    logits, means = encoder.forecast(states).chunk(2, dim=2)
    observed, errors = torch.zeros_like(logits), []
    for sample, bin, channel, values in zip(
        *(batch[k] for k in ("sample", "bin", "channel", "values")), strict=True
    ):
        observed[sample, bin, channel] = 1
        errors += [(means[sample, bin - 1, channel] - values[0]) ** 2] if bin else []
    surprise = -torch.distributions.Bernoulli(logits=logits[:, :-1]).log_prob(observed[:, 1:]).mean()
    torch.testing.assert_close(encoder.forecast_loss(states, batch), surprise + torch.stack(errors).mean())


def test_only_the_commonest_channels_are_kept(cohort, monkeypatch):
    monkeypatch.setattr(channels, "MAX_CHANNELS", 4)
    model = quick(SETTINGS, window=24, max_epochs=1).fit(cohort, "sick")
    assert np.flatnonzero(model._trained.fitted.preparation.channels.ranks >= 0).tolist() == [1, 2, 3, 4]
    assert model.variables_[1:5] == ["marker", "pulse", "sodium", "urea"]


def test_default_settings_find_a_signal_and_choose_a_step():
    model = uf.Classifier("setgru", window=24, random_state=0).fit(planted(400).read(), "sick")
    assert uf.evaluate(model, planted(500, seed=1).read())["auroc"] >= 0.95
    assert model._trained.fitted.preparation.bins.step == 2


def test_a_table_is_refused_by_name():
    with pytest.raises(uf.InputError, match=r'"setgru" needs events with times.*"boosting"'):
        uf.Classifier("setgru").fit(*gappy_table(30))


@pytest.mark.parametrize("seed", range(3))
def test_samples_that_take_over_their_neighbours_states_get_what_torchs_gru_gives(model, cohort, seed):
    """Each sample has one observation more than the one before, or is that one again, or is another patient."""
    seen, rng = Observed.of(cohort._data[:2], model._trained.view), np.random.default_rng(seed)
    orders = [rng.permutation(rows) for rows in seen.by_sample()]
    subsets = [np.sort(order[: size // 2]) for order in orders for size in range(2 * len(order))]
    own = model._trained.fitted
    batch = on_device(
        own.preparation.transform(seen.cohort_of(subsets)).batch(np.arange(len(subsets))), "cpu"
    )
    encoder = own.network.encoder
    with torch.no_grad():
        assert encoder.prepared(batch)["is_new"].float().mean() < 0.3
        torch.testing.assert_close(encoder(batch), encoder.pooled(encoder.states(batch)), atol=1e-5, rtol=0)
