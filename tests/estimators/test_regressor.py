"""Regression: its outcomes, its metrics and its commands."""

import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import unfilled as uf
from helpers import gappy_table
from unfilled.metrics.regression import NumberScores

FRAME, SICK = gappy_table(80)
Y = (3.5 * SICK + np.random.default_rng(0).normal(size=80)).round(2)


@given(st.integers(0, 1000))
def test_weighted_metrics_equal_those_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    truth, predicted, weight = *rng.normal(size=(2, 30)), rng.integers(3, size=30)
    y, p = truth.repeat(weight), predicted.repeat(weight)
    expected = [
        root_mean_squared_error(y, p),
        mean_absolute_error(y, p),
        r2_score(y, p),
        np.polyfit(p, y, 1)[0],
    ]
    assert list(NumberScores(truth, predicted)(weight * 1.0).values()) == pytest.approx(
        [*expected, np.average(truth - predicted, weights=weight)]
    )


def test_a_constant_outcome_is_predicted_exactly():
    model = uf.Regressor(max_epochs=2).fit(FRAME, np.full(80, 5000.0, dtype=np.float32))
    assert model.predict(FRAME).tolist() == [5000.0] * 80
    result = uf.evaluate(model, FRAME[:20], np.full(20, 5000.0))
    assert (result["rmse"], result.to_dict()["metrics"]["r2"]["value"]) == (0, None)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e3, 1e9)])
def test_the_unit_of_the_outcome_changes_nothing(scale, shift):
    plain, other = (
        uf.Regressor("linear", random_state=0).fit(FRAME, y).predict(FRAME) for y in (Y, Y * scale + shift)
    )
    np.testing.assert_allclose((other - shift) / scale, plain, atol=1e-2)


@pytest.mark.parametrize(
    ("value", "message"),
    [("high", '"high", which is not a number.*Classifier'), ("<5", "<5"), (np.inf, "position 3")],
)
def test_an_outcome_that_is_no_number_is_refused(value, message):
    with pytest.raises(uf.InputError, match=message):
        uf.Regressor("linear").fit(FRAME, [*Y[:3], value, *Y[4:]])


def test_commands_see_the_task_and_read_decimal_commas(run, tmp_path):
    frame, model, outputs = FRAME.with_columns(stay=Y), tmp_path / "m", []
    for options in ({}, {"separator": ";", "decimal_comma": True}):
        frame.write_csv(tmp_path / "t.csv", **options)
        status, out, err = run(
            "fit", tmp_path / "t.csv", "--target", "stay", "--model", "linear", "--cv", 2, "--out", model
        )
        assert (status, "taken as a quantity" in err, "RMSE" in out) == (0, True, True)
        outputs.append(pl.read_csv(io.StringIO(run("predict", model, tmp_path / "t.csv")[1])))
    assert outputs[0].equals(outputs[1])
    assert outputs[0].columns == ["row", "prediction", "n_observed", "check"]
    np.testing.assert_allclose(
        outputs[0]["prediction"], uf.Regressor("linear", random_state=0).fit(FRAME, Y).predict(FRAME)
    )


def test_commands_compare_and_recalibrate(run, tmp_path):
    data, shifted, first, second = (tmp_path / name for name in ("t.csv", "s.csv", "first", "second"))
    FRAME.with_columns(grade=(Y > 1) * 1 + (Y > 3)).write_csv(data)
    FRAME.with_columns(grade=(Y > 1) * 1 + (Y > 3) + 5).write_csv(shifted)
    run("fit", data, "--target", "grade", "--task", "regress", "--model", "linear", "--out", first)
    assert run("recalibrate", first, shifted, "--allow", "overlap", "--out", second)[0] == 0
    assert (uf.load(second).predict(FRAME) - uf.load(first).predict(FRAME)).mean() == pytest.approx(
        5, abs=0.6
    )
    assert "Difference" in run("evaluate", second, shifted, "--against", first)[1]


def test_durations_are_days_in_any_container():
    days = (Y - Y.min()).round(2)
    durations = pl.Series((days * 86400e6).round().astype(np.int64)).cast(pl.Duration("us"))
    expected = uf.Regressor("linear", random_state=0).fit(FRAME, days).predict(FRAME)
    for y in (durations, durations.to_pandas(), durations.to_numpy().astype("m8[ns]")):
        np.testing.assert_allclose(
            uf.Regressor("linear", random_state=0).fit(FRAME, y).predict(FRAME), expected
        )


def test_a_line_in_skewed_inputs_is_found_and_a_change_of_scale_recalibrated():
    X = np.random.default_rng(0).lognormal(sigma=0.6, size=(500, 2))
    y = 3 * X[:, 0] + X[:, 1]
    model = uf.Regressor("linear", random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95
    with pytest.raises(uf.InputError, match="fewer than 5"):
        model.recalibrate(X[400:403], y[400:403])
    assert model.recalibrate(X[400:430], 5 * y[400:430] + 20).score(X[430:], 5 * y[430:] + 20) > 0.9
