"""Outcomes over time as exports have them: kinds of event, several columns, dates, and follow-up that ends too soon."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from sksurv.nonparametric import cumulative_incidence_competing_risks

import unfilled as uf
from helpers import LONG, followed, linear
from unfilled.data.cohort.follow_up import checked
from unfilled.estimators.labelled import training_data
from unfilled.tasks.classification import Classification


def labelled(**columns):
    """A cohort that is predicted at time 0, with these outcomes."""
    ids = range(len(next(iter(columns.values()))))
    events = pl.DataFrame({"id": ids, "day": 0, "x": ids})
    return uf.read_events(events, id="id", time="day", labels=pl.DataFrame({"id": ids} | columns), end=0)


@pytest.mark.parametrize(
    ("status", "keywords", "causes"),
    [
        ([0, 1, 2], {"event_value": 1}, ["", "1", "2"]),
        ([0.0, 1.0, 2.0], {"event_value": "2"}, ["", "1", "2"]),
        ([1, 2, 3], {"event_value": 1, "censored": 2}, ["1", "", "3"]),
        ([0, 1, 2, 3], {"event_value": [1, 3]}, ["", "1 or 3", "2", "1 or 3"]),
        (
            ["Alive", "lost to follow-up", "Relapse", "Died"],
            {"event_value": "relapse"},
            ["", "", "Relapse", "Died"],
        ),
        (
            ["censor", "recurrence", "died, never lost"],
            {"event_value": "recurrence"},
            ["", "recurrence", "died, never lost"],
        ),
        ([0, 1, 2], {"event_value": 1, "censored": [0, 2, 7]}, None),
        ([1, 2, 1], {"event_value": 2}, None),
        (["relapse", "No relapse"], {"event_value": "relapse"}, None),
        (["1: dead", "0: alive"], {"event_value": "1: dead"}, None),
        ([0, 1, 2], {"event_value": 1, "censored": 2}, ["0", "1", ""]),
        (["died", "discharged"], {"event_value": "died", "censored": ""}, ["died", "discharged"]),
        *(
            (["censored", "a", other], {"event_value": "a"}, ["", "a", other])
            for other in ("Living donor transplant", "graft lost", "non-survivor", "Withdrawal of care")
        ),
    ],
)
def test_other_kinds_of_event_compete_unless_they_are_censoring(status, keywords, causes):
    y = labelled(time=range(5, 5 + len(status)), status=status).survival(
        time="time", event="status", **keywords
    )
    assert y.dtype.names == ("event", "time") if causes is None else y["cause"].tolist() == causes
    assert y.dtype.metadata is None
    assert checked(y).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("status", "keywords", "message"),
    [
        ([1, 2, 3], {"event_value": 1}, "not evident.*censored="),
        (["relapse", "death", "death"], {"event_value": "relapse"}, "not evident.*censored="),
        (["died", "discharged"], {"event_value": "died"}, 'censored="" if none does'),
        ([0, 1, 2], {"event_value": 1, "censored": "lost"}, 'censored="lost" is not in'),
        ([0, 1, 2], {"event_value": 1, "censored": [0, 1]}, "both the event and censoring"),
        (range(60), {"event_value": 1}, "limit is 50"),
        ([1, None, None], {}, "If that means no event, fill in 0"),
    ],
)
def test_a_status_that_is_not_evident_is_refused(status, keywords, message):
    with pytest.raises(uf.InputError, match=message):
        labelled(time=range(5, 5 + len(status)), status=status).survival(
            time="time", event="status", **keywords
        )


@pytest.mark.parametrize("name", ["CNSR", "censored", "OS_CNSR", "is censored", "cens"])
def test_a_column_that_is_named_for_censoring_needs_its_event_value(name):
    cohort = labelled(time=[5, 6, 7], **{name: [0, 1, 1]})
    with pytest.raises(uf.InputError, match=f"{name}.*event_value"):
        cohort.survival(time="time", event=name)
    # In CDISC's form, each reason for censoring has a number of its own.
    y = labelled(time=[5, 6, 7], **{name: [0, 1, 2]}).survival(time="time", event=name, event_value=0)
    assert y.tolist() == [(True, 5), (False, 6), (False, 7)]
    cohort = labelled(time=[5, 6, 7], other=[0, 1, 0], **{name: [0, 1, 2]})
    assert cohort.survival(time="time", event=name, event_value=1)["cause"].tolist() == ["", "1", "2"]
    with pytest.raises(uf.InputError, match="may say who was censored"):
        cohort.survival(time="time", event=["other", name])


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        (
            {"relapse": [1, 0, 0, 1], "death": [1, 1, 0, 1], "rtime": [2, 4, 9, 5], "dtime": [6, 7, 9, 5]},
            ["rtime", "dtime"],
        ),
        (
            {"relapse": [2, None, None, 5], "death": [6, 7, None, 5], "last": [6, 7, 9, 5]},
            ["relapse", "death", "last"],
        ),
        ({"relapse": [1, 0, 0, 1], "death": [0, 1, 0, 1], "first": [2, 7, 9, 5]}, "first"),
    ],
    ids=["a time for each", "times that are empty without it", "one time"],
)
def test_several_columns_are_one_event_or_compete(columns, time):
    cohort, y = labelled(**columns), {"time": time, "event": ["relapse", "death"]}
    assert cohort.survival(**y).tolist() == [(True, 2), (True, 7), (False, 9), (True, 5)]
    competing = cohort.survival(**y, event_value="relapse")
    assert competing.tolist() == [
        (True, 2, "relapse"),
        (False, 7, "death"),
        (False, 9, ""),
        (True, 5, "relapse"),
    ]
    assert cohort.survival(**y, censored="death")["event"].tolist() == [True, False, False, True]


def diagnosed():
    """The first has it before the prediction time, the second before and after, the third after, the fourth never."""
    tests = pl.DataFrame({"id": range(4), "hour": -30, "test": "bmi", "result": [20.0, 25, 30, 35]})
    diagnoses = pl.DataFrame({"id": [0, 1, 1, 2, 2], "hour": [-900, -10, 50, 70, 90], "test": "stroke"})
    labels = pl.DataFrame({"id": range(4), "last": 200})
    return uf.read_events([tests, diagnoses], **LONG, outcomes="stroke", labels=labels, start=-365, end=0)


def test_an_event_among_the_events_happens_once_unless_it_is_declared_to_recur():
    cohort = diagnosed()
    np.testing.assert_equal(cohort.survival(time="last", event="stroke")["time"], [np.nan, np.nan, 70, 200])
    again = cohort.survival(time="last", event="stroke", recurrent=True)
    assert again.tolist() == [(False, 200), (True, 50), (True, 70), (False, 200)]
    with pytest.warns(uf.DataWarning, match="start of 1 stay, left out.*recurrent=True"):
        once = cohort.with_outcome("y", event="stroke", within=60)
    assert (once.ids.tolist(), once.labels("y").tolist()) == ([2, 3], [0, 0])
    assert cohort.with_outcome("y", event="stroke", within=60, recurrent=True).labels("y").tolist() == [
        0,
        1,
        0,
        0,
    ]


def test_a_flag_on_each_last_visit_is_not_taken_for_the_time_of_the_event():
    visits = pl.DataFrame(
        {"id": np.arange(8) // 2, "day": [0, 30] * 4, "x": range(8), "died": [0, 1] * 4, "last": 90}
    )
    cohort = uf.read_events(visits, id="id", time="day", outcomes=["died", "last"], end=10)
    with pytest.raises(uf.InputError, match="last row"):
        cohort.survival(time="last", event="died")


@pytest.mark.parametrize(("origin", "days"), [("start", 70), ("end", 100), ("referred", 60)])
def test_lengths_beside_dates_count_from_their_stated_origin(origin, days):
    labels = pl.DataFrame(
        {"id": [1], "admitted": "2020-01-11", "referred": "2020-01-01", "days": 100, "died": 1}
    )
    events = pl.DataFrame({"id": [1], "at": "2020-01-12", "x": 1})
    cohort = uf.read_events(events, id="id", time="at", labels=labels, start="admitted", end="30d")
    with pytest.raises(uf.InputError, match=r'"days".*origin="start"'):
        cohort.survival(time="days", event="died")
    assert cohort.survival(time="days", event="died", origin=origin)["time"].tolist() == [days]


def test_a_date_without_an_hour_is_not_before_a_prediction_on_that_day():
    events = pl.DataFrame({"id": range(3), "at": "2020-03-01 08:00", "x": range(3)})
    labels = pl.DataFrame(
        {"id": range(3), "died": ["2020-03-01", "2020-03-02", None], "left": "2020-03-02 09:00"}
    )
    cohort = uf.read_events(events, id="id", time="at", labels=labels, end="24h", at_risk="died")
    assert cohort.ids.tolist() == [1, 2]
    assert cohort.survival(time="left", event="died").tolist() == [(True, 1 / 24), (False, 1 / 24)]
    assert cohort.with_outcome("y", event="died", within="1d").labels("y").tolist() == [1, 0]


@pytest.mark.parametrize("column", ["time", "event"])
def test_a_few_rows_without_an_outcome_are_left_out_and_many_are_refused(column):
    y = followed(np.zeros(100))
    frame = pl.DataFrame(
        {"x": np.random.default_rng(1).normal(size=100), "time": y["time"], "event": y["event"]}
    )

    def fitted(rows):
        return linear(uf.Survival).fit(rows, {"time": "time", "event": "event"}).predict_risk(frame, 1)

    with pytest.warns(uf.DataWarning, match="4 samples without"):
        risks = fitted(frame.with_columns(pl.when(pl.int_range(100) >= 4).then(column).alias(column)))
    np.testing.assert_allclose(risks, fitted(frame[4:]))
    with pytest.raises(uf.InputError, match=f'has no "{column}"'):
        fitted(frame.with_columns(pl.when("event").then(column).alias(column)))


@pytest.mark.parametrize(("last", "days"), [([250, 90], [0, 100, 200, 0]), ([250, None], [0, 0])])
def test_a_series_runs_as_long_as_follow_up_where_all_have_its_end(last, days):
    visits = pl.DataFrame({"id": [1, 2], "day": 0, "x": [1, 2], "last": last})
    assert (
        uf.read_events(visits, id="id", time="day", at_risk="last", every=100).prediction_times.tolist()
        == days
    )


def weights_of(cohort, y="y", **keywords):
    data = training_data(cohort, y, None, Classification, **keywords)
    return data.values, data.weights


@pytest.mark.parametrize("seed", range(3))
def test_those_followed_long_enough_are_weighted_to_the_aalen_johansen_risk(seed):
    rng = np.random.default_rng(seed)
    time, status, weight = rng.integers(1, 15, 200), rng.integers(3, size=200), rng.integers(1, 4, 200)
    when = {
        name: pl.Series(time).set(pl.Series(status != at), None)
        for at, name in ((1, "relapse"), (2, "death"))
    }
    cohort = labelled(last=time, w=weight, **when)
    cohort = cohort.with_outcome("y", event="relapse", within=10.5, until="last", competing="death")
    assert len(cohort) == ((status > 0) | (time > 10)).sum()
    for y, repeats, keywords in (
        ("y", 1, {}),
        (cohort.labels("y"), 1, {}),
        ("y", weight, {"sample_weight": "w"}),
    ):
        times, risks = cumulative_incidence_competing_risks(status.repeat(repeats), time.repeat(repeats))
        values, weights = weights_of(cohort, y, **keywords)
        assert np.average(values, weights=weights) == pytest.approx(risks[1, times <= 10][-1])


def test_events_after_the_end_of_follow_up_are_refused_until_it_is_said_what_they_mean(run, tmp_path):
    cohort = labelled(died=[3, 8, None, None], Time=[3, 5, 4, 12])
    with pytest.raises(uf.InputError, match=r'"died" is after "Time" for 1 sample.*until=\["died", "Time"\]'):
        cohort.with_outcome("y", event="died", within=10, until="Time")
    for until, labels in ((["died", "Time"], [1, 1, 0]), (20, [1, 1, 0, 0])):
        assert cohort.with_outcome("y", event="died", within=10, until=until).labels("y").tolist() == labels
    rows = pl.DataFrame({"id": range(40), "day": 0, "x": np.arange(40) % 7, "died": [3, 8, None, None] * 10})
    rows.with_columns(Time=pl.Series([3, 5, 4, 12] * 10)).write_csv(tmp_path / "rows.csv")
    flags = (
        "--id id --time day --end 0 --event died --within 10 --until died,Time --model linear --out".split()
    )
    assert "on 30 samples" in run("fit", tmp_path / "rows.csv", *flags, tmp_path / "model")[2]


def admissions(year=2020, last_seen=False):
    """One a day, of whom every other dies after 20 days. The export is made on the day of the last."""
    admitted = pl.Series([dt.datetime(year, 1, 1, 8) + dt.timedelta(days=day) for day in range(100)])
    died = pl.col("at") + pl.duration(days=20)
    labels = pl.DataFrame({"id": range(100), "at": admitted})
    labels = labels.with_columns(died=pl.when((pl.col("id") % 2 == 0) & (died <= admitted[-1])).then(died))
    events = labels.select("id", time="at", x=pl.col("id") % 7)
    labels = labels.with_columns(seen=pl.col("died").fill_null(admitted[-1])) if last_seen else labels
    return uf.read_events(events, id="id", time="time", labels=labels, end="at")


def test_follow_up_ends_with_an_export_on_a_real_calendar():
    with pytest.warns(uf.DataWarning, match="30 samples too recent.*2020-04-09.*until="):
        cohort = admissions().with_outcome("y", event="died", within="30d")
    assert (len(cohort), cohort.labels("y").mean()) == (70, 0.5)
    assert len(admissions().with_outcome("y", event="died", within="30d", until="2020-03-01")) == 30
    assert len(admissions().with_outcome("y", event="died", within="30d", until=dt.date(2021, 1, 1))) == 100
    assert len(admissions(2150).with_outcome("y", event="died", within="30d")) == 100


def test_a_model_does_not_keep_the_date_on_which_its_own_follow_up_ended():
    model = linear().fit(admissions().with_outcome("y", event="died", within="30d", until="2020-04-01"), "y")
    assert uf.evaluate(model, admissions(2022)).n_samples == 70


def test_earlier_samples_are_not_weighted_for_the_censoring_of_later_ones():
    cohort = admissions(last_seen=True).with_outcome("y", event="died", within="30d", until="seen")
    earlier, later = cohort.split(after="2020-02-20")
    assert (weights_of(earlier)[1] == 1).all()
    assert np.average(later.labels("y"), weights=weights_of(later)[1]) == pytest.approx(0.5, abs=0.02)
    assert later.labels("y").mean() > 0.58
