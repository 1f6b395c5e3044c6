"""Short, plain columns take a quick way, which must end where the general one does."""

from unittest import mock

import polars as pl
from hypothesis import example, given, settings
from hypothesis import strategies as st

import unfilled as uf
from unfilled.data.cells import cells, plain
from unfilled.data.cells.table import Table
from unfilled.data.readers.table import _typed

KINDS = [
    ["0", "-3", "12", "-0", "123456789012345678", "1234567890123456789", "007"],
    ["1.5", "1.234", "12.340", "0.125", "7", "1e5", "2.5E-3", "1e400", ".5", "1234.567"],
    ["1,5", "1,234", "12,340", "0,125", "7", "1,5e3"],
    ["yes", "no", "Not done", "Na", "nan", "inf", "None", "x\ny"],
    ["true", "False", "TRUE"],
]
CELLS = st.sampled_from(KINDS).flatmap(
    lambda own: st.lists(st.sampled_from([*own, None, "", "NA", "NaN", "-"]), max_size=4)
)
SPELLINGS = st.fixed_dictionaries(
    {
        "decimal": st.sampled_from([None, None, ".", ","]),
        "separator": st.sampled_from([None, ",", ";"]),
        "has_typed_numbers": st.booleans(),
    }
)


def readings(texts, beside, spelling):
    table = Table(
        pl.DataFrame({"x": pl.Series(texts, dtype=pl.String), "y": [beside] * len(texts)}), "t", **spelling
    )
    column = table.column("x")
    try:
        found = [*table.parse(column), table.typed(column), cells.stripped_labels(column)]
        found += [_typed(table, column, kind, mock.Mock()) for kind in (None, "number")]
    except uf.InputError as error:
        return str(error)
    return [(each.dtype, each.to_list()) for each in found]


@settings(max_examples=150)
@given(CELLS, st.sampled_from(["1", "1.5", "1,5"]), SPELLINGS)
@example(["1.234", "2.500"], "1,5", {"separator": ";"})
@example(["true"], "1", {})
@example(["yes", "nan"], "1", {})
@example(["1,234", "2,5"], "1.5", {})
def test_a_plain_column_is_read_as_any_other(texts, beside, spelling):
    quick = readings(texts, beside, spelling)
    with mock.patch.object(plain, "LONGEST", -1):
        assert quick == readings(texts, beside, spelling)
