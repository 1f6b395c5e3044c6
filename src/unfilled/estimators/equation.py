"""`Equation`: an additive model as it would be published, from which a reader can work out every prediction."""

import math
import os
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from unfilled.errors import quoted
from unfilled.estimators.trained import TrainedSupervised
from unfilled.features.summaries import Feature, Summaries
from unfilled.features.variable_types import RARE, Variable
from unfilled.features.vocabulary import Vocabulary
from unfilled.metrics.bootstrap import Z_95
from unfilled.models.additive import FittedAdditive
from unfilled.models.base import Fitted
from unfilled.models.ensemble import Blend
from unfilled.models.terms import Term
from unfilled.report.text import Grid, Shown, number
from unfilled.tasks.base import Formula

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOT_MEASURED = "not measured"
_MOST_POINTS = 100
_CHARTED_REACH = 4.0
"""How far from the typical sample the table of total points goes, in log odds or the like."""


def equation_of(model: TrainedSupervised) -> "Equation | None":
    """That of an additive model, also after updates; of any other, `None`."""
    vocabulary = model.view.vocabulary
    if (found := _summed(model.fitted, vocabulary, model.calibration.slope)) is None:
        return None
    intercepts, terms = found
    columns = Summaries(model.view.window, vocabulary, tuple(terms)).columns
    typical = sum(term(np.array([term.typical]))[0] @ model.task.effects for term in terms.values())
    return Equation(
        model,
        list(zip(columns, terms.values(), strict=True)),
        [feature.variable for feature in terms],
        intercepts + model.calibration.biases + typical,
    )


def _summed(
    fitted: Fitted, vocabulary: Vocabulary, factor: float
) -> tuple[np.ndarray, dict[Feature, Term]] | None:
    """The intercepts and the terms of `factor` times a model that is additive, or a plain sum of such."""
    terms: dict[Feature, Term] = {}
    if isinstance(fitted, FittedAdditive):
        unknown = fitted.summaries.vocabulary.rare_level
        for feature, term in zip(fitted.summaries.features, fitted.terms, strict=True):
            term = term.with_levels(vocabulary.n_levels[feature.variable], unknown[feature.variable])
            terms[feature] = term.scaled(factor)
        return factor * fitted.intercepts, terms
    if not isinstance(fitted, Blend) or fitted.gate is not None:
        return None
    intercepts = []
    for member in (each for each in fitted.members if each.is_used):
        if (own := _summed(member.fitted, vocabulary, factor * member.weight)) is None:
            return None
        intercepts.append(own[0])
        terms |= {key: terms[key].plus(term) if key in terms else term for key, term in own[1].items()}
    return np.sum(intercepts, axis=0), terms


class Contrast(NamedTuple):
    """One value of a variable against another."""

    shrunk: float
    """What the model predicts with."""
    unshrunk: float
    low: float
    high: float


class Line(NamedTuple):
    """One knot or level of a term, or its "not measured", in one score."""

    variable: str
    label: str
    value: float | None
    """For a knot."""
    adds: float
    points: float
    effect: Contrast | None
    """On the scale of the score."""
    against: str


@dataclass(frozen=True, repr=False, eq=False)
class Equation(Shown):
    """The terms of an additive model with their intervals, the rule from their sum, a points chart and an example.

    Examples:
        >>> import unfilled as uf
        >>> _, table, labels = uf.datasets.simulate(600)
        >>> model = uf.Classifier("additive", random_state=0).fit(table.drop("patient"), labels["died"])
        >>> model.equation().to_frame().columns
        ['score', 'variable', 'label', 'value', 'adds', 'points', 'effect', 'unshrunk', 'low', 'high', 'against']
    """

    _model: TrainedSupervised
    _terms: list[tuple[Variable, Term]]
    _sources: list[int]
    """The variable that each term is a summary of."""
    _typical: np.ndarray
    """The outputs for a sample at which every term adds 0."""

    @property
    def intercepts(self) -> dict[str, float]:
        """What each score starts from."""
        return dict(zip(self._formula.scores, self._formula.intercepts.tolist(), strict=True))

    def to_frame(self) -> pl.DataFrame:
        """A row for each knot (`value`), level and "not measured" of each `variable`, in each `score`.

        It has what that `adds`, its `points`, and the `effect` that the model predicts with: an odds or hazard ratio,
        or for a quantity a difference. `low` and `high` are the 95% interval of that effect `unshrunk`, and `against`
        says what is compared.
        """
        rows = [
            (name, *line[:5], *self._effect(line), line.against or None)
            for name, lines in zip(self._formula.scores, self._lines, strict=True)
            for line in lines
        ]
        texts = ("score", "variable", "label")
        numbers = ("value", "adds", "points", "effect", "unshrunk", "low", "high")
        schema = dict.fromkeys(texts, pl.String) | dict.fromkeys(numbers, pl.Float64) | {"against": pl.String}
        return pl.DataFrame(rows, schema, orient="row")

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """A nomogram of the chosen cause, or else of the first score. With a `path`, it is also saved."""
        from unfilled.report import points_plot, style

        scales: dict[str, list[points_plot.Tick]] = {}
        for line in self._lines[self._formula.charted]:
            tick = points_plot.Tick(line.points, line.label, line.value, line.label.startswith(_NOT_MEASURED))
            scales.setdefault(line.variable, []).append(tick)
        totals, predictions = self._chart()
        labels = (
            [self._shown(each) for each in next(iter(predictions.values()))] if len(predictions) == 1 else []
        )
        figure = points_plot.draw(scales, totals, self._formula.result, labels)
        if len(self._lines) > 1:
            figure.suptitle(f"Points toward {self._formula.scores[self._formula.charted]}", parse_math=False)
        return style.save(figure, path)

    @cached_property
    def _formula(self) -> Formula:
        return self._model.task.formula(self._typical)

    @cached_property
    def _lines(self) -> list[list[Line]]:
        """The printed lines of each score."""
        found = []
        for score in range(len(self._formula.scores)):
            terms = [_lines_of(*each, score, self._formula.unit) for each in self._terms]
            point = max((np.ptp([line.adds for line in own]) for own in terms), default=0) / _MOST_POINTS or 1
            found.append(
                [
                    line._replace(points=(line.adds - min(each.adds for each in own)) / point)
                    for own in terms
                    for line in own
                ]
            )
        return found

    def _scale(self, score: int) -> tuple[float, float]:
        """What the terms add together with no points, and what one point adds."""
        least: dict[str, float] = {}
        for line in self._lines[score]:
            least[line.variable] = min(line.adds, least.get(line.variable, math.inf))
        spans = (line.adds - least[line.variable] for line in self._lines[score])
        return sum(least.values()), max(spans, default=0) / _MOST_POINTS or 1

    def _predicted(self, added: np.ndarray) -> dict[str, np.ndarray]:
        """The predictions where the terms add so much, as (samples, scores)."""
        task = self._model.task
        return task.curves(self._typical + added / (self._formula.unit or 1) @ task.effects)[1]

    def _chart(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Round totals of points, and the predictions at them. With several scores, one total does not give any."""
        if len(self._lines) > 1:
            return np.zeros(0), {}
        (floor, point) = self._scale(0)
        reach = _CHARTED_REACH * self._formula.unit
        most: dict[str, float] = {}
        for line in self._lines[0]:
            most[line.variable] = max(line.points, most.get(line.variable, 0))
        low, high = np.clip((np.array([-reach, reach]) - floor) / point, 0, sum(most.values()))
        step = next((each for each in (5, 10, 20, 25, 50, 100, 200) if high - low <= 12 * each), 500)
        totals = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
        return totals, self._predicted((floor + point * totals)[:, None])

    def _effect(self, line: Line) -> tuple[Any, ...]:
        if line.effect is None:
            return None, None, None, None
        return tuple(
            map(float, np.exp(np.clip(line.effect, -700, 700)) if self._formula.ratio else line.effect)
        )

    def _amount(self, value: float, sign: str = "+") -> str:
        """A part of a score, with the decimals that keep the result to three digits."""
        return f"{round(value, self._decimals) + 0:{sign}.{self._decimals}f}"

    @property
    def _decimals(self) -> int:
        return max(3 - math.floor(math.log10(self._formula.unit or 1)), 0)

    def _shown(self, prediction: float) -> str:
        return f"{prediction:.1%}" if self._formula.ratio else number(prediction)

    def _parts(self) -> list[Any]:
        model = self._model
        formula = self._formula
        parts: list[Any] = [
            f"An additive model of {model.record.outcome.title}",
            "A score is its intercept plus what each variable adds. Between two values of a number, that follows a "
            "straight line. Beyond the first and the last, it stays as it is there. A gap that training did not have "
            "adds the mean.",
        ]
        if (clock := model.view.window.clock) is not None:
            parts.append(
                f"Summaries, such as last and max, are over a window of {clock.spell(model.view.window.length)}."
            )
        for score, name in enumerate(formula.scores):
            parts += self._of_score(score, name)
        parts += [*formula.rule, *self._totals(), *self._example(), *self._of_nothing()]
        what = f"The {formula.ratio}s" if formula.ratio else "The differences"
        parts.append(
            f"{what} of the model are shrunk and calibrated, to predict well. The unshrunk ones are those of a plain "
            "regression on the same terms. Their 95% intervals cover its sampling error, but not the choice of the "
            "variables and bends, which stability includes. Neither is the effect of a treatment."
        )
        return parts + model.caveats

    def _of_score(self, score: int, name: str) -> list[Any]:
        title = (self._formula.ratio or "difference").capitalize()
        rows = [["Variable", "Value", "Adds", "Points", title, "Unshrunk (95% interval)", "For"]]
        last = None
        for line in self._lines[score]:
            effects = ["", ""]
            if line.effect is not None:
                shrunk, *interval = map(number, self._effect(line))
                effects = [shrunk, "{} ({} to {})".format(*interval)]
            variable = "" if line.variable == last else line.variable
            last = line.variable
            rows.append(
                [variable, line.label, self._amount(line.adds), f"{line.points:.0f}", *effects, line.against]
            )
        intercept = self._formula.intercepts[score]
        (floor, point) = self._scale(score)
        return [
            *([f"The terms of {name}:"] if len(self._lines) > 1 else []),
            Grid(rows, "<<>>>><"),
            f"The intercept of {name} is {self._amount(intercept, '')}. From the points, {name} is "
            f"{self._amount(intercept + floor, '')} + {point:.4g} x their total.",
        ]

    def _totals(self) -> list[Any]:
        totals, predictions = self._chart()
        if len(totals) < 2:
            return []
        names = [self._formula.result] if len(predictions) == 1 else list(predictions)
        cells = ([self._shown(each) for each in own] for own in predictions.values())
        rows = [list(row) for row in zip(map(str, totals), *cells, strict=True)]
        return [Grid([["Total points", *names], *rows], ">" * (1 + len(names)))]

    def _example(self) -> list[Any]:
        """A made-up sample. Its last variable is not measured, and each other one once, so its summaries agree."""
        rows = []
        total = np.zeros(len(self._lines))
        sources = list(dict.fromkeys(self._sources))
        values = dict.fromkeys(sources[1:][-1:], np.nan)
        for at, (variable, term) in enumerate(self._terms):
            x = values.setdefault(self._sources[at], _made_up(variable, term, at))
            label = _NOT_MEASURED if np.isnan(x) else f"{x:.12g}"
            if variable.levels and not np.isnan(x):
                label = dict(_levels(variable, term))[int(x)]
            adds = self._formula.unit * term.difference(x, term.typical)[0]
            rows.append([variable.name, label, *map(self._amount, adds)])
            total += adds
        scores = [
            "Score, with the intercept",
            "",
            *(self._amount(x, "") for x in total + self._formula.intercepts),
        ]
        heading = ["Adds"] if len(total) == 1 else [f"Adds to {name}" for name in self._formula.scores]
        return [
            Grid([["Worked example", "Value", *heading], *rows, scores], "<<" + ">" * len(total)),
            f"For this made-up patient: {self._result(self._predicted(total[None]))}.",
        ]

    def _result(self, predictions: dict[str, np.ndarray]) -> str:
        names = [self._formula.result.lower()] if len(predictions) == 1 else list(predictions)
        return ", ".join(
            f"{name} = {self._shown(each[0])}" for name, each in zip(names, predictions.values(), strict=True)
        )

    def _of_nothing(self) -> list[str]:
        """Where the terms alone do not give the prediction for an empty record."""
        if (empty := self._model.empty) is None:
            return []
        added = sum(term.difference(np.nan, term.typical)[0] for _, term in self._terms)
        if np.allclose(empty, self._typical + np.atleast_1d(added) @ self._model.task.effects, atol=1e-6):
            return []
        result = self._result(self._model.task.curves(empty[None])[1])
        return [f"Where nothing at all is measured, of these variables or any other, {result}."]


def _made_up(variable: Variable, term: Term, at: int) -> float:
    """A level, or a round value between the knots, for the term in position `at` of the worked example."""
    if variable.levels:
        levels = _levels(variable, term)[:2]
        return levels[(at + 1) % len(levels)][0]
    x = term.typical
    if not (way := term.knots[-(at % 2 == 0)] - x):
        return x
    step = 10 ** math.floor(math.log10(abs(way) / 2)) if abs(way) > 1 or x % 1 else way
    return x + round(way / 2 / step + 0.01) * step


def _lines_of(variable: Variable, term: Term, score: int, unit: float) -> list[Line]:
    """The lines of one term, as yet without points."""

    def effect(x: float, reference: float, times: float = 1.0) -> Contrast:
        shrunk, value, error = (float(each[score]) * unit * times for each in term.difference(x, reference))
        return Contrast(shrunk, value, value - Z_95 * error, value + Z_95 * error)

    def line(label: str, x: float, own: Contrast | None, against: str) -> Line:
        value = None if variable.levels or np.isnan(x) else float(x)
        return Line(variable.name, label, value, effect(x, term.typical).shrunk, 0, own, against)

    lines = []
    if variable.levels:
        reference = f"against {quoted(variable.levels[int(term.typical)])}"
        for at, label in _levels(variable, term):
            is_typical = at == term.typical
            lines.append(
                line(label, at, *((None, "") if is_typical else (effect(at, term.typical), reference)))
            )
    else:
        reference = f"against {term.typical:.12g}"
        knots = term.knots
        lines.append(line(f"{knots[0]:.12g}" if len(knots) > 1 else "measured", knots[0], None, ""))
        for low, high in pairwise(knots):
            if high - low == 1 and not low % 1:
                lines.append(line(f"{high:.12g}", high, effect(high, low), f"against {low:.12g}"))
            else:
                step = 10.0 ** math.floor(math.log10((high - low) / 2) + 1e-9)
                against = f"each {step:g} from {low:.12g} to {high:.12g}"
                lines.append(line(f"{high:.12g}", high, effect(high, low, step / (high - low)), against))
    gap = (effect(np.nan, term.typical), reference) if term.has_gaps else (None, "none in training")
    is_rest = bool(variable.levels) and RARE not in variable.levels
    return [*lines, line(f"{_NOT_MEASURED}, or not listed" if is_rest else _NOT_MEASURED, np.nan, *gap)]


def _levels(variable: Variable, term: Term) -> list[tuple[int, str]]:
    """The position and the label of each level, or of the first of several that share a constant."""
    alike: dict[bytes, list[int]] = {}
    for at, row in enumerate(term.basis[:-1]):
        alike.setdefault(row.tobytes(), []).append(at)
    found = []
    for positions in alike.values():
        if any(variable.levels[at] == RARE for at in positions):
            found.append((positions[0], "any other"))
        else:
            found += [(at, variable.levels[at]) for at in positions]
    return sorted(found, key=lambda each: (each[1] == "any other", each[0] != term.typical))
