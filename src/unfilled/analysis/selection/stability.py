"""`stability`: how much a model's predictions would differ, had it been fitted on other patients of the same kind."""

import os
import sys
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from unfilled import rules
from unfilled.analysis.evaluation.evidence import scorer_for
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import generator
from unfilled.errors import DataWarning, InputError, counted, kw
from unfilled.estimators.base import trained
from unfilled.estimators.fits import Fits, cause_of, folder_for
from unfilled.estimators.labelled import training_data
from unfilled.estimators.predictions import per_sample
from unfilled.estimators.supervised import Supervised, check_supervised, task_for, task_type_of
from unfilled.fitting.progress import progress
from unfilled.fitting.workers import Shared, n_workers
from unfilled.metrics.catalogue import title_of
from unfilled.report.text import Grid, Shown, aligned
from unfilled.tasks.scoring import Scorer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_N_BOOTSTRAP = rules.between(2, 10_000)
_MOST_FAILED = 0.2
_MOST_LISTED = 10
_MOST_KEPT = 100_000_000
"""Predictions, over all fits."""
_CORRECTED = (
    *("auroc", "auprc", "c_index", "rps", "log_loss", "brier", "rmse", "mae", "r2"),
    *("calibration_slope", "observed_over_expected"),
)


def stability(
    model: Any,
    X: Any,
    y: Any,
    *,
    n_bootstrap: int = 200,
    new: Any = None,
    threshold: float | None = None,
    horizon: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    resume: str | os.PathLike[str] | None = None,
    random_state: Any = 0,
) -> "Stability":
    """Repeat the whole fit on bootstrap samples of the groups (Riley and Collins 2023).

    That gives an interval for each patient's prediction, and metrics that are corrected for optimism. After the
    first fit it says how long the rest will take, unless the model has `verbose=False`. Under joblib's Dask back end,
    the fits run side by side.

    Args:
        model: A `Classifier`, `Regressor` or `Survival`. It is copied, and need not be fitted.
        X: The training data.
        y: Its outcome.
        n_bootstrap: How many fits to make.
        new: The patients to give intervals for; by default, those of `X`.
        threshold: A risk, to count how often each patient crosses it; by default, any of the model's own.
        horizon: For survival, the time by which the risk is.
        sample_weight: As for `fit`.
        groups: As for `fit`.
        resume: A folder that keeps the finished fits, so that a stopped run goes on.
        random_state: The seed of the bootstrap, and of the fits if the model has none of its own.
    """
    check_supervised(model, "stability")
    if not _N_BOOTSTRAP.holds(n_bootstrap):
        raise InputError(f"{kw.n_bootstrap} must be {_N_BOOTSTRAP.expected}, not {n_bootstrap!r}.")
    data = training_data(X, y, groups, task_type_of(model), sample_weight)
    task = task_for(model, data)
    scorer = scorer_for(model, task, data, horizon, threshold)
    fits = Fits(data, random_state=random_state, folder=folder_for(resume, "stability"))
    patients = data.cohort if new is None else data.layout.cohort(new, type(model).__name__)
    if n_bootstrap * len(patients) > _MOST_KEPT:
        raise InputError(
            f"That makes {n_bootstrap * len(patients):,} predictions, and the limit is {_MOST_KEPT:,}. Give fewer "
            f"patients as {kw.new}."
        )
    first, seconds = fits.fitted(model)
    patients = patients if new is None else trained(first).cohort(new)
    job = _Job(fits, scorer, None if new is None else patients)
    original = job.result(first, np.ones(len(data.cohort)))
    if model.verbose is not False:
        expected = _spoken(n_bootstrap * seconds / (n_workers() or 1))
        print(
            f"One fit took {_spoken(seconds)}, so {n_bootstrap:,} more take about {expected}.",
            file=sys.stderr,
        )
    job = replace(job, names=tuple(original.predictions))
    done, failures = _bootstrapped(job, model, n_bootstrap, generator(random_state))
    notes = [*trained(first).caveats]
    if failures:
        notes.append(
            f"{counted(len(failures), 'fit')} failed, and are left out. The first said: {failures[0]}"
        )
    threshold = threshold or getattr(model, "threshold", None)
    draws = {name: np.array([each.predictions[name] for each in done]) for name in original.predictions}
    rows = _patients(patients, original.predictions, draws, threshold and float(threshold))
    return Stability(
        first, len(done), _metrics(original, done), tuple(notes), rows, original.scale, draws, threshold
    )


class _Result(NamedTuple):
    scale: str
    predictions: dict[str, np.ndarray]
    """For the patients."""
    scores: tuple[dict[str, float], ...]
    """On the samples of its fit, on all the data, and on those that it did not draw."""


@dataclass(frozen=True, eq=False)
class _Job:
    fits: Fits
    scorer: Scorer
    new: CohortData | None
    names: tuple[str, ...] = ()
    """Of the predictions that each fit must give."""

    def run(self, estimator: Supervised, seed: int) -> _Result | str:
        """The result of one bootstrap sample, or why it has none. A patient's copies stay in one group."""
        data = self.fits.data
        group = np.unique(data.groups, return_inverse=True)[1]
        n_groups = group.max() + 1
        counts = np.bincount(generator(seed).integers(n_groups, size=n_groups), minlength=n_groups)[group]
        fits = replace(self.fits, data=data[np.arange(len(group)).repeat(counts)], random_state=seed)
        try:
            with warnings.catch_warnings(action="ignore", category=DataWarning):
                result = self.result(fits.fitted(estimator)[0], counts)
        except InputError as error:
            return cause_of(error)
        return result if tuple(result.predictions) == self.names else "No patient of a rare class was drawn."

    def result(self, model: Supervised, counts: np.ndarray) -> _Result:
        own = trained(model).focused(self.scorer.facts().get("horizon"))
        scorer = self.scorer
        outputs = own.outputs(self.fits.data.cohort)
        scale, predictions = own.task.curves(outputs if self.new is None else own.outputs(self.new))
        scores = scorer.scores(scorer.predictions(own.task, outputs))
        weightings = (each * scorer.weights for each in (counts, 1, counts == 0))
        predictions = {name: each.astype(np.float32) for name, each in predictions.items()}
        return _Result(
            scale + own.task.by_when, predictions, tuple(scores(w) if w.any() else {} for w in weightings)
        )


def _bootstrapped(
    job: _Job, model: Supervised, n_bootstrap: int, rng: np.random.Generator
) -> tuple[list[_Result], list[str]]:
    """The results, and the causes of any failures. The first seeds are the same for any `n_bootstrap`."""
    quiet = clone(model).set_params(verbose=False, checkpoint=None)
    pieces = (partial(_Job.run, estimator=quiet, seed=int(rng.integers(2**31))) for _ in range(n_bootstrap))
    done: list[_Result] = []
    failures: list[str] = []
    with progress("Bootstrap", model.verbose) as report:
        for result in Shared(job).map(pieces):
            if isinstance(result, str):
                failures.append(result)
            else:
                done.append(result)
            if len(failures) > _MOST_FAILED * n_bootstrap:
                raise InputError(
                    f"Over a fifth of the bootstrap samples cannot be fitted, so the data is too small for this model. "
                    f"The first said: {failures[0]}"
                )
            report((len(done) + len(failures)) / n_bootstrap, f"{len(done):,} of {n_bootstrap:,} fits")
    return done, failures


def _spoken(seconds: float) -> str:
    """A length of time in round words.

    >>> _spoken(0.31), _spoken(200), _spoken(9000)
    ('0.3 seconds', '3 minutes', '2.5 hours')
    """
    if seconds < 100:
        return f"{seconds:.{int(seconds < 10)}f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


def _patients(
    cohort: CohortData, original: dict[str, np.ndarray], draws: dict[str, np.ndarray], threshold: float | None
) -> pl.DataFrame:
    frames = []
    for name, own in original.items():
        low, high = np.quantile(draws[name], [0.025, 0.975], axis=0)
        columns: dict[str, Any] = (
            {name: own} if len(original) == 1 else {"class": name[2:], "probability": own}
        )
        columns |= {"low": low, "high": high, "mean_change": np.abs(draws[name] - own).mean(axis=0)}
        if threshold is not None:
            columns["crossing"] = ((draws[name] >= threshold) != (own >= threshold)).mean(axis=0)
        frames.append(per_sample(cohort, columns))
    return pl.concat(frames).cast({pl.Float32: pl.Float64})


def _metrics(original: _Result, done: list[_Result]) -> pl.DataFrame:
    rows = []
    for name in (each for each in _CORRECTED if each in original.scores[0]):
        own, whole, unseen = np.array(
            [[scores.get(name, np.nan) for scores in each.scores] for each in done]
        ).T
        # A slope is vast for a fit whose predictions hardly vary.
        middle = pl.Series.median if name == "calibration_slope" else pl.Series.mean
        optimism, out_of_bag = (middle(pl.Series(each).fill_nan(None)) for each in (own - whole, unseen))
        rows.append((name, original.scores[0][name], optimism, out_of_bag))
    schema = {"metric": pl.String} | dict.fromkeys(("apparent", "optimism", "out_of_bag"), pl.Float64)
    frame = pl.DataFrame(rows, schema, orient="row").fill_nan(None)
    return frame.insert_column(3, (pl.col("apparent") - pl.col("optimism")).alias("corrected"))


@dataclass(frozen=True, repr=False, eq=False)
class Stability(Shown):
    """Each patient's interval, and metrics that are corrected for optimism."""

    model: Supervised
    """The fit on all the data."""
    n_bootstrap: int
    metrics: pl.DataFrame
    """Each `metric`: its `apparent` value, its `optimism`, their difference `corrected`, and its mean `out_of_bag`."""
    notes: tuple[str, ...]
    _rows: pl.DataFrame
    _scale: str
    _draws: dict[str, np.ndarray]
    _threshold: float | None

    def to_frame(self) -> pl.DataFrame:
        """A row for each patient, with the `risk` or `prediction`, and the `low` and `high` of 95% of the fits.

        `mean_change` is their mean absolute difference from it, and `crossing` the share on the other side of any
        threshold. Of more than two classes, there is a row for each `class`, with its `probability`.
        """
        return self._rows.clone()

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The instability plot. With a `path`, it is also saved."""
        from unfilled.report import stability_plot, style

        draws = np.hstack(list(self._draws.values()))
        return style.save(
            stability_plot.draw(self._scale, self._own.to_numpy(), draws, self._threshold), path
        )

    @property
    def _own(self) -> pl.Series:
        return self._rows.to_series(self._rows.columns.index("low") - 1)

    def _parts(self) -> list[Any]:
        rows = self._rows
        width = (rows["high"] - rows["low"]).to_numpy()
        change, usual, widest = aligned(
            [rows["mean_change"].to_numpy().mean(), np.median(width), width.max()]
        )
        spread = f"A prediction changes by {change} on average. "
        spread += f"The median interval is {usual} wide, and the widest {widest}."
        if self._threshold is not None:
            spread += (
                f" On average {rows['crossing'].to_numpy().mean():.1%} of the patients cross the threshold."
            )
        scores = [
            [title_of(name), *("" if x is None else f"{x:.3f}" for x in values)]
            for name, *values in self.metrics.rows()
        ]
        return [
            f"{self._scale}, over {counted(self.n_bootstrap, 'bootstrap fit')}",
            spread,
            self._listed(),
            "An interval holds 95% of the fits' predictions. It shows how the training sample moves them, and not any "
            "error that all fits share, so it holds the true value less often.",
            Grid([["Metric", "Apparent", "Optimism", "Corrected", "Out of bag"], *scores], "<>>>>"),
            "The corrected values suit regressions. For trees, networks and ensembles they are still too good: go by "
            "those out of bag.",
            *self.notes,
        ]

    def _listed(self) -> Grid:
        """A few patients; of many, some from the lowest prediction to the highest."""
        rows = self._rows
        if len(rows) > _MOST_LISTED:
            rows = rows[self._own.arg_sort().gather((len(rows) * np.linspace(0.05, 0.95, 5)).astype(int))]
        columns = [
            [
                each.name,
                *(
                    aligned(each)
                    if each.dtype.is_float() and each.name != "prediction_time"
                    else map(str, each)
                ),
            ]
            for each in rows
        ]
        return Grid.of_numbers(list(zip(*columns, strict=True)))
