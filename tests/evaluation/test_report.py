import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from caveat.bundle import read_bundle
from caveat.bundle.manifest import Camera
from caveat.evaluation import assess
from caveat.evaluation.report.page import render
from caveat.lens import PhotoSize
from caveat.promises.checks import Check, Share
from tests import sites, texts, tiny
from tests.server.page.browser import chromium

TRAPS = {"row": "<script>x</script>", "column": r"$\frac$ & 猫", "box": '_"><img src=x>'}

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("src", "href"))]

    def handle_data(self, data):
        if data.strip() and self.tags:
            self.texts.setdefault(self.tags[-1], []).append(data)


def test_a_classifiers_report_has_every_plot_loads_nothing_and_keeps_names_as_text(bundles):
    bundle = read_bundle(bundles / "shapes")
    bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"labels": tuple(TRAPS.values())}))
    examples = sites.with_truths(tiny.examples("shapes", 60), TRAPS.get)
    examples = replace(examples, names=["<script>\x1b\udcff.png"] * 60)
    ood = {"_$a$<b>": sites.with_inputs(examples, np.invert)}
    html = render(assess(sites.predictor(bundle), examples, ood), "</title><script>")
    page = Page(html.encode().decode())

    assert not {"script", "b", "link"} & set(page.tags)
    assert all(link.startswith(("data:image/jpeg;", "#")) for link in page.links)
    assert page.texts["p"][1].startswith("The coverage promise holds")
    assert page.texts["h3"] == [
        "What can be accepted",
        "Coverage by class",
        "False alarms by class",
        "Missed by class",
        "Coverage at each confidence",
        "Width at each confidence",
        "Calibration curve",
        "Error against the share kept",
        "OOD p-values",
        "OOD ROC",
        "Vacuity against dissonance",
    ]
    assert page.tags.count("svg") == 7
    assert set(TRAPS.values()) <= set(page.texts["td"])
    assert '"_$a$<b>"' in page.texts["text"]
    assert r"<script>\x1b\udcff.png" in page.texts["td"]


def test_the_worst_case_comes_first(bundles):
    examples = tiny.examples("multi_regression", 30)
    truths = [(1, np.nan), *examples.truths[1:7], (12345, 5), *examples.truths[8:]]
    assessment = assess(sites.predictor(bundles / "multi_regression"), replace(examples, truths=truths))
    cells = Page(render(assessment, "data")).texts["td"]
    first = next(at for at, cell in enumerate(cells) if cell.startswith("example"))
    assert cells[first : first + 2] == ["example 7", "12,345 EUR"]


def test_a_depth_report_shows_the_worst_photo_beside_its_maps(bundles):
    examples = tiny.examples("depth", 3)
    examples.truths[1][:] *= 2
    examples.truths[1][:10] = 0
    page = Page(render(assess(sites.predictor(bundles / "depth"), examples), "data"))
    assert "Coverage by distance" in page.texts["h3"]
    assert page.texts["h3"][-3] == "example 1"
    assert page.texts["figcaption"][-5:-1] == ["photo", "true depth", "predicted depth", "error"]
    assert page.tags.count("img") == 3 * 5


def test_a_depth_reports_maps_are_for_the_lens_that_was_measured(bundles):
    bundle, examples = read_bundle(bundles / "depth"), tiny.examples("depth", 1)
    camera = Camera(field_of_view=60, reference=60, narrowest=30, widest=80)
    model = sites.predictor(replace(bundle, manifest=bundle.manifest.model_copy(update={"camera": camera})))
    examples = replace(examples, sizes=[PhotoSize((36, 48)).through(35)])
    assert "Field of view 35°." in render(assess(model, examples), "data")


def test_a_text_models_worst_cases_show_how_each_text_starts(tmp_path):
    texts.build(tmp_path / "messages")
    examples = texts.examples(10)
    examples.inputs[3]["text"], examples.truths[3] = "refund\n<b>" + " refund" * 100, "login"
    page = Page(render(assess(sites.predictor(tmp_path / "messages"), examples), "data"))
    cells = page.texts["td"]
    text, *_, verdict = cells[cells.index("example 3") + 1 :][:6]
    assert text.startswith("refund <b> refund") and len(text) == 301
    assert verdict.endswith(" (truncated)")
    assert "b" not in page.tags


def test_each_period_has_its_coverage_and_false_alarms(bundles, tab):
    examples = tiny.examples("regression", 60)
    examples = replace(examples, truths=[*examples.truths[:40], *[1e4] * 20])
    assessment = assess(sites.predictor(bundles / "regression"), examples)
    tab.set_content(
        render(replace(assessment, periods={"May": np.arange(40), "June": np.arange(40, 60)}), "data")
    )
    may, june = rows_of(tab, "Coverage by period")
    assert float(may[2].rstrip("%")) > 75 and june == ["June", "20", "0.0%"]
    assert [row[:2] for row in rows_of(tab, "False alarms by period")] == [["May", "40"], ["June", "20"]]


@pytest.fixture(scope="module")
def tab(program):
    with chromium(program("chromium")) as browser:
        yield browser.new_page()


def rows_of(tab, title):
    section = tab.locator("section", has=tab.get_by_role("heading", name=title))
    return [re.split(r"\s*[\t\n]\s*", row.strip()) for row in section.locator("tr").all_inner_texts()[1:]]


def test_each_status_has_its_own_colour_and_sign(bundles, tab):
    assessment = assess(sites.predictor(bundles / "classification"), tiny.examples("classification", 300))
    checks = {
        "low": Check(0.9, Share(0.5, 300, 300), 0.84),
        "middle": Check(0.9, Share(0.869, 790, 790), 0.85),
        "high": Check(0.9, Share(1, 3, 3), 0.3),
    }
    vars(assessment)["checks"] = replace(
        assessment.checks, labels=assessment.checks.labels | {"coverage": checks}
    )
    tab.set_content(render(assessment, "data"))
    assert rows_of(tab, "Coverage by class") == [
        ["low", "300", "50.0%", "broken"],
        ["middle", "790", "86.9%", "in doubt"],
        ["high", "3", "100.0%", "too few"],
    ]
    assert '"middle"' in tab.locator('.statement[data-status="in doubt"]').first.inner_text()
    looks = tab.locator(".status").evaluate_all(
        """all => all.map(one => [
            one.textContent, getComputedStyle(one).borderColor, getComputedStyle(one, "::before").content
        ])"""
    )
    assert [len(set(part)) for part in zip(*looks, strict=True)] == [4, 4, 4]
    assert "caveat calibrate" in tab.locator(".summary code").all_inner_texts()
    assert "`" not in tab.locator("body").inner_text()


def test_the_tables_count_what_the_served_model_answers(bundles, tab):
    model, examples = sites.predictor(bundles / "classification"), tiny.examples("classification", 400)
    tab.set_content(render(assess(model, examples, by="colour"), "data"))
    results = model.predict(examples.inputs, model.options(max_error=0.1))
    pairs = list(zip(results, examples.truths, strict=True))

    wrong = [result.prediction != truth for result, truth in pairs if result.verdict == "accept"]
    accepted = rows_of(tab, "What can be accepted")
    assert [row[0] for row in accepted] == ["1%", "2%", "5%", "10%"]
    assert accepted[0] == ["1%", "none", "-"]
    assert accepted[3][1:3] == [f"{len(wrong) / 400:.1%} ({len(wrong)})", f"{np.mean(wrong):.1%}"]

    flagged = [result.ood for result, truth in pairs if truth == "high"]
    assert ["high", str(len(flagged)), f"{np.mean(flagged):.1%}"] in rows_of(tab, "False alarms by class")

    blue = [pair for pair, row in zip(pairs, examples.inputs, strict=True) if row["colour"] == "blue"]
    covered = np.mean([truth in result.prediction_set for result, truth in blue])
    expected = ["blue *", str(len(blue)), f"{covered:.1%}", "holds"]
    assert expected in rows_of(tab, "Coverage by colour")


@pytest.mark.parametrize("name", ["regression", "classification"])
def test_no_label_of_a_plot_is_cut_or_meets_another_and_no_figure_has_an_exponent(bundles, tab, name):
    bundle, examples = read_bundle(bundles / name), tiny.examples(name, 100)
    if name == "regression":
        examples = sites.with_truths(examples, lambda price: 1e4 * price)
        targets = tuple(t.model_copy(update={"mean": 1e6, "scale": 1e5}) for t in bundle.manifest.targets)
        bundle = replace(bundle, manifest=bundle.manifest.model_copy(update={"targets": targets}))
    far = sites.with_inputs(examples, lambda row: row | {"x": 9})
    ood = dict.fromkeys(["a long name for a file of strange rows.csv", "W" * 30, "猫" * 30, "b"], far)
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.set_content(render(assess(sites.predictor(bundle), examples, ood), "data"))
    clashes = tab.locator("svg").evaluate_all(
        """plots => plots.flatMap(plot => {
            const frame = plot.getBoundingClientRect();
            const texts = [...plot.querySelectorAll("text")].map(t => [t.textContent, t.getBoundingClientRect()]);
            const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
            const cut = a => a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1;
            return texts.filter(([, a]) => cut(a) || texts.some(([, b]) => a !== b && meet(a, b))).map(t => t[0]);
        })"""
    )
    assert clashes == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    assert not re.findall(r"\S*\de\+\d+", tab.locator("body").inner_text())
