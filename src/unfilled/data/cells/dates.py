"""Dates as people and programs write them: `2024-01-31T08:00Z`, `31.01.2024`, `1/31/2024 8:00 AM`, `31JAN2024`.

Each text shows its own order of fields, except one such as `01/02/2024`, which is called open here.
"""

import polars as pl

from unfilled.errors import InputError, kw

_MONTHS = {
    name: str(number)
    for number, names in enumerate(
        "jan,feb,mar mär mrz,apr,may mai,jun,jul,aug,sep,oct okt,nov,dec dez".split(","), 1
    )
    for name in names.split()
}
_MONTH = rf"(?<m>{'|'.join(_MONTHS)})[a-zä]*\.?"
_DAY = r"(?<d>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?<y>\d{4})"
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +"
_FORMS = {
    rf"^{_YEAR}[-/.](?<m>\d\d?)[-/.]{_DAY}": "fixed",
    rf"^{_YEAR}[-/. ]{_MONTH}[-/. ]{_DAY}": "fixed",
    rf"^{_DAY}[-/. ]*{_MONTH}[-/, ]*{_YEAR}": "fixed",
    rf"^{_MONTH}[-/ ]*{_DAY}[-/, ]+{_YEAR}": "fixed",
    r"^(?<y>(?:19|2[01])\d\d|1753|1899|2999|9999)(?<m>\d\d)(?<d>\d\d)": "fixed",
    rf"^{_DAY}\. ?(?<m>\d\d?)\. ?{_YEAR}": "dotted",
    rf"^{_DAY}[-/](?<m>\d\d?)[-/]{_YEAR}": "open",
}
_FIELDS = (
    r"^(?<kind>[a-z]+)\|(?<y>\d+)\|(?<m>[^|]+)\|(?<d>\d+)\|"
    r"(?:[t_ :,]+(?:at )?(?<hour>\d\d?)(?:[:.](?<minute>[0-5]\d)(?:[:.](?<second>[0-5]\d)(?:[.,:](?<part>\d+))?)?)?"
    r" *(?:(?<half>[ap])\.?m\.?)? *(?<zone>z|utc|gmt|(?:utc|gmt)?(?<sign>[+-])(?<zh>\d\d?):?(?<zm>\d\d)?)?)?$"
)
_ZEROS = r"^(?:0000[-/.]00[-/.]00|00[-/.]00[-/.]0000)"
"""How MySQL and SAP write "no date". It is read as the first day of all, which means the same."""
_OPEN = r"^(?:[A-Za-z]+,? +)?(\d\d?)[-/](\d\d?)[-/]\d{4}"
_SHORT_YEAR = (
    rf"\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d|\d\d?[-/. ]*(?:{'|'.join(_MONTHS)})[a-z]*\.?[-/, ]*\d\d"
)
SHORT_YEAR = rf"(?i)^(?:{_SHORT_YEAR})(?:[T :,].*)?$"
LOOKS_LIKE_ONE = (
    rf"(?i)^(?:[a-z]{{3,9}},? )?(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d{{4}}|{_SHORT_YEAR}(?:\d\d)?"
    rf"|(?:{'|'.join(_MONTHS)})[a-z]*\.? +\d\d?,? \d{{4}})(?:[T :,].*)?$"
)
EXCEL = "excel"
"""As a format: a spreadsheet's serial numbers, which count days from 30 December 1899."""


def orders_shown(text: pl.Series) -> dict[bool | None, str]:
    """An open text whose day must come first (True), one whose month must (False), and one in doubt (None)."""
    text = text.filter(text.str.contains(_OPEN))
    one, other = (text.str.extract(_OPEN, group).cast(pl.Int8) for group in (1, 2))
    kinds = {
        True: (one > 12) & (other <= 12),
        False: (one <= 12) & (other > 12),
        None: (one <= 12) & (other <= 12) & (one != other),
    }
    return {order: text.filter(found)[0] for order, found in kinds.items() if found.any()}


def is_day_first(time_format: str | None) -> bool | None:
    if time_format is None or "%m" not in time_format or "%d" not in time_format:
        return None
    return None if time_format.startswith("%Y") else time_format.index("%d") < time_format.index("%m")


def read(text: pl.Series, *, day_first: bool) -> tuple[pl.Series, pl.Series]:
    """Each text as a date, null where it is none; and whether it names a zone, when the date is in UTC."""
    text = text.str.to_lowercase().str.replace(_WEEKDAY, "").str.replace(_ZEROS, "0001-01-01")
    text = text.str.replace(r"^(\d{8})[t ]?(\d\d)(\d\d)(\d\d)?", "${1} ${2}:${3}:${4}")
    text = text.str.strip_chars_end(":")
    for form, kind in _FORMS.items():
        text = text.str.replace(form, kind + "|${y}|${m}|${d}|")
    fields = text.str.extract_groups(_FIELDS).struct.unnest()
    swapped = (pl.col("kind") == "open") & (not day_first)
    month, day = (pl.when(swapped).then(b).otherwise(a) for a, b in (("m", "d"), ("d", "m")))
    iso = pl.concat_str("y", month.replace(_MONTHS), day, separator="-")
    date = iso.str.to_date("%Y-%m-%d", strict=False)
    names = ("hour", "minute", "second", "zh", "zm")
    hour, minute, second, zone_hours, zone_minutes = (pl.col(n).cast(pl.Int64).fill_null(0) for n in names)
    half = pl.col("half").replace_strict({"a": 0, "p": 12}, default=None)
    valid = pl.when(half.is_null()).then(hour * 3600 + minute * 60 + second <= 86400).otherwise(hour <= 12)
    east = (zone_hours * 60 + zone_minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = ((hour % 12 + half).fill_null(hour) * 60 + minute - east) * 60 + second
    part = pl.col("part").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    moment = date.cast(pl.Datetime("us")) + (seconds * 1_000_000 + part).cast(pl.Duration("us"))
    return fields.select(pl.when(valid).then(moment)).to_series(), fields["zone"].is_not_null()


def read_as(text: pl.Series, time_format: str) -> tuple[pl.Series, pl.Series]:
    """`read`, by a format that the user gave."""
    if time_format == EXCEL:
        days = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        seconds = ((days - 25569) * 86400).round().set((days.abs() > 3e6).fill_null(False), None)
        return (seconds * 1e6).cast(pl.Int64, strict=False).cast(pl.Datetime("us")), text.is_null() & False
    if "%Z" in time_format:
        raise InputError(
            f"A zone's name (%Z) is ambiguous. Use offsets such as +01:00, with %z in {kw.time_format}."
        )
    try:
        # Python's %f has no dot of its own.
        stated = text.str.to_datetime(time_format.replace(".%f", "%.f"), time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{kw.time_format(time_format)} is not valid: {cause}") from None
    stated = stated.set((stated.dt.year() < 1000).fill_null(False), None)  # %Y would take 99 as the year 99.
    has_zone = getattr(stated.dtype, "time_zone", None) is not None
    return stated.dt.replace_time_zone(None), stated.is_not_null() & has_zone


def plain_iso(text: pl.Series) -> pl.Series | None:
    """The usual column of ISO dates, all of one width and without a zone, at a tenth of the cost of `read`."""
    widths = text.str.len_bytes()
    if widths.min() != widths.max() or widths.max() not in (10, 16, 19, 23, 26):
        return None
    first = text[text.is_not_null().arg_max() or 0]
    rest = {10: "", 16: "%H:%M", 19: "%H:%M:%S"}.get(len(first), "%H:%M:%S%.f")
    if first[4] != "-" or first[10:11] not in ("", " ", "T"):
        return None
    dates = text.str.to_datetime(f"%Y-%m-%d{first[10:11]}{rest}", time_unit="us", strict=False, cache=False)
    return dates if dates.null_count() == text.null_count() else None
