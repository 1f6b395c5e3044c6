"""Simulated data and small models for the tests."""

import subprocess
import sys
from dataclasses import dataclass

import meds
import numpy as np
import polars as pl
import pyarrow.parquet as pq
from sksurv.util import Surv

import unfilled as uf
from unfilled.estimators.base import trained
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window
from unfilled.tasks.classification import Classification
from unfilled.trees.job import Job, Objective, TreeRows

LONG = {"id": "id", "time": "hour", "variable": "test", "value": "result"}
ROLES = [part for role, column in LONG.items() for part in (f"--{role}", column)]


@dataclass
class Planted:
    events: pl.DataFrame
    static: pl.DataFrame
    labels: pl.DataFrame

    def read(self, events=None, **keywords):
        keywords = {**LONG, "static": self.static, "labels": self.labels, "start": 0, **keywords}
        return uf.read_events(self.events if events is None else events, **keywords)


def planted(n, seed=0, effect=1.5):
    """Four tests at random hours of one day. `marker` is raised by `effect` standard deviations in the sick."""
    rng = np.random.default_rng(seed)
    sick = rng.random(n) < 0.35
    who = np.repeat(np.arange(n), rng.integers(20, 40, n))
    test = rng.choice(["marker", "pulse", "sodium", "urea"], len(who))
    result = 10 + rng.normal(size=len(who)) + effect * sick[who] * (test == "marker")
    events = {
        "id": who,
        "hour": rng.uniform(0, 24, len(who)).round(2),
        "test": test,
        "result": result.round(3),
    }
    static = {
        "id": np.arange(n),
        "age": rng.integers(20, 90, n),
        "ward": rng.choice(["east", "north", "west"], n),
    }
    return Planted(
        pl.DataFrame(events), pl.DataFrame(static), pl.DataFrame({"id": np.arange(n), "sick": sick * 1})
    )


def gappy_table(n, seed=0, missing=0.2):
    """A frame whose class shows in `a`, `b` and `colour`, and that class."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    numbers = rng.normal(size=(n, 3)) + np.outer(y, [2.5, -2.0, 0.0])
    numbers[rng.random(numbers.shape) < missing] = np.nan
    colour = np.where(rng.random(n) < 0.8, np.array(["red", "blue"])[y], "green")
    frame = pl.DataFrame(numbers.round(3), schema=["a", "b", "c"]).fill_nan(None)
    return frame.with_columns(colour=pl.Series(colour)), y


def followed(score, seed=0, longest=3.0):
    """Exponential times with the log hazard `score`, censored evenly up to `longest`."""
    rng = np.random.default_rng(seed)
    time, censored = rng.exponential(np.exp(-score)), rng.uniform(0, longest, len(score))
    return Surv.from_arrays(time <= censored, np.minimum(time, censored))


def quick(model=None, **keywords):
    model = model or uf.models.Summit(d_model=16, d_feedforward=16, learning_rate=0.01)
    return uf.Classifier(model, **{"max_epochs": 3, "random_state": 0, **keywords})


def with_network(name="anynet"):
    """The default's members on two folds, with a network however small the data is."""
    return uf.models.Ensemble(members=[uf.models.Linear(bend=0.5), "boosting", name], n_folds=2)


def contents(cohort, window="all"):
    """What a model would see: (sample, time from the anchor or None, variable, number or level or True)."""
    cohort = cohort._data
    window = Window.fit(cohort, window)
    vocabulary, _ = Vocabulary.fit(cohort, window)
    rows, done = [], 0
    for seen in vocabulary.observations(cohort, window):
        for sample, time, index, value in zip(seen.sample, seen.time, seen.variable, seen.value, strict=True):
            variable = vocabulary.variables[index]
            shown = (
                variable.levels[int(value)] if variable.levels else variable.kind == "event" or float(value)
            )
            rows.append((done + int(sample), None if np.isnan(time) else float(time), variable.name, shown))
        done += seen.n_samples
    return rows


def python(*arguments):
    """The stdout of a new Python process."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def write_meds(root, events, labels):
    """A MEDS folder with a task, which the standard's schemas accept. Subjects are split by their id modulo 5."""
    names = dict(enumerate([meds.held_out_split, meds.tuning_split]))
    split = (pl.col("subject_id") % 5).replace_strict(names, default=meds.train_split).alias("split")

    def write(schema, frame, path):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(schema.align(frame.to_arrow()), root / path)

    write(meds.SubjectSplitSchema, events.select("subject_id", split).unique(), meds.subject_splits_filepath)
    for (name, shard), part in events.sort("subject_id", "time").group_by(
        split, shard=pl.col("subject_id") % 2
    ):
        write(meds.DataSchema, part, f"{meds.data_subdirectory}/{name}/{shard}.parquet")
    for (name,), part in labels.group_by(split):
        write(meds.LabelSchema, part, f"task/{name}/0.parquet")
    return root


def ward(n, seed=0):
    """Stays of up to two days. In the 8 hours before a `crash`, `marker` climbs. Read it with `every=`."""
    rng = np.random.default_rng(seed)
    admitted, length = rng.integers(0, 100, n), rng.uniform(12, 48, n).round(1)
    crash = np.where(rng.random(n) < 0.4, admitted + length, np.nan)
    who = np.repeat(np.arange(n), (length * 1.5).astype(int))
    hour = (admitted[who] + rng.uniform(0, length[who])).round(1)
    test = rng.choice(["marker", "marker", "pulse", "rhythm"], len(who))
    result = 10 + rng.normal(size=len(who)) + 4 * (crash[who] - hour <= 8) * (test == "marker")
    result = np.where(test == "rhythm", rng.choice(["sinus", "paced"], len(who)), result.round(2).astype(str))
    labels = {"id": np.arange(n), "admitted": admitted, "left": admitted + length, "crash": crash}
    return Planted(
        pl.DataFrame({"id": who, "hour": hour, "test": test, "result": result}).unique(maintain_order=True),
        pl.DataFrame({"id": np.arange(n), "sex": rng.choice(["female", "male"], n)}),
        pl.DataFrame(labels, nan_to_null=True),
    )


def rounds(tables, **keywords):
    cohort = tables.read(**{"start": "admitted", "end": "left", "every": 1, "day": 24} | keywords)
    return cohort.with_outcome("soon", event="crash", within=6)


def linear(kind=uf.Classifier, **keywords):
    """The quickest estimator, for tests of what does not depend on the model."""
    return kind(uf.models.Linear(n_folds=2), random_state=0, **keywords)


def clinic(n=300, seed=0, intercept=-1.0):
    """A sound table, in which the log odds of `died` are `intercept` plus twice the log of `urea`."""
    rng = np.random.default_rng(seed)
    urea = rng.lognormal(0, 0.5, n).round(2)
    died = rng.random(n) < 1 / (1 + np.exp(-intercept - 2 * np.log(urea)))
    columns = {"age": rng.integers(20, 90, n), "sodium": rng.normal(140, 4, n).round(1)}
    return pl.DataFrame({"urea": urea, **columns, "ward": rng.choice(["east", "west"], n), "died": died * 1})


def risks(model, X):
    return model.predict_proba(X)[:, 1]


def raw_outputs(model, X):
    """A fitted model's outputs before calibration."""
    own = trained(model)
    return own.fitted.outputs(own.cohort(X), "cpu")


def classes(n):
    """The task of `n` classes that are numbered from 0."""
    return Classification(np.arange(n), 1 if n == 2 else None)


def tree_job(table, labels, loss, start, splits, parameters):
    rows = TreeRows(np.arange(len(table)), labels, np.ones(len(table)))
    return Job(
        table, np.zeros(table.shape[1]), Objective(loss, start), rows, None, splits, parameters, np.inf
    )
