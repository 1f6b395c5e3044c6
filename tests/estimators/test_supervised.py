"""What every estimator with an outcome must do."""

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import unfilled as uf
from helpers import followed, gappy_table, with_network
from unfilled.models import AnyNet, Boosting, Ensemble, Linear

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
FRAME, Y = gappy_table(120)
SMALL = {
    "auto": Ensemble(n_folds=2),
    "boosting": Boosting(n_folds=2),
    "linear": Linear(n_folds=2),
    "anynet": AnyNet(),
}


@pytest.fixture(params=[uf.Classifier, uf.Regressor, uf.Survival], ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


def outcome(kind, sick):
    noise = np.random.default_rng(0).normal(size=len(sick))
    return {uf.Classifier: sick, uf.Regressor: 50 + 10 * sick + noise, uf.Survival: followed(3.0 * sick - 1)}[
        kind
    ]


def risk(model, X):
    return model.predict_proba(X)[:, 1] if isinstance(model, uf.Classifier) else model.predict(X)


def test_the_seed_settles_the_result_and_column_order_does_not(kind):
    model, y = kind(SMALL["auto"], max_epochs=2, random_state=0), outcome(kind, Y)
    same = [risk(clone(model).fit(X, y), FRAME) for X in (FRAME, FRAME.select(reversed(FRAME.columns)))]
    np.testing.assert_array_equal(*same)
    assert not np.allclose(risk(model.set_params(random_state=1).fit(FRAME, y), FRAME), same[0])


@pytest.mark.parametrize("n_rows", [4, 10, 40])
def test_few_rows_empty_rows_and_odd_columns_give_finite_outputs(kind, n_rows):
    frame = pl.concat([FRAME[: n_rows - 1], FRAME.clear(1)]).with_columns(never=None, same=5)
    model = kind(max_epochs=2, random_state=0).fit(frame, outcome(kind, Y[:n_rows]))
    assert np.isfinite(risk(model, frame.with_columns(a=1e300, b=None, never=1, colour=pl.lit("new")))).all()


def test_a_subject_with_nothing_observed_is_trained_on_and_predicted(kind, tables):
    cohort = tables.read(tables.events.filter(pl.col("id") > 5), static=None, end=24)
    model = kind(with_network("setgru"), max_epochs=2, random_state=0).fit(
        cohort, outcome(kind, cohort.labels("sick"))
    )
    for each in (model, model.member("setgru")):
        np.testing.assert_allclose(risk(each, cohort[:1]), risk(each, cohort)[:1], atol=1e-5, equal_nan=False)


@pytest.mark.parametrize("name", ["boosting", "linear", "anynet"])
def test_given_validation_data_is_never_trained_on(kind, name):
    """A signal that only the validation rows hold is not learnt."""
    rng = np.random.default_rng(0)
    sick = np.tile(Y, 3)
    X, y = rng.normal(size=(360, 2)) + np.outer(sick, [2, 0]), outcome(kind, sick)
    X[120:, 1] += 6 * sick[120:] - 3
    model = kind(SMALL[name], max_epochs=10, random_state=0)
    model.fit(X[:120], y[:120], X_val=X[120:], y_val=y[120:])
    new = rng.normal(size=(500, 2)) * 1.5 + [1, 0]
    learnt, spied = (np.corrcoef(risk(model, new), column)[0, 1] for column in new.T)
    assert spied < 0.7 * learnt


def test_recalibration_mends_another_site_and_keeps_the_order(kind, tmp_path):
    rng = np.random.default_rng(0)

    def site(n, slope, shift):
        X = rng.normal(size=(n, 2))
        z = slope * X[:, 0] + shift
        y = {uf.Classifier: z + rng.logistic(size=n) > 0, uf.Regressor: z + rng.normal(size=n)}
        return X, y.get(kind, followed(z, seed=n))

    model, test = kind("linear", random_state=0).fit(*site(1000, 2, 0)), site(1500, 1, -1)
    metric = "observed_over_expected" if kind is uf.Survival else "calibration_slope"
    before, order = uf.evaluate(model, *test)[metric], np.argsort(risk(model, test[0]))
    model.recalibrate(*site(2000, 1, -1)).save(tmp_path / "m")
    assert before < 0.65
    assert uf.evaluate(uf.load(tmp_path / "m"), *test)[metric] == pytest.approx(1, abs=0.15)
    assert np.corrcoef(np.argsort(order), np.argsort(np.argsort(risk(model, test[0]))))[0, 1] > 0.999


def test_recalibration_needs_both_classes_and_other_data():
    model = uf.Classifier("linear").fit(FRAME, Y)
    with pytest.raises(uf.InputError, match="only one class"):
        model.recalibrate(FRAME, Y * 0)
    with pytest.raises(uf.InputError, match="in its training"):
        model.recalibrate(FRAME, Y)


def test_searches_and_cross_validation_work(kind):
    y = outcome(kind, Y)
    search = GridSearchCV(kind(Linear(n_folds=2), random_state=0), {"model__bend": [0, 0.5]}, cv=2).fit(
        FRAME, y
    )
    result = uf.cross_validate(search.best_estimator_, FRAME, y, cv=3)
    own = result.predictions["p_1" if kind is uf.Classifier else "prediction"]
    assert search.best_score_ > 0.6
    assert np.corrcoef(own, Y)[0, 1] > 0.7
    assert result.predictions["fold"].value_counts()["count"].to_list() == [40] * 3


@pytest.mark.parametrize("name", ["auto", "boosting"])
def test_a_time_limit_that_leaves_little_says_so(name):
    with pytest.warns(uf.DataWarning, match="time limit left room for .*% of the training"):
        uf.Classifier(name, time_limit=1e-3).fit(FRAME, Y)


def test_validation_data_that_shares_groups_warns():
    frame = FRAME.with_columns(y=Y, patient=pl.int_range(len(Y)) % 60)
    with pytest.warns(uf.DataWarning, match="data shares 60 groups"):
        uf.Classifier("linear").fit(frame[:60], "y", groups="patient", X_val=frame[60:])


def test_a_few_large_groups_each_make_a_fold():
    model = uf.Classifier(uf.models.Ensemble(members=["linear"])).fit(
        FRAME, Y, groups=np.arange(len(Y)) // 40
    )
    assert model.members_["folds"].to_list() == [3]


@pytest.mark.parametrize(
    ("kind", "y", "advice"),
    [
        (uf.Classifier, {"time": "days", "event": "died"}, "use Survival"),
        (uf.Regressor, followed(np.zeros(120)), "use Survival"),
        (uf.Classifier, ["died"], 'y="died"'),
        (uf.Survival, "died", '"time": "days", "event": "died"'),
        (uf.Survival, ("days", "died"), '"time": "days", "event": "died"'),
        (uf.Survival, np.ones((120, 2)), "Name their columns"),
        (uf.Survival, {"time": np.ones(120), "event": Y}, "names columns"),
    ],
)
def test_a_wrong_kind_of_outcome_gets_the_way_to_the_right_one(kind, y, advice):
    with pytest.raises(uf.InputError, match=advice):
        kind("linear").fit(FRAME.with_columns(days=np.arange(120) % 7 + 1, died=Y), y)
