"""A model meets data that is spelled or placed a little differently from its training data."""

import warnings

import numpy as np
import polars as pl
import pytest

import unfilled as uf
from helpers import LONG, gappy_table, quick

LINEAR = uf.models.Linear(n_folds=2)


@pytest.mark.parametrize("respell", [str.upper, str.title])
def test_variables_and_categories_are_found_in_another_case(fitted, tables, cohort, respell):
    events = tables.events.with_columns(pl.col("test").map_elements(respell))
    static = tables.static.with_columns(pl.col("ward").map_elements(respell))
    later = uf.read_events(events, static=static, like=fitted)
    np.testing.assert_array_equal(fitted.predict_proba(later), fitted.predict_proba(cohort))
    assert f'"{respell("marker")}"' in str(uf.inspect(later, like=fitted))


@pytest.mark.parametrize("forms", [("NO", "yes"), (0, 1), (False, True)], ids=str)
def test_yes_and_no_are_found_in_any_form(forms):
    frame, y = gappy_table(60)

    def written(no, yes):
        return frame.with_columns(smokes=pl.Series([yes if each else no for each in y * (np.arange(60) % 3)]))

    model = quick(LINEAR).fit(written("No", "Yes"), np.array(["No", "Yes"])[y])
    np.testing.assert_array_equal(*(model.predict_proba(written(*each)) for each in (forms, ("No", "Yes"))))
    assert model.score(written(*forms), np.array(forms)[y]) > 0.9


def test_levels_and_classes_that_differ_only_in_case_are_not_guessed_between():
    frame, y = gappy_table(60)
    gene = np.array(["AA", "Aa"])[y]
    with pytest.warns(uf.DataWarning, match='kept apart although nearly alike: "AA", "Aa"'):
        assert quick(LINEAR).fit(frame, gene).classes_.tolist() == ["AA", "Aa"]
    model = quick(LINEAR).fit(frame.with_columns(gene=gene), np.arange(60) % 3)
    with pytest.warns(uf.DataWarning, match='not seen in training.*"gene": "aa"'):
        model.predict(frame.with_columns(gene=pl.lit("aa")))


def test_an_outcome_that_is_typed_in_mixed_case_is_that_of_a_clean_file():
    frame, y = gappy_table(60)
    clean = np.array(["No", "Yes"])[y]
    typed = np.where(np.arange(60) % 7 == 0, np.char.lower(clean), clean)
    first, second = (quick(LINEAR).fit(frame, each) for each in (clean, typed))
    assert second.classes_.tolist() == ["No", "Yes"]
    np.testing.assert_array_equal(first.predict_proba(frame), second.predict_proba(frame))
    rows = pl.DataFrame({"id": [1, 2, 3], "day": 0, "x": 1, "to": 5, "state": ["dead", "alive", "Dead"]})
    visits = uf.read_events(rows, id="id", time="day", end=1, outcomes=["to", "state"])
    assert visits.survival(time="to", event="state", event_value="dead")["event"].tolist() == [1, 0, 1]


def test_a_date_that_only_the_model_settles_is_said(tables):
    def dated(day):
        return tables.events.with_columns(hour=pl.format(day + " {}:00", pl.col("hour").cast(int) % 24))

    cohort = uf.read_events(dated("25/03/2024"), **LONG, labels=tables.labels)
    model = quick(LINEAR, window="1d").fit(cohort, "sick")
    with pytest.warns(uf.DataWarning, match="03/04/2024.*read with the day first"):
        uf.read_events(dated("03/04/2024"), like=model)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*day first")
        uf.read_events(dated("03/04/2024"), like=model, time_format="%d/%m/%Y %H:%M")
