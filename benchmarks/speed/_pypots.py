"""PyPOTS' GRU-D on the arrays that `fitting.py` writes. It runs in an environment of its own."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from pypots.classification import GRUD
from pypots.utils.random import set_random_seed

folder = Path(sys.argv[1])
width = int(sys.argv[2])
train, validation, test = (dict(np.load(folder / f"{part}.npz")) for part in ("train", "val", "test"))
set_random_seed(0)
model = GRUD(*train["X"].shape[1:], n_classes=2, rnn_hidden_size=width, patience=5, device="cpu")
began = time.perf_counter()
model.fit(train, validation)
fitted = time.perf_counter()
risk = model.predict(test)["classification_proba"][:, 1]
result = {"fit": fitted - began, "predict": time.perf_counter() - fitted, "test": risk.tolist()}
(folder / "result.json").write_text(json.dumps(result))
