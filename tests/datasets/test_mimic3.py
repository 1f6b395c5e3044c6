"""`datasets.mimic3`, on simulated tables in its form and on the open demo."""

import gzip
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import contents
from unfilled.datasets import files


def at(hours, day=1):
    return str(datetime(2150, 1, day) + timedelta(hours=hours))


# Stay 1 is the one looked at, and 7 is its patient's next. The others are a child, short, dead, empty and old.
TABLES = {
    "PATIENTS": [
        "subject_id gender dob",
        *((n, "MF"[n % 2], {2: "2140", 6: "1850"}.get(n, "2100") + "-12-31 00:00:00") for n in range(1, 7)),
    ],
    "ADMISSIONS": [
        "hadm_id deathtime hospital_expire_flag",
        *((n, {4: at(23), 6: at(30)}.get(n), int(n in (4, 6))) for n in range(1, 7)),
    ],
    "ICUSTAYS": [
        "icustay_id subject_id hadm_id intime outtime",
        *((n, n, n, at(0), at(23 if n == 3 else 40)) for n in range(1, 7)),
        (7, 1, 1, at(0, 5), at(30, 5)),
    ],
    "CHARTEVENTS": [
        "icustay_id itemid charttime value valuenum error",
        *((n, 211, at(1), "80", 80, None) for n in (1, 2, 3, 4, 6)),
        (1, 220045, at(1.005), "90", 90, 0),
        (1, 211, at(1), "999", 999, 0),
        (1, 211, at(2), "70", 70, 1),
        (None, 211, at(2), "70", 70, 0),
        (1, 211, at(-1), "60", 60, 0),
        (1, 211, at(30), "65", 65, 0),
        (5, 211, at(30), "65", 65, 0),
        (1, 678, at(3), "98.6", 98.6, 0),
        (1, 3420, at(4), "40", 40, 0),
        (1, 3420, at(5), "0.5", 0.5, 0),
        (1, 115, at(6), "Abnormal >3 secs", None, 0),
        (1, 115, at(7), "Other/Remarks", None, 0),
        (1, 999999, at(7), 'a "note",\non two lines', 1, 0),
    ],
    "LABEVENTS": [
        "hadm_id itemid charttime value valuenum",
        *((1, 50983, time, str(x), x) for time, x in ((at(8), 140), (at(2, 5), 150), (at(2, 4), 1))),
    ],
    "OUTPUTEVENTS": ["icustay_id itemid charttime value", (1, 40055, at(9), 100)],
    "INPUTEVENTS_CV": [
        "icustay_id itemid charttime amount amountuom",
        (1, 30118, at(10), 50, "mcg"),
        (1, 30018, at(11), 1, "L"),
        (1, 30123, at(12), 5, "ml"),
        (1, 30023, at(13), 2000, "mg"),
        (1, 40549, at(14), 40, "mg"),
    ],
    "INPUTEVENTS_MV": [
        "icustay_id itemid starttime endtime amount amountuom patientweight statusdescription",
        (1, 220949, at(22), at(24.5), 250, "ml", 70, "FinishedRunning"),
        (1, 999999, at(22), at(23), 1, "ml", 70, "FinishedRunning"),
        (1, 220949, at(15), at(15.5), 30, "ml", 70, "Rewritten"),
    ],
}  # fmt: skip
EXPECTED = [
    (None, "Age", 50), (None, "Gender", 1), (1, "HR", 85), (3, "Temperature", 37), (4, "FiO2", 0.4), (5, "FiO2", 0.5),
    (6, "CRR", 1), (8, "Sodium", 140), (9, "Urine", 100), (10, "Fentanyl", 0.05), (11, "Normal Saline", 1000),
    (13, "Calcium Gluconate", 2), (14, "Pantoprazole", 1), (22, "Weight", 70), (23, "D5W", 100), (24, "D5W", 100),
]  # fmt: skip


def write(folder, full=False):
    """As the demo has them or, if `full`, as the full database does: in upper case, quoted and gzipped."""
    for name, (header, *rows) in TABLES.items():
        frame = pl.DataFrame(rows, (header.upper() if full else header).split(), orient="row", strict=False)
        text = frame.write_csv(quote_style="non_numeric" if full else "necessary").encode()
        (folder / f"{name}.csv{'.gz' * full}").write_bytes(gzip.compress(text) if full else text)
    return folder


def seen(cohort):
    return {(time, name): round(value, 6) for _, time, name, value in contents(cohort)}


@pytest.mark.parametrize("full", [False, True])
def test_every_rule_of_the_benchmark_holds_in_blocks_of_any_size(tmp_path, monkeypatch, full):
    if full:
        monkeypatch.setattr(files, "_BLOCK", 150)
        monkeypatch.setattr(files, "_GATHERED", 2)
    cohort = uf.datasets.mimic3(write(tmp_path, full))
    assert (cohort.ids.tolist(), cohort.groups.tolist()) == ([1, 6, 7], [1, 6, 1])
    assert cohort.labels("hospital_expire_flag").tolist() == [0, 1, 0]
    assert seen(cohort[:1]) == {(time, name): value for time, name, value in EXPECTED}
    assert seen(cohort[1:2])[None, "Age"] == 91.4
    assert seen(cohort[2:])[2, "Sodium"] == 150


def test_hours_change_the_events_and_not_the_stays(tmp_path):
    day, more = (uf.datasets.mimic3(write(tmp_path), hours=hours) for hours in (24, 48))
    assert more.ids.tolist() == day.ids.tolist() == uf.datasets.mimic3(tmp_path, hours=1).ids.tolist()
    assert dict(seen(more[:1]).items() - seen(day[:1]).items()) == {(24.5, "D5W"): 50, (30, "HR"): 65}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "has no CHARTEVENTS.csv"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "cannot be read"),
        (lambda path: path.write_bytes(gzip.compress(b"a,b\n1,2\n")), 'lacks the columns "icustay_id"'),
    ],
    ids=["absent", "cut", "other"],
)
def test_a_bad_table_is_refused_by_name(tmp_path, damage, message):
    damage(write(tmp_path, full=True) / "CHARTEVENTS.csv.gz")
    with pytest.raises(uf.InputError, match=message):
        uf.datasets.mimic3(tmp_path)


def test_the_demo_has_its_known_counts_and_splits_by_patient(real_data):
    cohort = uf.datasets.mimic3(real_data / "mimic-iii-demo")
    assert (len(cohort), len(set(cohort.groups)), cohort.labels("hospital_expire_flag").sum()) == (
        110,
        79,
        33,
    )
    parts = [cohort.groups[cohort.labels("split") == part] for part in ("train", "val", "test")]
    assert [len(np.unique(part)) for part in parts] == [51, 13, 15]
