"""From the codes of MEDS to the names of variables: births and deaths by their prefix, and codes with modifiers."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from unfilled.data.cells.roles import Roles
from unfilled.data.cells.table import Table
from unfilled.data.readers import keywords
from unfilled.data.readers.births import MEDS_BIRTH
from unfilled.data.readers.code_table import read_codes
from unfilled.errors import InputError, counted, listed, quoted

MEDS_DEATH = "MEDS_DEATH"
_CODE = "code"
_JOINT = "//"
"""Between the parts of a code. A model remembers its modifiers as the name of a role's column: `code//unit`."""
_NAMING = ("variable", "unit", "birth", "outcomes", "include", "exclude", "missing")


def as_variables(
    shards: list[Table], modifiers: Sequence[str], given: dict[str, Any]
) -> tuple[list[Table], dict[str, Any]]:
    """The shards with a column that names each row's variable, and the keywords with which to read them.

    Args:
        modifiers: The `code_modifier_columns` of the data set. A model in `like=` has its own, or none.
        given: The user's keywords.
    """
    fitted, vocabulary, _ = keywords.remembered(given.get("like"))
    roles = keywords.roles_from(fitted, **{name: given.get(name) for name in _NAMING})
    if "codes" in given:
        roles = replace(roles, codes=read_codes(given["codes"], keywords.spelling_from(fitted, given)))
    if not all(shard.column(_CODE).dtype == pl.String for shard in shards):
        return shards, given
    named = {*roles.named, *(row[0] for row in roles.codes)}
    own = {*named, *vocabulary.sources}
    # A model that has a longer form of birth as an event was trained without the age that it gives.
    if not any(name.startswith(MEDS_BIRTH + _JOINT) for name in own):
        shards = _shortened(shards, MEDS_BIRTH, ())
    if MEDS_DEATH in named:
        shards = _shortened(shards, MEDS_DEATH, own)
    if "like" not in given and roles.variable is None:
        present = [name for name in modifiers if any(name in shard.columns for shard in shards)]
        roles = _with_modifiers(roles, [name for name in present if name != roles.unit])
        given = {"variable": roles.variable or _CODE, "unit": roles.unit} | given
    if _JOINT in (roles.unit or ""):
        shards = _with_joined(shards, str(roles.unit), named, ())
    if (roles.variable or "").startswith(_CODE + _JOINT):
        return _modified(shards, roles, given)
    return shards, given


def _shortened(shards: list[Table], prefix: str, kept: Collection[str]) -> list[Table]:
    """With `prefix` in place of each longer form of it. A form among `kept` also stays under its own name."""
    found = []
    for shard in shards:
        is_longer = shard.frame[_CODE].str.starts_with(prefix + _JOINT).fill_null(False)
        if not is_longer.any():
            found.append(shard)
            continue
        # A value, such as a cause of death, belongs to the longer form. The prefix only says that it happened.
        bare = shard.frame.with_columns(
            pl.when(is_longer).then(pl.lit(prefix)).otherwise(_CODE).alias(_CODE),
            pl.when(~is_longer).then(pl.col("numeric_value", "text_value")).name.keep(),
        )
        again = is_longer & shard.frame[_CODE].is_in(list(kept))
        lines = pl.Series(shard.line_numbers)
        both = replace(
            shard,
            frame=pl.concat([bare, shard.frame.filter(again)]),
            lines=pl.concat([lines, lines.filter(again)]).to_numpy(),
        )
        count = counted(int(is_longer.sum()), "row")
        found.append(both.noting(f"{shard.name}: {prefix}{_JOINT}... counts as {prefix} ({count})."))
    return found


def _with_modifiers(roles: Roles, modifiers: list[str]) -> Roles:
    """The roles that keep codes apart by `modifiers`. A `codes=` table knows a modifier as the code's unit."""
    if not modifiers:
        return roles
    if roles.codes:
        return replace(roles, unit=roles.unit or _JOINT.join(modifiers))
    return replace(roles, variable=_JOINT.join([_CODE, *modifiers]))


def _modified(shards: list[Table], roles: Roles, given: dict[str, Any]) -> tuple[list[Table], dict[str, Any]]:
    """The shards with their modified codes, and the keywords in which a bare code stands for all its forms."""
    variable = str(roles.variable)
    whole = {MEDS_BIRTH, MEDS_DEATH, *roles.outcomes, *roles.exclude, *roles.columns_of(roles.birth)}
    _check_outcomes(shards, roles)
    shards = _with_joined(shards, variable, {*roles.named, _CODE}, whole)
    forms = defaultdict(set)
    if "include" in given or "missing" in given:
        for shard in shards:
            for code, name in shard.frame.select(_CODE, variable).unique().iter_rows():
                forms[code].add(name)
    if "include" in given:
        given = given | {
            "include": [name for code in roles.include or () for name in sorted(forms[code]) or [code]]
        }
    if "missing" in given and any(code is not None for code, _ in roles.missing):
        missing = defaultdict(list)
        for code, value in roles.missing:
            for name in sorted(forms[code]) or [code]:
                missing[name].append(value)
        given = given | {"missing": dict(missing)}
    note = f"Codes are kept apart by their modifiers, {listed(variable.split(_JOINT)[1:])}."
    shards = [replace(shard, frame=shard.frame.drop(_CODE)) for shard in shards]
    return [shards[0].noting(note), *shards[1:]], given


def _joined(shard: Table, name: str) -> pl.Expr:
    """The columns that `name` lists, as one text. Empty modifiers at the end leave no trace."""
    parts = [
        pl.col(column).cast(pl.String).fill_null("") if column in shard.columns else pl.lit("")
        for column in name.split(_JOINT)
    ]
    return pl.concat_str(parts, separator=_JOINT).str.replace(f"(?:{_JOINT})+$", "")


def _with_joined(
    shards: list[Table], name: str, used: Collection[str], whole: Collection[str]
) -> list[Table]:
    """With the column `name` in place of its parts, other than those `used`. The codes in `whole` stay as they are."""
    parts = name.split(_JOINT)
    if absent := [part for part in parts if not any(part in shard.columns for shard in shards)]:
        raise InputError(
            f"The model tells codes apart by {quoted(absent[0])}, but {shards[0].name} has no such column. Add it."
        )
    unused = [part for part in parts if part not in used]
    is_whole = pl.col(_CODE).is_in(list(whole))
    found = []
    for shard in shards:
        column = pl.when(is_whole).then(_CODE).otherwise(_joined(shard, name)).alias(name)
        found.append(replace(shard, frame=shard.frame.with_columns(column).drop(unused, strict=False)))
    return found


def _check_outcomes(shards: list[Table], roles: Roles) -> None:
    """Refuse a code as an outcome if its numbers come with several modifiers, such as two units."""
    for code in roles.outcomes:
        is_result = (pl.col(_CODE) == code) & pl.col("numeric_value").is_not_null()
        forms = {
            form
            for shard in shards
            for form in shard.frame.filter(is_result)
            .select(_joined(shard, str(roles.variable)))
            .to_series()
            .unique()
        }
        if len(forms) > 1:
            raise InputError(
                f"Outcome {quoted(code)} comes as {listed(sorted(forms))}. Name one of these in outcomes=, or pass "
                'variable="code" if the modifiers do not change what its numbers mean.'
            )
