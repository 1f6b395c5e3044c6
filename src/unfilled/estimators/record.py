"""What a model keeps of its training data, and how it recognises those samples later. It holds no rows or ids."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import binom

from unfilled.errors import Suspicion, refuse
from unfilled.estimators.labelled import Labelled
from unfilled.features.fingerprint import Sketch, fingerprint, share_alike
from unfilled.features.view import View
from unfilled.metrics.sample_size import Sufficiency
from unfilled.tasks.base import Task
from unfilled.tasks.outcome import Outcome, parse_outcome

TRAINING = "training"
VALIDATION = "validation"
RECALIBRATION = "recalibration"
UPDATE = "update"

OVERLAP_WORD = "overlap"
"""The word for `allow=` that overrules a refusal of data which the model has seen."""

_FALSE_ALARMS = 9e-4
"""The chance that unseen data is taken for seen, over all of a model's sketches."""


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingRecord:
    """The record of any fit. Its fields are the keys in a model file."""

    n_samples: int
    fingerprint: str

    def state(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, kw_only=True, eq=False)
class ClusteringRecord(TrainingRecord):
    stability: dict[str, list[float]] | None
    """The columns of `Clusterer.stability_`."""


class ChosenThreshold(NamedTuple):
    value: float
    metric: str
    aim: float

    @property
    def purpose(self) -> str:
        return f"{self.metric} of {self.aim:g}"


@dataclass(frozen=True, eq=False)
class HeldOutPart:
    """Which samples of some data were kept from the fit. It tells nothing to one who lacks the whole data."""

    fingerprint: str
    bits: np.ndarray
    """One for each sample, in the order of their hashes."""

    @classmethod
    def of(cls, hashes: np.ndarray, is_held: np.ndarray) -> Self:
        return cls(fingerprint(hashes), np.packbits(is_held[np.argsort(hashes, kind="stable")]))

    def rows_among(self, hashes: np.ndarray) -> np.ndarray | None:
        """The positions of the held-out samples, if these are the hashes of that whole data."""
        if fingerprint(hashes) != self.fingerprint:
            return None
        is_held = np.unpackbits(self.bits, count=len(hashes)) > 0
        return np.sort(np.argsort(hashes, kind="stable")[is_held])


@dataclass(frozen=True, kw_only=True, eq=False)
class SupervisedRecord(TrainingRecord):
    """The record of a fit with an outcome. The defaults stand for what a file does not hold."""

    target: Any
    """The `Outcome.state` of the fit's `y`."""
    outcomes: Sequence[tuple[str, int]] = ()
    """See `Task.counts`."""
    has_repeats: bool = False
    """Whether the groups held several samples."""
    sketches: dict[str, list[Sketch]] = field(default_factory=dict)
    """The samples that the model has seen, by their use."""
    validation: str = "Not recorded"
    """How the fit was validated, in a report's words."""
    loss: float | None = None
    """On the validation samples, if there were any."""
    is_whole: bool = True
    """False if a time limit shortened the fit."""

    # The rest are stored only where they apply.
    n_drawn: int | None = None
    """How many of the samples `Thinning` kept."""
    shift: list[float] | None = None
    """What corrects the outputs for that."""
    size: Sufficiency | None = None
    weighted: str | None = None
    """The `Weighting.words` of the training samples."""
    weight_column: str | None = None
    n_recalibrated: int | None = None
    n_updated: int | None = None
    """How many samples `update` has learnt from. The other counts are of the first fit."""
    threshold: ChosenThreshold | None = None
    held_out: HeldOutPart | None = None
    seconds: float | None = None
    """How long the fit took, where `Fits` keeps it."""

    @property
    def outcome(self) -> Outcome:
        return parse_outcome(self.target)

    def with_sketch(self, use: str, hashes: np.ndarray, groups: np.ndarray) -> Self:
        """The record after the model has seen these samples too."""
        return replace(
            self, sketches=self.sketches | {use: [*self.sketches.get(use, ()), Sketch.of(hashes, groups)]}
        )

    def uses_of(self, hashings: Sequence[np.ndarray]) -> list[str]:
        """The uses at which the model has seen many of some samples, from their hashes under each of its views."""
        tests = [
            (use, each, hashes) for use, own in self.sketches.items() for each in own for hashes in hashings
        ]
        uses = [
            use for use, each, hashes in tests if each.chance_of_hits(hashes) < _FALSE_ALARMS / len(tests)
        ]
        is_whole = self.fingerprint in map(fingerprint, hashings)
        return list(dict.fromkeys([TRAINING] * is_whole + uses))

    def state(self) -> dict[str, Any]:
        always = ("target", "loss")
        return {name: value for name, value in asdict(self).items() if value is not None or name in always}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        sketches = {use: [Sketch(**each) for each in own] for use, own in state.get("sketches", {}).items()}
        threshold = ChosenThreshold(*state["threshold"]) if "threshold" in state else None
        held_out = HeldOutPart(**state["held_out"]) if "held_out" in state else None
        size = Sufficiency(*state["size"]) if "size" in state else None
        return replace(cls(**state), sketches=sketches, threshold=threshold, held_out=held_out, size=size)


def record_of(
    view: View, task: Task, data: Labelled, validation: Labelled | None, allowed: Collection[str]
) -> SupervisedRecord:
    """The record of a fit before its training. Refuses validation data that repeats the training data."""
    hashes = view.hashes(data.cohort)
    record = SupervisedRecord(
        n_samples=len(hashes),
        fingerprint=fingerprint(hashes),
        target=data.outcome.state(),
        outcomes=task.counts(data.values),
        size=task.sufficiency(data.values, data.groups, view.vocabulary.n_parameters),
        has_repeats=data.has_repeats,
        weighted=data.weighting.words or None,
        weight_column=data.weighting.column,
    ).with_sketch(TRAINING, hashes, data.groups)
    if validation is None:
        return record
    own = view.hashes(validation.cohort)
    n_shared = int(np.isin(np.unique(own), hashes).sum())
    n_distinct = len(np.unique(own))
    if binom.sf(n_shared - 1, n_distinct, share_alike(hashes, data.groups)) < _FALSE_ALARMS:
        message = (
            f"The validation data repeats {n_shared:,} samples of the training data, so the model would stop late "
            "and be too sure. Keep all of a patient's samples on one side, or give no validation data."
        )
        refuse([Suspicion(OVERLAP_WORD, message)], allowed)
    return record.with_sketch(VALIDATION, own, validation.groups)
