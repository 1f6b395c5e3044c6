"""Tokens and rows with their gaps filled, for the papers' baselines and ablations. Nothing else imputes."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.impute import KNNImputer

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, kw
from unfilled.features.rows import RowMaker, Rows
from unfilled.features.scaling import Scaling
from unfilled.features.sequences.bins import Bins
from unfilled.features.sequences.tokens import Tokenizer, Tokens
from unfilled.features.summaries import Summaries
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window

MAX_GRID = 100_000
"""The most bins times columns in one sample."""


@dataclass(frozen=True, eq=False)
class Filler:
    """A tokenizer, and the token that stands for each variable in a gap."""

    tokenizer: Tokenizer
    row: np.ndarray
    value: np.ndarray
    light: ClassVar[bool] = False

    @classmethod
    def fit(cls, tokenizer: Tokenizer, tokens: Tokens) -> Self:
        row = tokenizer.first_rows[:-1].copy()
        value = np.zeros(tokenizer.n_variables, dtype=np.float32)
        is_category = np.append(tokenizer.vocabulary.n_levels > 0, False)
        for variable, where in ragged.by_key(tokenizer.variable_of_row[tokens.row]):
            value[variable] = tokens.value[where].mean(dtype=np.float64)
            if is_category[variable]:
                # A level is told by its row or by its value, and the other is constant.
                level = tokens.row[where] + tokens.value[where].astype(np.int64)
                mode = where[np.argmax(level == np.bincount(level).argmax())]
                row[variable] = tokens.row[mode]
                value[variable] = tokens.value[mode]
        return cls(tokenizer, row, value)

    def state(self) -> dict[str, Any]:
        return self.tokenizer.state() | {"fill_row": self.row, "fill_value": self.value}

    @classmethod
    def from_state(cls, state: dict[str, Any], window: Window, vocabulary: Vocabulary) -> Self:
        tokenizer = Tokenizer.from_state(state, window, vocabulary)
        if not np.array_equal(tokenizer.variable_of_row[state["fill_row"]], np.arange(tokenizer.n_variables)):
            raise ValueError("its fill values do not match the variables")
        return cls(tokenizer, state["fill_row"], state["fill_value"].reshape(tokenizer.n_variables))

    def transform(self, cohort: CohortData) -> "Filled":
        return Filled(self, self.tokenizer.transform(cohort))

    def filled(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Tokens, with one more for each empty cell of a category. A number's mean is 0, which is no token."""
        tokenizer = self.tokenizer
        categories = np.flatnonzero(self.tokenizer.vocabulary.n_levels)
        n_samples = len(batch["lengths"])
        variable = tokenizer.variable_of_row[batch["row"]]
        sample = np.arange(n_samples).repeat(batch["lengths"])
        own = np.isin(variable, categories)
        empty = np.ones((n_samples, tokenizer.bins.count, len(categories)), dtype=bool)
        empty[sample[own], batch["bin"][own], np.searchsorted(categories, variable[own])] = False
        more, bin, which = np.nonzero(empty)
        added = {"bin": bin, "row": self.row[categories[which]], "value": self.value[categories[which]]}
        order = np.argsort(np.concatenate([sample, more]), kind="stable")
        tokens = {name: np.concatenate([batch[name], part])[order] for name, part in added.items()}
        return tokens | {"lengths": batch["lengths"] + empty.sum(axis=(1, 2))}


class GridMaker(Filler):
    """Gives each sample as a grid of bins by columns. A column is a number, a level, or the entry count."""

    def __init__(self, tokenizer: Tokenizer, row: np.ndarray, value: np.ndarray) -> None:
        super().__init__(tokenizer, row, value)
        if self.n_bins * self.n_columns > MAX_GRID:
            raise InputError(
                f"This model fills a grid of {self.n_bins:,} bins by {self.n_columns:,} variables and levels, and the "
                f'limit is {MAX_GRID:,} cells. Use a longer step, fewer variables, or a model such as "setgru".'
            )

    @property
    def n_bins(self) -> int:
        return self.tokenizer.bins.count

    @property
    def n_columns(self) -> int:
        return int(self.tokenizer.first_rows[-1])

    def filled(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """`value` and `observed`, each (samples, bins, columns)."""
        n_samples = len(batch["lengths"])
        variable = self.tokenizer.variable_of_row
        sample = np.arange(n_samples).repeat(batch["lengths"])
        fill = np.zeros(self.n_columns, np.float32)
        fill[self.row] = self.value
        observed = np.zeros((n_samples, self.n_bins, self.tokenizer.n_variables), np.float32)
        observed[sample, batch["bin"], variable[batch["row"]]] = 1
        observed = observed.take(variable, axis=2)
        value = (1 - observed) * fill
        value[sample, batch["bin"], batch["row"]] = batch["value"]
        return {"value": value, "observed": observed}


@dataclass(frozen=True, eq=False)
class Filled:
    """Gaps are filled a batch at a time, so memory follows the observed cells, and hidden ones are filled too."""

    filler: Filler
    tokens: Tokens

    def __len__(self) -> int:
        return len(self.tokens)

    def batch(
        self, samples: np.ndarray, hide: float = 0.0, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        return self.filler.filled(self.tokens.batch(samples, hide, rng))


def fit_grid(cohort: CohortData, view: View, step: Any, scaling: str) -> tuple[GridMaker, Filled]:
    """A `GridMaker` fitted on `cohort`, and that cohort's grids."""
    bins = Bins.fit(cohort, view.window, view.vocabulary, step)
    tokenizer, tokens = Tokenizer.fit_transform(
        cohort, bins, view.vocabulary, scaling=scaling, mode=True, by_level=True
    )
    maker = GridMaker.fit(tokenizer, tokens)
    return maker, Filled(maker, tokens)


@dataclass(frozen=True, eq=False)
class Imputer:
    """A `RowMaker` whose rows are filled after scaling."""

    maker: RowMaker
    fill: np.ndarray
    """Each feature's constant. NaN leaves a category with no level, which is a one-hot vector of zeros."""
    neighbours: KNNImputer | None = None
    light: ClassVar[bool] = True

    @classmethod
    def fit(cls, maker: RowMaker, rows: Rows, method: str, n_neighbours: int) -> "Imputer":
        """`"zero"` is the 0 of a scale from 0 to 1, so the least value; `"mean"` is the mode of a category."""
        fill = np.full(rows.table.shape[1], np.nan, dtype=np.float32)
        for index, column in enumerate(rows.table.T):
            if not len(values := column[~np.isnan(column)]):
                continue
            if not maker.summaries.n_levels[index]:
                fill[index] = values.min() if method == "zero" else values.mean()
            elif method != "zero":
                fill[index] = np.bincount(values.astype(int)).argmax()
        neighbours = None
        if method == "knn":
            neighbours = KNNImputer(n_neighbors=n_neighbours, keep_empty_features=True)
            neighbours.fit(_one_hot(rows.table, maker.summaries.n_levels))
        return cls(maker, fill, neighbours)

    @property
    def summaries(self) -> Summaries:
        return self.maker.summaries

    @property
    def scaling(self) -> Scaling:
        return self.maker.scaling

    def transform(self, cohort: CohortData) -> Rows:
        return self.filled(self.maker.transform(cohort))

    def filled(self, rows: Rows) -> Rows:
        if self.neighbours is None:
            return Rows(np.where(np.isnan(rows.table), self.fill, rows.table))
        n_levels = self.summaries.n_levels
        slots = self.neighbours.transform(_one_hot(rows.table, n_levels))
        parts = np.split(slots, ragged.offsets_of(np.maximum(n_levels, 1))[1:-1], axis=1)
        columns = [part.argmax(axis=1) if n else part[:, 0] for part, n in zip(parts, n_levels, strict=True)]
        return Rows(np.stack(columns, axis=1).astype(np.float32))

    def state(self) -> dict[str, Any]:
        if self.neighbours is not None:
            raise InputError(
                "A model that imputes by k-NN needs its training rows, and a model file holds none. "
                f'Fit it with {kw.impute("mean")}, or use the model "anynet".'
            )
        return self.maker.state() | {"fill": [None if np.isnan(x) else x for x in self.fill.tolist()]}

    @classmethod
    def from_state(cls, state: dict[str, Any], maker: RowMaker) -> "Imputer":
        return cls(maker, np.array(state["fill"], dtype=np.float32).reshape(len(maker.summaries.features)))


def _one_hot(table: np.ndarray, n_levels: np.ndarray) -> np.ndarray:
    columns = (column[:, None].astype(np.float64) for column in table.T)
    pairs = zip(columns, n_levels, strict=True)
    return np.hstack([np.where(np.isnan(c), np.nan, c == np.arange(n)) if n else c for c, n in pairs])
