"""Public data as it comes, through reader keywords alone: what is refused, and how many held-out rows are marked.

Each set is fitted on three quarters of its groups and predicted on the rest. The checks do not depend on the model,
so it is the linear one. It fails unless the counts are the published ones. Name some sets to run only those.
"""

import sys
import warnings
from pathlib import Path

import polars as pl

import unfilled as uf
from benchmarks.data import DEATH, SEPSIS, icu, numbered, pbc_file, sepsis_files
from benchmarks.harness import Table
from benchmarks.internals import read_rows

SIMULATED = ["PhysioNet 2012", "Sepsis, every hour", "pbcseq.csv"]
"""The exports of which a smoke run has a simulated form."""


def measure(run, *words):
    names = [name for name in EXPORTS if any(word in name for word in words)]
    if not words:
        names = run.size(EXPORTS, SIMULATED)
    rows = [run.keep(marked, name) for name in names]
    return {"marked": Table(["Data", "Samples", "Variables", "Marked", "Share"], rows)}


def marked(run, name):
    """An export's row of the table. Its warnings go to stderr, and a refusal is raised."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        cohort, y, model = EXPORTS[name](run)
        train, test = cohort.split(0.25)
        model.set_params(model=uf.models.Linear(n_folds=2), random_state=0).fit(train, y)
        checks = uf.predict(model, test)["check"]
    for warning in caught:
        print(f"{name}: {warning.message}", file=sys.stderr)
    share = checks.count() / len(checks)
    return [name, len(cohort), len(model.variables_), f"{checks.count()} of {len(checks):,}", f"{share:.1%}"]


def physionet2012(run):
    return icu(run), DEATH, uf.Classifier(window=48)


def sepsis(run):
    cohort = uf.read_events(sepsis_files(run), id=uf.FILENAME, time="ICULOS", outcomes=SEPSIS, every=1)
    assert run.smoke or (len(cohort), len(set(cohort.ids))) == (790_215, 20_336)
    return cohort, SEPSIS, uf.Classifier(window=24)


def eicu(task, kind, **keywords):
    def read(run):
        folder = run.data(f"studies/eicu-demo/{task}")
        events = folder / "dyn.parquet"
        static = folder / "sta.parquet"
        labels = folder / "outc.parquet"
        tables = {"source": [events, labels]} if "every" in keywords else {"source": events, "labels": labels}
        cohort = uf.read_events(**tables, id="stay_id", time="time", static=static, start="0h", **keywords)
        return cohort, "label", kind(window="24h")

    return read


def mimic3(run):
    demo = run.data("mimic-iii-demo")
    stays = uf.read_table(demo / "ICUSTAYS.csv.gz").join(
        uf.read_table(demo / "ADMISSIONS.csv.gz"), on="hadm_id"
    )
    cohort = uf.read_events(
        [demo / "LABEVENTS.csv.gz", demo / "CHARTEVENTS.csv.gz"],
        id="subject_id",
        time="charttime",
        variable="itemid",
        value=["valuenum", "value"],
        unit="valueuom",
        static=demo / "PATIENTS.csv.gz",
        birth="dob",
        exclude=["row_id", "expire_flag"],
        labels=stays,
        start="intime",
        end="24h",
    )
    assert (len(cohort), len(set(cohort.groups))) == (136, 100)
    return cohort, "hospital_expire_flag", uf.Classifier()


def mimic4(run):
    """The task, death after the last admission, is made up for this check."""
    events = pl.read_parquet(run.data("mimic-iv-demo-events.parquet")).rename({"value": "numeric_value"})
    code = pl.col("code")
    when = pl.col("time")
    labels = events.group_by("subject_id").agg(
        prediction_time=when.filter(code.str.starts_with("HOSPITAL_ADMISSION")).max() + pl.duration(days=1),
        boolean_value=(code == "MEDS_DEATH").any(),
    )
    folder = run.folder / "meds"
    events.drop("table").sort("subject_id", "time").write_parquet(folder / "data" / "0.parquet", mkdir=True)
    labels.write_parquet(folder / "task" / "0.parquet", mkdir=True)
    cohort = uf.read_meds(folder, labels=folder / "task")
    assert len(cohort) == 100
    return cohort, "boolean_value", uf.Classifier(window="30d")


def pbc(run):
    keywords = {"id": "id", "time": "day", "outcomes": "status", "at_risk": "futime"}
    cohort = uf.read_events(pbc_file(run), **keywords, end=365)
    return cohort, {"time": "futime", "event": "status", "event_value": 2}, uf.Survival()


def nafld(run):
    studies = run.data("studies")
    cohort = uf.read_events(
        [studies / "nafld2.csv.gz", studies / "nafld3.csv.gz"],
        id="id",
        time="days",
        variable=["test", "event"],
        value="value",
        static=studies / "nafld1.csv.gz",
        outcomes=["futime", "status"],
        end=0,
    )
    assert len(cohort) == 17_549
    return cohort, "status", uf.Classifier(window=3650)


def visits(name, id, time, end):
    """Death at any time, from the first visits."""

    def read(run):
        others = ["stop", "event", "start"]
        keywords = {"id": id, "time": time, "outcomes": "death", "exclude": others, "at_risk": "Time"}
        return (
            uf.read_events(run.data(f"studies/{name}.csv.gz"), **keywords, start=0, end=end),
            "death",
            uf.Classifier(),
        )

    return read


def table(path, y, kind=uf.Classifier, **keywords):
    def read(run):
        outcomes = [y] if isinstance(y, str) else [y["time"], y["event"]]
        return read_rows(run.data(path), outcomes=outcomes, **keywords), y, kind()

    return Path(path).name, read


def survival(name, time, event, value=None, **keywords):
    y = {"time": time, "event": event, "event_value": value}
    return table(f"studies/{name}.csv.gz", y, uf.Survival, **keywords)


IST = "RDELAY RCONSC SEX AGE RSLEEP RATRIAL RCT RVISINF RHEP24 RASP3 RSBP STYPE".split()
SUPPORT = (
    "death slos d.time charges totcst totmcst avtisst surv2m surv6m prg2m prg6m dnr dnrday sfdm2".split()
)
_NAMED = [
    ("PhysioNet 2012", physionet2012),
    ("Sepsis, every hour", sepsis),
    ("eICU, death", eicu("mortality24", uf.Classifier, end="24h")),
    ("eICU, kidney function", eicu("kidney_function", uf.Regressor, end="24h")),
    ("eICU, kidney injury every hour", eicu("aki", uf.Classifier, every="1h", outcomes="label")),
    ("MIMIC-III demo", mimic3),
    ("MIMIC-IV demo as MEDS", mimic4),
    ("pbcseq.csv", pbc),
    ("NAFLD", nafld),
    ("prothro", visits("prothro", "id", "time", 1)),
    ("aids", visits("aids", "patient", "obstime", 6)),
    survival("rotterdam", "dtime", "death", exclude=["rtime", "recur"]),
    survival("gbsg", "rfstime", "status"),
    survival("breast-development", "time", "status_num", 1, exclude="status"),
    survival("breast-validation", "time", "status_num", 1, exclude="status"),
    survival("mgus2", "futime", "death", exclude=["ptime", "pstat"]),
    table("studies/support2.csv.gz", "hospdead", exclude=SUPPORT),
    table("studies/ist.csv.gz", "DIED", include=[*IST, *(f"RDEF{n}" for n in range(1, 9))]),
    table("tables/chronic_kidney_disease_full.arff", "class"),
    table("tables/kidney_disease.csv", "classification"),
    table("tables/mammographic_masses.data", "column_6"),
    table("tables/breast-cancer-wisconsin.data", "column_11", exclude=numbered(1)),
    table("tables/new-thyroid.data", "column_1"),
    table("tables/horse-colic.data", "column_24", exclude=numbered(3, 23, 25, 26, 27, 28)),
    table("tables/hcc-data.txt", "column_50"),
    table("tables/processed.hungarian.data", "column_14"),
    table("tables/soybean.arff", "class"),
    table("tables/adult.data", "column_15"),
    table("tables/auto-mpg.data", "column_1", uf.Regressor, exclude=numbered(9)),
]
EXPORTS = dict(_NAMED)
"""For each name, a function from a run to the cohort, its outcome and an estimator."""
