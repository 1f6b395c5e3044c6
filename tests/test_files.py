"""Text and Parquet files: read rightly, or refused."""

import contextlib

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import unfilled as uf
from unfilled.io.writing import write_frame

CLEAN = 'name,age,pH\nZoë,61,7.35\nAnn,,7.4\n"Lee, J",47,\n'
EXPECTED = pl.DataFrame({"name": ["Zoë", "Ann", "Lee, J"], "age": [61, None, 47], "pH": [7.35, 7.4, None]})


@pytest.fixture
def read(tmp_path):
    def from_content(content, **keywords):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return uf.read_table(tmp_path / "t.csv", **keywords)

    return from_content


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


def test_an_exported_row_index_is_set_aside_aloud(read):
    with pytest.warns(uf.DataWarning, match="numbers the rows"):
        assert read(",a\n0,5\n1,6\n").to_dict(as_series=False) == {"a": [5, 6]}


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
        ("a,b\n1,2\na,b\n3,4\n", "line 3: the header comes again"),
        ("a,b\nx,2\ny,3\nTotal,5\n", 'line 4: "Total" is not a row of data'),
        ("Export,,\na,b,c\n1,2,3\n", "column 2 has no name"),
        (b"PAR1 not really PAR1", "damaged Parquet"),
        (bytes(range(256)) * 9, "not text"),
        ("a;b\n1,234;x\n2,500;y\n", r'"1,234".*decimal='),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(read, content, message):
    with pytest.raises(uf.InputError, match=f"t.csv.*({message})"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(uf.InputError, match=r"gone\.csv cannot be opened"):
        uf.read_table(tmp_path / "gone.csv")


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
@given(st.binary(max_size=60) | st.text('ab1,;.\n" \t', max_size=40).map(str.encode))
def test_any_bytes_give_a_table_or_an_input_error(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(data)
    with contextlib.suppress(uf.InputError):
        assert isinstance(uf.read_table(path), pl.DataFrame)


def test_text_stays_text_in_csv_and_verbatim_in_parquet(tmp_path):
    frame = pl.DataFrame({"=id": ["=1+1", "@x", "-5", "+cmd", "plain"]})
    write_frame(frame, tmp_path / "o.csv")
    write_frame(frame, tmp_path / "o.parquet")
    assert (tmp_path / "o.csv").read_text().split() == ["'=id", "'=1+1", "'@x", "-5", "'+cmd", "plain"]
    assert_frame_equal(pl.read_parquet(tmp_path / "o.parquet"), frame)
