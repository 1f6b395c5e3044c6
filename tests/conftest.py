import gc
import gzip
import os
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st

import unfilled as uf
from helpers import planted, quick
from unfilled.metrics import bootstrap

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=8)
settings.load_profile("seeded")
torch.set_num_threads(1)
bootstrap.N_RESAMPLES = 100  # A test of the intervals themselves sets more.


def pytest_collection_finish():
    gc.freeze()  # Or every full collection walks all that the libraries hold.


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


@pytest.fixture
def read(tmp_path):
    """`read_table` of a file with this content."""

    def from_content(content, **keywords):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return uf.read_table(tmp_path / "t.csv", **keywords)

    return from_content


@pytest.fixture(scope="session")
def dialects():
    """Writes a frame in a dialect that hypothesis draws."""

    def write(frame, path, data):
        def one_of(*options):
            return data.draw(st.sampled_from(options))

        if (kind := one_of("text", "text", "text", "gzip", "excel", "parquet")) in ("excel", "parquet"):
            with path.open("wb") as file:
                getattr(frame, f"write_{kind}")(file)
            return path
        separator = one_of(*",;\t|")
        text = frame.write_csv(
            separator=separator,
            decimal_comma=separator == ";" and one_of(False, True),
            quote_style=one_of("necessary", "always", "non_numeric"),
            null_value=one_of("", "NA", "NULL", ".", "?", "#N/A"),
            datetime_format=one_of(
                "%FT%T", "%d/%m/%Y %T", "%-m/%-d/%Y %-I:%M:%S %p", "%d.%m.%Y %T", "%d%b%Y:%T"
            ),
        )
        top = one_of(
            "", "", f"sep={separator}\n", "Lab export\n\n", "Export" + separator * (frame.width - 1) + "\n"
        )
        text = top + text + one_of("", "\n", f"({len(frame)} rows)\n")
        encoded = text.replace("\n", one_of("\n", "\r\n")).encode(
            one_of("utf-8", "utf-8-sig", "utf-16", "cp1252")
        )
        path.write_bytes(gzip.compress(encoded) if kind == "gzip" else encoded)
        return path

    return write
