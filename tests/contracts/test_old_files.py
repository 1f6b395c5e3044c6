"""Model files of every format still load and give what they gave. These files are never written again.

Each was fitted on `helpers.planted` or `helpers.gappy_table`. `expected.json` holds its inputs and outputs.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from unfilled.estimators.stored.model_file import MODEL

FOLDER = Path(__file__).parents[1] / "models"
STORED = sorted(FOLDER.glob("*/*.unfilled"))


def check_outputs(model, path):
    """They must be those of the model at `path`."""
    stored = json.loads((path.parent / "expected.json").read_text())
    X = pl.DataFrame(stored["table"])
    if path.stem.startswith("events"):
        X = uf.read_events(pl.DataFrame(stored["events"]), static=pl.DataFrame(stored["static"]), like=model)
    method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, name))
    # A member of weight 0 has no part in the ensemble's outputs.
    members = model.members_["name"] if hasattr(model, "members_") else ()
    for key, each in {path.stem: model, **{f"{path.stem}/{n}": model.member(n) for n in members}}.items():
        np.testing.assert_allclose(getattr(each, method)(X), stored["outputs"][key], atol=1e-5)


@pytest.mark.parametrize("path", STORED, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_a_stored_model_gives_its_stored_outputs(path):
    check_outputs(uf.load(path), path)


def test_a_stored_model_over_time_keeps_its_outcome_rule_and_threshold():
    stored = json.loads((FOLDER / "format1" / "expected.json").read_text())
    model = uf.load(FOLDER / "format1" / "events_every.unfilled")
    arrest = pl.DataFrame({"id": [0], "hour": [20.0], "test": ["arrest"]})
    events = pl.concat([pl.DataFrame(stored["events"]), arrest], how="diagonal")
    result = uf.evaluate(model, uf.read_events(events, static=pl.DataFrame(stored["static"]), like=model))
    # Hours 12 and 18 are within 12 of the arrest, and only the second has a risk of 0.3.
    assert (result["sensitivity"], result["lead_time"]) == (0.5, 2)


def test_a_stored_regressor_keeps_its_intervals_and_one_from_before_them_says_so():
    stored = json.loads((FOLDER / "format5" / "expected.json").read_text())
    model, X = uf.load(FOLDER / "format5" / "table_regressor.unfilled"), pl.DataFrame(stored["table"])
    np.testing.assert_allclose(model.predict_interval(X), stored["intervals"])
    earlier = next(
        each
        for each in map(uf.load, STORED)
        if isinstance(each, uf.Regressor) and hasattr(each, "feature_names_in_")
    )
    with pytest.raises(uf.InputError, match="earlier release"):
        earlier.predict_interval(X)


def test_a_stored_model_of_whole_stays_recognises_its_training_data():
    stored = json.loads((FOLDER / "format7" / "expected.json").read_text())
    model = uf.load(FOLDER / "format7" / "events_whole_stays.unfilled")
    seen = uf.read_events(pl.DataFrame(stored["events"]), static=pl.DataFrame(stored["static"]), like=model)
    assert model._trained.uses_of(seen._data) == ["training"]


def test_every_format_has_its_files():
    assert {path.parent.name for path in FOLDER.glob("*/*.unfilled")} == {
        f"format{n + 1}" for n in range(MODEL.version)
    }


def test_a_model_of_format_1_keeps_types_and_windows_that_a_new_one_would_not_have(tmp_path):
    """Its pairs and doses are categories, its codes and ids are numbers, and its `start="0h"` is the first event."""
    folder = FOLDER / "format1" / "retyped"
    stored = json.loads((folder / "expected.json").read_text())
    events = pl.DataFrame(stored["events"]).with_columns(pl.duration(hours="hour").alias("hour"))
    for name, outputs in stored["outputs"].items():
        uf.load(folder / f"{name}.unfilled").save(tmp_path / "again")
        for model in (uf.load(folder / f"{name}.unfilled"), uf.load(tmp_path / "again")):
            X = pl.DataFrame(stored["table"]) if name == "table" else uf.read_events(events, like=model)
            with pytest.warns(uf.DataWarning) as said:
                np.testing.assert_allclose(uf.predict(model, X)["p_1"], outputs, atol=1e-7)
            assert any("format 1" in str(each.message) and "skipped" in str(each.message) for each in said)
