"""SUMMIT's ablations on PhysioNet 2012, and how models fare as test observations are removed at random.

It reuses the fits of `paper_table.py`, and draws `results/removal.png`.
"""

import warnings

import numpy as np
import paper

import unfilled as uf
from common import RESULTS, physionet_folder, print_table
from unfilled.analysis.evaluation.result import brief
from unfilled.datasets.physionet_2012 import tables
from unfilled.models import Summit
from unfilled.nn.summit.embeddings import KINDS
from unfilled.report import style

SHARES, N_DRAWS = [0.0, 0.2, 0.4, 0.6, 0.8], 2
benchmark = paper.physionet()


def n_parameters(module):
    return f"{sum(each.numel() for each in module.parameters()):,}"


def ablate(models, **settings):
    """The first model is the one that the others are set against."""
    result, first = benchmark.compare(models, **settings), next(iter(models))
    rows = []
    for label in models:
        model, scores = result.models[label], result[label]
        gain = "" if label == first else paper.difference(model, result.models[first], benchmark)
        network = model._fitted.network
        counts = n_parameters(network.encoder.scane), n_parameters(network)
        rows.append([label, *counts, brief(scores.metrics["auprc"]), gain, scores["auroc"]])
    print_table(["Model", "Embedding", "Parameters", "AUPRC", "Less the first's", "AUROC"], rows)
    return result.models


def thinned(like):
    """For each share, the test stays with that share of their timed observations removed, in several draws."""
    events, static, labels = tables(physionet_folder())
    labels = labels.filter(split="test")
    events, static = (frame.join(labels, on="RecordID", how="semi") for frame in (events, static))
    draws = np.random.default_rng(0).random((N_DRAWS, len(events)))
    return [
        [
            uf.read_events(events.filter(draw >= share), static=static, labels=labels, like=like)
            for draw in draws
        ]
        for share in SHARES
    ]


def removal(models):
    def scores(model, cohort):
        return model._task.scores(model._calibrated(cohort), cohort.labels(benchmark.target))

    cohorts, plot, rows = thinned(models["summit"]), style.figure(8.0, 3.6), []
    panels = dict(zip(("auprc", "accuracy"), plot.subplots(1, 2), strict=True))
    for at, (label, model) in enumerate(models.items()):
        found = [[scores(model, cohort) for cohort in own] for own in cohorts]
        for metric, axes in panels.items():
            values = [float(np.mean([each[metric] for each in own])) for own in found]
            look = {
                "color": style.COLOURS[at],
                "marker": style.MARKERS[at],
                "linestyle": style.DASHES[at % 4],
            }
            axes.plot(
                100 * np.array(SHARES),
                values,
                label=label if metric == "auprc" else None,
                markersize=4,
                **look,
            )
            style.tidy(axes, "Observations removed (%)", "AUPRC" if metric == "auprc" else "Accuracy at 0.5")
            rows.append([label, metric, *values])
    plot.legend(loc="outside right upper", frameon=False, fontsize=9)
    style.save(plot, RESULTS / "removal.png")
    print_table(["Model", "Metric", *(f"{share:.0%}" for share in SHARES)], rows)


fitted = ablate({"summit": "summit", "summit, imputed": Summit(impute="mean")})
ablate({"scane": "summit"} | {kind: Summit(embedding=kind) for kind in KINDS}, max_epochs=6)
ablate(
    {"2 layers": Summit(n_layers=2), "both masked": Summit(n_layers=2, mask_every_layer=True)}, max_epochs=4
)
with warnings.catch_warnings(action="ignore", category=uf.DataWarning):
    removal(fitted | benchmark.compare(["auto", "boosting", "grud", "transformer"]).models)
