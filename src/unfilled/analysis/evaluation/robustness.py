"""What `robustness` returns, and how it is measured: the same samples are predicted again after each change."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import spaced
from unfilled.data.cohort.store import ELAPSED
from unfilled.errors import counted, listed, numbered
from unfilled.estimators.base import trained
from unfilled.estimators.labelled import Labelled
from unfilled.estimators.supervised import Supervised
from unfilled.features.damage import Change, changed
from unfilled.features.feeds import Feeds
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.fitting.progress import progress
from unfilled.metrics.bootstrap import Estimate, estimate_columns, intervals
from unfilled.metrics.catalogue import title_of
from unfilled.report.text import Grid, Shown
from unfilled.tasks.base import Targets, Task
from unfilled.tasks.scoring import Scorer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AS_IT_IS = "As it is"
_MOST_FEEDS = 30
_RAREST_FEED = 0.01
_MOST_LISTED = 15
_N_RESAMPLES = 200
_LEAST_KEPT = 0.8
"""A change is harmful if it keeps less of the gain than this, and less than all of it beyond chance."""


class ChangeScore(NamedTuple):
    change: str
    lost: tuple[str, ...]
    """The variables that it loses whole."""
    kept: Estimate
    metrics: dict[str, float]
    is_asked: bool
    """Whether the user named these variables."""

    @property
    def is_harmful(self) -> bool:
        return self.kept.value < _LEAST_KEPT and self.kept.high < 1


@dataclass(frozen=True, repr=False, eq=False)
class Robustness(Shown):
    """A model's scores on some data as it is, and after each of several changes. It prints as a table."""

    n_samples: int
    notes: tuple[str, ...]
    _rows: list[ChangeScore]
    _shown: tuple[str, ...]
    """The metrics that are printed."""
    _vocabulary: Vocabulary

    @property
    def needs(self) -> list[tuple[str, ...]]:
        """The variables of each feed that the model cannot do without, from the one that it needs most.

        A group that holds such a feed is not named again.
        """
        rows = sorted(self._rows, key=lambda row: row.kept.value)
        harmful = list(dict.fromkeys(row.lost for row in rows if row.lost and row.is_harmful))
        return [lost for lost in harmful if not any(set(other) < set(lost) for other in harmful)]

    def to_frame(self) -> pl.DataFrame:
        """A row for each `change`: the variables `lost`, the gain `kept` with `_low` and `_high`, and each metric."""
        rows = [
            {"change": row.change, "lost": list(row.lost)} | estimate_columns("kept", row.kept) | row.metrics
            for row in self._rows
        ]
        return pl.DataFrame(rows, schema_overrides={"lost": pl.List(pl.String)}).fill_nan(None)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The rows of the table as points, with harmful changes in orange. With a `path`, it is also saved."""
        from unfilled.report import robustness_plot, style

        rows = self._listed()
        metrics = {title_of(name): [row.metrics[name] for row in rows] for name in self._shown}
        changes = [row.change for row in rows]
        kept = [row.kept for row in rows]
        return style.save(
            robustness_plot.draw(changes, kept, [row.is_harmful for row in rows], metrics), path
        )

    def _listed(self) -> list[ChangeScore]:
        """All changes of frequency, the user's own losses, and those others that cost the most."""
        losses = sorted(
            (row for row in self._rows if row.lost and not row.is_asked), key=lambda row: row.kept.value
        )
        return [row for row in self._rows if row.is_asked or not row.lost] + losses[:_MOST_LISTED]

    def _parts(self) -> list[Any]:
        rows = [["Change", *map(title_of, self._shown), "Gain kept (95% interval)"]]
        for row in self._listed():
            values = ["" if np.isnan(value := row.metrics[name]) else f"{value:.3f}" for name in self._shown]
            kept = "{:z.0%} ({:z.0%} to {:z.0%})".format(*row.kept) if np.isfinite(row.kept).all() else ""
            rows.append([row.change, *values, "" if row.change == AS_IT_IS else kept])
        n_more = len(self._rows) + 1 - len(rows)
        more = [f"The loss of {counted(n_more, 'further feed')} costs less."] if n_more else []
        return [
            f"{counted(self.n_samples, 'sample')}, predicted again after each change",
            Grid.of_numbers(rows),
            *more,
            self._verdict(),
            "The gain is in log likelihood, over giving everyone the base rate, so worse ranking and worse calibration "
            "both lower it. Variables that are measured together are lost together.",
            *self.notes,
        ]

    def _verdict(self) -> str:
        if np.isnan(self._rows[0].kept.low):
            return "On this data the model is not clearly better than the base rate, so no feed can be named as needed."
        if self.needs:
            feeds = (listed(map(self._vocabulary.title_of, each), 6) for each in self.needs[:8])
            return f"The model cannot do without: {'; '.join(feeds)}."
        if any(row.lost and row.kept.value < _LEAST_KEPT for row in self._rows):
            return "Some losses seem to cost much, but there are too few samples to name a feed as needed."
        return f"No loss of variables here takes more than {1 - _LEAST_KEPT:.0%} of the gain."


def measured(
    fits: Sequence[tuple[Supervised, np.ndarray]],
    data: Labelled,
    scorer: Scorer,
    rng: np.random.Generator,
    *,
    n_predictions: int,
    without: Mapping[str, Sequence[str]] | None = None,
    notes: Sequence[str] = (),
) -> Robustness:
    """The scores of `data` under each change, on as many samples as take about `n_predictions`.

    `fits` has each fitted model with the positions that it predicts, and `without` further variables to lose.
    """
    view = trained(fits[0][0]).view
    asked = {title: tuple(lost) for title, lost in (without or {}).items() if lost}
    titled = dict.fromkeys([*asked.items(), *_usual_losses(data.cohort, view)])
    losses = dict(zip(numbered([title for title, _ in titled]), (lost for _, lost in titled), strict=True))
    changes = _frequencies(view, rng) | {name: _losing(view, lost) for name, lost in losses.items()}
    weighed = np.flatnonzero(data.weights)
    chosen = weighed[spaced(len(weighed), max(n_predictions // len(changes), 200))]
    if len(chosen) < len(weighed):
        notes = [*notes, f"The samples are drawn from all {len(data.cohort):,}."]
    parts = [(trained(model), own) for model, rows in fits if len(own := np.intersect1d(rows, chosen))]
    order = np.concatenate([rows for _, rows in parts])
    scorer = scorer[order]
    groups = data.groups[order]
    targets = [own.task.targets(data.values[rows], data.weights[rows]) for own, rows in parts]
    outputs = {}
    with progress("Changing the data", parts[0][0].usage.verbose) as report:
        for number, (name, change) in enumerate(changes.items()):
            report(number / len(changes), f"{number} of {len(changes)} changes")
            outputs[name] = [
                own.outputs(changed(data.cohort[rows], _with_sources(own.view, view), change))
                for own, rows in parts
            ]
    kept = _kept([own.task for own, _ in parts], targets, outputs, groups, rng)
    rows = []
    for name, each in outputs.items():
        predictions = np.concatenate(
            [scorer.predictions(own.task, x) for (own, _), x in zip(parts, each, strict=True)]
        )
        metrics = scorer.scores(predictions)(scorer.weights)
        rows.append(
            ChangeScore(
                name,
                losses.get(name, ()),
                kept[name],
                {key: float(x) for key, x in metrics.items()},
                name in asked,
            )
        )
    shown = (
        *scorer.shortlist.headline,
        *(["calibration_slope"] if "calibration_slope" in rows[0].metrics else []),
    )
    return Robustness(len(order), tuple(notes), rows, shown, view.vocabulary)


def _with_sources(own: View, first: View) -> View:
    """A fold's view with the variables of the first fold's before its own, since changes go by their positions."""
    return replace(own, vocabulary=first.vocabulary.extended_by(own.vocabulary))


def _kept(
    tasks: list[Task],
    targets: list[Targets],
    outputs: dict[str, list[np.ndarray]],
    groups: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Estimate]:
    """The share of the gain in log likelihood over the base rate that each change keeps. Lists have each fit's part."""
    constant = [
        np.tile(task.best_constant(each), (len(each), 1)) for task, each in zip(tasks, targets, strict=True)
    ]
    edges = np.cumsum([len(each) for each in targets])[:-1]

    def shares(weight: np.ndarray) -> dict[str, float]:
        weighted = [
            Targets(each.values, each.weights * w)
            for each, w in zip(targets, np.split(weight, edges), strict=True)
        ]

        def loss(parts: list[np.ndarray]) -> float:
            return sum(task.own_loss(x, y) for task, x, y in zip(tasks, parts, weighted, strict=True))

        base = loss(constant)
        gains = {name: base - loss(parts) for name, parts in outputs.items()}
        return {
            name: gain / gains[AS_IT_IS] if gains[AS_IT_IS] > 0 else np.nan for name, gain in gains.items()
        }

    return intervals(shares, groups, rng, _N_RESAMPLES)


def _frequencies(view: View, rng: np.random.Generator) -> dict[str, Change]:
    """The data as it is, and the changes in how often everything is measured."""
    noun = "cells" if view.window.clock is None else "observations"

    def thinning(share: float) -> Change:
        return lambda entries: (rng.random(len(entries.record)) < share) | ~entries.is_measured

    changes: dict[str, Change] = {
        AS_IT_IS: lambda entries: np.ones(len(entries.record), dtype=np.int64),
        f"Two thirds of the {noun}": thinning(2 / 3),
        f"A third of the {noun}": thinning(1 / 3),
    }
    if view.window.clock is not None:
        changes["Each observation twice"] = lambda entries: 1 + entries.is_measured
    return changes | {"Nothing at all": lambda entries: np.zeros(len(entries.record), dtype=np.int64)}


def _usual_losses(cohort: CohortData, view: View) -> list[tuple[str, tuple[str, ...]]]:
    """The variables of each of the commonest feeds, and of all that is measured often or seldom, after a title."""
    feeds = Feeds.fit(cohort, view)
    names = np.array(view.vocabulary.sources, dtype=object)
    is_seen = (feeds.share > 0) & (names != ELAPSED)
    share = np.bincount(feeds.feed, feeds.share * is_seen) / np.bincount(feeds.feed)
    common = [feed for feed in np.argsort(-share, kind="stable")[:_MOST_FEEDS] if share[feed] >= _RAREST_FEED]
    singly = [tuple(names[is_seen & (feeds.feed == feed)]) for feed in common]
    losses = [(f"Without {listed(map(view.vocabulary.title_of, lost), 3)}", lost) for lost in singly]
    is_measured = is_seen & (feeds.frequency > 0)
    is_rare = feeds.frequency < feeds.natural_cut()
    groups = {"rarer": tuple(names[is_measured & is_rare]), "commoner": tuple(names[is_measured & ~is_rare])}
    for word, lost in groups.items():
        if all(groups.values()) and lost not in singly:
            losses.append((f"Without the {len(lost):,} {word} variables", lost))
    return losses


def _losing(view: View, lost: Sequence[str]) -> Change:
    positions = [view.vocabulary.sources.index(name) for name in lost]
    return lambda entries: ~np.isin(entries.source, positions)
