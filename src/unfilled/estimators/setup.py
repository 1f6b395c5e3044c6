"""What every fit does before a model trains: screening the inputs, fitting the view, and finding checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from unfilled.checks.screening import GuardedOutcome, screen
from unfilled.data.cohort import selection
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.saving import hashed
from unfilled.data.formats.atomic import writable_folder
from unfilled.data.readers.keywords import names
from unfilled.errors import InputError, kw, refuse, warn
from unfilled.estimators.inputs import Layout, allowed_words
from unfilled.estimators.record import TrainingRecord
from unfilled.estimators.stored.keys import RECIPE, fit_key
from unfilled.estimators.stored.migrations import settings_of_format_1
from unfilled.estimators.stored.model_file import CheckpointFolder
from unfilled.estimators.updating import extended_view
from unfilled.features.fingerprint import fingerprint
from unfilled.features.variable_types import TypingRules
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window
from unfilled.fitting.run import Run
from unfilled.fitting.team import place
from unfilled.models import registry
from unfilled.models.base import Model


@dataclass(eq=False)
class FitSetup:
    """The steps of one fit that depend on the estimator's arguments, in the order of their use."""

    estimator: Any
    layout: Layout
    facts: Callable[[], list[Any]]
    """All of the data that the fit depends on, as JSON values. They are costly, and seldom needed."""
    notes: list[str] = field(default_factory=list)
    """What has been done to the inputs so far."""
    earlier: View | None = None
    """That of a model which is updated. Its window and its variables stay as they are."""

    @cached_property
    def key(self) -> str:
        return fit_key(self.estimator, hashed(self.facts()))

    def screen(self, cohort: CohortData, outcome: GuardedOutcome, groups: np.ndarray) -> TypingRules:
        """Refuse inputs that would make the model wrong, and give the rules by which the others are typed."""
        window = self._window(cohort)[0]
        categorical = self._categorical(cohort)
        allowed = allowed_words(self.estimator.allow)
        findings = screen(
            cohort,
            window,
            outcome,
            groups=groups,
            categorical=categorical,
            allowed=allowed,
            is_whole_record=self.layout.sees_whole_records(window, self.estimator.window),
        )
        refuse(findings.suspicions, allowed)
        self.notes += findings.notes
        for message in findings.warnings:
            warn(message)
        if self.is_begun_in_format_1():
            warn(
                "The checkpoint is from an earlier release, so the fit ends as it began: with any ids among its "
                "inputs, and with rare levels stored by name. To have neither, delete the checkpoint and fit again."
            )
            return TypingRules(categorical, as_format_1=True)
        group = np.zeros(len(cohort.samples.subject), dtype=np.int64)
        group[cohort.rows] = np.unique(groups, return_inverse=True)[1]
        return TypingRules(categorical, findings.aside, is_private=True, groups=group, exempt=allowed)

    def view(self, train: CohortData, rules: TypingRules) -> tuple[View, Any]:
        """What the model will see of any cohort, from the training samples alone; and the step."""
        window, step = self._window(train)
        vocabulary, remarks = Vocabulary.fit(train, window, rules)
        self.notes += remarks.notes
        if not len(vocabulary) and self.earlier is None:
            raise InputError(
                " ".join(["No variable is observed in any training window.", *self.notes, *remarks.warnings])
                + " Check the inputs, and that window, start and end cover the events."
            )
        for message in remarks.warnings:
            warn(message)
        if self.earlier is not None:
            return extended_view(self.earlier, train, vocabulary, allowed_words(self.estimator.allow)), step
        view = View.fit(train, window, vocabulary)
        if (norms := view.profile.norms) is not None and norms.empty > 0 and train.stay is None:
            what = "No event is in the window" if len(norms.silences) else "Nothing is observed"
            warn(f"{what} for {norms.empty:.1%} of the samples. They are kept.")
        return view, step

    def without_outcome(self, cohort: CohortData, groups: np.ndarray) -> tuple[View, TrainingRecord]:
        """The view and the record of a fit that has no outcome, after screening."""
        view = self.view(cohort, self.screen(cohort, GuardedOutcome(), groups))[0]
        return view, TrainingRecord(n_samples=len(cohort), fingerprint=fingerprint(view.hashes(cohort)))

    def is_begun_in_format_1(self) -> bool:
        """Whether the checkpoints hold this fit from a release that named its folder by the key alone."""
        return self.estimator.checkpoint is not None and (self._folder / self.key).is_dir()

    def as_begun(self, model: Model, on_events: bool) -> Model:
        """The settings under which to fit: those of the release that began the checkpoints, if that was another."""
        return settings_of_format_1(model, on_events) if self.is_begun_in_format_1() else model

    def resumable(self, run: Run, view: View, model: Model) -> Run:
        """`run` with the checkpoints of this fit and view, if they are wanted. They record the model's settings."""
        if self.estimator.checkpoint is None:
            return run
        name = (
            self.key if self.is_begun_in_format_1() else hashed([self.key, view.vocabulary.state(), RECIPE])
        )
        recipe = {"number": 1 if name == self.key else RECIPE, "model": registry.state_of(model)}
        return replace(run, checkpoints=CheckpointFolder(self._folder / name, recipe))

    def shared(self, run: Run) -> Run:
        """Under `torchrun`, the run of all processes: they share the seed, and only the first shows progress."""
        if place().size == 1:
            return run
        from unfilled.training.distributed import TorchrunTeam

        team = TorchrunTeam.joined(run.device)
        if not team.all_have(self.key):
            raise InputError(
                "The processes have different data or settings. Under torchrun, give each the same, and seed any split."
            )
        return replace(run, team=team, rng=team.agreed(run.rng), verbose=False if team.rank else run.verbose)

    @property
    def _folder(self) -> Path:
        return writable_folder(self.estimator.checkpoint, "checkpoint")

    def _window(self, cohort: CohortData) -> tuple[Window, Any]:
        """The window of a fit on `cohort`, and the step."""
        length = self.estimator.window
        step = self.estimator.step
        if self.layout.n_steps is not None:
            length = self.layout.n_steps if length in (None, "all") else length
            step = 1 if step is None else step
        if cohort.store.clock is None and (length is not None or step is not None):
            raise InputError(
                "window and step apply to events, but this is a table. Leave them out or, if the rows have "
                f"times, read the data as events with {kw.time}."
            )
        window = Window.fit(cohort, length) if self.earlier is None else self.earlier.window
        if window.clock is not None and step is not None:
            window.clock.length(step, "step")
        return window, step

    def _categorical(self, cohort: CohortData) -> tuple[str, ...]:
        """The names of the variables that `categorical=` gives by name, by position or as a mask."""
        if (given := self.estimator.categorical) is None:
            return ()
        given = [given] if np.isscalar(given) else given
        if len(given) and np.asarray(given).dtype == bool:
            given = np.flatnonzero(given).tolist()
        by_position = dict(enumerate(self.layout.columns))
        declared = names(by_position.get(name, name) for name in given)
        if self.earlier is None:
            selection.check_known({"categorical": declared}, cohort.store.variables)
        return declared
