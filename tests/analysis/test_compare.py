import json
import re

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import ROLES, followed, gappy_table, planted
from unfilled.estimators.supervised import Supervised
from unfilled.models import MLP, Boosting, Forest, Linear

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TRAIN, TEST = (
    frame.with_columns(y=y) for frame, y in (gappy_table(120, missing=0.5), gappy_table(90, 1, 0.5))
)
MODELS = {"stump": Forest(n_trees=1), "linear": Linear(n_folds=2)}


@pytest.fixture
def fits(interrupt):
    return interrupt(Supervised, "_fit", -2)


def alone(model):
    return uf.Classifier(model, random_state=0)


def test_each_row_is_what_evaluate_gives_against_the_best():
    result = uf.compare(MODELS, TRAIN, "y", test=TEST)
    stump, linear = (alone(model).fit(TRAIN, "y") for model in MODELS.values())
    expected = uf.evaluate(stump, TEST, against=linear)
    assert (result.best, result.metric, list(result.evaluations)) == ("linear", "auprc", ["linear", "stump"])
    assert result["stump"].to_dict() == expected.to_dict()
    row = result.to_frame().row(1, named=True)
    assert (row["difference"], row["difference_low"], row["difference_high"]) == expected.differences["auprc"]
    assert row["fit_seconds"] > row["predict_seconds"] > 0
    np.testing.assert_array_equal(result.models["linear"].predict_proba(TEST), linear.predict_proba(TEST))


def test_without_a_test_set_all_share_the_folds_of_cross_validate():
    groups = np.arange(120) // 3
    result = uf.compare(MODELS, TRAIN, "y", cv=3, groups=groups, metric="log_loss")
    for label, model in MODELS.items():
        expected = uf.cross_validate(alone(model), TRAIN, "y", cv=3, groups=groups)
        assert result[label].to_dict()["metrics"] == expected.to_dict()["metrics"]
    assert result[result.best]["log_loss"] == result.to_frame()["log_loss"].min()


@pytest.mark.parametrize(
    ("y", "metric"),
    [
        (TRAIN["y"] * 2.5 + np.arange(120) / 99, "rmse"),
        (followed(2.0 * TRAIN["y"].to_numpy()), "c_index"),
        (np.arange(120) % 4, "log_loss"),
    ],
    ids=["number", "survival", "classes"],
)
def test_the_outcome_shows_the_task_and_the_metric(y, metric):
    result = uf.compare([Linear(n_folds=2), Linear(n_folds=2, penalty=1e3)], TRAIN.drop("y"), y, cv=2)
    first, second = result.to_frame()[metric]
    assert result.metric == metric
    assert (first > second) == (metric == "c_index")
    assert "Linear(n_folds=2, penalty=1000.0)" in result.to_html()


def test_estimators_are_labelled_by_what_tells_them_apart(cohort):
    models = [uf.Classifier("linear", window=window, random_state=1) for window in (6, 24)]
    result = uf.compare(models, cohort[:80], "sick", test=cohort[80:])
    assert set(result.evaluations) == {"linear, window=6", "linear, window=24"}


def test_a_failed_model_is_listed_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr(Boosting, "_fit", lambda *arguments: 1 / 0)
    with pytest.warns(uf.DataWarning, match='"boosting" is left out'):
        result = uf.compare(["tcn", "boosting", "linear", "linear"], TRAIN, "y", test=TEST)
    assert list(result.evaluations) == ["linear", "linear 2"]
    assert result.failures["boosting"] == "ZeroDivisionError: division by zero"
    assert "needs events" in result.to_frame().filter(model="tcn")["error"].item()
    assert "needs events" in str(result)
    with pytest.raises(uf.InputError, match="needs events"):
        uf.compare(["tcn", "grud"], TRAIN, "y", test=TEST)


@pytest.mark.parametrize(
    ("models", "keywords", "message"),
    [
        (["linear", "sumit"], {}, 'Did you mean "summit"'),
        ("linear", {}, "must be a list"),
        (["linear"], {"windw": 3}, 'Did you mean "window"'),
        (["linear"], {"metric": "rmse"}, 'cannot be ranked by "rmse"'),
        (["linear"], {"cv": 3, "test": TEST}, "Give one"),
        ([uf.Classifier(), uf.Regressor()], {}, "different tasks"),
        ([uf.Classifier(), uf.Classifier(pos_label=0)], {}, "differ in pos_label"),
        (["linear"], {"resume": __file__}, "needs a folder"),
    ],
)
def test_mistakes_are_refused_before_any_fit(models, keywords, message, fits):
    with pytest.raises(uf.InputError, match=message):
        uf.compare(models, TRAIN, "y", **keywords)
    assert not fits


def test_a_stopped_comparison_keeps_what_finished_and_resumes(tmp_path, interrupt):
    calls = interrupt(Supervised, "_fit", 3)
    stopped = uf.compare(MODELS, TRAIN, "y", cv=2, resume=tmp_path)
    assert (list(stopped.evaluations), stopped.failures) == (["stump"], {"linear": "Interrupted."})
    resumed = uf.compare(MODELS, TRAIN, "y", cv=2, resume=tmp_path)
    assert len(calls) == 5
    assert resumed.seconds["stump"].fit == stopped.seconds["stump"].fit
    assert resumed["stump"].to_dict() == uf.compare(MODELS, TRAIN, "y", cv=2)["stump"].to_dict()


def test_only_the_same_data_and_settings_are_resumed(tmp_path, fits):
    def n_new(X=TRAIN, model=MODELS["linear"], **keywords):
        before = len(fits)
        uf.compare([model], X, "y", test=TEST, resume=tmp_path, **keywords)
        return len(fits) - before

    assert [n_new(), n_new(TRAIN.to_pandas()), n_new(n_jobs=1)] == [1, 0, 0]
    changed = [TRAIN.with_columns(y=1 - pl.col("y")), TRAIN.with_columns(pl.col("a") * 2), TRAIN.reverse()]
    assert [n_new(X) for X in changed] == [1, 1, 1]
    assert [n_new(model=Linear(n_folds=3)), n_new(random_state=1), n_new(X_val=TEST)] == [1, 1, 1]
    reordered, worded = TRAIN.select(reversed(TRAIN.columns)), TRAIN.with_columns(pl.col("c").cast(pl.String))
    assert n_new(reordered) == 1
    for word in ("low", "high"):
        X = worded.with_columns(worded["c"].clone().scatter(0, word))
        assert [n_new(X, categorical=names) for names in (["c"], {"c"}, X.to_pandas().columns[2:3])] == [
            1,
            0,
            0,
        ]
    assert [n_new(model=MLP(impute="knn"), max_epochs=1) for _ in range(2)] == [1, 1]
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:200])
    assert [n_new(), n_new()] == [1, 0]


def test_labels_stay_text_in_the_page_and_the_plot(tmp_path):
    label = r"<script>$\bad$"
    result = uf.compare({label: "linear", "b": MODELS["stump"]}, TRAIN, "y", test=TEST)
    page = result.to_html()
    assert "<script" not in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    result.plot(tmp_path / "p.svg")
    assert r"&lt;script&gt;$\bad$" in (tmp_path / "p.svg").read_text()


def test_the_command_gives_what_python_does(run, tmp_path):
    tables = planted(80)
    tables.events.write_csv(tmp_path / "e.csv")
    tables.labels.write_csv(tmp_path / "l.csv")
    data = [tmp_path / "e.csv", *ROLES, "--labels", tmp_path / "l.csv", "--target", "sick", "--window", 24]
    files = {"--out": "t.csv", "--plot": "p.png", "--report": "r.html", "--resume": "fits"}
    flags = [part for flag, name in files.items() for part in (flag, tmp_path / name)]
    status, out, _ = run("compare", *data, "--models", "linear,forest", "--test-size", 0.3, "--json", *flags)
    train, test = tables.read(static=None, start=None).split(0.3, stratify="sick")
    expected = uf.compare(["linear", "forest"], train, "sick", test=test, window=24)
    assert status == 0
    assert json.loads(out)["models"]["forest"]["metrics"] == expected["forest"].to_dict()["metrics"]
    assert pl.read_csv(tmp_path / "t.csv")["model"].to_list() == list(expected.evaluations)
    assert all((tmp_path / name).exists() for name in files.values())
    assert run("compare", *data, "--plot", tmp_path / "p.gif")[0] == 2
