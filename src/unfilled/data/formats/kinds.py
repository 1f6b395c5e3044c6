"""The kinds of file that this package writes, told apart by their content, so that none replaces another."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from unfilled.errors import InputError, listed, printable


class Kind(NamedTuple):
    noun: str
    """As messages call it."""
    suffixes: tuple[str, ...] = ()
    """A file with such a name, in which nothing can be recognised, is taken for a damaged one of this kind."""


MODEL = Kind("a model", (".unfilled", ".checkpoint"))
REPORT = Kind("a report", (".html", ".htm"))
PICTURE = Kind("a picture", (".png", ".svg", ".pdf"))
PREDICTIONS = Kind("a table of predictions")
CURVE = Kind("a risk curve")
EXPLANATION = Kind("an explanation")
COMPARISON = Kind("a comparison of models")
ROBUSTNESS = Kind("a table of scores under changes")
EQUATION = Kind("the terms of a model")
EFFECT = Kind("the effect of a variable")
STABILITY = Kind("a table of bootstrap intervals")
TRIALS = Kind("a table of trials")
OTHER = Kind("other data")
"""Whatever this package did not make, such as a table of patients."""

_HEADERS = (
    (
        PREDICTIONS,
        r"[^,]*(,prediction_time)?,(prediction|cluster,p_0)(,p_[^,]*|,risk|,low,high)*(,n_observed,check)?",
    ),
    (PREDICTIONS, r"subject_id,prediction_time(,boolean_value)?(,predicted_boolean_[a-z]+){2}"),
    (CURVE, r"[^,]*,prediction_time(,risk|,prediction|(,p_[^,]*)+)"),
    (EXPLANATION, r"[^,]*,time,variable,value,attribution,level,sample(,.*)?"),
    (EXPLANATION, r"variable,level,x,y,share"),
    (EXPLANATION, r"cluster,variable,level,inside,outside,difference,missing"),
    (COMPARISON, r"model,.*,fit_seconds,predict_seconds,error"),
    (ROBUSTNESS, r"change,lost,kept,kept_low,kept_high,.*"),
    (EQUATION, r"score,variable,label,value,adds,points,.*"),
    (EFFECT, r"label,value,share,((risk|prediction),lower_quartile,upper_quartile|p_.*)"),
    (STABILITY, r".*,low,high,mean_change(,crossing)?"),
    (TRIALS, r"trial,loss,seconds,status(,.*)?"),
)
"""The columns of each kind of table, joined by commas."""

_HEAD_BYTES = 2**16
_TAIL_BYTES = 256
_PAGE_MARK = b"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\""
_SIGNATURES = (
    b"PK\x03\x04",
    b"PAR1",
    b"%PDF",
    b"SQLite",
    b"\x1f\x8b",
    b"\xd0\xcf\x11\xe0",
    b"\xff\xfe",
    b"\xfe\xff",
)
"""How a zip, Parquet, PDF, SQLite, gzip, an old workbook and UTF-16 text begin."""


def check_replaceable(path: Path, new: list[Kind]) -> None:
    """Refuse if `path` is a file with content, and is of none of the kinds in `new`."""
    if not path.is_file() or not path.stat().st_size:
        return
    with path.open("rb") as file:
        old = kinds_of(file, path.suffix)
        if set(old) & set(new):
            return
        columns = _columns(file) if old == [OTHER] and _is_table(_head(file)) else []
    found = f"{old[0].noun} ({listed(columns, 3)})" if columns else old[0].noun
    raise InputError(
        f"{printable(path, 500)} holds {found}, which would be lost if {new[0].noun} replaced it. "
        "Give the output another name, or delete that file first."
    )


def kinds_of(file: BinaryIO, suffix: str) -> list[Kind]:
    """The kinds that an open file can be, at least one. `suffix` is the end of its name.

    >>> kinds_of(io.BytesIO(b"id,prediction,p_0,p_1\\n"), ".csv") == [PREDICTIONS]
    True
    >>> kinds_of(io.BytesIO(b"id,died\\n1,0\\n"), ".unfilled") == [OTHER]
    True
    """
    head = _head(file)
    named = [kind for kind in (MODEL, REPORT, PICTURE) if suffix.lower() in kind.suffixes]
    if _is_model(file):
        return [MODEL]
    if re.match(rb"(?i)\s*<(!doctype html|html)", head):
        # Some systems export tables as HTML, under a name such as .xls.
        return [REPORT] if _PAGE_MARK in head or named == [REPORT] else [OTHER]
    if _is_picture(file):
        return [PICTURE]
    if tables := _tables_with(_columns(file)):
        return tables
    if head.startswith(_SIGNATURES) or _is_table(head):
        return [OTHER]
    return named or [OTHER]


def are_predictions(columns: Sequence[str]) -> bool:
    """Whether these are surely the columns that `predict` writes, and not a user's own `id` and `prediction`."""
    return "n_observed" in columns and PREDICTIONS in _tables_with(columns)


def _tables_with(columns: Sequence[str]) -> list[Kind]:
    header = ",".join(name.replace(",", " ") for name in columns)
    return [kind for kind, pattern in _HEADERS if re.fullmatch(pattern, header)]


def _head(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read(_HEAD_BYTES)


def _is_model(file: BinaryIO) -> bool:
    """Whether it begins or ends as a model or checkpoint does, which a damaged one mostly still does."""
    start = _head(file)[:_TAIL_BYTES]
    size = file.seek(0, io.SEEK_END)
    if start.startswith(b"PK\x03\x04") and (size < 100 or b'"format": "unfilled' in start):
        return True  # No whole zip with anything in it is under 100 bytes.
    file.seek(max(size - _TAIL_BYTES, 0))
    tail = file.read()
    return all(mark in tail for mark in (b"PK\x01\x02", b"manifest.json", b"arrays.safetensors"))


def _is_picture(file: BinaryIO) -> bool:
    """Whether it is a PNG, an SVG, or a PDF that is a plot rather than a document."""
    head = _head(file)
    if head.startswith(b"%PDF"):
        return b"Matplotlib" in head + file.read()
    return head.startswith(b"\x89PNG") or re.match(rb"\s*(<[?!][^>]*>\s*)*<svg", head) is not None


def _is_table(head: bytes) -> bool:
    """Whether it may be a table: Parquet, or text of several lines."""
    is_text = re.search(rb"[\x00-\x08]", head) is None
    return head.startswith(b"PAR1") or (is_text and len(head.splitlines()) > 1)


def _columns(file: BinaryIO) -> list[str]:
    """The names of its columns, if it is Parquet or CSV as this package writes them."""
    head = _head(file)
    if not head.startswith(b"PAR1"):
        text = head.decode("utf-8-sig", errors="replace")
        return next(csv.reader(io.StringIO(text, newline="")), [])
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return pq.read_schema(file).names
    except (pa.ArrowException, OSError, UnicodeError):
        return []
