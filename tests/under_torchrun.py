"""What each of two processes does for `test_torchrun`. It writes its results to the folder that it is given."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import unfilled as uf
from helpers import planted, quick, with_network
from unfilled.cli import main
from unfilled.models import Ensemble, Summit
from unfilled.training import trainer

TRAIN, LATER, NEW = (planted(n, seed).read() for seed, n in enumerate((91, 60, 200)))


def fitted(model=None, train=TRAIN, **keywords):
    model = quick(model, window=24, step=12, **keywords).fit(train, "sick", X_val=LATER)
    history = model._trained.fitted.history
    return {"risk": model.predict_proba(NEW)[:, 1].tolist(), "ended": [history.n_epochs, history.stopped]}


def without_chance():
    """Its batches of 13 split unevenly."""
    return fitted(Summit(d_model=8, d_feedforward=8, dropout=0, head_dropout=0, hide=0, batch_size=13))


def at_step(number, action):
    """Does `action` once, at that step from now."""

    def counting(self, samples):
        nonlocal number
        if not (number := number - 1):
            trainer.Trainer._step = original
            action()
        original(self, samples)

    original, trainer.Trainer._step = trainer.Trainer._step, counting


def refusal(work):
    try:
        work()
    except uf.InputError as error:
        return str(error)


def fits(rank):
    results = {"without chance": without_chance(), "usual": fitted(max_epochs=12)}
    results["no seed"] = fitted(with_network("setgru"), random_state=None)
    results["tiny batches"] = fitted(Summit(d_model=4, batch_size=1), TRAIN[:9], max_epochs=1)
    at_step(20, lambda: rank or signal.raise_signal(signal.SIGINT))
    results["interrupted"] = fitted(max_epochs=500)
    # Only the first process sees the time run out.
    clock = time.monotonic
    at_step(20, lambda: rank or setattr(time, "monotonic", lambda: clock() + 1e6))
    results["time limit"] = fitted(Ensemble(members=["setgru"]), max_epochs=500, time_limit=1e5)
    results["tune"] = refusal(lambda: uf.tune(quick(window=24), TRAIN, "sick"))
    results["other data"] = refusal(lambda: fitted(train=TRAIN[rank:]))
    return results


if __name__ == "__main__":
    folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
    if sys.argv[2:]:  # A command, in whose first attempt the second process is killed.
        trainer._WORK_PER_CHECKPOINT = 0
        if rank and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            at_step(9, lambda: signal.raise_signal(signal.SIGKILL))
        main(sys.argv[2:])
    (folder / f"{rank}.json").write_text(json.dumps(fits(rank)))
