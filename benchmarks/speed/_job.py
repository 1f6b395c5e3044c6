"""One timed job, with whichever `unfilled` is on the path. It uses only names of the first release.

    python _job.py JOB DATA MODEL SETTINGS

It prints its results as JSON. A job that times predictions fits its model only if the file is not there.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

import unfilled as uf

DEATH, SEPSIS = "In-hospital_death", "SepsisLabel"


def seconds(function, *arguments, **keywords):
    began = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - began


def predicting(model, test, outcome):
    model.predict_proba(test[:100])
    began = time.perf_counter()
    risk = model.predict_proba(test)[:, 1]
    took, y = time.perf_counter() - began, test.labels(outcome)
    return {
        "n": len(test),
        "predicting": took,
        "auroc": roc_auc_score(y, risk),
        "auprc": average_precision_score(y, risk),
    }


def hours(folder, path, settings):
    cohort = uf.datasets.physionet2019(folder, every=1)
    train, validation, test = (cohort[np.isin(cohort.ids % 5, ids)] for ids in ([2, 3, 4], [1], [0]))
    if not path.exists():
        uf.Classifier(window=24, **settings).fit(train, SEPSIS, X_val=validation).save(path)
    return predicting(uf.load(path), test, SEPSIS)


def icu(folder):
    """The stays, and the part that each is in."""
    roles = {"id": "RecordID", "time": "hour", "variable": "Parameter", "value": "Value", "start": 0}
    sides = {name: folder / f"{name}.parquet" for name in ("static", "labels")}
    cohort = uf.read_events(folder / "events.parquet", **roles, **sides)
    return cohort, cohort.labels("split")


def stays(folder, path, settings):
    cohort, part = icu(folder)
    if not path.exists():
        uf.Classifier(window=48, **settings).fit(cohort[part != "test"], DEATH).save(path)
    model, test = uf.load(path), cohort[part == "test"]
    result = predicting(model, test, DEATH)
    explained = range(1 if is_smoke(settings) else 10)
    return result | {"explaining": np.mean([seconds(uf.explain, model, test[at]) for at in explained])}


def summit(folder, path, settings):
    cohort, part = icu(folder)
    model = uf.Classifier(**{"model": "summit", "window": 48, "step": 2} | settings)
    fitting = seconds(model.fit, cohort[part == "train"], DEATH, X_val=cohort[part == "val"])
    return predicting(model, cohort[part == "test"], DEATH) | {"fitting": fitting}


def growth(wide, path, settings):
    rng, scale = np.random.default_rng(0), 10 if is_smoke(settings) else 1
    n_classes = 3 if is_smoke(settings) else 12
    y = rng.integers(n_classes, size=3_000 // scale)
    X, is_test = (
        rng.normal(size=(len(y), 10)) + rng.normal(size=(n_classes, 10))[y] / 2,
        np.arange(len(y)) % 3 == 0,
    )
    model = uf.Classifier("linear").fit(X[~is_test], y[~is_test])
    result = {"class": seconds(uf.evaluate, model, X[is_test], y[is_test]) / n_classes}
    for name, n_hours in (("short", 250 // scale), ("long", 2_500 // scale**2)):
        cells = rng.normal(size=(20 * n_hours, 9))
        events = pl.DataFrame(np.where(rng.random(cells.shape) < 0.5, np.nan, cells)[:, 1:]).with_columns(
            id=np.arange(20).repeat(n_hours),
            hour=np.tile(np.arange(n_hours), 20),
            y=cells[:, :2].sum(axis=1) > 1.5,
        )
        cohort = uf.read_events(events, id="id", time="hour", every=1, outcomes="y")
        result[name] = seconds(uf.Classifier("linear", random_state=0).fit, cohort, "y")
    return result | {"columns": seconds(uf.read_table, wide)}


def is_smoke(settings):
    return "max_epochs" in settings


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job, data, model_file, given = sys.argv[1:]
    jobs = {"hours": hours, "stays": stays, "summit": summit, "growth": growth}
    print(json.dumps(jobs[job](Path(data), Path(model_file), json.loads(given))))
