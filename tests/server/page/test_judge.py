"""A judge, whose row has a text column, in the playground and on the review page."""

import pytest
from playwright.sync_api import expect

import caveat
from tests import judges
from tests.server.harness import running
from tests.server.page.browser import KEY, MARKUP, give_key, numbers, sent_by, settle, type_in
from tests.server.page.reviewing import Service, press

ROWS = [{name: row[name] for name in judges.COLUMNS[:-1]} for row in judges.log(4, seed=3, messy=False)]


@pytest.fixture(scope="module")
def service(judge, tmp_path_factory):
    record = tmp_path_factory.mktemp("judged")
    with running(judge[0], api_key=KEY, record=str(record), audit_share=1) as server:
        yield Service(server.url.rstrip("/"), record, judge[0].parent)


def test_the_form_takes_an_outside_answer_as_it_comes(visit, service, judge):
    page = visit(service.url)
    give_key(page)
    expect(page.locator("#verdict")).not_to_contain_text("Do not trust it")
    expect(page.get_by_label("Confidence", exact=True)).to_have_count(0)
    row = ROWS[0] | {"answer": ROWS[0]["answer"].upper(), "confidence": "85%"}
    page.get_by_label("tier").select_option(row["tier"])
    for name in ("text", "answer"):
        page.get_by_label(name, exact=True).fill(row[name])
    (*_, body) = sent_by(page, lambda: type_in(page, "confidence", row["confidence"]))
    assert (body["inputs"], body["max_error"]) == ([row], 0.1)
    (result,) = caveat.load(judge[0]).predict([row])
    shown = numbers(page.locator(".gauge", has_text="probability_right").locator("b"))
    assert shown == pytest.approx([100 * result.probability_right], abs=0.11)
    expect(page.locator("#verdict code")).to_have_text(result.verdict)
    suggested = page.get_by_label("answer", exact=True).evaluate("f => [...f.list.options].map(o => o.value)")
    assert suggested == service.client.get("/models/router").json()["labels"]

    for name in ("text", "answer"):
        type_in(page, name, "")
    expect(page.locator("#answer")).to_contain_text("The outside model gave no answer")
    expect(page.locator("#verdict")).not_to_contain_text("Trust it")


def test_a_reviewer_sees_the_text_and_the_answer_and_grades_it_with_one_key(visit, service):
    rows = [*ROWS[:3], ROWS[3] | {"answer": MARKUP}]
    one, two, three, four = service.ask("router", rows)
    page = visit(f"{service.url}/review", within=service.url)
    give_key(page)
    page.set_viewport_size({"width": 340, "height": 640})
    expect(page.locator("#item .text")).to_have_text(rows[3]["text"])
    expect(page.locator(".judged")).to_have_text(MARKUP)
    assert page.locator("#item dt").all_inner_texts() == ["text", "tier"]
    expect(page.locator(".verdicts")).to_be_in_viewport(ratio=0.99)
    press(page, "w")
    expect(page.locator("#last")).to_contain_text("Saved as wrong.")
    press(page, "R")
    expect(page.locator("#last")).to_contain_text("Saved as right.")
    page.get_by_label("The true answer").press_sequentially("wrong area\n")
    settle(page)
    press(page, "r")
    truths = [service.read(result)["truth"] for result in (one, two, three, four)]
    assert truths == [{"right": False}, {"right": True}, "wrong area", {"right": True}]
