"""Events as a table."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unfilled as uf
from helpers import LONG, ward
from unfilled.data.cohort import ragged
from unfilled.features import summaries
from unfilled.features.view import View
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


@given(st.integers(0, 99), st.sampled_from([300, 900]))
def test_long_windows_get_numpys_summaries_and_exactly_what_each_gets_alone(seed, length):
    rng = np.random.default_rng(seed)
    t, x = np.sort(rng.choice(900, 700, replace=False)), 1e6 + rng.normal(size=700).round(1)
    events, static = (
        pl.DataFrame({"id": 0, "t": t, "x": x, "flat": 0.1}),
        pl.DataFrame({"id": [0], "x": [1e6]}),
    )
    cohort = uf.read_events(events, id="id", time="t", start=0, every=1, static=static if seed % 2 else None)
    table = table_of(cohort, length)
    for at in rng.integers(5, len(cohort), size=4):
        end, alone = cohort.prediction_times[at], table_of(cohort[at], length)
        is_in, is_late = ((t <= end) & (t >= end - reach) for reach in (length, length / 2))
        times, values = (
            np.append([first] * (seed % 2), each[is_in]) for first, each in ((end - length, t), (1e6, x))
        )
        expected = {
            "mean": values.mean() - 1e6,
            "std": values.std(ddof=1),
            "slope": np.polyfit(times, values - 1e6, 1)[0],
        }
        expected |= {"max": values.max(), "count": len(values), "mean, latest half": x[is_late].mean() - 1e6}
        found = {name: table[f"x: {name}"][at] - 1e6 * name.startswith("mean") for name in expected}
        assert found == pytest.approx(expected, abs=1e-8)
        assert (table["flat: mean"][at], table["flat: std"][at]) == (0.1, 0)
        np.testing.assert_array_equal(
            [column[at] for column in table.values()], np.ravel(list(alone.values()))
        )


def test_a_sample_at_each_hour_of_a_whole_stay_gathers_in_proportion_to_its_length(monkeypatch):
    counts, spans = [], ragged.spans
    monkeypatch.setattr(
        ragged, "spans", lambda begin, lengths: counts.append(lengths.sum()) or spans(begin, lengths)
    )

    def n_gathered(n_hours):
        events = pl.DataFrame({"id": 0, "t": np.arange(n_hours), "x": np.sin(np.arange(n_hours))})
        cohort = uf.read_events(events, id="id", time="t", every=1)._data
        window = Window.fit(cohort, None)
        view = View.fit(cohort, window, Vocabulary.fit(cohort, window)[0])
        counts.clear()
        view.hashes(cohort)
        summaries.Summaries.fit(cohort, window, view.vocabulary).transform(cohort)
        return sum(counts)

    assert n_gathered(20_000) < 12 * n_gathered(2_000)


def test_the_members_of_an_ensemble_share_one_table(cohort, monkeypatch):
    model, made = uf.Classifier(uf.models.Ensemble(n_folds=2), window=24).fit(cohort, "sick"), []
    transform = summaries.Summaries.transform
    monkeypatch.setattr(summaries.Summaries, "transform", lambda *given: made.append(1) or transform(*given))
    model.predict_proba(cohort)
    assert len(made) == 1
