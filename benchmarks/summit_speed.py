"""Whole training epochs of SUMMIT, against bare dense Transformer layers. Pass `attempts` for what did not pay."""

import sys
from contextlib import nullcontext
from functools import partial
from unittest import mock

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import unfilled as uf
from common import DEATH, horn_split, physionet_folder, print_table, seconds
from unfilled.data.cohort.splits import Split
from unfilled.estimators.inputs import Layout
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window
from unfilled.fitting.run import Run
from unfilled.models import Summit
from unfilled.models.base import Problem, View
from unfilled.nn.summit import encoder
from unfilled.tasks import Classification


def dense_rate(n_samples=32, n_tokens=1008, empty=0.737, d_feedforward=144):
    """Forward and backward through one layer; the best of six runs."""
    layer = torch.nn.TransformerEncoderLayer(144, 1, d_feedforward, dropout=0, batch_first=True)
    tokens, masked = torch.randn(n_samples, n_tokens, 144), torch.rand(n_samples, n_tokens) < empty
    runs = (seconds(lambda: layer(tokens, src_key_padding_mask=masked).mean().backward()) for _ in range(6))
    return n_samples / min(runs)


def trainer_of(model, cohort, deaths):
    window, whole = Window.fit(cohort, 48), Split(np.arange(len(cohort)), np.arange(0))
    view = View.fit(cohort, window, Vocabulary.fit(cohort, window)[0])
    problem = Problem(Classification(np.arange(2)), view, 2, cohort, deaths, cohort, deaths, [whole])
    preparation, inputs = model._prepare(cohort, view, step=2)
    run = Run(np.random.default_rng(0), torch.device("cpu"))
    return model._trainer(problem, preparation, inputs, inputs, whole, run)


def rate(trainer):
    """An epoch is drawing batches, packing, forward, backward, the optimiser and the moving average."""
    return trainer.n_samples / seconds(trainer.epoch)


def like_mimic3(n=2_048):
    """Simulated: 128 variables and the entry count in 24 bins, with 88% of the cells empty."""
    rng = np.random.default_rng(0)
    steps = np.full((n, 48, 128), np.nan)
    steps[:, ::2] = np.where(rng.random((n, 24, 128)) < rng.uniform(0.08, 0.145, (n, 1, 1)), 1.0, np.nan)
    return Layout.fit(steps * rng.normal(size=steps.shape))[1], rng.integers(2, size=n)


def share_of_peak(model, stays_a_second):
    """The arithmetic of its matrix products, as a share of that of large ones."""
    trainer, square = trainer_of(model, train[:256], deaths[:256]), torch.randn(2048, 2048)
    in_place = {torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1]}
    with FlopCounterMode(display=False, custom_mapping=in_place) as counter:
        trainer.epoch()
    peak = 2 * 2048**3 / min(seconds(lambda: square @ square) for _ in range(10))
    return counter.get_total_flops() / 256 * stays_a_second / peak


def speeds():
    """Three rounds, each with its own yardstick, because the speed of a shared machine drifts."""
    trainers = {
        "Default": trainer_of(Summit(), train, deaths),
        "The paper's training": trainer_of(Summit.paper(), train, deaths),
        "No cells hidden": trainer_of(Summit(hide=0), train, deaths),
        "8 layers, none hidden": trainer_of(Summit(hide=0, n_layers=8), train[:256], deaths[:256]),
        "MIMIC-III's shape, none hidden": trainer_of(Summit(hide=0, d_feedforward=80), *like_mimic3()),
    }
    own, dense = [], []
    for _ in range(3):
        layer = dense_rate()
        own.append([rate(trainer) for trainer in trainers.values()])
        dense.append([layer, layer, layer, layer / 8, dense_rate(8, 24 * 129, 0.88, 80)])
    rows = [
        [
            name,
            f"{np.median(a):.0f}",
            f"{np.median(b):.1f}",
            "{1:.1f} ({0:.1f} to {2:.1f})".format(*sorted(a / b)),
        ]
        for name, a, b in zip(trainers, np.transpose(own), np.transpose(dense), strict=True)
    ]
    print_table(["SUMMIT", "Stays a second", "Dense", "Ratio"], rows)
    share = share_of_peak(Summit(hide=0), np.median(own, axis=0)[2])
    print(
        f"{torch.get_num_threads()} threads. With no cells hidden, {share:.0%} of the peak rate of arithmetic."
    )


def unpadded():
    """The feed-forward block on the tokens that are no padding, at the cost of gathering and scattering them."""
    encode, feed_forward, kept = encoder.SummitEncoder._encode, encoder.SummitEncoder._feed_forward, []

    def noting(self, part, *more):
        kept[:] = part.weight.flatten().nonzero().T
        return encode(self, part, *more)

    def on_kept(self, depth, x, masks):
        flat = x.flatten(0, 1)
        own = feed_forward(self, depth, flat.index_select(0, kept[0])[None], masks)[0]
        return torch.zeros_like(flat).index_copy_(0, kept[0], own).view_as(x)

    return mock.patch.multiple(encoder.SummitEncoder, _encode=noting, _feed_forward=on_kept)


def attempts():
    """They take turns on each of 48 batches of 64 stays, so that all meet the same speed of the machine."""
    compiled = torch.compile(encoder.SummitEncoder._feed_forward, dynamic=True)
    ways = {
        "As it is": ({}, nullcontext()),
        "Feed-forward on unpadded tokens": ({}, unpadded()),
        "Packs of 640 tokens": ({}, mock.patch.object(encoder, "_CPU_PACK", 640)),
        "A whole batch as one pack": ({}, mock.patch.object(encoder, "_CPU_PACK", 10**6)),
        "Feed-forward by torch.compile": (
            {},
            mock.patch.object(encoder.SummitEncoder, "_feed_forward", compiled),
        ),
        "Products in bfloat16": ({"mixed_precision": True}, nullcontext()),
    }
    trainers = {
        name: trainer_of(Summit(hide=0, **own), train[:1024], deaths[:1024])
        for name, (own, _) in ways.items()
    }
    times = {name: [] for name in ways}
    for samples in np.split(np.tile(np.arange(1024), 3), 48):
        for name, (_, patch) in ways.items():
            with patch:
                times[name].append(seconds(partial(trainers[name]._step, samples)))
    rows = [
        [name, f"{np.median(np.divide(times['As it is'], own)):.2f}", f"{max(own):.1f}"]
        for name, own in times.items()
    ]
    print_table(["Attempt", "Speed", "Slowest step (s)"], rows)


train = horn_split(uf.datasets.physionet2012(physionet_folder()))[0]
deaths = train.labels(DEATH)
attempts() if sys.argv[1:] == ["attempts"] else speeds()
