"""Rare codes count in families, so that a history of thousands of codes needs only a few hundred variables."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from unfilled.data.cells.glossary import FAMILY, Glossary

_FEW_CODES = 100
_MOST_VARIABLES = 300
_COMMON_SHARE, _COMMON = 0.02, 50
"""Among many codes, one stays apart if this share of the groups has it, or this many."""
_CATEGORY = 3
"""The characters of a category of the ICD."""
_CROWDED = 0.05
"""A family with more than this share of all codes may be divided by the next character."""
_PART = re.compile(r"[^\W_]+")


def rolled_up(groups: Mapping[str, np.ndarray], glossary: Glossary, fewest: int) -> dict[str, str]:
    """The family of each code that is to count in one.

    Going up from the narrowest, a family is made as soon as enough groups have those of its codes that are left.
    "Enough" rises until few enough variables result.

    Args:
        groups: For each code, the distinct groups that have it.
        glossary: The codes' ancestors, if they are known.
        fewest: The fewest groups that a variable may have.

    >>> have = {"I21.0": [1, 2], "I21.4": [3], "I50": [1, 2, 3], "K35": [4]}
    >>> rolled_up({code: np.array(each) for code, each in have.items()}, Glossary(), 3)
    {'I21.0': 'I21.*', 'I21.4': 'I21.*'}
    """
    n_groups = max((int(each.max()) + 1 for each in groups.values()), default=0)
    enough = fewest if len(groups) <= _FEW_CODES else max(fewest, min(_COMMON_SHARE * n_groups, _COMMON))
    members = _members(list(groups), glossary)
    while True:
        left = {code for code, each in groups.items() if len(each) < enough}
        families = dict[str, str]()
        n_variables = len(groups) - len(left)
        for family, codes in members.items():
            own = [code for code in codes if code in left]
            sizes = sum(len(groups[code]) for code in own)
            if sizes >= enough and len(np.unique(np.concatenate([groups[code] for code in own]))) >= enough:
                families |= dict.fromkeys(own, family)
                left.difference_update(own)
                n_variables += 1
        if n_variables <= _MOST_VARIABLES or enough > n_groups / 3:
            return families
        enough *= 1.3


def _members(codes: list[str], glossary: Glossary) -> dict[str, list[str]]:
    """The codes in each family that makes sense, from the narrowest family on."""
    n_under = Counter(code[:length] for code in codes for length in range(len(code) + 1))
    members = defaultdict(list)
    depth = dict[str, int]()
    for code in codes:
        lengths = set()
        for part in _PART.finditer(code):
            lengths.add(part.start())
            if glossary.ancestors is None and re.search(r"\d", part[0]):
                is_first = not code[: part.start()].endswith(".")
                lengths |= {
                    at
                    for at in range(part.start() + 1, part.end() + 1)
                    if (is_first and at - part.start() <= _CATEGORY)
                    or n_under[code[: at - 1]] > max(_CROWDED * len(codes), _FEW_CODES)
                }
        for at, family in enumerate(glossary.families_of(code)):
            if family.endswith(FAMILY) or len(family) - 1 in lengths:
                members[family].append(code)
                depth[family] = max(depth.get(family, 0), at)
    return dict(sorted(members.items(), key=lambda item: (len(item[1]), depth[item[0]], item[0])))
