"""Sepsis at every hour of PhysioNet 2019's hospital A, beside LightGBM.

Each model's threshold is the one with the best utility on the validation part.
"""

import itertools

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks.data import SEPSIS, SEPSIS_PARTS, SEPSIS_STATIC, sepsis_files
from benchmarks.harness import Table, bootstrap, cpu_timed, interval, peak_gib
from benchmarks.peers import stopped_lightgbm

CLOCK = "ICULOS"
AT_THE_THRESHOLD = {
    "Events caught": ("events_caught", ".3f"),
    "Median hours from the alarm to the label": ("lead_time", ".0f"),
    "False alerts per patient-day": ("false_alerts_per_day", ".1f"),
    "Observed over expected": ("observed_over_expected", ".2f"),
}


def measure(run):
    rows, notes = run.keep(contest)
    run.notes.extend(notes)
    by_stay = run.apart(memory_of_reading, None)
    by_hour = run.apart(memory_of_reading, 1)
    run.notes.append(f"Reading the files takes {by_hour:.1f} GiB with every=1, and {by_stay:.1f} without.")
    return {"scores": Table(["", '`"auto"`', "LightGBM", "Difference"], rows)}


def split(run):
    """The training, validation and test hours."""
    cohort = uf.datasets.physionet2019(sepsis_files(run), every=1)
    assert run.smoke or len(cohort) == 790_215
    return [cohort[np.isin(cohort.ids % 5, ids)] for ids in SEPSIS_PARTS.values()]


def best_threshold(validation, risk):
    return max(np.geomspace(0.005, 0.2, 60), key=lambda x: uf.datasets.sepsis_utility(validation, risk >= x))


def contest(run):
    """The rows of the table, and the notes on them."""
    train, validation, test = split(run)
    model, fitting = cpu_timed(run.estimator(uf.Classifier, window=24).fit, train, SEPSIS, X_val=validation)
    own, predicting = cpu_timed(lambda: [model.predict_proba(part)[:, 1] for part in (validation, test)])
    notes = [
        f"It predicts {(len(validation) + len(test)) / predicting:,.0f} hours in a CPU second, and reading, fitting "
        f"and predicting peak at {peak_gib():.1f} GiB.",
        f"{validation.labels(SEPSIS).mean():.1%} of the validation hours are positive, and "
        f"{test.labels(SEPSIS).mean():.1%} of the test's.",
    ]
    peer, searching = cpu_timed(hourly_lightgbm, run)

    thresholds = [best_threshold(validation, risks[0]) for risks in (own, peer)]
    alerts = [own[1] >= thresholds[0], peer[1] >= thresholds[1]]
    ours = uf.evaluate(model, test, threshold=thresholds[0], against=peer[1])
    theirs = uf.evaluate(model, test, threshold=thresholds[1], against=peer[1]).against
    utilities = [uf.datasets.sepsis_utility(test, each) for each in alerts]
    rows = [["Utility", *utilities, interval(utility_gain(run, test, *alerts))]]
    for key in ("auroc", "auprc"):
        rows.append([key.upper(), ours[key], theirs[key].value, interval(ours.differences[key])])
    rows.append(["Threshold", *thresholds])
    for title, (key, form) in AT_THE_THRESHOLD.items():
        rows.append([title, format(ours[key], form), format(theirs[key].value, form)])
    rows.append(["CPU seconds to fit", f"{fitting:.0f}", f"{searching:.0f}, with its search"])
    return rows, notes


def utility_gain(run, test, own, peer):
    """The difference in utility between two sets of alerts, with its interval from resampling patients."""

    def gain(weight):
        hours = np.arange(len(test)).repeat(weight)
        drawn = test[hours]
        return uf.datasets.sepsis_utility(drawn, own[hours]) - uf.datasets.sepsis_utility(drawn, peer[hours])

    return bootstrap(run, gain, test.groups)


def hourly_lightgbm(run):
    """The peer's risks for the validation and test hours, from trailing summaries that polars alone makes."""
    files = pl.scan_csv(
        sepsis_files(run) / "*" / "*.psv", separator="|", infer_schema=False, include_file_paths="id"
    )
    hours = files.with_columns(
        pl.exclude("id").cast(pl.Float64).fill_nan(None), pl.col("id").str.extract(r"(\d+)\.psv$").cast(int)
    )
    hours = hours.sort("id", CLOCK).collect()
    measured = hours.drop("id", CLOCK, SEPSIS, *SEPSIS_STATIC).columns
    features = [*SEPSIS_STATIC, CLOCK, *(each.over("id") for name in measured for each in trailing(name))]
    X = np.column_stack([hours.select(each).cast(pl.Float32) for each in features])
    y = hours[SEPSIS].to_numpy()
    train, validation, test = (np.isin(hours["id"] % 5, ids) for ids in SEPSIS_PARTS.values())
    boosters = [
        stopped_lightgbm(
            run,
            (X[train], y[train]),
            (X[validation], y[validation]),
            n_rounds=3000,
            patience=60,
            num_leaves=n_leaves,
            min_data_in_leaf=leaf_size,
            learning_rate=0.04,
            feature_fraction=0.3,
        )
        for n_leaves, leaf_size in itertools.product((7, 31), (100, 2000))
    ]
    best = min(boosters, key=lambda booster: booster.best_score["valid_0"]["binary_logloss"])
    return best.predict(X[validation]), best.predict(X[test])


def trailing(name):
    """A variable's last value, count, mean, minimum and maximum over 24 hours, and its mean over 6."""
    column = pl.col(name)
    day = {"window_size": 24, "min_samples": 1}
    return [
        column.forward_fill(limit=23),
        column.is_not_null().cast(pl.Int32).rolling_sum(**day),
        column.rolling_mean(**day),
        column.rolling_min(**day),
        column.rolling_max(**day),
        column.rolling_mean(6, min_samples=1),
    ]


def memory_of_reading(run, every):
    """The rise of the process's peak while it reads all the files."""
    read = uf.read_events  # Its first use imports the readers.
    before = peak_gib()
    read(sepsis_files(run), id=uf.FILENAME, time=CLOCK, outcomes=SEPSIS, every=every)
    return peak_gib() - before
