"""`sample_size`: how many patients it takes to develop a model."""

import math
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import polars as pl

from unfilled import rules
from unfilled.errors import InputError, counted, kw
from unfilled.metrics import sample_size as criteria
from unfilled.report.text import Grid, Shown

_INNER_SHARE = rules.Rule(
    "a share between 0 and 1, such as 0.2", lambda value: rules.SHARE.holds(value) and value > 0
).or_none()
_RULES = {"n_parameters": rules.COUNT, "prevalence": _INNER_SHARE, "r2": _INNER_SHARE} | dict.fromkeys(
    ("rate", "horizon", "follow_up"), rules.POSITIVE.or_none()
)


def sample_size(
    *,
    n_parameters: int,
    r2: float | None = None,
    prevalence: float | None = None,
    rate: float | None = None,
    horizon: float | None = None,
    follow_up: float | None = None,
) -> "SampleSize":
    """The fewest patients on which to develop a regression model (Riley et al., BMJ 2020). Other models need more.

    Args:
        n_parameters: How many coefficients are considered, before any are chosen.
        r2: The Cox-Snell R squared that the model is expected to have. By default, 15% of the largest possible.
        prevalence: For a yes-or-no outcome, the share who have it.
        rate: For a time to an event, the events in each unit of time at risk.
        horizon: With `rate`, the time by which risks are wanted.
        follow_up: With `rate`, the mean follow-up.

    >>> sample_size(n_parameters=24, prevalence=0.174, r2=0.288).n
    662
    """
    rules.check(SimpleNamespace(**locals()), _RULES)
    if prevalence is not None and (rate, horizon, follow_up) == (None, None, None):
        events_each = prevalence
        most_r2 = criteria.most_r2_of_share(prevalence)
        precision = criteria.for_the_share(prevalence)
    elif prevalence is None and rate and horizon and follow_up:
        if (events_each := rate * follow_up) > 1:
            raise InputError(
                f"{kw.rate} times {kw.follow_up} is {events_each:g} events for each patient, who can have one at "
                "most. Give both in the same unit of time, and the rate for one patient."
            )
        most_r2 = criteria.most_r2_of_events(events_each)
        precision = criteria.for_the_risk_by(horizon, rate, follow_up)
    else:
        raise InputError(
            f"Give {kw.prevalence} for a yes-or-no outcome, or else {kw.rate}, {kw.horizon} and {kw.follow_up} for a "
            "time to an event."
        )
    if r2 is not None and r2 >= most_r2:
        raise InputError(
            f"For this outcome, Cox and Snell's R squared is at most {most_r2:.3f}. If {r2:g} is Nagelkerke's, pass "
            f"{kw.r2(round(r2 * most_r2, 4))}."
        )
    sizes = criteria.against_overfitting(n_parameters, most_r2, r2) | precision
    n = max(sizes.values())
    r2 = criteria.ASSUMED_SHARE * most_r2 if r2 is None else r2
    return SampleSize(n, math.ceil(n * events_each), n_parameters, r2, most_r2, sizes)


@dataclass(frozen=True, repr=False)
class SampleSize(Shown):
    """What each criterion asks for. `n` is the largest."""

    n: int
    n_events: int
    n_parameters: int
    r2: float
    _most_r2: float
    _criteria: dict[str, int]

    def to_frame(self) -> pl.DataFrame:
        """A row for each `criterion`, with its `n`."""
        return pl.DataFrame({"criterion": list(self._criteria), "n": list(self._criteria.values())})

    def _parts(self) -> list[Any]:
        return [
            f"At least {counted(self.n, 'patient')} with {counted(self.n_events, 'event')}, which is "
            f"{self.n_events / self.n_parameters:.1f} events for each parameter",
            Grid(
                [["Criterion", "Patients"], *([title, f"{n:,}"] for title, n in self._criteria.items())], "<>"
            ),
            f"This assumes a Cox-Snell R squared of {self.r2:.3f}, of a possible {self._most_r2:.3f}. The criteria "
            "(Riley et al., BMJ 2020) are for regression, and are a floor for other models.",
        ]
