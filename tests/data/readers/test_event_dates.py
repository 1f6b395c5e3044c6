"""Dates without an hour or a zone, and dates that stand for none."""

import datetime as dt

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from event_helpers import summary, suspected, trained_on
from helpers import contents

ROLES = {"id": "id", "time": "t", "variable": "test"}
DAY = dt.datetime(2024, 3, 20)
HOUR = 3600e6


def at(hours):
    return DAY + dt.timedelta(hours=hours)


def events(test, times, n=6):
    return pl.concat([pl.DataFrame({"id": range(n), "t": [time] * n, "test": test}) for time in times])


PULSE = events("pulse", [at(hour) for hour in range(8, 49, 4)])


def known(cohort, name):
    """The hours after the start of `DAY`, in UTC, from which the first subject's values of a variable are known."""
    store = cohort._data.store
    own = slice(0, store.offsets[1])
    times = store.time[own][store.code_variable[store.code[own]] == store.variables.index(name)]
    return ((times - np.datetime64(DAY, "us").astype(float)) / HOUR).tolist()


def as_text(frame, form):
    return frame.with_columns(pl.col("t").dt.strftime(form))


def in_wide_form(frame):
    return frame.with_columns(value=1).pivot("test", index=["id", "t"], values="value")


CPR = events("cpr", [at(24)])
ZONED = PULSE.with_columns(pl.col("t").dt.replace_time_zone("UTC"))
SOURCES = {
    "one text": pl.concat([as_text(PULSE, "%F %R"), as_text(CPR[:1], "%F")]),
    "day first": [as_text(PULSE, "%d/%m/%Y %R"), as_text(CPR[:1], "%d.%m.%Y")],
    "text with zeros": as_text(pl.concat([PULSE, CPR]), "%F %T"),
    "text as R writes it": as_text(pl.concat([PULSE, CPR]), "%F %T").with_columns(
        pl.col("t").str.strip_suffix(" 00:00:00")
    ),
    "one typed": pl.concat([PULSE, CPR[:1]]),
    "two typed": [PULSE, CPR[:1].cast({"t": pl.Date})],
    "zoned text": pl.concat([as_text(PULSE, "%FT%TZ"), as_text(CPR[:1], "%F")]),
    "zoned files": [as_text(PULSE, "%FT%TZ"), as_text(CPR[:1], "%F")],
    "zoned typed": [ZONED, CPR[:1].cast({"t": pl.Date})],
    "zoned and naive": [ZONED, CPR[:1]],
}


@pytest.mark.parametrize("form", ["long", "wide"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_date_among_times_is_known_from_its_end_and_a_real_midnight_stays(source, form):
    frames = SOURCES[source] if isinstance(SOURCES[source], list) else [SOURCES[source]]
    if form == "long":
        cohort = uf.read_events(frames, **ROLES)
    else:
        cohort = uf.read_events([in_wide_form(frame) for frame in frames], id="id", time="t")
    assert (known(cohort, "cpr"), known(cohort, "pulse")) == ([48], list(range(8, 49, 4)))
    assert 'known from the end of that day: "cpr".' in summary(cohort)


def test_dates_are_found_within_a_variable_that_also_has_hours():
    timed, dates = events("lactate", [at(9)], 1), events("lactate", [at(0)])
    two_columns = pl.concat(
        [PULSE, timed, dates[:1].select("id", "test", day=pl.col("t").dt.date())], how="diagonal"
    )
    for cohort in (
        uf.read_events(pl.concat([PULSE, timed, dates]), **ROLES),
        uf.read_events([events("lactate", [at(9)]), dates], **ROLES),
        uf.read_events(two_columns, **ROLES | {"time": ["t", "day"]}),
    ):
        assert known(cohort, "lactate") == [9, 24]


@pytest.mark.parametrize("typed", [False, True])
def test_a_day_ends_in_the_zone_of_the_other_times(typed):
    local = pl.concat([PULSE, CPR]).with_columns(pl.col("t").dt.replace_time_zone("America/New_York"))
    source = local if typed else [as_text(local[: len(PULSE)], "%FT%T%:z"), as_text(CPR, "%F")]
    labels = pl.DataFrame({"id": range(6), "begun": DAY.date()})
    cohort = uf.read_events(source, **ROLES, labels=labels, start="begun", end="1d")
    assert (known(cohort, "cpr"), known(cohort, "pulse")) == ([52], list(range(12, 53, 4)))
    assert cohort.prediction_times[0] == np.datetime64(at(28))


def test_dates_alone_stay_unless_the_prediction_times_have_hours():
    assert known(uf.read_events(CPR, **ROLES, end="36h"), "cpr") == [24]
    for now, hour in ((at(24), 24), (at(32), 48)):
        labels = pl.DataFrame({"id": range(6), "now": now})
        assert known(uf.read_events(CPR, **ROLES, labels=labels, end="now"), "cpr") == [hour]


def test_a_record_starts_when_its_first_event_is_known():
    cohort = uf.read_events([PULSE, events("cpr", [DAY.date()])], **ROLES, every="1d")
    assert cohort.prediction_times[cohort.ids == 0].tolist() == [at(8), at(32)]
    alone = uf.read_events([PULSE.filter(id=1), CPR[:1]], **ROLES, every="1d")
    assert alone.prediction_times[alone.ids == 0].tolist() == [at(48)]


def test_one_patient_is_timed_as_the_training_data_was():
    model = trained_on(uf.read_events(pl.concat([PULSE, CPR]), **ROLES))
    cohort = uf.read_events(pl.concat([events("pulse", [at(24)], 1), CPR[:1]]), like=model)
    assert (known(cohort, "pulse"), known(cohort, "cpr")) == ([24], [48])


def test_plain_dates_in_other_tables_are_read_beside_zoned_times_and_the_reverse():
    labels = pl.DataFrame({"id": range(6), "in": "2024-03-20", "died": "2024-03-30", "born": "1974-03-22"})
    cohort = uf.read_events(ZONED, **ROLES, labels=labels, start="in", end="2d", at_risk="died", birth="born")
    assert cohort.survival(time="died", event="died")["time"].tolist() == [8] * 6
    assert cohort.with_outcome("soon", event="died", within="8d").labels("soon").all()
    assert contents(cohort)[0][2:] == ("age", pytest.approx(50, abs=0.01))
    assert uf.read_events(ZONED, **ROLES, end="2024-03-21").prediction_times[0] == np.datetime64(at(24))
    labels = labels.with_columns(now=pl.lit("2024-03-22T08:00-05:00"), died=pl.lit("2024-03-23T08:00-05:00"))
    cohort = uf.read_events(CPR, **ROLES, labels=labels, end="now")
    assert (cohort.prediction_times[0], known(cohort, "cpr")) == (np.datetime64(at(56)), [48])
    assert cohort.survival(time="died", event="died")["time"][0] == 1
    with pytest.raises(uf.InputError, match="time zone"):
        uf.read_events(ZONED, **ROLES, labels=labels.with_columns(now=at(9)), end="now")


NONE = "1900-01-01 9999-12-31 1899-12-30 1753-01-01 0001-01-01 2999-12-31 1970-01-01 2099-12-31 0000-00-00".split()


@pytest.mark.parametrize("none", [*NONE, "9999-12-31 23:59:59", "31/12/9999"])
def test_a_placeholder_is_no_date_in_any_column_of_times(none):
    source = pl.concat([as_text(PULSE, "%F %R"), events("pulse", [none]), events("asthma", [none])])
    labels = pl.DataFrame({"id": range(6), "died": [none] * 5 + ["2024-03-25"], "left": "2024-04-01"})
    cohort = uf.read_events(source, **ROLES, labels=labels, end=["died", "left"])
    assert (known(cohort, "pulse"), known(cohort, "asthma")) == (list(range(8, 49, 4)), [-np.inf])
    assert cohort.prediction_times.tolist() == [dt.datetime(2024, 4, 1)] * 5 + [dt.datetime(2024, 3, 25)]
    cohort = uf.read_events(PULSE, **ROLES, static=labels, outcomes="left", end="1d", at_risk="died")
    assert cohort.survival(time=["died", "left"], event="died")["event"].tolist() == [False] * 5 + [True]
    assert "stands for no date, so counts as missing (5 cells)" in summary(cohort)


def test_a_placeholder_written_as_digits():
    labels = pl.DataFrame({"id": range(6), "died": [99991231] * 5 + [20240325]})
    cohort = uf.read_events(PULSE, **ROLES, labels=labels, end="1d")
    assert cohort.with_outcome("soon", event="died", within="9d").labels("soon").tolist() == [0] * 5 + [1]


def ages(born, when, **keywords):
    source = events("pulse", [when], len(born))
    cohort = uf.read_events(
        source, **ROLES, static=pl.DataFrame({"id": range(len(born)), "b": born}), birth="b", **keywords
    )
    return [round(row[3]) for row in contents(cohort) if row[2] == "age"], suspected(cohort)


def test_births_and_shifted_dates_are_real_where_they_can_be():
    assert ages(["1900-01-01", "1970-01-01", "9999-12-31"], "2020-01-02") == ([50], {})
    assert ages(["1900-01-01", "1899-06-01", "1830-01-05"], "2199-12-31") == ([300, 301, 370], {})
    assert ages(["1960-01-01"] * 9, "2020-01-02") == ([60] * 9, {})
    epoch = events("pulse", ["1970-01-01 00:00", "1970-01-01 08:00", "1970-01-03 08:00"])
    assert len(contents(uf.read_events(epoch, **ROLES))) == 18


def test_a_spike_that_could_be_real_is_suspected_and_the_advice_works():
    born = ["01.01.1970"] * 6 + [f"15.03.{year}" for year in range(1960, 1980, 3)]
    assert 'missing={"b": "1970-01-01"}' in ages(born, "2020-01-02")[1]["b"]
    assert ages(born, "2020-01-02", missing={"b": "1970-01-01"}) == (list(range(60, 40, -3)), {})
    source = pl.concat([PULSE, events("asthma", [dt.datetime(1950, 1, 1)], 60)])
    assert 'missing={"t": "1950-01-01"}' in suspected(uf.read_events(source, **ROLES))["t"]
    assert known(uf.read_events(source, **ROLES, missing={"t": "1950-01-01"}), "asthma") == [-np.inf]


def test_a_saved_model_remembers_how_its_variables_were_timed(tmp_path):
    training = uf.read_events(pl.concat([PULSE, CPR]), **ROLES, end="2d")
    uf.Classifier("linear", n_jobs=1).fit(training, [0, 1] * 3).save(tmp_path / "m")
    later = [events("pulse", [at(24)], 1), CPR[:1]]
    cohort = uf.read_events(pl.concat(later), like=uf.load(tmp_path / "m"))
    assert (known(cohort, "pulse"), known(cohort, "cpr")) == ([24], [48])
    lost = pl.concat([CPR[:1], PULSE[:1].with_columns(t=pl.lit(None, pl.Datetime))])
    assert uf.read_events(lost, like=uf.load(tmp_path / "m"))._data.store.variables == ("cpr",)


@pytest.mark.parametrize("form", [None, "%F %T"])
def test_a_time_that_falls_back_on_a_column_of_midnights_is_a_date(form):
    frame = pl.concat([events("culture", [at(30), at(31)]), events("culture", [at(24), at(50)], n=1)])
    frame = frame.with_columns(day=pl.col("t").dt.truncate("1d"), t=pl.when(pl.col("t") != at(50)).then("t"))
    frame = frame.with_columns(pl.col("t", "day").dt.strftime(form)) if form else frame
    assert known(uf.read_events(frame, **ROLES | {"time": ["t", "day"]}), "culture") == [24, 30, 31, 72]
