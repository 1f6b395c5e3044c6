"""Sepsis at every hour of PhysioNet 2019's hospital A. Name the parts to run: counts, memory, files, contest.

Ids that are 0 modulo 5 are the test, and those that are 1 the validation data, which also sets the thresholds.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import unfilled as uf
from common import DATA, RESULTS, peak_gib, print_table, seconds
from unfilled.analysis.evaluation.result import TITLES, brief

FOLDER, LABEL = DATA / "physionet2019", "SepsisLabel"
PARTS = {"test": [0], "validation": [1], "train": [2, 3, 4]}
READING = {"id": uf.FILENAME, "time": "ICULOS", "outcomes": LABEL}


def split():
    cohort = uf.datasets.physionet2019(FOLDER, every=1)
    assert len(cohort) == 790_215
    return [cohort[np.isin(cohort.ids % 5, own)] for own in PARTS.values()]


def counts():
    rows = []
    for name, part in zip(PARTS, split(), strict=True):
        positive = part.labels(LABEL) == 1
        rows.append([name, len(part), f"{positive.mean():.1%}", len(np.unique(part.ids[positive]))])
    print_table(["Part", "Hours", "Positive", "Patients with sepsis"], rows)


def best_threshold(validation, risk):
    return max(np.geomspace(0.005, 0.2, 60), key=lambda x: uf.datasets.sepsis_utility(validation, risk >= x))


def contest():
    from hourly_peer import hourly_lightgbm

    test, validation, train = split()
    model = uf.Classifier(window=24, random_state=0)
    fitting = seconds(lambda: model.fit(train, LABEL, X_val=validation))
    began = time.perf_counter()
    risks = {"auto": [model.predict_proba(part)[:, 1] for part in (validation, test)]}
    rate, memory = (len(validation) + len(test)) / (time.perf_counter() - began), peak_gib()
    print(
        f"Fit: {fitting:.0f} s. {rate:,.0f} predictions a second. Peak: {memory:.1f} GiB.",
        model.members_,
        flush=True,
    )
    began = time.perf_counter()
    *risks["LightGBM"], settings = hourly_lightgbm(FOLDER)
    print(f"LightGBM, with its search: {time.perf_counter() - began:.0f} s. {settings}\n")

    cuts = {name: best_threshold(validation, each[0]) for name, each in risks.items()}
    alerts = {name: each[1] >= cuts[name] for name, each in risks.items()}
    result = uf.evaluate(model, test, threshold=cuts["auto"], against=risks["LightGBM"][1])
    theirs = uf.evaluate(model, test, threshold=cuts["LightGBM"], against=risks["LightGBM"][1]).against
    rows = [
        [TITLES[k], result[k], theirs[k].value, brief(result.differences[k], "+")] for k in ("auroc", "auprc")
    ]
    utilities = [uf.datasets.sepsis_utility(test, each) for each in alerts.values()]
    rows += [["Utility", *utilities, utility_gain(test, *alerts.values())], ["Threshold", *cuts.values(), ""]]
    more = (
        "calibration_slope",
        "observed_over_expected",
        "events_caught",
        "lead_time",
        "false_alerts_per_day",
    )
    print_table(
        ["", *risks, "Difference"], rows + [[TITLES[k], result[k], theirs[k].value, ""] for k in more]
    )
    RESULTS.mkdir(exist_ok=True)
    result.to_html(RESULTS / "hourly-sepsis.html")
    model.set_params(threshold=cuts["auto"]).save(RESULTS / "hourly-sepsis.unfilled")


def utility_gain(test, own, other):
    """With a 95% interval from resampling patients. Each draw of one is a stay of its own."""
    from unfilled.metrics.alerts import utility
    from unfilled.metrics.bootstrap import intervals

    onset = np.nan_to_num(test.labels("onset"), nan=np.inf) + 6
    since = test.prediction_times - onset

    def gain(weight):
        rows = np.arange(len(test)).repeat(weight.astype(int))
        return {"gain": utility(since[rows], own[rows]) - utility(since[rows], other[rows])}

    return brief(intervals(gain, test.groups, np.random.default_rng(0))["gain"], "+")


def unpack(folder):
    with tarfile.open(FOLDER / "training_setA.tar.gz") as archive:
        for member in (each for each in archive if each.name.endswith(".psv")):
            name = Path(member.name).name
            part = next(part for part, own in PARTS.items() if int(name[1:-4]) % 5 in own)
            archive.extract(member.replace(name=f"{part}/{name}"), folder, filter="data")


def files():
    """The command line has no validation flag, so the fit makes its own folds of the training part."""

    def run(*arguments):
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "unfilled", *arguments], cwd=folder, stdout=subprocess.PIPE, check=True
        )
        print(f"{arguments[0]}: {time.perf_counter() - began:.0f} s", flush=True)
        return done.stdout

    with tempfile.TemporaryDirectory() as folder:
        unpack(folder)
        reading = ["--id-from-filename", "--time", "ICULOS", "--every", "1", "--day", "24"]
        run("fit", "train", *reading, "--target", LABEL, "--window", "24", "--out", "m")
        for part in ("validation", "test"):
            run("predict", "m", part, "--out", f"{part}.csv")
        test, validation = split()[:2]
        risk = {
            part: pl.read_csv(f"{folder}/{part}.csv")["p_1"].to_numpy() for part in ("validation", "test")
        }
        cut = best_threshold(validation, risk["validation"])
        metrics = json.loads(run("evaluate", "m", "test", "--threshold", str(cut), "--json"))["metrics"]
    utility = uf.datasets.sepsis_utility(test, risk["test"] >= cut)
    print(
        f"AUROC {metrics['auroc']['value']:.3f}, AUPRC {metrics['auprc']['value']:.3f}, utility {utility:.3f}"
    )
    print(f"Peak of the commands: {peak_gib(children=True):.1f} GiB\n")


def memory():
    """The rise of a new process's peak while it reads."""
    code = (
        "import sys, unfilled as uf, common, hourly_sepsis as own; uf.read_events; before = common.peak_gib();"
        "cohort = uf.read_events(sys.argv[1], **own.READING, every=sys.argv[2] or None);"
        "print(len(cohort), round(common.peak_gib() - before, 3))"
    )
    with tempfile.TemporaryDirectory() as folder:
        unpack(folder)
        commands = ([sys.executable, "-c", code, folder, every] for every in ("", "1"))
        rows = [
            subprocess.check_output(each, cwd=Path(__file__).parent, text=True).split() for each in commands
        ]
    print_table(["Samples", "GiB"], rows)
    print(f"Ratio: {float(rows[1][1]) / float(rows[0][1]):.2f}")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("counts", "memory", "files", "contest"):
        {part.__name__: part for part in (counts, memory, files, contest)}[name]()
