"""Text and Parquet files: read rightly, or refused."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import unfilled as uf
from unfilled.data.formats.writing import write_frame

CLEAN = 'name,age,pH\nZoë,61,7.35\nAnn,,7.4\n"Lee, J",47,\n'
EXPECTED = pl.DataFrame({"name": ["Zoë", "Ann", "Lee, J"], "age": [61, None, 47], "pH": [7.35, 7.4, None]})


def test_every_kind_of_source_gives_the_same_table(as_source):
    assert uf.read_table(as_source(EXPECTED)).rows() == EXPECTED.rows()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "\n\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.replace("\n", ",\n"),
        "name;age;pH\nZoë;61;7,35\nAnn;;7,4\nLee, J;47;",
        "name\tage\tpH\nZoë\t61\t7.35\nAnn\tNA\t7.4\nLee, J\t47\tNA\n",
        'name, age, pH\nZoë, 61, 7.35\nAnn, ?, 7.4\n "Lee, J", 47, ?\n',
    ],
)
def test_dialects(read, content):
    assert_frame_equal(read(content), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n1,2\n3\n4,5\n", "line 3: there are 1 fields"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: there are 3 fields"),
        ('a,b\n"x\ny",2\n3\n4,5\n', "line 4: there are 1 fields"),
        ('a,b\n1,"open\n2,x\n', "line 2: a quote is left open"),
        ("a,b\n1,2\n3,\x004\n" + "5,6\n" * 99, "NUL byte|not text"),
        ("a,a\n1,2\n", 'more than one column named "a"'),
        ("Lab export,March,2024\nid,age,hb\n1,50,13.1\n2,60,12.0\n", "remove the title"),
        ("<!DOCTYPE html>\n<p>Please sign in</p>\n", "is HTML"),
        ("a,,c\n1,2,3\n", "column 2 has no name"),
        (b"PAR1 not really PAR1", "damaged Parquet"),
        (bytes(range(256)) * 9, "not text"),
        ("a;b\n1,234;x\n2,500;y\n", r'"2,500".*decimal='),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(read, content, message):
    with pytest.raises(uf.InputError, match=f"t.csv.*({message})"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(uf.InputError, match=r"gone\.csv cannot be opened"):
        uf.read_table(tmp_path / "gone.csv")


def test_text_stays_text_in_csv_and_verbatim_in_parquet(tmp_path):
    frame = pl.DataFrame({"=id": ["=1+1", "@x", "-5", "+cmd", "plain"]})
    write_frame(frame, tmp_path / "o.csv")
    write_frame(frame, tmp_path / "o.parquet")
    assert (tmp_path / "o.csv").read_text().split() == ["'=id", "'=1+1", "'@x", "-5", "'+cmd", "plain"]
    assert_frame_equal(pl.read_parquet(tmp_path / "o.parquet"), frame)


@pytest.mark.filterwarnings("ignore:.*has no header")
@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("1,2.5,?\n3,4.5,6\n", [(1, 2.5, None), (3, 4.5, 6)]),
        ("39, Private\n50, Private\n", [(39, "Private"), (50, "Private")]),
        ("P1,7.35\nP2,7.4\n", [("P1", 7.35), ("P2", 7.4)]),
        ("yes,red\nno,red\nyes,blue\n", [("yes", "red"), ("no", "red"), ("yes", "blue")]),
        ("2 1  38.5 ? \n 1 9 39.25 4\n", [(2, 1, 38.5, None), (1, 9, 39.25, 4)]),
        ('18.0  8  307.\t"a b"\n15.0  8  350.\t"c"\n', [(18, 8, 307, "a b"), (15, 8, 350, "c")]),
        ("id,2019,2020\n1,5,6\n", [(1, 5, 6)]),
        ("age  pH\n61   7.5\n", [(61, 7.5)]),
        ("first name\nAnn Lee\nBo Li\n", [("Ann Lee",), ("Bo Li",)]),
        ("tumour stage\nStage 1\nStage 2\n", [("Stage 1",), ("Stage 2",)]),
        ("NA,K\n140,4\n", [(140, 4)]),
    ],
)
def test_a_header_is_told_from_data_and_no_row_is_lost(read, content, rows):
    assert read(content).rows() == rows


@pytest.mark.parametrize(
    "content",
    [
        "P1,54\nP2,61\n",
        "0,1,2\n5,6,7\n",
        "63,unknown,1\n70,120,0\n55,130,1\n",
        "p1,red,yes\np2,blue,yes\n",
        "high,7.35\n4.1,7.4\n3.9,7.2\n",
    ],
)
def test_a_first_line_in_doubt_is_left_to_the_user(read, content):
    with pytest.raises(uf.InputError, match=r"could be column names or data.*header="):
        read(content)
    with pytest.warns(uf.DataWarning):
        assert len(read(content, header=False)) == len(read(content, header=True)) + 1


def test_columns_names_a_file_without_a_header(read):
    for content, header in (("P1,54\n", None), ("id,age\nP1,54\n", None), ("a,b\nP1,54\n", True)):
        assert read(content, columns=["id", "age"], header=header).to_dicts() == [{"id": "P1", "age": 54}]
    with pytest.raises(uf.InputError, match="has 2 columns, but columns= names 3"):
        read("1,2\n", columns=["a", "b", "c"])


ARFF = "% a note\n@RELATION r\n@attribute 'blood pressure' numeric\n@ATTRIBUTE kind\t{'a, b',c}\n\n@data\n"


def test_arff_with_quotes_comments_and_stray_commas(read):
    with pytest.warns(uf.DataWarning, match="stray commas.*2 of the rows"):
        frame = read(ARFF + "80,'a, b'\n% more\n\t?,c,\n70,,\tc\n")
    assert frame.to_dict(as_series=False) == {"blood pressure": [80, None, 70], "kind": ["a, b", "c", "c"]}


@pytest.mark.parametrize(
    ("body", "message"), [("80,c\n70\n", "line 8: there are 1 values"), ("{0 5}\n", "sparse")]
)
def test_bad_arff_is_refused(read, body, message):
    with pytest.raises(uf.InputError, match=message):
        read(ARFF + body)


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_the_public_tables_have_their_published_sizes(real_data):
    sizes = {
        "adult.data": (32561, 15),
        "auto-mpg.data": (398, 9),
        "breast-cancer-wisconsin.data": (699, 11),
        "hcc-data.txt": (165, 50),
        "horse-colic.data": (300, 28),
        "mammographic_masses.data": (961, 6),
        "new-thyroid.data": (215, 6),
        "processed.hungarian.data": (294, 14),
        "soybean.arff": (683, 36),
    }
    assert {name: uf.read_table(real_data / "tables" / name).shape for name in sizes} == sizes
    arff = uf.read_table(real_data / "tables" / "chronic_kidney_disease_full.arff")
    assert arff.rows() == uf.read_table(real_data / "tables" / "kidney_disease.csv").drop("id").rows()
    assert (arff.shape, sum(arff.null_count().row(0))) == ((400, 25), 1012)


def test_a_workbooks_texts_with_thousands_points_are_not_taken_for_typed_numbers(tmp_path):
    texts = pl.DataFrame({"creatinine": ["2,09", "1,1", "0,8"], "platelets": ["1.001", "2.950", "3.125"]})
    texts.write_excel(tmp_path / "t.xlsx")
    with pytest.raises(uf.InputError, match="decimal="):
        uf.read_table(tmp_path / "t.xlsx")
    assert uf.read_table(tmp_path / "t.xlsx", decimal=",")["platelets"].to_list() == [1001, 2950, 3125]
