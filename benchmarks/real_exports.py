"""Public data as it comes, through reader keywords alone: what is refused, and how many held-out rows are marked.

Each set is fitted on three quarters of its groups and predicted on the rest. The checks do not depend on the model,
so it is the linear one. The script fails unless the counts are the published ones. Name some sets to run only those.
"""

import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import polars as pl

import unfilled as uf
from common import DATA, DEATH, physionet_folder, print_table
from unfilled.data.readers.table import read_rows

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import write_meds

STUDIES = DATA / "studies"


def physionet2012(folder):
    return uf.datasets.physionet2012(physionet_folder()), DEATH, uf.Classifier(window=48)


def sepsis(folder):
    with tarfile.open(DATA / "physionet2019" / "training_setA.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    cohort = uf.read_events(folder, id=uf.FILENAME, time="ICULOS", outcomes="SepsisLabel", every=1)
    assert (len(cohort), len(set(cohort.ids))) == (790_215, 20_336)
    return cohort, "SepsisLabel", uf.Classifier(window=24)


def eicu(task, kind, **keywords):
    def read(folder):
        events, static, labels = (
            STUDIES / "eicu-demo" / task / f"{n}.parquet" for n in ("dyn", "sta", "outc")
        )
        tables = {"source": [events, labels]} if "every" in keywords else {"source": events, "labels": labels}
        cohort = uf.read_events(**tables, id="stay_id", time="time", static=static, start="0h", **keywords)
        return cohort, "label", kind(window="24h")

    return read


def mimic3(folder):
    demo = DATA / "mimic-iii-demo"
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


def mimic4(folder):
    """The task, death after the last admission, is made up for this check."""
    events = pl.read_parquet(DATA / "mimic-iv-demo-events.parquet").rename({"value": "numeric_value"})
    code, when = pl.col("code"), pl.col("time")
    labels = events.group_by("subject_id").agg(
        prediction_time=when.filter(code.str.starts_with("HOSPITAL_ADMISSION")).max() + pl.duration(days=1),
        boolean_value=(code == "MEDS_DEATH").any(),
    )
    write_meds(folder, events.drop("table"), labels)
    cohort = uf.read_meds(folder, labels=folder / "task")
    assert len(cohort) == 100
    return cohort, "boolean_value", uf.Classifier(window="30d")


def pbc(folder):
    keywords = {"id": "id", "time": "day", "outcomes": "status", "at_risk": "futime"}
    cohort = uf.read_events(DATA / "pbc" / "pbcseq.csv", **keywords, end=365)
    return cohort, {"time": "futime", "event": "status", "event_value": 2}, uf.Survival()


def nafld(folder):
    cohort = uf.read_events(
        [STUDIES / "nafld2.csv.gz", STUDIES / "nafld3.csv.gz"],
        id="id",
        time="days",
        variable=["test", "event"],
        value="value",
        static=STUDIES / "nafld1.csv.gz",
        outcomes=["futime", "status"],
        end=0,
    )
    assert len(cohort) == 17_549
    return cohort, "status", uf.Classifier(window=3650)


def visits(name, id, time, end, at_risk="Time"):
    """Death at any time, from the first visits."""

    def read(folder):
        others = ["stop", "event", "start", *(["Time"] if at_risk is None else [])]
        keywords = {"id": id, "time": time, "outcomes": "death", "exclude": others, "at_risk": at_risk}
        return (
            uf.read_events(STUDIES / f"{name}.csv.gz", **keywords, start=0, end=end),
            "death",
            uf.Classifier(),
        )

    return read


def table(path, y, kind=uf.Classifier, **keywords):
    def read(folder):
        outcomes = [y] if isinstance(y, str) else [y["time"], y["event"]]
        return read_rows(DATA / path, outcomes=outcomes, **keywords), y, kind()

    return Path(path).name, read


def survival(name, time, event, value=None, **keywords):
    y = {"time": time, "event": event, "event_value": value}
    return table(f"studies/{name}.csv.gz", y, uf.Survival, **keywords)


def numbered(*numbers):
    return [f"column_{number}" for number in numbers]


IST = "RDELAY RCONSC SEX AGE RSLEEP RATRIAL RCT RVISINF RHEP24 RASP3 RSBP STYPE".split()
SUPPORT = (
    "death slos d.time charges totcst totmcst avtisst surv2m surv6m prg2m prg6m dnr dnrday sfdm2".split()
)
JOBS = [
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
    ("prothro, without at_risk", visits("prothro", "id", "time", 1, None)),
    ("aids", visits("aids", "patient", "obstime", 6)),
    ("aids, without at_risk", visits("aids", "patient", "obstime", 6, None)),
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


def run(name, read):
    """A row of the results. What is refused, warned of or marked goes to stderr."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cohort, y, model = read(Path(folder))
        train, test = cohort.split(0.25)
        try:
            model.set_params(model=uf.models.Linear(n_folds=2), random_state=0).fit(train, y)
            checks = uf.predict(model, test)["check"]
            result = [f"{len(model.variables_):,}", f"{checks.count()} of {len(checks):,}"]
            result.append(f"{checks.count() / len(checks):.1%}")
        except uf.InputError as refusal:
            result = ["refused", "", ""]
            print(f"{name}: refused: {refusal}", file=sys.stderr)
    for warning in caught:
        print(f"{name}: {warning.message}", file=sys.stderr)
    print(name, *result, file=sys.stderr, flush=True)
    return [name, f"{len(cohort):,}", *result]


if __name__ == "__main__":
    chosen = [job for job in JOBS if not sys.argv[1:] or any(word in job[0] for word in sys.argv[1:])]
    print_table(["Data", "Samples", "Variables", "Marked", "Share"], [run(*job) for job in chosen])
