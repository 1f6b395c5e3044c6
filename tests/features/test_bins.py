"""Windows, the paper's summarization, scaling and tokens."""

import math
from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, rankdata

import unfilled as uf
from helpers import LONG, contents, quick
from unfilled.features import windows
from unfilled.features.scaling import METHODS, Scaling
from unfilled.features.sequences.bins import Bins
from unfilled.features.vocabulary import Vocabulary


def summarised(cohort, length, step, mode=True):
    """{(sample, bin, variable): value}, with the entry count as "#"."""
    cohort = cohort._data
    window = windows.Window.fit(cohort, length)
    vocabulary, _ = Vocabulary.fit(cohort, window)
    bins = Bins.fit(cohort, window, vocabulary, step)
    [seen] = vocabulary.observations(cohort, window)
    cells = bins.summarise(seen, vocabulary, mode=mode)
    result = {}
    samples = np.repeat(np.arange(len(cohort)), cells.lengths)
    for sample, number, index, value in zip(samples, cells.bin, cells.variable, cells.value, strict=True):
        levels = vocabulary.variables[index].levels if index < len(vocabulary) else ()
        result[sample, number, [*vocabulary.names, "#"][index]] = levels[int(value)] if levels else value
    return result


ROWS = st.lists(
    st.tuples(st.integers(0, 2), st.integers(-5, 40), st.sampled_from("xyc"), st.integers(0, 3)),
    min_size=1,
    max_size=40,
    unique_by=lambda row: row[:3],
)


@given(ROWS, st.integers(1, 30), st.integers(1, 12), st.sampled_from(["start", "end", "both"]), st.booleans())
def test_summarization_equals_a_loop_in_exact_arithmetic(rows, length, step, anchors, mode):
    """Times are tenths, which floats cannot hold, so many fall on an edge."""
    start, end = (3 if anchors != "end" else None), (31 if anchors != "start" else None)
    n_bins, subjects = max(length // step, 1), sorted({row[0] for row in rows})
    values, times = defaultdict(list), defaultdict(set)
    for subject, time, name, value in sorted(rows):
        away = time - start if end is None else end - time
        if 0 <= away <= length and (start is None or time >= start):
            number = min(math.floor(Fraction(away, step)), n_bins - 1)
            slot = subjects.index(subject), number if end is None else n_bins - 1 - number
            values[*slot, name].append(value)
            times[slot].add(time)
    expected = {(*slot, "#"): len(times[slot]) for slot in np.ndindex(len(subjects), n_bins)}
    for key, found in values.items():
        level = max(reversed(found), key=Counter(found).get) if mode else found[-1]
        expected[key] = f"level {level}" if key[2] == "c" else pytest.approx(np.mean(found))
    frame = pl.DataFrame(
        [(s, t / 10, name, f"level {v}" if name == "c" else str(v)) for s, t, name, v in rows],
        schema=list(LONG.values()),
        orient="row",
    )
    cohort = uf.read_events(frame, **LONG, start=start and start / 10, end=end and end / 10)
    assert summarised(cohort, length / 10, step / 10, mode) == expected


@pytest.mark.parametrize("end", [None, 4])
def test_static_values_fall_in_bin_0_and_are_no_entries(end):
    events = pl.DataFrame({"id": [1, 1], "t": [3.0, None], "x": [5.0, None], "height": [None, 170.0]})
    cohort = uf.read_events(
        events, id="id", time="t", start=0, end=end, static=pl.DataFrame({"id": [1], "age": [60]})
    )
    assert summarised(cohort, 4, 2) == {
        (0, 0, "age"): 60,
        (0, 0, "height"): 170,
        (0, 0, "#"): 0,
        (0, 1, "x"): 5,
        (0, 1, "#"): 1,
    }


def test_chunks_change_nothing(cohort, fitted, monkeypatch):
    whole = contents(cohort), fitted.predict_proba(cohort)
    monkeypatch.setattr(windows, "CHUNK", 50)
    assert contents(cohort) == whole[0]
    np.testing.assert_array_equal(fitted.predict_proba(cohort), whole[1])


def test_tokens_name_each_level_or_scale_one_row_by_its_code(cohort):
    wards = [row[3] for row in contents(cohort) if row[2] == "ward"]
    codes = np.unique(wards, return_inverse=True)[1]
    for embedding, rows, values in (("level", codes, np.ones(len(codes))), ("code", 0 * codes, codes + 1)):
        model = quick(uf.models.Summit(d_model=8, category_embedding=embedding), window=24, max_epochs=1)
        tokenizer = model.fit(cohort, "sick")._trained.fitted.preparation
        tokens, (first, last) = tokenizer.transform(cohort._data), tokenizer.first_rows[-3:-1]
        is_ward = (tokens.row >= first) & (tokens.row < last)
        np.testing.assert_array_equal(tokens.row[is_ward] - first, rows)
        np.testing.assert_array_equal(tokens.value[is_ward], values)


def test_hiding_drops_its_share_of_cells_but_no_entry_count(cohort, fitted):
    tokens, samples = fitted._trained.fitted.preparation.transform(cohort._data), np.arange(len(cohort))
    whole, part = (tokens.batch(samples, hide, np.random.default_rng(0))["row"] for hide in (0, 0.3))
    assert (part == tokens.count_row).sum() == 4 * len(cohort)
    assert (part != tokens.count_row).sum() / (whole != tokens.count_row).sum() == pytest.approx(
        0.7, abs=0.03
    )


def scaler(values, method):
    scaling = Scaling.fit([(0, np.array(values, float))], np.array([True]), method)
    return lambda x: scaling.transform(np.zeros(len(x), int), np.array(x, float))


def test_quantile_scaling_gives_normal_scores():
    values = np.random.default_rng(0).lognormal(size=5000)
    expected = norm.ppf((rankdata(values) - 0.5) / 5000)
    central = np.abs(expected) < 2.5
    np.testing.assert_allclose(scaler(values, "quantile")(values)[central], expected[central], atol=0.05)


def test_z_scores_are_not_moved_by_far_outliers():
    values = np.random.default_rng(0).normal(7.4, 0.1, 500)
    scaled = scaler([*values, 735, 1e30, -17.8], "zscore")([7.2, 7.4, 7.5])
    np.testing.assert_allclose(scaled, (np.array([7.2, 7.4, 7.5]) - values.mean()) / values.std(), atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@given(
    st.lists(
        st.floats(-(2.0**100), 2.0**100, width=32) | st.sampled_from([0.0, 1.0]), min_size=1, max_size=60
    )
)
def test_scaling_is_bounded_keeps_order_and_never_sends_a_lone_value_to_0(method, values):
    scaled = scaler(values, method)(sorted(values))
    assert np.abs(scaled).max() <= 7
    assert (np.diff(scaled) >= 0).all()
    assert scaled[0] < scaled[-1] if len(set(values)) > 1 else scaled[0] == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_rare_flag_stays_apart_from_the_common_value(method):
    common, rare = scaler([0] * 5000 + [1], method)([0, 1])
    assert rare - common >= 1


def test_a_lone_value_survives_rounding_and_a_few_strays():
    events = pl.DataFrame({"id": np.arange(9).repeat(np.arange(1, 10)), "t": 0, "x": 0.1})
    assert {
        v for key, v in summarised(uf.read_events(events, id="id", time="t"), 1, 1).items() if key[2] == "x"
    } == {0.1}
    assert scaler([1] * 300 + [0] * 3, "zscore")([1]) == 1
