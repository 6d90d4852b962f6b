"""Typing, correcting and doubting on the review page, against a PostgreSQL record."""

import pytest
from playwright.sync_api import expect

from tests import tiny
from tests.postgres import running_postgres
from tests.server.page.browser import MARKUP, give_key, settle
from tests.server.page.reviewing import in_sight, look_until, press, rows

STRANGE = tiny.ROW | {"y": 40}


@pytest.fixture(scope="module")
def record_location(program):
    program("pg_ctl")
    with running_postgres() as postgres:
        yield postgres.new_database()


def give(page, text):
    page.keyboard.type(text)
    press(page, "Enter")


def test_what_is_typed_is_the_label_that_is_stored(enter, plain):
    typed = {
        "todo list": "todo_list",
        "TodoList": "todo_list",
        "todo list up": "todo_list_update",
        "401k": "rollover_401k",
        "find 4": "find_4",
    }
    *results, untouched = plain.ask("tasks", [STRANGE] * (len(typed) + 1))
    page = enter("model=tasks")
    for text in typed:
        give(page, text)
    assert [plain.truths(result) for result in results] == [[label] for label in typed.values()]

    give(page, "wether")
    assert plain.truths(untouched) == []
    expect(page.get_by_role("button", name="weather")).to_be_focused()
    press(page, "Enter")
    assert plain.truths(untouched) == ["weather"]


@pytest.mark.parametrize(
    ("model", "first", "second", "truth"),
    [("tasks", "weather", "pay_bill", "pay_bill"), ("regression", "99", "104.5", 104.5)],
)
def test_keys_typed_during_a_save_are_kept_but_answer_no_item_unseen(
    enter, audited, model, first, second, truth
):
    _, two = audited.ask(model, rows(2))
    page, slow = enter(f"model={model}"), []
    page.route("**/review/label", lambda route: slow.append(route), times=1)
    page.keyboard.type(f"{first}\n{second[:2]}\n{second[2:4]}")
    while not slow:
        page.wait_for_timeout(20)
    slow[0].continue_()
    settle(page)
    assert (in_sight(page), audited.truths(two)) == (two["id"], [])
    give(page, second[4:])
    assert audited.truths(two) == [truth]


def test_any_one_label_is_changed_after_a_reload_and_the_others_stay(enter, audited):
    results = audited.ask("digits", rows(7), references=[f"order {at}" for at in range(7)])
    page = enter("model=digits")
    page.get_by_label("Your name").fill("Bo")
    press(page, "Enter", *"111111")
    page.reload()
    give_key(page)
    page.get_by_text("What you have labelled").click()
    listed = page.locator("#labelled li")
    expect(listed.locator("bdi")).to_have_text([f"order {at}" for at in range(1, 7)])
    settle(page)
    listed.last.get_by_role("button", name="Change").click()
    settle(page)
    assert in_sight(page) == results[0]["id"]
    assert page.locator(".member, .track").count() == 0
    press(page, "2")
    assert [audited.read(result)["truth"] for result in results] == [*"211111", None]
    expect(listed.first).to_contain_text("order 6")
    expect(listed.first.locator("b")).to_have_text("“2”")
    assert in_sight(page) == results[6]["id"]

    press(page, "ArrowLeft")
    assert audited.read(results[0])["truth"] == "1"
    expect(page.locator("#last")).to_have_text("Undone. Your answer, “2”, is withdrawn.")
    expect(page.locator("#notice")).to_be_empty()
    expect(listed.locator("b")).to_have_text(["“1”"] * 6)


def test_the_footer_says_what_became_of_the_last_step(enter, audited):
    one, two, three, _ = audited.ask("classification", rows(4))
    page = enter("model=classification")

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.route("**/review/label", lose_the_reply, times=1)
    press(page, "1")
    expect(page.locator("#last")).to_contain_text("Saved “low”")
    assert audited.truths(one) == ["low"]
    press(page, "2", "ArrowLeft")
    expect(page.locator("#last")).to_have_text("Undone. Your answer, “middle”, is withdrawn.")

    page.route("**/review/label", lose_the_reply, times=2)
    press(page, "3")
    expect(page.get_by_role("alert")).to_contain_text("It may or may not have been saved")
    look_until(page, page.get_by_text("Saved “high”"))
    assert (audited.read(two)["truth"], in_sight(page)) == ("high", three["id"])
    expect(page.locator("#notice")).to_be_empty()


def test_the_keyboard_alone_does_it_all(enter, audited):
    one, two = audited.ask("tasks", rows(2))
    page = enter("model=tasks")
    search = page.get_by_label("Find a label")
    press(page, "ArrowDown", "ArrowDown", "Enter")
    expect(search).to_be_focused()
    press(page, "ArrowDown", "Tab")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    press(page, "Shift+Tab", "ArrowDown")
    give(page, "pay")
    assert (audited.truths(one), audited.truths(two)) == (["todo_list"], ["pay_bill"])
    press(page, "Tab", "Enter")
    assert in_sight(page) == two["id"]
    expect(search).to_be_focused()


@pytest.mark.parametrize(("model", "field"), [("regression", "price"), ("tasks", "Find a label")])
def test_nothing_covers_the_field_on_a_small_phone(enter, audited, browser, model, field):
    audited.ask(model, rows(2))
    page = enter(f"model={model}", browser.new_page(has_touch=True, is_mobile=True))
    for height in (568, 440, 300):  # The last is with its keyboard open.
        page.set_viewport_size({"width": 320, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        assert page.get_by_label(field).evaluate(
            """field => {
                field.scrollIntoView({ block: "end" });
                const { x, y, width, height } = field.getBoundingClientRect();
                return document.elementFromPoint(x + width / 2, y + height / 2) === field;
            }"""
        )


def test_a_doubtful_truth_is_asked_about_before_it_is_saved(enter, audited):
    one, two = audited.ask("regression", rows(2))
    page = enter("model=regression")
    give(page, "104000")
    press(page, "Enter")
    expect(page.locator("#doubt")).to_contain_text("Is this right?")
    assert audited.truths(one) == []
    press(page, *["Backspace"] * 3)
    expect(page.locator("#doubt")).to_be_empty()
    press(page, "Enter")
    give(page, "99000")
    page.get_by_role("button", name="Save it anyway").click()
    settle(page)
    assert [audited.read(result)["truth"] for result in (one, two)] == [104, 99000]


def test_doubtful_truths_that_wait_are_confirmed_or_corrected(enter, audited):
    results = audited.ask("regression", rows(2))
    labels = [{"id": result["id"], "truth": 104000} for result in results]
    audited.client.post("/feedback", json={"model": "regression", "labels": labels}).raise_for_status()
    page = enter("model=regression&queue=doubtful")
    expect(page.locator("#queues [aria-current]")).to_have_text("Doubtful 2")
    confirmed = {"id": in_sight(page)}
    page.get_by_role("button", name="Confirm 104000 EUR").click()
    settle(page)
    corrected = {"id": in_sight(page)}
    give(page, "104")
    assert [audited.read(result)["truth"] for result in (confirmed, corrected)] == [104000, 104]
    expect(page.locator("#queues [aria-current]")).to_have_text("Doubtful 0")


def test_context_is_shown_as_text(enter, audited):
    context = {MARKUP: f"{MARKUP}\nsecond line", "order": "https://shop.example/" + "7" * 200, "items": 3}
    audited.ask("classification", rows(1), context=[context])
    page = enter("model=classification")
    page.set_viewport_size({"width": 320, "height": 568})
    shown = zip(*(page.locator(f".context {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True)
    assert dict(shown) == {name: str(value) for name, value in context.items()}
    assert page.locator("#item :is(img, a)").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_a_new_label_takes_a_key_of_its_own_and_is_then_offered(enter, audited):
    one, two = audited.ask("classification", rows(2))
    page = enter("model=classification")
    give(page, "very high 2")
    press(page, "Enter")
    assert audited.truths(one) == []
    press(page, "ArrowDown", "Enter")
    give(page, "very")
    assert audited.truths(one) == audited.truths(two) == ["very high 2"]
