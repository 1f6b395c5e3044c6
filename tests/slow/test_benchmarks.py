"""The benchmarks' own instruments."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="The peak is read from /proc.")
def test_a_new_process_reports_its_own_peak_and_not_its_parents():
    code = "from common import peak_gib as peak; before = peak(); b'x' * 2**26; print(peak() - before)"
    held = b"x" * 2**28
    rise = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2] / "benchmarks")
    del held
    assert float(rise) == pytest.approx(1 / 16, rel=0.1)
