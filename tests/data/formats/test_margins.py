"""What exports put in and around a table gives the clean table, and is counted."""

import gzip
import io
import sys

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import unfilled as uf
from unfilled.data.formats import delimited

HEAD, ROWS = "id,age,hb,sex\n", ["1,50,13.1,f\n", "2,61,,m\n", "3,47,12.5,f\n", "4,70,9.25,m\n"]
BODY = "".join(ROWS)
CLEAN = HEAD + BODY
EXPECTED = pl.read_csv(CLEAN.encode())
PSQL = " id | age |  hb  | sex \n----+-----+------+-----\n" + BODY.replace(",", " | ")


def prefixed(first, *rest):
    return "".join(f"{a},{line}" for a, line in zip((first, *rest), [HEAD, *ROWS], strict=True))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Lab export\n" + CLEAN, "line 1: a title"),
        ("Lab export,,,\nWard 3 (2024),,,\n,,,\n" + CLEAN, r"title.*\(2 rows\)"),
        ("Exported:,2024-01-31,,\nBy:,Ann,,\n" + CLEAN, "title"),
        ("Results of wards 1, 2, 3, 4, 5 and 6\n\n" + CLEAN, "title"),
        ("Anaemia study, 2024\n\n" + CLEAN.replace(",", ";").replace(".", ","), "title"),
        ("Anaemia study\n" + CLEAN.replace(",,", ",?,").replace(",", "   "), "title"),
        (",Baseline,Labs,\n" + CLEAN, "title"),
        ("# made by a script, version 2\n#\n" + CLEAN, "title"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "title"),
        (PSQL + "(4 rows)\n\n", "line 7: a footer"),
        (
            HEAD + "--,---,--,---\n" + BODY + "\n(4 rows affected)\n\nCompletion time: 2024-01-31T08:00\n",
            "footer",
        ),
        (
            "+--+--+\n"
            + "".join(f"|{line[:-1]}|\n".replace(",", "|") for line in [HEAD, *ROWS])
            + "+--+--+\n",
            "rule",
        ),
        (CLEAN + "4 rows selected.\n", "footer"),
        (CLEAN + ",,,\nSource: the ward's own records,,,\n", "footer"),
        (CLEAN + "Values were checked twice,,,\n", "footer"),
        (CLEAN + "Total,228,34.85,\n", "line 6: a row of totals"),
        (CLEAN + "Mean (n=4),57,11.6,\nSD,9.1,1.7,\n", r"totals.*\(2 rows\)"),
        (CLEAN + ",228,34.85,\n", "totals"),
        (CLEAN + "AVERAGE,57 (9),11.6,\nSTDEV.S,11,2,\nN,4,3,\nAll,57,11.6,\n", r"totals.*\(4 rows\)"),
        (CLEAN + ",,,\nExported by:,jsmith,,\nPrinted on,2024-01-31,,\n", r"footer.*\(2 rows\)"),
        (
            prefixed("", '"2"', '"5"', '"7"', '"9"').replace(",id,age,hb,sex", '"id","age","hb","sex"'),
            "numbers the",
        ),
        (
            HEAD + ROWS[0] + "1 Total,50,13.1,\n" + "".join(ROWS[1:]) + "Grand Total,228,34.85,\n",
            r"\(2 rows\)",
        ),
        (HEAD + ",years,g/dL,\n" + BODY, "line 2: a row of units"),
        (HEAD + "-,[a],10^9/L,m/f\n" + BODY, "units"),
        (HEAD + ",,g/dL,\n" + BODY, "units"),
        (HEAD + "-,-,-,\n" + BODY, "units"),
        (HEAD + ",-,$,\n" + BODY, "units"),
        (HEAD + ROWS[0] + ROWS[1] + HEAD + ROWS[2] + ROWS[3], "line 4: the header again"),
        (HEAD + ROWS[0] + "\ufeff" + HEAD.upper() + "".join(ROWS[1:]), "the header again"),
        (
            "".join(
                f"Export\n{HEAD},y,g/dL,\n{a}{b}Total,{age},,\n(2 rows)\n"
                for a, b, age in ((*ROWS[:2], 111), (*ROWS[2:], 117))
            ),
            "again",
        ),
        (prefixed("", 0, 1, 0, 1), "numbers the rows"),
        (prefixed("Unnamed: 0", 0, 1, 2, 3), "numbers the rows"),
        (prefixed('""', '"1"', '"2"', '"7"', '"9"'), "numbers the rows"),
        (prefixed("rownames", 1, 2, 3, 4), "numbers the rows"),
        (prefixed("Obs", 1, 2, 3, 4), "numbers the rows"),
        (prefixed("", 1, 2, 3, 4)[1:].replace(",", "\t"), "numbers the rows"),
    ],
)
def test_what_is_no_data_is_set_aside_aloud(read, content, said):
    with pytest.warns(uf.DataWarning, match=said):
        assert_frame_equal(read(content), EXPECTED)


@pytest.mark.parametrize(
    "content",
    [
        HEAD + BODY.replace("\n", ",\n"),
        HEAD.replace("\n", ",\n") + BODY,
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN + "\x1a",
        CLEAN.replace("\n", "\r"),
    ],
)
def test_plain_variants_need_no_word(read, content):
    assert_frame_equal(read(content), EXPECTED)


@pytest.mark.parametrize(
    ("content", "n_rows"),
    [
        ("test,value\nMean,5\nMean,6\nTotal,7\nTotal,9\n", 4),
        ("surgery,side,age\nPartial,left,50\nPartial,right,61\nTotal,left,47\n", 3),
        ("name,age,hb\nAnn Lee,50,13\nBo Li,61,12\nCy van Dam,,\n", 3),
        ("id,age,hb\n1,,\n2,61,12\n3,,\n", 3),
        ("id,age,note\n1,unknown,see above\n2,61,x\n3,47,y\n4,50,z\n", 4),
        ("id,age,hb\nP0,n/d,n/a\nP1,50,13\nP2,61,12\nP3,40,11\n", 4),
        ("7,,\n2,61,12.5\n3,47,9.5\n", 3),
        ("id,n\nP1,0\nP2,0\nP3,0\nP4,0\n", 4),
        ("#,age\n7,50\n9,61\n", 2),
    ],
)
@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_rows_that_only_resemble_them_stay(read, content, n_rows):
    assert len(read(content)) == n_rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "id,hb,age,sex\n5,11.5,33,f\n", "line 6.*a header with other columns"),
        (CLEAN + "id,na,k,ward\n5,140,4.1,b\n", "line 6.*a header with other columns"),
        (CLEAN + "patient,hb,age,sex\n5,11.5,33,f\n", "line 6.*a header with other columns"),
        (CLEAN + BODY + "Mean,57,11.6,\nRange,23,4,\n", "line 10 is a row of totals, but others follow"),
        (f"{HEAD},y,g/dL,\n{BODY}{HEAD},y,mmol/L,\n{BODY}", "line 8.*other units"),
        (CLEAN + "5", "line 6: there are 1 fields"),
        (CLEAN + "5,3", "line 6: there are 2 fields"),
        ("id,x\n1,2,5\n2,3,5\n3,4,1\n", "line 1: there are 2 fields"),
        (HEAD + "Number,Age at entry,Haemoglobin,Sex\n" + BODY, "line 2.*units or labels"),
    ],
)
def test_what_stays_in_doubt_is_refused(read, content, message):
    with pytest.raises(uf.InputError, match=message):
        read(content)


def test_columns_aligned_by_spaces_may_hold_single_ones(read):
    content = "id  seen              first name\n1   2024-01-31 08:00  Ann\n2   2024-02-01 09:30  Bo Li\n"
    assert read(content).rows() == [(1, "2024-01-31 08:00", "Ann"), (2, "2024-02-01 09:30", "Bo Li")]


@pytest.mark.parametrize("block", [1, 7, 20])
def test_blocks_change_nothing_and_keep_line_numbers(read, monkeypatch, block):
    monkeypatch.setattr(delimited, "_BLOCK", block + 20)
    rows = [f'{n},"a\nb ""{n}"""\n' if n % 5 == 0 else f"{n},x\n" for n in range(1, 40)]
    assert read("id,note\n" + "".join(rows))["note"].to_list() == [
        f'a\nb "{n}"' if n % 5 == 0 else "x" for n in range(1, 40)
    ]
    with pytest.raises(uf.InputError, match="line 48: there are 3"):
        read("id,note\n" + "".join(rows) + "40,x,y\n41,x\n")


WORDS = st.sampled_from(["left", "Zoë", "a, b", "x;y", 'said "no"', "p|q", "two words", "=1+1", None])
NUMBERS = st.none() | st.integers(-(10**6), 10**6).map(lambda n: n / 100)
TABLES = st.lists(st.tuples(NUMBERS, WORDS, st.integers(0, 999)), max_size=8).map(
    lambda rows: pl.DataFrame(
        [(f"P{n}", *row) for n, row in enumerate([(1.5, "left", 7), (-2.25, "Zoë", 40), *rows])],
        ["id", "level", "side", "n"],
        orient="row",
    )
)


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
@given(TABLES, st.data())
def test_a_table_in_any_dialect_reads_back_the_same(tmp_path_factory, dialects, frame, data):
    path = dialects(frame, tmp_path_factory.getbasetemp() / "table", data)
    assert_frame_equal(uf.read_table(path), frame)


def workbook(sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                sheet.write_row(at, 1, row)
    return file.getvalue()


def test_a_workbook_takes_the_path_of_text_and_names_its_other_sheets(read, tmp_path):
    rows = [[], ["Lab export"], [], EXPECTED.columns, *EXPECTED.rows(), ["Total", 228]]
    with pytest.warns(
        uf.DataWarning, match='read the sheet "labs", and not "cover", "notes".*row 2: a title'
    ):
        assert_frame_equal(
            read(
                workbook({"cover": [["Exported on Monday"]], "labs": rows, "notes": [["a", "b"], ["007", 2]]})
            ),
            EXPECTED,
        )
    assert uf.read_table(f"{tmp_path / 't.csv'}#notes").rows() == [("007", 2)]
    with pytest.raises(uf.InputError, match=r'no sheet "lab". Did you mean "labs"'):
        uf.read_table(f"{tmp_path / 't.csv'}#lab")


def test_a_workbook_needs_its_extra_and_says_so(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(uf.InputError, match='pip install "fastexcel'):
        read(workbook({"a": [["x"], [1]]}))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: workbook({"a": {0: ["x"], 10**6: [None] * 16_000 + [1]}}), "limit is 200,000,000 cells"),
        (lambda: gzip.compress(bytes(2**24)) * 20, "unpacks to more than 200 times"),
        (lambda: ",".join(f"c{n}" for n in range(20_001)) + "\n" + "1," * 20_000 + "1", "20,001 columns"),
        (lambda: gzip.compress(CLEAN.encode())[:-9], "damaged gzip"),
        (lambda: workbook({"a": [["x"], [1]]})[:-40], "damaged or protected workbook"),
        (lambda: (data := workbook({"a": [["x"], [1]]}))[:40] + data[2000:], "damaged or protected workbook"),
        (lambda: b"%PDF-1.7\n1 0 obj", "is a PDF"),
        (lambda: b"<stata_dta><header>", "cannot be read"),
        (lambda: b"PK\x03\x04 labs.csv", "an archive"),
    ],
)
def test_past_a_limit_or_of_a_wrong_kind_is_refused(read, make, message):
    with pytest.raises(uf.InputError, match=message):
        read(make())


def test_a_total_right_under_the_header_is_set_aside(read):
    with pytest.warns(uf.DataWarning, match="line 2: a row of totals"):
        assert len(read("id,n\nTotal,36\n" + "".join(f"P{n},{n}\n" for n in range(1, 9)))) == 8


def test_fixed_widths_are_cut_at_the_rule(read):
    content = "id  seen             name\n--- ---------------- -----\n"
    content += "  1 2024-01-31 08:00 A Lee\n  2 2024-02-01 09:30 NULL\n\n(2 rows affected)\n"
    with pytest.warns(uf.DataWarning, match="footer"):
        assert read(content).rows() == [(1, "2024-01-31 08:00", "A Lee"), (2, "2024-02-01 09:30", None)]


def test_a_workbooks_numbers_have_a_point_and_its_texts_their_own_mark(read):
    rows = [["typed", "text", "round"], [1.025, "12.345", "12.000"], [2.125, "1.250,5", "3.500"]]
    assert read(workbook({"a": rows}), decimal=",").rows() == [(1.025, 12345, 12000), (2.125, 1250.5, 3500)]
    assert read(workbook({"a": [row[:2] for row in rows]})).rows() == [(1.025, 12345), (2.125, 1250.5)]
