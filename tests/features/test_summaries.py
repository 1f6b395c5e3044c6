"""Events as a table."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unfilled as uf
from helpers import LONG, ward
from unfilled.features import summaries
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window


def table_of(cohort, length):
    cohort = cohort._data
    window = Window.fit(cohort, length)
    fitted = summaries.Summaries.fit(cohort, window, Vocabulary.fit(cohort, window)[0])
    return dict(zip((column.name for column in fitted.columns), fitted.transform(cohort).T, strict=True))


@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(0, 14), st.integers(-9, 9)), unique_by=lambda row: row[:2]
    ),
    st.sampled_from([{"start": 0}, {"end": 12}]),
)
def test_summaries_of_a_number_equal_numpys(rows, anchor):
    rows = sorted([*rows, (3, 1, 5)])
    events, labels = (
        pl.DataFrame(rows, ["id", "t", "x"], orient="row"),
        pl.DataFrame({"id": range(4), "y": 0}),
    )
    table = table_of(uf.read_events(events, id="id", time="t", labels=labels, **anchor), 12)
    assert len(table) == 17
    for subject in range(4):
        t, x = np.array([row[1:] for row in rows if row[0] == subject and row[1] <= 12]).reshape(-1, 2).T
        expected = {}
        for part, values in (("", x), (", latest half", x[t >= 6]), (", latest sixth", x[t >= 10])):
            expected[f"count{part}"] = len(values)
            expected |= {f"{f.__name__}{part}": f(values) for f in (np.mean, np.min, np.max) if len(values)}
        if len(x):
            expected |= {"first": x[0], "last": x[-1], "time since last": 12 - t[-1]}
        if len(x) > 1:
            expected |= {"std": x.std(ddof=1), "slope": np.polyfit(t, x, 1)[0]}
        found = {name[3:]: column[subject] for name, column in table.items() if not np.isnan(column[subject])}
        assert found == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 99), st.sampled_from([0.5, 1, 7]), st.sampled_from([1, 6, 30]))
def test_windows_that_share_their_work_get_exactly_what_each_gets_alone(seed, every, length):
    tables = ward(3, seed)
    static = tables.static.with_columns(pulse=pl.Series([1e90, None, 3.0]))
    cohort = tables.read(static=static, start="admitted", every=every)
    cohort = cohort._data[np.random.default_rng(seed).integers(len(cohort), size=12)]
    cohort, window = cohort[np.argsort(cohort.rows)] if seed % 2 else cohort, Window.fit(cohort, length)
    fitted = summaries.Summaries.fit(cohort, window, Vocabulary.fit(cohort, window)[0])
    alone = np.vstack([fitted.transform(cohort[at]) for at in range(len(cohort))])
    np.testing.assert_array_equal(fitted.transform(cohort), alone)


def test_categories_events_and_static_values():
    rows = [(1, 0, "mood", "low"), (1, 2, "mood", "low"), (1, 5, "mood", "high"), (1, 4, "fall", None)]
    events = pl.DataFrame([*rows, (2, None, "age", "70")], list(LONG.values()), orient="row")
    np.testing.assert_equal(
        table_of(uf.read_events(events, **LONG, start=0), 6),
        {
            "age": [np.nan, 70],
            "fall: count": [1, 0],
            "fall: count, latest half": [1, 0],
            "fall: count, latest sixth": [0, 0],
            "fall: time since last": [2, np.nan],
            "mood: last": [0, np.nan],
            "mood: count of high": [1, 0],
            "mood: count of low": [2, 0],
        },
    )


@pytest.mark.parametrize(("n", "loss"), [(3000, "2,001 variables none"), (300, "only one")])
def test_many_codes_are_capped_in_favour_of_the_commonest(n, loss):
    codes = pl.DataFrame(
        {"id": np.arange(n) % 20, "hour": 1, "test": [f"c{i}" for i in range(n)], "result": 1}
    )
    common = pl.DataFrame({"id": np.arange(20), "hour": 1, "test": "pulse", "result": 1})
    with pytest.warns(uf.DataWarning, match=rf"capped at 2,000 columns.*{loss}\."):
        table = table_of(uf.read_events(pl.concat([codes, common]), **LONG), 6)
    assert 1900 < len(table) <= 2000
    assert sum(name.startswith("pulse") for name in table) == 17
