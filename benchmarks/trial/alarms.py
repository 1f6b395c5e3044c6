"""What `monitor` finds: in a simulated hospital with changes and without, and in PhysioNet 2012 without its labs."""

import datetime as dt
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import unfilled as uf
from benchmarks import data, hospital
from benchmarks.default.gaps import ICU_OTHERS, ICU_VITALS
from benchmarks.harness import Table
from benchmarks.internals import scoring_with

CHANGES = {"rate": 3, "feed": 6, "unit": 9}
FOUND = {"rate": ("calibration", None), "feed": ("frequency", "lactate"), "unit": ("value", "sodium")}
TITLES = {"rate": "The event rate doubles", "feed": "Lactate is lost", "unit": "Sodium changes its unit"}
DAY = dt.timedelta(days=1)


def measure(run):
    months = run.keep(replayed)
    rows = [[TITLES[name], f"From month {CHANGES[name]}", f"In month {months[name]}"] for name in CHANGES]
    n_years = run.size(100, 1)
    alarms = [run.keep(quiet_year, seed) for seed in range(1, n_years + 1)]
    rows.append(["Nothing changes", f"Years: {n_years}", f"Years with an alarm: {sum(map(bool, alarms))}"])
    n_labs, n_found, n_before, n_others = run.keep(without_labs)
    found = f"In month 7: {n_found} of {n_labs}. Earlier alarms: {n_before}. Other variables: {n_others}"
    rows.append(["PhysioNet 2012 loses its labs", "From month 7", found])
    return {"found": Table(["Change", "When", "Alarms"], rows)}


def monitored(run, past, roles, batches, labels, **settings):
    """Fit on the tables `past`, log each batch of a moment and its tables, and give the alarms."""
    with tempfile.TemporaryDirectory() as folder:
        cohort = uf.read_events(past[0], static=past[1], labels=past[2], **roles)
        run.estimator(uf.Classifier, "linear", **settings).fit(cohort, "died").save(
            model := Path(folder, "model")
        )
        live = scoring_with(model, Path(folder, "log"), None, True, horizon=None, cause=None)
        for when, (events, static, stays) in batches:
            live.scored(uf.read_events(events, static=static, labels=stays, like=live.like(when)), when)
        return uf.monitor(Path(folder, "log"), labels).alarms


def in_the_hospital(run, seed, batches, labels):
    past = hospital.admissions("2020-01-01", run.size(200, 20), 10, 100 * seed)
    return monitored(run, past, hospital.ROLES | {"end": "24h"}, batches, labels)


def replayed(run):
    """The month of each change's first alarm, where each day's run sees the last three days' admissions so far."""
    events, static, labels = hospital.year(2024, 1000, CHANGES, run.size(10, 1))

    def export(now):
        stays = labels.filter(pl.col("admitted").is_between(now - 3 * DAY, now)).select("patient", "admitted")
        own = (
            each.join(stays, on="patient", how="semi")
            for each in (events.filter(pl.col("time") <= now), static)
        )
        return now, (*own, stays)

    days = (dt.datetime(2024, 1, 3) + at * DAY for at in range(run.size(365, 2)))
    alarms = in_the_hospital(run, 1000, map(export, days), labels)
    first = {(each.kind, each.variable): each.period.month for each in reversed(alarms)}
    run.notes.append(f"The replay's first alarms, by month: {first}.")
    return {name: first.get(key, 0) for name, key in FOUND.items()}


def quiet_year(run, seed):
    """The alarms of a year without a change, with a model of its own."""
    tables = hospital.year(2024, seed, per_day=run.size(10, 1))
    return [each.text for each in in_the_hospital(run, seed, [("2025-01-01", tables)], tables[2])]


def without_labs(run):
    """Stays that the model has not seen are admitted at random through a year.

    Counts the labs, those named in their first month, all alarms before it, and the other variables that are named.
    """
    events, static, labels = data.icu_tables(run)
    minutes = np.random.default_rng(0).integers(364 * 1440, size=len(labels)).astype("timedelta64[m]")
    labels = labels.select("RecordID", "split", died=data.DEATH).with_columns(
        admitted=np.datetime64("2024-01-01", "us") + minutes
    )
    events = events.join(labels, on="RecordID").select(
        "RecordID",
        "Parameter",
        "Value",
        "split",
        time=pl.col("admitted") + pl.duration(minutes=pl.col("hour") * 60),
    )
    labs = set(events["Parameter"].cast(pl.String)) - {*ICU_VITALS, *ICU_OTHERS}
    is_past, is_lost = pl.col("split") == "train", pl.col("time") >= dt.datetime(2024, 7, 1)
    later = events.filter(~is_past, ~(is_lost & pl.col("Parameter").cast(pl.String).is_in(labs)))
    past, later = (
        (own.drop("split"), static.join(labels.filter(rows), on="RecordID", how="semi"), labels.filter(rows))
        for own, rows in ((events.filter(is_past), is_past), (later, ~is_past))
    )
    roles = data.ICU_ROLES | {"time": "time", "start": "admitted", "copies": "keep"}
    alarms = monitored(run, past, roles, [("2025-01-01", later)], later[2], window="48h")
    named = {each.variable for each in alarms if each.period.month == 7}
    run.notes.append(
        f"Labs not named in July: {sorted(labs - named)}. Others: {[x.text for x in alarms if not x.variable]}"
    )
    others = {each.variable for each in alarms} - labs - {None}
    return len(labs), len(labs & named), sum(each.period.month < 7 for each in alarms), len(others)
