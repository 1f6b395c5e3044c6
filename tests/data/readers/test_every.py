"""Reading with `every=`, and outcomes within a time of each prediction."""

import datetime as dt
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unfilled as uf
from helpers import LONG, contents, quick, rounds, ward

VISITS = pl.DataFrame({"id": [1, 1, 1, 2, 2], "t": [3, 5, 12, 0, 4], "x": [1.0, 2, 3, 4, 5]})


def read(frame=VISITS, **keywords):
    return uf.read_events(frame, **{"id": "id", "time": "t"} | keywords)


def placed(cohort):
    return list(zip(cohort.ids.tolist(), cohort.prediction_times.tolist(), strict=True))


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({}, [(1, 3), (1, 7), (1, 11), (2, 0), (2, 4)]),
        ({"start": 0}, [(1, 4), (1, 8), (1, 12), (2, 0), (2, 4)]),
        ({"start": 0, "end": 8}, [(1, 4), (1, 8), (2, 0), (2, 4), (2, 8)]),
        ({"start": 4}, [(1, 4), (1, 8), (1, 12), (2, 4)]),
    ],
)
def test_times_are_multiples_after_the_start_from_the_first_event_to_the_end(keywords, expected, as_source):
    assert placed(read(as_source(VISITS), every=4, **keywords)) == expected


@given(st.lists(st.integers(0, 60), min_size=1, unique=True), st.integers(1, 9), st.sampled_from([10, 60]))
def test_fractional_times_are_placed_and_seen_as_in_exact_arithmetic(ticks, step, per_unit):
    cohort = read(pl.DataFrame({"id": 1, "t": np.array(ticks) / per_unit, "x": 1.0}), every=step / per_unit)
    grid = range(min(ticks), max(ticks) + 1, step)
    np.testing.assert_allclose(cohort.prediction_times, [float(Fraction(at, per_unit)) for at in grid])
    seen = np.bincount([sample for sample, _, name, _ in contents(cohort) if name == "x"])
    assert seen.tolist() == [sum(tick <= at for tick in ticks) for at in grid]


def test_dates_take_a_duration_and_the_time_since_start_is_in_hours():
    dated = VISITS.with_columns(t=dt.datetime(2024, 1, 1) + pl.duration(hours="t"))
    for every in ("4h", dt.timedelta(hours=4), np.timedelta64(240, "m")):
        cohort = read(dated, every=every)
        assert [time.hour for _, time in placed(cohort)] == [3, 7, 11, 0, 4]
        assert [row[3] for row in contents(cohort) if row[2] == "time since start"] == [0, 4, 8, 0, 4]
    assert {row[2] for row in contents(read(dated, every="4h", exclude="time since start"))} == {"x"}


def test_each_stay_has_its_own_series_labels_and_clock():
    stays = pl.DataFrame({"id": 1, "in": [10, 2], "out": [14, 6], "unit": ["late", "early"]})
    cohort = read(labels=stays, start="in", end="out", every=2)
    assert placed(cohort) == [(1, 4), (1, 6), (1, 10), (1, 12), (1, 14)]
    assert cohort.labels("unit").tolist() == ["early"] * 2 + ["late"] * 3
    assert [row[1:] for row in contents(cohort[3])] == [(None, "time since start", 2), (0, "x", 3)]
    with pytest.raises(uf.InputError, match="has no end"):
        read(labels=stays, start="in", every=2)


def test_stays_that_overlap_are_sorted_by_time():
    stays = pl.DataFrame({"id": 1, "in": [3, 4], "out": [7, 8]})
    assert read(labels=stays, start="in", end="out", every=2).prediction_times.tolist() == [3, 4, 5, 6, 7, 8]


def test_an_outcome_that_changes_is_read_at_each_time_and_an_empty_row_still_counts():
    frame = pl.DataFrame({"id": 1, "t": [0, 1, 2, 3], "x": [None, 1.0, 2.0, None], "sick": [0, 0, 1, 1]})
    cohort = read(frame, outcomes="sick", start=0, every=1)
    assert cohort.labels("sick").tolist() == [0, 0, 1, 1]
    assert cohort[[3, 0]].labels("sick").tolist() == [1, 0]


def test_at_risk_and_survival_count_from_each_time():
    stays = pl.DataFrame({"id": [1, 2], "to": [9, 20], "died": [1, 0]})
    cohort = read(labels=stays, every=4, at_risk="to")
    outcomes = cohort.survival(time="to", event="died").tolist()
    assert outcomes == [(1, 6), (1, 2), (0, 20), (0, 16), (0, 12), (0, 8), (0, 4)]


def test_a_stay_without_events_is_set_aside_aloud():
    with pytest.warns(uf.DataWarning, match="1 stay without a timed event"):
        assert set(read(labels=pl.DataFrame({"id": [1, 3], "y": 0}), every=4).ids) == {1}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"every": 0}, "above zero"),
        ({"every": "4h"}, "must be a plain number"),
        ({"every": "hourly"}, "takes a duration"),
        ({"every": 1e-9}, "the limit is 20,000,000"),
        ({"every": 1, "start": 100}, "No stay has"),
        ({"every": 1, "day": 0}, "length of a day"),
    ],
)
def test_a_wrong_series_is_refused(keywords, message):
    with pytest.raises(uf.InputError, match=message):
        read(**keywords)


@pytest.mark.filterwarnings("ignore:.*at or before the start")
@given(st.none() | st.integers(0, 14), st.integers(0, 14), st.integers(1, 6), st.booleans())
def test_with_outcome_follows_its_definition(event, until, within, is_followed):
    # Subject 2 keeps some sample, and keeps the columns from looking like yes and no.
    stays = pl.DataFrame({"id": [1, 2], "event": [event, 50], "until": [until, 50]})
    cohort = read(labels=stays, start=0, end=12, every=1).with_outcome(
        "soon", event="event", within=within, until=["event", "until"] if is_followed else None
    )
    expected = {}
    for t in range(3, 13):
        is_positive = event is not None and t < event <= t + within
        if event > t if event is not None else not is_followed or until >= t + within:
            expected[t] = is_positive
    own = cohort[cohort.ids == 1]
    assert dict(zip(own.prediction_times, own.labels("soon"), strict=True)) == expected


def test_the_event_can_be_a_date_in_a_file_a_first_yes_or_an_event_without_a_value(tmp_path):
    hours = pl.DataFrame({"id": 1, "t": range(6), "x": 1.0, "sick": ["no"] * 4 + ["yes"] * 2})
    long = pl.DataFrame({"id": 1, "hour": [0, 3, 4], "test": ["x", "x", "sick"], "result": [1, 2, None]})
    dated = hours.drop("sick").with_columns(t=dt.datetime(2024, 1, 30) + pl.duration(hours="t"))
    (tmp_path / "stays.csv").write_text("id;sick\n1;30.01.2024 04:00\n")
    for cohort, within in (
        (read(hours, outcomes="sick", every=1), 2),
        (read(hours.with_columns(sick=pl.when(t=4).then(1)), outcomes="sick", every=1), 2),
        (uf.read_events(long, **LONG, outcomes="sick", every=1), 2),
        (uf.read_events(long.drop("result"), **LONG | {"value": None}, outcomes="sick", every=1), 2),
        (read(dated, labels=tmp_path / "stays.csv", every="1h"), "2h"),
    ):
        assert cohort.with_outcome("soon", event="sick", within=within).labels("soon").tolist() == [
            0,
            0,
            1,
            1,
        ]


def test_a_recurrent_event_of_an_earlier_stay_is_not_the_event_of_a_later_one():
    frame = pl.DataFrame({"id": 1, "t": [0, 2, 10, 13], "x": 1.0, "sick": [0, 1, 0, 1]})
    stays = pl.DataFrame({"id": 1, "in": [0, 10], "out": [3, 13]})
    cohort = read(frame, labels=stays, outcomes="sick", start="in", end="out", every=1)
    with pytest.warns(uf.DataWarning, match="recurrent=True"):
        assert cohort.with_outcome("soon", event="sick", within=1).prediction_times.tolist() == [0, 1]
    cohort = cohort.with_outcome("soon", event="sick", within=1, recurrent=True)
    assert cohort.prediction_times.tolist() == [0, 1, 2, 3, 10, 11, 12, 13]
    assert cohort.labels("soon").tolist() == [0, 1, 0, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("soon", {"event": "flag"}, "says whether"),
        ("soon", {"event": "ticked"}, "says whether"),
        ("soon", {"event": "repeated"}, "says whether"),
        ("soon", {"event": "date"}, "gives a date"),
        ("soon", {"event": "score"}, "changes within a subject"),
        ("soon", {"event": "x"}, "is an input"),
        ("soon", {"event": "wen"}, "no outcome"),
        ("soon", {"event": "early"}, "before the prediction time of every sample"),
        ("soon", {"within": -1}, "above zero"),
        ("x", {}, "another name"),
    ],
)
def test_an_outcome_that_cannot_be_made_is_refused(name, keywords, message):
    stays = {
        "id": [1, 2],
        "when": [8, None],
        "flag": [1, 0],
        "ticked": [1, None],
        "early": -5,
        "date": dt.date(2024, 1, 1),
    }
    frame = VISITS.with_columns(repeated=pl.col("id") == 1, score=pl.col("x") * 2)
    cohort = read(frame, labels=pl.DataFrame(stays), outcomes=["repeated", "score"], every=2)
    with pytest.raises(uf.InputError, match=message):
        cohort.with_outcome(name, **{"event": "when", "within": 3} | keywords)


def test_with_outcome_needs_prediction_times_and_warns_of_unknown_follow_up():
    stays = pl.DataFrame({"id": [1, 2], "when": [8, None], "to": [8, None]})
    with pytest.raises(uf.InputError, match="every= or end="):
        read(labels=stays).with_outcome("soon", event="when", within=3)
    with pytest.warns(uf.DataWarning, match="taken as still followed"):
        cohort = read(labels=stays, end=5).with_outcome("soon", event="when", within=3, until="to")
    assert cohort.labels("soon").tolist() == [1, 0]


def test_later_data_needs_no_end_and_no_outcome():
    tables = ward(30)
    model = quick("linear", window=8).fit(rounds(tables), "soon")
    last = tables.events.group_by("id").agg(pl.col("hour").max()).sort("id")["hour"].to_numpy()
    with pytest.warns(uf.DataWarning, match='30 stays without "left"'):
        uf.read_events(tables.events, labels=tables.labels.drop("left"), like=model)
    for labels in (tables.labels.select("id", "admitted"), tables.labels.select("id", "admitted", left=None)):
        cohort = uf.read_events(tables.events, static=tables.static, labels=labels, like=model)
        np.testing.assert_array_equal(cohort.prediction_times[np.diff(cohort.ids, append=-1) != 0], last // 1)
    with pytest.raises(uf.InputError, match="is empty"):
        rounds(ward(30), labels=tables.labels.with_columns(left=None))


def test_inspect_counts_an_observation_once_and_a_note_stays_free_text():
    tables = ward(40)
    notes = tables.static.with_columns(note="note " + pl.col("id").cast(pl.String))
    found = uf.inspect(rounds(tables, static=notes)[::-1])
    counts = dict(found.to_frame()["variable", "count"].rows())
    assert counts["sex"] == 40
    assert 0.9 < counts["pulse"] / len(tables.events.filter(test="pulse")) <= 1
    assert "note" not in counts
    assert "--every 1 --day 24 --target soon --event crash --within 6" in found.command
    assert (
        "--event crash --within LENGTH"
        in uf.inspect(tables.read(start="admitted", end="left", every=1)).command
    )
    elapsed = rounds(tables).prediction_times - rounds(tables).labels("admitted")
    assert found.to_frame().filter(variable="time since start")["median"][0] == np.median(elapsed)


def test_an_outcome_recorded_later_does_not_lengthen_a_series():
    rows = [(1, 0, "x", 1), (1, 2, "x", 1), (1, 40, "death", None), (2, 0, "x", 1), (2, 2, "x", 1)]
    cohort = uf.read_events(
        pl.DataFrame(rows, list(LONG.values()), orient="row"), **LONG, outcomes="death", every=2
    )
    assert placed(cohort) == [(1, 0), (1, 2), (2, 0), (2, 2)]
    assert cohort.with_outcome("soon", event="death", within=39).labels("soon").tolist() == [0, 1, 0, 0]


def test_a_label_stays_in_its_stay_and_may_never_turn():
    frame = pl.DataFrame({"id": 1, "t": [0, 1, 100, 101], "x": 1.0, "sick": [0, 1, None, 0], "well": 0})
    stays = pl.DataFrame({"id": 1, "in": [0.5, 100], "out": [1.5, 101]})
    cohort = read(frame, labels=stays, outcomes=["sick", "well"], start="in", end="out", every=1)
    np.testing.assert_equal(cohort.labels("sick"), [0, 1, np.nan, 0])
    assert not cohort.with_outcome("soon", event="well", within=5).labels("soon").any()


@pytest.mark.parametrize(
    ("event", "message"),
    [
        (pl.col("crash").fill_null(0), "at or before the start"),
        (pl.col("crash") - pl.col("admitted"), "at or before the start"),
        (pl.col("crash").is_null() + 200, "only the values"),
    ],
)
def test_a_column_that_is_unlikely_to_hold_the_events_time_warns(event, message):
    tables = ward(30)
    with pytest.warns(uf.DataWarning, match=message):
        rounds(tables, labels=tables.labels.with_columns(crash=event))


def test_an_event_without_a_time_of_day_is_not_before_a_prediction_on_its_day():
    dated = VISITS.with_columns(t=dt.datetime(2024, 1, 1, 20) + pl.duration(hours="t"))
    cohort = read(dated, labels=pl.DataFrame({"id": [1, 2], "died": [dt.date(2024, 1, 2), None]}), every="1h")
    with pytest.warns(uf.DataWarning, match="no time of day"):
        cohort.with_outcome("soon", event="died", within="4h")
    soon = cohort.with_outcome("soon", event="died", within="1d")
    assert soon[soon.ids == 1].labels("soon").tolist() == [1] * 10
