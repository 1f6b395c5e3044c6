"""The defaults beside scikit-learn's usual models on every table: the same 5 folds, predictions pooled."""

import warnings
from functools import partial

import numpy as np
import polars as pl
from sklearn import ensemble, linear_model, metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from uci import REGRESSION, TABLES, table

import unfilled as uf
from common import print_table, remembered, seconds

warnings.simplefilter("ignore")


def encoded(numbers, model):
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    by_type = make_column_transformer(
        (levels, make_column_selector(dtype_include="category")), remainder=numbers
    )
    return make_pipeline(by_type, model)


def models(regression):
    """Boosting and the forest take gaps as they are. The linear model's penalty is cross-validated."""
    kind = "Regressor" if regression else "Classifier"
    linear = linear_model.LogisticRegressionCV(cv=3, scoring="neg_log_loss", max_iter=1000)
    imputed = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return {
        "auto": getattr(uf, kind)(random_state=0),
        "Histogram boosting": getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0),
        "Random forest": encoded(
            "passthrough", getattr(ensemble, f"RandomForest{kind}")(300, random_state=0)
        ),
        "Imputed linear": encoded(
            imputed, linear_model.RidgeCV(np.logspace(-3, 3)) if regression else linear
        ),
    }


def run(name, model):
    (frame, y), regression = table(name), name == REGRESSION
    X = frame.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()
    folds = (KFold if regression else StratifiedKFold)(5, shuffle=True, random_state=0)
    p = cross_val_predict(
        models(regression)[model], X, y, cv=folds, method="predict" if regression else "predict_proba"
    )
    if regression:
        return [metrics.root_mean_squared_error(y, p)]
    auroc = metrics.roc_auc_score(y, p[:, 1] if p.shape[1] == 2 else p, multi_class="ovr")
    return [metrics.log_loss(y, p), auroc]


def scores(name):
    return [remembered("default_tables", [name, model], partial(run, name, model)) for model in models(False)]


names = [name for name in TABLES if name != REGRESSION]
results = np.array([scores(name) for name in names])
rows = [*zip(names, results, strict=True), ("Mean", results.mean(axis=0))]
print_table(
    ["Log loss / AUROC", *models(False)],
    [[name, *(f"{a:.3f} / {b:.3f}" for a, b in row)] for name, row in rows],
)
ahead = results[:, 0, 1] - results[:, 1:, 1].max(axis=1)
print(f"AUROC less that of each table's best peer: mean {ahead.mean():+.4f}, least {ahead.min():+.4f}.\n")
print_table(["RMSE", *models(True)], [[REGRESSION, *np.ravel(scores(REGRESSION))]])
frame, y = table("adult")
print(
    f"A fit on 1,000 rows of adult takes {seconds(lambda: uf.Classifier().fit(frame[:1000], y[:1000])):.1f} s."
)
