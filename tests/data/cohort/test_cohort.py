"""Indexing, splits and folds."""

from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import ShuffleSplit, train_test_split

import unfilled as uf
from helpers import contents
from unfilled.data.cells import cells
from unfilled.data.cohort import store
from unfilled.data.cohort.splits import folds, hold_out


@pytest.fixture(scope="module")
def stays():
    """90 stays of 30 patients. A stay's measurement and its label both follow from its id."""
    stay = np.arange(90)
    events = pl.DataFrame({"stay": stay, "t": 0, "x": stay})
    labels = pl.DataFrame({"stay": stay, "patient": stay // 3, "y": (stay // 3) % 5 == 0})
    return uf.read_events(events, id="stay", time="t", labels=labels.reverse(), group="patient")


@pytest.mark.parametrize(
    "key", [[5, 2, 2], slice(None, None, -7), np.arange(90) % 4 == 0, -1, [], pl.Series([3, 1])]
)
def test_indexing_keeps_order_and_repeats_and_shares_the_store(stays, key):
    expected = np.atleast_1d(np.arange(90)[key.to_list() if isinstance(key, pl.Series) else key])
    for part in (stays[key], stays[key, ...]):
        assert part.shape == (len(expected),)
        assert part.ids.tolist() == [row[3] for row in contents(part)] == expected.tolist()
        assert part._data.store is stays._data.store


def test_scikit_learn_splits_keep_each_label_with_its_sample(stays):
    y = stays.labels("y")
    train, test, y_train, y_test = train_test_split(stays, y, random_state=0, stratify=y)
    rows = next(ShuffleSplit(random_state=0).split(stays))[0]
    for part, labels in ((train, y_train), (test, y_test), (stays[rows], y[rows])):
        np.testing.assert_array_equal(labels, (part.ids // 3) % 5 == 0)
        np.testing.assert_array_equal(labels, part.labels("y"))


def test_split_keeps_groups_and_the_class_mix(stays):
    train, test = stays.split(test_size=1 / 3, stratify="y")
    assert (len(train), len(test), test.labels("y").sum()) == (60, 30, 6)
    assert set(train.groups).isdisjoint(test.groups)
    assert stays.split(random_state=1)[1].ids.tolist() != stays.split(random_state=2)[1].ids.tolist()


def test_folds_read_the_groups_of_what_they_are_handed(stays):
    folds = stays.folds(3)
    for outer, _ in folds.split(stays, stays.labels("y")):
        part = stays[outer]
        tested = []
        for train, test in folds.split(part):
            assert set(part.groups[train]).isdisjoint(part.groups[test])
            tested += test.tolist()
        assert sorted(tested) == list(range(len(part)))


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 3)), min_size=1), st.floats(0.05, 0.95))
def test_any_split_is_a_partition_by_group(pairs, share):
    groups, classes = np.array(pairs).T
    kept, held = hold_out(groups, share, classes, np.random.default_rng(0))
    assert sorted([*kept, *held]) == list(range(len(groups)))
    assert set(groups[kept]).isdisjoint(groups[held])
    assert set(classes[kept]) == set(classes)
    if len(set(groups)) >= 3:
        splits = folds(groups, 3, classes, np.random.default_rng(0))
        assert sorted(np.concatenate([held for _, held in splits])) == list(range(len(groups)))
        assert all(len(held) and set(groups[kept]).isdisjoint(groups[held]) for kept, held in splits)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.split(20), "share between 0 and 1"),
        (lambda c: c[:3].split(), "no test sample"),
        (lambda c: c.labels("Y"), 'Did you mean "y"'),
        (lambda c: c.labels("x"), "outcomes="),
        (lambda c: c["y"], r"\.labels"),
        (lambda c: list(c.folds(31).split(c)), "30 groups cannot make 31 folds"),
    ],
)
def test_mistakes_name_the_way_out(stays, call, message):
    with pytest.raises(uf.InputError, match=message):
        call(stays)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 2),
            st.sampled_from([None, 0, 1e-9, 2e-9, 5, 1e12]),
            st.sampled_from("ab"),
            st.sampled_from(["1", "2.5", "x", None]),
        ),
        min_size=1,
    )
)
@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_the_paths_for_large_data_give_the_same_store(rows):
    events = pl.DataFrame(
        rows, {"id": pl.Int64, "t": pl.Float64, "test": pl.String, "x": pl.String}, orient="row"
    )
    plain = uf.read_events(events, id="id", time="t", variable="test", value="x")._data.store
    with (
        mock.patch.multiple(store, _SORTED_PLAINLY=0, _SORTED_AT_ONCE=5),
        mock.patch.multiple(cells, _MANY=0, _MATCHED_AT_ONCE=1),
    ):
        quick = uf.read_events(events, id="id", time="t", variable="test", value="x")._data.store
    np.testing.assert_equal(vars(quick), vars(plain))


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Categorical(pl.Categories("own")), pl.Enum(["1", "2"])])
def test_every_categorical_type_declares_a_category(dtype):
    events = pl.DataFrame({"id": [1, 2], "t": [0, 0], "grade": pl.Series(["1", "2"], dtype=dtype)})
    assert [row[3] for row in contents(uf.read_events(events, id="id", time="t"))] == ["1", "2"]
