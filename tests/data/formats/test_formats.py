"""Workbooks, frames, Parquet, quotes and paths keep what they hold."""

import csv
import datetime as dt
import io
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

import unfilled as uf
from unfilled.data.cells.table import Origin
from unfilled.data.formats import delimited


def workbook(path, values, number_format, **options):
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["id", "x", "note"])
        sheet.write_column(3, 1, range(len(values)))
        sheet.write_column(3, 2, values, book.add_format({"num_format": number_format}))
        sheet.write_formula(3, 3, "=what()", None, "#NAME?")
    return path


def test_a_workbooks_numbers_keep_their_digits(tmp_path):
    values = [3.2e-10, -4.7e-120, 1 / 3, 1.234567891234e-5, 12345678901234.0, 0.0]
    found = uf.read_table(workbook(tmp_path / "b.xlsx", values, "General"))["x"]
    assert found.to_list() == pytest.approx(values, rel=1e-14, abs=0)


@pytest.mark.parametrize(
    ("days", "number_format", "options"),
    [
        ([0.5, 59.5, 60.25, 90, 400], "[h]:mm", {}),
        ([400, 9000], "[h]:mm:ss", {}),
        ([0.25, 400], "[h]:mm", {"date_1904": True}),
        ([0.25, 90, 400 + 1.5 / 86400], "d hh:mm", {}),
    ],
)
def test_a_workbooks_durations_keep_their_length(tmp_path, days, number_format, options):
    events = pl.DataFrame({"id": range(len(days)), "t": dt.timedelta(0), "w": 1.0})
    labels = workbook(tmp_path / "b.xlsx", days, number_format, **options)
    cohort = uf.read_events(events, id="id", time="t", labels=labels, end="x")
    np.testing.assert_allclose(cohort.prediction_times / np.timedelta64(1, "D"), days, rtol=1e-12)


@pytest.mark.parametrize(("serial", "year"), [(1, "1900"), (400, "1901"), (9000.5, "1924")])
def test_a_workbooks_old_dates_stay_dates(tmp_path, serial, year):
    found = uf.read_table(workbook(tmp_path / "b.xlsx", [serial, serial], "yyyy-mm-dd"))["x"]
    assert found.str.starts_with(year).all()


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_a_table_over_several_sheets_is_refused_until_they_are_named(tmp_path):
    path = tmp_path / "b.xlsx"
    with xlsxwriter.Workbook(path) as book:
        for name, ages in (("old", [1, 2]), ("north", [50, 61]), ("south", [47, 70])):
            pl.DataFrame({"site": name, "age": ages}).write_excel(book, name)
        book.get_worksheet_by_name("north").activate()
        book.get_worksheet_by_name("old").hide()
    with pytest.raises(uf.InputError, match=r'sheets "north", "south"\. Name one as b\.xlsx#north'):
        uf.read_table(path)
    assert uf.read_table([f"{path}#north", f"{path}#south"])["age"].to_list() == [50, 61, 47, 70]


@pytest.fixture(params=["arrow", "pandas", "pandas of arrow", "parquet"])
def source_of(request, tmp_path):
    def convert(**columns):
        table = pa.table(columns)
        pq.write_table(table, tmp_path / "t.parquet")
        return {
            "arrow": lambda: table,
            "pandas": table.to_pandas,
            "pandas of arrow": lambda: table.to_pandas(types_mapper=pd.ArrowDtype),
            "parquet": lambda: tmp_path / "t.parquet",
        }[request.param]()

    return convert


@pytest.mark.parametrize(
    "dtype", [pa.decimal128(38, 0), pa.decimal128(38, 10), pa.decimal256(76, 38)], ids=str
)
def test_decimal_ids_stay_whole(source_of, dtype):
    ids = [10**17 + at for at in range(4)]
    events = source_of(id=pa.array(map(Decimal, ids), dtype), t=[0] * 4, x=[1.0] * 4)
    labels = pl.DataFrame({"id": ids, "y": [3, 2, 1, 0]})
    cohort = uf.read_events(events, id="id", time="t", labels=labels)
    assert (cohort.ids.tolist(), cohort.labels("y").tolist()) == (ids, [3, 2, 1, 0])


def test_wide_decimals_are_numbers(source_of):
    doses = pa.array([Decimal("1.025"), None, Decimal("-2e-9"), Decimal(0)], pa.decimal256(60, 45))
    assert uf.read_table(source_of(dose=doses))["dose"].to_list() == [1.025, None, -2e-9, 0]


@pytest.mark.parametrize("offset", ["+05:30", "-03:30", "+01:00"])
def test_a_time_at_a_fixed_offset_keeps_its_moment(source_of, offset):
    events = source_of(id=[1], t=pa.array([3600], pa.timestamp("s", offset)), x=[1.0])
    assert uf.read_events(events, id="id", time="t", end="t").prediction_times == np.datetime64(
        "1970-01-01T01:00"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_bytes_are_the_text_that_they_hold(source_of, encoding):
    names = ["Zoë", None, "Ann", "Zoë"]
    source = source_of(name=[name and name.encode(encoding) for name in names], n=[b"1", b"2", b"3", None])
    assert uf.read_table(source).to_dict(as_series=False) == {"name": names, "n": [1, 2, 3, None]}


def test_binary_ids_match_whatever_bytes_a_batch_happens_to_have(source_of):
    ids = [b"\xe9bcdefgh\xfcjklmnop", uuid.UUID(int=7).bytes]
    static = pl.DataFrame({"id": ids, "y": [5, 7]})
    cohort = uf.read_events(source_of(id=ids[:1], t=[0], x=[1.0]), id="id", time="t", static=static[:1])
    assert cohort.ids.tolist() == [ids[0].hex()]
    assert (
        len(uf.read_events(source_of(id=ids, t=[0, 0], x=[1.0, 2.0]), id="id", time="t", labels=static)) == 2
    )


NOON = dt.datetime(2020, 1, 1, 12)
ZONED = [
    NOON.replace(tzinfo=zone) for zone in (dt.timezone(dt.timedelta(hours=5.5)), ZoneInfo("America/New_York"))
]


@pytest.mark.parametrize("kind", [pd.Timestamp, lambda time: time], ids=["pandas", "python"])
def test_several_zones_become_utc_and_a_mix_with_none_is_refused(kind):
    def read(times):
        column = pd.Series([*map(kind, times)], dtype=object)
        return uf.read_events(pd.DataFrame({"id": [1, 2], "t": column, "x": 1.0}), id="id", time="t", end="t")

    assert read(ZONED).prediction_times.tolist() == [NOON.replace(hour=6, minute=30), NOON.replace(hour=17)]
    for times in ([NOON, ZONED[0]], [ZONED[1], NOON]):
        with pytest.raises(uf.InputError, match=r'"t".*no time zone, while others have one'):
            read(times)


def test_quotes_that_people_type_are_text(read):
    content = 'id,height,note\n1,5\'11",a\n2,6\'0", "b, c" \n3,5\'2","tall" he said\n'
    assert read(content).rows() == [(1, "5'11\"", "a"), (2, "6'0\"", "b, c"), (3, "5'2\"", '"tall" he said')]


def test_a_stated_separator_settles_what_the_rows_leave_open(read):
    with pytest.warns(uf.DataWarning, match="title"):
        assert read("sep=;\nname, first;dose, mg\nLee, J;1,5\nLi, B;2,5\n")["dose, mg"].to_list() == [
            1.5,
            2.5,
        ]


@given(
    st.lists(st.lists(st.text('a,"\n é', max_size=4).map("x{}".format), min_size=1, max_size=4), max_size=6)
)
def test_rows_lines_and_widths_are_those_of_the_csv_module(rows):
    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(rows := [["a", "b", "c"]] * 7 + rows)
    table, ragged = delimited.split("sep=,\n" + file.getvalue(), "t", (Origin(0, "t"),))
    lines = np.cumsum([2, *(1 + "".join(row).count("\n") for row in rows)])[:-1].tolist()
    assert table.frame.rows()[1:] == [(*row, None, None)[:3] for row in rows]
    assert table.line_numbers[1:].tolist() == lines
    assert ragged == {1: 2} | {line: len(row) for line, row in zip(lines, rows, strict=True) if len(row) != 3}


@pytest.mark.parametrize("name", ["extract [v2]", "a*b?", "batch #2"])
def test_a_folder_with_glob_characters_stands_for_itself(tmp_path, name):
    table = pl.DataFrame({"id": [1, 2], "x": [3, 4]})
    for folder in (name, "extract v", "axby"):
        (tmp_path / folder).mkdir()
        table.write_parquet(file := io.BytesIO())
        (tmp_path / folder / "t[1].parquet").write_bytes(file.getvalue())
    for source in ("", "t[1].parquet", "*.parquet"):
        assert uf.read_table(tmp_path / name / source).equals(table)
    table.write_excel(tmp_path / name / "b.xlsx", "labs")
    assert uf.read_table(tmp_path / name / "b.xlsx#labs").equals(table)


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("data", "elsewhere"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "t.csv").write_text(f"site,x\n{name},1\n")
    (tmp_path / "data" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data" / "loop").symlink_to(tmp_path / "data")
    assert sorted(uf.read_table(tmp_path / "data")["site"]) == ["data", "elsewhere"]


def test_a_single_partition_keeps_its_column(tmp_path):
    pd.DataFrame({"site": "north", "x": [1, 2]}).to_parquet(tmp_path, partition_cols=["site"])
    assert uf.read_table(tmp_path)["site"].to_list() == ["north", "north"]


@pytest.mark.parametrize(
    ("offset", "midnight"), [("-05:00", "2024-01-02T05:00"), ("+05:30", "2024-01-01T18:30")]
)
def test_a_plain_date_is_a_day_at_the_offset_of_the_times(source_of, offset, midnight):
    times = pa.array([1_704_100_000], pa.timestamp("s", offset))
    labels = pl.DataFrame({"id": [1], "end": ["2024-01-02"]})
    cohort = uf.read_events(source_of(id=[1], t=times, x=[1.0]), id="id", time="t", labels=labels, end="end")
    assert cohort.prediction_times == np.datetime64(midnight)
