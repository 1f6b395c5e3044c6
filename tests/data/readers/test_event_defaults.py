"""Events that need no keyword to be read rightly: patients, copies, lost times, codes and clocks."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unfilled as uf
from event_helpers import summary, suspected, trained_on
from helpers import LONG, contents
from unfilled.data.cells import roles
from unfilled.data.cells.clock import Clock

HOUR = 3600e6
STAYS = pl.DataFrame({"id": range(6), "hour": 1, "x": 1.0})
PATIENTS = ["a", "a", "b", "c", "c", "d"]


def wide(events, **keywords):
    return uf.read_events(events, **{"id": "id", "time": "hour"} | keywords)


def long(rows, columns=("id", "hour", "test", "result"), **keywords):
    return uf.read_events(pl.DataFrame(rows, list(columns), orient="row"), **LONG | keywords)


@pytest.mark.parametrize("name", ["subject_id", "PatientID", "MRN", "patient"])
@pytest.mark.parametrize("table", ["labels", "static", "wide", "long", "excluded"])
def test_a_patient_column_is_the_group_and_no_input(name, table):
    side = pl.DataFrame({"id": range(6), name: PATIENTS})
    joined = STAYS.join(side, on="id")
    events, keywords = {
        "labels": (STAYS, {"labels": side}),
        "static": (STAYS, {"static": side}),
        "excluded": (STAYS, {"static": side, "exclude": name}),
        "wide": (joined, {}),
        "long": (joined.with_columns(test=pl.lit("x")), {"variable": "test", "value": "x"}),
    }[table]
    cohort = wide(events, **keywords)
    assert cohort.groups.tolist() == PATIENTS
    assert (cohort._data.store.variables, cohort._data.samples.roles.group, suspected(cohort)) == (
        ("x",),
        name,
        {},
    )


@pytest.mark.parametrize(
    ("name", "values"), [("site_id", PATIENTS), ("patient", [0, 1] * 3), ("patient", ["yes", "no"] * 3)]
)
def test_a_site_or_a_yes_and_no_is_no_patient(name, values):
    cohort = wide(STAYS, static=pl.DataFrame({"id": range(6), name: values}))
    assert (cohort.groups.tolist(), name in cohort._data.store.variables) == (list(range(6)), True)


def test_a_patient_column_that_cannot_serve_is_suspected_and_the_advice_works():
    labels = pl.DataFrame({"id": range(6), "mrn": [*PATIENTS[:5], None]})
    assert 'group="mrn" and on_error="drop"' in suspected(wide(STAYS, labels=labels))["mrn"]
    with pytest.raises(uf.InputError, match="needs its group"):
        wide(STAYS, labels=labels, group="mrn")
    with pytest.warns(uf.DataWarning, match="set aside"):
        assert wide(STAYS, labels=labels, group="mrn", on_error="drop").groups.tolist() == PATIENTS[:5]
    assert not suspected(wide(STAYS, labels=labels, group="id"))
    torn = pl.concat([STAYS, STAYS]).with_columns(mrn=pl.int_range(12))
    assert "has several" in suspected(wide(torn))["mrn"]


def test_a_model_keeps_a_patient_column_that_it_uses_and_predicts_without_the_patient():
    events = STAYS.with_columns(mrn=pl.Series([1, 1, 2, 3, 3, 4]))
    assert "mrn" in wide(events, like=trained_on(wide(events, group="id")))._data.store.variables
    later = wide(events.with_columns(mrn=pl.Series([1, 1, None, None, 3, 4])), like=trained_on(wide(events)))
    assert (len(later), len(set(later.groups)), suspected(later)) == (6, 5, {})


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.integers(0, 1), st.integers(0, 1), st.sampled_from("ab"), st.integers(0, 1)), min_size=1
    )
)
def test_copies_count_once_whatever_a_join_has_added(rows):
    joined = [(*row, f"diagnosis {at}") for at, row in enumerate(rows)]
    columns = [*LONG.values(), "note"]
    cohort = long(joined, columns)
    assert contents(cohort) == contents(long(sorted(set(rows)), copies="keep"))
    assert len(contents(long(joined, columns, copies="keep"))) == len(rows)
    assert (f"exactly in {len(rows) - len(set(rows))} row" in summary(cohort)) == (len(set(rows)) < len(rows))


def test_in_wide_form_a_copy_is_a_whole_row_of_inputs():
    events = pl.DataFrame({"id": 1, "hour": 0, "a": [1, 1, 1], "b": [2, 2, 3], "line": [1, 2, 3]})
    assert [row[2:] for row in contents(wide(events, exclude="line"))] == [
        ("a", 1),
        ("a", 1),
        ("b", 2),
        ("b", 3),
    ]
    kept = wide(events, copies="keep")._data.samples.roles
    assert roles.Roles.from_state(kept.state()).copies == "keep"


def test_a_row_that_has_lost_its_time_is_set_aside_in_either_form():
    rows = [(1, 0, "lactate", 1), (1, None, "lactate", 9), (1, None, "height", 170)]
    static = pl.DataFrame({"id": [1], "lactate": [2]})
    table = pl.DataFrame({"id": 1, "hour": [0, None], "lactate": [1, 9], "height": [None, 170]})
    for cohort in (long(rows, static=static), wide(table, static=static)):
        assert contents(cohort) == [(0, None, "height", 170), (0, None, "lactate", 2), (0, 0, "lactate", 1)]
        assert "1 value without a time, set aside" in summary(cohort)


def test_a_model_knows_which_variables_have_times():
    model = trained_on(long([(1, 0, "lactate", 1), (1, None, "height", 170)]))
    later = long([(2, None, "lactate", 9), (2, None, "height", 160), (2, 0, "height", 161)], like=model)
    assert contents(later) == [(0, None, "height", 160), (0, 0, "height", 161)]


def forms(*parts):
    return pl.concat([pl.DataFrame({"id": range(8), **part}) for part in parts], how="diagonal")


@pytest.mark.parametrize(
    ("own", "other", "first", "second"),
    [
        ("vitals_date", "lab_date", "2020-01-13", "2020-06-13"),
        ("vitals_date", "lab_date", "2020-06-13", "2020-01-13"),
        ("seen", "echo_on", dt.date(2020, 1, 13), dt.date(2020, 6, 13)),
        ("vitals_day", "echo_day", 0, 150),
    ],
)
@pytest.mark.parametrize("baseline", [[], [{"dob": "1950-03-04", "age": 70}]])
def test_rows_dated_by_another_column_are_suspected_and_the_advice_works(own, other, first, second, baseline):
    events = forms(*baseline, {own: first, "sbp": 120}, {other: second, "lactate": 4})
    assert f'time=["{own}", "{other}"]' in suspected(wide(events, time=own))[other]
    assert isinstance(second, int) or suspected(wide(events, time=own, exclude=other))
    cohort = wide(events, time=[own, other])
    assert not suspected(cohort)
    assert {name for _, time, name, _ in contents(cohort) if time is not None} == {"sbp", "lactate"}


@pytest.mark.parametrize(
    "dates",
    [
        {"dob": "1950-03-04"},
        {"enrolment_date": "2020-01-20"},
        {"diagnosed": "2015-05-20"},
        {"death_date": "2023-05-20"},
        {"consent_date": "2020-01-13", "surgery_date": "2020-03-20"},
    ],
)
def test_a_baseline_row_with_its_dates_is_ordinary(dates):
    assert not suspected(wide(forms({"age": 70, **dates}, {"seen": "2020-01-13", "sbp": 120}), time="seen"))


@pytest.mark.parametrize("missing", [9999, {"troponin": 9999}, {"number": 9999}])
def test_the_next_value_column_counts_where_the_first_is_missing(missing):
    rows = [(1, 0, "troponin", 9999, "<0.01"), (1, 1, "troponin", 9999, None), (1, 2, "troponin", 3, "x")]
    cohort = long(rows, ["id", "hour", "test", "number", "text"], value=["number", "text"], missing=missing)
    assert [row[1:] for row in contents(cohort)] == [(0, "troponin", 0.01), (2, "troponin", 3)]


def coded(*tables, **keywords):
    frames = [pl.DataFrame({"id": 1, "hour": at, column: codes}) for at, (column, codes) in enumerate(tables)]
    return wide(frames, **{"variable": [column for column, _ in tables]} | keywords)


@pytest.mark.parametrize(
    ("one", "other", "code", "is_apart"),
    [
        ("diagnosis", "procedure", "3893", True),
        ("icd9_code", "icd10_code", "E850", True),
        ("drug", "lab_test", "potassium", True),
        ("test", "test_name", "glucose", False),
        ("analyte", "bezeichnung", "HbA1c", False),
        ("itemid", "item_code", "50931", False),
        ("dx1", "dx2", "4280", False),
    ],
)
def test_one_code_in_two_columns_is_one_variable_only_if_they_name_the_same(one, other, code, is_apart):
    expected = {f"{code} ({one})", f"{code} ({other})"} if is_apart else {code}
    assert set(coded((one, [code, "own"]), (other, [code]))._data.store.variables) == {*expected, "own"}


def test_codes_that_are_kept_apart_keep_their_names_in_later_data_and_in_keywords():
    both = ("diagnosis", ["3893"]), ("procedure", ["3893"])
    later = coded(both[1], variable=None, like=trained_on(coded(*both)))
    assert later._data.store.variables == ("3893 (procedure)",)
    assert coded(*both, exclude="3893")._data.store.variables == ()
    assert '"3893 (diagnosis)" or' in suspected(coded(*both, codes={"3893": "line"}))["procedure"]
    chosen = coded(*both, codes={"3893 (procedure)": "line"})
    assert (contents(chosen, "all"), suspected(chosen)) == ([(0, 0, "line", True)], {})
    model = trained_on(coded(both[0], ("procedure", ["9904"])))
    assert "variable=" in suspected(coded(*both, like=model))["procedure"]


HOURS = pl.DataFrame({"id": 1, "hour": [dt.timedelta(hours=h) for h in (3, 30)], "x": 1.0})


@pytest.mark.parametrize(
    ("start", "hours"),
    [("0h", 24), ("-2h", 22), (dt.timedelta(0), 24), (("first event", "2h"), 29), (None, 27)],
)
def test_a_start_on_a_clock_of_durations_is_a_point(start, hours):
    assert wide(HOURS, start=start, end="24h").prediction_times.tolist() == [dt.timedelta(hours=hours)]


def test_a_stored_start_keeps_its_meaning():
    state = roles.from_format_1(
        roles.Roles(id="id", time="hour", start="120m", end="24h").state(), "duration"
    )
    model = trained_on(wide(HOURS))
    _, vocabulary, clock = model.__unfilled_reading__()
    model.__unfilled_reading__ = lambda: (roles.Roles.from_state(state), vocabulary, clock)
    assert wide(HOURS, like=model).prediction_times.tolist() == [dt.timedelta(hours=29)]
    dated = HOURS.with_columns(hour=dt.datetime(2024, 1, 1) + pl.col("hour"))
    model = trained_on(wide(dated, start="2h", end="24h"))
    assert model.__unfilled_reading__()[2] == Clock("date")
    assert wide(HOURS, like=model).prediction_times.tolist() == [dt.timedelta(hours=29)]
    with pytest.raises(uf.InputError, match="start="):
        wide(dated, like=trained_on(wide(HOURS, start="0h")))


def test_labelled_times_before_the_first_value_are_samples_or_counted():
    events = pl.DataFrame({"id": 1, "hour": range(5), "x": [None, None, None, 1, 1], "worse": 0})
    assert "3 labelled times before" in summary(wide(events, outcomes="worse", every=1))
    assert len(wide(events, outcomes="worse", every=1, start=0)) == 5
    assert "3 prediction times before" in summary(wide(events[3:], every=1, start=0))


@pytest.mark.parametrize(
    "keywords", [{}, {"end": 24}, {"start": "begun", "end": 24}, {"every": 1}, {"every": 0.5}]
)
def test_a_patient_who_is_only_in_the_static_table_has_a_sample_at_prediction(keywords):
    events = STAYS[:2].with_columns(begun=0)
    static = pl.DataFrame({"id": [0, 1, 7], "age": [50, 60, 70]})
    training = wide(events, static=static, **keywords)
    assert (set(training.ids), "1 subject not in" in summary(training)) == ({0, 1}, True)
    cohort = uf.read_events(events, static=static, like=trained_on(training))
    assert [row[1:] for row in contents(cohort[cohort.ids == 7], 24)] == [(None, "age", 70)]


def test_a_column_that_seems_to_hold_the_values_is_suspected_and_the_advice_works():
    for name in ("valuenum", "x"):
        events = pl.DataFrame({"id": [1], "hour": 0, "test": "pH", name: 7.4, "row_id": 5})
        assert f'value="{name}"' in suspected(wide(events, variable="test"))[name]
        assert not suspected(wide(events, variable="test", exclude=name))
        assert not suspected(wide(events.drop(name), variable="test"))
    two = [events.rename({"x": "result"}), events.rename({"x": "value"}).with_columns(hour=1)]
    assert 'value=["result", "value"]' in suspected(uf.read_events(two, **LONG))["value"]
    assert len(contents(uf.read_events(two, **LONG | {"value": ["result", "value"]}))) == 2


def test_another_spelling_of_an_outcome_is_suspected_and_of_a_models_variable_is_merged():
    rows = [(1, 0, "Death", 1), (2, 0, "death", 1), (2, 0, "urea", 1)]
    assert "outcomes=" in suspected(long(rows, outcomes="death"))["Death"]
    later = long([(1, 0, "urea", 1), (1, 1, "UREA", 2)], like=trained_on(long(rows[2:])))
    assert contents(later) == [(0, 0, "urea", 1), (0, 1, "urea", 2)]


def test_ids_that_differ_in_leading_zeros_are_suspected():
    assert "leading zeros" in suspected(wide(pl.DataFrame({"id": ["007", "7"], "hour": 0, "x": 1})))["id"]


@pytest.mark.parametrize(("second", "is_suspect"), [("pulse", True), ("sodium", False)])
def test_files_of_one_name_are_suspected_if_they_hold_the_same_variables(tmp_path, second, is_suspect):
    for folder, column in (("a", "pulse"), ("b", second)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "1.csv").write_text(f"hour,{column}\n0,{ord(folder)}\n")
    assert bool(suspected(wide(tmp_path, id=uf.FILENAME))) == is_suspect


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_a_run_of_days_in_the_other_order_than_a_models_is_suspected():
    def stay(*times, **keywords):
        return wide(pl.DataFrame({"id": 1, "hour": times, "x": 1}), **keywords)

    model = trained_on(stay("31/01/2024 08:00"))
    assert not suspected(stay("03/04/2024 08:00", "04/04/2024 08:00", like=model))
    swapped = ("04/03/2024 08:00", "04/04/2024 08:00")
    assert "time_format=" in suspected(stay(*swapped, like=model))["hour"]
    cohort = stay(*swapped, like=model, time_format="%m/%d/%Y")
    assert (np.ptp(cohort._data.store.time), suspected(cohort)) == (24 * HOUR, {})
