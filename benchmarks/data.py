"""The data sets that several benchmarks use. A smoke run gets a tiny simulated one of the same form."""

import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks.harness import DATA
from benchmarks.internals import physionet2012_tables

DEATH = "In-hospital_death"
ICU_ROLES = {"id": "RecordID", "time": "hour", "variable": "Parameter", "value": "Value", "start": 0}
SEPSIS = "SepsisLabel"
SEPSIS_STATIC = ["Age", "Gender", "Unit1", "Unit2", "HospAdmTime"]
SEPSIS_PARTS = {"train": [2, 3, 4], "validation": [1], "test": [0]}
"""The ids of each part, modulo 5."""


def numbered(*numbers):
    """The names that the reader gives to these columns of a file without a header."""
    return [f"column_{number}" for number in numbers]


UCI = {
    "Kidney": ("kidney_disease.csv", "classification", ["id"]),
    "Mammographic": ("mammographic_masses.data", "column_6", []),
    "Breast cancer": ("breast-cancer-wisconsin.data", "column_11", numbered(1)),
    "Thyroid": ("new-thyroid.data", "column_1", []),
    "Horse colic": ("horse-colic.data", "column_24", numbered(3, 23, 25, 26, 27, 28)),
    "Liver cancer": ("hcc-data.txt", "column_50", []),
    "Heart": ("processed.hungarian.data", "column_14", []),
    "Soybean": ("soybean.arff", "class", []),
    "Adult": ("adult.data", "column_15", []),
    "Auto-mpg": ("auto-mpg.data", "column_1", numbered(9)),
}
"""Each table's file, its target, and the other columns that are not inputs."""
UCI_REGRESSION = "Auto-mpg"


def icu_tables(run):
    """PhysioNet 2012 as frames of events, static variables and labels. It is downloaded if need be."""
    return _simulated_icu() if run.smoke else _real_icu()


def icu(run):
    """PhysioNet 2012 as a cohort, read as `uf.datasets.physionet2012` reads it."""
    events, static, labels = icu_tables(run)
    return uf.read_events(events, **ICU_ROLES, static=static, labels=labels, copies="keep")


def horn_split(cohort):
    """The training, validation and test parts, by the outcome `"split"`."""
    return [cohort[cohort.labels("split") == part] for part in ("train", "val", "test")]


@cache
def _real_icu():
    folder = DATA / "physionet2012"
    return physionet2012_tables(folder if folder.is_dir() else None)


@cache
def _simulated_icu():
    events, static, labels = uf.datasets.simulate(100)
    events = events.join(labels, on="patient", maintain_order="left").select(
        RecordID="patient",
        hour=(pl.col("time") - pl.col("admitted")).dt.total_minutes() / 60,
        Parameter="test",
        Value="result",
    )
    parts = np.resize(["train", "train", "val", "test"], len(labels))
    labels = labels.select(
        (pl.col("died") == "yes").cast(int).alias(DEATH),
        RecordID="patient",
        split=parts,
        **{f"raindrop{number}": np.roll(parts, number) for number in range(1, 6)},
    )
    return events, static.rename({"patient": "RecordID"}), labels


def sepsis_files(run):
    """A folder of the `.psv` files of PhysioNet 2019's hospital A, with a folder for each of `SEPSIS_PARTS`."""
    folder = run.folder / "physionet2019"
    if not folder.is_dir():
        unfinished = folder.with_suffix(".part")
        for name, content in _simulated_records() if run.smoke else _real_records(run):
            part = next(part for part, ids in SEPSIS_PARTS.items() if int(name[1:-4]) % 5 in ids)
            (unfinished / part).mkdir(parents=True, exist_ok=True)
            (unfinished / part / name).write_bytes(content)
        unfinished.rename(folder)
    return folder


def _real_records(run):
    with tarfile.open(run.data("physionet2019/training_setA.tar.gz")) as archive:
        for member in archive:
            if member.name.endswith(".psv"):
                yield Path(member.name).name, archive.extractfile(member).read()


def _simulated_records(n_stays=60, n_hours=16):
    rng = np.random.default_rng(0)
    hour = np.arange(1, n_hours + 1)
    for stay in range(n_stays):
        label = (hour > 13) & (stay % 3 == 0)
        vitals = rng.normal(0.3 * label, size=(2, n_hours)).round(2)
        vitals[rng.random(vitals.shape) < 0.3] = np.nan
        static = dict(zip(SEPSIS_STATIC, rng.integers(3, size=5), strict=True))
        columns = {"HR": vitals[0], "Temp": vitals[1], **static, "ICULOS": hour, SEPSIS: label.astype(int)}
        yield f"p{stay:06}.psv", pl.DataFrame(columns).write_csv(separator="|").encode()


def pbc_file(run):
    """The path of the Mayo Clinic's visits of patients with primary biliary cholangitis."""
    return _simulated_visits(run.folder / "visits.csv") if run.smoke else run.data("pbc/pbcseq.csv")


def _simulated_visits(path, n_patients=100):
    rng = np.random.default_rng(0)
    patients = pl.DataFrame(
        {
            "id": np.arange(n_patients),
            "futime": rng.integers(400, 4000, n_patients),
            "status": rng.choice([0, 2], n_patients),
            "sex": rng.choice(["f", "m"], n_patients),
        }
    )
    visits = patients.join(pl.DataFrame({"day": [0, 180]}), how="cross").with_row_index("rownames", 1)
    visits.with_columns(bili=rng.lognormal(size=len(visits))).write_csv(path)
    return path


def uci(run, name):
    """One of the `UCI` tables, as a frame of inputs and an array of outcomes."""
    if run.smoke:
        X, y = simulated_table(60, 4)
        return pl.DataFrame(X, nan_to_null=True), np.nansum(X, axis=1) + y if name == UCI_REGRESSION else y
    file, target, others = UCI[name]
    frame = uf.read_table(run.data("tables") / file)
    y = frame[target].to_numpy()
    return frame.drop(target, *others), (y > 0).astype(int) if name == "Heart" else y


def simulated_table(n_rows, n_columns):
    """An array in which 30% of the cells are gaps, and two classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    X = rng.normal(size=(n_rows, n_columns)) + 0.2 * y[:, None]
    X[rng.random(X.shape) < 0.3] = np.nan
    return X, y
