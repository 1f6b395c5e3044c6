"""SUMMIT on PhysioNet 2012 with Horn's split: three seeds without and with a bias, and one on the paper's schedule.

That one resumes from its checkpoint if it was stopped, and its time is then of the last start only.
"""

import numpy as np

import unfilled as uf
from benchmarks.data import DEATH, horn_split, icu
from benchmarks.harness import Table, interval, peak_gib, timed
from benchmarks.internals import trained

PAPER = "`Summit.paper()`"
MODELS = {
    '`"summit"`': "summit",
    "`Summit(bias=True)`": uf.models.Summit(bias=True),
    PAPER: uf.models.Summit.paper(),
}


def measure(run):
    rows = []
    for label in MODELS:
        seeds = range(1 if label == PAPER else run.size(3, 1))
        scores, notes = zip(*(run.keep(one_seed, label, seed) for seed in seeds), strict=True)
        *ranking, slope = np.mean(scores, axis=0)
        rows.append([label, *ranking, f"{slope:.2f}"])
        run.notes.extend(notes)
    rows.append(["Published (Huang et al. 2024)", "", "", 0.550, 0.860])
    columns = ["Model", "Validation AUPRC", "AUROC", "Test AUPRC", "AUROC", "Calibration slope"]
    return {"scores": Table(columns, rows)}


def one_seed(run, label, seed):
    """The scores of one fit in the order of the table's columns, and a note on it."""
    train, validation, test = horn_split(icu(run))
    checkpoint = run.folder / "summit-checkpoints" if label == PAPER else None
    model = run.estimator(
        uf.Classifier,
        MODELS[label],
        window=48,
        step=2,
        random_state=seed,
        verbose=True,
        checkpoint=checkpoint,
    )
    _, elapsed = timed(model.fit, train, DEATH, X_val=validation)
    validated, tested = (uf.evaluate(model, part) for part in (validation, test))
    ranking = [result[metric] for result in (validated, tested) for metric in ("auprc", "auroc")]
    note = (
        f"{label}, seed {seed}: a test AUPRC of {interval(tested.metrics['auprc'], sign='')} at its best, after "
        f"{trained(model).fitted.history.best_epoch} of {model.n_epochs_} epochs, "
        f"in {elapsed:.0f} seconds and {peak_gib():.1f} GiB."
    )
    return [*ranking, tested["calibration_slope"]], note
