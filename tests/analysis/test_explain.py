"""Attribution against the definition of Owen values, and the papers' own views against their dense forms."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

import unfilled as uf
from helpers import LONG, followed, gappy_table, planted, quick
from unfilled.analysis.explanation import attribution

FRAME, Y = gappy_table(120)
pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def subsets(items):
    return itertools.chain.from_iterable(itertools.combinations(items, n) for n in range(len(items) + 1))


def exact_owen(groups, worth):
    """The double sum of Owen (1977)."""

    def weight(chosen, n):
        return 1 / (n * math.comb(n - 1, len(chosen)))

    return {
        player: sum(
            weight(outer, len(groups))
            * weight(inner, len(own))
            * (worth({*itertools.chain(*outer), *inner, player}) - worth({*itertools.chain(*outer), *inner}))
            for outer in subsets([each for each in groups if each != own])
            for inner in subsets([each for each in own if each != player])
        )
        for own in groups
        for player in own
    }


def test_attribution_equals_exact_owen_values_of_the_models_own_predictions(fitted):
    rows = [
        (1, 2.0, "marker", 13.0),
        (1, 3.0, "pulse", 8.0),
        (1, 9.0, "marker", 9.0),
        (1, 20.0, "pulse", 12.5),
        (1, 21.0, "urea", 11.0),
    ]
    events = pl.DataFrame(rows, list(LONG.values()), orient="row")
    every = list(subsets(range(5)))
    parts = pl.concat(events[list(kept)].with_columns(id=pl.lit(at)) for at, kept in enumerate(every))
    cohort = uf.read_events(parts, labels=pl.DataFrame({"id": range(len(every))}), like=fitted)
    worth = dict(zip(map(frozenset, every), logit(fitted.predict_proba(cohort)[:, 1]), strict=True))
    expected = exact_owen([(0, 2), (1, 3), (4,)], lambda players: worth[frozenset(players)])
    found = uf.explain(fitted, uf.read_events(events, like=fitted)).to_frame()
    assert found["id", "time", "variable", "value"].rows() == rows
    np.testing.assert_allclose(found["attribution"], [expected[at] for at in range(5)], atol=1e-5)
    assert np.ptp(found["attribution"].to_numpy()) > 0.05


@given(st.integers(0, 1000))
def test_sampled_orders_keep_groups_together_and_converge(seed):
    rng, group = np.random.default_rng(seed), np.array([0, 0, 0, 0, 1, 1, 1, 1, 2])
    weights = rng.normal(size=(9, 9))
    places = attribution.owen_orders(group, 1000, rng)
    assert all(np.count_nonzero(np.diff(group[np.argsort(order)])) == 2 for order in places[:20])
    joined = places[:, None, :] < np.arange(10)[:, None]
    found = attribution.owen_values(places, np.tanh(np.einsum("osi,ij,osj->os", joined, weights, joined) / 9))
    expected = exact_owen(
        [(0, 1, 2, 3), (4, 5, 6, 7), (8,)], lambda s: np.tanh(weights[np.ix_(list(s), list(s))].sum() / 9)
    )
    np.testing.assert_allclose(found, list(expected.values()), atol=0.03)


def scale_of(model, X):
    if not isinstance(model, uf.Classifier):
        return model.predict(X)
    probabilities = model.predict_proba(X)
    return logit(probabilities.max(axis=1) if model.pos_label_ is None else probabilities[:, 1])


@pytest.mark.parametrize("task", ["two", "three", "number", "survival"])
@pytest.mark.parametrize("name", ["auto", "summit", "mlp"])
def test_attributions_sum_to_the_output_less_that_of_nothing_and_name_only_what_was_observed(
    task, name, tmp_path
):
    kind, y = {
        "two": (uf.Classifier, Y),
        "three": (uf.Classifier, np.arange(120) % 3),
        "number": (uf.Regressor, 50.0 + 7 * Y),
        "survival": (uf.Survival, followed(Y * 1.0)),
    }[task]
    settings = {"auto": uf.models.Ensemble(n_folds=2), "summit": uf.models.Summit(d_model=8), "mlp": "mlp"}[
        name
    ]
    model, X = (
        kind(settings, max_epochs=2, random_state=0).fit(FRAME, y),
        pl.concat([FRAME[:6], FRAME.clear(1)]),
    )
    result = uf.explain(model, X, n_permutations=2)
    found, samples = result.to_frame(), result.samples
    np.testing.assert_allclose(samples["output"], scale_of(model, X), atol=1e-5)
    np.testing.assert_allclose(samples["baseline"][-1], scale_of(model, X)[-1], atol=1e-5)
    totals = np.bincount(found["sample"], found["attribution"], minlength=7)
    np.testing.assert_allclose(totals, samples["output"] - samples["baseline"], atol=1e-5)
    cells = {
        (at + 1, key, x) for at, row in enumerate(X.to_dicts()) for key, x in row.items() if x is not None
    }
    assert {(row["row"], row["variable"], row["level"] or row["value"]) for row in found.to_dicts()} == cells
    model.save(tmp_path / "m")
    assert uf.explain(uf.load(tmp_path / "m"), X, n_permutations=2).to_frame().equals(found)


def late_marker(n, seed):
    """Only the last sixth of the day shows who is sick."""
    tables = planted(n, seed, effect=0)
    late = tables.labels.select(
        "id", hour=pl.lit(22.0), test=pl.lit("marker"), result=8 + 4 * pl.col("sick") + pl.col("id") % 7 / 7
    )
    return tables.read(
        pl.concat([tables.events.filter((pl.col("hour") < 20) | (pl.col("test") != "marker")), late])
    )


@pytest.mark.parametrize("name", ["summit", "anynet", "auto"])
def test_the_planted_variable_and_its_time_are_found(name):
    settings = {
        "summit": uf.models.Summit(d_model=32, d_feedforward=32),
        "auto": uf.models.Ensemble(n_folds=2),
    }
    model = uf.Classifier(settings.get(name, name), window=24, step=4, random_state=0).fit(
        late_marker(300, 0), "sick"
    )
    test = late_marker(30, 1)
    result = uf.explain(model, test)
    assert result.by_variable()["variable"][0] == "marker"
    top = result.to_frame().sort(pl.col("attribution").abs()).group_by("id").last().sort("id")
    found = (
        (top["variable"] == "marker")
        & (top["time"] == 22)
        & ((top["attribution"] > 0) == (test.labels("sick") == 1))
    )
    assert found.filter(test.labels("sick") == 1).mean() >= 0.9


def test_rows_come_in_the_users_dates_and_units_within_the_window():
    events, static, labels = uf.datasets.simulate(40)
    roles = {"id": "patient", "time": "time", "variable": "test", "value": "result"}
    static = static.with_columns(dob=2024 - pl.col("age")).drop("age")
    cohort = uf.read_events(
        events, **roles, static=static, labels=labels, start="admitted", end="30h", birth="dob"
    )
    result = uf.explain(quick("linear", window="12h").fit(cohort, "died"), cohort[3])
    end = cohort.prediction_times[3].item()
    own = events.filter(
        pl.col("patient") == 1004, pl.col("time").is_between(end - np.timedelta64(12, "h").item(), end)
    )
    assert sorted(
        result.to_frame().drop_nulls("time")["patient", "time", "variable", "value"].rows()
    ) == sorted(own.rows())
    assert result.to_frame().filter(variable="age")["value"][0] == pytest.approx(
        2024 - static["dob"][3], abs=0.6
    )
    assert result.to_frame()["attribution"].sum() == pytest.approx(
        result.samples["output"][0] - result.samples["baseline"][0]
    )


def test_by_variable_and_in_runs_the_totals_are_the_same(monkeypatch, tables, cohort):
    """A linear model is a sum over variables, so their totals have no chance in them."""
    model = quick("linear", window=24).fit(cohort, "sick")
    expected = uf.explain(model, cohort[:3]).by_variable()
    monkeypatch.setattr(attribution, "_MOST_PLAYERS", 10)
    monkeypatch.setattr(attribution, "_SUBSETS_AT_ONCE", 7)
    in_runs = uf.explain(model, cohort[:3], n_permutations=2)
    assert in_runs.to_frame().filter(sample=0)["attribution"].n_unique() <= 10
    for result in (in_runs, uf.explain(model, cohort[:3], per="variable", n_permutations=2)):
        np.testing.assert_allclose(result.by_variable()["mean"], expected["mean"], atol=1e-5)


@pytest.mark.parametrize("method", ["rollout", "plain-rollout"])
def test_rollout_gives_cells_in_the_users_units_that_sum_to_1(tables, cohort, fitted, method):
    found = uf.explain(fitted, cohort[[5, 6]], method=method).to_frame()
    np.testing.assert_allclose(np.bincount(found["sample"], found["attribution"]), 1, atol=1e-5)
    own = (
        tables.events.filter(id=5, test="pulse")
        .group_by(time=pl.col("hour") // 6 * 6)
        .agg(pl.col("result").mean())
    )
    cells = found.filter(id=5, variable="pulse").drop_nulls("value")
    np.testing.assert_allclose(cells["time", "value"], own.sort("time"))
    assert found["observed"].all() == (method == "rollout")
    assert method == "rollout" or len(found) == 2 * 4 * 7


def test_influence_is_the_sum_with_each_feature_removed():
    model = quick("anynet").fit(FRAME, Y)
    result = uf.explain(model, FRAME[:1], method="influence")
    np.testing.assert_allclose(result.samples["sum"][0], model.embed(FRAME[:1])[0], atol=1e-5)
    for row in result.to_frame().to_dicts():
        without = model.embed(FRAME[:1].with_columns(pl.lit(None).alias(row["variable"])))[0]
        np.testing.assert_allclose(row["without"], without, atol=1e-5)
        assert row["attribution"] == pytest.approx(
            np.linalg.norm(model.embed(FRAME[:1])[0] - without), abs=1e-5
        )
    assert len(result.to_frame()) == sum(cell is not None for cell in FRAME.row(0))


def test_the_map_of_embeddings_keeps_neighbours_together():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(40, 12)), [f"v{n:02}" for n in range(12)])
    model = quick(max_epochs=1).fit(frame, Y[:40])
    with torch.no_grad():
        model._trained.fitted.network.encoder.scane.weight[:6] += 30
    points = uf.explain(model, method="embeddings").to_frame()
    xy = points["x", "y"].to_numpy()
    nearest = np.argsort(np.linalg.norm(xy[:, None] - xy, axis=2), axis=1)[:, 1]
    assert points["variable"].to_list() == [*frame.columns, "(entries in the bin)"]
    assert ((nearest < 6) == (np.arange(13) < 6)).all()


def test_what_sets_a_cluster_apart_equals_a_direct_computation():
    model = uf.Clusterer(2, n_init=1, max_epochs=30, random_state=0).fit(FRAME)
    result, frame = (
        uf.explain(model, FRAME),
        FRAME.with_columns(own=model.labels_ == 0, red=pl.col("colour") == "red"),
    )
    assert result.samples["cluster"].to_list() == model.labels_.tolist()
    found = result.to_frame().filter(cluster=0)
    for column, row in (("a", found.filter(variable="a")), ("red", found.filter(level="red"))):
        inside, outside = (frame.filter(own=side)[column].mean() for side in (True, False))
        expected = (inside, outside, (inside - outside) / frame[column].cast(pl.Float64).std())
        assert row["inside", "outside", "difference"].row(0) == pytest.approx(expected)
    assert found["variable"][0] != "c"


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"method": "shap"}, "no method"),
        ({"method": "influence"}, 'of the model "anynet", not of "summit"'),
        ({"method": "rollout", "n_layers": 2}, "from 1 to the model's 1"),
        ({"n_layers": 1}, "applies to"),
        ({"n_permutations": 0}, "whole number"),
        ({"per": "cell"}, "per must be"),
        ({"X": None}, "needs X"),
        ({"model": uf.Classifier()}, "fitted"),
    ],
)
def test_mistakes_name_the_way_out(fitted, cohort, keywords, message):
    with pytest.raises(uf.InputError, match=message):
        uf.explain(**{"model": fitted, "X": cohort[0]} | keywords)


def test_the_command_writes_pythons_rows_or_a_picture(run, tables, cohort, fitted, saved, tmp_path):
    tables.events.write_csv(events := tmp_path / "events.csv")
    tables.static.write_csv(static := tmp_path / "static.csv")
    command = ["explain", saved, events, "--static", static, "--n-permutations", 2]
    status, out, _ = run(*command, "--subject", 7, "--out", tmp_path / "why.parquet")
    assert (status, "Attribution for id 7" in out) == (0, True)
    assert pl.read_parquet(tmp_path / "why.parquet").equals(
        uf.explain(fitted, cohort[7], n_permutations=2).to_frame()
    )
    assert "over 5 samples" in run(*command, "--n-samples", 5, "--out", tmp_path / "all.png")[1]
    assert (tmp_path / "all.png").read_bytes().startswith(b"\x89PNG")
    assert 'no subject "999"' in run(*command, "--subject", 999)[2]


def test_the_command_explains_one_of_a_subjects_prediction_times(run, tables, tmp_path):
    labels = tables.labels.join(pl.DataFrame({"at": [6, 12, 18]}), how="cross")
    quick("linear").fit(tables.read(labels=labels, end="at", static=None), "sick").save(tmp_path / "m")
    tables.events.write_csv(tmp_path / "e.csv")
    labels.write_csv(tmp_path / "l.csv")
    command = ["explain", tmp_path / "m", tmp_path / "e.csv", "--labels", tmp_path / "l.csv", "--subject", 7]
    assert "for id 7 at 18" in run(*command)[1]
    assert "for id 7 at 12" in run(*command, "--at", 15, "--out", tmp_path / "o.csv")[1]
    assert pl.read_csv(tmp_path / "o.csv")["prediction_time"].unique().to_list() == [12]
    assert "Difference" in run("evaluate", *command[1:5], "--against", "at")[1]


def test_cells_with_equal_shares_of_attention_have_one_rank():
    cohort = planted(40).read()
    model = quick(uf.models.Summit(d_model=8), window=24, step=2, max_epochs=1).fit(cohort, "sick")
    why = uf.explain(model, cohort[0], method="plain-rollout")
    ranks = why.plot().axes[0].images[0].get_array().compressed()
    assert len(np.unique(ranks)) <= why.to_frame()["observed"].sum() + 1 < len(ranks)


def test_the_command_maps_the_embeddings_without_data(run, tmp_path):
    quick(uf.models.Summit(d_model=8), window=24, max_epochs=1).fit(planted(40).read(), "sick").save(
        tmp_path / "m"
    )
    assert run("explain", tmp_path / "m", "--method", "embeddings", "--out", tmp_path / "map.png")[0] == 0
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert "Give the data" in run("explain", tmp_path / "m")[2]
