"""What a fit refuses or sets aside under default settings, and that each refusal's advice gives the right result."""

import json
import re
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, LeaveOneGroupOut

import unfilled as uf
from helpers import LONG, clinic, followed, linear, planted, risks

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
TABLE = clinic()
DIED = TABLE["died"].to_numpy()
DAYS = np.random.default_rng(1).integers(1, 60, len(TABLE))


def with_column(values, name="extra", table=TABLE):
    return table.with_columns(pl.Series(name, values, nan_to_null=True))


def allow_word(refusal):
    return re.search(r'allow=\["(.*?)"\]', str(refusal.value))[1]


LEAKS = {
    "filled for the dead": np.where(DIED, DAYS, np.nan),
    "filled for some of the dead": np.where(DIED & (DAYS < 25), DAYS, np.nan),
    "filled for the living": np.where(DIED, "", np.where(DAYS < 30, "home", "hospice")),
    "zero for the living": DIED * DAYS,
    "a copy": DIED,
    "a copy with slips": np.where(np.arange(len(DIED)) < 2, 1 - DIED, DIED),
    "other words": np.where(DIED, "mortuary", np.where(DAYS < 30, "home", "hospice")),
    "a copy in a quarter of the rows": np.where(DAYS < 15, DIED, np.nan),
    "zero for the living and a few of the dead": DIED * (DAYS // 6),
    "one word for the living and a few of the dead": np.array(["none", *["heart", "lung"] * 5])[
        DIED * (DAYS // 6)
    ],
    "other codes": np.where(DIED, 4, np.where(DAYS < 30, 1, 6)),
}


@pytest.mark.parametrize("values", LEAKS.values(), ids=LEAKS)
def test_a_column_that_gives_the_class_away_is_refused_and_inspect_says_so(values):
    table = with_column(values)
    with pytest.raises(uf.InputError, match=r'^"extra".*exclude=') as refusal:
        linear().fit(table, "died")
    assert "extra" in linear(allow=[allow_word(refusal)]).fit(table, "died").variables_
    inspection = uf.inspect(table)
    assert f"A fit would refuse: {refusal.value}" in inspection.notes
    assert "--exclude extra" in inspection.command


def test_the_advice_on_a_leak_gives_the_model_of_the_sound_table(run, tmp_path):
    with_column(LEAKS["filled for the dead"]).write_csv(tmp_path / "t.csv")
    fit = ["fit", tmp_path / "t.csv", "--target", "died", "--model", "linear", "--out", tmp_path / "m"]
    status, _, err = run(*fit)
    assert (status, '--allow "extra"' in err, (tmp_path / "m").exists()) == (2, True, False)
    assert run(*fit, "--allow", "extra")[0] == run(*fit, "--exclude", "extra")[0] == 0
    sound = uf.Classifier("linear", random_state=0).fit(TABLE, "died")
    np.testing.assert_allclose(risks(uf.load(tmp_path / "m"), TABLE), risks(sound, TABLE))


def test_a_copy_of_a_quantity_or_of_a_survival_outcome_is_refused():
    with pytest.raises(uf.InputError, match='"extra" is the outcome on another scale'):
        linear(uf.Regressor).fit(with_column(-np.log(TABLE["sodium"].to_numpy())), "sodium")
    y = followed(np.log(TABLE["urea"].to_numpy()))
    for values in (y["time"] * 365, np.where(y["event"], y["time"], np.nan)):
        with pytest.raises(uf.InputError, match='"extra"'):
            linear(uf.Survival).fit(with_column(values), y)


SODIUM = TABLE["sodium"].to_numpy()
FEW = (np.arange(len(TABLE)) < 5) * 1


@pytest.mark.parametrize(
    ("kind", "y", "values"),
    [
        (uf.Classifier, FEW, np.where(FEW, "expired", "alive")),
        (uf.Classifier, DAYS % 3, DAYS % 3 == 2),
        (uf.Classifier, DAYS % 3, np.where(DAYS % 3, SODIUM, np.nan)),
        (uf.Regressor, DAYS % 7, DAYS % 7),
        (uf.Regressor, DAYS, np.where(DAYS > 21, "long", "short")),
        (uf.Regressor, SODIUM, SODIUM // 5),
    ],
    ids=["five events", "one class of three", "empty for one of three", "a score", "two bands", "bands"],
)
def test_a_recoding_of_any_kind_of_outcome_is_refused(kind, y, values):
    with pytest.raises(uf.InputError, match=r'^"extra"'):
        linear(kind).fit(with_column(values).select("age", "extra"), y)


def test_a_sign_that_only_the_ill_have_and_a_category_with_a_large_effect_are_sound():
    assert "extra" in linear().fit(with_column(DIED * (DAYS % 3)), "died").variables_
    y = 10 * DIED + np.random.default_rng(3).normal(size=len(DIED))
    assert "died" in linear(uf.Regressor).fit(TABLE, y).variables_


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [0, 1, 42])
def test_noise_from_a_usual_seed_separates_nothing(seed):
    y = np.random.default_rng(seed).random(len(TABLE)) < 0.35
    linear().fit(TABLE.select("ward", "age"), y)


def test_strong_signals_and_arrays_only_warn():
    noise = np.random.default_rng(2).normal(size=len(TABLE))
    for X, y, kind in (
        (with_column(noise + 20 * DIED), "died", uf.Classifier),
        (with_column(TABLE["sodium"].to_numpy() + noise / 30), "sodium", uf.Regressor),
        (np.column_stack([DIED, noise]), DIED, uf.Classifier),
    ):
        with pytest.warns(uf.DataWarning, match="follows almost exactly"):
            linear(kind).fit(X, y)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("PatientID", DAYS * 1000 + np.arange(300)),
        ("mrn", [f"H{number:06}" for number in range(300)]),
        ("line", np.argsort(np.argsort(DIED, kind="stable")) + 1),
    ],
)
def test_an_id_or_a_row_number_is_no_input(name, values):
    model = linear().fit(with_column(values, name), "died")
    np.testing.assert_array_equal(risks(model, TABLE), risks(linear().fit(TABLE, "died"), TABLE))


def test_allow_keeps_a_measurement_that_looks_like_a_row_number():
    table = with_column(np.arange(300), "dose")
    with pytest.warns(uf.DataWarning, match=r'allow=\["dose"\]'):
        linear().fit(table, "died")
    assert "dose" in linear(allow="dose").fit(table, "died").variables_


@pytest.mark.parametrize("codes", [[999], [-9], [-1], [9999999], [888, 999], [32767]], ids=str)
def test_a_code_for_missing_is_refused_and_the_advice_makes_it_a_gap(codes, run, tmp_path):
    urea = TABLE["urea"].to_numpy().copy()
    gappy = with_column(np.where(DAYS < 8, np.nan, urea), "urea")
    with_column(np.where(DAYS < 8, np.resize(codes, 300), urea), "urea").write_csv(tmp_path / "t.csv")
    with pytest.raises(uf.InputError, match='"urea"') as refusal:
        linear().fit(uf.read_table(tmp_path / "t.csv"), "died")
    missing = json.loads(re.search(r"missing=({.*})", str(refusal.value))[1])
    assert missing == {"urea": codes}
    model = linear().fit(uf.read_table(tmp_path / "t.csv", missing=missing), "died")
    np.testing.assert_array_equal(risks(model, gappy), risks(linear().fit(gappy, "died"), gappy))
    fit = ["fit", tmp_path / "t.csv", "--target", "died", "--model", "linear", "--out", tmp_path / "m"]
    assert run(*fit, "--missing", re.search(r'--missing "(.*?)"', run(*fit)[2])[1])[0] == 0


@pytest.mark.parametrize(
    "values",
    [np.where(DAYS < 30, 0, DAYS + 500), DAYS % 3 - 1, np.minimum(DAYS + 60, 99), np.exp(DAYS / 6).round()],
    ids=["a dose or none", "a scale from -1", "top-coded", "a long tail"],
)
def test_ordinary_spikes_are_no_codes(values):
    assert "extra" in linear().fit(with_column(values), "died").variables_


def early_ends(n=400, seed=0, tells=True):
    """Noise every 2 hours. If that `tells`, those who die often leave within two days."""
    rng = np.random.default_rng(seed)
    died = rng.random(n) < 0.3
    left = np.where(
        died if tells else rng.random(n) < 0.3, 4 + rng.exponential(30, n), 45 + rng.exponential(90, n)
    )
    who, hour = np.arange(n).repeat(31), np.tile(np.arange(0, 61, 2), n)
    events = pl.DataFrame({"id": who, "hour": hour, "test": "pulse", "result": rng.normal(80, 9, len(who))})
    return events.filter(hour <= left[who]), pl.DataFrame({"id": np.arange(n), "died": died, "left": left})


def test_stays_that_end_within_the_window_are_refused_and_at_risk_leaves_noise():
    events, labels = early_ends(900)
    with pytest.raises(uf.InputError, match='end="48" and at_risk=') as refusal:
        linear(window=48).fit(cohort := uf.read_events(events, **LONG, labels=labels), "died")
    assert linear(window=48, allow=allow_word(refusal)).fit(cohort, "died").score(cohort, "died") > 0.8
    at_risk = uf.read_events(events, **LONG, labels=labels, end="48", at_risk="left")
    assert uf.cross_validate(linear(), at_risk, "died", cv=3)["auroc"] < 0.6


def test_early_ends_that_tell_nothing_are_no_leak():
    events, labels = early_ends(tells=False)
    assert linear(window=48).fit(uf.read_events(events, **LONG, labels=labels), "died").variables_ == [
        "pulse"
    ]


@pytest.mark.parametrize("roles", [{}, {"variable": "result", "value": "test"}], ids=["as wide", "swapped"])
def test_long_form_that_is_read_wrongly_is_refused(roles, tables):
    cohort = uf.read_events(tables.events, id="id", time="hour", **roles, labels=tables.labels)
    with pytest.raises(uf.InputError, match='variable="test" and value="result"'):
        linear(window=24).fit(cohort, "sick")


def noise_in(shape, rng):
    """Inputs that are independent of 160 patients' outcomes, exported in a shape that leaks them."""
    died = rng.random(160) < 0.4
    table = pl.DataFrame(rng.normal(size=(160, 5)).round(5)).with_columns(died=died)
    again = np.arange(160).repeat(4)
    visits = table[again].with_columns(column_0=rng.normal(size=640))
    return {
        "days to death": lambda: table.with_columns(days=np.where(died, rng.integers(1, 99, 160), np.nan)),
        "a recoding": lambda: table.with_columns(
            went=np.where(died, "morgue", rng.choice(["home", "care"], 160))
        ),
        "a sorted file": lambda: table.sort("died").with_row_index("n", int(rng.integers(5000))),
        "copies": lambda: table[rng.permutation(again)],
        "a named id": lambda: visits.with_columns(patient_id=rng.permutation(160)[again]),
        "an unnamed id": lambda: visits.with_columns(chart=pl.Series(again).cast(str) + "K"),
        "no id": lambda: visits,
    }[shape]()


@pytest.mark.parametrize(
    "shape",
    ["days to death", "a recoding", "a sorted file", "copies", "a named id", "an unnamed id", "no id"],
)
@settings(max_examples=2)
@given(seed=st.integers(0, 10_000))
def test_noise_in_a_leaking_shape_is_refused_or_scores_as_noise(shape, seed):
    model = uf.Classifier(uf.models.Boosting(n_folds=2), random_state=0)
    try:
        rows = uf.cross_validate(
            model, noise_in(shape, np.random.default_rng(seed)), "died", cv=2
        ).predictions
    except uf.InputError as refusal:
        assert "allow=" in str(refusal)  # noqa: PT017
    else:
        assert roc_auc_score(rows["observed"], rows["p_True"]) < 0.66


@settings(max_examples=5)
@given(seed=st.integers(0, 10_000))
def test_noise_with_early_ends_is_refused_whatever_the_seed(seed):
    events, labels = early_ends(150, seed)
    with pytest.raises(uf.InputError, match="at_risk="):
        linear(window=48).fit(uf.read_events(events, **LONG, labels=labels), "died")


def test_copies_are_kept_from_training_by_any_splitter_and_rows_alike_by_chance_are_no_group():
    table = noise_in("copies", np.random.default_rng(0))
    assert (
        uf.cross_validate(uf.Classifier("forest", random_state=0), table, "died", cv=KFold(2))["auroc"] < 0.66
    )
    assert uf.inspect(table).n_groups == 160
    assert uf.inspect(TABLE.select("ward", "age", "died")).n_groups == len(TABLE)


@pytest.mark.parametrize("name", ["hosp_no", "Chart No.", "patient_ref", "donor_id", "SSN"])
def test_an_id_that_repeats_is_the_group_as_a_column_or_as_a_pandas_index(name):
    table = with_column(np.arange(300) // 3 * 37, name).to_pandas()
    for X in (table, table.set_index(name)):
        folds = uf.cross_validate(linear(), X, "died", cv=2).predictions["fold"].to_numpy()
        assert (np.ptp(folds.reshape(-1, 3), axis=1) == 0).all()


@pytest.mark.parametrize("label", [np.arange(640), np.char.add("line ", np.arange(640).astype(str))])
def test_copies_that_differ_only_in_a_row_number_or_label_are_one_group(label):
    assert uf.inspect(with_column(label, "X", noise_in("copies", np.random.default_rng(0)))).n_groups == 160


def test_groups_can_be_subgroups_and_are_needed_to_leave_one_out():
    table = with_column(np.array(["a", "b", "c"])[DAYS % 3], "centre")
    result = uf.cross_validate(linear(), table, "died", cv=LeaveOneGroupOut(), groups="centre", by="centre")
    assert {name: each.n_samples for name, each in result.subgroups.items()} == dict(
        table["centre"].value_counts().rows()
    )
    with pytest.raises(uf.InputError, match="groups="):
        uf.cross_validate(linear(), TABLE, "died", cv=LeaveOneGroupOut())


@settings(max_examples=6)
@given(n_holders=st.lists(st.integers(1, 8), min_size=4, max_size=4), own_groups=st.booleans())
def test_a_model_file_holds_no_level_code_word_or_unit_of_fewer_than_5_groups(
    n_holders, own_groups, tmp_path_factory
):
    """Each patient has two stays, and each stay repeats the text, so only groups can tell what is rare."""
    tables, patient = planted(60), np.arange(60) // 2
    level, code, word, unit = (np.flatnonzero(patient < n) for n in n_holders)

    def rows(stays, test, result, unit="g"):
        ids = stays.repeat(3)
        return pl.DataFrame(
            {"id": ids, "hour": np.arange(len(ids)) / 3, "test": test, "result": result, "in": unit}
        )

    usual = tables.events.cast({"result": str}).with_columns(pl.lit("g").alias("in"))
    extra = [
        rows(code, "secret-code", "1"),
        rows(word, "urea", "secret-word"),
        rows(unit, "pulse", "9", "secret-unit"),
    ]
    static = tables.static.with_columns(ward=np.where(np.isin(np.arange(60), level), "secret-level", "east"))
    labels = tables.labels.with_columns(family=patient)
    keywords = {"static": static, "labels": labels, "unit": "in"} | (
        {} if own_groups else {"group": "family"}
    )
    cohort = tables.read(pl.concat([usual, *extra]), **keywords)
    path = tmp_path_factory.mktemp("model") / "m"
    model = linear(window=24).fit(cohort, "sick", groups=patient if own_groups else None)
    model.save(path)
    manifest = zipfile.ZipFile(path).read("manifest.json").decode()
    stored = [f"secret-{what}" in manifest for what in ("level", "code", "word", "unit")]
    assert stored == [n >= 5 for n in n_holders]
    later = uf.read_events(pl.concat([usual, *extra]), static=static, labels=labels, like=uf.load(path))
    np.testing.assert_array_equal(risks(model, later), risks(model, cohort))


def test_many_rare_levels_are_one_level_which_later_ones_join():
    notes = np.where(DAYS < 15, np.char.add("note ", np.arange(300).astype(str)), "none")
    table = with_column(notes).with_columns(died=pl.Series(np.where(DAYS < 12, 1, DIED)))
    model = linear().fit(table, "died")
    rows = uf.predict(model, with_column(["note 999", "none"], table=TABLE[[0, 0]]))
    assert rows["p_1"][0] > rows["p_1"][1] + 0.2
    assert rows["check"].count() == 0


@pytest.mark.parametrize(
    "pair",
    [
        "positive negative",
        "Dead Alive",
        "1:DECEASED 0:LIVING",
        "ckd notckd",
        "non-survivor survivor",
        "Y N",
        "T F",
        "tested_positive tested_negative",
        "Presence Absence",
        "+ -",
    ],
)
def test_the_positive_class_is_known_by_its_name_even_where_it_is_the_commoner(pair):
    positive, negative = pair.split()
    assert linear().fit(TABLE.drop("died"), np.where(DIED, negative, positive)).pos_label_ == positive


def test_classes_that_are_typed_in_two_cases_are_one():
    clean = np.array(["mild", "moderate", "severe"])[DAYS % 3]
    typed = np.where(DAYS < 9, np.char.title(clean), clean)
    np.testing.assert_array_equal(*(linear().fit(TABLE, y).predict_proba(TABLE) for y in (clean, typed)))


def test_a_spreadsheets_dates_are_no_input():
    assert (
        "Date of discharge"
        not in linear().fit(with_column(45_000 + DAYS, "Date of discharge"), "died").variables_
    )


def test_the_rows_of_each_of_many_files_are_one_group(tmp_path):
    for number, part in enumerate(TABLE.iter_slices(25)):
        part.write_csv(tmp_path / f"{number}.csv")
    assert uf.inspect(tmp_path).n_groups == 12
