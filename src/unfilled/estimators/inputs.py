"""From whatever is passed as `X` to a cohort."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from unfilled.data.cells.frames import index_keys, is_frame, table_of
from unfilled.data.cells.roles import Roles
from unfilled.data.cohort import from_table, selection
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.samples import CohortData
from unfilled.data.readers.keywords import names
from unfilled.errors import InputError, warn
from unfilled.features.variable_types import RARE
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window


@dataclass(frozen=True)
class Layout:
    """The form that `X` had at fit, which later data is matched with."""

    roles: Roles
    columns: tuple[str, ...] = ()
    """The inputs of a frame or array, in the user's order."""
    named: bool = True
    """False for an array, whose columns are known by position."""
    n_steps: int | None = None
    """The length of a 3-D array."""

    @classmethod
    def fit(
        cls, X: Any, *, outcomes: tuple[str, ...] = (), group: str | None = None
    ) -> tuple["Layout", CohortData]:
        """The layout of `X`, and its cohort. `outcomes` and `group` name columns of a frame that are no inputs."""
        if isinstance(X, Cohort | CohortData):
            return cls(data_of(X).roles), _not_empty(data_of(X))
        roles = Roles(outcomes=outcomes, group=group)
        if is_frame(X):
            table = table_of(X, "X")
            selection.check_known(
                {"y": roles.outcomes, "groups": () if group is None else [group]}, table.columns
            )
            cohort = _announced(from_table.table_cohort(table, roles, index=index_keys(X)))
            return cls(cohort.roles, tuple(n for n in table.columns if n not in (*outcomes, group))), cohort
        array = _array(X)
        if outcomes or group is not None:
            raise InputError(
                "X is an array, which has no column names. Pass y, groups and weights as arrays too."
            )
        n_steps = array.shape[1] if array.ndim == 3 else None
        layout = cls(roles, tuple(from_table.array_names(array.shape[-1])), named=False, n_steps=n_steps)
        return layout, layout.cohort(array, "")

    def cohort(self, X: Any, owner: str, outcomes: tuple[str, ...] = ()) -> CohortData:
        """The cohort of later data. Frames are matched by column name, and arrays by position."""
        if isinstance(X, Cohort | CohortData):
            return _not_empty(data_of(X))
        roles = replace(self.roles, outcomes=(*self.roles.outcomes, *outcomes))
        if is_frame(X):
            table = table_of(X, "X")
            if self.named:
                table = table.spelled_like([*self.columns, *roles.columns, *outcomes])
            else:
                others = [name for name in table.columns if name not in outcomes]
                self._check_width(len(others), owner)
                table = table.renamed(dict(zip(others, self.columns, strict=True)))
            return _announced(from_table.table_cohort(table, roles, index=index_keys(X)))
        array = _array(X)
        if not self.columns:
            raise InputError("The model was fitted on a cohort, so it needs names. Pass a cohort or a frame.")
        self._check_width(array.shape[-1], owner)
        if array.ndim == 3:
            if self.n_steps is not None and array.shape[1] > self.n_steps:
                warn(f"X has {array.shape[1]:,} steps, and the model sees only the first {self.n_steps:,}.")
            return _announced(from_table.steps_cohort(array[:, : self.n_steps]))
        return _announced(
            from_table.table_cohort(from_table.array_table(array, list(self.columns)), roles, has_names=False)
        )

    def for_update(self, X: Any, cohort: CohortData, outcomes: tuple[str, ...]) -> "Layout":
        """The layout of a model that goes on to learn from `X`, which gave `cohort`: with its roles and new columns."""
        roles = replace(cohort.roles, outcomes=tuple(dict.fromkeys([*cohort.roles.outcomes, *outcomes])))
        new = cohort.store.variables if self.columns and self.named and is_frame(X) else ()
        return replace(self, roles=roles, columns=tuple(dict.fromkeys([*self.columns, *new])))

    def sees_whole_records(self, window: Window, length: Any) -> bool:
        """Whether a window, for which the user gave `length`, has no set end, so it is neither outlasted nor open."""
        return self.n_steps is not None or (not window.backward and length in (None, "all"))

    def _check_width(self, width: int, owner: str) -> None:
        if width != len(self.columns):
            raise InputError(
                f"X has {width} features, but {owner} is expecting {len(self.columns)} features as input. "
                "Pass the same columns as at fit, with NaN for what is missing."
            )

    def keeping_units_of(self, vocabulary: Vocabulary) -> "Layout":
        """The layout without the codes and units of variables that a model lacks, which may be too rare to store."""
        roles = self.roles
        known = vocabulary.kinds
        name_of = {row.code: row.name for row in roles.codes}
        units = []
        for code, unit in roles.units:
            name = name_of.get(code, code)
            if name in known or f"{name} [{unit}]" in known:
                units.append((code, unit))
        # A code that had several units stays apart by unit, though only one of them was common.
        n_before, n_after = (Counter(code for code, _ in each) for each in (roles.units, units))
        units += [(code, RARE) for code in n_after if n_after[code] < n_before[code]]
        return replace(self, roles=replace(roles, units=tuple(units)))

    def facts(self) -> dict[str, Any]:
        """The state, as the key of a kept fit has it. What format 1 lacked is left out, as it shows in the data."""
        state = self.state()
        for name in ("copies", "literal", "has_undated"):
            del state["roles"][name]
        state["roles"]["upcoming"] = [rule[:4] for rule in self.roles.upcoming]
        return state

    def state(self) -> dict[str, Any]:
        return vars(self) | {"roles": self.roles.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Layout":
        return cls(
            Roles.from_state(state["roles"]), tuple(state["columns"]), state["named"], state["n_steps"]
        )


def allowed_words(allow: Any) -> tuple[str, ...]:
    """The words of an `allow=`, which may be one, several or `None`."""
    return () if allow is None else names(allow)


def _array(X: Any) -> np.ndarray:
    if isinstance(X, str) or hasattr(X, "__fspath__"):
        raise InputError("X is a path. Read the file first, with read_table or read_events.")
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    if issparse(X):
        raise InputError(
            "X is a sparse matrix, whose zeros could be values or gaps. Pass an array with NaN for gaps."
        )
    try:
        array = check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True, input_name="X")
    except ValueError as error:
        raise InputError(str(error)) from None
    if array.ndim > 3 or not array.size:
        raise InputError(
            f"X has shape {array.shape}. Pass (samples, variables) or (samples, steps, variables)."
        )
    return array


def _not_empty(cohort: CohortData) -> CohortData:
    if not len(cohort):
        raise InputError("X has no samples. Pass at least one.")
    return cohort


def _announced(cohort: CohortData) -> CohortData:
    """The cohort, after a warning of what was changed or set aside in it, since the user never holds it."""
    if cohort.notes.quiet:
        warn(" ".join(cohort.notes.quiet))
    return _not_empty(cohort)
