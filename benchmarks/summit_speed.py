"""A whole training epoch of SUMMIT on PhysioNet 2012, against one bare dense Transformer layer."""

import numpy as np
import torch

import unfilled as uf
from common import DEATH, horn_split, peak_gib, physionet_folder, print_table, seconds
from unfilled.data.vocabulary import Vocabulary
from unfilled.data.windows import Window
from unfilled.models.base import Problem, View
from unfilled.models.tasks import Classification
from unfilled.training.trainer import Run


def dense_rate():
    """Forward and backward on 32 x 1,008 tokens with 73.7% masked; the best of six runs."""
    layer = torch.nn.TransformerEncoderLayer(144, 1, 144, dropout=0, batch_first=True)
    tokens, masked = torch.randn(32, 1008, 144), torch.rand(32, 1008) < 0.737
    return 32 / min(
        seconds(lambda: layer(tokens, src_key_padding_mask=masked).mean().backward()) for _ in range(6)
    )


def epoch_rate(model):
    """One epoch: drawing batches, packing, forward, backward, the optimiser and the moving average."""
    _, trainer = model._trainer(problem, Run(np.random.default_rng(0), torch.device("cpu")))
    return len(train) / seconds(trainer.epoch)


train = horn_split(uf.datasets.physionet2012(physionet_folder()))[0]
window, deaths = Window.fit(train, 48), train.labels(DEATH)
problem = Problem(
    Classification(2), View(window, Vocabulary.fit(train, window)[0]), 2, train, deaths, train[:0], deaths[:0]
)
rates = {
    "SUMMIT, default": epoch_rate(uf.models.Summit()),
    "SUMMIT, no cells hidden": epoch_rate(uf.models.Summit(hide=0)),
}
memory = peak_gib()
rates["Dense layer"] = dense = dense_rate()
print_table(
    ["", "Stays a second", "Ratio"], [[name, f"{r:.0f}", f"{r / dense:.1f}"] for name, r in rates.items()]
)
print(f"{torch.get_num_threads()} threads. Peak memory of reading and training: {memory:.2f} GiB.")
