"""Changing what is seen of samples, against the same change of the raw rows; and finding what is measured together."""

from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unfilled as uf
from helpers import LONG, contents, linear, planted, rounds, ward
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.estimators.base import trained
from unfilled.features import damage
from unfilled.features.feeds import Feeds
from unfilled.features.summaries import Summaries

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TABLES = planted(60)
PANELS = {"hr": 24, "rr": 24, "na": 2, "k": 2, "cl": 2, "ph": 3, "pco2": 3}
"""How often each is measured. Those with the same number are measured at the same times."""


@pytest.fixture(scope="module")
def view():
    return trained(linear(window=18).fit(TABLES.read(), "sick")).view


@pytest.fixture(scope="module")
def panels():
    rng = np.random.default_rng(0)
    rows = []
    for subject in range(200):
        hours = {n: rng.uniform(0, 24, n).round(2) for n in set(PANELS.values())}
        rows += [(subject, hour, name, rng.normal()) for name, n in PANELS.items() for hour in hours[n]]
    cohort = uf.read_events(pl.DataFrame(rows, list(LONG.values()), orient="row"), **LONG, start=0)
    return data_of(cohort), trained(linear(window=24).fit(cohort, np.arange(200) % 2)).view


def losing(view, lost):
    is_kept = np.array([name not in lost for name in view.vocabulary.sources])
    return lambda entries: is_kept[entries.source] * 1


@given(st.sets(st.sampled_from(["marker", "pulse", "sodium", "age", "ward"])))
def test_losing_variables_is_reading_without_them(view, lost):
    got = damage.changed(data_of(TABLES.read()), view, losing(view, lost))
    assert contents(Cohort(got), 18) == contents(TABLES.read(exclude=sorted(lost)), 18)


def test_overlapping_windows_lose_the_same_observations_and_keep_their_clock():
    tables = ward(20)
    first = tables.labels.select(
        "id", hour=pl.col("admitted") * 1.0, test=pl.lit("marker"), result=pl.lit("10")
    )
    tables.events = pl.concat([first, tables.events])  # So the first prediction time stays.
    cohort = rounds(tables)
    view = trained(linear(window=6).fit(cohort, "soon")).view
    summaries = Summaries.fit(data_of(cohort), view.window, view.vocabulary)
    expected = summaries.transform(data_of(rounds(tables, exclude="pulse")))
    np.testing.assert_array_equal(
        summaries.transform(damage.changed(data_of(cohort), view, losing(view, {"pulse"}))), expected
    )
    nothing = damage.changed(data_of(cohort), view, lambda entries: 0 * entries.record)
    assert {row[2] for row in contents(Cohort(nothing), 6)} == {"time since start"}


def test_the_result_does_not_depend_on_the_size_of_the_chunks(view, monkeypatch):
    def twice(entries):
        return 1 + entries.is_measured

    whole = contents(Cohort(damage.changed(data_of(TABLES.read()), view, twice)), 18)
    monkeypatch.setattr(damage, "CHUNK", 50)
    assert contents(Cohort(damage.changed(data_of(TABLES.read()), view, twice)), 18) == whole
    assert Counter(whole) == {row: 1 if row[1] is None else 2 for row in contents(TABLES.read(), 18)}


def test_variables_that_are_measured_together_are_one_feed(panels):
    feeds, names = Feeds.fit(*panels), np.array(panels[1].vocabulary.sources)
    assert sorted(names[feeds.feed == feed].tolist() for feed in set(feeds.feed)) == [
        ["cl", "k", "na"],
        ["hr", "rr"],
        ["pco2", "ph"],
    ]
    assert names[feeds.frequency > feeds.natural_cut()].tolist() == ["hr", "rr"]


def test_copies_invent_nothing_and_show_every_kind_of_damage(panels):
    cohort, view = panels
    copied = np.arange(200).repeat(3)
    both = damage.with_copies(
        cohort, view, Feeds.fit(cohort, view), copied, copied % 2, np.random.default_rng(0)
    )
    seen = [Counter() for _ in range(800)]
    for sample, *observation in contents(Cohort(both), 24):
        seen[sample][tuple(observation)] += 1
    assert [(n, *each) for n in range(200) for each in seen[n].elements()] == contents(Cohort(cohort), 24)
    assert all(copy.keys() <= seen[origin].keys() for copy, origin in zip(seen[200:], copied, strict=True))
    left = Counter(frozenset(name for _, name, _ in copy) for copy in seen[200:])
    assert left[frozenset(["hr", "rr"])] > 60
    for kept in ([], ["na", "k", "cl", "ph", "pco2"], ["hr", "rr", "ph", "pco2"], set(PANELS) - {"k"}):
        assert left[frozenset(kept)]
    n_pulses = [sum(n for (_, name, _), n in copy.items() if name == "hr") for copy in seen[200:]]
    assert {6, 12, 18, 24, 48} <= set(n_pulses)
