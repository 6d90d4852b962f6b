"""The review page in real Chromium, against a real server and its record."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from caveat.record import review
from caveat.record.database import open_record
from tests import tiny
from tests.proxy import nginx
from tests.record.made import fill
from tests.server.harness import request_for, running
from tests.server.page.browser import MARKUP, choose, drop, give_key, settle, write_changed
from tests.server.page.reviewing import in_sight, look_until, press, rows


def test_an_audited_answer_is_labelled_blind_with_one_key_and_can_be_undone(enter, audited):
    first, second = audited.ask("classification", rows(2), references=["order 1", "order 2"])
    page = enter()
    expect(page.locator("#models [aria-current]")).to_have_text("classification 2 waiting")
    expect(page.locator("#item")).to_contain_text("Reference order 2")
    assert page.locator(".row dd").all_inner_texts() == [str(v).lower() for v in rows(2)[1].values()]
    assert page.locator(".choices").inner_text().split() == ["1", "low", "2", "middle", "3", "high"]
    assert page.locator(".member, .track").count() == 0

    page.get_by_label("Your name").fill("Ann")
    press(page, "Enter", "3")
    expect(page.locator("#last")).to_contain_text(f"Saved “high”. The model said “{first['prediction']}”")
    assert in_sight(page) == second["id"]
    press(page, "ArrowLeft")
    assert (in_sight(page), audited.read(first)["truth"]) == (first["id"], None)
    press(page, "1", "?")
    history = audited.read(first)["history"]
    assert [(past["truth"], past["state"]) for past in history] == [("high", "withdrawn"), ("low", "current")]
    assert history[1]["reviewer"] == "admin"
    assert audited.read(second)["foreign"]
    expect(page.get_by_role("heading", name="Nothing waits")).to_be_visible()
    press(page, "2", "ArrowRight", "ArrowLeft", "ArrowLeft")
    assert in_sight(page) == first["id"]
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()
    expect(page.locator("#queues")).to_contain_text("Audit 2")


def test_an_unfamiliar_row_shows_its_reasons_and_likely_labels_and_stays_text(enter, plain, audited):
    audited.ask("marked", rows(1))
    (result,) = plain.ask("marked", [tiny.ROW | {"y": 40, "colour": MARKUP}], references=[MARKUP])
    page = enter("model=marked")
    page.get_by_role("link", name="Unfamiliar 1").click()
    expect(page.locator(".why")).to_contain_text("Unfamiliar")
    reasons = [(reason["feature"], reason["message"]) for reason in result["reasons"]]
    shown = [each.inner_text().split("\n") for each in page.locator(".row [data-mark]").all()]
    assert len(shown) == 2 and [(lines[0], lines[-1]) for lines in shown] == reasons
    assert MARKUP in page.locator(".row dd").all_inner_texts()
    assert set(page.locator(".member .label").all_inner_texts()) == set(result["prediction_set"])
    widths = page.locator(".choices .fill").evaluate_all("all => all.map(bar => parseFloat(bar.style.width))")
    likely = [
        p for label, p in result["probabilities"].items() if p >= 0.01 or label in result["prediction_set"]
    ]
    assert widths == pytest.approx([100 * share for share in likely], abs=0.01)
    settle(page)
    press(page, "1")
    expect(page.locator("#last")).to_contain_text(f"Saved “{MARKUP}low”")
    assert page.locator("main img").count() == 0


@pytest.mark.parametrize(
    ("model", "keys", "truth"), [("digits", "1", "1"), ("sizes", "c", "2"), ("sizes", ["1", "Enter"], "1")]
)
def test_a_digit_never_stands_for_another_number(enter, audited, model, keys, truth):
    (result,) = audited.ask(model, rows(1))
    press(enter(), *keys)
    assert [past["truth"] for past in audited.read(result)["history"]] == [truth]


def test_one_of_150_labels_is_found_by_typing_or_among_the_likeliest(enter, audited, plain):
    (blind,) = audited.ask("intents", rows(1))
    (doubted,) = plain.ask("intents", [tiny.ROW | {"y": 40}])
    page = enter()
    assert page.locator(".choices .label").all_inner_texts() == tiny.MANY_LABELS
    press(page, "Enter", *"nothing?", "Enter", "ArrowLeft", "ArrowRight")
    expect(page.get_by_text("No label matches")).to_be_visible()
    page.get_by_label("Find a label").fill("")
    press(page, *"CAFE can", "Enter")
    assert [past["truth"] for past in audited.read(blind)["history"]] == ["cancel_café"]

    likeliest = sorted(tiny.MANY_LABELS, key=lambda label: -doubted["probabilities"][label])
    press(page, "2", "Enter")
    assert audited.read(doubted)["truth"] == likeliest[1]
    press(page, "ArrowLeft", *"find_4", "Enter")
    assert audited.read(doubted)["truth"] == "find_4"
    press(page, "ArrowLeft", "ArrowDown", "ArrowDown", "ArrowDown", "Enter")
    assert audited.read(doubted)["truth"] == likeliest[2]


def test_a_german_types_numbers_for_one_target_and_for_several(enter, audited, plain, browser):
    (blind,) = audited.ask("regression", rows(1))
    (doubted,) = plain.ask("multi_regression", [tiny.ROW | {"y": 40}])
    page = enter("model=regression", browser.new_page(locale="de-DE"))
    price = page.get_by_label("price (EUR)")
    expect(price).to_have_accessible_description("")
    press(page, "Enter", *"1oo", "Enter")
    expect(price).to_have_accessible_description("“1oo” is not a number")
    price.fill("1e39")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("Not saved. truth: must be a finite number")
    price.clear()
    press(page, *"-12,5", "ArrowLeft", "Enter")
    assert [past["truth"] for past in audited.read(blind)["history"]] == [-12.5]
    expect(page.locator("#last")).to_contain_text("Saved -12,5 EUR")

    page.get_by_role("link", name="multi_regression").click()
    expect(page.locator(".field .hint").last).to_contain_text("The model said")
    settle(page)
    press(page, "Enter", "0", "Enter")
    assert audited.read(doubted)["truth"] == {"price": None, "weight": 0}


def test_a_text_is_shown_as_it_was_written_and_said_to_be_cut(enter, plain):
    text = f"volcano  comet\n{MARKUP} " + "violin " * 20 + "x" * 500
    (result,) = plain.ask("messages", [{"text": text}])
    page = enter()
    page.set_viewport_size({"width": 340, "height": 640})
    assert page.locator(".text").inner_text() == text
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    expect(page.locator("#item")).to_contain_text("read only the start")
    press(page, "3")
    assert plain.read(result)["truth"] == "login"


def test_an_input_that_was_not_kept_is_labelled_by_its_reference(enter, audited):
    with open_record(str(audited.record)) as record:
        (id,) = fill(
            record,
            model="shapes",
            audit=True,
            input=None,
            reference="parcel 7",
            result='{"prediction": "box", "verdict": "accept"}',
        )
    page = enter()
    expect(page.locator("#item")).to_contain_text("not kept this input. Look it up by its reference")
    press(page, "2")
    assert audited.read({"id": id})["truth"] == "column"


def test_a_photo_takes_its_depth_map(enter, audited):
    examples = tiny.examples("depth", 1)
    (result,) = audited.ask("depth", examples.inputs)
    page = enter()
    expect(page.get_by_alt_text("The image to review")).to_have_js_property("naturalWidth", 48)
    drop(page, "photo.png", tiny.image_file(examples.inputs[0]))
    expect(page.get_by_role("alert")).to_contain_text("not a 16-bit or float depth map")
    settle(page)
    drop(page, "map.png", tiny.image_file(np.full((36, 48), 2500, np.uint16)))
    expect(page.locator("#last")).to_contain_text("Saved a depth map of 48 × 36")
    assert audited.read(result)["truth"]["mean"] == 2.5


def test_two_reviewers_never_hold_one_item_and_a_skipped_one_goes_to_the_other(
    enter, audited, plain, browser
):
    one, two, three = (result["id"] for result in audited.ask("classification", rows(3)))
    ann, bob = enter(), enter("", browser.new_page(), url=plain.url)
    assert (in_sight(ann), in_sight(bob)) == (one, two)
    press(ann, "ArrowRight")
    press(bob, "1")
    assert (in_sight(ann), in_sight(bob)) == (three, one)
    press(ann, "ArrowLeft")
    expect(ann.locator("#notice")).to_contain_text("someone else has the item now")
    press(ann, "ArrowRight")
    expect(ann.locator("#empty")).to_contain_text("Held by others or skipped: 2")
    ann.get_by_role("button", name="Show the skipped again").click()
    settle(ann)
    press(ann, "1")

    bob.goto("about:blank")  # A page that is left gives its item back.
    look_until(ann, ann.locator("#work"))
    assert in_sight(ann) == one


def test_new_labels_of_a_replaced_model_reach_an_open_page(enter, audited, bundles):
    (result,) = audited.ask("changing", rows(1))
    page = enter()
    write_changed(bundles / "classification", audited.served / "changing", labels=("cold", "mild", "hot"))
    look_until(page, page.get_by_role("button", name="mild"))
    press(page, "2")
    assert audited.read(result)["truth"] == "mild"


def test_a_reviewer_who_comes_too_late_is_told_and_overwrites_nothing(enter, audited):
    one, two, three = audited.ask("classification", rows(3))
    page = enter()
    labels = [{"id": one["id"], "truth": "high"}]
    audited.client.post("/feedback", json={"model": "classification", "labels": labels})
    press(page, "1")
    expect(page.locator("#notice")).to_contain_text("Your answer was not saved")
    assert (audited.read(one)["truth"], in_sight(page)) == ("high", two["id"])

    with open_record(str(audited.record)) as record:
        with record.changing() as connection:
            connection.execute(review.leases.update().values(until=0))
        assert review.lease(record, "classification", "another", 1, 60) == [two["id"]]
    look_until(page, page.get_by_text("Someone else has taken over"))
    expect(page.locator("#item code")).to_have_text(three["id"])


def test_a_lost_request_is_tried_again_and_a_held_key_answers_once(enter, audited):
    one, two, _ = audited.ask("classification", rows(3))
    page = enter()
    page.route("**/review/label", lambda route: route.abort(), times=2)
    press(page, "2")
    expect(page.get_by_role("alert")).to_contain_text("may not have been saved. The service did not answer")
    page.get_by_role("button", name="Try again").click()
    settle(page)
    assert audited.read(one)["truth"] == "middle"
    for _ in range(3):
        page.keyboard.down("3")
        settle(page)
    page.keyboard.up("3")
    assert audited.read(two)["truth"] == "high"
    expect(page.locator("#queues")).to_contain_text("All 1")


def test_a_phone_behind_a_prefix_reviews_an_image_and_none_of_its_trials(visit, audited, browser):
    audited.ask("shapes", tiny.examples("shapes", 1).inputs, references=["parcel 1"])
    with nginx(audited.url, prefix="/ml/caveat") as prefixed:
        page = visit(f"{prefixed}/#model=shapes", browser.new_page(has_touch=True, is_mobile=True))
        page.set_viewport_size({"width": 340, "height": 640})
        give_key(page)
        choose(page, "intents")
        page.get_by_label("Confidence").press("Home")
        settle(page)
        waiting = audited.client.get("/review/waiting").json()["models"]
        assert (waiting["shapes"]["audit"], waiting["intents"]["audit"]) == (1, 0)
        page.get_by_role("link", name="Review").tap()
        give_key(page)
        assert page.url == f"{prefixed}/review"
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
        page.goto(f"{prefixed}/review/#model=shapes")
        give_key(page)
        expect(page.locator("#item")).to_contain_text("Reference parcel 1")
        for part in (page.locator(".photo"), page.locator(".choices"), page.locator("#actions")):
            expect(part).to_be_in_viewport(ratio=0.99)
        page.get_by_role("button", name="box").tap()
        expect(page.locator("#last")).to_contain_text("Saved “box”")
        settle(page)


def test_another_sites_page_stores_no_truth_in_a_service_with_no_key(browser, bundles, tmp_path, url):
    with running(bundles / "classification", record=str(tmp_path)) as own, browser.new_page() as page:
        (result,) = own.post(request_for("classification")).json()["results"]
        body = json.dumps({"labels": [{"id": result["id"], "truth": "low"}]})
        for site, truth in [(url, None), (own.url.rstrip("/"), "low")]:
            page.goto(f"{site}/health/live")
            page.evaluate(
                "([to, body]) => fetch(to, { method: 'POST', mode: 'no-cors', body }).then(() => {})",
                [f"{own.url.rstrip('/')}/feedback", body],
            )
            assert own.client.get(f"/answers/{result['id']}").json()["truth"] == truth


def test_without_a_record_the_page_says_how_to_get_one(page, url):
    expect(page.get_by_role("link", name="Review")).to_be_hidden()
    page.goto(f"{url}/review")
    give_key(page)
    expect(page.get_by_role("alert")).to_contain_text("keeps no record: start it with --record DIR")
