"""SUMMIT's ablations on PhysioNet 2012, and how models fare as test observations are removed at random.

It reuses the fits of `papers.baselines`, and draws `removal.png`.
"""

import numpy as np
from sklearn.metrics import accuracy_score, average_precision_score

import unfilled as uf
from benchmarks.data import DEATH, icu, icu_tables
from benchmarks.harness import Table
from benchmarks.internals import style, trained, unchecked_risk
from benchmarks.papers.baselines import auprc_gain, compare
from unfilled.models import Summit

MASKING = {"Masking": "summit", "Imputation": Summit(impute="mean")}
EMBEDDINGS = {
    "SCANE": "summit",
    "Index, concatenated": Summit(embedding="index-concat"),
    "Index, fused": Summit(embedding="index-fusion"),
    "One-hot, concatenated": Summit(embedding="onehot-concat"),
    "One-hot, fused": Summit(embedding="onehot-fusion"),
}
LAYERS = {
    "Two layers, the first masked": Summit(n_layers=2),
    "Two layers, both masked": Summit(n_layers=2, mask_every_layer=True),
}
OTHERS = ["auto", "boosting", "grud", "transformer"]
SHARES = [0.0, 0.2, 0.4, 0.6, 0.8]


def measure(run):
    cohort = icu(run)
    masking = compare(run, MASKING, cohort)
    rows = [
        *ablation_rows(masking, MASKING, cohort),
        *ablation_rows(compare(run, EMBEDDINGS, cohort, max_epochs=6), EMBEDDINGS, cohort),
        *ablation_rows(compare(run, LAYERS, cohort, max_epochs=4), LAYERS, cohort),
    ]
    others = compare(run, {name: name for name in run.size(OTHERS, ["boosting"])}, cohort)
    models = {"summit": masking.models["Masking"], "summit, imputed": masking.models["Imputation"]}
    draw_removal(run, models | others.models)
    columns = [
        "Variant",
        "Epochs",
        "Parameters (in the embedding)",
        "AUPRC",
        "Difference (95% interval)",
        "AUROC",
    ]
    return {"variants": Table(columns, rows)}


def ablation_rows(result, labels, cohort):
    """A row for each variant, which is set against the first."""
    for label in labels:
        fitted = trained(result.models[label]).fitted
        sizes = f"{n_parameters(fitted.network):,} ({n_parameters(fitted.network.encoder.scane):,})"
        gain = auprc_gain(result, label, next(iter(labels)), cohort)
        yield [label, fitted.history.n_planned, sizes, result[label]["auprc"], gain, result[label]["auroc"]]


def n_parameters(module):
    return sum(each.numel() for each in module.parameters())


def draw_removal(run, models):
    """Draw each model's scores against the share of the test observations that is removed."""
    shares = run.size(SHARES, [0.0, 0.8])
    cohorts = [thinned(run, share, like=models["summit"]) for share in shares]
    plot = style.figure(8.0, 3.6)
    left, right = plot.subplots(1, 2)
    for at, (label, model) in enumerate(models.items()):
        auprc, accuracy = np.transpose([mean_scores(model, draws) for draws in cohorts])
        look = {"c": style.COLOURS[at], "marker": style.MARKERS[at], "ms": 4, "ls": style.DASHES[at % 4]}
        left.plot(np.multiply(shares, 100), auprc, label=label, **look)
        right.plot(np.multiply(shares, 100), accuracy, **look)
        run.notes.append(f"With {shares[-1]:.0%} gone, {label} keeps an AUPRC of {auprc[-1]:.3f}.")
    style.tidy(left, "Observations removed (%)", "AUPRC")
    style.tidy(right, "Observations removed (%)", "Accuracy at 0.5")
    plot.legend(loc="outside right upper", frameon=False, fontsize=9)
    style.save(plot, run.picture("removal.png"))


def thinned(run, share, like):
    """The test stays without this share of their timed observations, in two draws."""
    events, static, labels = icu_tables(run)
    labels = labels.filter(split="test")
    events = events.join(labels, on="RecordID", how="semi")
    static = static.join(labels, on="RecordID", how="semi")
    draws = np.random.default_rng(0).random((run.size(2, 1), len(events)))
    return [
        uf.read_events(events.filter(draw >= share), static=static, labels=labels, like=like)
        for draw in draws
    ]


def mean_scores(model, cohorts):
    """The mean AUPRC and accuracy. Thinned data is unlike the training data on purpose, so no check applies."""
    scores = []
    for cohort in cohorts:
        risk = unchecked_risk(model, cohort)
        deaths = cohort.labels(DEATH)
        scores.append([average_precision_score(deaths, risk), accuracy_score(deaths, risk >= 0.5)])
    return np.mean(scores, axis=0)
