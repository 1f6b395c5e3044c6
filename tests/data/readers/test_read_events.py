"""Forms, joins, anchors and outcomes."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import LONG, contents, quick

HOUR = 3600e6
DAY = dt.datetime(2024, 3, 30)


def at(hours):
    return DAY + dt.timedelta(hours=hours)


LABS = pl.DataFrame({"id": [1, 1, 1, 2], "t": [at(2), at(10), at(30), at(5)], "x": [1.0, 2.0, 3.0, 4.0]})
STAYS = pl.DataFrame(
    {"id": [2, 1], "admitted": [at(4), at(1)], "left": [at(9), at(20)], "died": ["no", "yes"]}
)


def read(events=LABS, **keywords):
    return uf.read_events(events, **{"id": "id", "time": "t", **keywords})


def test_every_kind_of_source_gives_the_same_cohort(as_source):
    static = pl.DataFrame({"id": [1, 2], "sex": ["f", None], "born": [dt.date(1950, 1, 1)] * 2})
    cohort = read(
        as_source(LABS), static=as_source(static), labels=as_source(STAYS), start="admitted", end="left"
    )
    assert contents(cohort) == [
        (0, None, "sex", "f"),
        (0, -18 * HOUR, "x", 1.0),
        (0, -10 * HOUR, "x", 2.0),
        (1, -4 * HOUR, "x", 4.0),
    ]
    assert cohort.ids.tolist() == [1, 2]
    assert cohort.labels("died").tolist() == ["yes", "no"]
    assert cohort.prediction_times.tolist() == [at(20), at(9)]
    assert 'set aside: "born"' in str(uf.inspect(cohort))


def test_long_wide_shuffled_and_reordered_are_the_same(tables, cohort):
    shuffled = tables.events.sample(fraction=1, shuffle=True, seed=1).select(reversed(tables.events.columns))
    wide = (
        tables.events.with_row_index()
        .pivot("test", index=["index", "id", "hour"], values="result")
        .drop("index")
    )
    assert contents(tables.read(shuffled)) == contents(cohort)
    assert contents(tables.read(wide, variable=None, value=None)) == contents(cohort)


@pytest.mark.parametrize(
    ("keywords", "window", "values", "ends"),
    [
        ({}, "8h", [1, 2, 4], None),
        ({"start": "1h"}, "all", [2, 3], None),
        ({"start": "2024-03-30 05:00"}, "5h", [2, 4], None),
        ({"start": at(6)}, "1d", [2, 3], None),
        ({"end": "8h"}, "all", [1, 2, 4], [at(10), at(13)]),
        ({"end": dt.timedelta(hours=8)}, "7h", [2], [at(10), at(13)]),
        ({"end": dt.date(2024, 3, 31)}, "all", [1, 2, 4], [at(24)] * 2),
        ({"end": np.datetime64(at(5))}, "all", [1, 4], [at(5)] * 2),
        ({"labels": STAYS, "start": "admitted", "end": "2h"}, "all", [1, 4], [at(3), at(6)]),
        (
            {"labels": STAYS, "start": ("admitted", "2h"), "end": ("left", "1d")},
            "9d",
            [2, 3],
            [at(44), at(33)],
        ),
        ({"static": STAYS.drop("died"), "end": "left"}, "10h", [2, 4], [at(20), at(9)]),
    ],
)
def test_anchors(keywords, window, values, ends):
    cohort = read(**keywords)
    assert [row[3] for row in contents(cohort, window)] == values
    assert (None if cohort.prediction_times is None else cohort.prediction_times.tolist()) == ends


def test_a_patient_can_have_many_samples_sorted_by_end():
    labels = pl.DataFrame({"id": [1, 2, 1], "now": [at(40), at(6), at(3)], "y": [1, 2, 3]})
    cohort = read(labels=labels, end="now")
    assert cohort.ids.tolist() == cohort.groups.tolist() == [1, 1, 2]
    assert cohort.labels("y").tolist() == [3, 1, 2]
    assert [(row[0], row[3]) for row in contents(cohort)] == [(0, 1), (1, 1), (1, 2), (1, 3), (2, 4)]


def test_roles_are_never_inputs():
    events = LABS.with_columns(patient=7, began=at(0), died=1, row=pl.int_range(4), y=5.0)
    cohort = read(events, group="patient", start="began", outcomes=["died"], exclude="row")
    assert {row[2] for row in contents(cohort)} == {"x", "y"}
    assert (cohort.groups.tolist(), cohort.labels("died").tolist()) == ([7, 7], [1, 1])
    assert {row[2] for row in contents(read(events, include=["y"]))} == {"y"}


def test_an_outcome_that_changes_is_read_at_the_prediction_time():
    events = LABS.with_columns(septic=pl.Series([0, 1, 2, 0]))
    assert read(events, outcomes="septic", end=at(10)).labels("septic").tolist() == [1, 0]
    with pytest.raises(uf.InputError, match=r'both "0" and "1" for subject "1".*end='):
        read(events, outcomes="septic").labels("septic")


def test_a_long_form_variable_can_be_the_outcome():
    events = pl.DataFrame(
        {"id": [1, 1, 2], "hour": [0, 9, 0], "test": ["x", "died", "x"], "result": ["3", "yes", "4"]}
    )
    cohort = uf.read_events(events, **LONG, outcomes="died")
    assert cohort.labels("died").tolist() == ["yes", None]
    assert {row[2] for row in contents(cohort)} == {"x"}


def test_the_same_instants_in_utc_and_across_a_clock_change(as_source):
    utc = LABS.with_columns(pl.col("t").dt.replace_time_zone("UTC"))
    berlin = utc.with_columns(pl.col("t").dt.convert_time_zone("Europe/Berlin"))
    assert contents(read(as_source(berlin))) == contents(read(utc)) == contents(read())


@pytest.mark.parametrize(
    ("times", "time_format"),
    [
        (["02:00", "10:00", "30:00", "5:00:00"], None),
        ([dt.timedelta(hours=h) for h in (2, 10, 30, 5)], None),
        (["2024-03-30T02:00", "2024-03-30 10:00:00.000", "2024-03-31 06:00:00", " 2024-03-30 "], None),
        (["30/03/2024 02:00", "30/03/2024 10:00", "31/03/2024 06:00", "30/03/2024 05:00"], "%d/%m/%Y %H:%M"),
    ],
)
def test_forms_of_time(times, time_format):
    assert contents(read(LABS.with_columns(t=pl.Series(times)), time_format=time_format)) == contents(read())


def test_a_pandas_index_can_hold_the_roles():
    assert contents(read(LABS.to_pandas().set_index(["id", "t"]))) == contents(read())


def test_like_reuses_roles_needs_no_outcomes_and_yields_to_keywords(tables):
    events = tables.events.join(tables.labels, on="id").with_columns(note=pl.lit("x"))
    cohort = tables.read(events, labels=None, outcomes="sick", exclude="urea", end=12)
    model = quick(max_epochs=1).fit(cohort, "sick")
    again = uf.read_events(tables.events.rename({"hour": "h"}), static=tables.static, time="h", like=model)
    assert contents(again) == contents(cohort)


def test_like_knows_that_an_empty_result_is_no_event(tables):
    events = pl.DataFrame(
        {"id": [1, 1], "hour": [0.0, 5.0], "test": ["urea", "pulse"], "result": [None, 9.0]}
    )
    model = quick(window=24, max_epochs=1).fit(tables.read(start=None), "sick")
    assert contents(uf.read_events(events, like=model)) == [(0, 0.0, "pulse", 9.0)]


def with_times(*times):
    return LABS.with_columns(t=pl.Series(times))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"time": None}, "need id= and time="),
        ({"id": "idd"}, 'no column "idd" for id=. Did you mean "id"'),
        ({"value": "x"}, "value= needs variable="),
        ({"exclude": ["xx"]}, r'"xx" \(for exclude=\) is not in the data'),
        ({"group": "ward"}, r'"ward" \(for group=\) is not in the data'),
        ({"group": "x"}, 'column "x" differs within subject "1"'),
        ({"end": "dischaged"}, "not a column, a date or a duration"),
        ({"end": 48}, "gives a number, but the events' times are dates"),
        ({"end": "2024-03-31T00:00Z"}, "gives a zoned date"),
        ({"events": with_times(1, 2, 3, 4), "end": "48h"}, "must be a plain number"),
        (
            {"events": with_times(*["2024-01-01"] * 3, "31/02/2024")},
            'row 4: column "t" holds "31/02/2024".*time_format=',
        ),
        ({"events": with_times(*["01/02/2024"] * 4)}, "time_format="),
        ({"events": with_times(*["2024-01-01T08:00Z"] * 3, "2024-01-01T08:00")}, "row 4.*no time zone"),
        ({"events": LABS.with_columns(id=pl.Series([1, None, 1, 2]))}, 'row 2: column "id" is empty'),
        (
            {"events": with_times(20240131, 20240201, 20240231, 20240301), "time_format": "%Y%m%d"},
            'row 3.*"20240231"',
        ),
        ({"events": with_times(*["31/12/99"] * 4), "time_format": "%d/%m/%Y"}, "two-digit year"),
        ({"events": LABS.clear()}, "has no rows"),
        ({"events": 5}, "must be a path, a Query"),
        (
            {"labels": STAYS.with_columns(left=pl.Series([None, at(3)])), "end": "left"},
            'empty for subject "2"',
        ),
        ({"labels": STAYS, "start": "left", "end": "admitted"}, "is before its start"),
        ({"labels": STAYS.with_columns(x=1)}, '"x" would be both an outcome'),
        ({"labels": STAYS.with_columns(pl.col("id") + 10)}, "no id in common"),
        (
            {"static": pl.DataFrame({"id": [1, 1], "age": [50, 51]})},
            'row 2: subject "1" already has a different row',
        ),
        ({"like": "model.unfilled"}, "takes a fitted model"),
    ],
)
def test_mistakes_name_the_cause(keywords, message):
    with pytest.raises(uf.InputError, match=message):
        read(**keywords)
