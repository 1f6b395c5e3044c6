"""Two published validations, repeated: scikit-survival fits their Cox models, and `evaluate` scores the risks."""

import numpy as np
import polars as pl
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import unfilled as uf
from benchmarks import follow_up
from benchmarks.follow_up import Y
from benchmarks.harness import Table, interval

PUBLISHED = {
    "Observed over expected": ("observed_over_expected", "0.81 (0.67 to 0.97)", "1.017 (0.906 to 1.143)"),
    "Calibration slope": ("calibration_slope", "1.22 (0.84 to 1.60)", "1.056 (0.816 to 1.297)"),
    "Calibration intercept": ("calibration_intercept", "-0.15", ""),
    "Harrell's c-index": ("c_index", "", "0.65"),
    "Uno's c-index": ("uno_c_index", "0.71", "0.64"),
    "AUROC": ("auroc", "0.71", "0.68"),
    "Brier score": ("brier", "0.09", "0.22"),
    "Scaled Brier score": ("scaled_brier", "0.06", "0.10"),
    "ICI": ("ici", "0.031", "0.030"),
    "Net benefit, at 20% and 23%": ("net_benefit", "0.014", "0.3615"),
}
"""By van Geloven et al. (2022) and by McLernon et al. (2023)."""


def measure(run):
    results = [validated(*follow_up.van_geloven(run), 0.2), validated(*mclernon(run), 0.23)]
    rows = []
    for title, (key, *published) in PUBLISHED.items():
        own = (interval(each.metrics[key], "") for each in results)
        rows.append([title, *(cell for pair in zip(own, published, strict=True) for cell in pair)])
    sizes = (
        uf.sample_size(n_parameters=24, prevalence=0.174, r2=0.288),
        uf.sample_size(n_parameters=30, r2=0.051, rate=0.065, horizon=2, follow_up=2.07),
    )
    run.notes.append(f"The two sample sizes are {sizes[0].n:,} and {sizes[1].n:,}.")
    return {"scores": Table(["By 5 years", "Van Geloven", "Published", "McLernon", "Published"], rows)}


def mclernon(run):
    """Rotterdam, with follow-up cut at 5 years, and GBSG, both with the inputs of that paper's model."""
    if run.smoke:
        return follow_up.rotterdam_and_gbsg(run)
    nodes = pl.col("nodes").clip(upper_bound=19)
    cube = [(nodes - knot).clip(0) ** 3 for knot in (0, 1, 9)]
    inputs = {
        "middling": pl.col("size") == 1,
        "large": pl.col("size") == 2,
        "nodes": nodes,
        "spline": (cube[0] - cube[1] * 9 / 8 + cube[2] / 8) / 81,
        "grade": pl.col("grade") == 3,
    }
    rotterdam, gbsg = (each.select("time", "status", **inputs) for each in follow_up.rotterdam_and_gbsg(run))
    is_later = pl.col("time") > 5
    return rotterdam.with_columns(
        pl.col("time").clip(upper_bound=5), status=pl.col("status") * ~is_later
    ), gbsg


def validated(train, test, threshold):
    """The evaluation of the risks by 5 years from a plain Cox model of each cause."""
    steps = []
    for cause in range(1, train["status"].max() + 1):
        y = Surv.from_arrays(train["status"] == cause, train["time"])
        cox = CoxPHSurvivalAnalysis(ties="efron").fit(follow_up.inputs(train), y)
        hazards = cox.predict_cumulative_hazard_function(follow_up.inputs(test), return_array=True)
        steps.append(np.diff(hazards[:, cox.unique_times_ <= 5], prepend=0))
    return uf.evaluate(follow_up.incidence(steps)[:, -1], test, Y, horizon=5, threshold=threshold)
