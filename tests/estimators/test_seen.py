"""Scoring and adjusting a model: on data that it has seen, on the files of its own fit, and on a few patients."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import unfilled as uf
from helpers import classes, clinic, linear, risks, rounds, ward
from unfilled.features.fingerprint import Sketch
from unfilled.metrics.calibration import Calibration

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TABLE = clinic(900)


def fitted():
    return linear().fit(TABLE[:400], "died")


@pytest.mark.parametrize("n_seen", [200, 2_000])
def test_the_sketch_catches_half_of_400_raises_few_false_alarms_and_is_small(n_seen):
    rng, limit, n_caught, n_false = np.random.default_rng(0), 3e-4, 0, 0
    for _ in range(300):
        seen = rng.integers(2**63, size=n_seen, dtype=np.uint64)
        sketch = Sketch.of(seen, np.arange(n_seen))
        unseen = rng.integers(2**63, size=(4, 400), dtype=np.uint64)
        n_caught += sketch.chance_of_hits(np.append(seen[:200], unseen[0, :200])) < limit
        n_false += sum(sketch.chance_of_hits(each) < limit for each in unseen)
    assert (n_caught >= 297, n_false <= 1) == (True, True)
    assert sketch.n_bits < 0.8 * n_seen


def test_scores_on_data_partly_seen_are_apparent_wherever_they_are_shown():
    model = fitted()
    result = uf.evaluate(model, TABLE[200:600].sample(fraction=1, shuffle=True, seed=0), by="ward")
    assert result.apparent is result.subgroups["east"].apparent is result.to_dict()["apparent"] is True
    assert str(result).startswith("Apparent")
    assert "Apparent performance" in result.to_html(importance=False)
    assert str(uf.compare([linear()], TABLE[:400], "died", test=TABLE[200:600])).startswith("Apparent")
    assert "apparent" not in str(uf.evaluate(model, TABLE[400:])).lower()


def test_rows_alike_by_chance_and_ids_used_again_are_no_overlap():
    coarse = TABLE.select(pl.col("urea").round(1), pl.col("age") // 20, "ward", "died")
    assert not uf.evaluate(linear().fit(coarse[:400], "died"), coarse[400:]).apparent
    first, second = (rounds(ward(60, seed), every=4) for seed in (0, 1))
    model = linear(window=8).fit(first, "soon")
    assert (uf.evaluate(model, second).apparent, uf.evaluate(model, first[:200]).apparent) == (False, True)


def test_adjusting_on_seen_data_is_refused_unless_it_only_served_validation():
    model = linear().fit(TABLE[:300], "died", X_val=TABLE[300:600])
    for method, aim in ((model.choose_threshold, {"sensitivity": 0.8}), (model.recalibrate, {})):
        with pytest.raises(uf.InputError, match=r'in its training.*allow=\["overlap"\]'):
            method(TABLE[100:500], **aim)
    assert uf.evaluate(model, TABLE[300:600]).apparent
    model.choose_threshold(TABLE[300:600], sensitivity=0.8).recalibrate(TABLE[600:])
    with pytest.raises(uf.InputError, match="in its recalibration"):
        model.recalibrate(TABLE[600:])
    assert uf.evaluate(model, TABLE[600:]).apparent
    assert model.recalibrate(TABLE[:300], allow="overlap").allow is None
    with pytest.raises(uf.InputError, match="validation data repeats 100 samples"):
        linear().fit(TABLE[:300], "died", X_val=TABLE[200:400])


def test_the_files_of_a_fit_give_its_held_out_part_in_any_order(run, tmp_path):
    TABLE.write_csv(tmp_path / "t.csv")
    TABLE.reverse().write_csv(tmp_path / "reversed.csv")
    model = tmp_path / "m"
    fit = [
        "fit",
        tmp_path / "t.csv",
        "--target",
        "died",
        "--model",
        "linear",
        "--test-size",
        0.2,
        "--out",
        model,
    ]
    assert run("evaluate", model, tmp_path / "t.csv")[0] == 2
    printed = run(*fit)[1]
    _, again, err = run("evaluate", model, tmp_path / "t.csv")
    assert again.startswith(printed.strip())
    assert "only the 180 samples that were held out of its 900" in err
    result = json.loads(run("evaluate", model, tmp_path / "reversed.csv", "--json")[1])
    assert (result["n_samples"], f"{result['metrics']['auroc']['value']:.3f}" in printed) == (180, True)
    assert run("recalibrate", model, tmp_path / "t.csv", "--out", tmp_path / "again")[0] == 0
    assert uf.load(tmp_path / "again")._trained.record.n_recalibrated == 180


@pytest.mark.parametrize("pos_label", [0, 1])
def test_a_chosen_threshold_moves_with_the_calibration_and_a_stated_one_stays(pos_label):
    model = (
        linear(pos_label=pos_label).fit(TABLE[:400], "died").choose_threshold(TABLE[400:], sensitivity=0.9)
    )
    alerts, before, elsewhere = model.predict(TABLE), model.threshold, clinic(800, seed=1, intercept=-2.5)
    np.testing.assert_array_equal(model.recalibrate(elsewhere).predict(TABLE), alerts)
    assert abs(model.threshold - before) > 0.05
    assert model.fit(TABLE[:400], "died").threshold is None
    assert linear(threshold=0.2).fit(TABLE[:400], "died").recalibrate(elsewhere).threshold == 0.2


def test_little_evidence_changes_little_and_much_is_followed():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-3, 1.2, 20_000)
    outputs = np.column_stack([np.zeros(20_000), log_odds])

    def ratio(n, shift):
        """Of the mean risk after an adjustment on `n` patients to the true one."""
        rows, truth = rng.choice(20_000, n), expit(log_odds + shift)
        targets = classes(2).targets((rng.random(n) < truth[rows]) * 1)
        adjusted = Calibration.adjustment(outputs[rows], classes(2).held_out(outputs[None, rows], targets))(
            outputs
        )
        return expit(adjusted[:, 1] - adjusted[:, 0]).mean() / truth.mean()

    assert np.abs(np.log([ratio(60, 0) for _ in range(60)])).max() < np.log(1.35)
    assert ratio(3000, 1.5) == pytest.approx(1, abs=0.08)
    assert ratio(10_000, -1.5) == pytest.approx(1, abs=0.15)


def test_a_model_applies_its_outcome_rule_to_a_part_that_was_split_off_before():
    train, test = ward(60).read(start="admitted", end="left", every=4).split(0.4)
    rule = {"event": "crash", "within": 6}
    model = linear(window=8).fit(train.with_outcome("soon", **rule), "soon")
    assert uf.evaluate(model, test).metrics == uf.evaluate(model, test.with_outcome("soon", **rule)).metrics
    assert len(risks(model, test)) == len(test)


@pytest.mark.parametrize("y", ["dead", np.zeros(400)])
def test_a_refit_that_fails_leaves_the_model_and_its_threshold(y):
    model = linear().fit(TABLE[:400], "died").choose_threshold(TABLE[400:], sensitivity=0.9)
    before = uf.predict(model, TABLE[400:])
    with pytest.raises(uf.InputError):
        model.fit(TABLE[:400], y)
    assert uf.predict(model, TABLE[400:]).equals(before)


def test_each_recalibration_counts_in_the_report():
    model = linear().fit(clinic(200), "died").recalibrate(clinic(100, 1)).recalibrate(clinic(50, 2))
    assert "On 150 further samples" in uf.evaluate(model, clinic(50, 3)).to_html(importance=False)
