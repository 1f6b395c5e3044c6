import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold, cross_val_predict

import unfilled as uf
from helpers import gappy_table, quick
from unfilled.tasks.classification import Classification

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
FRAME, Y = gappy_table(90)


def test_it_equals_scikit_learns_out_of_fold_predictions():
    labels, cv = np.array(["no", "yes"])[Y], StratifiedKFold(3, shuffle=True, random_state=0)
    result = uf.cross_validate(quick("anynet"), FRAME.with_columns(y=labels), "y", cv=cv)
    expected = cross_val_predict(quick("anynet"), FRAME, labels, cv=cv, method="predict_proba")
    assert result.predictions.columns == ["row", "fold", "observed", "prediction", "p_no", "p_yes"]
    np.testing.assert_array_equal(result.predictions[:, 4:], expected)
    assert result["log_loss"] == pytest.approx(log_loss(labels, expected))
    assert result.pos_label == "yes"


def test_folds_keep_groups_and_the_class_mix():
    patient = np.arange(90) // 6 * 2 + Y
    result = uf.cross_validate(
        quick("anynet"), FRAME.drop("colour").with_columns(patient=patient), Y, cv=3, groups="patient"
    )
    frame = result.predictions.with_columns(patient=patient)
    assert frame.group_by("patient").agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert frame.group_by("fold", "observed").len()["len"].to_list() == [15] * 6
    assert result.n_groups == 30


def test_a_cohort_gives_its_ids_and_a_lone_class_gets_probability_0_when_held_out(cohort):
    labels = np.append(cohort.labels("sick")[:-1] + 1, 0)
    predictions = uf.cross_validate(
        quick("anynet", window=24), cohort, labels, cv=cohort.folds(2)
    ).predictions
    assert predictions["id"].to_list() == cohort.ids.tolist()
    assert predictions["p_0"][-1] == 0
    np.testing.assert_allclose(predictions[:, 4:].sum_horizontal(), 1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cv": 1}, "cannot make 1 folds"),
        ({"cv": ShuffleSplit(2, random_state=0)}, "exactly once"),
        ({"cv": KFold(2), "groups": np.arange(90) % 7}, "one group on both sides"),
        ({"cv": 2, "groups": Y}, "only one class"),
    ],
)
def test_unsound_folds_are_refused(keywords, message):
    with pytest.raises(uf.InputError, match=message):
        uf.cross_validate(quick("anynet"), FRAME, Y, **keywords)


def test_rows_that_a_splitter_purges_are_not_trained_on():
    folds = [(np.arange(60, 90), np.arange(45)), (np.arange(30), np.arange(45, 90))]
    expected = quick("anynet").fit(FRAME[60:], Y[60:]).predict_proba(FRAME[:45])
    np.testing.assert_array_equal(
        uf.cross_validate(quick("anynet"), FRAME, Y, cv=folds).predictions[:45, 4:], expected
    )


@pytest.mark.parametrize("at", [1, 4, 9])
def test_ctrl_c_in_any_inner_fit_keeps_a_model_but_ends_a_cross_validation(interrupt, at):
    calls = interrupt(Classification, "loss", at)
    with pytest.warns(uf.DataWarning, match="interrupted"):
        assert quick("anynet").fit(FRAME, Y).predict(FRAME).shape == (90,)
    assert len(calls) == at + 1
    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        uf.cross_validate(quick("anynet"), FRAME, Y)
