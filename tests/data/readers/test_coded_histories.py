"""Patterns, display names, families of rare codes, samples from events, and OMOP."""

import datetime as dt
import fnmatch
import sqlite3
import zipfile
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score

import unfilled as uf
from helpers import linear, risks
from unfilled.data.cells.patterns import matches

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
ROLES = {"id": "id", "time": "day", "variable": "code"}


def variables(cohort, column="variable"):
    return set(uf.inspect(cohort).to_frame()[column])


@given(st.text("ab*", max_size=7), st.text("ab", max_size=7))
def test_a_pattern_matches_as_a_shells_does(pattern, name):
    assert matches(pattern, name) == fnmatch.fnmatchcase(name, pattern)


def test_only_a_star_is_wild_and_an_exact_name_wins():
    codes = ["HLA-B*", "HLA-B*27", "LAB//1", "LAB//2", "I2?", "I21"]
    events = pl.DataFrame({"id": 1, "day": 0, "code": codes})
    assert variables(uf.read_events(events, **ROLES, include=["LAB*", "I2?"])) == {"LAB//1", "LAB//2", "I2?"}
    assert variables(uf.read_events(events, **ROLES, exclude="HLA-B*")) == set(codes[1:])
    assert variables(uf.read_events(events, **ROLES, codes={"LAB//*": "any test"})) == {"any test"}
    with pytest.raises(uf.InputError, match="DRUG"):
        uf.read_events(events, **ROLES, exclude="DRUG*")


def test_a_models_pattern_also_excludes_codes_that_come_later():
    events = pl.DataFrame({"id": np.arange(40).repeat(2), "day": 0, "code": ["a", "BILL//1"] * 40})
    model = linear().fit(uf.read_events(events, **ROLES, end=0, exclude="BILL*"), np.arange(40) % 2)
    later = events.with_columns(pl.col("code").replace("BILL//1", "BILL//2"))
    assert variables(uf.read_events(later, like=model)) == {"a"}


def test_a_dictionary_names_the_results_of_a_saved_model(tmp_path):
    rng = np.random.default_rng(0)
    events = pl.DataFrame(
        {"id": range(200), "day": 0, "code": "LAB//50971//mEq/L", "x": rng.normal(4, 1, 200)}
    )
    dictionary = pl.DataFrame({"row_id": [1], "itemid": [50971], "label": ["Potassium"], "fluid": ["Blood"]})
    cohort = uf.read_events(events, **ROLES, value="x", end=0, names=dictionary)
    model = uf.Classifier("additive").fit(cohort, events["x"] + rng.normal(size=200) > 4)
    model.save(tmp_path / "m.unfilled")
    model = uf.load(tmp_path / "m.unfilled")
    later = uf.read_events(events.with_columns(x=pl.col("x") * 100), like=model)
    for result in (
        model.equation(),
        uf.explain(model, cohort[0]),
        uf.effect(model, cohort, events["code"][0]),
    ):
        assert "Potassium" in str(result)
        assert "50971" not in str(result)
    assert "Potassium" in str(uf.inspect(later, like=model))


def history(n, seed):
    """Each patient has 20 of 10,000 codes. The risk lies in the 300 that begin with C34."""
    rng = np.random.default_rng(seed)
    stems = [f"{letter}{number}" for letter in "ABDEFGHIJK" for number in range(10, 20)][:97]
    codes = np.array(
        [f"{stem}.{at:02}" for stem in stems for at in range(100)] + [f"C34.{at:03}" for at in range(300)]
    )
    drawn = rng.integers(len(codes), size=(n, 20))
    has_one = (drawn >= 9700).any(axis=1)
    events = pl.DataFrame({"id": np.arange(n).repeat(20), "day": rng.integers(365, size=20 * n)})
    return (
        events.with_columns(code=codes[drawn.ravel()]),
        rng.random(n) < np.where(has_one, 0.5, 0.1),
        has_one,
    )


def test_the_default_finds_a_family_of_rare_codes_and_explain_names_it():
    (events, y, _), (new, truth, has_one) = history(1200, 0), history(600, 1)
    model = uf.Classifier(random_state=0).fit(uf.read_events(events, **ROLES, start=0, end=365), y)
    test = uf.read_events(new, like=model)
    assert roc_auc_score(truth, risks(model, test)) > roc_auc_score(truth, has_one) - 0.04
    assert len(model.variables_) <= 300
    leading = uf.explain(model, test[has_one][:3], n_permutations=4).by_variable()["variable"][0]
    assert leading.startswith("C34")


def test_undated_codes_are_static_only_where_the_user_says_so():
    events = pl.DataFrame({"id": [1, 2], "day": [5, 5], "code": "visit"})
    diagnoses = pl.DataFrame({"id": [1, 1, 2], "code": ["I21", "E11", "I21"]})
    frame = uf.inspect(uf.read_events(events, **ROLES, static=diagnoses)).to_frame()
    assert dict(frame["variable", "count"].rows()) == {"E11": 1, "I21": 2, "visit": 2}
    with pytest.raises(uf.InputError, match="static"):
        uf.read_events([events, diagnoses], **ROLES)


def admissions(n=80):
    rng, rows = np.random.default_rng(0), []
    for id in range(n):
        day = 0
        for _ in range(rng.integers(1, 5)):
            start = day + int(rng.integers(1, 70))
            day, way = start + int(rng.integers(1, 9)), rng.choice(["HOME", "DIED"], p=[0.85, 0.15])
            rows += [(id, start, "ADMIT//URGENT"), (id, start, "test"), (id, day, f"LEAVE//{way}")]
            if way == "DIED":
                break
    return pl.DataFrame(rows, ["id", "day", "code"], orient="row")


def test_each_discharge_is_a_sample_and_the_next_admission_its_outcome_as_sql_has_it(run, tmp_path):
    events = admissions()
    expected = duckdb.sql(
        """select id, exists (from events b where b.id = a.id and code like 'ADMIT%' and b.day - a.day between 1 and 30)
        from events a where code = 'LEAVE//HOME' order by id, day"""
    ).fetchall()
    anchors = {"start": uf.Event("ADMIT*"), "end": uf.Event("LEAVE*"), "at_risk": uf.Event("LEAVE//DIED")}
    cohort = uf.read_events(events, **ROLES, **anchors).with_outcome(
        "back", event=uf.Event("ADMIT*"), within=30
    )
    assert list(zip(cohort.ids, cohort.labels("back"), strict=True)) == expected
    assert dict(uf.inspect(cohort).to_frame()["variable", "count"].rows())["test"] == len(expected)

    events.write_csv(path := tmp_path / "events.csv")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in (ROLES | anchors).items()]
    model, out = tmp_path / "m.unfilled", tmp_path / "risks.csv"
    run("fit", path, *flags, "--event", "event:ADMIT*", "--within", 30, "--model", "linear", "--out", model)
    assert run("predict", model, path, "--out", out)[0] == 0
    assert pl.read_csv(out)["id"].to_list() == [id for id, _ in expected]


def test_an_event_that_matches_nothing_is_refused_with_the_pattern_that_would():
    with pytest.raises(uf.InputError, match=r"LEAVE//DIED.*end it with \*"):
        uf.read_events(admissions(), **ROLES, end=uf.Event("LEAVE"))


def test_labels_tables_are_joined_by_their_common_ids():
    events = pl.DataFrame({"subject_id": [1, 1, 2], "day": [1, 11, 1], "pH": 7.4})
    stays = pl.DataFrame(
        {"subject_id": [1, 1, 2], "hadm_id": [7, 8, 9], "icustay_id": [4, 5, 6], "in": [0, 10, 0]}
    )
    deaths = pl.DataFrame({"subject_id": [2, 1, 1], "hadm_id": [9, 8, 7], "died": [0, 1, 0]})
    for labels in ([stays, deaths], [deaths, stays]):
        cohort = uf.read_events(events, id="subject_id", time="day", labels=labels, start="in", end=("in", 2))
        assert cohort.labels("died").tolist() == [0, 1, 0]


def day(number):
    return dt.date(2015, 1, 1) + dt.timedelta(int(number))


def cdm(n=120):
    """Simulated tables. All enter cohort 1 on day 100, and every third has one of 60 rare kinds of tumour."""
    people, ends = range(1, n + 1), {0: 130, 1: 900, 2: 900, 3: 900}

    def table(columns, rows):
        return pl.DataFrame(list(rows), columns.split(), orient="row")

    names = {3004249: "Systolic pressure", 8876: "millimetre of mercury", 50: "Tumour"}
    return {
        "person": table(
            "person_id gender_concept_id year_of_birth person_source_value",
            ((id, 8507 if id % 5 else 8532, 1950, f"MRN{id % 3}") for id in people),
        ),
        "observation_period": table(
            "person_id observation_period_start_date observation_period_end_date",
            ((id, day(0), day(ends[id % 4])) for id in people),
        ),
        "measurement": table(
            "person_id measurement_concept_id measurement_date value_as_number unit_concept_id value_source_value",
            ((id, 3004249, day(at), 100.0 + id + at, 8876, "MRN") for id in people for at in (50, 120)),
        ),
        "condition_occurrence": table(
            "person_id condition_concept_id condition_start_date",
            ((id, 900 + id // 2, day(9)) for id in people[::3]),
        ),
        "concept_ancestor": table(
            "ancestor_concept_id descendant_concept_id min_levels_of_separation",
            ((50, id, 1) for id in range(900, 960)),
        ),
        "concept": table(
            "concept_id concept_name concept_code", ((*each, "mm[Hg]") for each in names.items())
        ),
        "death": table("person_id death_date", ((id, day(140)) for id in people if id % 20 == 1)),
        "cohort": table(
            "cohort_definition_id subject_id cohort_start_date cohort_end_date",
            [(1, id, day(100), day(100)) for id in people]
            + [(2, id, day(200), day(210)) for id in people[1::4]],
        ),
    }


def written(tables, form, folder):
    path = folder / f"cdm.{form}"
    if form == "zip":
        with zipfile.ZipFile(path, "w") as file:
            for name, frame in tables.items():
                file.writestr(f"export/{name.upper()}.csv", frame.rename(str.upper).write_csv())
    elif form == "folder":
        path.mkdir()
        for name, frame in tables.items():
            frame.write_parquet(path / f"{name}.parquet")
    else:
        with closing(sqlite3.connect(path)) as connection:  # As OHDSI writes it, with dates in seconds.
            for name, frame in tables.items():
                frame.with_columns(pl.col(pl.Date).dt.epoch("s") * 1.0).to_pandas().to_sql(name, connection)
    return path


@pytest.mark.parametrize("form", ["zip", "folder", "sqlite"])
def test_omop_gives_named_inputs_up_to_the_entry_and_an_outcome_within_the_observation_period(form, tmp_path):
    cohort = uf.read_omop(written(cdm(), form, tmp_path), end=uf.Event("cohort//1"))
    frame = uf.inspect(cohort).to_frame()
    assert frame.filter(variable="Systolic pressure")["count", "max"].row(0) == (120, 270)
    assert frame.filter(variable="age")["median"].item() == pytest.approx(64.8, abs=0.05)
    known = cohort.with_outcome("y", event=uf.Event("cohort//2"), within="365d")
    seen = uf.inspect(known, like=linear().fit(known, "y")).to_frame()["variable"]
    assert set(seen) == {"age", "sex", "Tumour (family)", "Systolic pressure"}
    assert dict(zip(known.ids, known.labels("y"), strict=True)) == {
        id: id % 4 == 2 for id in range(1, 121) if id % 4
    }


def test_omop_from_the_command_line_with_a_cohort_table_as_the_samples(run, tmp_path):
    tables = cdm()
    labels = tables["cohort"].filter(cohort_definition_id=1).with_columns(y=pl.col("subject_id") % 3 == 1)
    labels[:100].write_csv(file := tmp_path / "labels.csv")
    source, model, out = written(tables, "sqlite", tmp_path), tmp_path / "m.unfilled", tmp_path / "risks.csv"
    fitting = ["--target", "y", "--model", "linear", "--allow", "condition//50 (family)"]
    assert run("fit", source, "--labels", file, *fitting, "--out", model)[0] == 0
    run("predict", model, source, "--labels", file, "--out", out)
    expected = uf.predict(uf.load(model), uf.read_omop(source, labels=file, like=uf.load(model)))
    assert_frame_equal(pl.read_csv(out)["person_id", "p_True"], expected["person_id", "p_True"], abs_tol=1e-4)
    with zipfile.ZipFile(model) as stored:
        assert not [name for name in stored.namelist() if b"MRN" in stored.read(name)]


@pytest.mark.parametrize(
    ("table", "field", "message"),
    [("person", None, 'no table "person"'), ("measurement", "measurement_date", "which the CDM requires")],
)
def test_an_omop_export_that_is_not_whole_is_refused(table, field, message, tmp_path):
    tables = cdm(8)
    own = tables.pop(table)
    with pytest.raises(uf.InputError, match=message):
        uf.read_omop(written(tables | ({table: own.drop(field)} if field else {}), "folder", tmp_path))


def test_each_stay_ends_with_its_own_event():
    events = pl.DataFrame({"id": 1, "day": [0, 3, 50, 100, 101], "code": ["IN", "OUT", "IN", "IN", "OUT"]})
    stays = {"labels": pl.DataFrame({"id": 1, "began": [0, 50, 100]}), "start": "began"}
    followed = uf.read_events(events, **ROLES, **stays, end=("began", 2), at_risk=uf.Event("OUT"))
    assert followed.prediction_times.tolist() == [2, 52]
    ended = uf.read_events(events, **ROLES, **stays, end=uf.Event("OUT"), on_error="drop")
    assert ended.prediction_times.tolist() == [3, 101]


def test_a_dated_code_keeps_its_time_in_a_static_table_and_a_model_misses_that_table():
    events = pl.DataFrame({"id": range(40), "day": 0, "code": "visit"})
    problems = pl.DataFrame(
        {"id": [*range(10)] * 2, "day": [None] * 10 + [9] * 10, "code": [*"a" * 10, *"b" * 10]}
    )
    model = linear().fit(uf.read_events(events, **ROLES, static=problems, end=2), np.arange(40) % 2)
    assert set(model.variables_) == {"a", "visit"}
    with pytest.warns(uf.DataWarning, match="table of codes"):
        uf.read_events(events, like=model)


def test_omop_leaves_out_a_death_on_the_day_of_discharge_and_a_time_outside_the_observation_period(tmp_path):
    tables = cdm(24)  # Persons 1 and 21 die on day 140, and every fourth is observed up to day 130.
    tables["visit_occurrence"] = tables["person"].select(
        "person_id",
        visit_concept_id=9201,
        visit_start_date=day(135),
        visit_end_date=day(140),
        visit_end_datetime=dt.datetime.combine(day(140), dt.time(15)),
    )
    source, expected = written(tables, "folder", tmp_path), [id for id in range(2, 25) if id % 4 and id != 21]
    end, death = uf.Event("visit end//*"), uf.Event("death")
    assert uf.read_omop(source, end=end, at_risk=death).ids.tolist() == expected
    assert uf.read_omop(source, end=end).with_outcome("y", event=death, within="30d").ids.tolist() == expected


def test_a_model_of_dates_alone_reads_others_alike_when_one_row_has_an_hour():
    days = pl.DataFrame({"id": range(40), "day": dt.datetime(2020, 1, 1), "code": ["a", "b"] * 20})
    labels = days.select("id", end="day")
    model = linear().fit(uf.read_events(days, **ROLES, labels=labels, end="end"), np.arange(40) % 4 == 0)
    stray = pl.concat([days, days[:1].with_columns(day=dt.datetime(2019, 1, 1, 10), code=pl.lit("c"))])
    alone, beside = (risks(model, uf.read_events(each, labels=labels, like=model)) for each in (days, stray))
    np.testing.assert_array_equal(alone[1:], beside[1:])
