"""The groups of flags that several commands share, but for those of reading."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import typer

import unfilled as uf
from unfilled.cli.flags import column_list, flag, name_list
from unfilled.cli.output import say
from unfilled.cli.reading import Reading, Several
from unfilled.errors import InputError, counted

MODEL_NAMES = (
    "auto, boosting, linear, additive, setgru, summit, anynet, or the baselines mlp, forest, xgboost, transformer, "
    "tcn, sand, mtan, strats and grud."
)
ModelName = Annotated[str, flag("NAME", MODEL_NAMES)]
ModelOut = Annotated[Path, flag("MODEL", "Where to save the model.")]


@dataclass(frozen=True)
class Training:
    """The arguments that all estimators share."""

    HEADINGS: ClassVar = {"window": "Training"}

    window: Annotated[str | None, flag("W", 'How much of a sample to use: 48h, a number, or "all".')] = None
    step: Annotated[str | None, flag("S", "The length of a bin. By default it is chosen for you.")] = None
    categorical: Annotated[list[str] | None, flag("COLS", "Variables whose numbers are categories.")] = None
    seed: Annotated[int, flag("N", "The seed of splits and training.", min=0)] = 0
    max_epochs: Annotated[int | None, flag("N", "The length of the schedule.")] = None
    time_limit: Annotated[float | None, flag("SECONDS", "How long a fit may take.")] = None
    device: Annotated[str, flag("NAME", "auto, cpu, cuda, cuda:N or mps.")] = "auto"
    n_jobs: Annotated[int | None, flag("N", "The number of threads.")] = None
    checkpoint: Annotated[Path | None, flag("DIR", "Keep progress here, so that a stopped fit goes on.")] = (
        None
    )

    def arguments(self, model: str, reading: Reading) -> dict[str, Any]:
        given = asdict(self) | {"model": model, "categorical": name_list(self.categorical), "verbose": True}
        given["random_state"] = given.pop("seed")
        return given | {"allow": reading.allowed}


Horizon = Annotated[
    str | None,
    flag("H", "For survival, how long after the prediction time: a number or, with dates, days or as 5y."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]
Cause = Annotated[str | None, flag("V", "Give the risk of this competing event.")]
Resume = Annotated[Path | None, flag("DIR", "Keep finished fits here, so that a stopped run goes on.")]


def _one_or_several(values: list[str] | None) -> Any:
    """The one column that a flag names, a list of several, or `None`."""
    columns = column_list(values or [])
    return columns[0] if len(columns) == 1 else columns or None


@dataclass(frozen=True)
class OutcomeFlags:
    """What to predict."""

    HEADINGS: ClassVar = {"target": "The outcome"}

    target: Annotated[str | None, flag("COL", "The outcome: a class or a number.")] = None
    duration: Annotated[list[str] | None, flag("COLS", "For survival, when follow-up ended.")] = None
    event: Annotated[
        list[str] | None,
        flag(
            "COLS",
            "With --duration, how that ended. With --within, when the event came. Of several, the first.",
        ),
    ] = None
    within: Annotated[str | None, flag("LENGTH", "Predict whether --event comes within this long.")] = None
    until: Annotated[
        list[str] | None, flag("WHEN", "With --within, when follow-up ended: columns or a date.")
    ] = None
    competing: Annotated[
        list[str] | None, flag("COLS", "With --within, when events came that rule it out.")
    ] = None
    event_value: Annotated[list[str] | None, flag("V", "The event's value, if not 1, true or yes.")] = None
    censored: Annotated[
        list[str] | None, flag("V", "The values that mean no event. Others compete with it.")
    ] = None
    entry: Annotated[str | None, flag("COL", "With --duration, from when a row is at risk.")] = None
    origin: Annotated[
        str | None, flag("WHEN", "What --duration counts from: start, end, or a column of dates.")
    ] = None
    recurrent: Annotated[bool | None, typer.Option(help="Whether a subject may have the event again.")] = None
    sample_weight: Annotated[str | None, flag("COL", "How many samples each stands for.")] = None

    @property
    def _ends_at_a_moment(self) -> bool:
        return bool(self.until and re.fullmatch(r"\d[\d\s./:TZ+-]*[a-z]{0,3}|.*\d,? .*\d{4}", self.until[0]))

    def named(self) -> Any:
        """An estimator's `y`, or `None` if no outcome is named."""
        more = {"censored": name_list(self.censored), "entry": self.entry, "origin": self.origin}
        more = {keyword: value for keyword, value in more.items() if value is not None}
        if self.within is not None or self.until is not None or self.competing:
            if self.within is None or not self.event or self.duration or self.event_value or more:
                raise InputError(
                    "An event that comes soon is named by --event and --within, and if needed --until and --competing."
                )
            return self.target or f"{' or '.join(column_list(self.event))} within {self.within}"
        if not (self.duration or self.event or self.event_value or self.recurrent or more):
            return self.target
        if self.target is not None or not (self.duration and self.event):
            raise InputError(
                "Name the outcome with --target alone, with --event and --within or, for survival, "
                "with --duration and --event."
            )
        return {
            "time": name_list(self.duration),
            "event": _one_or_several(self.event),
            "event_value": name_list(self.event_value),
            "recurrent": bool(self.recurrent),
        } | more

    def required(self) -> Any:
        if (y := self.named()) is None:
            raise InputError(
                "Name what to predict with --target, with --event and --within, or for survival with --duration "
                "and --event."
            )
        return y

    def columns(self) -> list[str]:
        """The columns that are named. With --within, --target is only what the outcome is called."""
        own: Sequence[str | None] = [self.target]
        if self.within is not None:
            own = [] if self._ends_at_a_moment else column_list(self.until or [])
        origin = None if self.origin in ("start", "end") else self.origin
        lists = (
            *(name_list(self.duration) or ()),
            *column_list([*(self.event or ()), *(self.competing or ())]),
        )
        return [name for name in (*own, *lists, self.entry, origin, self.sample_weight) if name]

    def read(self, reading: Reading, data: list[str], *, beside: Sequence[str] = (), **keywords: Any) -> Any:
        """A cohort that has the outcome."""
        name = self.named()
        cohort = reading.cohort(data, outcomes=[*self.columns(), *beside], **keywords)
        if self.within is None:
            return cohort
        rule = {
            "event": _one_or_several(self.event),
            "competing": column_list(self.competing or []),
            "recurrent": self.recurrent,
        }
        until = self.until[0] if self.until and self._ends_at_a_moment else _one_or_several(self.until)
        kept = cohort.with_outcome(name, within=self.within, until=until, **rule)
        if n_left := len(cohort) - len(kept):
            say(f"{counted(n_left, 'sample')} from the event on, or not followed for long enough, set aside.")
        return kept

    def keywords(self, reading: Reading) -> dict[str, Any]:
        """The keywords that every call on labelled data takes."""
        return {"sample_weight": self.sample_weight, "allow": reading.allowed}


def with_outcomes(
    model: Path, data: list[str], reading: Reading, outcome: OutcomeFlags, beside: Sequence[str] = ()
) -> tuple[Any, Any]:
    """The model, and the data with the outcome that the flags or else the model name."""
    from unfilled.estimators.base import trained
    from unfilled.estimators.supervised import Supervised
    from unfilled.tasks.outcome import Column, parse_outcome

    estimator = uf.load(model)
    if not isinstance(estimator, Supervised):
        raise InputError(
            f"{model} ({type(estimator).__name__}) predicts no outcome. Give a model that `fit` wrote."
        )
    own = trained(estimator)
    named = outcome.named()
    if named is None and own.record.target is None:
        flags = "--target" if own.task.named_by is Column else "--duration and --event"
        raise InputError(f"The model was fitted on an array of outcomes. Name them here with {flags}.")
    if named is not None and not isinstance(parse_outcome(named), own.task.named_by):
        raise InputError(
            f"{model} is a {type(estimator).__name__}. --duration and --event name the outcome of a survival "
            "model, and --target that of any other."
        )
    kept = [name for name in beside if name not in own.view.vocabulary.kinds]
    return estimator, outcome.read(reading, data, like=estimator, beside=kept)


@dataclass(frozen=True)
class TaskFlags:
    """Which estimator predicts it."""

    HEADINGS: ClassVar = {"task": "The outcome"}

    task: Annotated[
        str | None, flag("TASK", "classify, regress or survive. By default the outcome shows.")
    ] = None
    pos_label: Annotated[str | None, flag("LABEL", "Of two classes, the one that metrics are about.")] = None
    ordered: Annotated[
        list[str] | None, flag("CLASSES", "Classes that have an order, from the lowest up.")
    ] = None

    def estimator(self, cohort: Any, y: Any, arguments: dict[str, Any]) -> Any:
        from unfilled.estimators.kinds import estimator_type
        from unfilled.estimators.supervised import task_type_of
        from unfilled.tasks.outcome import parse_outcome

        kind = estimator_type(self.task or ("classify" if self.ordered else None), cohort, y, say)
        if not isinstance(parse_outcome(y), task_type_of(kind).named_by):
            raise InputError(
                "--task survive goes with --duration and --event, and the other tasks with --target."
            )
        if self.pos_label is None and self.ordered is None:
            return kind(**arguments)
        if kind is not uf.Classifier:
            raise InputError(
                "--pos-label and --ordered are for classes. Leave them out, or pass --task classify."
            )
        return uf.Classifier(pos_label=self.pos_label, ordered=name_list(self.ordered), **arguments)


Threshold = Annotated[float | None, flag("P", "The risk from which a sample counts as positive.")]


@dataclass(frozen=True)
class Scoring:
    """How a model is scored, and what is then written."""

    HEADINGS: ClassVar = {"threshold": "Scores and the report"}

    threshold: Threshold = None
    horizon: Annotated[
        list[str] | None,
        flag(
            "H",
            "For survival, by when the risk is: a number or, with dates, days or as 5y. Scores take several.",
        ),
    ] = None
    by: Annotated[list[str] | None, flag("COLS", "Also score the subgroups of these columns.")] = None
    report: Annotated[Path | None, flag("FILE", "Write the full report, as one HTML page.")] = None
    report_rows: Annotated[bool, typer.Option("--report-rows", help="List each id and prediction in it.")] = (
        False
    )

    @property
    def columns(self) -> list[str]:
        return name_list(self.by) or []

    def keywords(self) -> dict[str, Any]:
        by = self.columns[0] if len(self.columns) == 1 else self.columns or None
        return {"threshold": self.threshold, "horizon": name_list(self.horizon), "by": by}

    def check_has_data(self, is_scored: bool, flags: str) -> None:
        """Refuse what only scores would use, unless one of the `flags` sets data aside for them."""
        if not is_scored and replace(self, horizon=None) != Scoring():
            raise InputError(f"--threshold, --by and --report are for scores. Add {flags}.")

    def prepare(self, estimator: Any, cohort: Any, y: Any, sample_weight: str | None) -> None:
        """Before a fit: refuse what its scoring would, and have the model keep the threshold or the last horizon."""
        from unfilled.analysis.evaluation.evaluate import check_scoring
        from unfilled.data.cohort.cohort import data_of
        from unfilled.tasks.outcome import length_of

        check_scoring(estimator, cohort, y, sample_weight=sample_weight, **self.keywords())
        if horizons := name_list(self.horizon):
            estimator.set_params(
                horizon=max(length_of(each, data_of(cohort).store.clock) for each in horizons)
            )
        if hasattr(estimator, "threshold"):
            estimator.set_params(threshold=self.threshold)

    def write_report(self, result: Any) -> None:
        if self.report is not None:
            result.to_html(self.report, rows=self.report_rows)
            say(f"Wrote {self.report}.")


@dataclass(frozen=True)
class Splitting:
    """What is set aside for scoring."""

    HEADINGS: ClassVar = {"test_size": "Test data"}

    test_size: Annotated[float | None, flag("SHARE", "Hold out this share, to score on.")] = None
    after: Annotated[str | None, flag("WHEN", "Hold out the samples from this time on, to score on.")] = None
    gap: Annotated[str | None, flag("LENGTH", "Leave out the samples this long before --after.")] = None
    overlap: Annotated[str, flag("WHAT", '"allow" keeps a group on both sides of --after.')] = "drop"

    def is_scored(self, cv: int | None = None, leave_out: str | None = None) -> bool:
        """Whether one way of scoring is asked for. Several are refused."""
        if (n_ways := sum(way is not None for way in (cv, leave_out, self.test_size, self.after))) > 1:
            raise InputError(
                "--cv, --leave-out, --test-size and --after are different ways to score a model. Give one."
            )
        return n_ways == 1

    def apply(self, cohort: Any, estimator: Any, y: Any) -> tuple[Any, Any]:
        """The samples to fit on, and those to score on or `None`."""
        test = None
        if self.test_size is not None:
            from unfilled.estimators.supervised import task_type_of

            strata = task_type_of(estimator).stratify(cohort, y)
            cohort, test = cohort.split(self.test_size, stratify=strata, random_state=estimator.random_state)
        if self.after is not None or self.gap is not None or self.overlap != "drop":
            cohort, test = cohort.split(after=self.after, gap=self.gap, overlap=self.overlap)
        return cohort, test


@dataclass(frozen=True)
class Validation:
    """Data for early stopping, blending and calibration. What is not given is as for training."""

    HEADINGS: ClassVar = {"val": "Validation data, in place of folds of DATA"}

    val: Annotated[Several, flag("FILE", "Its table or its events, if they are not DATA.")] = None
    val_labels: Annotated[Several, flag("FILE", "Its outcomes, if they are not --labels.")] = None
    val_static: Annotated[Several, flag("FILE", "Its static inputs, if they are not --static.")] = None
    val_split: Annotated[Several, flag("NAME", "Of a MEDS folder: mostly tuning.")] = None

    def sources(self) -> list[str]:
        return [source for each in (self.val, self.val_labels, self.val_static) for source in each or ()]

    def read(self, outcome: OutcomeFlags, reading: Reading, data: list[str]) -> Any:
        """An estimator's `X_val`, which is `None` without any of these flags."""
        if self == Validation():
            return None
        own = {"labels": self.val_labels, "static": self.val_static, "split": self.val_split}
        changed: dict[str, Any] = {name: given for name, given in own.items() if given}
        return outcome.read(replace(reading, **changed), self.val or data)
