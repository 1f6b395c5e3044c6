"""A simulated ward. It shows what data to bring, and says nothing about real patients."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from unfilled.data.cohort.splits import generator
from unfilled.errors import InputError

_TESTS = {
    "heart rate": (82, 11, 0.8, 14, 0),
    "systolic pressure": (122, 14, -0.7, 12, 0),
    "temperature": (37.0, 0.5, 0.4, 8, 1),
    "lactate": (1.8, 0.5, 1.2, 2, 1),
    "creatinine": (95, 20, 0.7, 2, 0),
    "sodium": (139, 3, 0.0, 2, 0),
}
"""Usual value, spread, the move per unit of severity in spreads, measurements in two days, decimals."""
_HOURS = 48


class Tables(NamedTuple):
    events: pl.DataFrame
    static: pl.DataFrame
    labels: pl.DataFrame


def simulate(n_patients: int = 2000, *, random_state: Any = 0) -> Tables:
    """Simulated admissions, as the polars frames `events`, `static` and `labels`.

    Each patient has a hidden severity that drifts over two days. It moves the measurements, sicker patients
    are measured more often, and with age its last value sets the risk of the outcome `died`.

    >>> simulate(10).events.columns
    ['patient', 'time', 'test', 'result']
    """
    if n_patients < 1:
        raise InputError(f"n_patients must be at least 1, not {n_patients}.")
    rng = generator(random_state)
    patient = np.arange(1001, 1001 + n_patients)
    first = rng.normal(0, 0.7, n_patients)
    drift = rng.normal(0, 0.8, n_patients)
    age = rng.normal(66, 14, n_patients).clip(18, 99).round()
    admitted = np.datetime64("2024-01-01", "ms") + rng.integers(365 * 1440, size=n_patients).astype("m8[m]")
    parts = []
    for test, (usual, spread, effect, rate, decimals) in _TESTS.items():
        who = np.repeat(np.arange(n_patients), rng.poisson(rate * np.exp(0.2 * first)))
        minute = rng.integers(_HOURS * 60, size=len(who))
        severity = first[who] + drift[who] * minute / (_HOURS * 60)
        noise = rng.normal(0, 0.5, n_patients)[who] + rng.normal(0, 0.7, len(who))
        result = (usual + spread * (effect * severity + noise)).clip(usual / 10).round(decimals)
        time = admitted[who] + minute.astype("m8[m]")
        parts.append(pl.DataFrame({"patient": patient[who], "time": time, "test": test, "result": result}))
    static = pl.DataFrame(
        {
            "patient": patient,
            "age": age.astype(int),
            "sex": rng.choice(["female", "male"], n_patients),
            "smoker": pl.Series(rng.choice(["never", "former", "current", ""], n_patients)).replace("", None),
        }
    )
    died = rng.random(n_patients) < expit(-2.6 + 2.0 * (first + drift) + 0.03 * (age - 66))
    labels = pl.DataFrame({"patient": patient, "admitted": admitted, "died": np.where(died, "yes", "no")})
    return Tables(pl.concat(parts).unique().sort("patient", "time", "test", "result"), static, labels)
