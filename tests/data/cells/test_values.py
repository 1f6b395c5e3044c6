"""Gaps, odd cells and odd columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unfilled as uf
from helpers import LONG, contents, gappy_table, quick
from unfilled.data.cells import cells

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
FRAME, Y = gappy_table(60)


@pytest.fixture(scope="module", params=["summit", "anynet"])
def make(request):
    return lambda **keywords: quick(None if request.param == "summit" else request.param, **keywords)


@pytest.fixture(scope="module")
def model(make):
    return make().fit(FRAME, Y)


def column(*cells, **keywords):
    return uf.read_table(pl.DataFrame({"x": cells}), **keywords)["x"].to_list()


def test_rows_with_nothing_observed_are_counted_and_predicted(make):
    frame = pl.concat([FRAME.clear(20), FRAME])
    with pytest.warns(uf.DataWarning, match="Nothing is observed for 2.*% of the samples"):
        model = make().fit(frame, [0, 1] * 10 + list(Y))
    assert np.isfinite([loss for _, loss in model._trained.fitted.history.losses]).all()
    assert np.isfinite(model.predict_proba(frame)).all()
    np.testing.assert_allclose(model.predict_proba(frame[:1]), model.predict_proba(frame)[:1], atol=1e-5)
    assert "Nothing is observed for 20 samples" in str(uf.inspect(frame))


def test_a_subject_with_nothing_observed_is_predicted_alone_or_in_a_batch(tables, fitted):
    cohort = tables.read(tables.events.filter(pl.col("id") > 0), static=None, start=None)
    assert np.isfinite(fitted.predict_proba(cohort)).all()
    np.testing.assert_allclose(fitted.predict_proba(cohort[0]), fitted.predict_proba(cohort)[:1], atol=1e-5)


def test_gaps_may_differ_between_fit_and_predict(make, model):
    complete = FRAME.fill_null(0.5)
    assert np.isfinite(make().fit(complete, Y).predict_proba(FRAME)).all()
    assert np.isfinite(model.predict_proba(complete)).all()


def test_an_absent_column_is_missing_and_warns_by_name(model):
    with pytest.warns(uf.DataWarning, match='"b" missing, though usual'):
        absent = model.predict_proba(FRAME.drop("b"))
    np.testing.assert_array_equal(absent, model.predict_proba(FRAME.with_columns(b=None)))
    with pytest.raises(uf.InputError, match="none of the model's variables"):
        model.predict(pl.DataFrame({"other": [1.0]}))


def test_columns_never_observed_observed_once_or_constant(make):
    frame = FRAME.with_columns(
        never=None, once=pl.Series([3.0] + [None] * 59), same=pl.Series([5, 5, None] * 20)
    )
    model = make().fit(frame, Y)
    assert "never" not in model.variables_
    assert np.isfinite(model.predict_proba(frame.with_columns(never=1, once=9, same=6))).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f,
        lambda f: f.convert_dtypes(),
        lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.astype(object).where(f.notna(), None),
        lambda f: f.astype(object).where(f.notna(), pd.NA),
        lambda f: f.astype({"flag": "boolean", "colour": "category"}),
        lambda f: f.astype({"colour": pd.CategoricalDtype(["red", "unused", "green", "blue"])}),
        lambda f: f.astype(str),
        lambda f: f[f.columns[::-1]],
    ],
)
def test_dtypes_category_order_and_column_order_change_nothing(make, change):
    frame = FRAME.with_columns(flag=pl.Series([1.0, 0.0, None] * 20))
    other = change(frame.to_pandas())
    expected = make().fit(frame, Y).predict_proba(frame)
    np.testing.assert_array_equal(make().fit(other, Y.astype(np.int32)).predict_proba(other), expected)


@pytest.mark.parametrize("marker", ["", "NA", "N/A", "NaN", "null", "?", ".", "-", " ?", "\tNA ", "#N/A"])
def test_missing_markers(marker):
    assert column("1.5", marker) == [1.5, None]
    assert column("yes", marker) == ["yes", None]


def test_sodium_stays_a_name(as_source):
    long = pl.DataFrame({"id": 1, "hour": [0, 1], "test": ["NA", "Na"], "result": [140, 141]})
    assert [row[2:] for row in contents(uf.read_events(as_source(long), **LONG))] == [
        ("NA", 140),
        ("Na", 141),
    ]
    assert uf.read_table(as_source(pl.DataFrame({"NA": [140], "Na": [141]}))).columns == ["NA", "Na"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5E+03", "+2", ".5", "7.", " 3 "], [1500, 2, 0.5, 7, 3]),
        (["\u22121.5", "\u20132", "(3.5)", "'4", "30.5-"], [-1.5, -2, -3.5, 4, -30.5]),
        (["1,234.5", "1,234", "12,345,678"], [1234.5, 1234, 12345678]),
        (["1.234,5", "1.234", "0,25", "1,250"], [1234.5, 1234, 0.25, 1.25]),
        (["1 234", "1\u00a0234,5", "1\u202f234", "1'234.5"], [1234, 1234.5, 1234, 1234.5]),
        (["12%", "12.5 %", "$1,200.50", "3 \u20ac"], [12, 12.5, 1200.5, 3]),
        (["2\u00d710\u2075", "1.5 x 10^-3", "2\u00d710\u207b\u00b2"], [2e5, 0.0015, 0.02]),
        (["1.234", "2.500"], [1.234, 2.5]),
    ],
)
def test_numbers_as_spreadsheets_and_typesetters_write_them(cells, numbers):
    assert column(*cells) == numbers


def test_an_ambiguous_mark_is_settled_by_the_table_or_the_user():
    assert uf.read_table(pl.DataFrame({"x": ["1,234"], "y": ["0,5"]}))["x"][0] == 1.234
    assert uf.read_table(pl.DataFrame({"x": ["1,234"], "y": ["0.5"]}))["x"][0] == 1234
    assert column("1.234", decimal=",") == [1234]
    with pytest.raises(uf.InputError, match="decimal="):
        column("1,234")


def test_a_bound_is_its_number_and_is_counted():
    with pytest.warns(uf.DataWarning, match=r"bound.*\(3 cells\)"):
        assert column("<0.01", "> 1000", "\u22645", "2") == [0.01, 1000, 5, 2]
    assert column("<40", "40-60", ">60") == ["<40", "40-60", ">60"]


def test_a_few_words_among_numbers_are_missing_and_counted(make):
    with pytest.warns(uf.DataWarning, match='1 cell: "haemolysed"'):
        assert column("4.1", "haemolysed", "3.9", "5.0") == [4.1, None, 3.9, 5.0]
    dirty = FRAME.with_columns(
        FRAME["a"].cast(pl.String).scatter(FRAME["a"].is_null().arg_true()[:3], "haemolysed")
    )
    with pytest.warns(uf.DataWarning, match='Rare words among numbers count as missing.*"a": "haemolysed"'):
        model = make().fit(dirty, Y)
    np.testing.assert_array_equal(model.predict_proba(dirty), make().fit(FRAME, Y).predict_proba(FRAME))


def test_codes_can_be_declared_categories(make):
    assert column("007", "12") == ["007", "12"]
    assert column("4019", "V30", "2500", "4280", "4019", categorical="x") == [
        "4019",
        "V30",
        "2500",
        "4280",
        "4019",
    ]
    frame = FRAME.with_columns(unit=pl.Series([1, 2, 3] * 20))
    model = make(categorical=["unit"]).fit(frame, Y)
    assert model._trained.view.vocabulary.variables[-1].levels == ("1", "2", "3")
    as_text = frame.with_columns(pl.col("unit").cast(pl.Float64).cast(pl.String))
    np.testing.assert_array_equal(model.predict_proba(as_text), model.predict_proba(frame))


@pytest.mark.parametrize("wild", [735, 1e30, -1e308])
def test_wild_values_give_finite_predictions_and_touch_no_one_else(make, model, wild):
    frame = FRAME.with_columns(a=FRAME["a"].clone().scatter(0, wild))
    np.testing.assert_allclose(model.predict_proba(frame)[1:], model.predict_proba(FRAME)[1:], atol=1e-6)
    assert np.isfinite(make().fit(frame, Y).predict_proba(frame)).all()


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String])
def test_infinity_is_missing_with_a_warning(model, dtype):
    with pytest.warns(uf.DataWarning, match='"a": infinity counts as missing'):
        result = model.predict_proba(FRAME.with_columns(pl.col("a").fill_null(-np.inf).cast(dtype)))
    np.testing.assert_array_equal(result, model.predict_proba(FRAME))


def test_an_unseen_category_is_missing_with_a_warning(model):
    with pytest.warns(uf.DataWarning, match='"colour": "mauve"'):
        result = model.predict_proba(FRAME.with_columns(colour=pl.lit("mauve")))
    np.testing.assert_array_equal(result, model.predict_proba(FRAME.with_columns(colour=None)))


def test_an_unseen_variable_is_ignored(tables, cohort, fitted):
    extra = tables.events.with_columns(pl.col("hour") / 3, test=pl.lit("troponin"))
    result = fitted.predict_proba(tables.read(pl.concat([tables.events, extra])))
    np.testing.assert_array_equal(result, fitted.predict_proba(cohort))


def test_one_value_column_is_typed_per_variable(as_source):
    rows = [("pH", "7.4"), ("pH", None), ("culture", "negative"), ("I21.0", None), ("I21.0", "")]
    events = pl.DataFrame(
        [(1, hour, *row) for hour, row in enumerate(rows)], list(LONG.values()), orient="row"
    )
    cohort = uf.read_events(as_source(events), **LONG)
    assert [row[2:] for row in contents(cohort)] == [
        ("pH", 7.4),
        ("culture", "negative"),
        *[("I21.0", True)] * 2,
    ]
    assert uf.inspect(cohort).to_frame()["type"].to_list() == ["event", "category", "number"]


def test_a_valueless_event_can_carry_the_signal(tables):
    sick = tables.labels.filter(sick=1).select("id", hour=5.0, test=pl.lit("I21.0"), result=None)
    events = pl.concat([tables.events.filter(test="pulse"), sick], how="vertical_relaxed")
    train, test = tables.read(events).split(stratify="sick")
    assert quick(window=24, step=12, max_epochs=20).fit(train, "sick").score(test, "sick") > 0.9


@pytest.mark.parametrize(
    "date", ["2024-01-31", "31/01/24", "31.01.2024 08:00", "31-Jan-24", "31JAN2024:08:00", "Jan 31, 2024"]
)
def test_a_column_of_dates_is_never_an_input(date):
    frame = pl.DataFrame({"x": range(1200), "died_on": ["NA"] * 1199 + [date]})
    assert uf.inspect(frame).to_frame()["variable"].to_list() == ["x"]


def test_one_stray_comma_cannot_multiply_a_column_and_the_keyword_wins():
    for frame in (
        pl.DataFrame({"x": ["1.020", "1.015"], "sites": ["1,2", "3"]}),
        pl.DataFrame({"x": ["1.020", "2,5"]}),
    ):
        with pytest.raises(uf.InputError, match="decimal="):
            uf.read_table(frame)
        assert uf.read_table(frame, decimal=".")["x"][0] == 1.02


def test_a_value_outside_the_window_does_not_retype_an_event():
    rows = [(1, 1, "intubated", None), (1, 99, "intubated", "failed")]
    cohort = uf.read_events(pl.DataFrame(rows, list(LONG.values()), orient="row"), **LONG, start=0, end=5)
    assert contents(cohort) == [(0, -4, "intubated", True)]


def test_an_empty_result_starts_no_window_and_a_code_keeps_its_spelling():
    events = pl.DataFrame({"id": 1, "hour": [0, 5], "test": "250.0", "result": [None, 7]})
    assert contents(uf.read_events(events, **LONG)) == [(0, 0, "250.0", 7)]


def test_unicode_forms_of_one_text_are_equal_and_near_names_warn():
    assert column("\uff11\uff12.5", "3") == [12.5, 3]
    assert set(column("a b", "a\u00a0b", "a\u202fb", "a\u3000b")) == {"a b"}
    events = pl.DataFrame({"id": 1, "hour": 0, "test": ["ur\u00e9e", "ure\u0301e", "pH", "PH"], "result": 1})
    with pytest.warns(uf.DataWarning, match='nearly alike: "PH", "pH"'):
        assert uf.read_events(events, **LONG)._data.store.variables == ("PH", "pH", "ur\u00e9e")


@given(
    st.lists(
        st.sampled_from(["a b", "Na", "NA", "True", "INF", "nan", "e", "x ", "1", "<2", "007", None]),
        min_size=1,
    )
)
def test_a_few_cells_are_parsed_as_many_are(texts):
    column = pl.Series(texts, dtype=pl.String)
    assert cells.parse(column, ".").equals(cells.parse(pl.concat([column] * 1001), ".").head(len(texts)))


@pytest.mark.parametrize("n_rows", [40, 12_000])
def test_codes_are_no_evidence_of_a_decimal_mark_in_a_table_of_any_length(n_rows):
    events = pl.DataFrame({"id": np.arange(n_rows), "hour": 0, "test": "250.1", "result": "1,234"})
    with pytest.raises(uf.InputError, match="decimal point or a thousands separator"):
        uf.read_events(events, **LONG)
    assert len(uf.read_events(events.with_columns(test=pl.lit("x")), **LONG | {"value": "test"})) == n_rows
