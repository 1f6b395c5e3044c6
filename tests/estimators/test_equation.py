"""The additive model, and its printed equation as a reader would use it."""

import re
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sksurv.linear_model import CoxPHSurvivalAnalysis

import unfilled as uf
from helpers import followed, planted, risks

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
ADDITIVE = uf.models.Additive(n_folds=3)


def ward(n, seed=0, wards=("east", "north", "west")):
    """A table with gaps, and a score that is straight in age, U-shaped in sodium, and higher without a lactate."""
    rng = np.random.default_rng(seed)
    age, sodium, lactate = (
        rng.integers(20, 90, n),
        rng.normal(140, 5, n).round(),
        rng.lognormal(0, 0.4, n).round(1),
    )
    place, is_missing = rng.choice(wards, n), rng.random(n) < 0.3
    score = (
        (age - 55) / 25
        + np.abs(sodium - 140) / 4
        + np.where(is_missing, 1, lactate / 2)
        - (place == "east")
        - 1.5
    )
    columns = {"age": age, "sodium": sodium, "lactate": np.where(is_missing, np.nan, lactate), "ward": place}
    return pl.DataFrame(columns | {"noise": rng.normal(size=n).round(2)}).fill_nan(None), score


def outcome(task, score, seed=0):
    rng = np.random.default_rng(seed)
    level = score + rng.logistic(size=len(score))
    if task == "competing":
        times = np.stack(
            [rng.exponential(np.exp(-score)), rng.weibull(3, len(score)), rng.uniform(0, 4, len(score))]
        )
        return {"time": times.min(axis=0), "status": (times.argmin(axis=0) + 1) % 3}
    if task == "survival":
        return {"time": (y := followed(score, seed))["time"], "status": y["event"] * 1}
    return {"y": {"binary": level > 0, "number": 300 + 40 * level}.get(task, np.digitize(level, [-1, 1]))}


def fitted(task, n=900, seed=0):
    table, score = ward(n, seed)
    kind = {"number": uf.Regressor, "ordered": partial(uf.Classifier, ordered=True)}.get(task, uf.Classifier)
    y = "y"
    if task in ("survival", "competing"):
        kind, y = partial(uf.Survival, horizon=1), {"time": "time", "event": "status", "event_value": 1}
    return kind(ADDITIVE, random_state=0).fit(table.with_columns(**outcome(task, score)), y)


def tables(text, heading):
    """The rows of each printed table that begins so, as cells."""
    blocks = [each.splitlines()[1:] for each in text.split("\n\n") if each.lstrip().startswith(heading)]
    return [[re.split(r" {2,}", line) for line in block] for block in blocks]


def added(rows, patient, column=2):
    """The sum of one column of a table of terms."""
    terms, total = {}, 0.0
    for row in rows:
        name = row[0] or name  # noqa: F821
        terms.setdefault(name, {})[row[1]] = float(row[column])
    for name, term in terms.items():
        gap, value = (
            term.pop(next(label for label in term if label.startswith("not measured"))),
            patient[name],
        )
        if value is None or isinstance(value, str):
            total += term.get(value, term.get("any other", gap) if value else gap)
        else:
            total += np.interp(value, list(map(float, term)), list(term.values()))
    return total


def by_hand(task, text, patient):
    """The prediction, from the printed text alone."""
    intercepts = map(float, re.findall(r"The intercept of .*? is (\S+)\. ", text))
    scores = np.array(
        [a + added(rows, patient) for a, rows in zip(intercepts, tables(text, "Variable"), strict=True)]
    )
    if task == "survival":
        return 1 - np.exp(-float(re.search(r"1 - exp\(-(\S+) x exp", text)[1]) * np.exp(scores[0]))
    if task == "competing":
        hazards = np.array([row[-2:] for row in tables(text, "Period")[0]], dtype=float) * np.exp(scores)
        both = hazards.sum(axis=1)
        return (hazards[:, 0] / both * (1 - np.exp(-both)) * np.exp(both - both.cumsum())).sum()
    if task == "ordered":
        above = expit(
            scores[0] + np.array([row[-1] for row in tables(text, "Class")[0]], dtype=float)
        ).cumprod()
        return -np.diff([1, *above, 0])
    return {"binary": expit(scores[0]), "number": scores[0], "classes": softmax([0, *scores])}[task]


def predicted(model, X):
    if isinstance(model, uf.Classifier):
        return model.predict_proba(X)[:, 1] if len(model.classes_) == 2 else model.predict_proba(X)
    return getattr(model, "predict_risk", model.predict)(X)


def new_patients():
    """With gaps in every column, values beyond those of training, and an unknown level."""
    table, rng = ward(60, 5, ("east", "west", "south"))[0], np.random.default_rng(1)
    table = table.with_columns(
        pl.when(pl.Series(rng.random(60) < 0.8)).then(name).alias(name) for name in table.columns
    )
    return table.with_columns(age=pl.col("age") * 1.15)


@pytest.mark.parametrize("task", ["binary", "classes", "ordered", "number", "survival", "competing"])
def test_the_printed_equation_alone_gives_the_predictions(task):
    model, new = fitted(task), new_patients()
    text = str(model.equation())
    found = [by_hand(task, text, patient) for patient in new.iter_rows(named=True)]
    np.testing.assert_allclose(found, predicted(model, new), atol=0.05 if task == "number" else 0.003)
    assert len(text.splitlines()) < 110


def test_so_it_does_after_a_recalibration_and_an_update_with_a_new_level_and_variable(tmp_path):
    model, (table, score) = fitted("binary"), ward(1500, 2, ("east", "south"))
    table = table.with_columns(crp=pl.col("noise").shift(1, fill_value=0))
    table = table.with_columns(**outcome("binary", score + table["crp"].to_numpy() + 1))
    model.recalibrate(table[:300].drop("crp"), allow="ward").update(table[300:], allow="ward").save(
        tmp_path / "m"
    )
    new = new_patients().with_columns(crp=pl.col("noise").reverse())
    text = str(uf.load(tmp_path / "m").equation())
    assert "crp" in text
    assert "south" in text
    found = [by_hand("binary", text, patient) for patient in new.iter_rows(named=True)]
    np.testing.assert_allclose(found, risks(model, new), atol=0.002)


def test_on_events_the_terms_are_summaries_that_a_reader_can_work_out():
    train, new = planted(300, effect=1.0), planted(30, seed=1)
    model = uf.Classifier(ADDITIVE, window="all", random_state=0).fit(train.read(), "sick")
    value = pl.col("result").cast(float, strict=False)
    summaries = {
        "last": value.last(),
        "mean": value.mean(),
        "min": value.min(),
        "max": value.max(),
        "count": pl.len(),
    }
    text, names = str(model.equation()), model.equation().to_frame()["variable"].unique()
    for at, static in enumerate(new.static.sort("id").iter_rows(named=True)):
        patient = {}
        for name in names:
            variable, _, statistic = name.partition(": ")
            own = new.events.filter(id=static["id"], test=variable).sort("hour")
            words = statistic == "last" and own.select(value.null_count()).item()
            patient[name] = (
                own.select(pl.last("result") if words else summaries[statistic]).item()
                if statistic
                else static[name]
            )
        assert by_hand("binary", text, patient) == pytest.approx(risks(model, new.read()[at])[0], abs=0.002)


def test_the_points_the_table_of_totals_and_the_example_agree_with_the_model():
    model, new = fitted("binary"), new_patients()
    text = str(model.equation())
    (terms,), (example,) = tables(text, "Variable"), tables(text, "Worked")
    totals = np.array([[float(cell.rstrip("%")) for cell in row[-2:]] for row in tables(text, "Total")[0]]).T
    points = [added(terms, patient, column=3) for patient in new.iter_rows(named=True)]
    np.testing.assert_allclose(np.interp(points, *totals) / 100, risks(model, new), atol=0.03)
    given = {name: None if value == "not measured" else value for name, value, _ in example[:-1]}
    patient = pl.DataFrame([dict.fromkeys(new.columns) | given]).cast(dict(new.schema))
    assert f"risk = {risks(model, patient)[0]:.1%}" in text
    assert None in given.values()


def test_it_finds_the_variables_the_bend_and_what_a_gap_means():
    terms = fitted("binary", 4000).equation().to_frame()
    assert set(terms["variable"]) == {"age", "sodium", "lactate", "ward"}
    adds = {(name, label): x for name, label, x in terms["variable", "label", "adds"].rows()}
    assert terms.filter(variable="age")["value"].count() == 2
    assert min(terms.filter(variable="sodium").drop_nulls("value")["adds"].gather([0, -1])) > 2
    assert adds["lactate", "not measured"] == pytest.approx(0.5, abs=0.2)
    assert adds["ward", "east"] - adds["ward", "west"] == pytest.approx(-1, abs=0.2)
    assert (
        fitted("binary")
        .set_params(model=uf.models.Additive(max_variables=2))
        .fit(*(lambda table, score: (table, outcome("binary", score)["y"]))(*ward(900)))
        .equation()
        .to_frame()["variable"]
        .n_unique()
        == 2
    )


def flags(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(n, 2))
    return X, X @ [1.0, -0.6], rng


def test_on_much_data_its_ratios_and_intervals_are_those_of_logistic_and_cox_regression():
    X, score, rng = flags(6000, 0)
    y, settings = rng.random(6000) < expit(score), uf.models.Additive(max_variables=None)
    ratios = (
        uf.Classifier(settings, random_state=0)
        .fit(X, y)
        .equation()
        .to_frame()
        .drop_nulls("effect")
        .sort("variable")
    )
    plain = LogisticRegression(C=np.inf).fit(X, y)
    design, p = np.column_stack([X, np.ones(6000)]), plain.predict_proba(X)[:, 1]
    errors = np.diag(np.linalg.inv(design.T * p * (1 - p) @ design))[:2] ** 0.5
    np.testing.assert_allclose(np.log(ratios["effect"]), plain.coef_[0], rtol=0.03)
    np.testing.assert_allclose(np.log(ratios["high"] / ratios["low"]), 2 * 1.96 * errors, rtol=0.03)
    ratios = uf.Survival(settings, random_state=0).fit(X, y := followed(score)).equation(1).to_frame()
    cox = CoxPHSurvivalAnalysis().fit(X[:6000], y).coef_
    np.testing.assert_allclose(np.log(ratios.drop_nulls("effect").sort("variable")["effect"]), cox, rtol=0.03)


def test_copies_of_a_patient_do_not_narrow_the_intervals():
    X, score, rng = flags(1500, 1)
    y, rows = 3 * score + rng.normal(size=1500), np.arange(1500).repeat(4)
    model = uf.Regressor(uf.models.Additive(max_variables=None, n_folds=2), random_state=0)
    widths = []
    for own in (np.arange(1500), rows):
        terms = model.fit(X[own], y[own], groups=own).equation().to_frame().drop_nulls("effect")
        widths.append(terms["high"] - terms["low"])
    np.testing.assert_allclose(widths, 2 * 1.96 / (1500 / 4) ** 0.5, rtol=0.1)


def test_an_outlier_sets_no_slope_and_useless_inputs_give_the_base_rate():
    table, score = ward(600)
    y = outcome("binary", score)["y"]
    typo = table.with_columns(table["age"].clone().scatter(0, 7000))
    clean, spoilt = (
        uf.Classifier(ADDITIVE, random_state=0, allow="age").fit(each, y) for each in (table, typo)
    )
    np.testing.assert_allclose(risks(spoilt, table), risks(clean, table), atol=0.06)
    flat = uf.Classifier(ADDITIVE).fit(np.ones((600, 1)), y)
    assert list(flat.equation().intercepts.values()) == pytest.approx(
        [np.log(y.mean() / (1 - y.mean()))], abs=0.05
    )
    assert "intercept" in str(flat.equation())


def test_the_command_prints_and_writes_it_and_the_report_has_it(run, tmp_path):
    table, score = ward(400)
    table.rename({"age": "<b>$age$"}).with_columns(**outcome("binary", score)).write_csv(
        data := tmp_path / "d.csv"
    )
    model, page = tmp_path / "m.unfilled", tmp_path / "r.html"
    assert not run(
        "fit", data, "--target", "y", "--model", "additive", "--cv", 2, "--out", model, "--report", page
    )[0]
    assert ">Equation</h2>" in page.read_text()
    assert "<b>" not in page.read_text()
    for name in ("terms.csv", "terms.csv", "points.png"):
        assert run("equation", model, "--out", tmp_path / name)[:2] == (0, f"{uf.load(model).equation()}\n")
    assert (
        pl.read_csv(tmp_path / "terms.csv")["adds"].to_list()
        == uf.load(model).equation().to_frame()["adds"].to_list()
    )


def test_what_has_no_equation_or_would_not_fit_a_page_is_refused():
    X, rng = np.random.default_rng(0).normal(size=(300, 51)), np.random.default_rng(1)
    with pytest.raises(uf.InputError, match='model="additive"'):
        uf.Classifier("linear").fit(X[:, :2], X[:, 2] > 0).equation()
    with pytest.raises(uf.InputError, match="keeps up to 50"):
        uf.Classifier(uf.models.Additive(max_variables=None)).fit(X, rng.random(300) < 0.5)
    with pytest.raises(uf.InputError, match="up to 20 classes"):
        uf.Classifier("additive").fit(X[:, :2], np.arange(300) % 21)
    with pytest.raises(uf.InputError, match="applies to a survival model"):
        fitted("binary", 200).equation(horizon=5)


def test_the_intervals_are_those_of_plain_logistic_regression_however_much_the_model_is_shrunk():
    rng = np.random.default_rng(4)
    X = np.column_stack([rng.random(500) < 0.1, rng.random((500, 5)) < 0.5]) * 1
    y = (rng.random(500) < expit(np.log(2) * X[:, 0] - 1.5)) * 1
    model = uf.Classifier(uf.models.Additive(max_variables=None), random_state=0)
    frame = model.fit(pl.DataFrame(X, schema=list("abcdef")), y).equation().to_frame()
    shrunk, *interval = frame.filter(variable="a", label="1")["effect", "unshrunk", "low", "high"].row(0)
    plain, design = LogisticRegression(C=1e8, tol=1e-8).fit(X, y), np.column_stack([X, np.ones(500)])
    variance = np.linalg.inv(design.T * plain.predict_proba(X).prod(axis=1) @ design)[0, 0]
    expected = np.exp(plain.coef_[0, 0] + 1.96 * np.sqrt(variance) * np.array([0, -1, 1]))
    assert interval == pytest.approx(expected, rel=0.02)
    assert abs(np.log(shrunk)) < 0.9 * abs(np.log(expected[0]))


def test_the_nomogram_is_of_the_chosen_cause():
    model = fitted("competing", 500)
    titles = [model.equation(1, cause=cause).plot().get_suptitle() for cause in (1, 2)]
    assert ["1" in title for title in titles] == [True, False]


def test_the_summaries_of_the_worked_example_could_be_one_patients():
    events, static, labels = uf.datasets.simulate(400)
    roles = {"id": "patient", "time": "time", "variable": "test", "value": "result"}
    cohort = uf.read_events(events, **roles, static=static.select("patient", "age"), labels=labels)
    text = str(uf.Classifier(ADDITIVE, window="48h", random_state=0).fit(cohort, "died").equation())
    cells = re.findall(
        r"^(.+): (?:last|mean|min|max) +(not measured|\S+)", text.split("Worked example")[1], re.M
    )
    assert len(set(cells)) == len(dict(cells)) < len(cells)
