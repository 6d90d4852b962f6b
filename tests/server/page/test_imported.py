"""A model that runs elsewhere, imported by its scores, on both pages and in the report."""

import httpx
from playwright.sync_api import expect

from tests.loans import COLUMNS, imported, loans, run
from tests.server.page.browser import settle, type_in
from tests.serving import serving


def test_a_score_is_typed_in_the_playground_and_hidden_from_the_audit(visit, tmp_path):
    data = loans(400, 4)
    data["good"] = 1 / (1 + (data["loan amount"] / 1000) ** 2)
    imported(tmp_path, "--scores good --target status", data[["good", *COLUMNS, "status"]])
    with serving(
        tmp_path / "bundle", env={"CAVEAT_RECORD": tmp_path / "record", "CAVEAT_AUDIT_SHARE": 1}
    ) as server:
        page = visit(server.url)
        settle(page)
        expect(page.get_by_text("the probability from your own model")).to_be_visible()
        expect(type_in(page, "good", "1.5")).to_have_attribute("aria-invalid", "true")
        type_in(page, "good", "0.8125")
        expect(page.locator(".probabilities li", has_text="good")).to_contain_text("81.")
        page.get_by_role("button", name="Something strange").click()
        expect(page.locator("#verdict")).to_contain_text("Do not trust it")
        expect(page.get_by_label("good", exact=True)).to_have_value("0.8125")

        httpx.post(f"{server.url}/predict", json=httpx.get(f"{server.url}/models/bundle").json()["example"])
        with page.expect_response("**/review/next") as given:
            page.get_by_role("link", name="Review").click()
        settle(page)
        assert set(given.value.json()["items"][0]["input"]) == set(COLUMNS)
        assert page.locator(".row dt").all_inner_texts() == COLUMNS
        page.goto("about:blank")

    assert (
        run(f"evaluate {tmp_path}/bundle {tmp_path}/data.csv --report {tmp_path}/report.html").exit_code == 0
    )
    page.set_content((tmp_path / "report.html").read_text())
    expect(page.get_by_role("heading", name="Coverage by class")).to_be_visible()
