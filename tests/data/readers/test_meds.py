"""MEDS folders and predictions, checked by the standard's own packages."""

import datetime as dt
import json

import meds
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from meds_evaluation.schema import PredictionSchema

import unfilled as uf
from helpers import contents, quick, write_meds
from unfilled.data.readers.meds import is_meds

ZERO = dt.datetime(2024, 1, 1)


@pytest.fixture(scope="module")
def root(tables, tmp_path_factory):
    timed = tables.events.select(
        subject_id="id",
        time=ZERO + pl.duration(minutes=pl.col("hour") * 60),
        code="test",
        numeric_value="result",
    )
    static = tables.static.select(subject_id="id", code=pl.lit("ward"), text_value="ward")
    born = tables.static.select(
        subject_id="id", time=pl.datetime(2024 - pl.col("age"), 1, 1), code=pl.lit(meds.birth_code)
    )
    labels = tables.labels.select(
        subject_id="id", prediction_time=ZERO + dt.timedelta(hours=12), boolean_value=pl.col("sick") == 1
    )
    return write_meds(
        tmp_path_factory.mktemp("meds"), pl.concat([timed, static, born], how="diagonal"), labels
    )


def test_a_split_holds_its_subjects_events_up_to_the_prediction_time(tables, root):
    cohort = uf.read_meds(root, labels=root / "task", split=meds.tuning_split)
    assert cohort.ids.tolist() == list(range(1, 120, 5))
    assert cohort.labels("boolean_value").tolist() == (tables.labels["sick"] == 1)[1::5].to_list()
    own = tables.events.filter(pl.col("id") == 1, pl.col("hour") <= 12).sort("hour")
    age, ward = tables.static.row(1)[1:]
    assert [row[2:] for row in contents(cohort[0])] == [
        ("age", pytest.approx(age, abs=0.01)),
        ("ward", ward),
        *own["test", "result"].rows(),
    ]
    assert len(uf.read_meds(root, split=["train", "held_out"])) == 96
    assert "the longest sample spans 23" in str(uf.inspect(uf.read_meds(root)))


def test_the_prediction_time_is_inclusive_and_values_are_optional(tmp_path):
    events = pl.DataFrame(
        {"subject_id": 0, "time": [ZERO, ZERO + dt.timedelta(microseconds=1)], "code": ["a", "b"]}
    )
    labels = pl.DataFrame({"subject_id": [0], "prediction_time": ZERO, "float_value": 1.5})
    cohort = uf.read_meds(write_meds(tmp_path, events, labels), labels=tmp_path / "task")
    assert (contents(cohort), cohort.labels("float_value").tolist()) == ([(0, 0, "a", True)], [1.5])


def test_commands_know_the_folder_and_write_the_evaluation_schema(root, run, tmp_path):
    model, out, task = tmp_path / "m", tmp_path / "p.parquet", ["--labels", root / "task"]
    fit = ["--split", "train", "--target", "boolean_value", "--model", "linear", "--out", model]
    assert run("fit", root, *task, *fit)[0] == 0
    assert run("predict", model, root, *task, "--split", "held_out", "--meds", "--out", out)[0] == 0
    PredictionSchema.validate(pq.read_table(out))
    written, cohort = pl.read_parquet(out), uf.read_meds(root, labels=root / "task", split="held_out")
    np.testing.assert_allclose(
        written["predicted_boolean_probability"], uf.load(model).predict_proba(cohort)[:, 1], rtol=1e-6
    )
    assert written["predicted_boolean_value"].to_list() == uf.load(model).predict(cohort).tolist()
    assert written["boolean_value"].to_list() == cohort.labels("boolean_value").tolist()
    assert "--labels" in run("predict", model, root)[2]
    assert f"fit {root} " in (said := run("inspect", root, *task)[1])
    assert "--target boolean_value" in said


def test_mistakes_name_the_way_out(root, cohort, tmp_path):
    with pytest.raises(uf.InputError, match=r'no split "test". Choose from "held_out"'):
        uf.read_meds(root, split="test")
    with pytest.raises(uf.InputError, match="no Parquet files under data/"):
        uf.read_meds(tmp_path)
    with pytest.raises(uf.InputError, match="dates as prediction times"):
        uf.write_meds_predictions(quick("linear", window=24).fit(cohort, "sick"), cohort, tmp_path / "p")


@pytest.mark.parametrize("own", [{"end": ("prediction_time", "-6h")}, {"value": "numeric_value"}], ids=str)
@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_a_model_keeps_the_roles_that_it_was_read_with(root, own):
    cohort = uf.read_meds(root, labels=root / "task", **own)
    model = quick("linear", window="6h").fit(cohort, "boolean_value")
    assert contents(uf.read_meds(root, labels=root / "task", like=model)) == contents(cohort)
    with pytest.raises(uf.InputError, match="labels="):
        uf.read_meds(root, like=model)


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int8])
def test_the_written_probability_is_that_of_true_whichever_class_is_positive(root, tmp_path, dtype):
    cohort = uf.read_meds(root, labels=root / "task")
    y = pl.Series(cohort.labels("boolean_value")).cast(dtype).to_numpy()
    model = quick("linear", window="12h", pos_label=y.min()).fit(cohort, y)
    uf.write_meds_predictions(model, cohort, tmp_path / "p.parquet")
    written = pl.read_parquet(tmp_path / "p.parquet")
    np.testing.assert_allclose(
        written["predicted_boolean_probability"], model.predict_proba(cohort)[:, 1], 1e-6
    )


def coded(root, rows, modifiers=("unit",), n=20):
    """A MEDS folder in which each subject has these rows of (hours, code, value, unit)."""
    events = pl.DataFrame(
        [(subject, ZERO + dt.timedelta(hours=hours), *rest) for subject in range(n) for hours, *rest in rows],
        {
            "subject_id": pl.Int64,
            "time": pl.Datetime("us"),
            "code": str,
            "numeric_value": pl.Float32,
            "unit": str,
        },
        orient="row",
    )
    labels = pl.DataFrame({"subject_id": range(n), "prediction_time": ZERO + dt.timedelta(hours=6)})
    write_meds(root, events, labels.with_columns(boolean_value=pl.col("subject_id") % 2 == 0))
    (root / meds.dataset_metadata_filepath).write_text(json.dumps({"code_modifier_columns": modifiers}))
    return root


def seen(cohort):
    return [row[2:] for row in contents(cohort[0])]


BORN = (-24 * 365.25 * 60, "MEDS_BIRTH//REGISTRY", None, None)
GLUCOSE = [(1, "GLUCOSE", 5, "mmol/L"), (2, "GLUCOSE", 90, "mg/dL"), (3, "GLUCOSE", 7, None)]
APART = [("GLUCOSE//mmol/L", 5), ("GLUCOSE//mg/dL", 90), ("GLUCOSE", 7)]


def test_a_longer_form_of_birth_gives_the_age_and_modifiers_keep_codes_apart(tmp_path):
    root = coded(tmp_path / "extract [v2]", [BORN, *GLUCOSE, (4, "MEDS_BIRTHDAY", None, None)])
    assert is_meds(root)
    assert seen(uf.read_meds(root)) == [("age", pytest.approx(60, abs=0.01)), *APART, ("MEDS_BIRTHDAY", True)]


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_a_keyword_takes_a_code_with_all_its_modifiers_or_with_one(tmp_path):
    root = coded(tmp_path, [*GLUCOSE, (4, "K", 4, "mM")])
    assert seen(uf.read_meds(root, include="GLUCOSE")) == APART
    assert seen(uf.read_meds(root, exclude="GLUCOSE")) == [("K//mM", 4)]
    assert seen(uf.read_meds(root, exclude=["GLUCOSE//mmol/L", "K"])) == APART[1:]
    assert seen(uf.read_meds(root, exclude="K", missing={"GLUCOSE": [5, 7]})) == [APART[1]]
    codes = pl.DataFrame({"code": "GLUCOSE", "name": "g", "unit": ["mmol/L", "mg/dL"], "scale": [18, 1]})
    assert seen(uf.read_meds(root, codes=codes)) == [("g", 90), ("g", 90)]
    with pytest.raises(uf.InputError, match=r'"GLUCOSE//mg/dL".*outcomes=.*variable="code"'):
        uf.read_meds(root, outcomes="GLUCOSE")
    assert uf.read_meds(root, outcomes="GLUCOSE//mg/dL").labels("GLUCOSE//mg/dL")[0] == 90


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
@pytest.mark.parametrize("also", [[], ["MEDS_DEATH//CARDIAC"]])
def test_naming_death_names_its_longer_forms(tmp_path, also):
    root = coded(tmp_path, [GLUCOSE[0], (8, "MEDS_DEATH//CARDIAC", 3, "x")])
    assert seen(uf.read_meds(root, exclude=["MEDS_DEATH", *also])) == APART[:1]
    cohort = uf.read_meds(root, labels=root / "task", outcomes=["MEDS_DEATH", *also])
    for within, died in (("1h", 0), ("3h", 1)):
        assert set(cohort.with_outcome("y", event="MEDS_DEATH", within=within).labels("y")) == {died}


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
def test_a_model_reads_later_data_as_it_read_its_own(tmp_path):
    root = coded(tmp_path / "first", [BORN, *GLUCOSE])
    later = coded(tmp_path / "later", [BORN, GLUCOSE[1]], modifiers=())
    quick("linear", window="6h").fit(uf.read_meds(root), np.arange(20) % 2).save(tmp_path / "m")
    assert seen(uf.read_meds(later, like=uf.load(tmp_path / "m"))) == [
        ("age", pytest.approx(60, abs=0.01)),
        APART[1],
    ]
    # Read as plain events, codes are pooled and a longer form of birth is an event.
    roles = {"id": "subject_id", "time": "time", "variable": "code", "value": "numeric_value"}
    plain = uf.read_events(root / "data", **roles)
    model = quick("linear", window="30000d").fit(plain, np.arange(20) % 2)
    assert contents(uf.read_meds(root, like=model)) == contents(plain)


def test_numbers_under_another_name_are_refused_until_value_says_what_they_are(tmp_path):
    (tmp_path / "data").mkdir()
    pl.DataFrame({"subject_id": [1], "time": ZERO, "code": "K", "numerical_value": 4.5}).write_parquet(
        tmp_path / "data" / "0.parquet"
    )
    with pytest.raises(uf.InputError, match=r'value="numerical_value".*value="text_value"'):
        uf.read_meds(tmp_path)
    assert seen(uf.read_meds(tmp_path, value="numerical_value")) == [("K", 4.5)]
    assert seen(uf.read_meds(tmp_path, value="text_value")) == [("K", True)]


def test_a_split_is_the_validation_data_of_the_command(root, run, tmp_path):
    flags = [
        "--labels",
        root / "task",
        "--target",
        "boolean_value",
        "--model",
        "linear",
        "--out",
        tmp_path / "m",
    ]
    assert run("fit", root, "--split", "train", "--val-split", "tuning", *flags)[0] == 0
    train, tuning = (uf.read_meds(root, labels=root / "task", split=name) for name in ("train", "tuning"))
    expected = uf.Classifier("linear", random_state=0).fit(train, "boolean_value", X_val=tuning)
    np.testing.assert_allclose(uf.load(tmp_path / "m").predict_proba(tuning), expected.predict_proba(tuning))
