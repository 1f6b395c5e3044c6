"""Model files of every format still load and give what they gave. These files are never written again.

Each was fitted on `helpers.planted` or `helpers.gappy_table`. `expected.json` holds its inputs and outputs.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from unfilled.estimators.model_file import FORMAT_VERSION

FOLDER = Path(__file__).parent / "models"


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.unfilled")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_a_stored_model_gives_its_stored_outputs(path):
    stored, model = json.loads((path.parent / "expected.json").read_text()), uf.load(path)
    X = pl.DataFrame(stored["table"])
    if path.stem.startswith("events"):
        X = uf.read_events(pl.DataFrame(stored["events"]), static=pl.DataFrame(stored["static"]), like=model)
    outputs = next(
        getattr(model, name) for name in ("predict_proba", "predict", "transform") if hasattr(model, name)
    )(X)
    np.testing.assert_allclose(outputs, stored["outputs"][path.stem], atol=1e-5)


def test_every_format_has_its_files():
    assert {path.parent.name for path in FOLDER.glob("*/*.unfilled")} == {
        f"format{n + 1}" for n in range(FORMAT_VERSION)
    }
