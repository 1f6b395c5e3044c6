import polars as pl
import pytest

import unfilled as uf


def test_counts_ranges_and_gaps_equal_a_direct_computation(tables):
    events = tables.events.filter((pl.col("test") != "urea") | (pl.col("id") < 30))
    found = {row["variable"]: row for row in uf.inspect(tables.read(events)).to_frame().iter_rows(named=True)}
    for (name,), part in events.group_by("test"):
        values = part["result"]
        assert [found[name][key] for key in ("count", "min", "median", "max", "missing")] == [
            len(values),
            values.min(),
            values.median(),
            values.max(),
            1 - part["id"].n_unique() / 120,
        ]
    assert (found["ward"]["levels"], found["ward"]["commonest"]) == (3, tables.static["ward"].mode()[0])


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
