import shlex

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import gappy_table, planted, quick


def test_counts_ranges_and_gaps_equal_a_direct_computation(tables):
    events = tables.events.filter((pl.col("test") != "urea") | (pl.col("id") < 30))
    found = {row["variable"]: row for row in uf.inspect(tables.read(events)).to_frame().iter_rows(named=True)}
    for (name,), part in events.group_by("test"):
        values = part["result"]
        assert [found[name][key] for key in ("count", "min", "median", "max", "missing")] == [
            len(values),
            values.min(),
            pytest.approx(values.median()),
            values.max(),
            1 - part["id"].n_unique() / 120,
        ]
    assert (found["ward"]["distinct"], found["ward"]["commonest"]) == (3, tables.static["ward"].mode()[0])


def test_a_name_cannot_drive_the_terminal():
    assert "a\\x1b[2Jb" in str(uf.inspect(pl.DataFrame({"a\x1b[2Jb": [1.0]})))


def test_by_an_array_or_a_column_shows_groups_side_by_side():
    frame = pl.DataFrame(
        {"x": [1.0, 3.0, None, 10.0, 20.0], "sex": ["f", "f", "m", "m", "m"], "g": [10, 10, 10, 2, None]}
    )
    by_name, by_array = uf.inspect(frame, by="g"), uf.inspect(frame.drop("g"), by=frame["g"].to_numpy())
    assert by_name.to_frame().equals(by_array.to_frame())
    rows = (
        by_name.to_frame()
        .filter(variable="x")
        .select("group", "n_samples", "median", pl.col("missing").round(2))
    )
    assert rows.rows() == [("2", 1, 10, 0), ("10", 3, 2, 0.33), ("missing", 1, 20, 0)]
    assert "sex 100% m [0%] 67% f [0%] 100% m [0%]" in " ".join(str(by_name).split())


def test_a_cohort_is_divided_by_an_outcome_or_a_static_variable(tables, cohort):
    for by, table in (("sick", tables.labels), ("ward", tables.static)):
        sizes = uf.inspect(cohort, by=by).to_frame().filter(variable="age")["n_samples"]
        assert sizes.to_list() == table[by].value_counts().sort(by)["count"].to_list()
    with pytest.raises(uf.InputError, match='"pulse" has times'):
        uf.inspect(cohort, by="pulse")
    with pytest.raises(uf.InputError, match="120 subgroups"):
        uf.inspect(cohort, by="id")


def test_likely_sentinels_are_pointed_out_and_ordinary_values_are_not():
    rng, gap = np.random.default_rng(0), np.arange(400) % 20 == 0
    clean = {
        "height": rng.normal(170, 10, 400).round(),
        "pulse": rng.integers(50, 100, 400),
        "grade": rng.integers(1, 5, 400),
        "trend": rng.integers(-1, 2, 400),
        "excess": rng.normal(0, 4, 400).round(),
        "count": rng.poisson(1.5, 400),
    }
    assert "may stand" not in str(uf.inspect(pl.DataFrame(clean)))
    codes = {"height": -1, "pulse": 999, "grade": 9, "excess": -99}
    dirty = pl.DataFrame(clean | {name: np.where(gap, code, clean[name]) for name, code in codes.items()})
    result = uf.inspect(dirty)
    found = result.to_frame()["variable", "likely_sentinels"].rows()
    assert {name: values[0] for name, values in found if values} == codes
    assert 'missing={"pulse": [999]}' in str(result)


def test_the_suggested_command_runs_and_leaves_out_what_gives_the_target_away(run, tmp_path):
    frame, y = gappy_table(60)
    path = tmp_path / "it's $(here).csv"
    frame.with_columns(**{"PatientID": np.arange(60)[::-1], "copy, of it": y * 2, "died; rm": y}).write_csv(
        path
    )
    said = run("inspect", path, "--missing", "a=-1,999")[1]
    assert 'Looks like the target: "died; rm"' in said
    words = shlex.split(said.splitlines()[-1])
    assert words[:3] == ["unfilled", "fit", str(path)]
    assert run(*words[1:-1], tmp_path / "m", "--model", "linear")[0] == 0
    assert uf.load(tmp_path / "m").variables_ == ["a", "b", "c", "colour"]


def test_a_file_of_events_is_recognised_and_its_roles_suggested(tables, run, tmp_path):
    tables.events.join(tables.labels.rename({"sick": "died"}), on="id").write_csv(tmp_path / "e.csv")
    command = uf.inspect(tmp_path / "e.csv").command
    assert "--id id --time hour --variable test --value result --target died --window LENGTH" in command
    words = shlex.split(command.replace("LENGTH", "24"))
    assert run(*words[1:-1], tmp_path / "m", "--model", "linear")[0] == 0


@pytest.fixture(scope="module")
def model(cohort, tmp_path_factory):
    quick("linear", window=24).fit(cohort, "sick").save(path := tmp_path_factory.mktemp("like") / "m")
    return uf.load(path)


def scaled(tables, factor, share=1.0):
    chosen = (pl.col("test") == "urea") & (pl.col("id") < share * len(tables.labels))
    return tables.events.with_columns(result=pl.when(chosen).then(factor).otherwise(1) * pl.col("result"))


@pytest.mark.parametrize(
    ("n", "factor", "share"), [(100, 1.3, 1), (100, 0.62, 1), (1, 18, 1), (1, 1 / 18, 1), (100, 6, 0.3)]
)
def test_a_change_of_unit_is_named_by_inspect_and_by_predict(model, n, factor, share):
    tables = planted(n, seed=1)
    new = tables.read(scaled(tables, factor, share))
    assert uf.inspect(new, like=model).to_frame().drop_nulls("change")["variable", "change"].rows() == [
        ("urea", "shifted")
    ]
    with pytest.warns(uf.DataWarning, match=r'Shifted from the training data: "urea" \('):
        model.predict_proba(new)


@pytest.mark.filterwarnings("error")
def test_data_like_the_training_data_gives_no_warning_however_few_its_samples(model):
    new = planted(200, seed=2).read()
    for part in (new, new[:20], new[new.labels("sick") == 0], *(new[at] for at in range(40))):
        model.predict_proba(part)
    assert "No sample is doubtful" in str(uf.inspect(new, like=model))


def test_new_and_absent_variables_are_named(model, tables):
    new = tables.read(
        tables.events.with_columns(pl.col("test").replace("urea", "BUN")), static=tables.static.drop("ward")
    )
    changes = uf.inspect(new, like=model).to_frame().drop_nulls("change")["variable", "change"].rows()
    assert changes == [("BUN", "new"), ("urea", "absent"), ("ward", "absent")]
    with pytest.warns(uf.DataWarning, match='"urea", "ward" missing, though usual'):
        model.predict(new)


def test_a_variable_that_every_visit_repeats_divides_the_samples():
    visits = pl.DataFrame(
        {"id": [1, 1, 2, 3], "day": [0, 9, 0, 0], "sex": ["f", "f", "m", "f"], "x": [1, 2, 3, 4]}
    )
    found = uf.inspect(uf.read_events(visits, id="id", time="day"), by="sex").to_frame().filter(variable="x")
    assert found["group", "n_samples", "count"].rows() == [("f", 2, 3), ("m", 1, 1)]
