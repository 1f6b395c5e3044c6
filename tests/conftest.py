import os
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from hypothesis import settings

from helpers import planted, quick

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("UNFILLED_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the public data sets are not here; set UNFILLED_DATA to their folder")
    return folder


@pytest.fixture(params=["polars", "pandas", "arrow", "csv", "parquet"])
def as_source(request, tmp_path):
    """Turns a polars frame into each kind of source that the readers take."""

    def convert(frame):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{request.param}"
        if request.param in ("csv", "parquet"):
            getattr(frame, f"write_{request.param}")(path)
            return path
        return {"polars": frame.clone, "pandas": frame.to_pandas, "arrow": lambda: pa.table(frame)}[
            request.param
        ]()

    return convert


@pytest.fixture(scope="session")
def tables():
    return planted(120)


@pytest.fixture(scope="session")
def cohort(tables):
    return tables.read()


@pytest.fixture(scope="session")
def fitted(cohort):
    return quick(window=24, step=6, max_epochs=8).fit(cohort, "sick")


@pytest.fixture
def saved(fitted, tmp_path):
    fitted.save(tmp_path / "model.unfilled")
    return tmp_path / "model.unfilled"


@pytest.fixture
def run(capsys):
    """Runs the command line in this process; gives the exit status, stdout and stderr."""
    from unfilled.cli import main

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return command


@pytest.fixture
def interrupt(monkeypatch):
    """Presses Ctrl-C in call number `at` of a function. Gives the list of its calls."""

    def patch(owner, name, at):
        original, calls = getattr(owner, name), []

        def interrupting(*arguments, **keywords):
            calls.append(name)
            if len(calls) == at + 1:
                raise KeyboardInterrupt
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, interrupting)
        return calls

    return patch
