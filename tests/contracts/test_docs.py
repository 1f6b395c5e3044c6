"""The code in the README, the docs and the examples runs."""

import re
import runpy
import shlex
import warnings
from pathlib import Path

import pytest

import unfilled as uf
from unfilled.models.base import BaggedModel
from unfilled.training.schedule import TrainingSchedule

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
    and page.name != "architecture.md"  # test_extending.py runs that.
]


@pytest.fixture(autouse=True)
def small_and_offline(tmp_path, monkeypatch):
    """With fewer patients, folds and epochs than the code asks for."""
    simulate, schedule = uf.datasets.simulate, TrainingSchedule.__init__
    monkeypatch.setattr(uf.datasets, "simulate", lambda n=300: simulate(min(n, 300)))
    monkeypatch.setattr(BaggedModel, "_n_bagged", lambda *_: 2)
    monkeypatch.setattr(
        TrainingSchedule,
        "__init__",
        lambda self, n_epochs, *more, **named: schedule(self, min(n_epochs, 3), *more, **named),
    )
    monkeypatch.setattr("socket.socket", None)
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def commands(page):
    lines = blocks(page, "sh").replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("unfilled ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_python_runs_and_prints_its_result(page, capsys):
    with warnings.catch_warnings(
        action="error" if page.name == "README.md" else "ignore", category=UserWarning
    ):
        warnings.filterwarnings("ignore", ".*far too few")  # The data is smaller here than the page has it.
        exec(blocks(page, "python"), {"__name__": __name__})
    assert "samples in" in capsys.readouterr().out


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_on_its_simulated_data(example, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [example.name])
    runpy.run_path(str(example), run_name="__main__")
    assert re.search("simulated.*samples in", capsys.readouterr().out, re.DOTALL)


def test_the_study_from_the_command_line_prints_what_the_script_does(run, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["external_validation.py"])
    runpy.run_path(str(ROOT / "examples" / "external_validation.py"), run_name="__main__")
    expected, printed = capsys.readouterr().out, ""
    for line in (ROOT / "examples" / "external_validation.sh").read_text().splitlines()[2:]:
        status, out, err = run(*shlex.split(line)[1:])
        assert status == 0, err
        printed += out
    assert printed.split() == expected.removeprefix("The data is simulated.").split()


def test_each_guide_shows_an_output_and_each_picture_has_code_that_draws_it():
    guides = re.findall(r"\S+\.md", (ROOT / "mkdocs.yml").read_text().partition("Reference:")[0])
    assert len(guides) > 10
    assert not [
        name for name in guides if not re.search("```output\n[^`]", (ROOT / "docs" / name).read_text("utf-8"))
    ]
    code = [blocks(page, "python") for page in PAGES] + [
        path.read_text("utf-8") for path in ROOT.glob("benchmarks/*/*.py")
    ]
    assert not [path for path in ROOT.glob("docs/*.png") if f'("{path.name}"' not in "".join(code)]


def test_the_commands_of_the_tutorial_run(run):
    for command in commands(ROOT / "docs" / "index.md"):
        status, _, err = run(*command)
        assert status == 0, err
    assert Path("risk.csv").read_text().startswith("patient,prediction,p_no,p_yes")


def test_the_commands_of_every_page_have_only_real_flags():
    known = set((ROOT / "tests" / "surface.txt").read_text().splitlines())
    for name, *rest in (command for page in ROOT.glob("docs/*.md") for command in commands(page)):
        assert {f"unfilled {name} {word}" for word in rest if word.startswith("--")} <= known
