import numpy as np
import pandas as pd
import polars as pl
import pytest

import unfilled as uf


def people(n, seed):
    """Everything follows from one hidden size, in very different units."""
    rng = np.random.default_rng(seed)
    size = rng.normal(size=n)
    return pl.DataFrame(
        {
            "weight_g": 70_000 + 9_000 * size,
            "build": np.where(size > 0, "large", "small"),
            "height_m": 1.7 + 0.1 * size + rng.normal(0, 0.005, n),
            "band": np.where(size > 0, 20, 10),
            "empty": pl.Series([None] * n, dtype=pl.Float64),
        }
    )


@pytest.fixture(scope="module")
def model():
    return uf.Autoencoder(uf.models.AnyNet(d_latent=3), categorical="band", random_state=0).fit(
        people(300, 0)
    )


def test_reconstruct_gives_the_users_columns_units_and_categories(model):
    truth = people(200, 1)
    result = model.reconstruct(truth.select(reversed(truth.columns)).with_columns(height_m=None, build=None))
    assert result.schema == truth.schema
    assert (result["height_m"] - truth["height_m"]).abs().mean() < 0.025
    assert (result["weight_g"] - truth["weight_g"]).abs().mean() < 2_000
    assert (result["build"] == truth["build"]).mean() > 0.95
    assert (result["band"] == truth["band"]).mean() > 0.95
    assert result["empty"].is_null().all()


def test_pandas_and_arrays_come_back_in_kind(model):
    frame = people(4, 2)
    indexed, expected = frame.to_pandas().set_axis(list("wxyz")), model.reconstruct(frame)
    pd.testing.assert_frame_equal(model.reconstruct(indexed), expected.to_pandas().set_axis(list("wxyz")))
    assert model.reconstruct(frame.to_numpy())[:, :4].tolist() == expected.to_numpy()[:, :4].tolist()
    assert model.transform(frame).shape == (4, 3) == (4, len(model.get_feature_names_out()))


def test_events_come_back_as_their_summaries(cohort):
    result = uf.Autoencoder(max_epochs=5, random_state=0).fit(cohort).reconstruct(cohort)
    assert result["pulse: mean"].mean() == pytest.approx(10, abs=0.3)
    assert set(result["ward"]) <= {"east", "north", "west"}


def test_validation_data_stops_training():
    model = uf.Autoencoder(max_epochs=20, random_state=0).fit(people(100, 0), X_val=people(50, 1))
    history = model._trained.fitted.history
    assert history.best_epoch == min(history.losses, key=lambda check: check[1])[0] > 1
