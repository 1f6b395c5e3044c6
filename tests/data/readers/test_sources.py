"""Several files, several columns for a role, and the keywords that convert what they hold."""

import contextlib
import datetime as dt
import gzip
import io

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

import unfilled as uf
from event_helpers import suspected
from helpers import LONG, ROLES, contents, planted, quick
from unfilled.data.cohort import store

EVENTS = pl.DataFrame(
    {
        "id": ["p1", "p1", "p2", "p10"],
        "hour": [0.5, 2.0, 1.0, 3.0],
        "test": ["pH", "glucose", "pH", "glucose"],
        "result": [7.125, 1250.5, 7.4, 90.0],
    }
)
EXPECTED = contents(uf.read_events(EVENTS, **LONG))


def long(rows, columns=("test", "result"), **keywords):
    events = pl.DataFrame(rows, list(columns), orient="row").with_columns(id=1, hour=pl.int_range(len(rows)))
    return uf.read_events(events, **LONG | keywords)


def values(cohort):
    return [row[2:] for row in contents(cohort)]


def test_a_folder_a_glob_and_a_list_of_any_kinds_are_stacked(tmp_path):
    (tmp_path / "a" / "inner").mkdir(parents=True)
    EVENTS[:1].write_csv(tmp_path / "a" / "1.csv")
    text = (
        EVENTS[1:2]
        .rename(str.upper)
        .select(reversed(list(map(str.upper, EVENTS.columns))))
        .write_csv(separator=";")
    )
    (tmp_path / "a" / "2.csv.gz").write_bytes(gzip.compress(text.replace("1250.5", "1.250,5").encode()))
    EVENTS[2:3].write_parquet(tmp_path / "a" / "inner" / "3.parquet")
    EVENTS[3:].write_excel(tmp_path / "a" / "4.xlsx")
    for name in ("README.txt", "index.html", ".hidden.csv", "~$4.xlsx"):
        (tmp_path / "a" / name).write_text("no table")
    listed = [
        tmp_path / "a" / "1.csv",
        str(tmp_path / "a" / "*.gz"),
        tmp_path / "a" / "inner",
        EVENTS[3:].to_pandas(),
    ]
    for source in (tmp_path / "a", tmp_path / "**" / "[1-4].*", listed):
        assert contents(uf.read_events(source, **LONG)) == EXPECTED
    assert 'set aside: "README.txt", "index.html"' in str(uf.inspect(uf.read_events(tmp_path / "a", **LONG)))


def test_each_source_has_its_own_decimal_mark_and_order_of_dates(tmp_path):
    (tmp_path / "us.csv").write_text("id,t,x\n1,01/02/2024,1.250\n1,01/31/2024,2.5\n")
    (tmp_path / "eu.csv").write_text("id;t;x\n1;01/02/2024;1,250\n1;29/02/2024;1.234,5\n")
    cohort = uf.read_events(tmp_path, id="id", time="t", start="2024-01-01")
    assert [(row[1] / 86400e6, row[3]) for row in contents(cohort)] == [
        (1, 1.25),
        (30, 2.5),
        (31, 1.25),
        (59, 1234.5),
    ]


def test_the_folders_of_a_partitioned_parquet_data_set_are_columns(tmp_path):
    EVENTS.to_pandas().to_parquet(tmp_path, partition_cols=["test"])
    assert contents(uf.read_events(tmp_path, **LONG)) == EXPECTED


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "stays").mkdir()
    for (name,), part in EVENTS.group_by("id"):
        (tmp_path / "stays" / f"{name}.psv").write_text(part.drop("id").write_csv(separator="|"))
    return tmp_path / "stays"


def test_the_id_can_be_each_files_name_and_labels_find_their_column(folder):
    labels = pl.DataFrame({"y": [1, 0, 1], "file": ["p2.psv", "p10.psv", "p1.psv"]})
    cohort = uf.read_events(folder, **LONG | {"id": uf.FILENAME}, labels=labels)
    assert (contents(cohort), cohort.ids.tolist()) == (EXPECTED, ["p1", "p10", "p2"])
    assert cohort.labels("y").tolist() == [1, 0, 1]
    assert "again" not in str(uf.inspect(cohort))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("hour|test|result\n1|pH|7\n2|pH\n", r"p2\.psv, line 3: there are 2 fields"),
        ("hour|test|result\n1|pH|7\n\nsoon|pH|7\n", r'p2\.psv, line 4: column "hour" holds "soon"'),
        ("time|test|result\n1|pH|7\n", r'p2\.psv has no column "hour"'),
        ("", r"p2\.psv is empty"),
    ],
)
def test_an_error_names_its_own_file_and_line(folder, content, message):
    (folder / "p2.psv").write_text(content)
    with pytest.raises(uf.InputError, match=message):
        uf.read_events(folder, **LONG | {"id": uf.FILENAME})


def test_each_files_totals_are_set_aside(folder):
    for path in folder.iterdir():
        path.write_text(path.read_text() + f"Total||{pl.read_csv(path, separator='|')['result'].sum()}\n")
    assert contents(uf.read_events(folder, **LONG | {"id": uf.FILENAME})) == EXPECTED


def test_of_several_columns_for_a_role_the_first_filled_wins():
    rows = [("pH", 7.4, "7.40 approx"), ("culture", None, "negative"), ("pH", None, "NA")]
    assert values(long(rows, ["test", "number", "text"], value=["number", "text"])) == [
        ("pH", 7.4),
        ("culture", "negative"),
    ]
    labels = pl.DataFrame({"mrn": ["p1", "p2"], "died": [1.5, None], "left": [9, 8]})
    cohort = uf.read_events(
        [EVENTS[:2], EVENTS[2:].rename({"hour": "h"})],
        **LONG | {"id": ["id", "mrn"], "time": ["hour", "h"]},
        labels=labels,
        end=["died", "left"],
    )
    assert [row[:2] for row in contents(cohort)] == [(0, -1), (1, -7)]
    with pytest.raises(uf.InputError, match=r'"txet" \(for value=\)'):
        long(rows, ["test", "number", "text"], value=["number", "txet"])


def test_static_tables_are_joined_and_may_not_disagree():
    one = pl.DataFrame({"id": ["p1", "p2"], "age": [50, 60], "row": [1, 2]})
    other = pl.DataFrame({"ID": ["p2", "p10"], "sex": ["f", "m"], "row": [1, 2]})
    static = [
        row
        for row in contents(uf.read_events(EVENTS, **LONG, static=[one, other], exclude="row"))
        if row[1] is None
    ]
    assert static == [
        (0, None, "age", 50),
        (1, None, "sex", "m"),
        (2, None, "age", 60),
        (2, None, "sex", "f"),
    ]
    with pytest.raises(uf.InputError, match=r'\(2\), row 1: subject "p2".*"row".*exclude='):
        uf.read_events(EVENTS, **LONG, static=[one, other])


def test_ids_that_lost_their_zeros_in_one_source_are_the_same_subjects():
    parts = [pl.DataFrame({"id": ids, "t": 0, "x": 1.0}) for ids in (["007", "012"], [7, 13])]
    assert uf.read_events(parts, id="id", time="t").ids.tolist() == ["007", "012", "13"]


CODES = pl.DataFrame(
    [
        ("1", "temp", None, None, None, 30, 45),
        ("2", "temp", None, 5 / 9, -160 / 9, 30, 45),
        ("3", "dose", "g", 1000, 0, None, None),
        ("3", "dose", None, None, None, None, None),
    ],
    ["code", "name", "unit", "scale", "offset", "low", "high"],
    orient="row",
    strict=False,
)


def test_codes_select_merge_convert_and_bound(as_source):
    rows = [(1, 37.0, "C"), (2, 113.0, "F"), (2, 37.0, "F"), (9, 1.0, None), (3, 2.0, "G"), (3, 5.0, "mg")]
    cohort = long(rows, ["test", "result", "in"], unit="in", codes=as_source(CODES))
    assert values(cohort) == [("temp", 37), ("temp", pytest.approx(45)), ("dose", 2000), ("dose", 5)]
    assert all(part in str(uf.inspect(cohort)) for part in ('1 value of "temp"', "1 code not in codes="))
    wide = pl.DataFrame({"id": 1, "t": [0, 1], "1": [37, None], "2": [None, 104], "9": 1})
    assert values(uf.read_events(wide, id="id", time="t", codes=CODES)) == [
        ("temp", 37),
        ("temp", pytest.approx(40)),
    ]
    assert values(long(rows[:4], ["test", "result", "in"], codes={9: "nine"})) == [("nine", 1)]


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        (CODES.drop("name"), 'columns "code" and "name"'),
        (CODES.with_columns(code=pl.lit("1")), "row 2: code.*already"),
        *((CODES.with_columns(scale=pl.lit(x)), "Write it as a number") for x in ("x18", "#DIV/0!", "inf")),
        ({"7": "other"}, "none of the codes"),
    ],
)
def test_a_bad_codes_table_is_refused(codes, message):
    with pytest.raises(uf.InputError, match=message):
        long([(1, 37.0)], codes=codes)


def test_units_are_kept_apart_and_a_model_knows_its_own(tables, tmp_path):
    rows = [
        ("glucose", 90, "mg/dL"),
        ("glucose", 5, "mmol/L"),
        ("glucose", 91, "MG/DL"),
        ("K", 4, "mM"),
        ("K", 5, None),
    ]
    with pytest.warns(uf.DataWarning, match=r'by unit: "glucose \[MG/DL\]", "glucose \[mmol/L\]"\.'):
        names = [name for name, _ in values(long(rows, ["test", "result", "in"], unit="in"))]
    assert names == ["glucose [MG/DL]", "glucose [mmol/L]", "glucose [MG/DL]", "K", "K"]
    quick("linear", window=24).fit(
        tables.read(tables.events.with_columns(u=pl.lit("mg")), unit="u"), "sick"
    ).save(tmp_path / "m")
    with pytest.warns(uf.DataWarning, match="by unit"):
        new = long(
            [("urea", 1, "g"), ("pulse", 2, "MG")], ["test", "result", "u"], like=uf.load(tmp_path / "m")
        )
    assert values(new) == [("urea [g]", 1), ("pulse", 2)]


def test_sentinels_are_missing_for_all_columns_or_some(as_source):
    table = as_source(pl.DataFrame({"a": [-1.0, 999.0, 2.5], "b": [-1, 999, 3], "c": ["x", "Unknown", "-1"]}))
    with pytest.warns(uf.DataWarning, match="By missing=, 6 cells"):
        assert uf.read_table(table, missing=[-1, "999.0", "unknown"]).rows() == [
            (None, None, "x"),
            (None,) * 3,
            (2.5, 3, None),
        ]
    with pytest.warns(uf.DataWarning, match='1 cell of "b"'):
        assert uf.read_table(table, missing={"b": 999})["a", "b"].rows() == [(-1, -1), (999, None), (2.5, 3)]
    with pytest.raises(uf.InputError, match=r'"d" \(for missing=\)'):
        uf.read_table(table, missing={"d": 1})


def test_sentinels_in_long_form_spare_ids_and_times():
    rows = [("a", 1), ("a", 0), ("b", 1), ("b", 0)]
    assert contents(long(rows, missing=1, start=0)) == [(0, 1, "a", 0), (0, 3, "b", 0)]
    assert values(long(rows, missing={"b": [0]})) == [("a", 1), ("a", 0), ("b", 1)]


@pytest.mark.parametrize("born", ["01.07.1974", dt.date(1974, 7, 1), 1974, "event"])
def test_birth_gives_each_sample_its_own_age_and_starts_no_window(born):
    events = pl.DataFrame(
        {"id": 1, "t": ["2024-01-01", "1974-07-01"], "test": ["pH", "dob"], "result": [7.4, None]}
    )
    static = None if born == "event" else pl.DataFrame({"id": [1], "dob": [born]})
    keywords = LONG | {"time": "t", "static": static, "birth": "dob"}
    events = events[: 1 + (born == "event")]
    ends = pl.DataFrame({"id": 1, "at": ["2024-07-01", "2034-07-01"]})
    ages = [
        row[3]
        for row in contents(uf.read_events(events, **keywords, labels=ends, end="at"))
        if row[2] == "age"
    ]
    assert ages == pytest.approx([50, 60], abs=0.01)
    assert contents(uf.read_events(events, **keywords)) == [
        (0, None, "age", pytest.approx(49.5, abs=0.01)),
        (0, 0, "pH", 7.4),
    ]


@pytest.mark.parametrize(
    ("static", "message"),
    [
        ({"dob": "2074-07-01"}, "born after its own sample"),
        ({"dob": "1974-07-01", "age": 3}, "has already"),
        ({"x": 1}, "birth="),
    ],
)
def test_a_birth_that_cannot_be_used_is_refused(static, message):
    events = pl.DataFrame({"id": [1], "t": "2024-01-01", "pH": 7.4})
    with pytest.raises(uf.InputError, match=message):
        uf.read_events(events, id="id", time="t", birth="dob", static=pl.DataFrame({"id": [1], **static}))


@pytest.mark.filterwarnings("error")
def test_equal_rows_of_few_values_are_ordinary(tables):
    assert len(uf.read_table(tables.static.drop("id"))) == 120


def test_too_many_variables_are_refused_unless_chosen_among(monkeypatch):
    monkeypatch.setattr(store, "MAX_VARIABLES", 1)
    with pytest.raises(uf.InputError, match="2 different variables, and the limit is 1"):
        uf.read_events(EVENTS, **LONG)
    assert len(contents(uf.read_events(EVENTS, **LONG, include="pH"))) == 2


def test_subjects_with_1_3_and_50000_events_fit_and_one_longer_predicts():
    sizes, rng = [1, 3, 50_000, *[5] * 17], np.random.default_rng(0)

    def cohort(sizes):
        who = np.repeat(np.arange(len(sizes)), sizes)
        return uf.read_events(
            pl.DataFrame({"id": who, "t": rng.random(len(who)), "x": rng.random(len(who))}), id="id", time="t"
        )

    for name in ("summit", "auto"):
        model = quick(name, window=1, max_epochs=1).fit(cohort(sizes), np.arange(20) % 2)
        assert np.isfinite(model.predict_proba(cohort([100_000]))).all()


def dated(tables):
    events = tables.events.with_columns(
        hour=pl.datetime(2024, 1, 2) + pl.duration(minutes=(pl.col("hour") * 60).cast(pl.Int64))
    )
    return events.with_columns(pl.col("test").replace("urea", "urée"))


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
@settings(max_examples=25)
@given(st.data())
def test_events_in_any_dialect_read_back_the_same(tmp_path_factory, dialects, data):
    events = dated(planted(3, seed=data.draw(st.integers(0, 9)))).with_columns(
        pl.col("hour") + dt.timedelta(days=20)
    )
    path = dialects(events, tmp_path_factory.getbasetemp() / "events", data)
    assert contents(uf.read_events(path, **LONG)) == contents(uf.read_events(events, **LONG))


def test_a_model_of_a_comma_file_predicts_the_same_from_a_german_one(tables, run, tmp_path):
    plain, german, model = (tmp_path / name for name in ("plain.csv", "german.csv", "m"))
    events = dated(tables).join(tables.labels, on="id")
    events.write_csv(plain, datetime_format="%Y-%m-%dT%H:%M:%S")
    text = events.rename(str.title).write_csv(
        separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M:%S"
    )
    german.write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    assert (
        run("fit", plain, *ROLES, "--target", "sick", "--window", "1d", "--model", "linear", "--out", model)[
            0
        ]
        == 0
    )
    first, second = run("predict", model, plain), run("predict", model, german)
    assert first[1] == second[1]
    assert pl.read_csv(io.StringIO(second[1]))["p_1"].n_unique() == 120
    assert "warning" not in second[2]


def damaged(seed):
    """A sound file of some kind, with a few bytes changed, added or cut."""
    rng, file = np.random.default_rng(seed), io.BytesIO()
    events = dated(planted(1))[:6]
    if seed % 4 == 3:
        with xlsxwriter.Workbook(file) as book:
            book.set_properties({"created": dt.datetime(2024, 1, 1)})  # So that a seed settles the bytes.
            events.write_excel(book)
    else:
        (events.write_parquet if seed % 4 == 2 else events.write_csv)(file)
    data = bytearray(file.getvalue())
    for _ in range(rng.integers(1, 5)):
        at = rng.integers(len(data))
        data[at : at + rng.integers(4)] = bytes(
            rng.choice(list(b',;"\n\t 0-/:.#\xff'), rng.integers(4)).tolist()
        )
    return gzip.compress(data, mtime=0) if seed % 7 == 0 else bytes(data)


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
@settings(max_examples=300)
@given(
    st.binary(max_size=60)
    | st.integers(0, 10**6).map(damaged)
    | st.lists(
        st.sampled_from(
            [*'1a,;.\n\n" \t|#-', "id,hour,test,result\n", "Total", "sep=", "(1 row)", "kg", "2024-01-31"]
        ),
        max_size=25,
    ).map(lambda parts: "".join(parts).encode())
)
def test_any_bytes_give_a_result_or_an_input_error(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(data)
    with contextlib.suppress(uf.InputError):
        assert isinstance(uf.read_table(path), pl.DataFrame)
    with contextlib.suppress(uf.InputError):
        assert isinstance(uf.read_events(path, **LONG), uf.Cohort)


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_number_is_never_a_thousand_times_off_by_another_columns_or_files_mark(tmp_path, decimal):
    (tmp_path / "e.csv").write_text("id;t;x\n1;0;2,5\n")
    (tmp_path / "l.csv").write_text("id;days;cost\n1;1,5;1.250\n")
    (tmp_path / "c.csv").write_text("code,name,scale\nx,x,1.016\n")
    pl.DataFrame({"id": [1], "gravity": [1.025], "text": ["1.234,50"]}).write_excel(tmp_path / "s.xlsx")
    sides = {"labels": tmp_path / "l.csv", "static": tmp_path / "s.xlsx", "codes": tmp_path / "c.csv"}
    cohort = uf.read_events(tmp_path / "e.csv", id="id", time="t", decimal=decimal, **sides)
    assert values(cohort) == [("gravity", 1.025), ("text", 1234.5), ("x", 2.54)]
    assert (cohort.labels("days")[0], cohort.labels("cost")[0]) == (1.5, 1250)
    rows = [("a", 1.025, None), ("a", None, "1.234,5")]
    assert values(long(rows, ["test", "n", "s"], value=["n", "s"], decimal=decimal)) == [
        ("a", 1.025),
        ("a", 1234.5),
    ]


def test_codes_and_sentinels_reach_outcomes_and_wide_columns():
    events = pl.DataFrame({"id": range(4), "hour": 0, "test": "2", "result": [104.0, 37, 9, 98.6]})
    cohort = uf.read_events(events, **LONG, codes=CODES, outcomes="temp", missing={"2": 98.6})
    np.testing.assert_allclose(cohort.labels("temp"), [40, np.nan, np.nan, np.nan])
    wide = pl.DataFrame({"id": 1, "t": [0, 1], "A1": [999, 60]})
    assert values(uf.read_events(wide, id="id", time="t", codes={"A1": "hr"}, missing={"hr": 999})) == [
        ("hr", 60)
    ]
    with pytest.raises(uf.InputError, match='Name its column, "A1"'):
        uf.read_events(wide, id="id", time="t", codes={"A1": "hr"}, outcomes="hr")


def test_a_birth_is_a_variables_value_before_its_time_and_age_can_be_left_out():
    events = pl.DataFrame(
        {"id": 1, "hour": "2024-07-01", "test": ["pH", "DOB"], "result": ["7.4", "1974-07-01"]}
    )
    assert values(uf.read_events(events, **LONG, birth="DOB"))[0] == ("age", pytest.approx(50, abs=0.01))
    assert values(uf.read_events(events, **LONG, birth="DOB", exclude="age")) == [("pH", 7.4)]
    serial, born = pl.DataFrame({"id": [1], "t": 45474}), pl.DataFrame({"id": [1], "year": 1974})
    cohort = uf.read_events(
        serial, id="id", time="t", end="t", time_format="excel", static=born, birth="year"
    )
    assert values(cohort) == [("age", pytest.approx(50, abs=0.01))]


def test_file_names_in_doubt_are_suspected_or_refused(tmp_path):
    for name in ("a/1.csv", "a/2.csv", "b/1.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"t,x\n0,{ord(name[0])}\n")
    assert '"a/1.csv", "b/1.csv"' in suspected(uf.read_events(tmp_path, id=uf.FILENAME, time="t"))["id"]
    labels = pl.DataFrame({"no": [1, 2], "patient": [2, 1], "y": [5, 7]})
    with pytest.raises(uf.InputError, match='both "no" and "patient"'):
        uf.read_events(tmp_path / "a", id=uf.FILENAME, time="t", labels=labels)
    assert uf.read_events(tmp_path / "a", id=[uf.FILENAME, "patient"], time="t", labels=labels).labels(
        "y"
    ).tolist() == [7, 5]


def test_what_spreadsheets_and_r_do_to_ids_is_mended_or_named():
    def read(*ids, **keywords):
        return uf.read_events(pl.DataFrame({"id": ids, "t": 0, "x": 1.0}), id="id", time="t", **keywords)

    static = [pl.DataFrame({"id": ["007"], "a": 1}), pl.DataFrame({"id": [7], "b": 2})]
    assert values(read("007", static=static)) == [("a", 1), ("b", 2), ("x", 1)]
    assert read("1e+05", "99999").ids.tolist() == [99999, 100000]
    assert '"007", "7" differ only in leading zeros' in suspected(read("007", "7"))["id"]
    with pytest.raises(uf.InputError, match="spreadsheet has rounded"):
        read("1.23457E+11")


@pytest.mark.parametrize("code", [0, 1, 2])
def test_a_small_number_for_missing_changes_nothing_but_the_values(code):
    """The reader marks rows with such numbers: by their column of codes, and by how their times are written."""
    times = ["2024-03-01 08:30", "2024-03-01", "2024-03-02 00:00"]
    events = pl.DataFrame(
        {"id": 7, "at": times, "test": ["a", None, "c"], "drug": [None, "b", None], "result": 5}
    )
    roles = {"id": "id", "time": "at", "variable": ["test", "drug"], "value": "result"}
    plain, blanked = (uf.read_events(events, **roles, missing=each) for each in (None, code))
    assert contents(blanked) == contents(plain)
    assert "set aside" not in " ".join(blanked._data.notes.lines)
