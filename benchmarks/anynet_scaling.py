"""Time and memory of AnyNet fits as rows (`adult.data`) and columns (simulated) grow tenfold.

Each fit runs in a new process, after a tiny fit that loads the libraries. Memory is the rise of the peak.
"""

import json
import subprocess
import sys
import warnings
from functools import partial

import numpy as np
from uci import table

import unfilled as uf
from common import peak_gib, print_table, seconds

warnings.simplefilter("ignore", uf.DataWarning)
ESTIMATORS = {
    "Classifier": partial(uf.Classifier, "anynet"),
    "Autoencoder": uf.Autoencoder,
    "Clusterer": lambda **k: uf.Clusterer(4, n_init=1, **k),
}


def measure(estimator, axis, size, max_epochs):
    if axis == "rows":
        X, y = (part[:size] for part in table("adult"))
    else:
        rng = np.random.default_rng(0)
        y = rng.integers(2, size=3000)
        X = rng.normal(size=(3000, size)) + 0.2 * y[:, None]
        X[rng.random(X.shape) < 0.3] = np.nan
    ESTIMATORS[estimator](max_epochs=1).fit(X[:40], y[:40])
    before, model = peak_gib(), ESTIMATORS[estimator](max_epochs=max_epochs, random_state=0)
    return seconds(lambda: model.fit(X, y)), (peak_gib() - before) * 1024


def apart(*arguments):
    return json.loads(subprocess.check_output([sys.executable, __file__, json.dumps(arguments)]))


if len(sys.argv) > 1:
    print(json.dumps(measure(*json.loads(sys.argv[1]))))
else:
    rows = []
    for estimator in ESTIMATORS:
        for axis, size in (("rows", 3000), ("columns", 50)):
            # A fixed number of epochs, so that neither early stopping nor the schedule hides the growth.
            (t, m), (t10, m10) = (apart(estimator, axis, n, 4) for n in (size, 10 * size))
            rows.append(
                [
                    estimator,
                    f"{size:,} to {10 * size:,} {axis}",
                    f"{t:.1f} to {t10:.1f}",
                    f"{t10 / t:.1f}",
                    f"{m:.0f} to {m10:.0f}",
                ]
            )
    print_table(["Estimator", "Growth", "Seconds", "Time ratio", "MiB"], rows)
    print(f"A whole Classifier fit on 1,000 rows: {apart('Classifier', 'rows', 1000, None)[0]:.1f} s.")
