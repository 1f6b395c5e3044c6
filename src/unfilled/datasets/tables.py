"""The three tables that a user brings."""

from typing import NamedTuple

import polars as pl


class Tables(NamedTuple):
    events: pl.DataFrame
    static: pl.DataFrame
    labels: pl.DataFrame
