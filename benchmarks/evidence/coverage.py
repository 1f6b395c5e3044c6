"""How often intervals hold what they are for, on simulated data: those of `stability`, `predict_interval` and centres.

It needs the package `mapie`. A smoke run repeats our own intervals in its place.
"""

import importlib.util

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score

import unfilled as uf
from benchmarks.harness import MissingDataError, Table
from benchmarks.internals import SCALES, ClassScores, intervals, pooled

COEFFICIENTS = np.array([1.0, 0.7, 0.5, 0.3, 0.0, 0.0])
POOLED = {"auroc": "AUROC", "observed_over_expected": "Observed over expected", "calibration_slope": "Slope"}


def measure(run):
    if not run.smoke and not importlib.util.find_spec("mapie"):
        raise MissingDataError("Install the peer: pip install mapie.")
    columns = ["The true risk", "The mean over fits", "AUROC: apparent less true", "Corrected", "Out of bag"]
    return {
        "stability": Table(
            ["Model", *columns], [run.keep(of_stability, name) for name in ("linear", "additive")]
        ),
        "quantities": Table(
            ["Gaps among 6 variables", "`predict_interval`", "Width", "MAPIE", "Width"],
            run.keep(of_quantities),
        ),
        "centres": Table(["8 centres of 300", "The mean", "A new centre"], run.keep(of_centres)),
    }


def patients(rng, n, slope=1.0, shift=0.0):
    """Inputs, true risks and outcomes."""
    X = rng.normal(size=(n, len(COEFFICIENTS)))
    risk = expit(slope * X @ COEFFICIENTS - 1 + shift)
    return X, risk, (rng.random(n) < risk) * 1


def of_stability(run, name):
    """The share of new patients' 95% intervals that hold each target, and the mean errors of the three AUROCs."""
    rng, frames, errors = np.random.default_rng(0), [], []
    new, truth, outcomes = patients(rng, run.size(5_000, 100))
    for _ in range(run.size(12, 1)):
        X, _, y = patients(rng, run.size(300, 60))
        model = run.estimator(uf.Classifier, name, verbose=False)
        result = uf.stability(model, X, y, n_bootstrap=run.size(100, 2), new=new)
        frames.append(result.to_frame()["risk", "low", "high"].to_numpy().T)
        scores = result.metrics.filter(metric="auroc")["apparent", "corrected", "out_of_bag"].row(0)
        errors.append(np.array(scores) - roc_auc_score(outcomes, frames[-1][0]))
    risk, low, high = np.swapaxes(frames, 0, 1)
    held = [f"{((low <= each) & (each <= high)).mean():.0%}" for each in (truth, risk.mean(axis=0))]
    return [f'`"{name}"`', *held, *(f"{each:+.3f}" for each in np.mean(errors, axis=0))]


def with_gaps(rng, n):
    """A quantity and its inputs, of which each row lacks its own share of up to 60%."""
    X = rng.normal(size=(n, len(COEFFICIENTS)))
    y = 2 * X @ COEFFICIENTS + X[:, 0] * X[:, 1] / 2 + rng.normal(size=n)
    return np.where(rng.random(X.shape) < rng.uniform(0, 0.6, (n, 1)), np.nan, X), y


def of_quantities(run):
    """For rows with more and more gaps, the coverage and the mean width of 90% intervals."""
    rng, results = np.random.default_rng(0), []
    for _ in range(run.size(10, 1)):
        (X, y), (new, truth) = with_gaps(rng, run.size(2_000, 100)), with_gaps(rng, run.size(5_000, 300))
        n_gaps = np.isnan(new).sum(axis=1)
        tests = {
            "None": (new, n_gaps == 0),
            "1 or 2": (new, np.isin(n_gaps, [1, 2])),
            "3 or more": (new, n_gaps >= 3),
            "The two strongest lost for all": (np.where(np.arange(6) < 2, np.nan, new), n_gaps >= 0),
        }
        own = run.estimator(uf.Regressor).fit(X, y).predict_interval
        methods = own, own if run.smoke else by_mapie(X, y)
        results.append(
            [[_held(each(X[rows]), truth[rows]) for each in methods] for X, rows in tests.values()]
        )
    return [
        [title, *(cell for share, width in each for cell in (f"{share:.1%}", f"{width:.1f}"))]
        for title, each in zip(tests, np.mean(results, axis=0), strict=True)
    ]


def _held(ends, truth):
    return ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean(), np.diff(ends).mean()


def by_mapie(X, y):
    """Cross-conformal intervals around boosted trees, which take gaps."""
    from mapie.regression import CrossConformalRegressor

    trees = HistGradientBoostingRegressor(max_leaf_nodes=8, random_state=0)
    fitted = CrossConformalRegressor(trees, confidence_level=0.9, random_state=0).fit_conformalize(X, y)
    return lambda new: fitted.predict_interval(new)[1][:, :, 0]


def of_centres(run):
    """How often the pooled 95% intervals hold the mean over all centres, and the value of a new one."""
    rng = np.random.default_rng(0)

    def centre(n):
        """The scores of one fixed model in a centre that has an intercept and a slope of its own."""
        X, _, y = patients(rng, n, rng.normal(1, 0.2), rng.normal(0, 0.3))
        risk = expit(X @ COEFFICIENTS - 1)
        return ClassScores(y, np.column_stack([1 - risk, risk]), (risk > 0.5) * 1, 1, np.ones(n))

    large = run.size(50_000, 200)
    truths = [centre(large)(np.ones(large)) for _ in range(run.size(500, 3))]
    held = {name: [] for name in POOLED}
    for _ in range(run.size(200, 1)):
        estimates = [intervals(centre(300), np.arange(300), rng, run.size(150, 10)) for _ in range(8)]
        for name in POOLED:
            (forth, back), true = SCALES[name], np.array([each[name] for each in truths])
            _, low, high, new_low, new_high, _ = pooled(name, [each[name] for each in estimates])
            held[name].append(
                [low <= back(forth(true).mean()) <= high, ((new_low <= true) & (true <= new_high)).mean()]
            )
    return [
        [title, *(f"{each:.0%}" for each in np.mean(held[name], axis=0))] for name, title in POOLED.items()
    ]
