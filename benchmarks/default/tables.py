"""The defaults beside scikit-learn's usual models on every table: the same 5 folds, with the predictions pooled."""

import warnings

import numpy as np
import polars as pl
from sklearn import ensemble, linear_model, metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import unfilled as uf
from benchmarks.data import UCI, UCI_REGRESSION, uci
from benchmarks.harness import Table, bold, seconds

MODELS = ['`"auto"`', "Histogram boosting", "Random forest", "Imputed linear"]


def measure(run):
    names = run.size([name for name in UCI if name != UCI_REGRESSION], ["Kidney"])
    results = np.array([[run.keep(scores, name, model) for model in MODELS] for name in names])
    rows = [
        [name, *bold((f"{loss:.3f} / {auroc:.3f}" for loss, auroc in row), min)]
        for name, row in zip([*names, "Mean"], [*results, results.mean(axis=0)], strict=True)
    ]
    errors = [run.keep(scores, UCI_REGRESSION, model) for model in MODELS]
    rows.append([f"{UCI_REGRESSION}, RMSE", *bold((f"{error:.2f}" for error in errors), min)])

    lead = results[:, 0, 1] - results[:, 1:, 1].max(axis=1)
    run.notes.append(
        f"AUROC less each table's best peer's: mean {lead.mean():+.3f}, least {lead.min():+.3f}."
    )
    frame, y = uci(run, "Adult")
    elapsed = seconds(run.estimator(uf.Classifier).fit, frame[:1000], y[:1000])
    run.notes.append(f"A fit on 1,000 rows of adult takes {elapsed:.0f} seconds.")
    return {"scores": Table(["", *MODELS], rows)}


def scores(run, name, model):
    """The log loss and AUROC out of fold or, for a regression, the RMSE."""
    frame, y = uci(run, name)
    X = frame.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    shuffled = {"n_splits": run.size(5, 2), "shuffle": True, "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        if name == UCI_REGRESSION:
            predicted = cross_val_predict(models(run, "Regressor")[model], X, y, cv=KFold(**shuffled))
            return metrics.root_mean_squared_error(y, predicted)
        classifier = models(run, "Classifier")[model]
        p = cross_val_predict(classifier, X, y, cv=StratifiedKFold(**shuffled), method="predict_proba")
    auroc = metrics.roc_auc_score(y, p[:, 1] if p.shape[1] == 2 else p, multi_class="ovr")
    return [metrics.log_loss(y, p), auroc]


def models(run, kind):
    """Each of `MODELS` as a `"Classifier"` or a `"Regressor"`. Boosting and the forest take gaps as they are."""
    own = run.estimator(getattr(uf, kind))
    boosting = getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)
    forest = getattr(ensemble, f"RandomForest{kind}")(run.size(300, 3), random_state=0)
    if kind == "Regressor":
        linear = linear_model.RidgeCV(np.logspace(-3, 3))
    else:
        linear = linear_model.LogisticRegressionCV(cv=3, scoring="neg_log_loss", max_iter=1000)
    imputed = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    estimators = [own, boosting, encoded("passthrough", forest), encoded(imputed, linear)]
    return dict(zip(MODELS, estimators, strict=True))


def encoded(numbers, model):
    """`model` on one-hot categories, and on numbers as the transformer `numbers` makes them."""
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    by_type = make_column_transformer(
        (levels, make_column_selector(dtype_include="category")), remainder=numbers
    )
    return make_pipeline(by_type, model)
