"""`evaluate` on risks from anywhere, differences between subgroups, and leaving out centres."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import unfilled as uf
from helpers import clinic, followed, linear, risks, rounds, ward
from unfilled.metrics import bootstrap
from unfilled.metrics.bootstrap import Estimate
from unfilled.metrics.pooling import pooled

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TIME = {"time": "time", "event": "event"}


def outcomes(n, seed):
    table = clinic(n, seed)
    ended, rng = followed(np.log(table["urea"].to_numpy()) * 2, seed), np.random.default_rng(seed + 9)
    level = 3 * table["urea"].to_numpy() + rng.normal(size=n)
    return table, {"died": table["died"], "grade": np.digitize(level, [2, 4]), "level": level, "ended": ended}


@pytest.mark.parametrize(
    ("kind", "y", "keywords"),
    [
        (uf.Classifier, "died", {"threshold": 0.3}),
        (uf.Classifier, "grade", {}),
        (uf.Classifier, "grade", {"ordered": True}),
        (uf.Regressor, "level", {}),
        (uf.Survival, "ended", {"horizon": 1, "threshold": 0.4}),
        (uf.Survival, "ended", {"horizon": [0.5, 2]}),
    ],
)
def test_a_models_own_predictions_get_its_whole_evaluation(kind, y, keywords):
    (train, known), (test, truth) = outcomes(200, 0), outcomes(150, 1)
    own = {"ordered": True} if "ordered" in keywords else {}
    model, test = linear(kind, **own).fit(train.drop("died"), known[y]), test.drop("died")
    if kind is uf.Survival:
        given = np.column_stack(
            [model.predict_risk(test, each) for each in np.atleast_1d(keywords["horizon"])]
        )
    else:
        given = risks(model, test) if y == "died" else getattr(model, "predict_proba", model.predict)(test)
    scoring = {name: value for name, value in keywords.items() if name != "ordered"}
    expected = uf.evaluate(model, test, truth[y], by="ward", against=given, **scoring)
    result = uf.evaluate(given, test, truth[y], by="ward", **keywords)
    assert expected.differences.keys() == expected.metrics.keys()
    np.testing.assert_allclose(list(expected.differences.values()), 0, atol=1e-6)
    ours, theirs = (each.to_frame()["value", "low", "high"].to_numpy() for each in (result, expected))
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert "<strong>Calibration" in result.to_html()


def scored(n=300):
    table = clinic(n)
    risk = expit(2 * np.log(table["urea"].to_numpy()) - 1)
    return table.with_columns(risk=risk.round(4), points=(10 * table["urea"]).round())


def test_a_column_of_a_file_from_the_command_line_as_in_python(run, tmp_path):
    table = scored().with_columns(pl.when(pl.int_range(300) >= 7).then("risk"))
    table.write_csv(path := tmp_path / "scores.csv", separator=";", decimal_comma=True)
    with pytest.warns(uf.DataWarning, match="7 samples without a risk"):
        result = uf.evaluate("risk", table, "died", by="ward", against="points")
    assert result["auroc"] == pytest.approx(roc_auc_score(table["died"][7:], table["risk"][7:]))
    flags = "--risks", "risk", "--target", "died", "--by", "ward", "--against", "points"
    status, out, _ = run("evaluate", path, *flags, "--json", "--report", tmp_path / "r.html")
    assert (status, json.loads(out)) == (0, result.to_dict())
    assert "sodium" in (tmp_path / "r.html").read_text()
    alone = uf.evaluate("risk", table["risk", "died"], "died")
    assert alone.metrics == result.metrics
    assert "Performance" in alone.to_html()


def test_scores_that_are_no_risks_only_rank_and_say_why():
    table, ended = scored(), followed(np.log(clinic()["urea"].to_numpy()))
    cases = [
        (uf.evaluate("points", table, "died", by="ward"), {"auroc", "auprc"}, "percentages"),
        (uf.evaluate("points", table, ended, horizon=1), {"auroc", "c_index", "uno_c_index"}, "percentages"),
        (uf.evaluate("risk", table, ended), {"auroc", "c_index", "uno_c_index"}, "Give horizon="),
        (
            uf.evaluate("risk", table, ended, horizon=[1, 2]),
            {"auroc", "c_index", "uno_c_index"},
            "a column for each",
        ),
    ]
    for result, metrics, why in cases:
        assert set(result.metrics) == metrics
        assert why in str(result)
        assert "Calibration" not in result.to_html()
        assert "ROC curve" in result.to_html()


def test_risks_of_the_other_class_are_pointed_out():
    table = scored().with_columns(
        died=pl.col("died").replace_strict({0: "A", 1: "B"}), risk=1 - pl.col("risk")
    )
    with pytest.warns(uf.DataWarning, match="backwards"):
        assert "backwards" in str(uf.evaluate("risk", table, "died"))
    assert uf.evaluate("risk", table, "died", pos_label="A")["observed_over_expected"] == pytest.approx(
        1, abs=0.1
    )


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (("risk", scored()), {}, "Give it as y"),
        (("rsk", scored(), "died"), {}, 'Did you mean "risk"'),
        (("ward", scored(), "died"), {}, "not a number"),
        (([0.1, 0.2], scored(), "died"), {}, "2 scores for 300 samples"),
        (("risk", scored(), np.arange(300) % 3), {}, "3 classes .* but there is one risk"),
        (("points", scored(), "died"), {"threshold": 0.2}, "is a probability"),
        ((np.full(300, np.nan), scored(), "died"), {}, "empty for every sample"),
        ((LinearRegression(), scored(), "died"), {}, "pass its predictions"),
    ],
)
def test_wrong_risks_are_refused(arguments, keywords, message):
    with pytest.raises(uf.InputError, match=message):
        uf.evaluate(*arguments, **keywords)


def test_a_difference_between_subgroups_matches_a_direct_bootstrap(monkeypatch):
    monkeypatch.setattr(bootstrap, "N_RESAMPLES", 600)
    table, rng = scored(600), np.random.default_rng(0)
    table = table.with_columns(pl.when(ward="east").then(pl.col("risk") / 2).otherwise("risk"))
    result = uf.evaluate("risk", table, "died", by="ward")
    ((name, other),) = ((name, each) for name, each in result.subgroups.items() if each.reference)
    assert other.n_samples <= result.subgroups[other.reference].n_samples

    def draws(ward):
        y, risk = table.filter(ward=ward)["died", "risk"].to_numpy().T
        rows = rng.integers(len(y), size=(2000, len(y)))
        return y[rows].sum(axis=1) / risk[rows].sum(axis=1)

    direct = np.quantile(draws(name) - draws(other.reference), [0.5, 0.025, 0.975])
    assert other.from_reference["observed_over_expected"] == pytest.approx(direct, abs=0.06)
    assert f'"{name}" less "{other.reference}"' in str(result)
    assert (
        result.to_frame().filter(subgroup=name)["from_reference_low"][1] == other.from_reference["auroc"].low
    )


def test_pooling_equals_metafor():
    """The BCG trials' log risk ratios (Colditz et al. 1994): REML gives -0.7145, and a variance of 0.3132."""
    value = [
        -0.8893,
        -1.5854,
        -1.3481,
        -1.4416,
        -0.2175,
        -0.7861,
        -1.6209,
        0.012,
        -0.4694,
        -1.3713,
        -0.3394,
        0.4459,
        -0.0173,
    ]
    variance = [
        0.3256,
        0.1946,
        0.4154,
        0.02,
        0.0512,
        0.0069,
        0.223,
        0.004,
        0.0564,
        0.073,
        0.0124,
        0.5325,
        0.0714,
    ]
    estimates = [
        Estimate(*np.exp(x + 1.96 * v**0.5 * np.array([0, -1, 1])))
        for x, v in zip(value, variance, strict=True)
    ]
    result = pooled("observed_over_expected", [*estimates, Estimate(9, np.nan, np.nan)])
    new = 2.201 * (0.3132 + 0.1808**2) ** 0.5
    assert np.log(result[:5]) == pytest.approx(
        [-0.7145, -1.1084, -0.3206, -0.7145 - new, -0.7145 + new], abs=0.002
    )
    assert result.n_centres == 13
    assert np.isnan(pooled("auroc", [Estimate(0.7, 0.6, 0.8)] * 2).new_low)


def hospitals():
    parts = (
        clinic(150, at, intercept).with_columns(site=pl.lit("ABCD"[at]))
        for at, intercept in enumerate([-1, -1, -1, 0.5])
    )
    return pl.concat(parts)


def test_each_centre_is_scored_by_a_fit_on_the_others_and_over_its_own_patients(run, tmp_path):
    table = hospitals()
    result = uf.cross_validate(linear(), table, "died", leave_out="site")
    model = linear().fit(table.filter(pl.col("site") != "D").drop("site"), "died")
    assert result.centres["D"].metrics == uf.evaluate(model, table.filter(site="D").drop("site")).metrics
    assert result.predictions["fold"].to_list() == table["site"].to_list()
    _, low, high, new_low, new_high, n_centres = result.pooled["observed_over_expected"]
    assert new_low < low < 1 < high < result.centres["D"]["observed_over_expected"] * 1.3 < new_high
    assert n_centres == 4
    assert json.loads(json.dumps(result.to_dict()))["pooled"]["auroc"]["n_centres"] == 4
    assert [each.get_text() for each in result.plot().axes[0].get_yticklabels()] == [
        *"ABCD",
        "Pooled",
        "A new centre",
    ]
    table.write_csv(path := tmp_path / "d.csv")
    flags = (
        "--model",
        "linear",
        "--leave-out",
        "site",
        "--out",
        tmp_path / "m.unfilled",
        "--report",
        tmp_path / "r.html",
    )
    assert "A new centre" in run("fit", path, "--target", "died", *flags)[1]
    assert "Forest plot" in (tmp_path / "r.html").read_text()
    assert "site" not in uf.load(tmp_path / "m.unfilled").variables_


def test_a_patient_of_two_centres_trains_the_fit_for_neither():
    table, patient = hospitals(), np.append(np.arange(550), np.arange(50))
    result = uf.cross_validate(linear(), table, "died", leave_out="site", groups=patient)
    model = linear().fit(table[50:450].drop("site"), "died")
    np.testing.assert_allclose(result.predictions["p_1"][450:], risks(model, table[450:].drop("site")))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"leave_out": "site", "cv": 3}, "Leave out cv="),
        ({"leave_out": np.zeros(600)}, "only one centre"),
        ({"leave_out": np.arange(600)}, "leave_out= makes 600"),
        ({"leave_out": hospitals()["died"].to_numpy()}, "only one class to train on"),
        ({"leave_out": ["site", "ward"]}, "one column"),
    ],
)
def test_wrong_centres_are_refused(keywords, message):
    with pytest.raises(uf.InputError, match=message):
        uf.cross_validate(linear(), hospitals(), "died", **keywords)


def test_a_lead_that_is_counted_from_the_label_is_named_so():
    cohort = rounds(ward(60))
    risk = np.random.default_rng(0).random(len(cohort))
    by_event = uf.evaluate(risk, cohort, "soon")
    by_label = uf.evaluate(risk, cohort[::1], 1 * (cohort.prediction_times > 5))
    assert "Median lead time" in str(by_event)
    assert "label" not in str(by_event)
    for text in (str(by_label), by_label.to_html()):
        assert "Median lead on the label" in text
        assert "Median lead time" not in text


def graded(n=400):
    """A table with the true probabilities of three grades, rounded as a paper would, and a score in points."""
    rng = np.random.default_rng(0)
    score = rng.normal(size=n)
    above = expit(score[:, None] - np.array([-1, 1]))
    rank = (rng.random(n)[:, None] < above).sum(axis=1)
    shares = {"p_none": 1 - above[:, 0], "p_mild": above[:, 0] - above[:, 1], "p_severe": above[:, 1]}
    columns = {name: each.round(2) for name, each in shares.items()} | {"points": (5 + 2 * score).round()}
    return pl.DataFrame(columns | {"rank": rank, "grade": np.array(["none", "mild", "severe"])[rank]})


def test_probabilities_go_to_the_classes_that_they_are_named_for_and_an_unclear_order_is_refused():
    table, order = graded(), ["none", "mild", "severe"]
    names = [f"p_{each}" for each in order]
    expected = uf.evaluate(table[names].to_numpy(), None, table["rank"], ordered=True)["rps"]
    for columns in (names, sorted(names)):
        assert uf.evaluate(columns, table, "grade", ordered=order)["rps"] == pytest.approx(expected)
    with pytest.raises(uf.InputError, match="named for their classes"):
        uf.evaluate(table[names].to_numpy(), None, table["grade"], ordered=order)


def test_points_rank_ordered_classes_and_are_never_taken_for_a_predicted_quantity():
    table = graded()
    with pytest.raises(uf.InputError, match="ordered"):
        uf.evaluate("points", table, "rank")
    result = uf.evaluate("points", table, "rank", ordered=True)
    at_cuts = [roc_auc_score(table["rank"] >= cut, table["points"]) for cut in (1, 2)]
    assert result["auroc"] == pytest.approx(np.mean(at_cuts))
    assert "rps" not in result.metrics


def test_risks_by_several_horizons_stay_in_their_columns():
    table, ys = outcomes(300, 0)
    late = expit(np.log(table["urea"].to_numpy()))
    early, horizons = np.full(300, 0.4), np.quantile(ys["ended"]["time"], [0.3, 0.6]).tolist()
    both = uf.evaluate(np.column_stack([early, late]), None, ys["ended"], horizon=horizons)
    assert both["brier"] == uf.evaluate(late, None, ys["ended"], horizon=horizons[1])["brier"]
    with pytest.raises(uf.InputError, match="earliest horizon"):
        uf.evaluate(np.column_stack([late, early]), None, ys["ended"], horizon=horizons)
