"""The report and the plots: their content, and the page in a real browser."""

import base64
import io
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from sklearn import metrics
from sklearn.calibration import calibration_curve

import unfilled as uf
from helpers import followed, gappy_table, quick
from unfilled.analysis.evaluation.result import shortlist
from unfilled.metrics import curves
from unfilled.metrics.incidence import FollowUp
from unfilled.report import style

SCRIPT, FORMULA = "<script>alert(1)</script>", "$x^$"
NAMES = {"a": SCRIPT, "b": FORMULA, "c": "_a_very_long_name" * 8}
pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")


def hostile(n, seed, n_more=0):
    frame, y = gappy_table(n, seed)
    more = pl.DataFrame(
        np.random.default_rng(seed).normal(size=(n, n_more)), [f"laboratory value {i}" for i in range(n_more)]
    )
    frame = (
        frame.rename(NAMES).hstack(more.get_columns()).with_columns(pl.col("colour").replace("red", "<b>$r$"))
    )
    return frame, y


@pytest.fixture(scope="module", params=["two classes", "three classes", "number", "survival"])
def evaluation(request):
    def outcome(y):
        classes = np.array([FORMULA, SCRIPT, "_c"])
        return {
            "two classes": classes[y],
            "three classes": classes[y + (np.arange(len(y)) % 4 == 3)],
            "number": y + np.random.default_rng(0).normal(size=len(y)),
            "survival": followed(y * 1.0),
        }[request.param]

    kind = {"number": uf.Regressor, "survival": uf.Survival}.get(request.param, uf.Classifier)
    (train, y), (test, y_test) = hostile(150, 0), hostile(120, 1)
    model, other = (kind("linear", random_state=0).fit(X, outcome(y)) for X in (train, train.drop(SCRIPT)))
    return uf.evaluate(model, test, outcome(y_test), by="colour", against=other)


@pytest.fixture(scope="module")
def browser():
    if (path := shutil.which("chromium")) is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as driver:
        yield (chromium := driver.chromium.launch(executable_path=path, args=["--disable-quic"]))
        chromium.close()


def texts_of(svg):
    return [
        "".join(node.itertext())
        for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    ]


def pictures_in(html):
    return [base64.b64decode(data) for data in re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)]


def test_the_page_runs_nothing_fetches_nothing_and_fits_any_screen(evaluation, browser, tmp_path):
    evaluation.to_html(path := tmp_path / "report.html")
    page, happened, requests = browser.new_page(), [], []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: happened.append(event))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    for width, medium in ((360, "screen"), (1280, "screen"), (680, "print")):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(media=medium)
        overflowing = (
            "[...document.querySelectorAll('html, .wide')].filter(e => e.scrollWidth > e.clientWidth)"
        )
        assert page.evaluate(f"{overflowing}.map(e => e.innerText.slice(0, 60))") == []
    assert (happened, [url for url in requests if not url.startswith("data:")]) == ([], [path.as_uri()])
    assert page.locator("script, b").count() == 0
    assert all(name in page.inner_text("main") for name in (SCRIPT, FORMULA, "<b>$r$"))
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 4
    assert min(widths) > 300
    assert {SCRIPT, FORMULA} <= set(texts_of(pictures_in(path.read_text("utf-8"))[-1]))
    sections = [
        "Cohort",
        "Performance",
        "Comparison",
        "Subgroups",
        "When the gaps change",
        "Importance",
        "Variables",
        "Model",
        "TRIPOD+AI",
    ]
    assert page.locator("h2").all_inner_texts() == sections


def test_the_page_has_the_results_numbers_and_a_notebook_its_text(evaluation):
    html = evaluation.to_html(importance=False)
    for result in (evaluation, *evaluation.subgroups.values()):
        assert f"{result[shortlist(result).headline[0]]:.3f}".replace("nan", "undefined") in html
    assert "<b>" not in evaluation._repr_html_()
    assert "&lt;b&gt;$r$" in evaluation._repr_html_()


def test_no_id_or_extreme_value_is_on_the_page_unless_asked(tables, tmp_path):
    named = {name: frame.with_columns(id=pl.format("MRN{}", "id")) for name, frame in vars(tables).items()}
    named["events"][0, "result"] = 98765.0
    cohort = uf.read_events(
        named["events"], id="id", time="hour", variable="test", value="result", labels=named["labels"]
    )
    result = uf.cross_validate(quick("linear", window=24), cohort, "sick", cv=2, threshold=0.3)
    html = result.to_html()
    assert not re.search(
        "MRN|98,?765", " ".join([re.sub('src="[^"]*"', "", html), *map(bytes.decode, pictures_in(html))])
    )
    assert "Out of fold, over 2 fits" in html
    assert "MRN119" in result.to_html(importance=False, rows=True)


def test_curves_equal_scikit_learns_and_the_definition():
    rng = np.random.default_rng(0)
    p = rng.random(300)
    y = rng.random(300) < p
    risks = curves.Risks(p, y * 1.0, ~y * 1.0)
    np.testing.assert_allclose(curves.roc(risks), metrics.roc_curve(y, p, drop_intermediate=False)[:2])
    np.testing.assert_allclose(
        curves.precision_recall(risks), np.array(metrics.precision_recall_curve(y, p)[1::-1])[:, -2::-1]
    )
    points = curves.calibration(p, y * 1.0, np.ones(300), np.arange(300), are_shares=True)
    np.testing.assert_allclose(points[1::-1], calibration_curve(y, p, n_bins=10, strategy="quantile"))
    follow_up = FollowUp.of(np.where(y, 1.0, 3.0), y)
    uncensored = curves.censored_calibration(p, follow_up, 2, np.ones(300), np.arange(300))
    np.testing.assert_allclose(uncensored, points)
    (_, false), (_, caught) = metrics.confusion_matrix(y, p >= 0.2)
    assert curves.net_benefit(risks, np.array([0.2])) == pytest.approx((caught - false / 4) / 300)


def plots(n_more):
    frame, y = hostile(60, 0, n_more)
    frame = frame.drop("colour")
    events = pl.concat(frame.with_columns(id=pl.int_range(60), t=t) for t in range(3))
    cohort = uf.read_events(events, id="id", time="t")
    summit, anynet = (
        quick(window=3, step=1, max_epochs=1).fit(cohort, y),
        quick("anynet", max_epochs=1).fit(frame, y),
    )
    full = int(frame.select(pl.all_horizontal(pl.all().is_not_null()).arg_true().first()).item())
    yield uf.explain(quick("linear", window=3).fit(cohort, y), cohort[full], n_permutations=1)
    yield uf.explain(anynet, frame[full], n_permutations=1)
    yield uf.explain(anynet, frame[:3], n_permutations=1)
    yield uf.explain(anynet, frame[full], method="influence")
    yield uf.explain(summit, cohort[full], method="rollout")
    yield uf.explain(summit, method="embeddings")
    yield uf.explain(uf.Clusterer(2, n_init=1, max_epochs=2, random_state=0).fit(frame), frame)


@pytest.mark.parametrize("n_more", [0, 297])
@pytest.mark.filterwarnings("error:constrained_layout")
def test_plots_keep_names_as_text_apart_and_inside_with_3_variables_or_300(n_more, tmp_path):
    for result in plots(n_more):
        style.save(figure := result.plot(), tmp_path / "plot.svg")
        assert n_more or all(
            any(name in text for text in texts_of((tmp_path / "plot.svg").read_bytes()))
            for name in (FORMULA, "<script>")
        )
        figure.savefig(io.BytesIO(), format="png")
        labels = [
            label
            for axes in figure.axes
            for label in axes.get_yticklabels()
            if re.search("[a-z]", label.get_text())
        ]
        labels += [text for axes in figure.axes for text in axes.texts if "laboratory" in text.get_text()]
        boxes = [label.get_window_extent() for label in labels]
        assert 3 * ("Embedding" not in type(result).__name__) <= len(boxes) <= 50
        assert all(
            box.count_overlaps(boxes) == 1 and box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes
        )
        assert "<script>" not in result._repr_html_()


def test_what_one_patient_has_is_not_shown_however_many_samples_are_theirs(tables):
    labels = tables.labels.join(pl.DataFrame({"at": range(1, 25)}), how="cross")
    cohort = tables.read(
        labels=labels, end="at", static=pl.DataFrame({"id": [3], "load": 48213, "rare": "Huntington"})
    )
    html = uf.evaluate(quick("linear").fit(cohort, "sick"), cohort[:240]).to_html(importance=False)
    assert not re.search("48,?213|Huntington", re.sub('src="[^"]*"', "", html))
    assert "load" in html


def test_no_calibration_is_drawn_at_a_horizon_that_nobody_reached():
    frame, y = gappy_table(200)
    model = uf.Survival("linear").fit(frame, followed(y * 1.0))
    html = uf.evaluate(model, frame[:100], followed(y[:100] - 2.0, longest=0.5), horizon=2.5).to_html(
        importance=False
    )
    assert "<strong>Calibration." not in html
