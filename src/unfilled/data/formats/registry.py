"""The formats that a table can be in. Text that none of them claims is read as delimited."""

import re
from collections.abc import Callable
from typing import NamedTuple

from unfilled.data.cells.table import Table
from unfilled.data.formats import arff, databases, excel, parquet, statistical
from unfilled.data.formats.files import Content, File
from unfilled.errors import InputError

_DELIMITED = "csv tsv psv txt tab dat data"
STATISTICAL = "sas7bdat xpt dta sav zsav"


class Format(NamedTuple):
    title: str
    """What the note on a file that was read calls it."""
    endings: str
    """Those by which its files are found in a folder. The content alone decides how a file is read."""
    read: Callable[[Content], Table | None]
    """Gives `None` for content in another format, and raises `InputError` for damaged content in its own."""
    is_text: bool = False
    """Whether it needs the content decoded, which refuses any other. Such formats are tried last."""
    has_sheets: bool = False
    """Whether `#name` after the path chooses one of several tables."""


FORMATS = [
    Format("a database", "", databases.read, has_sheets=True),
    Format("a workbook", "xls xlsx xlsm xlsb ods", excel.read, has_sheets=True),
    Format("Parquet", "parquet pq", parquet.read),
    Format("SAS, Stata or SPSS", STATISTICAL, statistical.read),
    Format("ARFF", "arff", arff.read, is_text=True),
]


def endings() -> str:
    """A pattern for the end of a table's file name, which may be packed."""
    known = " ".join([_DELIMITED, *(each.endings for each in FORMATS)]).split()
    return rf"(?i)\.(?:{'|'.join(known)})(?:\.gz)?$"


def is_named_as_text(file: File) -> bool:
    return re.search(rf"(?i)\.(?:{_DELIMITED.replace(' ', '|')})(?:\.gz)?$", file.name) is not None


def read(content: Content) -> tuple[Table, str] | None:
    """The table and a few words on its form, or `None` for text that no format claims."""
    file = content.file
    for each in sorted(FORMATS, key=lambda each: each.is_text):
        if (file.sheet is None or each.has_sheets) and (table := each.read(content)) is not None:
            return table, f"{content.decoded[1]} text, {each.title}" if each.is_text else each.title
    if file.sheet is not None:
        raise InputError(
            f"{file.path.name} is no workbook or database, so it has no sheets or tables. Give its name without the #."
        )
    return None
