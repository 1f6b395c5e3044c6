"""From a file's bytes to its text."""

import chardet

from unfilled.errors import InputError, quoted

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "cp1252"]


def decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text, with plain line ends, and the encoding that it was in."""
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
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(
            f"{name}, line {line}: there is a NUL byte, so the file is damaged or not text. "
            "Export it again as CSV or Parquet."
        )
    return text, "ASCII" if data.isascii() else encoding
