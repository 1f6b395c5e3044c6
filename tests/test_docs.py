"""The Python in the README and the docs runs."""

import re
from pathlib import Path

import pytest

import unfilled as uf

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_offline_and_prints_its_result(page, tmp_path, monkeypatch, capsys):
    simulate = uf.datasets.simulate
    monkeypatch.setattr(uf.datasets, "simulate", lambda n=300: simulate(min(n, 300)))
    monkeypatch.setattr("socket.socket", None)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})
    assert "samples in" in capsys.readouterr().out
