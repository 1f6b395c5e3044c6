"""The default when the gaps of its test data change, beside an ensemble without damaged copies and LightGBM.

It draws `gaps.png`.
"""

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import unfilled as uf
from benchmarks.default import series
from benchmarks.harness import Table
from benchmarks.internals import damaged, own_folds, style, summaries
from benchmarks.peers import bagged_lightgbm
from benchmarks.studies import SUPPORT_LABS, study

MODELS = ['`"auto"`', "Without damaged copies", "LightGBM"]
PRESSURES = "DiasABP SysABP MAP NIDiasABP NISysABP NIMAP".split()
ICU_VITALS = ["HR", "Temp", "RespRate", *PRESSURES]
ICU_OTHERS = "GCS Urine Weight MechVent FiO2 Age Gender Height ICUType".split()
SEPSIS_VITALS = "HR O2Sat Temp SBP MAP DBP Resp EtCO2".split()
SEPSIS_OTHERS = "Age Gender Unit1 Unit2 HospAdmTime first_hour".split()
EICU_VITALS = "dbp hr map o2sat resp sbp temp".split()
EICU_OTHERS = "urine fio2 age sex height weight".split()


def all_but(*kept):
    return lambda name: not any(name in names for names in kept)


def only(lost):
    return lambda name: name in lost


LOSSES = {
    "PhysioNet 2012": {
        "No labs": all_but(ICU_VITALS, ICU_OTHERS),
        "No vital signs": only(ICU_VITALS),
        "No GCS or urine": only(["GCS", "Urine"]),
        "No ventilator or blood gases": only("MechVent FiO2 pH PaO2 PaCO2 SaO2".split()),
    },
    "Sepsis, from 12 hours": {
        "No labs": all_but(SEPSIS_VITALS, SEPSIS_OTHERS),
        "No vital signs": only(SEPSIS_VITALS),
    },
    "eICU, kidney injury every hour": {
        "No labs": all_but(EICU_VITALS, EICU_OTHERS),
        "No vital signs": only(EICU_VITALS),
    },
    "SUPPORT": {"No labs": only(SUPPORT_LABS)},
}
"""For each data set and each loss, whether a variable is lost."""


def measure(run):
    rows = []
    for name in run.size(LOSSES, ["PhysioNet 2012", "SUPPORT"]):
        rows += [[f"**{name}**"], *run.keep(contest, name)]
    draw(rows, run.picture("gaps.png"))
    return {"scores": Table(["", *MODELS], rows)}


def task(run, name):
    """The training and test cohorts, the target and the window. But for Horn's split, every fifth id is the test."""
    if name in ("PhysioNet 2012", "Sepsis, from 12 hours"):
        return series.task(run, "split" if name == "PhysioNet 2012" else "sepsis")
    if name == "SUPPORT":
        cohort, target, window = study(run, name).cohort(), "y", None
    else:
        events, static, labels = (
            run.data(f"studies/eicu-demo/aki/{part}.parquet") for part in ("dyn", "sta", "outc")
        )
        target, window = "label", "24h"
        cohort = uf.read_events(
            [events, labels],
            id="stay_id",
            time="time",
            static=static,
            start="0h",
            every="1h",
            outcomes=target,
        )
    is_test = cohort.ids % 5 == 0
    return cohort[~is_test], cohort[is_test], target, window


def contest(run, name):
    """A row for each change of the test data."""
    train, test, target, window = task(run, name)
    default = series.fitted_default(run, train, target, window)
    members = [uf.models.Linear(bend=0.5), "boosting", "setgru" if window else "anynet"]
    plain = uf.models.Ensemble(members=members, damaged_copies=0, n_folds=run.size(None, 2))
    plain = run.estimator(uf.Classifier, plain, window=window).fit(train, target)
    changes = {"Whole": test}
    changes |= {title: damaged(test, default, is_lost) for title, is_lost in LOSSES[name].items()}
    changes["A third of the observations"] = damaged(test, default, only([]), kept_share=1 / 3)
    changes["Nothing at all"] = damaged(test, default, all_but())
    (X, *tables), categories = summaries([train, *changes.values()], window)
    folds = own_folds(plain, train, target)
    peer = bagged_lightgbm(run, X, train.labels(target) * 1, categories, folds, np.concatenate(tables))
    y = test.labels(target) * 1
    return [
        [title, *(cell(y, model.predict_proba(cohort)[:, 1]) for model in (default, plain)), cell(y, theirs)]
        for (title, cohort), theirs in zip(changes.items(), peer.reshape(len(changes), -1), strict=True)
    ]


def cell(y, risk):
    """AUPRC, AUROC and observed over expected."""
    return f"{average_precision_score(y, risk):.3f} / {roc_auc_score(y, risk):.3f} / {y.mean() / risk.mean():.2f}"


def draw(rows, path):
    """Draw PhysioNet 2012's rows of the table, but for the empty record: the calibration, and the AUROC."""
    rows = rows[1 : len(LOSSES["PhysioNet 2012"]) + 3]
    plot = style.figure(8.0, 3.3)
    left, right = plot.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    left.axvspan(0.8, 1.25, color="#EEEEEE")
    left.axvline(1, color=style.GREY, lw=0.8)
    for label, column, colour, marker, shift in (
        ("unfilled", 1, style.BLUE, "o", -0.12),
        ("LightGBM", 3, style.ORANGE, "s", 0.12),
    ):
        _, auroc, ratio = np.array([row[column].split(" / ") for row in rows], dtype=float).T
        heights = np.arange(len(rows)) + shift
        left.hlines(heights, 1, ratio, color=colour, lw=1.2)
        left.scatter(ratio, heights, c=colour, marker=marker, label=label, zorder=3)
        right.scatter(auroc, heights, c=colour, marker=marker)
    left.set_yticks(range(len(rows)), [row[0] for row in rows])
    left.invert_yaxis()
    left.legend(loc="lower right", frameon=False, fontsize=9)
    style.tidy(left, "Deaths observed over expected (1 is right)")
    style.tidy(right, "AUROC")
    style.titled(
        plot, "Trained on whole records of PhysioNet 2012, and tested on records that have lost a feed"
    )
    style.save(plot, path)
