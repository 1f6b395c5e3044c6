"""Results as laboratories write them: bounds, flags, units, pairs, words and codes."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unfilled as uf
from helpers import LONG, clinic, contents, linear, risks
from unfilled.data.cells import cells

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TABLE = clinic()
UNITS = "mg/dL|mmol/L|\u00b5mol/l|IU/mL|x10^9/L|10*3/uL|K/uL|mL/min/1.73m2|/min|mmHg|kg|years|\u00b0C|fL|dl".split(
    "|"
)


@pytest.fixture(scope="module")
def model():
    return linear().fit(TABLE, "died")


def written(column, form, table=TABLE):
    return table.with_columns(pl.format(form, column).alias(column))


def types(X, **keywords):
    return dict(uf.inspect(X, **keywords).to_frame()["variable", "type"].rows())


@given(
    st.sampled_from(["", "<", "> ", "\u2264", "less than "]),
    st.sampled_from(["5.2", "12", "0.004", "-3.5", "1,234.5", "1.5e3"]),
    st.sampled_from(["", *UNITS, *(f" {unit}" for unit in UNITS)]),
    st.sampled_from(["", " H", " LL", " (L)", " High", "*", " \u2191"]),
)
def test_any_bound_unit_and_flag_leave_the_number(bound, number, unit, flag):
    cell = f"{bound}{number}{' ' if unit[:1] == '1' else ''}{unit}{flag}"
    assert cells.parse(pl.Series([cell]), ".")["number"][0] == float(number.replace(",", ""))


@pytest.mark.parametrize(
    "cell", ["3A", "2b", "1st", "20-50", "4 West", "1:DECEASED", "2+", "1/2", "3..1", "12 34"]
)
def test_what_only_begins_with_a_digit_is_no_number(cell):
    assert cells.parse(pl.Series([cell]), ".").row(0) == (None, cell)


@pytest.mark.parametrize("form", ["{} H", "{}L", "{} mg/dL", "{} mg/dL (H)"])
def test_flags_and_one_unit_give_the_risks_of_bare_numbers(model, form, tmp_path):
    written("urea", form).write_csv(tmp_path / "t.csv")
    table = uf.read_table(tmp_path / "t.csv")
    np.testing.assert_array_equal(risks(model, table), risks(model, TABLE))
    np.testing.assert_array_equal(risks(linear().fit(table, "died"), TABLE), risks(model, TABLE))


def test_a_unit_keeps_the_decimal_comma_of_its_file(tmp_path):
    for name, rows in {"a": "1,250 mg;0,5\n2 mg;1", "b": "3,5 g;2\n4 g;1"}.items():
        (tmp_path / f"{name}.csv").write_text(f"dose;x\n{rows}\n")
    assert uf.read_table(tmp_path / "a.csv")["dose"].to_list() == ["1.25 mg", "2 mg"]
    found = uf.inspect(uf.read_table(tmp_path)).to_frame()
    assert found["variable", "min", "max"].rows()[:2] == [("dose [g]", 3.5, 4), ("dose [mg]", 1.25, 2)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["67 years", "1 yr", "8 months", "3 mo"], {"x [mo]", "x [years]"}),
        (["500 mL", "2 L"], {"x [L]", "x [mL]"}),
        (["5 mg/dL", "2 L", "9 H", "7"], {"x"}),
    ],
)
def test_several_units_are_kept_apart(texts, expected):
    assert set(types(pl.DataFrame({"x": texts}))) == expected


def test_a_model_remembers_the_unit_and_marks_another():
    model = linear().fit(written("urea", "{} mmol/L"), "died")
    rows = uf.predict(
        model, TABLE[[0, 0, 0]].with_columns(urea=pl.Series(["1.2 MMOL/l", "1.2 mg/dL", "1.2"]))
    )
    assert rows["check"].to_list() == [None, "urea: unreadable, or in another unit", None]
    assert rows["p_1"][0] == rows["p_1"][2] != rows["p_1"][1]


@pytest.mark.parametrize("is_long", [False, True])
def test_codes_convert_the_unit_in_a_cell(is_long):
    events = pl.DataFrame({"id": 1, "hour": [0, 1, 2], "result": ["90 mg/dL", "5 mmol/L", "72"]})
    codes = pl.DataFrame({"code": "result", "name": "glucose", "unit": ["mmol/L", None], "scale": [18, 1]})
    roles = LONG if is_long else {"id": "id", "time": "hour"}
    cohort = uf.read_events(events.with_columns(test=pl.lit("result")), **roles, codes=codes)
    assert [row[2:] for row in contents(cohort)] == [("glucose", 90), ("glucose", 90), ("glucose", 72)]


def test_a_pair_is_two_numbers_unless_it_is_declared_a_category():
    apart = TABLE.with_columns(high=pl.col("age") + 90, low=pl.col("sodium").cast(int) - 60).drop(
        "age", "sodium"
    )
    paired = apart.with_columns(bp=pl.format("{}/{} mmHg", "high", "low")).drop("high", "low")
    model = linear().fit(paired, "died")
    assert model.variables_ == ["bp (first)", "bp (second)", "urea", "ward"]
    np.testing.assert_allclose(risks(model, paired), risks(linear().fit(apart, "died"), apart), atol=1e-4)
    vision = TABLE.with_columns(sight=pl.Series(["20/20", "20/40"] * 150))
    assert "sight" in linear(categorical="sight").fit(vision, "died").variables_
    assert [
        row[2:] for row in contents(uf.read_events(paired[:1].select("bp", id=1, t=0), id="id", time="t"))
    ] == [
        ("bp (second)", apart["low"][0]),
        ("bp (first)", apart["high"][0]),
    ]


@pytest.mark.parametrize(
    ("negative", "positive"), [("-", "2+"), ("\u2013", "+"), ("NEG", None), ("no growth", None)]
)
def test_a_negative_result_is_no_gap_even_for_one_patient_alone(negative, positive, tmp_path):
    kind = np.arange(300) % 3
    assay = np.where(kind == 0, negative, np.where(kind == 1, positive or np.arange(300).astype(str), ""))
    died = np.random.default_rng(0).random(300) < np.where(kind == 0, 0.05, 0.6)
    table = TABLE.with_columns(assay=assay, died=died)
    table.write_csv(tmp_path / "t.csv")
    model = linear().fit(uf.read_table(tmp_path / "t.csv"), "died")
    risk = risks(model, table)
    assert risk[kind == 0].mean() < risk[kind == 2].mean() - 0.3
    table[:1].write_csv(tmp_path / "one.csv")
    for one in (table[:1], uf.read_table(tmp_path / "one.csv", like=model)):
        assert risks(model, one)[0] == pytest.approx(risk[0])


@pytest.mark.parametrize("gap", ["-", "unknown", "Not done"])
def test_a_word_that_only_says_there_is_no_value_is_a_gap(gap):
    gappy = TABLE.with_columns(pl.when(pl.col("age") > 30).then("urea").alias("urea"))
    worded = gappy.with_columns(pl.col("urea").cast(pl.String).fill_null(gap))
    model = linear().fit(worded, "died")
    np.testing.assert_array_equal(risks(model, worded), risks(linear().fit(gappy, "died"), gappy))
    assert uf.predict(model, worded)["check"].count() == 0


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("dx", ["042", "42", "4280"], "category"),
        ("dx", ["042", "250", "401"], "category"),
        ("month", ["01", "02", "03"], "number"),
        ("gender_concept_id", [8507, 8532, 0], "category"),
        ("ICD9", [250.1, 401.9, 42.0], "category"),
        ("lipid", [3, 4, 5], "number"),
    ],
)
def test_codes_are_categories_and_padded_numbers_are_not(name, values, kind):
    assert types(pl.DataFrame({name: values * 10}))[name] == kind


def test_a_repeated_name_is_refused_only_where_it_is_used(model, tmp_path):
    frame = TABLE.to_pandas()
    frame.insert(0, "Complete?", "yes")
    frame.insert(3, "Complete?", "no", allow_duplicates=True)
    frame.insert(4, "age", frame["age"], allow_duplicates=True)
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    for X in (frame, uf.read_table(path, like=model)):
        np.testing.assert_array_equal(risks(model, X), risks(model, TABLE))
    roles = {"id": "sodium", "time": "age"}
    assert len(uf.read_events(path, **roles, variable="ward", value="urea")) == TABLE["sodium"].n_unique()
    assert "Complete?" not in types(uf.read_events(path, **roles, exclude="Complete?"))
    for use in (
        lambda: uf.read_events(path, **roles),
        lambda: uf.read_table(path),
        lambda: linear().fit(frame, "died"),
    ):
        with pytest.raises(uf.InputError, match=r'more than one column named "Complete\?"'):
            use()


def test_yes_and_no_are_1_and_0_only_where_training_had_no_other_number():
    table = TABLE.with_columns(smokes=(pl.col("age") > 60).cast(int))
    model = linear().fit(table, "died")
    worded = table.with_columns(pl.col("smokes").replace_strict({0: "No", 1: "YES"}))
    np.testing.assert_array_equal(risks(model, worded), risks(model, table))
    assert uf.predict(model, worded[:1].with_columns(age=pl.lit("no")))["check"][0].startswith(
        "age: unreadable"
    )


@pytest.mark.parametrize(
    "spellings",
    [
        "kg|kgs|Kilograms|kg.",
        "g/dL|gm/dl|grams per dL",
        "x10^9/L|10*9/L|\u00d710\u2079/l|10E9/L",
        "mL/min/1.73m2|ml/min/1,73 m\u00b2",
        "mm/h|mm/hr|mm/hour (0-20)|mm/h, H",
        "\u00b0C|\u00baC|Cel|degrees C",
        "years|y.o.|y/o|Jahre",
        "m2|m\u00b2|m^2",
        "mmHg|mm[Hg]",
        "Gy",
        "pack-years|pack years",
        "ng/mL FEU",
        "log10 IU/mL",
    ],
)
def test_the_spellings_of_a_unit_make_one_number(spellings):
    texts = [f"{number}.5 {unit}" for unit in spellings.split("|") for number in range(3)]
    found = uf.inspect(pl.DataFrame({"x": texts})).to_frame()
    assert found["variable", "type", "min", "max"].rows() == [("x", "number", 0.5, 2.5)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (
            ["Not detected"] * 50 + [str(37 * n) for n in range(1, 10)],
            {"x": "number", "x (text)": "category"},
        ),
        (["NEG"] * 50 + ["30", "100", "300"] * 5, {"x": "category"}),
        (["[Not Available]"] * 50 + ["1", "2", "3"], {"x": "number"}),
    ],
)
def test_a_few_numbers_among_many_words_stay_numbers_unless_they_are_steps(texts, expected):
    assert types(pl.DataFrame({"x": texts})) == expected
