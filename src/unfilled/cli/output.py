"""What commands write."""

import re
import sys
from pathlib import Path
from typing import Any

from unfilled.errors import InputError

_KEYWORD = re.compile(r'"[^"]*"|(?<![\w-])([a-z]+(?:_[a-z]+)*)=(?:\[("[^"]*")\])?(?=(["\d])?)')


def as_flags(message: str) -> str:
    """A message of the library, with its keywords written as flags. Quoted text is the user's, and stays.

    >>> as_flags('"a=b" is bad. Pass time_format=, or window="all".')
    '"a=b" is bad. Pass --time-format, or --window "all".'
    """

    def flag(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        return "--" + match[1].replace("_", "-") + (f" {match[2]}" if match[2] else " " if match[3] else "")

    return _KEYWORD.sub(flag, message)


def say(message: str) -> None:
    print(as_flags(message), file=sys.stderr)


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    from unfilled.io.atomic import check_writable

    if path is not None:
        target = check_writable(path)
        if target.is_file() and any(
            source and source.exists() and target.samefile(source) for source in inputs
        ):
            raise InputError(f"{path} is also an input, and would be overwritten. Give --out another name.")


def emit(frame: Any, out: Path | None) -> None:
    """Write a table to `out`, or as CSV to stdout."""
    from unfilled.io.writing import csv_text, write_frame

    if out is None:
        sys.stdout.write(csv_text(frame))
    else:
        write_frame(frame, out)
        say(f"Wrote {out}.")


def sample_columns(cohort: Any) -> Any:
    """A frame that says which sample each row is: its id or row number, and its prediction time if any."""
    import polars as pl

    roles, has_ids = cohort._samples.roles, cohort._samples.has_ids
    columns = [pl.Series(roles.id if has_ids else "row", cohort.ids)]
    if (times := cohort.prediction_times) is not None:
        column, clock = pl.Series("prediction_time", times), cohort._store.clock
        if clock.kind == "duration":
            minutes, seconds = (column.dt.total_minutes().abs(), column.dt.total_seconds().abs() % 60)
            sign = pl.when(column.dt.total_seconds() < 0).then(pl.lit("-")).otherwise(pl.lit(""))
            parts = [part.cast(pl.String).str.zfill(2) for part in (minutes // 60, minutes % 60, seconds)]
            column = pl.select(prediction_time=pl.format("{}{}:{}:{}", sign, *parts)).to_series()
        columns.append(column.dt.replace_time_zone("UTC") if clock.kind == "zoned date" else column)
    return pl.DataFrame(columns)


def with_results(samples: Any, results: dict[str, Any]) -> Any:
    import polars as pl

    if taken := [name for name in samples.columns if name in results]:
        raise InputError(f'The id column is named "{taken[0]}", as one of the results is. Rename it.')
    return samples.with_columns(pl.Series(name, values) for name, values in results.items())
