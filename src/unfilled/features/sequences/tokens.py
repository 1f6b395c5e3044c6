"""Binned, scaled cells as tokens. Memory follows the observed cells, never bins times variables."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from unfilled.data.cohort import ragged
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError, quoted
from unfilled.features.scaling import Scaling
from unfilled.features.sequences.batches import RaggedSamples
from unfilled.features.sequences.bins import Bins, Cells
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window

MAX_TOKENS = 20_000
"""The most observed cells in one sample: attention takes time in their square."""


@dataclass(frozen=True, eq=False)
class Tokens(RaggedSamples):
    """The tokens of many samples, end to end. Each is `value` times the embedding `row`, in a `bin`."""

    bin: np.ndarray
    row: np.ndarray
    value: np.ndarray
    count_row: int
    """The row of the entry count, which is never hidden."""

    def _shown(
        self, sample: np.ndarray, position: np.ndarray, hide: float, rng: np.random.Generator
    ) -> np.ndarray | None:
        shown = super()._shown(sample, position, hide, rng)
        return None if shown is None else shown | (self.row[position] == self.count_row)

    def _entries(self, sample: np.ndarray, position: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "bin": self.bin[position].astype(np.int64),
            "row": self.row[position].astype(np.int64),
            "value": self.value[position],
        }


@dataclass(frozen=True, eq=False)
class Tokenizer:
    """The fitted way from a cohort to tokens."""

    bins: Bins
    vocabulary: Vocabulary
    scaling: Scaling
    mode: bool
    """Whether a bin holds a category's commonest level, and not its last."""
    by_level: bool
    """Whether each level has a row of its own. If not, the level's number from 1 is the value."""
    light: ClassVar[bool] = False

    @classmethod
    def fit_transform(
        cls,
        cohort: CohortData,
        bins: Bins,
        vocabulary: Vocabulary,
        *,
        scaling: str,
        mode: bool,
        by_level: bool,
    ) -> tuple["Tokenizer", Tokens]:
        cells = _cells(cohort, bins, vocabulary, mode)
        numeric = np.append(vocabulary.n_levels == 0, True)
        values = ((index, cells.value[where]) for index, where in ragged.by_key(cells.variable))
        fitted = cls(bins, vocabulary, Scaling.fit(values, numeric, scaling), mode, by_level)
        return fitted, fitted.tokens(cells)

    def transform(self, cohort: CohortData) -> Tokens:
        return self.tokens(self.cells(cohort))

    def cells(self, cohort: CohortData) -> Cells:
        return _cells(cohort, self.bins, self.vocabulary, self.mode)

    @property
    def n_variables(self) -> int:
        """The number of cells in a bin, with the entry count."""
        return len(self.vocabulary) + 1

    @property
    def first_rows(self) -> np.ndarray:
        """The first embedding row of each variable, and after them the number of rows."""
        n_levels = np.append(self.vocabulary.n_levels, 0)
        return ragged.offsets_of(np.maximum(n_levels * self.by_level, 1))

    @property
    def variable_of_row(self) -> np.ndarray:
        return np.arange(self.n_variables).repeat(np.diff(self.first_rows))

    def tokens(self, cells: Cells) -> Tokens:
        first_rows = self.first_rows.astype(np.int32)
        row = first_rows[cells.variable]
        value = self.scaling.transform(cells.variable, cells.value)
        category = np.append(self.vocabulary.n_levels > 0, False)[cells.variable]
        if self.by_level:
            row[category] += value[category].astype(np.int32)
        value[category] = 1.0 if self.by_level else value[category] + 1
        return Tokens(ragged.offsets_of(cells.lengths), cells.bin, row, value, int(first_rows[-2]))

    def state(self) -> dict[str, Any]:
        own = {"scaling": self.scaling.state(), "mode": self.mode, "by_level": self.by_level}
        return self.bins.state() | own

    @classmethod
    def from_state(cls, state: dict[str, Any], window: Window, vocabulary: Vocabulary) -> "Tokenizer":
        bins = Bins.from_state(state, window)
        scaling = Scaling.from_state(state["scaling"], len(vocabulary) + 1)
        return cls(bins, vocabulary, scaling, state["mode"], state["by_level"])


def _cells(cohort: CohortData, bins: Bins, vocabulary: Vocabulary, mode: bool) -> Cells:
    chunks = vocabulary.observations(cohort, bins.window)
    cells = Cells(*ragged.concatenated(bins.summarise(seen, vocabulary, mode=mode) for seen in chunks))
    if cells.lengths.max() > MAX_TOKENS:
        raise InputError(
            f"Subject {quoted(cohort.ids[cells.lengths.argmax()])} has {cells.lengths.max():,} observed cells "
            f"in its window, and the limit is {MAX_TOKENS:,}. Use a longer step, a shorter window or fewer "
            "variables."
        )
    return cells
