"""A smoke run of each benchmark, the tables of the docs, and the benchmarks' own instruments."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

sys.path.append(str(Path(__file__).parents[2]))

from benchmarks import __main__ as command
from benchmarks import data, harness, render
from benchmarks.papers._clustering import matched_accuracy, without_cells
from benchmarks.speed.fitting import grid

ROOT = harness.HERE.parent
NUMBER = re.compile(r"[+-]?\d[\d,.]*")


@pytest.fixture
def smoke(tmp_path):
    return harness.Run(tmp_path, smoke=True)


def form_of(row):
    """A row without its numbers and its bold type."""
    return [NUMBER.sub("0", cell.replace("**", "")) for cell in row]


def checkout():
    """When each file of the benchmarks and the docs was written."""
    files = [*harness.HERE.rglob("*.*"), *harness.DOCS.rglob("*.*")]
    return {file: file.stat().st_mtime_ns for file in files if file.suffix in (".json", ".md", ".png")}


@pytest.mark.parametrize("name", harness.names())
def test_a_smoke_run_gives_tables_of_the_stored_form(name, smoke):
    before = checkout()
    tables = harness.measure(name, smoke)
    stored = render.read(name)["tables"]
    assert tables.keys() == stored.keys()
    for key, table in tables.items():
        assert table.columns == stored[key].columns
        assert len(table.rows) > 1
        for row in table.rows:
            assert form_of(row) in map(form_of, stored[key].rows)
    assert not re.search(r"\b(nan|inf)\b", " ".join(smoke.notes))
    assert checkout() == before


def test_real_exports_are_read_as_the_stored_figures_say(real_data, tmp_path):
    table = harness.measure("reading.exports", harness.Run(tmp_path), "prothro", "gbsg", "horse")["marked"]
    stored = render.read("reading.exports")["tables"]["marked"]
    assert len(table.rows) == 3
    assert {tuple(row[:3]) for row in table.rows} <= {tuple(row[:3]) for row in stored.rows}


def test_the_docs_hold_the_stored_figures():
    page = render.PAGE.read_text("utf-8")
    assert page == render.rendered(page), "Run `make figures`."


def test_each_benchmark_has_figures_and_each_table_is_in_the_docs():
    assert sorted(path.stem for path in render.FIGURES.glob("*.json")) == harness.names()
    stored = [(name, key) for name in harness.names() for key in render.read(name)["tables"]]
    marked = [(name, key) for _, name, key, _ in render.MARKED.findall(render.PAGE.read_text("utf-8"))]
    assert sorted(marked) == sorted(stored)


def test_no_benchmark_patches_the_package():
    patching = re.compile(r"\b(mock|monkeypatch|setattr)\b")
    assert not [path for path in harness.HERE.rglob("*.py") if patching.search(path.read_text("utf-8"))]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="Figures name their commit.")
def test_a_full_run_stores_figures_that_replace_those_of_a_page(tmp_path, monkeypatch):
    table = harness.Table(["Model", "AUROC", "Stays"], [['`"auto"`', 0.88649, 11988], ["Published"]])
    monkeypatch.setattr(harness, "measure", lambda *_: {"times": table})
    monkeypatch.setattr(harness, "results_folder", lambda: tmp_path)
    monkeypatch.setattr(render, "FIGURES", tmp_path)
    command.main(["speed.latency", "--smoke"])
    assert not list(tmp_path.iterdir())

    command.main(["speed.latency"])
    page = render.rendered("Before\n<!-- table: speed.latency times -->\n| old |\n<!-- end -->\nAfter\n")
    assert '| `"auto"` | 0.886 | 11,988 |\n| Published | | |\n' in page
    assert re.search(r"Measured at [0-9a-f]{7}.*, on \d+ cores? of \w.*benchmarks speed.latency`", page)
    assert "| old |" not in page
    assert page.startswith("Before\n")
    assert page.endswith("After\n")


def test_a_stopped_run_resumes_after_its_finished_pieces(tmp_path):
    calls = []

    def doubled(run, number):
        calls.append(number)
        return np.array([2 * number])

    assert harness.Run(tmp_path).keep(doubled, 1) == [2]
    assert [harness.Run(tmp_path).keep(doubled, number) for number in (1, 2)] == [[2], [4]]
    assert calls == [1, 2]


@pytest.mark.parametrize("by_value", [False, True])
def test_a_share_of_the_cells_is_removed(by_value):
    is_gone = np.isnan(without_cells(pl.DataFrame({"x": np.arange(4000)}), 0.3, 0, by_value))
    assert is_gone.mean() == pytest.approx(0.3, abs=0.03)
    assert (is_gone[:2000].mean() > 2 * is_gone[2000:].mean()) == by_value


def test_clusters_are_matched_to_classes_one_to_one():
    assert matched_accuracy([0, 0, 1, 1], [1, 1, 0, 2]) == 0.75


def test_the_grid_for_pypots_has_a_row_for_each_stay_and_keeps_its_gaps(smoke):
    X = grid(smoke, data.icu(smoke), hours=2)
    assert X.shape[:2] == (100, 24)
    assert np.isnan(X).any()
    assert 1 < np.nanmax(np.abs(X)) <= 5


@pytest.mark.skipif(sys.platform != "linux", reason="The peak is read from /proc.")
def test_a_new_process_reports_its_own_peak_and_not_its_parents():
    code = "from benchmarks.harness import peak_gib as peak; before = peak(); b'x' * 2**26; print(peak() - before)"
    held = b"x" * 2**28
    rise = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
    del held
    assert float(rise) == pytest.approx(1 / 16, rel=0.1)
