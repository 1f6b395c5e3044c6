"""The grammar of a result as a laboratory or a chart writes it: a bound, a number, a unit and a flag.

`<10 IU/mL`, `5.2 H` and `67 years` each hold one number, and `120/80` holds two. A cell keeps its text beside
its number, so that a model which takes the variable for a category still finds its level.

>>> cells = pl.Series(["<10 IU/mL", "5.2 H", "67years", "120/80 mmHg", "3A", "2 West"])
>>> number_texts(cells).to_list()
['10', '5.2', '67', '120', None, None]
>>> forms(cells.to_list())
['IU/mL', 'H', 'years', '(first)', '(text)', '(text)']
"""

import re
import unicodedata
from collections.abc import Collection, Sequence

import polars as pl

BOUND = "^(?:[<>]=?|[\u2264\u2265]|(?i:less than|greater than))\\s*"
BOUND_OR_CODE = rf"{BOUND}|^0\d+$"
"""A number with a bound or with leading zeros, which keeps its text."""

PLAIN, FIRST, SECOND, TEXT = "", "(first)", "(second)", "(text)"
"""The forms of a cell other than a unit: a bare number, either number of a pair, and no number at all."""

SECOND_WORD = " /"
"""A pair is stored as two observations: its text with the first number, and this with the second.

No cell is this word, since cells are stripped of their spaces.
"""

DASH = "-"
"""A negative result in a variable that also has `+`, and a gap in any other."""

_NUMBER = "[-+\u2212]?(?:\\d{1,3}(?:[ ']\\d{3})+|\\d|[.,]\\d)[\\d.,]*(?:e[-+]?\\d+)?"
_FLAG_WORD = "hh?|ll?|hi|lo|high|low|a|n|abn|abnormal|normal|crit|critical"
_FLAG = f"(?:[(\\[]?(?:{_FLAG_WORD}|[*!\u2191\u2193])[*!]*[)\\]]?)"
_RANGE = r"(?:\s*[(\[](?:[\d.,]+ ?[-\u2013] ?|[<>]=? ?)[\d.,]+[)\]])"
"""A reference range after a result."""
_LENGTHS_OF_TIME = {
    "years": "y|yrs?|years?|y\\.?o|y/o|(?:yrs?|years?) old|jahre?|ans|a[n\u00f1]os",
    "months": "mos?|mths?|months?",
    "weeks": "wks?|weeks?",
    "days": "d|days?",
    "h": "h|hrs?|hours?",
    "min": "mins?|minutes?",
    "s": "s|secs?|seconds?",
}
_SPELLINGS = _LENGTHS_OF_TIME | {
    "g": "gms?|gram(?:me)?s?",
    "kg": "kgs|kilo(?:gram(?:me)?)?s?",
    "mg": "mgs|milligram(?:me)?s?",
    "l": "lit(?:er|re)s?",
    "ml": "cc|mls|millilit(?:er|re)s?",
    "m": "met(?:er|re)s?",
    "cm": "cms|centimet(?:er|re)s?",
    "mm": "millimet(?:er|re)s?",
    "lb": "lbs?|pounds?",
    "oz": "oz|ounces?",
    "in": "in|inch(?:es)?",
    "ft": "ft|feet",
    "ms": "ms|msecs?",
    "mmhg": r"mm ?\[?hg\]?",
    "unit": "units?",
    "points": "pts|points?",
    "pack-years": "pack[- ]?(?:years?|yrs?)",
    "c": "(?:[\u00b0\u00ba] ?|deg(?:rees)? ?)?(?:c|cel(?:sius)?)",
    "f": "(?:[\u00b0\u00ba] ?|deg(?:rees)? ?)?(?:f|fahrenheit)",
    "\u00b0": "[\u00b0\u00ba]|deg(?:rees)?",
}
"""The units that are written in several ways, by their keys."""
_AMOUNT = (
    "[kcdm\u00b5\u03bcunpf]?(?:g%?|l|m(?:\\^?[23\u00b2\u00b3])?|mol|eq|i?u|osm|pa|gy|bq|hz)|[k\u00b5\u03bcum]v|"
    "mcg|cm ?h2o|torr|[blr]pm|ppm|kcal|db|hu|ratio|inr|tab(?:let)?s?|copies|cells|%"
)
_PER = (
    "(?:/ ?| per )[\\d.,]* ?(?:[kdm\u00b5\u03bcun]?(?:g|l|mol)|mcl|cu ?mm|[cm]?m\\^?[23\u00b2\u00b3]|[hl]pf|"
    f"{'|'.join(_LENGTHS_OF_TIME.values())})"
)
_POWER = "[x\u00d7*]? ?10(?:[\\^*e]\\d+|[\u00b2\u00b3\u00b9\u2070-\u2079]+) ?"
_RATE = f"(?:{_POWER}|log(?:10)? )?(?:\\[?[a-z\u00b5\u03bc]+[.\\]]?)?(?:{_PER})+(?: (?:feu|ddu|h2o|cr|creat[a-z]*))?"
_UNIT = f"{_RATE}|{'|'.join(_SPELLINGS.values())}|{_AMOUNT}"
_RESULT = (
    f"(?i){BOUND[:-3]}?\\s*(?<number>{_NUMBER})\\s*"
    f"(?:(?:{_FLAG}\\s+)?\\(?(?<unit>{_UNIT})[.)]?(?:(?:,?\\s+|\\b){_FLAG})?{_RANGE}?|"
    f"{_FLAG}{_RANGE}?|{_RANGE})$"
)
_PAIR = f"(?i)^(\\d{{2,3}}) ?/ ?(\\d{{2,3}})(?: ?mm ?hg)?(?:\\s*{_FLAG})?$"
_STAGE = r"^\d(?:[A-FN]|[a-c])$"
"""Such as `3C`, which is no temperature."""
_ALSO_A_FLAG = {"l": {"ml", "dl", "cl"}, "h": {"s", "min", "days", "weeks"}}
"""`L` and `H` mean low and high, except beside these units."""
_PLUS = re.compile(r"\(?\d?\++\)?|\+/?-|\u00b1")
_FINDING = re.compile(
    r"(?i)neg\w*\.?|pos\w*\.?|(?:not |none |un)?detect\w*|n\.?d\.?|(?:non.?)?reactive|absent|present|nil|none|trace"
)
_NO_RESULT = re.compile(
    r"(?i)unk(?:nown)?|missing|pending|no data|not (?:done|known|available|measured|recorded|tested|applicable)"
)


def number_texts(cells: pl.Series) -> pl.Series:
    """The text of the number in each cell that has a unit or a flag, or of the first in a pair; else null."""
    number = cells.str.extract(_RESULT, 1).fill_null(cells.str.extract(_PAIR, 1))
    return number.set(cells.str.contains(_STAGE).fill_null(False), None)


def second_numbers(words: pl.Series) -> pl.Series:
    """The second number of each pair, and null for any other word."""
    return words.str.extract(_PAIR, 2).cast(pl.Float64, strict=False)


def units(words: pl.Series) -> pl.Series:
    """The unit that each cell states, or null. A percentage is a bare number."""
    unit = words.str.extract(_RESULT, 2).replace("%", None)
    return unit.set(words.str.contains(_STAGE).fill_null(False), None)


def forms(words: Sequence[str | None]) -> list[str]:
    """The form of each word of a store: `PLAIN`, `FIRST`, `SECOND`, `TEXT`, or what may be its unit."""
    found = [PLAIN if word is None else SECOND if word == SECOND_WORD else TEXT for word in words]
    with_digits = [at for at, word in enumerate(words) if word and re.search(r"\d", word)]
    if not with_digits:
        return found
    texts = pl.Series([words[at] for at in with_digits], dtype=pl.String)
    is_plain = number_texts(texts).is_not_null() | texts.str.contains(BOUND_OR_CODE)
    form = (
        pl.when(second_numbers(texts).is_not_null())
        .then(pl.lit(FIRST))
        .when(is_plain)
        .then(pl.lit(units(texts)).fill_null(PLAIN))
        .otherwise(pl.lit(TEXT))
    )
    for at, each in zip(with_digits, pl.select(form).to_series(), strict=True):
        found[at] = each
    return found


def unit_key(unit: str) -> str:
    """One spelling for `mg/dL` and `MG/DL`, and for `µg` and `ug`."""
    return "".join(unit.casefold().split()).replace("\u03bc", "u").replace("mcg", "ug")


def is_unit(form: str) -> bool:
    return form not in (PLAIN, FIRST, SECOND, TEXT)


def form_key(form: str, beside: Collection[str] = ()) -> str:
    """One spelling for the forms that mean the same, given the keys of the variable's other forms.

    >>> form_key("Yrs"), form_key("L"), form_key("L", beside=["ml"])
    ('years', '', 'l')
    """
    if not is_unit(form):
        return form
    key = "/".join(_part_key(part.strip()) for part in re.split("/(?!o$)| per ", form.lower()))
    is_flag = form in ("L", "H", "l", "h") and _ALSO_A_FLAG[key].isdisjoint(beside) and key not in beside
    return PLAIN if is_flag else key


def _part_key(part: str) -> str:
    """One spelling for what stands on one side of a unit's stroke, such as `hr` and `h`, or `x10^9` and `10*9`."""
    spelled = (key for key, pattern in _SPELLINGS.items() if re.fullmatch(pattern, part))
    plain = unit_key(unicodedata.normalize("NFKC", part)).replace(",", ".")
    return next(spelled, re.sub(r"^[x\u00d7](?=10)|(?<=10)e|[*^\[\]]", "", plain))


def has_plus(words: Collection[str]) -> bool:
    """Whether some of a variable's words are `+`, `++` or `2+`, beside which a dash is a result."""
    return any(_PLUS.fullmatch(word) for word in words)


def is_finding(word: str) -> bool:
    """Whether a word among numbers is surely a result, as `NEG` and `Not detected` are."""
    return bool(_FINDING.fullmatch(word) or _PLUS.fullmatch(word))


def is_no_result(word: str) -> bool:
    """Whether a word among numbers only says that there is no value."""
    return word == DASH or bool(_NO_RESULT.fullmatch(word.strip("[]()")))
