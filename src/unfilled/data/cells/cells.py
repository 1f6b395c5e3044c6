"""What a cell holds: a number, a word, both (the result `<0.01 mg/L`, the code `007`), or nothing."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from unfilled.data.cells import decimals, plain, results

FAILED_FORMULA = r"^#[A-Z/0]+[!?]$"
MISSING = (
    "",
    *"NA na N/A n/a N/a NaN nan NAN null NULL Null ? . - \u2013 \u2014 \u2212 #N/A <NA> NaT \\N".split(),
    *"#DIV/0! #VALUE! #NUM! #REF! #NULL! #NAME? #NV (null) (NULL) [NULL] <null> n.a. N.A. -- --- ._".split(),
    *(f".{letter}" for letter in string.ascii_letters),  # SAS and Stata.
)
"""Texts that mean "no value". `None` and `Na` are not among them: they are an answer and an element."""

_DASHES = ("-", "\u2013", "\u2014", "\u2212")
_PLAIN = {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)} | dict.fromkeys(
    "\xa0\u202f\u3000", " "
)
"""For full-width characters and spaces that do not break."""
_MANY = 10_000
_MATCHED_AT_ONCE = 2_000_000
_FEW = 1_000
_SURE_GAPS = frozenset(MISSING).difference(_DASHES)


def number_text(number: float) -> str:
    """The one spelling of a number that is used as a name, so that 4, 4.0 and "4.00" are one level.

    >>> number_text(4.0), number_text(0.25)
    ('4', '0.25')
    """
    return str(int(number)) if number.is_integer() and abs(number) < 1e18 else repr(number)


def tidied(column: pl.Series) -> pl.Series:
    """Text without stray spaces, and in one form where Unicode has several for what looks the same."""
    if column.str.len_bytes().sum() != column.str.len_chars().sum():
        column = column.str.normalize("NFC").str.replace_many(_PLAIN)
    column = column.str.strip_chars()
    # A formula that is only a text is how exports keep a spreadsheet from changing it.
    return column.str.replace('^="([^"]*)"$', "${1}") if column.str.starts_with('="').any() else column


def packed(column: pl.Series) -> pl.Series:
    """A long column of text as a categorical one, in a quarter of the memory. `distinct` gives its texts."""
    is_long = column.dtype == pl.String and len(column) > _MANY
    return column.cast(pl.Categorical(pl.Categories.random())) if is_long else column


def compacted(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy that shares nothing. Text that was taken from a larger frame would keep all of that in memory."""
    return pl.read_ipc(frame.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue())


def distinct(column: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct cells, and which of them each row holds."""
    if isinstance((column := packed(column)).dtype, pl.Categorical):
        values = column.unique()
        known, own = ((each.to_physical() + 1).fill_null(0).to_numpy() for each in (values, column))
        position = np.zeros(known.max(initial=0) + 1, dtype=np.int32)
        position[known] = np.arange(len(values))
        return values.cast(pl.String), position[own]
    if len(column) > _MANY and column.dtype.is_integer() and not column.has_nulls():
        runs = column.rle().struct.unnest()  # A subject's rows mostly lie together.
        if len(runs) < len(column) / 4:
            values, which = distinct(runs["value"].alias(column.name))
            return values, which.repeat(runs["len"].to_numpy())
    values = column.unique(maintain_order=True)
    return values, positions(column, values)


def distinct_pairs(first: np.ndarray | int, second: np.ndarray) -> tuple[list[tuple[int, int]], np.ndarray]:
    """The distinct pairs of two arrays of positions, and which of them each row holds.

    >>> distinct_pairs(np.array([1, 0, 1]), np.array([2, 2, 2]))
    ([(1, 2), (0, 2)], array([0, 1, 0], dtype=int32))
    """
    width = int(second.max(initial=0)) + 1
    keys, which = distinct(pl.Series(np.multiply(first, width, dtype=np.int64) + second))
    return [divmod(key, width) for key in keys], which


def emptied(column: pl.Series, rows: np.ndarray | pl.Series) -> pl.Series:
    """The column, of any type, with null under the mask `rows`. It is not copied if the mask has no row."""
    if not rows.any():
        return column
    return column.to_frame().select(pl.when(~pl.Series(rows)).then(pl.first())).to_series()


def positions(column: pl.Series, among: pl.Series) -> np.ndarray:
    """Where each cell stands `among` distinct ones, or -1."""
    if len(column) + len(among) <= _FEW and (column.dtype == pl.String or column.dtype.is_integer()):
        known = {cell: at for at, cell in enumerate(among.to_list())}
        return np.array([known.get(cell, -1) for cell in column.to_list()], dtype=np.int32)
    # Matching takes several times a column's memory, so it goes in parts.
    which = np.empty(len(column), np.int32)
    n_at_once = max(_MATCHED_AT_ONCE, 10 * len(among))
    index = pl.Series(np.arange(len(among), dtype=np.int32))
    for part in (slice(at, at + n_at_once) for at in range(0, len(column), n_at_once)):
        which[part] = column[part].replace_strict(among, index, default=-1, return_dtype=pl.Int32).to_numpy()
    return which


def stripped(column: pl.Series) -> pl.Series:
    """A text column without stray spaces, and null where it says that there is no value."""
    return _without(tidied(column), MISSING)


def stripped_labels(column: pl.Series, *, keep_dashes: bool = False) -> pl.Series:
    """`stripped`, but beside "+", or with `keep_dashes`, a dash is a result and not a gap."""
    if (short := if_plain(column)) is not None:
        return pl.Series(column.name, short.cells, pl.String)
    text = tidied(column)
    if keep_dashes or results.has_plus(text.filter(text.str.contains("[+\u00b1]")).unique().to_list()):
        return _without(text, [marker for marker in MISSING if marker not in _DASHES])
    return _without(text, MISSING)


def _without(text: pl.Series, markers: Sequence[str]) -> pl.Series:
    is_marker = text.is_in(markers)
    return text.set(is_marker.fill_null(False), None) if is_marker.any() else text


def without_nan(column: pl.Series) -> pl.Series:
    """The column with null for NaN. It is not copied if it has none."""
    return column.fill_nan(None) if column.dtype.is_float() and math.isnan(column.sum()) else column


def is_filled(column: pl.Series) -> pl.Series:
    column = without_nan(column)
    return (stripped(column) if column.dtype == pl.String else column).is_not_null()


def if_plain(column: pl.Series) -> plain.Plain | None:
    """A short column's cells, if they are plain. A dash is not, since it can be a result."""
    return plain.of(column, _SURE_GAPS)


def parse(column: pl.Series, decimal: decimals.DecimalMark, *, keep_dashes: bool = False) -> pl.DataFrame:
    """The `number` and `word` of each cell. Infinity is kept, for the caller to count.

    With `keep_dashes`, a dash is the word `results.DASH`, for a model to take as a result or as a gap.
    """
    if column.dtype != pl.String:
        if column.dtype == pl.Duration:
            column = column.dt.total_microseconds() / 86400e6
        return _numbers_alone(without_nan(column.cast(pl.Float64)))
    if (short := if_plain(column)) is not None and (numbers := short.numbers(decimal)) is not None:
        words = short.cells if short.kind == "words" else [None] * len(column)
        return pl.DataFrame([pl.Series("number", numbers, pl.Float64), pl.Series("word", words, pl.String)])
    number = column.cast(pl.Float64, strict=False)
    is_code = column.str.starts_with("0") & (number >= 1) | column.str.starts_with("00")
    is_nan = (column == "NaN").fill_null(False)  # The commonest gap, which some files have in most cells.
    odd = (~number.is_finite().fill_null(False) | is_code).fill_null(True) & column.is_not_null() & ~is_nan
    number = number.fill_nan(None)
    # Plain numbers are cast as they are, unless one of them shows that its point parts thousands.
    witnesses = column.clear()
    if decimal != ".":
        witnesses = decimals.witnesses(column, number.set(odd, None) if odd.any() else number)
    rows = odd.arg_true()
    texts, which = distinct(column.gather(rows))
    parsed = _numbers_alone(number)
    if texts.is_empty() and witnesses.is_empty():
        return parsed
    meaning = _parse_distinct(pl.concat([texts, witnesses]), decimal, keep_dashes)
    if (meaning["number"][len(texts) :] != witnesses.cast(pl.Float64)).any():
        texts, which = distinct(column)
        return _parse_distinct(texts, decimal, keep_dashes)[which]
    index = pl.repeat(None, len(column), dtype=pl.Int32, eager=True).scatter(rows, which)
    number = meaning["number"].gather(index).zip_with(odd, number)
    return pl.DataFrame([number, meaning["word"].gather(index)])


def _numbers_alone(number: pl.Series) -> pl.DataFrame:
    if len(number) <= _FEW:
        return pl.DataFrame([number.alias("number"), pl.Series("word", [None] * len(number), pl.String)])
    return number.to_frame("number").with_columns(word=pl.lit(None, dtype=pl.String))  # It takes no memory.


def _parse_distinct(cells: pl.Series, decimal: decimals.DecimalMark, keep_dashes: bool) -> pl.DataFrame:
    text = stripped(cells)
    inner = results.number_texts(text)
    number = decimals.numbers(inner.fill_null(text.str.replace(results.BOUND, "")), decimal).fill_nan(None)
    truth = text.str.to_lowercase().replace_strict(plain.TRUTH, default=None, return_dtype=pl.Float64)
    number = number.fill_null(truth)
    has_unit_or_flag = inner.is_not_null() & ~text.str.ends_with("%")
    keeps_word = number.is_null() | has_unit_or_flag | text.str.contains(results.BOUND_OR_CODE)
    word = text.set(~keeps_word.fill_null(True), None)
    if keep_dashes:
        word = word.set(tidied(cells).is_in(_DASHES).fill_null(False), results.DASH)
    return pl.DataFrame({"number": number, "word": word})


def as_names(column: pl.Series) -> pl.Series:
    """Cells that name something (an id, a group, a class) as text, so that 7, 7.0 and "7" are equal."""
    if column.dtype.is_integer():
        return column.cast(pl.String)
    text = column.cast(pl.String).str.strip_chars()
    if (by_r := text.str.contains(r"^\d(?:\.\d+)?e\+(?:0\d|1[0-4])$")).any():  # R writes 100000 as 1e+05.
        integers = text.cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
        text = integers.cast(pl.String).zip_with(by_r, text)
    whole = text.str.contains(r"^-?\d+\.0+$") | text.is_in(MISSING)
    return text.str.replace(r"^(-?\d+)\.0+$", "${1}") if column.dtype.is_float() or whole.all() else text


def as_text(column: pl.Series) -> pl.Series:
    """A typed column as the readers take it in a file.

    That is 7.0 as `7`, 1.025 as `1.0250` so that it is no thousand, and a duration as `47:30:00`.
    """
    if column.dtype.is_float():
        text = column.fill_nan(None).cast(pl.String)
        return text.str.strip_suffix(".0").str.replace(r"(\.\d{3})$", "${1}0")
    if column.dtype != pl.Duration:
        return column.cast(pl.String)
    seconds = pl.first().dt.total_seconds()
    size = seconds.abs()
    parts = (part.cast(pl.String).str.zfill(2) for part in (size // 3600, size // 60 % 60, size % 60))
    sign = pl.when(seconds < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    return column.to_frame().select(pl.format("{}{}:{}:{}", sign, *parts).alias(column.name)).to_series()


def typed_losslessly(column: pl.Series) -> pl.Series:
    """Text as integers, numbers or booleans where every cell is one; `007` stays text."""
    if column.dtype != pl.String:
        return column
    if (short := if_plain(column)) is not None and short.kind != "truths":
        dtype, read = {"integers": (pl.Int64, int), "points": (pl.Float64, float)}.get(
            short.kind, (pl.String, str)
        )
        return pl.Series(column.name, [None if cell is None else read(cell) for cell in short.cells], dtype)
    text = stripped_labels(column)
    filled = text.drop_nulls().unique()
    if filled.is_empty() or filled.str.contains(r"^[+-]?0\d").any():
        return text
    if filled.str.to_lowercase().is_in(list(plain.TRUTH)).all():
        return text.str.to_lowercase() == "true"
    dtype = pl.Int64 if filled.str.contains(r"^-?\d+$").all() else pl.Float64
    return text if filled.cast(dtype, strict=False).has_nulls() else text.cast(dtype)


@dataclass
class Tally:
    """How often a variable holds each value, and from that whether it is a number or a category."""

    numbers: Counter[str] = field(default_factory=Counter)
    words: Counter[str] = field(default_factory=Counter)
    has_plain_number: bool = False

    @classmethod
    def of(cls, parsed: pl.DataFrame) -> "Tally":
        tally = cls()
        if len(parsed) <= _FEW:
            rows = ((word, number, count) for (number, word), count in Counter(parsed.rows()).items())
        else:
            rows = parsed.group_by("word", "number").len().iter_rows()  # type: ignore[assignment]
        for word, number, count in rows:
            tally.add(word, number, count)
        return tally

    def add(self, word: str | None, number: float | None, count: int) -> None:
        if number is not None and not math.isnan(number):
            self.numbers[word or number_text(number)] += count
            self.has_plain_number |= word is None or not re.match(results.BOUND, word)
        elif word:
            self.words[word] += count

    @property
    def is_numeric(self) -> bool:
        """Whether the variable is a number.

        Numbers with a few words among them are; bands such as `<40`, `>60` are not.
        """
        words = Counter({word: n for word, n in self.words.items() if not results.is_no_result(word)})
        n_numbers = self.numbers.total()
        n_words = words.total()
        # A dipstick has a few steps, but an assay that is mostly negative has many.
        most_steps = 6 if all(map(results.is_finding, words)) else 20
        n_steps = len(self.numbers)
        varied = n_steps > 2 * len(words) and (n_words < n_numbers or n_steps > most_steps)
        return self.has_plain_number and (4 * n_words <= n_numbers or varied)


def is_in(column: pl.Series, values: list[Any]) -> np.ndarray:
    """Which cells hold one of `values`. An empty one does not."""
    return column.is_in(pl.Series(values, dtype=column.dtype).implode()).fill_null(False).to_numpy()
