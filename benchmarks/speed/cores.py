"""Fits on all cores against `n_jobs=1`: on an idle machine, and beside other programs that each keep a core busy."""

import subprocess
import sys
from contextlib import ExitStack

import numpy as np

import unfilled as uf
from benchmarks.data import DEATH, icu, simulated_table
from benchmarks.harness import Table, seconds


def measure(run):
    stays, (X, y) = icu(run), simulated_table(run.size(2_000, 40), 20)
    few, many = stays[: run.size(1_500, 30)], stays[: run.size(3_200, 40)]
    summit = run.estimator(uf.Classifier, "summit", window=48, step=2, max_epochs=3)
    jobs = {
        '`"auto"` on 3,200 stays': (run.estimator(uf.Classifier, window=48), many, DEATH, [0, 1]),
        '`"auto"` on a simulated table': (run.estimator(uf.Classifier), X, y, [0, 1]),
        '`"summit"`, 3 epochs of 1,500 stays': (summit, few, DEATH, [0, 1, 4]),
    }
    summit.fit(stays[:30], DEATH)  # Loads torch.
    rows = []
    for label, (model, inputs, outcome, loads) in jobs.items():
        for n_others in run.size(loads, loads[:1]):
            (alone, expected), (together, found) = (
                fitted(model, n, inputs, outcome, n_others) for n in (1, None)
            )
            assert np.array_equal(found, expected)
            rows.append([label, n_others, f"{alone:.1f}", f"{together:.1f}", f"{together / alone:.2f}"])
    return {"times": Table(["Fit", "Other programs", "`n_jobs=1` (s)", "Default (s)", "Ratio"], rows)}


def fitted(model, n_jobs, X, y, n_others):
    """The seconds of a fit beside so many programs, and some of its predictions."""
    with ExitStack() as stack:
        for _ in range(n_others):
            stack.callback(
                stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill
            )
        fitting = seconds(model.set_params(n_jobs=n_jobs).fit, X, y)
    return fitting, model.predict_proba(X[:200])
