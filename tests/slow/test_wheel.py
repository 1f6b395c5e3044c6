"""The built wheel, away from the checkout, with no network and only the packages that it requires."""

import re
import shlex
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from helpers import python
from unfilled.errors import EXTRAS, InputError, require

ROOT = Path(__file__).parents[2]
DEMO = """
import socket, sys
socket.socket.connect = None
import unfilled as uf
from unfilled.cli import main
assert uf.__file__.startswith(sys.argv[1])
simulate = uf.datasets.simulate
uf.datasets.simulate = lambda: simulate(60)
uf.models.Ensemble._n_bagged = lambda *_: 2
main(["demo"])
"""


def required(requirements, found):
    """The installed distributions that these need, at any depth and without extras."""
    for each in map(Requirement, requirements or ()):
        if (not each.marker or each.marker.evaluate({"extra": ""})) and each.name not in found:
            found[each.name] = metadata.distribution(each.name)
            required(found[each.name].requires, found)
    return found


def test_the_wheel_holds_the_package_and_runs_the_demo(tmp_path):
    python(
        "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT
    )  # From the source archive, as a release is.
    packages = tmp_path / "packages"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(packages)
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    sources = (path for path in (ROOT / "src").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert held == {path.relative_to(ROOT / "src").as_posix() for path in sources}
    own = metadata.PathDistribution(next(packages.glob("*.dist-info")))
    assert own.entry_points["unfilled"].value == "unfilled.cli:main"
    assert re.search(r"^version: (.*)$", (ROOT / "CITATION.cff").read_text(), re.MULTILINE)[1] == own.version
    for each in required(own.requires, {}).values():
        for top in {file.parts[0] for file in each.files} - {
            "..",
            *(path.name for path in packages.iterdir()),
        }:
            (packages / top).symlink_to(each.locate_file(top))
    command = [sys.executable, "-I", "-S", "-c", f"import sys; sys.path.append(sys.argv[1]){DEMO}", packages]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert {"events.csv", "demo.unfilled", "report.html"} <= {
        path.name for path in tmp_path.glob("unfilled-demo/*")
    }


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_names_the_packages_that_it_has_here(extra):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"][extra]
    own = (each for each in map(Requirement, listed) if not each.marker or each.marker.evaluate())
    with pytest.raises(InputError) as refusal:
        require("no_such_module", extra=extra, purpose="This")
    command = shlex.split(str(refusal.value).partition("with: ")[2])
    assert command == ["python", "-m", "pip", "install", *(f"{each.name}{each.specifier}" for each in own)]
