"""Every task with every model, from the fit to the report and the command line."""

import io
import json
import pickle
from functools import partial

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import followed, gappy_table, planted
from unfilled.estimators.kinds import by_task_word
from unfilled.metrics import bootstrap
from unfilled.metrics.catalogue import METRICS
from unfilled.models import registry
from unfilled.report import curve_plots, style

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")

TASKS = {
    "two classes": (uf.Classifier, "sick"),
    "three classes": (uf.Classifier, "grade"),
    "ordered classes": (partial(uf.Classifier, ordered=["mild", "moderate", "severe"]), "grade"),
    "number": (uf.Regressor, "level"),
    "survival": (uf.Survival, {"time": "until", "event": "ended", "event_value": 1}),
}
SMALL = {
    "n_folds": 2,
    "n_trees": 20,
    "d_model": 16,
    "d_feedforward": 16,
    "n_layers": 1,
    "d_time": 16,
    "n_references": 4,
}
ON_TABLES = ["auto", "summit", "forest"]
"""The others make a table of events first, or need events."""


def outcomes(sick):
    """An outcome of each kind, all of which follow `sick`."""
    rng, survival = np.random.default_rng(0), followed(3.0 * sick - 1)
    return {
        "sick": sick,
        "grade": np.where(sick, "severe", rng.choice(["mild", "moderate"], len(sick))),
        "level": 50 + 10 * sick + rng.normal(size=len(sick)),
        "until": 24 + survival["time"],
        "ended": np.where(survival["event"], 1, rng.choice([0, 2], len(sick))),
    }


def events(folder, n, seed):
    """A cohort in which the first subject has no events, and the arguments that give a command its files."""
    tables = planted(n, seed, effect=3)
    tables.labels = tables.labels.with_columns(**outcomes(tables.labels["sick"].to_numpy()))
    tables.events.filter(pl.col("id") > 0).write_csv(folder / "events.csv")
    tables.labels.write_csv(folder / "labels.csv")
    cohort = tables.read(folder / "events.csv", static=None, labels=folder / "labels.csv", end=24)
    return cohort, [folder / "events.csv", "--labels", folder / "labels.csv"]


def table(folder, n, seed):
    frame, sick = gappy_table(n, seed)
    frame.rename({"a": "marker"}).drop("b").with_columns(**outcomes(sick)).write_csv(folder / "table.csv")
    return uf.read_table(folder / "table.csv"), [folder / "table.csv"]


def small(name):
    settings = registry.resolve(name)
    if name == "auto":
        return settings.set_params(n_folds=2)
    own = SMALL | ({"learning_rate": 0.01} if hasattr(settings, "d_model") else {})
    return settings.set_params(**{key: value for key, value in own.items() if hasattr(settings, key)})


def risk(model, X):
    """What is higher for the sick."""
    return model.predict_proba(X)[:, -1] if isinstance(model, uf.Classifier) else model.predict(X)


def test_each_kind_of_outcome_is_covered():
    assert set(by_task_word().values()) == {type(kind()) for kind, _ in TASKS.values()}


@pytest.mark.parametrize(
    ("name", "make"), [*((n, events) for n in registry.MODELS), *((n, table) for n in ON_TABLES)]
)
@pytest.mark.parametrize("task", TASKS)
def test_it_learns_and_is_saved_evaluated_reported_explained_and_run(
    task, name, make, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(bootstrap, "N_RESAMPLES", 3)
    if name != "linear":  # Drawing takes the most time, and does not depend on the model.
        monkeypatch.setattr(curve_plots, "draw", lambda chart: None)
        monkeypatch.setattr(style, "data_uri", lambda plot: "data:,")
    (kind, y), (train, _), (new, files) = TASKS[task], make(tmp_path, 150, 0), make(tmp_path, 60, 1)
    if make is table:
        others = set(outcomes(np.ones(1))) - set([y] if isinstance(y, str) else y.values())
        train = train.drop(others)
    model = kind(small(name), step=8 if make is events else None, max_epochs=8, random_state=0)
    if task in ("survival", "ordered classes") and name in ("forest", "xgboost"):
        with pytest.raises(uf.InputError, match=f'cannot use the model "{name}"'):
            model.fit(train, y)
        return

    expected = risk(model.fit(train, y, 1 + np.arange(150) % 2), new)
    assert np.corrcoef(expected, new.labels("sick") if make is events else new["sick"])[0, 1] > 0.55
    for at in (0, 3):
        np.testing.assert_allclose(risk(model, new[at : at + 1]), expected[at], atol=1e-4, equal_nan=False)

    model.save(path := tmp_path / "model.unfilled")
    for copy in (uf.load(path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(risk(copy, new), expected)

    explanation = uf.explain(model, new[1:7], per="variable", n_permutations=2)
    assert not {"marker", "colour"}.isdisjoint(explanation.by_variable()["variable"][:2])
    change = explanation.samples["output"] - explanation.samples["baseline"]
    assert explanation.to_frame()["attribution"].sum() == pytest.approx(change.sum(), abs=1e-6)

    result = uf.evaluate(model, new)
    page = result.to_html(importance=name == "linear")
    assert all(METRICS[key].title.replace("'", "&#39;") in page for key in result.metrics)
    assert "<strong>Calibration." in page

    assert json.loads(run("evaluate", path, *files, "--json")[1])["metrics"] == result.to_dict()["metrics"]
    written, own = pl.read_csv(io.StringIO(run("predict", path, *files)[1])), uf.predict(model, new)
    assert written.columns == own.columns
    assert written["prediction"].to_list() == own["prediction"].to_list()
