"""SAS, Stata and SPSS, through pyreadstat. Declared missing values are gaps, and value labels are categories."""

import io
import re
from dataclasses import replace
from typing import Any

import polars as pl

from unfilled.data.cells import cells
from unfilled.data.cells.frames import table_of
from unfilled.data.cells.glossary import Glossary
from unfilled.data.cells.labels import spelled
from unfilled.data.cells.table import Origin, Table
from unfilled.data.formats.files import Content
from unfilled.errors import InputError, kw, printable, require

_READERS = {
    rb"\x00{12}\xc2\xea\x81\x60": "read_sas7bdat",
    rb"HEADER RECORD\*{7}LIB": "read_xport",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00": "read_dta",
    rb"\$FL[23]@": "read_sav",
}
"""pyreadstat's function for each beginning of a file."""
_NO_ANSWER = (
    r"(?i)refus|declin|know|missing|answer|respon|applicable|^n/?a$|^dk$|not (?:done|recorded|asked|measured)"
)


def read(content: Content) -> Table | None:
    """The table of such a file, whose variable labels are its columns' titles."""
    data = content.data
    file = content.file
    if (reader := next((name for mark, name in _READERS.items() if re.match(mark, data)), None)) is None:
        return None
    require("pyreadstat", extra="stat", purpose="Reading SAS, Stata and SPSS files")
    import pyreadstat

    options = {"output_format": "polars", "encoding": content.options.encoding}
    try:
        frame, about = getattr(pyreadstat, reader)(io.BytesIO(data), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"{file.name} cannot be read ({printable(error, 200)}). If its text is in another encoding, name that with "
            f"{kw.encoding}; otherwise export it again."
        ) from None
    labels = about.variable_value_labels
    kinds = content.options.kinds
    columns = [_labelled(_whole(each), labels.get(each.name, {}), kinds.get(each.name)) for each in frame]
    table = table_of(pl.DataFrame(columns), file.name)
    titles = {
        name: label.strip() for name, label in about.column_names_to_labels.items() if label and label.strip()
    }
    origin = Origin(0, file.name, "row", file.stem)
    by_code = {
        name: {spelled(code): text.strip() for code, text in own.items()} for name, own in labels.items()
    }
    glossary = Glossary(titles, value_labels=by_code)
    return replace(table, origins=(origin,), glossary=glossary, has_typed_numbers=True)


def _whole(column: pl.Series) -> pl.Series:
    """The column as integers, if all are whole. These programs keep all numbers as floats."""
    if (
        column.dtype.is_float()
        and ((column := column.fill_nan(None)) % 1 == 0).all()
        and (column.abs() < 2**53).all()
    ):
        return column.cast(pl.Int64)
    return column


def _labelled(column: pl.Series, labels: dict[Any, str], fitted_kind: str | None = None) -> pl.Series:
    """The column with its labels in place of its values.

    Where most values have none, it is a quantity, unless a model knows better. The ends of its scale then stay
    numbers, and only codes for no answer, such as 999 for "refused", become words.

    >>> _labelled(pl.Series([1, 2, 3, 4, 5, 99]), {1: "poor", 5: "good", 99: "refused"}).to_list()
    ['1', '2', '3', '4', '5', 'refused']
    """
    if not labels or column.dtype.is_temporal():
        return column
    n_plain = sum(value not in labels for value in column.drop_nulls().unique())
    is_quantity = fitted_kind == "number" if fitted_kind else n_plain >= max(len(labels), 2)
    if is_quantity := is_quantity and column.dtype.is_numeric():
        labels = {value: label for value, label in labels.items() if _is_no_answer(value, label, labels)}
        if not labels:
            return column
    values, which = cells.distinct(column)
    texts = [labels.get(value) or text for value, text in zip(values, cells.as_text(values), strict=True)]
    named = pl.Series(column.name, texts, pl.String).gather(which)
    return named if is_quantity else named.cast(pl.Categorical)


def _is_no_answer(value: Any, label: str, labels: dict[Any, str]) -> bool:
    if isinstance(value, str) or re.search(_NO_ANSWER, label):
        return True
    is_top = re.search(r"(?i)\+|>|more|over|above|older", label) is not None
    return (value < 0 and -value not in labels) or (
        re.fullmatch(r"9+[6-9]|77+|88+", f"{value:g}") is not None and not is_top
    )
