"""The error limit, costs and reasons, each beside what the same model says in this process."""

import re

import pytest
from playwright.sync_api import expect

import caveat
from tests import tiny
from tests.server.page.browser import choose, numbers, run_curl, sent_by, settle, type_in, upload


def slide(page, label, text):
    """From the right end, by keyboard, until the slider reads `text`."""
    slider = page.get_by_label(label)
    slider.press("End")
    while slider.get_attribute("aria-valuetext") != text:
        assert slider.input_value() != "0", f"there is no stop at {text}"
        slider.press("ArrowLeft")
    settle(page)


def enter_a_row_that_is(verdict, page, model, **options):
    rows = tiny.examples("regression", 300).inputs
    results = model.predict(rows, **options)
    row = next(row for row, result in zip(rows, results, strict=True) if result.verdict == verdict)
    for name, value in row.items():
        control = page.get_by_label(name, exact=True)
        enter = control.select_option if name in ("colour", "wet") else control.fill
        enter("" if value is None else str(value).lower())
    page.keyboard.press("Enter")
    settle(page)


def test_an_error_limit_decides_the_verdict_and_shows_the_share_accepted(page, bundles, tmp_path, program):
    program("curl")
    model = caveat.load(bundles / "classification")
    (body,) = sent_by(page, lambda: choose(page, "classification"))
    assert "max_error" not in body
    slide(page, "Error limit", "10%")
    enter_a_row_that_is("accept", page, model, max_error=0.1)
    expect(page.locator("#verdict")).to_contain_text("Trust it")
    expect(page.locator(".promise")).to_have_text("At most 10% of the accepted answers are wrong.")
    enter_a_row_that_is("ambiguous", page, model, max_error=0.1)
    expect(page.locator("#verdict")).to_contain_text("not sure enough for an error limit of 10%")

    answer = run_curl(page, tmp_path)
    assert (answer["max_error"], answer["results"][0]["verdict"]) == (0.1, "ambiguous")
    shown = numbers(page.locator(".gauge", has_text="accept_share").locator("b"))
    assert shown == [round(100 * answer["accept_share"], 1)]

    page.get_by_label("Error limit").press("Home")
    expect(page.get_by_label("Error limit")).to_have_accessible_description(re.compile("no less than"))
    settle(page)
    expect(page.locator("#error")).to_be_empty()


def test_a_numbers_tolerance_is_an_amount_or_a_percentage(page, bundles):
    choose(page, "regression")
    tolerance = "Wrong is a miss of more than"
    expect(page.get_by_label(tolerance)).to_be_hidden()
    slide(page, "Error limit", "20%")
    (*_, body) = sent_by(page, lambda: type_in(page, tolerance, "7,5 %"))
    assert (body["max_error"], body["tolerance"]) == (0.2, "7.5%")
    type_in(page, tolerance, "5")
    model = caveat.load(bundles / "regression")
    enter_a_row_that_is("accept", page, model, max_error=0.2, tolerance=5)
    expect(page.locator("#verdict")).to_contain_text("EUR, give or take 5 EUR")

    assert sent_by(page, lambda: type_in(page, tolerance, "ten%")) == []
    type_in(page, tolerance, "3")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"Error limit: .* no less than \d+%"))
    expect(page.get_by_label("Error limit")).to_have_attribute("aria-invalid", "true")
    (body,) = sent_by(page, lambda: page.get_by_label("Error limit").press("End"))
    assert not {"max_error", "tolerance"} & set(body)


def test_a_bundles_own_limit_is_where_the_controls_start_and_can_make_a_number_ambiguous(page):
    choose(page, "strict")
    expect(page.get_by_label("Error limit")).to_have_attribute("aria-valuetext", "4%")
    expect(page.get_by_label("Wrong is a miss")).to_have_value("0.5")
    expect(page.locator("#verdict")).to_contain_text("Ask a person: this row is familiar, but")
    expect(page.locator("#verdict")).to_contain_text("not sure enough that its price is within 0.5 EUR")
    # No request can take a bundle's limit away.
    page.get_by_label("Error limit").press("End")
    expect(page.get_by_label("Error limit")).to_have_attribute("aria-valuetext", "40%")


def test_limits_by_label_are_set_in_percent_and_their_shares_shown(page, bundles, tmp_path, program):
    program("curl")
    choose(page, "classification")
    slide(page, "Error limit", "10%")
    page.get_by_text("Limits by label", exact=True).click()
    (*_, body) = sent_by(page, lambda: type_in(page, "“high” missed", "7 %"))
    assert (body["max_error"], body["max_missed"]) == (0.1, {"high": 0.07})
    (*_, body) = sent_by(page, lambda: type_in(page, "“high” wrong", "20"))
    assert body["max_error"] == {"high": 0.2}
    expect(page.get_by_label("Error limit")).to_be_disabled()
    expect(page.locator(".promise")).to_contain_text(
        "At most 7% of the cases of “high” are accepted as another"
    )

    shares = run_curl(page, tmp_path)["label_shares"]
    assert shares.keys() == {"low", "middle", "high"}
    for label, own in shares.items():
        expected = [100 * own[name] for name in ("stopped", "missed", "to_person", "passed")]
        assert numbers(page.locator(".shares tr", has_text=label)) == pytest.approx(expected, abs=0.051)

    field = type_in(page, "“low” missed", "0.1")
    expect(field).to_have_accessible_description(re.compile(r'for "low" no less than \d[\d.]*%'))
    assert sent_by(page, lambda: type_in(page, "“low” missed", "150")) == []
    for name in ("“low” missed", "“high” missed", "“high” wrong"):
        type_in(page, name, "")
    expect(page.locator(".promise")).to_have_text("At most 10% of the accepted answers are wrong.")
    expect(page.locator("#answer")).to_contain_text("at most a 10% chance that the sample was so unusual")


def test_a_bundles_own_limits_by_label_are_filled_in_and_can_be_cleared(page):
    (body,) = sent_by(page, lambda: choose(page, "guarded"))
    assert (body["max_error"], body["max_missed"]) == ({"high": 0.2}, {"high": 0.1})
    expect(page.locator(".shares")).to_be_visible()
    type_in(page, "“high” missed", "")
    type_in(page, "“high” wrong", "")
    expect(page.locator(".promise")).to_contain_text("the set of labels holds the true one")


def test_a_photos_error_limit_takes_a_tolerance(page):
    choose(page, "depth")
    (*_, body) = sent_by(page, lambda: slide(page, "Error limit", "30%"))
    assert (body["max_error"], body["tolerance"]) == (0.3, "20%")
    expect(page.locator(".promise")).to_contain_text("miss by more than 20% on average")


def test_a_cost_moves_the_prediction_of_an_uploaded_image_and_of_its_command(
    page, bundles, tmp_path, program
):
    program("curl")
    image = tiny.image_file(tiny.examples("shapes", 1).inputs[0])
    (tmp_path / "shape.png").write_bytes(image)
    (plain,) = caveat.load(bundles / "shapes").predict([image])
    dear = min(plain.probabilities, key=plain.probabilities.get)
    choose(page, "shapes")
    upload(page, "shape.png", image)
    page.get_by_text("Costs", exact=True).click()
    type_in(page, f"Missing “{dear}”", "1000")
    expect(page.locator("#verdict")).to_contain_text(f"At these costs it says “{dear}”")
    answer = run_curl(page, tmp_path)
    assert (answer["costs"], answer["results"][0]["prediction"]) == ({dear: 1000}, dear)


@pytest.mark.parametrize(
    ("model", "why"),
    [("multi_regression", "is not for a model of several numbers"), ("released", "Run caveat calibrate")],
)
def test_a_model_that_cannot_limit_its_error_says_why(page, model, why):
    choose(page, model)
    expect(page.locator("#options")).to_contain_text(why)
    expect(page.locator("#options input")).to_have_count(2)
    expect(page.locator("#verdict")).not_to_be_empty()


def test_an_unfamiliar_rows_reasons_are_listed_and_marked_at_their_fields(page, bundles):
    row = tiny.ROW | {"y": 40, "colour": "(a new one)"}
    (result,) = caveat.load(bundles / "regression").predict([row])
    assert {reason.feature for reason in result.reasons} == {"y", "colour"}
    choose(page, "regression")
    page.get_by_label("colour").select_option(row["colour"])
    type_in(page, "y", "40")
    assert page.locator(".reasons li").all_inner_texts() == [
        f"{r.feature}: {r.message}" for r in result.reasons
    ]
    for reason in result.reasons:
        expect(page.get_by_label(reason.feature, exact=True)).to_have_accessible_description(reason.message)
    page.locator(".reasons").get_by_role("button", name="colour").click()
    expect(page.get_by_label("colour")).to_be_focused()

    page.get_by_role("button", name="Example").click()
    expect(page.locator(".reasons")).to_have_count(0)
    expect(page.locator("[data-mark]")).to_have_count(0)
