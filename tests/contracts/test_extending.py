"""The task, the network and the format that docs/architecture.md adds work everywhere, with no other change."""

import gzip
import io
import re
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import PoissonRegressor

import unfilled as uf
from helpers import gappy_table, planted, raw_outputs
from unfilled.data.formats import registry as formats
from unfilled.estimators.base import ESTIMATORS
from unfilled.models import registry

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


@pytest.fixture(scope="module")
def added():
    """The names that the page's code defines. What it registers lasts for this module."""
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    uf.load  # noqa: B018 (The package's own estimators register first.)
    with (
        mock.patch.dict(ESTIMATORS),
        mock.patch.dict(registry.MODELS),
        mock.patch.object(formats, "FORMATS", formats.FORMATS.copy()),
    ):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {"__name__": __name__})
        yield SimpleNamespace(**names)


def visits(n, seed):
    """A table in which `visits` is a Poisson count, and its true mean."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 2)).round(3)
    mean = np.exp(1 + 0.6 * x[:, 0])
    return pl.DataFrame({"frailty": x[:, 0], "noise": x[:, 1], "visits": rng.poisson(mean)}), mean


@pytest.mark.parametrize("name", ["linear", "boosting", "anynet", "auto"])
def test_counts_are_fitted_blended_saved_evaluated_reported_and_explained(added, name, tmp_path):
    (train, _), (new, mean) = visits(600, 0), visits(300, 1)
    settings = uf.models.Ensemble(n_folds=2) if name == "auto" else name
    added.Counter(settings, max_epochs=15, random_state=0).fit(train, "visits").save(tmp_path / "m")
    model = uf.load(tmp_path / "m")
    assert np.abs(np.log(model.predict(new) / mean)).mean() < 0.15
    result = uf.evaluate(model, new)
    assert result["rmse"] < 1.15 * np.sqrt(np.mean((new["visits"].to_numpy() - mean) ** 2))
    explanation = uf.explain(model, new[:20])
    assert (explanation.scale, explanation.by_variable()["variable"][0]) == ("predicted visits", "frailty")
    np.testing.assert_allclose(explanation.samples["output"], model.predict(new[:20]))
    if name == "auto":
        assert model.members_.filter(pl.col("rmse") < 2.5).height == 3
        assert f"RMSE {result['rmse']:.3f}" in result.to_html()


def test_the_linear_model_of_counts_is_a_poisson_regression(added):
    train = visits(300, 0)[0]
    settings = uf.models.Linear(penalty=1e-6, scaling="minmax", n_folds=2)
    model = added.Counter(settings).fit(train, "visits", X_val=visits(50, 1)[0])
    reference = PoissonRegressor(alpha=0).fit(train[:, :2], train["visits"])
    np.testing.assert_allclose(
        np.exp(raw_outputs(model, train)[:, 0]), reference.predict(train[:, :2]), rtol=0.01
    )


def test_the_commands_take_the_task_and_the_format(added, run, tmp_path):
    (train, _), (new, mean) = visits(300, 0), visits(50, 1)
    train.write_ipc(tmp_path / "train.feather")
    new.write_ipc(tmp_path / "new.feather")
    fit = [*"--target visits --task count --model linear --out".split(), tmp_path / "m"]
    assert "Fitted a Counter" in run("fit", tmp_path / "train.feather", *fit)[2]
    rows = pl.read_csv(io.StringIO(run("predict", tmp_path / "m", tmp_path / "new.feather")[1]))
    assert np.corrcoef(rows["prediction"], mean)[0, 1] > 0.9


def test_the_format_is_read_in_a_folder_beside_others_and_packed(added, tmp_path):
    tables = planted(9)
    tables.events[:100].write_ipc(tmp_path / "1.feather")
    (tmp_path / "2.feather.gz").write_bytes(gzip.compress(tables.events[100:200].write_ipc(None).getvalue()))
    tables.events[200:].write_csv(tmp_path / "3.csv")
    found = uf.inspect(tables.read(tmp_path))
    assert found.to_frame().equals(uf.inspect(tables.read()).to_frame())
    assert "1.feather: 100 rows, 4 columns (Feather)." in found.notes


@pytest.mark.parametrize("kind", [uf.Classifier, uf.Regressor])
def test_the_network_fits_saves_and_explains(added, kind, tmp_path):
    model = kind("toy", max_epochs=20, random_state=0).fit(*gappy_table(200))
    model.save(tmp_path / "m")
    new, loaded = gappy_table(100, seed=1), uf.load(tmp_path / "m")
    assert loaded.score(*new) == model.score(*new) > 0.6
    assert uf.explain(loaded, new[0][:30]).by_variable()["variable"][-1] == "c"  # The one that is noise.


@pytest.mark.parametrize(("known", "name"), [(ESTIMATORS, "Counter"), (registry.MODELS, "toy")])
def test_a_file_names_the_class_that_it_needs(added, known, name, tmp_path, monkeypatch):
    added.Counter("toy", max_epochs=1).fit(visits(50, 0)[0], "visits").save(tmp_path / "m")
    monkeypatch.delitem(known, name)
    with pytest.raises(uf.InputError, match=f'holds a "{name}", which is not defined here'):
        uf.load(tmp_path / "m")
