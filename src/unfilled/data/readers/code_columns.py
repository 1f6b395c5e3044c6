"""One code in two columns of `variable=[...]`: one thing under two headings, or two things."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import combinations

from unfilled.data.cells.notes import Notes
from unfilled.data.cells.roles import Roles
from unfilled.errors import Suspicion, counted, listed, quoted

COLUMN = "<which column names the variable>"
"""The position among the columns of `variable=` of the one that is filled in each row."""

_KINDS = {
    "diagnosis": r"diag|\bdx|dx\b|condition|problem|disease",
    "procedure": r"proc|\bpx|\bcpt|hcpcs|opcs|operation|surgery",
    "drug": r"drug|\bmeds?\b|medic|\brx|prescri|\bndc|\batc",
    "test": r"test|\blab(?!el)|analyte|item|variable|param|measure|component|observ|vital|loinc|assay",
}
_GENERAL = r"code|name|label|description|desc|concept|source|type|text|\bcd\b|id\b|(?<!icd)(?<!\d)\d+|\s"
_CODE = re.compile(r"[A-Za-z]?\d[\dA-Za-z.\-]*")


def qualified(code: str, column: str) -> str:
    return f"{code} ({column})"


def told_apart(
    found: Sequence[tuple[str, str]], roles: Roles, fitted: Collection[str], notes: Notes
) -> list[str]:
    """The name of each (code, column): the code, followed by its column where another column means another thing.

    A name that a model or a keyword has is kept, so a batch with only one of the columns is named as in training.
    """
    keywords = {*roles.named, *(row[0] for row in roles.codes)}
    known = {name.partition(" [")[0] for name in fitted}
    columns = defaultdict(set)
    for code, column in found:
        columns[code].add(column)
    shared = {
        code for code, own in columns.items() if any(_differ(code, *pair) for pair in combinations(own, 2))
    }
    asked = {
        code
        for code, column in found
        if qualified(code, column) in keywords or qualified(code, column) in known
    }
    taken = known | {*roles.outcomes, *(row[0] for row in roles.codes)}
    doubtful = sorted((shared - asked) & taken)
    for code in doubtful[:1]:
        both = sorted(columns[code])
        way_out = (
            "The model knows it from only one of them: remove the other's rows, or fit again with both"
            if code in known
            else f"Say which is meant, as {' or '.join(quoted(qualified(code, column)) for column in both)}"
        )
        message = f"The code {quoted(code)} is in two columns of variable=, {listed(both)}. {way_out}."
        notes.suspicions.append(Suspicion(both[-1], message))
    apart = shared.union(asked).difference(doubtful)
    if both := sorted(shared & apart):
        examples = (qualified(both[0], column) for column in sorted(columns[both[0]]))
        notes.append(
            f"{counted(len(both), 'code')} in two columns of variable=, kept apart, such as {listed(examples)}. "
            "If the columns mean the same, give them one name."
        )
    return [qualified(code, column) if code in apart else code for code, column in found]


def _differ(code: str, one: str, other: str) -> bool:
    """Whether a code means different things in columns of these names. A word, unlike a number, seldom does."""
    kinds = {_kind(one), _kind(other)}
    if len(kinds) == 1 or kinds == {"test", ""}:
        return False
    return kinds <= set(_KINDS) or _CODE.fullmatch(code) is not None


def _kind(column: str) -> str:
    """What a column names: one of `_KINDS`, or else its name without the words that any such column has."""
    words = re.sub(r"[\W_]+", " ", column.lower())
    return next(
        (kind for kind, form in _KINDS.items() if re.search(form, words)), re.sub(_GENERAL, "", words)
    )
