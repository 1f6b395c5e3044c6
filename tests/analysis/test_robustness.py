"""`robustness`, against scoring the changed data by hand."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import unfilled as uf
from helpers import ROLES, clinic, followed, gappy_table, linear, planted, risks, rounds, ward
from unfilled.analysis.evaluation import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
NEW = planted(300, seed=1)


@pytest.fixture(scope="module")
def model():
    return linear(window=24).fit(planted(300).read(), "sick")


@pytest.fixture(scope="module")
def result(model):
    return uf.robustness(model, NEW.read(), without={"the chemistry": ["sodium", "urea"]})


@pytest.mark.parametrize(
    ("change", "lost"),
    [("As it is", []), ('Without "marker"', ["marker"]), ("Without the chemistry", ["sodium", "urea"])],
)
def test_a_row_has_the_scores_of_the_data_without_its_variables(model, result, change, lost):
    row, y = result.to_frame().row(by_predicate=pl.col("change") == change, named=True), NEW.labels["sick"]
    whole, risk = risks(model, NEW.read()), risks(model, NEW.read(exclude=lost))
    base = log_loss(y, np.full(len(y), y.mean()))
    assert row["lost"] == lost
    assert row["auroc"] == pytest.approx(roc_auc_score(y, risk))
    assert row["observed_over_expected"] == pytest.approx(y.mean() / risk.mean())
    assert row["kept"] == pytest.approx((base - log_loss(y, risk)) / (base - log_loss(y, whole)), abs=1e-5)
    assert row["kept_low"] <= row["kept"] <= row["kept_high"]


def test_it_names_the_feed_that_the_model_needs_and_no_other(result, tmp_path):
    assert result.needs == [("marker",)]
    assert 'The model cannot do without: "marker".' in str(result)
    kept = dict(result.to_frame().select("change", "kept").rows())
    assert (
        kept["Nothing at all"]
        < kept["A third of the observations"]
        < kept["Two thirds of the observations"]
        < 1
    )
    result.plot(tmp_path / "plot.svg")
    assert "Each observation twice" in (tmp_path / "plot.svg").read_text()


def test_no_loss_is_hidden_by_long_names_or_by_many_others():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.normal(size=(600, 20)), ["x" * 90 + str(n) for n in range(20)])
    y = 3 * frame[:, 0] + frame[:, 1:18].sum_horizontal() / 3
    model = linear(uf.Regressor).fit(frame[:300], y[:300])
    result = uf.robustness(model, frame[300:], y[300:], without={"mine": frame.columns[18:], "none": []})
    assert result.needs == [(frame.columns[0],)]
    assert result.to_frame()["lost"].list.len().to_list().count(1) == 20
    assert ("Without mine" in str(result), "Without none" in str(result)) == (True, False)


def test_a_model_that_knows_nothing_needs_nothing():
    frame = clinic(400).with_columns(died=np.random.default_rng(1).integers(2, size=400))
    result = uf.robustness(linear().fit(frame[:200], "died"), frame[200:])
    assert result.needs == []
    assert "not clearly better than the base rate" in str(result)


@pytest.mark.parametrize("kind", [uf.Classifier, uf.Regressor, uf.Survival])
def test_every_task_on_a_table(kind):
    frame = gappy_table(800)[0]
    a = frame["a"].fill_null(1).to_numpy() + np.random.default_rng(5).normal(size=800) / 2
    y = {uf.Classifier: np.digitize(a, [0, 2]), uf.Regressor: a, uf.Survival: followed(a - 1)}[kind]
    model = linear(kind).fit(frame[:400], y[:400])
    result = uf.robustness(model, frame[400:], y[400:])
    assert result.needs == [("a",)]
    scores = uf.evaluate(model, frame[400:], y[400:])
    first = result.to_frame().row(0, named=True)
    assert {key: first[key] for key in scores.metrics} == pytest.approx(
        {key: scores[key] for key in scores.metrics}
    )


def test_of_many_samples_over_time_a_draw_is_scored(monkeypatch):
    monkeypatch.setattr(evaluate, "_PREDICTIONS", 8000)
    result = uf.robustness(linear(window=6).fit(rounds(ward(60)), "soon"), new := rounds(ward(100, seed=1)))
    assert result.n_samples < len(new) / 2
    assert f"drawn from all {len(new):,}" in str(result)
    assert result.needs == [("marker",)]


def test_it_is_a_section_of_the_report_also_out_of_fold(model):
    for result in (uf.evaluate(model, NEW.read()), uf.cross_validate(model, NEW.read(), "sick", cv=2)):
        assert "cannot do without: &#34;marker&#34;" in result.to_html(importance=False)
    assert "cannot do without" not in result.to_html(importance=False, robustness=False)


def test_an_unknown_variable_is_refused(model):
    with pytest.raises(uf.InputError, match='Did you mean "marker"'):
        uf.robustness(model, NEW.read(), without="markers")


def test_the_command_writes_the_same_table(model, result, run, tmp_path):
    model.save(tmp_path / "m")
    for name, frame in vars(NEW).items():
        frame.write_csv(tmp_path / f"{name}.csv")
    files = [
        tmp_path / "events.csv",
        *ROLES,
        "--static",
        tmp_path / "static.csv",
        "--labels",
        tmp_path / "labels.csv",
    ]
    for _ in range(2):  # Its own table may be replaced.
        status, out, _ = run(
            "robustness", tmp_path / "m", *files, "--without", "sodium,urea", "--out", tmp_path / "r.csv"
        )
        assert (status, 'cannot do without: "marker"' in out) == (0, True)
    written = pl.read_csv(tmp_path / "r.csv")
    np.testing.assert_allclose(written["auroc"], result.to_frame()["auroc"])
    assert "sodium, urea" in written["lost"]


def test_under_competing_events_the_needed_feed_is_that_of_the_event_itself():
    rng = np.random.default_rng(0)
    own, other = rng.normal(size=(2, 3000))
    times = np.stack(
        [np.full(3000, 3.0), rng.exponential(8 * np.exp(-own)), rng.exponential(np.exp(-2 * other))]
    )
    table = pl.DataFrame(
        {"own": own, "other": other, "time": times.min(axis=0), "status": times.argmin(axis=0)}
    )
    model = linear(uf.Survival).fit(table[::2], {"time": "time", "event": "status", "event_value": 1})
    assert uf.robustness(model, table[1::2]).needs == [("own",)]
