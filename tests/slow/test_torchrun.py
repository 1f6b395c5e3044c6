"""Two real processes under `torchrun`, on loopback."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import typer
from sklearn.metrics import roc_auc_score
from torch.distributed.run import parse_args

import under_torchrun
import unfilled as uf
from helpers import gappy_table
from unfilled.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*launcher, "--nproc-per-node", "2", *map(str, arguments)]
    environment = os.environ | {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_two_processes_train_one_network_and_stop_together(tmp_path):
    torchrun(under_torchrun.__file__, tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first == second
    np.testing.assert_allclose(
        first["without chance"]["risk"], under_torchrun.without_chance()["risk"], atol=1e-3
    )
    fits = (first["usual"], under_torchrun.fitted(max_epochs=12))
    together, alone = (roc_auc_score(under_torchrun.NEW.labels("sick"), each["risk"]) for each in fits)
    assert together > max(alone - 0.02, 0.9)
    assert first["interrupted"]["ended"] == [4, "interrupted"]
    assert first["time limit"]["ended"][1] == "time limit"
    assert "different data or settings" in first["other data"]
    assert "Dask" in first["tune"]


def test_the_command_writes_one_model_and_outlives_a_killed_process(tmp_path):
    frame, y = gappy_table(100)
    frame.with_columns(y=y).write_csv(tmp_path / "t.csv")
    fit = [
        "fit",
        tmp_path / "t.csv",
        "--target",
        "y",
        "--model",
        "anynet",
        "--max-epochs",
        6,
        "--test-size",
        0.2,
    ]
    whole = torchrun("-m", "unfilled", "--", *fit, "--out", tmp_path / "whole")
    assert (whole.stdout.count("20 samples"), whole.stderr.count("Saved")) == (1, 1)
    assert "rank" not in whole.stderr
    kept = [*fit, "--checkpoint", tmp_path / "kept", "--out", tmp_path / "resumed"]
    resumed = torchrun("--max-restarts", 1, under_torchrun.__file__, tmp_path, *kept)
    assert "fold 1 of 3: resumed after epoch" in resumed.stderr
    np.testing.assert_array_equal(*(uf.load(tmp_path / m).predict_proba(frame) for m in ("resumed", "whole")))


@pytest.mark.parametrize("command", ["predict", "cluster"])
def test_other_commands_are_refused(run, monkeypatch, command):
    for name, value in {
        "TORCHELASTIC_RUN_ID": "x",
        "RANK": "0",
        "WORLD_SIZE": "2",
        "LOCAL_RANK": "0",
    }.items():
        monkeypatch.setenv(name, value)
    assert run(command, "a", "b")[::2] == (
        2,
        f"error: Only fit runs under torchrun. Run {command} without it.\n",
    )


def test_every_flag_of_fit_gets_past_torchrun():
    flags = [flag for each in typer.main.get_command(app).commands["fit"].params for flag in each.opts]
    assert parse_args(["-m", "unfilled", "--", "fit", *flags]).training_script_args == ["fit", *flags]
