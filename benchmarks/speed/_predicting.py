"""One job of `speed.predicting`, with whichever `unfilled` is on the path. It uses only names of the first release.

    python _predicting.py hours|stays DATA MODEL SETTINGS

It fits the model unless its file is there, and prints the seconds of each timing as JSON.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import unfilled as uf

N_EXPLAINED = 10


def seconds(function, *arguments, **keywords):
    began = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - began


def hours(folder, path, settings):
    cohort = uf.datasets.physionet2019(folder, every=1)
    train, validation, test = (cohort[np.isin(cohort.ids % 5, ids)] for ids in ([2, 3, 4], [1], [0]))
    if not path.exists():
        uf.Classifier(window=24, **settings).fit(train, "SepsisLabel", X_val=validation).save(path)
    model = uf.load(path)
    model.predict_proba(test[:100])
    return {"n": len(test), "predicting": seconds(model.predict_proba, test)}


def stays(folder, path, settings):
    roles = {"id": "RecordID", "time": "hour", "variable": "Parameter", "value": "Value", "start": 0}
    sides = {name: folder / f"{name}.parquet" for name in ("static", "labels")}
    cohort = uf.read_events(folder / "events.parquet", **roles, **sides)
    is_test = cohort.labels("split") == "test"
    if not path.exists():
        uf.Classifier(window=48, **settings).fit(cohort[~is_test], "In-hospital_death").save(path)
    model, test = uf.load(path), cohort[is_test]
    model.predict_proba(test[:2])
    n_explained = 1 if "max_epochs" in settings else N_EXPLAINED
    explaining = np.mean([seconds(uf.explain, model, test[at]) for at in range(n_explained)])
    return {"n": len(test), "predicting": seconds(model.predict_proba, test), "explaining": explaining}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job, data, model_file, given = sys.argv[1:]
    print(json.dumps({"hours": hours, "stays": stays}[job](Path(data), Path(model_file), json.loads(given))))
