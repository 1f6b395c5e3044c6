"""The AnyNets paper's protocol: values from 0 to 1, 5 folds, and 15 random-search runs for every method.

Pass `classify` or `cluster` to run only that part. It uses every core, and resumes. The paper's ranges are not
published, so `drawn` has our own. No cells are hidden in training, since the paper hides none.
"""

import sys
import warnings
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import t as student
from sklearn.model_selection import StratifiedKFold, train_test_split
from uci import matched_accuracy, table, without_cells

import unfilled as uf
from common import print_table, remembered

N_RUNS, N_FOLDS, SHARES = 15, 5, [0.1, 0.3, 0.5, 0.7]
METHODS = {"AnyNet": uf.models.AnyNet} | {
    f"MLP, {how}": partial(uf.models.MLP, impute=how) for how in ("zero", "mean", "knn")
}
PAPER = {"scaling": "minmax", "hide": 0, "hide_unsupervised": 0, "head_dropout": 0, "weight_decay": 0}


def drawn(method, run, n_rows):
    """The model, the estimator's arguments and gamma of one run. Every method gets the same draws."""
    rng = np.random.default_rng(run)
    n_steps, rate, gamma = np.exp(rng.uniform(np.log([60, 2e-3, 0.01]), np.log([300, 3e-2, 1.0]))).tolist()
    ranges = {"batch_size": [32, 64, 128], "d_model": [16, 32, 64], "n_layers": [1, 2], "d_latent": [2, 4, 8]}
    sizes = {name: int(rng.choice(values)) for name, values in ranges.items()}
    model = METHODS[method](**PAPER, **sizes, learning_rate=rate, n_decoder_layers=1, balance_latent=False)
    n_epochs = round(n_steps / max(round(n_rows / sizes["batch_size"]), 1))
    return {"model": model, "max_epochs": n_epochs, "random_state": run, "n_jobs": 1}, gamma


def classified(X, y, method, train, test):
    """The test accuracy of the run with the least loss on a fifth of the training fold."""
    warnings.simplefilter("ignore", uf.DataWarning)
    inner, held = train_test_split(train, test_size=0.2, stratify=y[train], random_state=0)
    fits = (
        uf.Classifier(**drawn(method, run, len(inner))[0]).fit(
            X[inner], y[inner], X_val=X[held], y_val=y[held]
        )
        for run in range(N_RUNS)
    )
    return min(fits, key=lambda model: model._training["loss"]).score(X[test], y[test])


def clustered(X, y, method, train, test):
    """The test accuracy of each run."""
    warnings.simplefilter("ignore", uf.DataWarning)
    runs = (drawn(method, run, len(train)) for run in range(N_RUNS))
    models = (uf.Clusterer(len(set(y)), n_init=1, init="k-means", gamma=gamma, **own) for own, gamma in runs)
    return [matched_accuracy(y[test], model.fit(X[train]).predict(X[test])) for model in models]


def by_fold(work, name, method, share=0.0):
    def run():
        frame, y = table(name)
        X = without_cells(frame, share, 0).to_numpy().astype(float) if share else frame
        folds = StratifiedKFold(N_FOLDS, shuffle=True, random_state=0).split(y, y)
        return Parallel(n_jobs=-1)(delayed(work)(X, y, method, *fold) for fold in folds)

    return np.array(remembered("anynet_protocol", [name, method, share], run))


def lead(own, other):
    """The mean difference over the folds, with a 95% interval by Student's t."""
    gaps = own - other
    half = student.ppf(0.975, N_FOLDS - 1) * gaps.std(ddof=1) / N_FOLDS**0.5
    return f"{gaps.mean():+.3f} (±{half:.3f})"


def classify():
    for name in ("kidney", "mammographic"):
        found = {method: by_fold(classified, name, method) for method in METHODS}
        rows = [[method, own.mean(), lead(found["AnyNet"], own)] for method, own in found.items()]
        print_table([name, "Accuracy", "AnyNet's lead"], rows)


def cluster():
    """Clustering has no inner score, so the best run is picked by the classes, which flatters every method."""
    for name in ("breast cancer", "thyroid"):
        rows, best = [], {}
        for method in METHODS:
            runs = np.array([by_fold(clustered, name, method, share) for share in SHARES])
            means = runs.mean(axis=1)
            best[method] = runs[range(len(SHARES)), :, means.argmax(axis=1)].mean(axis=0)
            each = " ".join(f"{score:.3f}" for score in means.max(axis=1))
            gain = lead(best["AnyNet"], best[method])
            rows.append([method, each, best[method].mean(), gain, np.median(means, axis=1).mean()])
        print_table([name, "Best run, by share removed", "Mean", "AnyNet's lead", "Median run"], rows)


for part in sys.argv[1:] or ("classify", "cluster"):
    {"classify": classify, "cluster": cluster}[part]()
