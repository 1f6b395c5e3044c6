"""Time and memory of AnyNet fits as rows (`adult.data`) and columns (simulated) grow tenfold.

Each fit runs in a new process, after a tiny fit that loads the libraries. Memory is the rise of the peak.
"""

from functools import partial

import unfilled as uf
from benchmarks.data import simulated_table, uci
from benchmarks.harness import Table, peak_gib, seconds

ESTIMATORS = {
    "`Classifier`": uf.Classifier,
    "`Autoencoder`": uf.Autoencoder,
    "`Clusterer`, one start": partial(uf.Clusterer, n_clusters=4, n_init=1),
}
N_EPOCHS = 4
"""Fixed, so that neither early stopping nor the schedule hides the growth."""


def measure(run):
    rows = []
    for label in ESTIMATORS:
        for axis, size in run.size({"rows": 3000, "columns": 50}, {"rows": 40, "columns": 2}).items():
            short, little = run.apart(cost, label, axis, size, N_EPOCHS)
            long, much = run.apart(cost, label, axis, 10 * size, N_EPOCHS)
            growth = f"{size:,} to {10 * size:,} {axis}"
            times = f"{short:.1f} to {long:.1f}"
            rows.append([label, growth, times, f"{long / short:.1f}", f"{little:.0f} to {much:.0f}"])
    whole, _ = run.apart(cost, "`Classifier`", "rows", 1000, None)
    run.notes.append(f"A whole Classifier fit on 1,000 rows takes {whole:.0f} seconds.")
    return {"growth": Table(["Estimator", "Growth", "Seconds", "Time ratio", "MiB"], rows)}


def cost(run, label, axis, size, max_epochs):
    """The seconds and the MiB of one fit."""
    if axis == "rows":
        X, y = (part[:size] for part in uci(run, "Adult"))
    else:
        X, y = simulated_table(run.size(3000, 40), size)
    if not run.smoke:
        run.estimator(ESTIMATORS[label], "anynet", max_epochs=1).fit(X[:40], y[:40])
    model = run.estimator(ESTIMATORS[label], "anynet", max_epochs=max_epochs)
    before = peak_gib()
    elapsed = seconds(model.fit, X, y)
    return elapsed, (peak_gib() - before) * 1024
