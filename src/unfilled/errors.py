"""The package's error and warning, and the helpers that word them."""

import difflib
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

_PACKAGE = os.path.dirname(__file__) + os.sep  # noqa: PTH120
_MOST_SUSPICIONS = 8


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the way out."""

    def __init__(self, message: str) -> None:
        # A database's address may be given where a path belongs, and is then named as one.
        super().__init__(without_passwords(message))


def without_passwords(text: str) -> str:
    return re.sub(r"(:/+[^\s:/@]*:)\S+(?=@)|(\b(?i:password|pwd)=)[^\s&;#]+", r"\1\2***", text)


class DataWarning(UserWarning):
    """The job went on, but something about it deserves a look."""


def in_python(keyword: str, value: Any = None) -> str:
    """A keyword as it is typed in Python, with its value if there is one."""

    def literal(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(literal, value))}]"
        return quoted(value) if isinstance(value, str) else str(value)

    if keyword == "id_from_filename":
        return "id=uf.FILENAME"
    return f"{keyword}={'' if value is None else literal(value)}"


KEYWORD_SPELLING: ContextVar[Callable[[str, Any], str]] = ContextVar("keyword spelling", default=in_python)
"""How messages write a keyword and its value. The command line sets it to write its flags."""


class _Keyword(NamedTuple):
    name: str

    def __call__(self, value: Any) -> str:
        return KEYWORD_SPELLING.get()(self.name, value)

    def __str__(self) -> str:
        return self(None)


class _Keywords:
    """Keywords for messages, written as the user would type them: in Python, or on the command line as flags.

    The spelling is that of the moment, so a message with a keyword cannot be a module's constant.

    >>> print(f"Pass {kw.end}, or {kw.window('all')}, and {kw('missing')({'age': [-9, 999]})}.")
    Pass end=, or window="all", and missing={"age": [-9, 999]}.
    """

    def __call__(self, name: str) -> _Keyword:
        return _Keyword(name)

    def __getattr__(self, name: str) -> _Keyword:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Keyword(name)


kw = _Keywords()


class Suspicion(NamedTuple):
    """A likely fault in the data, for which a model refuses it unless `allow=` has `word`."""

    word: str
    """The name of the column or variable that it is about, where there is one."""
    message: str
    """The cause, and each way out other than `allow=`."""

    def __str__(self) -> str:
        return f"{self.message} If the data is right as it is, pass {kw.allow([self.word])}."


def refuse(suspicions: Iterable[Suspicion], allowed: Collection[str]) -> None:
    """Raise one `InputError` for the suspicions that `allow=` does not overrule, if there are any."""
    words = {printable(word) for word in allowed}
    standing = [str(each) for each in suspicions if printable(each.word) not in words]
    if len(standing) > _MOST_SUSPICIONS:
        more = f"There are {len(standing) - _MOST_SUSPICIONS:,} more like these, which inspect shows."
        standing = [*standing[:_MOST_SUSPICIONS], more]
    if standing:
        raise InputError("\n".join(standing))


def warn(message: str) -> None:
    """Issue a `DataWarning` that points at the caller's line, outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, DataWarning, stacklevel=level)


EXTRAS = {
    "database": ["adbc-driver-postgresql>=1.8"],
    "duckdb": ["duckdb>=1.5"],
    "excel": ["fastexcel>=0.14"],
    "serve": ["fastapi>=0.115", "uvicorn>=0.30"],
    "stat": ["pyreadstat>=1.3.3"],
    "tune": ["optuna>=4.0"],
    "xgboost": ["xgboost-cpu>=3.0" if sys.platform == "linux" else "xgboost>=3.0"],
}
"""The packages of each extra. A message names those, since no index has this package's own name."""


def require(module: str, *, extra: str, purpose: str) -> None:
    """Say how to install an extra that is missing."""
    if importlib.util.find_spec(module) is None:
        packages = " ".join(f'"{each}"' for each in EXTRAS[extra])
        raise InputError(f"{purpose} needs an extra. Install it with: python -m pip install {packages}")


def printable(value: object, limit: int = 80) -> str:
    """A user's text, cut short and with control characters escaped, so it cannot drive a terminal."""
    text = str(value)
    text = text if len(text) <= limit else text[: limit - 3] + "..."
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(value: object) -> str:
    """A user's name or value, as messages show it."""
    return f'"{printable(value)}"'


def numbered(names: list[str]) -> list[str]:
    """The names, with a number after each that repeats."""
    return [f"{name} {n + 1}" if (n := names[:at].count(name)) else name for at, name in enumerate(names)]


def listed(values: Iterable[object], limit: int = 8) -> str:
    """The first few of `values`, quoted.

    >>> listed("abc", limit=2)
    '"a", "b" and 1 more'
    """
    items = list(values)
    text = ", ".join(quoted(item) for item in items[:limit])
    return text if len(items) <= limit else f"{text} and {len(items) - limit:,} more"


def counted(n: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def choices(name: object, known: Iterable[str], otherwise: str = "") -> str:
    """The end of a message about an unknown name: the nearest known one, else a list of them and `otherwise`."""
    options = {option.lower(): option for option in known}
    near = difflib.get_close_matches(str(name).lower(), options, n=1, cutoff=0.75)
    if near:
        return f"Did you mean {quoted(options[near[0]])}?"
    return f"Choose from {listed(options.values(), limit=20)}.{otherwise}" if options else "There is none."
