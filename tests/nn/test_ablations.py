"""SUMMIT's ablations and the paper's schedule, as settings."""

import numpy as np
import polars as pl
import pytest
import torch

import unfilled as uf
from dense_summit import dense_summit
from helpers import planted, quick
from unfilled.estimators.base import trained
from unfilled.models import Summit
from unfilled.nn.summit.embeddings import KINDS
from unfilled.tasks.classification import Classification
from unfilled.training.devices import on_device

SMALL = {"d_model": 16, "d_feedforward": 16, "learning_rate": 0.01}


@pytest.mark.parametrize("settings", [{"impute": "mean"}, *({"embedding": kind} for kind in KINDS)], ids=str)
def test_an_ablation_learns_saves_and_has_no_rollout(cohort, settings, tmp_path):
    model = quick(Summit(**SMALL, **settings), window=24, step=12, max_epochs=20).fit(cohort, "sick")
    model.save(tmp_path / "m")
    risk = uf.load(tmp_path / "m").predict_proba(cohort)[:, 1]
    np.testing.assert_array_equal(risk, model.predict_proba(cohort)[:, 1])
    # A linear map of an index can hardly tell the variables apart, which is the paper's point.
    assert np.corrcoef(risk, cohort.labels("sick"))[0, 1] > (
        0.2 if "index-concat" in settings.values() else 0.5
    )
    with pytest.raises(uf.InputError, match="not made for an ablation"):
        uf.explain(model, cohort[:1], method="rollout")


@pytest.mark.parametrize("categories", ["level", "code"])
def test_imputing_is_dense_attention_over_a_grid_with_the_mode_in_its_gaps(tables, cohort, categories):
    settings = Summit(**SMALL, n_layers=2, impute="mean", category_embedding=categories)
    model = quick(settings, window=24, step=6).fit(cohort, "sick", X_val=planted(140).read()[120:])
    tokenizer, n = model._trained.fitted.preparation.tokenizer, len(cohort)
    seen = on_device(tokenizer.transform(cohort._data).batch(np.arange(n)), torch.device("cpu"))
    row, value = torch.tensor(tokenizer.first_rows[:-1]).repeat(n, 4, 1), torch.zeros(n, 4, 7)
    wards, ward = tables.static["ward"], model.variables_.index("ward")
    level = sorted(set(wards)).index(wards.mode().sort()[0])
    row[..., ward] += level * (categories == "level")
    value[..., ward] = 1 + level * (categories == "code")
    at = (
        torch.arange(n).repeat_interleave(seen["lengths"]),
        seen["bin"],
        tokenizer.variable_of_row[seen["row"]],
    )
    row[at], value[at] = seen["row"], seen["value"]
    expected = dense_summit(
        model._trained.fitted.network.encoder, row, value, torch.ones_like(row, dtype=torch.bool)
    )
    np.testing.assert_allclose(model.embed(cohort), expected.detach(), atol=1e-4)
    assert "Imputed from the training data" in uf.evaluate(model, tables.read()[:50]).to_html(
        importance=False
    )


@pytest.mark.parametrize(
    "settings", [{"impute": "mean", "bias": True}, {"embedding": "index-concat", "bias": True}], ids=str
)
def test_settings_that_exclude_each_other_are_refused(cohort, settings):
    with pytest.raises(uf.InputError, match="bias"):
        quick(Summit(**settings), window=24).fit(cohort, "sick")


def test_the_papers_schedule_has_a_constant_rate_and_stops_30_epochs_after_its_last_record(cohort):
    schedule = Summit.paper()._schedule(7671)
    assert (schedule.n_epochs, schedule.batch_size, schedule.weight_decay) == (500, 256, 0)
    assert {
        schedule.rate(done) * factor for done in (0, 0.5, 1) for factor in schedule.rate_factors.values()
    } == {3e-5}
    model = quick(Summit.paper(**SMALL), window=24, step=24, max_epochs=None).fit(cohort, "sick")
    history = model._trained.fitted.history
    assert history.n_epochs == history.best_epoch + 30
    assert [epoch for epoch, _ in history.losses] == list(range(5, history.n_epochs + 1, 5))


def test_the_papers_criterion_falls_when_either_score_sets_a_record():
    task, truth, records = Classification(np.array([0, 1]), 1), np.array([1, 1, 0, 0, 0, 0]), np.zeros(2)
    # The ranks of the two cases: 2 and 3; then 1 and 6, with a better AUPRC alone; then 3 and 4, with neither.
    scores = [[5, 4, 6, 3, 2, 1], [6, 1, 5, 4, 3, 2], [4, 3, 6, 5, 2, 1]]
    first, second, third = (
        Summit.paper()._criterion(task, np.outer(each, [0, 1.0]), task.targets(truth), records)
        for each in scores
    )
    assert first > second == third


@pytest.mark.parametrize("levels", [range(3, 16), [-2, -1, 0.5, 10, 2]])
def test_the_papers_codes_of_a_category_of_numbers_rise_with_those_numbers(levels):
    table = pl.DataFrame({"scale": np.tile(np.array(levels, dtype=float), 20)})
    summit = uf.models.Summit(d_model=8, category_embedding="code")
    model = uf.Classifier(summit, categorical=["scale"], max_epochs=1, random_state=0).fit(
        table, np.arange(len(table)) % 2
    )
    own = trained(model)
    tokens = own.fitted.preparation.transform(own.cohort(table))
    np.testing.assert_array_equal(tokens.value[tokens.row == 0], table["scale"].rank("dense"))
