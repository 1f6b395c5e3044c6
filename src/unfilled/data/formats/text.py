"""From a file's bytes to its text."""

import re

import chardet

from unfilled.errors import InputError, quoted

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
"""With other code pages to choose from, chardet misreads a Western file that has few accents."""
_OTHER_KINDS = {
    rb'(?i)(?:\xef\xbb\xbf)?\s*(?:<!doctype|<html|<\?xml|<table|\{\s*"|\[\s*\{|\[\s*\n)': "HTML, XML or JSON",
    rb"(?s)PK\x03\x04|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|.{257}ustar": "an archive",
    rb"%PDF-": "a PDF",
    rb"<stata_dta>|\$FL[23]@|\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*|RD[XA]\d\n|X\n\x00": "from Stata, SPSS, SAS or R",
    rb"SQLite format 3": "a database",
}


def decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text, with plain line ends, and the encoding that it was in."""
    if kind := next((kind for pattern, kind in _OTHER_KINDS.items() if re.match(pattern, data[:600])), None):
        raise InputError(
            f"{name} is {kind}, not a table that can be read. Unpack it, or export it as CSV or Parquet."
        )
    data = data[:-1] if data.endswith(b"\n\x1a") else data  # As the DOS command `copy` ends them.
    encoding = (
        encoding or chardet.detect(data, max_bytes=50_000_000, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise InputError(f"{name} is not text. Save it as CSV or Parquet; if it is text, pass encoding=.")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InputError(
            f"encoding={quoted(encoding)} is unknown. Use a name such as utf-8 or cp1250."
        ) from None
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text ({error}). Name its encoding with encoding=."
        ) from None
    # Files that were joined by hand have a byte-order mark wherever one began.
    text = text.replace("\ufeff", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(
            f"{name}, line {line}: there is a NUL byte, so the file is damaged or not text. "
            "Export it again as CSV or Parquet."
        )
    return text, "ASCII" if data.isascii() else encoding
