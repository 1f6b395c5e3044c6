"""The threshold at which a classifier's alerts meet a stated aim."""

from bisect import bisect_left

import numpy as np

from unfilled import rules
from unfilled.errors import InputError, kw, listed, warn
from unfilled.metrics.alerts import AlertScores, Schedule
from unfilled.metrics.classification import decision_scores
from unfilled.metrics.curves import Risks

_AIMS = {
    "sensitivity": rules.PART,
    "specificity": rules.PART,
    "events_caught": rules.PART,
    "false_alerts_per_day": rules.NOT_NEGATIVE,
}


def one_aim(aims: dict[str, float | None]) -> tuple[str, float]:
    given = [(name, value) for name, value in aims.items() if value is not None]
    if len(given) != 1:
        raise InputError(f"State one aim for the threshold: {', '.join(str(kw(name)) for name in _AIMS)}.")
    name, value = given[0]
    if not _AIMS[name].holds(value):
        raise InputError(f"{kw(name)} must be {_AIMS[name].expected}, not {value!r}.")
    return name, value


def threshold_for(name: str, aim: float, risks: Risks, schedule: Schedule | None) -> float:
    """The highest that finds enough of the cases, or the lowest that gives few enough false alerts."""
    risk, case, control = risks

    def score(threshold: float) -> float:
        scores = decision_scores(alert := risk >= threshold, case, control, 0.5)
        if name not in scores and schedule is not None:
            scores = AlertScores(schedule, case > 0, alert)(case + control)
        if name not in scores:
            way_out = (
                kw.every if schedule is None else f"{kw.day}, such as {kw.day(24)} if the times are hours"
            )
            raise InputError(f"{kw(name)} counts alerts over time. Read the data with {way_out}.")
        return scores[name]

    candidates = np.append(np.unique(risk), np.nextafter(risk.max(), 1))
    if name in ("sensitivity", "events_caught"):
        return float(candidates[bisect_left(candidates, True, key=lambda each: score(each) < aim) - 1])
    sign = 1 if name == "specificity" else -1
    at = bisect_left(candidates[:-1], True, key=lambda each: sign * score(each) >= sign * aim)
    if at == len(candidates) - 1:
        warn(
            f"Only a threshold above every risk here meets {listed([name])}, so it gives no alert. Ask for less."
        )
    return float(candidates[at])
