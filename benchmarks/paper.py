"""What the SUMMIT paper's experiments share: its data sets and settings, and `compare` with a folder of fits."""

from typing import NamedTuple

import unfilled as uf
from common import DATA, DEATH, horn_split, physionet_folder, results_path
from unfilled.analysis.evaluation.result import brief
from unfilled.models import TCN, Summit, Transformer


class Benchmark(NamedTuple):
    train: uf.Cohort
    validation: uf.Cohort
    test: uf.Cohort
    target: str
    models: dict
    """Where the paper's size of a network is not the default."""

    def compare(self, models, **settings):
        result = uf.compare(
            models,
            self.train,
            self.target,
            test=self.test,
            X_val=self.validation,
            resume=results_path("paper"),
            **{"window": 48, "step": 2, "verbose": True} | settings,
        )
        if "Interrupted." in result.failures.values():
            raise KeyboardInterrupt
        return result


def physionet():
    return Benchmark(*horn_split(uf.datasets.physionet2012(physionet_folder())), DEATH, {})


def mimic3(folder=DATA / "mimic-iii-demo"):
    sizes = {
        "summit": Summit(d_feedforward=80),
        "transformer": Transformer(d_model=128),
        "tcn": TCN(d_model=128),
    }
    return Benchmark(*horn_split(uf.datasets.mimic3(folder, hours=48)), "hospital_expire_flag", sizes)


def difference(model, other, benchmark, metric="auprc"):
    """The first model's metric less the other's, with its paired interval."""
    return brief(uf.evaluate(model, benchmark.test, against=other).differences[metric], "+")
