"""Classes, and the join of labels with events."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import unfilled as uf
from helpers import contents, gappy_table, quick

FRAME, Y = gappy_table(60)


@pytest.mark.parametrize(
    ("labels", "classes", "positive"),
    [
        (np.array(["no", "yes"])[Y], ["no", "yes"], "yes"),
        (np.array([5, 7], dtype=np.int32)[Y], [5, 7], 7),
        (Y.astype(bool), [False, True], True),
        (Y.astype(float), [0.0, 1.0], 1.0),
        ([["ckd", "notckd"][y] + "\t" * (i % 3) for i, y in enumerate(Y)], ["ckd", "notckd"], "ckd"),
        (pd.Series(np.array(["a", "b"])[Y], dtype=pd.CategoricalDtype(["b", "a"])), ["a", "b"], "b"),
        (pd.Series(Y, dtype="Int64"), [0, 1], 1),
        (pd.Series(Y == 1, dtype="boolean"), [False, True], True),
    ],
)
def test_any_labels_are_learnt_like_0_and_1_and_come_back(labels, classes, positive, tmp_path):
    reference, model = quick().fit(FRAME, Y), quick().fit(FRAME, labels)
    model.save(tmp_path / "m")
    for each in (model, uf.load(tmp_path / "m")):
        np.testing.assert_array_equal(each.predict_proba(FRAME), reference.predict_proba(FRAME))
        assert repr(each.predict(FRAME).tolist()) == repr([classes[i] for i in reference.predict(FRAME)])
        assert repr((each.classes_.tolist(), each.pos_label_)) == repr((classes, positive))


def test_the_positive_class_is_the_rarer_unless_chosen_and_is_printed():
    labels = np.where(np.arange(60) % 4 == 0, "dead", "living")
    assert quick().fit(FRAME, labels).pos_label_ == "dead"
    model = quick(pos_label="living").fit(FRAME, labels)
    assert 'positive class "living" (30)' in str(uf.evaluate(model, FRAME[:40], labels[:40]))


@pytest.mark.parametrize(
    ("in_events", "in_labels", "ids"),
    [
        ([10, 2, 1], [1, 10, 2], [1, 2, 10]),
        (["10", "2", "1"], [1, 10, 2], [1, 2, 10]),
        ([10, 2, 1], ["1", " 10", "2"], [1, 2, 10]),
        ([10, 2, 1], [1.0, 10.0, 2.0], [1, 2, 10]),
        (["010", "007", "001"], ["001", "010", "007"], ["001", "007", "010"]),
        (["010", "007", "001"], [1, 10, 7], ["001", "007", "010"]),
        (["7", "07", "007"], ["007", "7", "07"], ["007", "07", "7"]),
        (["c", "b", "=1+1"], ["=1+1", "c", "b"], ["=1+1", "b", "c"]),
        ([2**62 + 2, 2**62 + 1, 2**62], [2**62, 2**62 + 2, 2**62 + 1], [2**62, 2**62 + 1, 2**62 + 2]),
    ],
)
def test_labels_are_joined_by_id(as_source, in_events, in_labels, ids):
    events = as_source(pl.DataFrame({"id": in_events, "t": 0, "x": [3, 2, 1]}))
    labels = as_source(pl.DataFrame({"id": in_labels, "y": [1, 3, 2]}))
    cohort = uf.read_events(events, id="id", time="t", labels=labels)
    assert cohort.ids.tolist() == ids
    assert cohort.labels("y").tolist() == [row[3] for row in contents(cohort)] == [1, 2, 3]


def test_unmatched_subjects_are_counted_and_one_with_static_data_only_is_kept():
    events = pl.DataFrame({"id": [1, 2, 9], "t": 0, "x": 1.0})
    static = pl.DataFrame({"id": [1, 3], "age": [50, 70]})
    cohort = uf.read_events(
        events, id="id", time="t", static=static, labels=pl.DataFrame({"id": [1, 2, 3], "y": 0})
    )
    assert (2, None, "age", 70) in contents(cohort)
    assert "1 subject not in The labels table" in str(uf.inspect(cohort))
    assert "The events: no rows for 1 subject" in str(uf.inspect(cohort))
    labelled = uf.read_events(events, id="id", time="t", static=static.with_columns(y=1), outcomes="y")
    assert labelled.ids.tolist() == [1, 2, 3, 9]


def test_samples_with_an_empty_label_are_left_out_by_name_and_refused_in_an_array():
    labels = [None, None, *Y[2:].tolist()]
    with pytest.warns(uf.DataWarning, match='"y" is empty for 2 samples'):
        model = quick().fit(FRAME.with_columns(y=pl.Series(labels)), "y")
    np.testing.assert_array_equal(
        model.predict_proba(FRAME), quick().fit(FRAME[2:], Y[2:]).predict_proba(FRAME)
    )
    with pytest.raises(uf.InputError, match=r"no label .* at position 0, and 2 in all"):
        quick().fit(FRAME, labels)


def test_two_labels_for_one_prediction_are_refused_and_a_repeated_row_is_counted():
    events = pl.DataFrame({"id": [1], "t": 0, "x": 1.0})
    with pytest.raises(
        uf.InputError, match='subject "1" has two rows for one prediction time, with "y" both'
    ):
        uf.read_events(
            events, id="id", time="t", end="e", labels=pl.DataFrame({"id": 1, "e": 5, "y": [0, 1]})
        )
    with pytest.warns(uf.DataWarning, match="repeated exactly in 1 row"):
        assert (
            len(uf.read_events(events, id="id", time="t", labels=pl.DataFrame({"id": 1, "y": [0, 0]}))) == 1
        )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.ones(60), "only one class"),
        (np.linspace(0, 1, 60), "continuous"),
        (Y[1:], "59 values for 60 samples"),
    ],
)
def test_unusable_labels_are_refused(labels, message):
    with pytest.raises(uf.InputError, match=message):
        quick().fit(FRAME, labels)


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
@pytest.mark.parametrize("labels", [[0, 1] * 20 + [2], [0, 1] * 5, [0, 1], [0] * 40 + [1], [0, 1] * 8 + [0]])
def test_a_lone_class_member_ten_rows_and_one_more_than_a_batch_all_train(labels):
    frame = FRAME[: len(labels)]
    model = quick(uf.models.Summit(d_model=8, batch_size=16)).fit(frame, labels)
    probabilities = model.predict_proba(frame)
    assert probabilities.shape == (len(labels), len(set(labels)))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_a_copy_of_the_target_is_refused_by_name():
    with pytest.raises(uf.InputError, match='"copy" is the outcome in other words'):
        quick().fit(FRAME.with_columns(copy=pl.Series(np.array(["n", "y"])[Y])), Y)


def test_the_kidney_id_has_no_say_in_a_risk(real_data):
    table = uf.read_table(real_data / "tables" / "kidney_disease.csv")
    model = quick(max_epochs=1).fit(table, "classification")
    renumbered = table.with_columns(pl.col("id").reverse())
    np.testing.assert_array_equal(model.predict_proba(renumbered), model.predict_proba(table))


def test_a_dash_beside_a_plus_is_a_class():
    labels = np.array(["-", "+", "++"])[np.arange(60) % 3]
    for X, y in ((FRAME, labels), (FRAME.with_columns(y=labels), "y")):
        assert quick().fit(X, y).classes_.tolist() == ["+", "++", "-"]
