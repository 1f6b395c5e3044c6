"""`Classifier()` beside a peer that is built by hand, on six studies: the log loss explained, and CPU seconds."""

import numpy as np
import polars as pl
import polars.selectors as cs
from scipy.special import expit, logit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import unfilled as uf
from benchmarks.harness import Table, bootstrap, cpu_timed, interval
from benchmarks.peers import bagged_lightgbm
from benchmarks.studies import STUDIES, study

LARGE = 3_000
"""Up to this many samples, the three folds are drawn five times."""
COLUMNS = ["Study", "Samples", '`"auto"`', "Peer", "Difference", 'CPU seconds: `"auto"`', "Peer"]


def measure(run):
    results = {name: run.keep(contest, name) for name in run.size(STUDIES, ["eICU", "IST"])}
    rows = [
        [name, n, *scores, interval(gain), *(f"{each:.1f}" for each in seconds)]
        for name, (n, scores, gain, seconds) in results.items()
    ]
    scores = np.mean([result[1] for result in results.values()], axis=0)
    seconds = np.sum([result[3] for result in results.values()], axis=0)
    gain = f"{scores[0] - scores[1]:+.3f}"
    rows.append(["Mean, or sum of seconds", "", *scores, gain, *(f"{each:.1f}" for each in seconds)])
    run.notes.append(f"It takes {seconds[0] / seconds[1]:.1f} times the peer's CPU time.")
    return {"scores": Table(COLUMNS, rows)}


def contest(run, name):
    """The number of samples, both scores, their difference with its interval, and the seconds of both fits."""
    data = study(run, name)
    cohort, y = data.cohort(), data.subjects["y"].to_numpy()
    assert (cohort.ids == data.subjects["id"].to_numpy()).all()
    (linear_table, tree_table), summarising = cpu_timed(tables_by_hand, data)
    n_repeats = run.size(1 if len(y) > LARGE else 5, 1)
    splits = RepeatedStratifiedKFold(n_splits=3, n_repeats=n_repeats, random_state=0).split(y, y)
    risks, seconds, tested = [], [], []
    for train, test in splits:
        model, own_seconds = cpu_timed(run.estimator(uf.Classifier, n_jobs=1).fit, cohort[train], "y")
        peer, peer_seconds = cpu_timed(peer_risks, run, linear_table, tree_table, y, train, test)
        risks.append([model.predict_proba(cohort[test])[:, 1], peer])
        seconds.append([own_seconds, peer_seconds + summarising * len(train) / len(y)])
        tested.append(test)
    risks, tested = np.concatenate(risks, axis=1), np.concatenate(tested)
    outcome = y[tested]

    def explained(risk, weight=None):
        base = np.full(len(risk), np.average(outcome, weights=weight))
        return 1 - log_loss(outcome, risk, sample_weight=weight) / log_loss(
            outcome, base, sample_weight=weight
        )

    gain = bootstrap(run, lambda weight: explained(risks[0], weight) - explained(risks[1], weight), tested)
    return len(y), [explained(risk) for risk in risks], gain, np.mean(seconds, axis=0)


def tables_by_hand(data):
    """Arrays of each variable's last and mean value for the regression, and of seven summaries for the trees."""
    table = data.subjects.drop("y").to_dummies(cs.string())
    if data.events is not None:
        value = pl.col("value").fill_null(1)
        summaries = data.events.group_by("id", "variable", maintain_order=True).agg(
            last=value.last(),
            mean=value.mean(),
            first=value.first(),
            low=value.min(),
            high=value.max(),
            spread=value.std(),
            count=pl.len(),
        )
        wide = summaries.pivot("variable", index="id", separator=": ")
        table = table.join(wide, on="id", how="left", maintain_order="left")
    table = table.drop("id").cast(float)
    return table.drop(cs.matches("^(first|low|high|spread|count): ")).to_numpy(), table.to_numpy()


def peer_risks(run, linear_table, tree_table, y, train, test):
    """The mean log odds of a ridge logistic regression after imputation, and of LightGBM bagged over five folds."""
    ridge = LogisticRegressionCV(
        Cs=np.logspace(-3, 1, 9),
        l1_ratios=[0],
        cv=3,
        scoring="neg_log_loss",
        max_iter=500,
        use_legacy_attributes=False,
    )
    clip = FunctionTransformer(lambda scaled: scaled.clip(-4, 4))  # Or one outlier ruins its log loss.
    ridge = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler(), clip, ridge)
    linear = logit(ridge.fit(linear_table[train], y[train]).predict_proba(linear_table[test])[:, 1])
    settings = {"learning_rate": 0.03, "num_leaves": 8, "feature_fraction": 0.3, "min_data_in_leaf": 20}
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(train, y[train])
    trees = bagged_lightgbm(
        run, tree_table[train], y[train], "auto", folds, tree_table[test], patience=50, **settings
    )
    return expit((linear + logit(trees)) / 2)
