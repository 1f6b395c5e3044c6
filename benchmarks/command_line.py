"""PhysioNet 2012 as three CSV files through `unfilled fit`, `predict` and `evaluate`, against Python."""

import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import unfilled as uf
from common import DEATH, physionet_folder
from unfilled.datasets.physionet_2012 import tables

EPOCHS = 1


def unfilled(*arguments):
    command = [sys.executable, "-m", "unfilled", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


with tempfile.TemporaryDirectory() as name:
    folder, (events, static, labels) = Path(name), tables(physionet_folder())
    is_test = pl.col("split") == "test"
    frames = {
        "events": events,
        "static": static,
        "train": labels.filter(~is_test),
        "test": labels.filter(is_test),
    }
    for part, frame in frames.items():
        frame.write_csv(folder / f"{part}.csv")
    files, saved = (
        [folder / "events.csv", "--static", folder / "static.csv", "--labels"],
        folder / "m.unfilled",
    )
    roles = "--id RecordID --time hour --variable Parameter --value Value --start 0".split()
    settings = f"--target {DEATH} --model summit --window 48 --step 2 --max-epochs {EPOCHS} --seed 0".split()
    unfilled("fit", *files, folder / "train.csv", *roles, *settings, "--out", saved)
    predicted = pl.read_csv(io.StringIO(unfilled("predict", saved, *files, folder / "test.csv")))
    scores = json.loads(unfilled("evaluate", saved, *files, folder / "test.csv", "--json"))

cohort = uf.datasets.physionet2012(physionet_folder())
train, test = cohort[cohort.labels("split") != "test"], cohort[cohort.labels("split") == "test"]
model = uf.Classifier("summit", window=48, step=2, max_epochs=EPOCHS, random_state=0).fit(train, DEATH)
gap = np.abs(predicted["p_1"].to_numpy() - model.predict_proba(test)[:, 1]).max()
same = np.array_equal(predicted["RecordID"], test.ids) and scores == uf.evaluate(model, test).to_dict()
print(f"{len(test):,} test stays. Largest difference in probability: {gap:g}. Same ids and scores: {same}.")
sys.exit(0 if same and gap == 0 else 1)
