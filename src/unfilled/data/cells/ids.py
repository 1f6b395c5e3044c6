"""Ids and groups: one spelling for matching across tables, and the user's type for showing."""

import numpy as np
import polars as pl

from unfilled.data.cells import cells
from unfilled.data.cells.table import Table
from unfilled.errors import InputError, kw, quoted


def keys_of(table: Table, name: str, role: str, *, needed: bool = True) -> tuple[pl.Series, np.ndarray]:
    """The distinct values of a column as text, and which of them each row holds: -1 if none is `needed`."""
    column = table.column(name, role)
    if column.dtype == pl.Binary:
        column = column.bin.encode("hex")
    if column.dtype.is_nested():
        raise InputError(f"{table.name}: column {quoted(name)} holds lists, so it cannot be the {role}.")
    distinct, which = cells.distinct(column)
    text = _as_keys(distinct, role, table.exact_codes)
    keys = pl.Series(name, sorted({*text.to_list()} - {None}), pl.String)
    which = cells.positions(text, keys)[which]
    if needed and len(empty := np.flatnonzero(which < 0)):
        raise InputError(
            f"{table.where(empty[0])}: column {quoted(name)} is empty ({len(empty):,} in all), but every row "
            f"needs its {role}. Fill it in, or pass {kw.on_error('drop')} to leave such rows out."
        )
    return keys, which


def _as_keys(values: pl.Series, role: str, exact_codes: bool) -> pl.Series:
    if values.dtype.is_integer():
        return cells.as_names(values)
    if role in ("variable", "unit") and values.dtype == pl.String:
        # A code such as 250.0 must keep its spelling whatever other codes the file has.
        text = values if exact_codes else cells.tidied(values)
    else:
        text = cells.as_names(values)
    # "NA" is sodium, as a variable's name.
    return text.replace("", None) if role == "variable" else cells.stripped(text)


def _all_digits(keys: pl.Series) -> bool:
    return bool(keys.str.contains(r"^[0-9]+$").all())


def in_order(keys: pl.Series) -> pl.Series:
    """The keys sorted, as numbers when all are digits."""
    keys = keys.sort()
    if len(keys) < 2 or not _all_digits(keys):
        return keys
    return keys.gather(keys.str.zfill(int(keys.str.len_bytes().to_numpy().max(initial=0))).arg_sort())


def respelled(keys: pl.Series, like: pl.Series) -> pl.Series:
    """`keys` in the spelling of `like`, where one side has lost its leading zeros and nothing is in doubt."""
    if keys.equals(like) or not (_all_digits(keys) and _all_digits(like)):
        return keys
    bare = keys.str.strip_chars_start("0")
    bare_like = like.str.strip_chars_start("0")
    padded, padded_like = (side.str.contains(r"^0\d").any() for side in (keys, like))
    if padded == padded_like or bare.is_duplicated().any() or bare_like.is_duplicated().any():
        return keys
    return bare.replace_strict(bare_like, like, default=None).fill_null(keys)


def shown(keys: pl.Series, dtype: pl.DataType) -> np.ndarray:
    """Keys in the type `dtype` that their column had. Text becomes integers where nothing is lost."""
    numbers = keys.cast(dtype if dtype.is_numeric() else pl.Int64, strict=False)
    return (numbers if cells.as_names(numbers).equals(keys) else keys).to_numpy()


def is_serial(values: np.ndarray) -> bool:
    """Whether these are whole numbers that never repeat, although measurements so close together would.

    >>> is_serial(np.arange(100.0) * 7), is_serial(np.arange(100.0) ** 2)
    (True, False)
    """
    if len(values) < 30 or (values % 1).any() or np.abs(values).max() > 2**53:
        return False
    steps = np.diff(np.sort(values)).astype(np.int64)
    if not steps.all():
        return False
    n_possible = steps.sum() / np.gcd.reduce(steps) + 1
    return bool(len(values) ** 2 / (2 * n_possible) > 14)  # The number of repeats to expect.


def check_whole_subjects(names: np.ndarray, groups: np.ndarray, named: str) -> None:
    """Refuse groups that divide the samples of one id."""
    pairs = pl.DataFrame({"id": names, "group": groups}).unique(maintain_order=True)["id"]
    if len(torn := pairs.filter(pairs.is_duplicated())):
        raise InputError(
            f"The samples of subject {quoted(torn[0])} are in several groups of {named}, so a split "
            "could tear them apart. Choose groups that hold whole subjects."
        )
