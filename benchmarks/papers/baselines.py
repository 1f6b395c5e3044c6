"""The SUMMIT paper's table on PhysioNet 2012, with one seed and short schedules.

Given a folder of MIMIC-III's tables, or of its demo's, it prints the paper's table for those.
"""

import unfilled as uf
from benchmarks.data import DEATH, horn_split, icu
from benchmarks.harness import Table, bold, interval

METRICS = ["auprc", "auroc", "accuracy"]
PUBLISHED = {
    "physionet": {
        "forest": (0.4805, 0.8270, 0.8663),
        "xgboost": (0.4980, 0.8453, 0.8708),
        "transformer": (0.5435, 0.8572, 0.8767),
        "tcn": (0.4725, 0.8272, 0.8581),
        "sand": (0.4615, 0.8227, 0.8674),
        "mtan": (0.4991, 0.8444, 0.8863),
        "strats": (0.5206, 0.8596, 0.8253),
        "summit": (0.5504, 0.8602, 0.8783),
    },
    "mimic3": {
        "forest": (0.4367, 0.8319, 0.8965),
        "xgboost": (0.4553, 0.8247, 0.8968),
        "transformer": (0.5074, 0.8606, 0.8953),
        "tcn": (0.5128, 0.8734, 0.8999),
        "sand": (0.5463, 0.8774, 0.9023),
        "mtan": (0.5536, 0.8826, 0.9037),
        "strats": (0.5886, 0.8936, 0.9044),
        "summit": (0.6328, 0.9035, 0.9111),
    },
}
"""The `METRICS` in Table 1 of Huang et al. (2024)."""
MIMIC3_SIZES = {
    "summit": uf.models.Summit(d_feedforward=80),
    "transformer": uf.models.Transformer(d_model=128),
    "tcn": uf.models.TCN(d_model=128),
}


def measure(run, mimic3_folder=None):
    models = {name: name for name in (*PUBLISHED["physionet"], "grud", "boosting", "setgru", "auto")}
    if mimic3_folder is None:
        published = PUBLISHED["physionet"]
        cohort = icu(run)
        result = compare(run, models, cohort)
    else:
        published = PUBLISHED["mimic3"]
        cohort = uf.datasets.mimic3(mimic3_folder, hours=48)
        result = compare(run, models | MIMIC3_SIZES, cohort, "hospital_expire_flag")

    def column(metric):
        cells = bold(scores[metric] for scores in result.evaluations.values())
        # The small term rounds a published figure that ends in 5 upward.
        theirs = {name: scores[METRICS.index(metric)] + 1e-9 for name, scores in published.items()}
        return [
            f"{cell} [{theirs[name]:.3f}]" if name in theirs else cell
            for name, cell in zip(result.evaluations, cells, strict=True)
        ]

    labels = [f'`"{name}"`' for name in result.evaluations]
    gains = [auprc_gain(result, name, "summit", cohort) for name in result.evaluations]
    rows = zip(labels, column("auprc"), gains, column("auroc"), column("accuracy"), strict=True)
    slowest = max(result.seconds, key=lambda name: result.seconds[name].fit)
    run.notes.append(f"{slowest} takes longest, {result.seconds[slowest].fit / 60:.0f} minutes.")
    return {"scores": Table(["Model", "AUPRC", "Less SUMMIT's (95% interval)", "AUROC", "Accuracy"], rows)}


def compare(run, models, cohort, target=DEATH, **settings):
    """`uf.compare` in the paper's setting. Each fit is kept for any later call, and all must succeed."""
    train, validation, test = horn_split(cohort)
    estimators = {
        label: run.estimator(uf.Classifier, model, window=48, step=2, verbose=True, **settings)
        for label, model in models.items()
    }
    result = uf.compare(estimators, train, target, test=test, X_val=validation, resume=run.folder / "fits")
    if result.failures:
        raise RuntimeError(f"Not every model was fitted: {result.failures}")
    return result


def auprc_gain(result, label, other, cohort):
    """One model's test AUPRC less another's, with its paired interval; or nothing, against itself."""
    if label == other:
        return ""
    test = horn_split(cohort)[2]
    return interval(
        uf.evaluate(result.models[label], test, against=result.models[other]).differences["auprc"]
    )
