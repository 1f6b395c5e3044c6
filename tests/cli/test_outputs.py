"""What is written: no output destroys another kind of file, becomes data, or is replaced by a partial one."""

import errno
import gzip
import itertools
import os
import resource
import shutil
import subprocess
import zipfile
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import polars as pl
import pytest
import typer

import unfilled as uf
from helpers import gappy_table
from unfilled.cli import app, main
from unfilled.cli.flags import as_flag
from unfilled.cli.guard import would_read
from unfilled.cli.reading import Reading
from unfilled.data.formats.atomic import replacing
from unfilled.data.formats.paths import expand
from unfilled.data.formats.writing import write_frame
from unfilled.estimators.supervised import Supervised
from unfilled.report import style
from unfilled.training.trainer import Trainer

FIT = "fit t.csv --target y --model linear"
COMPARE = "compare t.csv --target y --models linear --test-size 0.3"
TUNE = "tune t.csv --target y --model linear --n-trials 1"
WRITERS = [
    (f"{FIT} --out", "model"),
    (f"{FIT} --cv 2 --out new --report", "report"),
    ("predict m t.csv --out", "predictions"),
    ("predict m t.csv --meds --out", "predictions"),
    ("evaluate m t.csv --report", "report"),
    ("recalibrate m t.csv --out", "model"),
    ("threshold m t.csv --sensitivity 0.9 --out", "model"),
    ("explain m t.csv --out", "explanation"),
    ("curve m t.csv --out", "curve"),
    ("cluster t.csv --out", "predictions"),
    ("cluster t.csv --save", "model"),
    (f"{COMPARE} --out", "comparison"),
    (f"{COMPARE} --plot", "picture"),
    (f"{COMPARE} --report", "report"),
    (f"{TUNE} --out", "model"),
    (f"{TUNE} --out new --trials-out", "trials"),
    (f"{TUNE} --test-size 0.3 --out new --report", "report"),
]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a table `t.csv`, its model `m`, and a file of each kind in a folder named by that kind."""
    folder = tmp_path_factory.mktemp("made")
    frame, y = gappy_table(60)
    table = frame.with_columns(y=y)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for kind in {kind for _, kind in WRITERS} | {"data"}:
            Path(kind).mkdir()
        table.write_csv("t.csv")
        for line in (
            f"{FIT} --out m",
            "predict m t.csv --out predictions/a.csv",
            "predict m t.csv --out predictions/a.parquet",
            "explain m t.csv --subject 1 --out explanation/a.csv",
            f"{COMPARE} --out comparison/a.csv --plot picture/a.png --report report/a.html",
            f"{TUNE} --out model/a.unfilled --trials-out trials/a.csv",
        ):
            with pytest.raises(SystemExit, match="0"):
                main(line.split())
        for name in ("a.svg", "a.pdf"):
            style.save(style.figure(1, 1), f"picture/{name}")
        Path("curve/a.csv").write_text("id,prediction_time,risk\n1,6,0.1\n")
        table.write_csv("data/a.csv")
        table.write_csv("data/a.unfilled")
        table.write_parquet("data/a.parquet")
        Path("data/a.csv.gz").write_bytes(gzip.compress(table.write_csv().encode()))
        Path("data/utf16.html").write_text(table.write_csv(), encoding="utf-16")
        Path("data/joined.csv").write_text("id,prediction,p_0,p_1,died\n1,0,0.9,0.1,1\n")
        Path("data/sites.csv").write_text("id,cluster\n1,3\n")
        Path("data/export.xls").write_text("<html><table><tr><td>1</td></tr></table></html>")
        Path("data/protocol.pdf").write_bytes(b"%PDF-1.7\n")
        with zipfile.ZipFile("data/zip.unfilled", "w") as archive:
            archive.writestr("t.csv", table.write_csv())
    return folder


@pytest.fixture
def command(made, run, tmp_path, monkeypatch):
    """Runs a line in a copy of that folder."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda line: run(*line.split())


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def no_work(*_, **__):
    raise uf.InputError("The work began.")


@pytest.fixture
def workless(monkeypatch):
    """Ends every command as it begins to read. The commands are built once, which saves most of the time."""
    monkeypatch.setattr("unfilled.cli.reading.Reading.cohort", no_work)
    monkeypatch.setattr(uf, "load", no_work)
    monkeypatch.setattr("unfilled.analysis.monitoring.log.SavedModel.at", no_work)
    monkeypatch.setattr("unfilled.cli.app", typer.main.get_command(app))


@pytest.mark.parametrize(("line", "kind"), WRITERS)
def test_an_output_replaces_its_own_kind_and_no_other(command, workless, line, kind):
    before = contents()
    for path in Path().glob("*/*"):
        is_plot = line.startswith(("explain", "curve")) and path.suffix in (".png", ".svg", ".pdf")
        is_alike = path.parent.name == ("picture" if is_plot else kind)
        status, _, err = command(f"{line} {path}")
        assert (status, "The work began" in err) == (2, is_alike), (path, err)
        assert is_alike or str(path) in err or "A table is written as" in err
    assert contents() == before


@pytest.mark.parametrize(
    "header",
    [
        "row,prediction",
        '"id, local",prediction,"p_a, b",p_c,n_observed,check',
        "id,prediction_time,prediction,risk",
        "row,cluster,p_0,p_1",
        "subject_id,prediction_time,boolean_value,predicted_boolean_value,predicted_boolean_probability",
    ],
)
def test_the_predictions_of_any_model_are_replaced(command, header):
    Path("p.csv").write_text(f"{header}\n")
    assert command("predict m t.csv --out p.csv")[0] == 0
    assert len(pl.read_csv("p.csv")) == 60


def test_python_writers_replace_their_own_kind_and_no_other(command):
    model, predictions = uf.load("m"), pl.read_csv("predictions/a.csv")

    def write_like(name, path):
        with replacing(path) as file:
            file.write(Path(name).read_bytes())

    writers = {
        "model": model.save,
        "report": lambda path: write_like("report/a.html", path),
        "picture": lambda path: write_like("picture/a.svg", path),
        "predictions": lambda path: write_frame(predictions, path),
    }
    for (kind, write), path in itertools.product(writers.items(), list(Path().glob("*/*"))):
        before = path.read_bytes()
        if path.parent.name == kind:
            write(path)
            continue
        with pytest.raises(uf.InputError, match=f"{path} holds"):
            write(path)
        assert path.read_bytes() == before


def test_an_empty_file_or_a_damaged_model_is_replaced(command):
    model, whole = uf.load("m"), Path("m").read_bytes()
    damaged = {f"cut{size}": whole[:size] for size in (0, 10, 50, 99, 100, len(whole) // 2)}
    damaged |= {"start": bytes(200) + whole[200:], "zeros.unfilled": bytes(999), "a.checkpoint": b"junk"}
    for name, content in damaged.items():
        Path(name).write_bytes(content)
        model.save(name)
        assert uf.load(name).variables_ == model.variables_


def test_a_pipe_and_a_device_are_written_though_their_folder_is_not_writable(command, monkeypatch):
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    assert command("predict m t.csv --out pipe")[0] == 0
    assert os.read(pipe, 2**16) == Path("predictions/a.csv").read_bytes()
    os.close(pipe)
    assert command(f"recalibrate m t.csv --allow overlap --out {os.devnull}")[0] == 0


def test_what_would_be_read_is_what_the_reader_then_finds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("ward/deep", "ward/.old", "wards"):
        Path(folder).mkdir(parents=True)
    for name in ("t.csv", "ward/t.csv", "ward/deep/t.csv"):
        Path(name).touch()
    Path("link").symlink_to("ward")
    sources = [".", "ward", "link", "t.csv", "*.csv", "**", "**/*.csv", "ward/*", "ward/**", "w*/?.csv"]
    sources += ["link/**/*.csv", f"{tmp_path}/ward/[a-t].csv", "wards/../ward"]
    folders = (".", "ward", "link", "ward/deep", "ward/.old", "wards")
    names = ("r.csv", "risks.PARQUET", ".r.csv", "~$r.csv", "m.unfilled", "m.dat", "r.html")
    for source, folder, name in itertools.product(sources, folders, names):
        path = Path(folder, name)
        foreseen = would_read(source, path)
        path.touch()
        assert foreseen == any(path.samefile(file.path) for file in expand(source)[0]), (source, path)
        path.unlink()


@pytest.mark.parametrize("source", ["ward", "ward/*.csv"])
@pytest.mark.parametrize("role", ["", "t.csv --static", "t.csv --labels", "t.csv --codes"])
def test_an_output_that_would_become_data_is_refused(command, workless, role, source):
    Path("ward").mkdir()
    shutil.copy("t.csv", "ward")
    assert "ward/r.csv would be read as data" in command(f"predict m {role} {source} --out ward/r.csv")[2]
    assert "The work began" in command(f"predict m {role} {source} --out r.csv")[2]
    assert "The work began" in command(f"evaluate m {role} {source} --report ward/r.html")[2]


def test_of_a_meds_folder_only_the_shards_are_data(command, workless):
    Path("meds[1]/data").mkdir(parents=True)
    pl.DataFrame({"subject_id": [1], "time": [1], "code": ["a"]}).write_parquet("meds[1]/data/0.parquet")
    shutil.copy("predictions/a.parquet", "meds[1]/p.parquet")
    assert "The work began" in command("predict m meds[1] --meds --out meds[1]/p.parquet")[2]
    assert "would be read as data" in command("predict m meds[1] --meds --out meds[1]/data/p.parquet")[2]


def test_the_demo_writes_nothing_where_it_would_replace_another_kind(command):
    shutil.copy("t.csv", "report.html")
    before = contents()
    status, _, err = command("demo --out .")
    assert (status, "report.html holds" in err, contents()) == (2, True, before)


@pytest.mark.parametrize(
    ("line", "step", "partial"),
    [
        ("fit t.csv --target y --model mlp --out model/a.unfilled", (Trainer, "_step", 2), ["model"]),
        ("fit t.csv --target y --model mlp --cv 2 --out model/a.unfilled", (Trainer, "_step", 2), []),
        (
            "cluster t.csv --k 2 --save model/a.unfilled --out predictions/a.csv",
            (Trainer, "_step", 2),
            ["model"],
        ),
        (
            "tune t.csv --target y --model linear --out model/a.unfilled --trials-out trials/a.csv",
            (Supervised, "_fit", 1),
            ["model", "trials"],
        ),
        (f"{FIT} --out model/a.unfilled", (typer.main, "get_command", 0), []),
        (f"{COMPARE} --models mlp --out comparison/a.csv", (Supervised, "_fit", 1), ["comparison"]),
    ],
)
def test_ctrl_c_exits_130_and_what_is_partial_gets_another_name(command, interrupt, line, step, partial):
    before = contents()
    interrupt(*step)
    status, _, err = command(line)
    after = contents()
    new = sorted(after.keys() - before.keys())
    assert (status, before.items() <= after.items()) == (130, True)
    assert [Path(name).parent.name for name in new] == partial
    assert all(name in err for name in new)
    assert all(uf.load(name).variables_ for name in new if name.endswith(".unfilled"))


def test_ctrl_c_ends_the_demo_and_spares_an_earlier_partial_model(command, interrupt, monkeypatch):
    simulate = uf.datasets.simulate
    monkeypatch.setattr(uf.datasets, "simulate", lambda: simulate(80))
    monkeypatch.setattr("unfilled.cli.fit.Training.arguments", lambda *_: {"model": "mlp", "window": "48h"})
    Path("demo.interrupted.unfilled").write_bytes(b"earlier")
    interrupt(Trainer, "_step", 2)
    status, _, err = command("demo --out .")
    assert (status, "Next, try" in err, Path("demo.unfilled").exists()) == (130, False, False)
    assert Path("demo.interrupted.unfilled").read_bytes() == b"earlier"
    assert "demo.interrupted-2.unfilled" in err


@contextmanager
def little_room(monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # Python would cut its caches short, and keep them.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "line",
    [
        "predict m t.csv --out predictions/a.csv",
        "predict m t.csv --out predictions/a.parquet",
        "recalibrate m t.csv --allow overlap --out model/a.unfilled",
        "evaluate m t.csv --report report/a.html",
        "explain m t.csv --subject 1 --out picture/a.svg",
    ],
)
def test_a_full_disk_names_the_file_and_leaves_it_whole(command, monkeypatch, line):
    before = contents()
    with little_room(monkeypatch):
        status, _, err = command(line)
    message = f"error: {line.split()[-1]} could not be written: {os.strerror(errno.EFBIG)}."
    assert (status, err.splitlines()[-1].startswith(message), contents()) == (1, True, before)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
@pytest.mark.parametrize("line", ["predict m t.csv", "evaluate m t.csv --json", "inspect t.csv"])
def test_a_full_disk_under_stdout_is_named(command, line):
    with Path("/dev/full").open("w") as full, redirect_stdout(full):
        status, _, err = command(line)
    assert (status, "error: stdout could not be written" in err) == (1, True)


def test_every_flag_that_takes_one_value_refuses_two(command, workless):
    for name, each in typer.main.get_command(app).commands.items():
        for option in each.params:
            if option.param_type_name == "option" and not option.multiple and not option.is_flag:
                flag = option.opts[0]
                status, _, err = command(f"{name} {flag} 1 {flag}=2")
                assert (status, f"{flag} takes one value" in err) == (2, True)


def test_switches_and_lists_may_be_repeated(command, workless):
    assert "The work began" in command("evaluate m t.csv --json --json --by a --by b")[2]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_predictions_that_were_left_beside_data_are_no_patients(made, tmp_path, name):
    shutil.copy(made / "predictions" / name, tmp_path)
    assert len(uf.read_table(tmp_path)) == 60
    shutil.copy(made / "t.csv", tmp_path)
    with pytest.raises(uf.InputError, match=f"{name} holds predictions"):
        uf.read_table(tmp_path)


@pytest.mark.parametrize(
    ("advice", "keywords"),
    [
        ({"t": "1950-01-01"}, {"missing": {"t": ["1950-01-01"]}}),
        ({"a, b": [-9, 999]}, {"missing": {"a, b": ["-9", "999"]}}),
        ({"cost $US": -1}, {"missing": {"cost $US": ["-1"]}}),
        (-1, {"missing": {None: ["-1"]}}),
        ("Glucose, serum", {"exclude": ["Glucose, serum"]}),
        (["t", "a,b"], {"time": ["t", "a,b"]}),
        (",", {"decimal": ","}),
    ],
)
def test_advice_as_flags_can_be_pasted_into_a_shell(advice, keywords):
    (keyword,) = keywords
    options = {each.name: each for each in typer.main.get_command(app).commands["fit"].params}
    line = f"printf '%s\\n' {as_flag(options, keyword, advice)}"
    words = subprocess.run(["sh", "-c", line], capture_output=True, text=True, check=True).stdout.splitlines()
    assert set(words[::2]) == {f"--{keyword}"}
    given = words[1] if keyword == "decimal" else words[1::2]
    assert Reading(**{keyword: given})._keywords() == keywords
