"""Whole training epochs of SUMMIT, against bare dense Transformer layers.

An epoch is drawing batches, packing, forward, backward, the optimiser and the moving average. Each of three rounds has
its own yardstick, because the speed of a shared machine drifts.
"""

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.data import DEATH, horn_split, icu
from benchmarks.first_release import both, icu_files
from benchmarks.harness import Table, seconds
from benchmarks.internals import epoch_of, trainer_of
from unfilled.models import Summit

NONE_HIDDEN = "None hidden"


def measure(run):
    train = horn_split(icu(run))[0]
    few = train[: run.size(256, 8)]
    trainers = {
        "Default, with a fifth of the cells hidden": on_stays(Summit(), train),
        "`Summit.paper()`, with a tenth hidden": on_stays(Summit.paper(), train),
        NONE_HIDDEN: on_stays(Summit(hide=0), train),
        "None hidden, 8 layers, against 8 dense ones": on_stays(Summit(hide=0, n_layers=8), few),
        "None hidden, simulated in MIMIC-III's shape (24 x 129 cells, 88% empty)": trainer_of(
            Summit(hide=0, d_feedforward=80), *like_mimic3(run.size(2048, 16))
        ),
    }
    own = []
    dense = []
    for _ in range(run.size(3, 1)):
        layer = dense_rate(run, n_samples=32, n_tokens=1008, empty=0.737, d_feedforward=144)
        own.append([trainer.n_samples / seconds(epoch_of, trainer) for trainer in trainers.values()])
        wide = dense_rate(run, n_samples=8, n_tokens=24 * 129, empty=0.88, d_feedforward=80)
        dense.append([layer, layer, layer, layer / 8, wide])
    rates = dict(zip(trainers, np.transpose(own), strict=True))
    rows = [row(label, rates[label], each) for label, each in zip(trainers, np.transpose(dense), strict=True)]
    share = share_of_peak(run, on_stays(Summit(hide=0), few), np.median(rates[NONE_HIDDEN]))
    run.notes.append(f"With none hidden, its matrix products come to {share:.0%} of the peak rate.")
    first, now = both(run, "summit", icu_files(run))
    run.notes.append(
        f"A whole fit takes {now['fitting']:.0f} seconds, to a test AUPRC of {now['auprc']:.3f}. The first release "
        f"takes {first['fitting']:.0f}, to {first['auprc']:.3f}."
    )
    return {"rates": Table(["SUMMIT", "Stays a second", "Dense", "Ratio (range)"], rows)}


def row(label, own, dense):
    """The median rates over the rounds, and the ratios within them."""
    ratios = own / dense
    spread = f"{np.median(ratios):.1f} ({ratios.min():.1f} to {ratios.max():.1f})"
    return [label, round(np.median(own)), f"{np.median(dense):.1f}", spread]


def on_stays(model, stays):
    return trainer_of(model, stays, stays.labels(DEATH))


def like_mimic3(n_stays):
    """Simulated steps and classes: 128 variables and the entry count in 24 bins, with 88% of the cells empty."""
    rng = np.random.default_rng(0)
    steps = np.full((n_stays, 48, 128), np.nan)
    is_observed = rng.random((n_stays, 24, 128)) < rng.uniform(0.08, 0.145, (n_stays, 1, 1))
    steps[:, ::2] = np.where(is_observed, 1.0, np.nan)
    return steps * rng.normal(size=steps.shape), rng.integers(2, size=n_stays)


def dense_rate(run, n_samples, n_tokens, empty, d_feedforward):
    """Samples a second, forward and backward through one layer; the best of six runs."""
    layer = torch.nn.TransformerEncoderLayer(144, 1, d_feedforward, dropout=0, batch_first=True)
    tokens = torch.randn(n_samples, run.size(n_tokens, 8), 144)
    masked = torch.rand(tokens.shape[:2]) < empty

    def step():
        layer(tokens, src_key_padding_mask=masked).mean().backward()

    return n_samples / min(seconds(step) for _ in range(6))


def share_of_peak(run, trainer, stays_a_second):
    """The arithmetic of its matrix products, as a share of that of large ones."""
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        trainer.epoch()
    side = run.size(2048, 128)
    square = torch.randn(side, side)
    peak = 2 * side**3 / min(seconds(torch.mm, square, square) for _ in range(10))
    return counter.get_total_flops() / trainer.n_samples * stays_a_second / peak
