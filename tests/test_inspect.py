import polars as pl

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
