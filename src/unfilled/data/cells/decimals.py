"""Numbers as spreadsheets and typesetters write them: `1,234.5`, `1 234,5`, `12%`, `(3)`, `2×10⁵`."""  # noqa: RUF002

from collections.abc import Callable

import polars as pl

DecimalMark = str | Callable[[str, set[str]], str]
"""The mark, "." or ",", or what decides it from a cell such as `1,234` and the column's `marks_shown`."""

EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_EXPONENT = r"(?:[eE][+-]?\d+)?$"
_POINT = r"^[+-]?(?:[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?|\d*\.\d+)" + _EXPONENT
_COMMA = r"^[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+,\d*|[1-9]\d{0,2}(?:\.\d{3}){2,}|\d*,\d+)" + _EXPONENT
_SPACED = "^[+-]?\\d{1,3}(?:[\\s'\u2019]\\d{3})+(?:[.,]\\d*)?$"
_CURRENCY = "[$\u20ac\u00a3\u00a5]"
_RAISED = "\u2070\u00b9\u00b2\u00b3\u2074\u2075\u2076\u2077\u2078\u2079\u207b\u207a"
_LOWERED = dict(zip(_RAISED + "\u2212\u2013\u2010\u2011\u221e", [*"0123456789-+----", "inf"], strict=True))


def _bare(text: pl.Series) -> pl.Series:
    """The text without the marks that do not depend on the decimal mark. A percentage keeps its number."""
    text = text.str.replace(f"\\s*[x\u00d7\u00b7*]\\s*10(?:\\^|([{_RAISED}]))", "e${1}")
    exponent = text.str.contains(f"^[^{_RAISED}]*(?:e[{_RAISED}]+)?$")
    text = text.str.replace_many(_LOWERED).zip_with(exponent, text)
    text = text.str.replace(f"^(\\(?[+-]?){_CURRENCY}\\s*", "${1}").str.replace(f"\\s*(?:%|{_CURRENCY})$", "")
    text = text.str.replace(r"^\((\d[\d.,\s]*)\)$", "-${1}").str.replace(r"^'([+-]?\d)", "${1}")
    text = text.str.replace(r"^(\d[\d.,]*[.,]\d+)-$", "-${1}")  # As accounting programs write it.
    return text.str.replace_all("[\\s'\u2019]", "").zip_with(text.str.contains(_SPACED), text)


def marks_shown(text: pl.Series) -> set[str]:
    """What the cells show that can be read in one way only: "." or ",", and ",." or ".," with thousands."""
    bare = _bare(text.str.strip_chars())
    sure = bare.filter(~bare.str.contains(EITHER))
    shown = set()
    for mark, other, form in ((".", ",", _POINT), (",", ".", _COMMA)):
        fitting = sure.filter(sure.str.contains(form))
        shown |= {mark} if len(fitting) else set()
        shown |= {other + mark} if fitting.str.contains(other, literal=True).any() else set()
    return shown


def witnesses(text: pl.Series, number: pl.Series) -> pl.Series:
    """Of the cells with a plain `number`, one such as `1.234`, and one that shows a point, where there are any."""
    text = text.filter(number.is_not_null()) if number.has_nulls() else text
    doubtful = text.filter(text.cast(pl.Binary).bin.tail(4).bin.starts_with(b"."))
    for part in (text.head(1_000), text):
        if len(sure := part.filter(part.str.contains(_POINT) & ~part.str.contains(EITHER))):
            break
    return pl.concat([_example(doubtful.filter(doubtful.str.contains(EITHER))), sure.head(1)])


def _example(doubtful: pl.Series) -> pl.Series:
    """At most one of the cells, with a last zero if any has one. In a workbook, that shows them to be text."""
    with_zero = doubtful.filter(doubtful.str.ends_with("0"))
    return (with_zero if len(with_zero) else doubtful).bottom_k(1)


def numbers(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """The number in each cell, or null."""
    bare = _bare(text)
    either = bare.str.contains(EITHER)
    comma = bare.str.contains(_COMMA) & ~either
    for mark in ",." if either.any() else "":
        if (doubtful := either & bare.str.contains(mark, literal=True)).any():
            example = _example(bare.filter(doubtful))[0]
            if (decimal if isinstance(decimal, str) else decimal(example, marks_shown(text))) == ",":
                comma |= doubtful
    as_comma = bare.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    as_point = bare.str.replace_all(",", "", literal=True).zip_with(bare.str.contains(_POINT), bare)
    return as_comma.zip_with(comma, as_point).cast(pl.Float64, strict=False)
