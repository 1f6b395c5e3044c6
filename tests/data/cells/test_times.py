"""Dates in the forms that programs write, and the refusal of those in doubt."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import unfilled as uf
from helpers import contents, quick

MOMENTS = [dt.datetime(2024, 1, 31, 8, 5), dt.datetime(2024, 2, 1, 0, 30), dt.datetime(2024, 3, 2, 12, 0)]
FORMATS = [
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M",
    "%Y-%m-%d %H:%M:%S.%f0",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y %H:%M",
    "%-m/%-d/%Y %-I:%M %p",
    "%d-%m-%Y %H:%M:%S",
    "%d.%m.%Y, %H:%M",
    "%d%b%Y:%H:%M:%S",
    "%d%b%Y %H:%M:%S",
    "%d-%b-%Y %I.%M.%S.%f %p",
    "%b %e %Y %I:%M%p",
    "%A, %B %d, %Y %I:%M %p",
    "%d %B %Y %H:%M",
    "%Y%m%dT%H%M%S",
    "%Y%m%d%H%M",
]


def frame(times):
    return pl.DataFrame({"id": range(len(times)), "t": times, "x": 1})


def read(times, **keywords):
    return uf.read_events(frame(times), id="id", time="t", end="t", **keywords).prediction_times.tolist()


@given(
    st.lists(st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2199, 1, 1)), max_size=5),
    st.sampled_from(FORMATS),
)
def test_any_usual_form_gives_the_moments(more, form):
    moments = [each.replace(second=0, microsecond=0) for each in MOMENTS + more]
    for case in (str, str.upper, str.lower):
        assert read([case(moment.strftime(form)) for moment in moments]) == moments


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-01-31T09:05+01:00", "2024-01-31 19:30:00.0000000 -05:00", "2024-03-02 12:00:00 UTC"],
        ["31.01.2024 08:05Z", "2024-02-01 06:00+0530", "2024-03-02 14:00+02"],
        ["2024-01-31 08:05", "1.2.2024 00:30", "2 Mar 2024 12:00 PM"],
    ],
)
def test_zones_and_forms_may_differ_between_rows(texts):
    assert read(texts) == MOMENTS


def test_dates_written_as_digits_and_a_spreadsheets_serial_numbers():
    days = [dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1)]
    assert read([20240131, 20240201]) == read(["20240131", "2024-01-31 24:00"]) == days
    assert read([45322.0, 45323.0], time_format="excel") == days
    assert read([20240131, 20240199]) == [20240131, 20240199]


def test_offsets_as_python_and_pandas_print_them():
    assert read(["47:30", "1 days 23:30:00", "1 day, 23:30:00"]) == [dt.timedelta(hours=47.5)] * 3


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["01/02/2024", "03/02/2024"], 'row 1.*"01/02/2024".*day or its month.*time_format='),
        (["31/01/2024", "01/31/2024"], "row 2.*with the month first, but also"),
        (["31/01/24", "01/02/24"], "two digits.*time_format="),
        (["31-Jan-24"], "two digits"),
        (["31JAN24:08:00:00"], "two digits"),
        (["2024-01-31", "30.02.2024"], "row 2.*not a date"),
        (["2024-01-31 08:00", "2024-01-31 25:00"], "row 2.*not a date"),
        (["2024-01-31 08:00", "2024-01-31 13:00 PM"], "row 2.*not a date"),
        (["2024-01-31 08:00", "2024-01-31 08:00 CET"], "row 2.*not a date"),
        (["2024-11-01", "2024-12-01", "13/01/2024"], "swapped their day and month"),
    ],
)
def test_a_date_in_doubt_is_refused(texts, message):
    with pytest.raises(uf.InputError, match=message):
        read(texts)


def test_the_user_or_another_column_settles_the_order():
    texts, february = ["01/02/2024 08:00"], [dt.datetime(2024, 2, 1, 8)]
    assert (
        read(texts, time_format="%d/%m/%Y")
        == read(["01/02/24 08:00"], time_format="%d/%m/%y %H:%M")
        == february
    )
    assert read(["02/01/2024 08:00"], time_format="%m/%d/%Y") == february
    events = frame(texts).with_columns(left=pl.lit("25/02/2024"))
    assert uf.read_events(events, id="id", time="t", end="t").prediction_times.tolist() == february


def test_a_models_order_settles_only_what_a_file_leaves_open():
    events = frame([f"{day}/01/2024" for day in range(1, 31)]).with_columns(y=pl.col("id") % 2)
    model = quick("linear").fit(uf.read_events(events, id="id", time="t", end="t", outcomes="y"), "y")
    assert read(["01/02/2024"], like=model) == [dt.datetime(2024, 2, 1)]
    assert read(["01/02/2024", "01/31/2024"], like=model) == [
        dt.datetime(2024, 1, 2),
        dt.datetime(2024, 1, 31),
    ]


def test_a_date_and_a_time_of_day_in_two_columns_are_one_time():
    events = pl.DataFrame({"id": [1, 2], "day": ["31.01.2024", "01.02.2024"], "at": ["8:05", None], "x": 1})
    cohort = uf.read_events(events, id="id", time=["day", "at"], end="1d")
    # The second has no hour, so its record starts when its day ends.
    assert cohort.prediction_times.tolist() == [dt.datetime(2024, 2, 1, 8, 5), dt.datetime(2024, 2, 3)]


def test_a_workbooks_dates_and_durations(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet, dated, timed = (
            book.add_worksheet(),
            *(book.add_format({"num_format": f}) for f in ("d/m/yy h:mm", "[h]:mm")),
        )
        sheet.write_row(0, 0, ["id", "when", "after", "x"])
        for row, (moment, hours) in enumerate(zip(MOMENTS, (0.5, 8, 47.5), strict=True), 1):
            sheet.write_row(row, 0, [row, None, None, 1.5])
            sheet.write(row, 1, moment, dated)
            sheet.write(row, 2, hours / 24, timed)
    for name, expected in {"when": MOMENTS, "after": [dt.timedelta(hours=h) for h in (0.5, 8, 47.5)]}.items():
        assert (
            uf.read_events(tmp_path / "t.xlsx", id="id", time=name, end=name).prediction_times.tolist()
            == expected
        )


def test_bad_ids_times_and_anchors_are_dropped_and_counted_on_request():
    events = pl.DataFrame(
        {"id": [1, None, 1, 2, 2, 3], "t": ["1", "2", "soon", None, "4", "5"], "x": range(6)}
    )
    keywords = {
        "id": "id",
        "time": "t",
        "labels": pl.DataFrame({"id": [1, 2, 3], "at": [9, 9, None]}),
        "end": "at",
    }
    with pytest.raises(uf.InputError, match='on_error="drop"'):
        uf.read_events(events, **keywords)
    with pytest.warns(uf.DataWarning) as said:
        cohort = uf.read_events(events, **keywords, on_error="drop")
    assert contents(cohort) == [(0, -8, "x", 0), (1, -5, "x", 4)]
    for part, warning in zip(
        ("row 2: no id", "row 3: no readable time", "1 sample without"), said[:3], strict=True
    ):
        assert part in str(warning.message)


def test_a_split_in_time_keeps_a_group_on_the_earlier_side():
    days = {
        "id": [1, 2, 3, 1, 4],
        "at": ["2023-10-01", "2023-12-20", "2024-01-01", "2024-02-01", "2024-03-01"],
    }
    cohort = uf.read_events(frame(["2023-01-01"] * 5), id="id", time="t", labels=pl.DataFrame(days), end="at")
    with pytest.warns(uf.DataWarning, match="1 sample in the gap.*1 sample of a group"):
        parts = cohort.split(after="2024-01-01", gap="30d")
    assert [part.ids.tolist() for part in parts] == [[1], [3, 4]]
    for after in (dt.date(2024, 1, 1), np.datetime64("2024-01-01"), "1 Jan 2024"):
        assert [part.ids.tolist() for part in cohort.split(after=after, overlap="allow")] == [
            [1, 2],
            [1, 3, 4],
        ]
    for keywords, message in (
        ({"after": "2030-01-01"}, "no test sample.*2023-10-01"),
        ({"after": 5}, "gives a number"),
        ({"after": "2024-01-01", "test_size": 0.2}, "Give one"),
        ({"gap": "1d"}, "Give after="),
    ):
        with pytest.raises(uf.InputError, match=message):
            cohort.split(**keywords)


def test_serial_numbers_are_pointed_out():
    assert 'time_format="excel"' in str(uf.inspect(uf.read_events(frame([45322.5]), id="id", time="t")))
    dated = uf.read_events(frame([1, 2]).with_columns(death_date=pl.Series([45322, None])), id="id", time="t")
    assert '"death_date" holds a spreadsheet' in str(uf.inspect(dated))


@pytest.mark.parametrize(
    ("day", "clock", "time_format"),
    [
        (20240131, "18:00", None),
        ("2024-01-31", 1800, None),
        ("31.01.2024", "18.00", None),
        ("31/01/2024", "18h00", None),
        (dt.date(2024, 1, 31), 18, None),
        (dt.date(2024, 1, 31), dt.time(18), None),
        ("31/01/24", "6:00 PM", "%d/%m/%y %I:%M %p"),
        (45322, "18:00", "excel"),
        (45322, 0.75, "excel"),
    ],
)
def test_the_hour_beside_a_date_is_never_lost(day, clock, time_format):
    events = pl.DataFrame({"id": [1], "day": [day], "at": [clock], "x": 1})
    cohort = uf.read_events(events, id="id", time=["day", "at"], end=["day", "at"], time_format=time_format)
    assert cohort.prediction_times.tolist() == [dt.datetime(2024, 1, 31, 18)]
    assert contents(cohort) == [(0, 0, "x", 1)]


def test_a_failed_formula_is_refused_as_a_time():
    with pytest.raises(uf.InputError, match='"#VALUE!"'):
        uf.read_events(frame(["1", "#VALUE!"]), id="id", time="t")


def test_dates_as_digits_are_no_input():
    static = pl.DataFrame({"id": [0, 1], "left": [20240105, None], "cost": [20240105, 20249999]})
    assert uf.read_events(frame([1, 2]), id="id", time="t", static=static)._data.store.variables == (
        "cost",
        "x",
    )


def test_the_order_of_dates_is_kept_from_a_list_and_settles_a_split():
    events = frame([f"{day}/01/2024" for day in range(1, 31)])
    cohort = uf.read_events([events[:15], events[15:]], id="id", time="t", end="t")
    assert [len(part) for part in cohort.split(after="05/01/2024")] == [4, 26]


def test_a_lone_m_is_refused_and_either_spelling_that_it_names_is_read():
    def end(length):
        return uf.read_events(frame(["2024-01-01"]), id="id", time="t", end=length).prediction_times.tolist()

    with pytest.raises(uf.InputError, match=r'minutes or months\. Write "6min" or "6mo"'):
        end("6m")
    assert end("6min") == end("0h6m") == [dt.datetime(2024, 1, 1, 0, 6)]
    assert end("6mo")[0].month == 7
