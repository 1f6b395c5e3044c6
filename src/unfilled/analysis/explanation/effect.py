"""`effect`: how a model's prediction moves with one variable."""

import math
import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from unfilled.data.cells.notes import Notes
from unfilled.data.cohort.samples import CohortData
from unfilled.data.cohort.splits import generator
from unfilled.errors import InputError, counted, quoted
from unfilled.estimators.base import allowing, trained
from unfilled.estimators.supervised import check_supervised
from unfilled.features.damage import changed
from unfilled.features.variable_types import Variable
from unfilled.features.view import View
from unfilled.features.vocabulary import Translation
from unfilled.features.windows import Visible
from unfilled.report.text import Grid, Shown, aligned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SAMPLES = 500
_MOST_SEARCHED = 20_000
_MOST_VALUES = 25
_MOST_LINES = 6


def effect(
    model: Any,
    X: Any,
    variable: str,
    *,
    horizon: Any = None,
    cause: Any = None,
    allow: Any = None,
    random_state: Any = 0,
) -> "Effect":
    """The mean prediction with one variable set to each of its values, and with it not measured.

    It is partial dependence, over up to 500 of the samples that have the variable. On events, all its observations
    in the window take the value. It shows what the model does, not what a treatment would.

    Args:
        model: A fitted `Classifier`, `Regressor` or `Survival`.
        X: Data, which needs no outcomes.
        variable: One of the model's `variables_`, or what results call it.
        horizon: For survival, the time by which the risk is; by default, the model's own.
        cause: A competing event, to give the risk of that.
        allow: Words that overrule a refusal, for this call.
        random_state: The seed of the draw.

    >>> import unfilled as uf
    >>> _, table, labels = uf.datasets.simulate(400)
    >>> model = uf.Classifier("linear", random_state=0).fit(table.drop("patient"), labels["died"])
    >>> effect(model, table.drop("patient"), "sex").to_frame().columns
    ['label', 'value', 'share', 'risk', 'lower_quartile', 'upper_quartile']
    """
    check_supervised(model, "effect")
    own = trained(allowing(model, allow)).focused(horizon, cause)
    notes = Notes()
    view = own.view
    cohort = own.cohort(X, notes=notes)
    at = view.vocabulary.position(variable)
    cohort = cohort[generator(random_state).permutation(len(cohort))[:_MOST_SEARCHED]]
    having, last = _last_values(cohort, view, at)
    if not len(having):
        raise InputError(f"No sample of the data has {quoted(variable)}. Give data in which it is measured.")
    kind = view.vocabulary.variables[at]
    values, counts = _grid(kind, last)
    some = cohort[having[:_MOST_SAMPLES]]
    some = changed(some, view, lambda entries: np.ones(len(entries.record), dtype=int), np.arange(len(some)))
    source = view.vocabulary.sources.index(kind.source)
    cohorts = [_set_to(some, cohort[having[np.abs(last - x).argmin()]], view, at, x) for x in values]
    cohorts.append(changed(some, view, lambda entries: entries.source != source))
    outputs = np.concatenate([own.outputs(each) for each in cohorts])
    scale, predictions = own.task.curves(outputs)
    lines = {name: _summary(each.reshape(len(cohorts), -1)) for name, each in predictions.items()}
    shares = np.append(counts, len(cohort) - len(having)) / len(cohort)
    return Effect(
        replace(kind, name=view.vocabulary.names[at]),
        len(some),
        (*notes.lines, *own.caveats),
        scale + own.task.by_when,
        values,
        shares,
        lines,
    )


def _summary(predictions: np.ndarray) -> np.ndarray:
    return np.array([predictions.mean(axis=1), *np.quantile(predictions, [0.25, 0.75], axis=1)])


def _last_values(cohort: CohortData, view: View, variable: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples that have the variable, and the last value of each."""
    last = np.full(len(cohort), np.nan)
    for seen in view.vocabulary.observations(cohort, view.window):
        last[seen.cohort_sample[seen.variable == variable]] = seen.value[seen.variable == variable]
    return np.flatnonzero(~np.isnan(last)), last[~np.isnan(last)]


def _grid(variable: Variable, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values to try, and how many of those that were `found` lie nearest to each.

    They are the commonest levels, or round numbers between the 1st and the 99th percentile.
    """
    distinct, counts = np.unique(found, return_counts=True)
    if variable.levels or len(distinct) <= _MOST_VALUES:
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_VALUES])
        return distinct[kept], counts[kept]
    low, high = np.quantile(found, [0.01, 0.99])
    low, high = (low, high) if low < high else distinct[[0, -1]]
    steps = 10 ** math.floor(math.log10((high - low) / _MOST_VALUES)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax((high - low) / steps < _MOST_VALUES)]
    multiples = np.arange(math.ceil(low / step), math.floor(high / step) + 1)
    nearest = (np.round(found / step).clip(multiples[0], multiples[-1]) - multiples[0]).astype(np.int64)
    return np.array([float(f"{x:.12g}") for x in multiples * step]), np.bincount(
        nearest, minlength=len(multiples)
    )


def _set_to(cohort: CohortData, donor: CohortData, view: View, variable: int, value: float) -> CohortData:
    """The samples with every observation of a variable at `value`. A level is written as the sample `donor` has it."""
    store = cohort.store
    translate = Translation(view.vocabulary, cohort.store)
    everything = np.arange(len(store.code))
    is_own = (
        translate(Visible(1, 0 * everything, store.time, store.code, store.number, everything))[0] == variable
    )
    seen = next(view.window.visible(donor))
    given, number = translate(seen)
    last = np.flatnonzero((given == variable) & ~np.isnan(number))[-1]
    is_level = view.vocabulary.variables[variable].kind != "number" or np.isnan(seen.number[last])
    code = np.where(is_own, seen.code[last], store.code)
    numbers = store.number.copy()
    numbers[is_own] = seen.number[last] if is_level else value
    # An age, or a time since the start, is otherwise worked out anew for each sample.
    computed: dict[str, Any] = {
        name: None for name in ("birth_code", "elapsed_code") if getattr(store, name) == seen.code[last]
    }
    return CohortData(replace(cohort.samples, store=replace(store, code=code, number=numbers, **computed)))


@dataclass(frozen=True, repr=False, eq=False)
class Effect(Shown):
    """The mean prediction at each value of a variable. It prints as a table."""

    _variable: Variable
    n_samples: int
    notes: tuple[str, ...]
    _scale: str
    _values: np.ndarray
    _shares: np.ndarray
    _lines: dict[str, np.ndarray]

    @property
    def _labels(self) -> list[str]:
        if self._variable.kind == "event":
            return ["happened", "not recorded"]
        levels = self._variable.levels
        return [*(levels[int(x)] if levels else f"{x:.12g}" for x in self._values), "not measured"]

    def to_frame(self) -> pl.DataFrame:
        """A row for each `label`, of which the last is "not measured", with any number as its `value`.

        `share` is that of the samples which lie nearest to it. Then comes the mean `risk` or `prediction` with its
        quartiles over the samples or, of more than two classes, each mean `p_<class>`.
        """
        numbers = [x if self._variable.kind == "number" else None for x in self._values.tolist()]
        columns = {
            "label": self._labels,
            "value": pl.Series([*numbers, None], dtype=pl.Float64),
            "share": self._shares,
        }
        columns |= {name: each[0] for name, each in self._lines.items()}
        if len(self._lines) == 1:
            _, columns["lower_quartile"], columns["upper_quartile"] = next(iter(self._lines.values()))
        return pl.DataFrame(columns)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """The curve over the spread of the data, with "not measured" beside it. With a `path`, it is also saved."""
        from unfilled.report import effect_plot, style

        *labels, absent = self._labels
        values = self._values.tolist() if self._variable.kind == "number" else labels
        lines = dict(sorted(self._lines.items(), key=lambda line: -line[1][0].max())[:_MOST_LINES])
        return style.save(
            effect_plot.draw(self._variable.name, self._scale, values, self._shares, lines, absent), path
        )

    def _parts(self) -> list[Any]:
        columns = [[self._variable.name, *self._labels], ["Share", *(f"{each:.0%}" for each in self._shares)]]
        for name, each in self._lines.items():
            mean, lower, upper = np.reshape(aligned(each.ravel()), each.shape)
            if len(self._lines) > 1:
                columns.append([name, *mean])
            else:
                columns += [["Mean", *mean], ["Quartiles", *map("{} to {}".format, lower, upper)]]
        return [
            f"{self._scale} of {counted(self.n_samples, 'sample')}, at each value of {quoted(self._variable.name)}",
            Grid.of_numbers(list(zip(*columns, strict=True))),
            "The other variables stay as they are. This is what the model does, not what a treatment would.",
            *self.notes,
        ]
