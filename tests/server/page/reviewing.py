"""What a reviewer does on the page, and the service that they work on."""

import httpx
import pytest

from tests import tiny
from tests.server.page.browser import KEY, settle


class Service:
    def __init__(self, url, record, served):
        self.url, self.record, self.served = url, record, served
        self.client = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"})

    def ask(self, model, inputs, **options):
        """Their results, in the order in which they come up: the last first."""
        body = {"model": model, "inputs": [*map(tiny.request_input, inputs)], **options}
        return self.client.post("/predict", json=body).raise_for_status().json()["results"][::-1]

    def read(self, result):
        return self.client.get(f"/answers/{result['id']}").json()

    def truths(self, result):
        return [past["truth"] for past in self.read(result)["history"]]

    def clear(self):
        for model in self.client.get("/review/waiting").json()["models"]:
            waiting = self.client.get("/answers", params={"model": model, "labelled": False}).json()[
                "answers"
            ]
            if labels := [{"id": answer["id"], "foreign": True} for answer in waiting]:
                self.client.post("/feedback", json={"model": model, "labels": labels}).raise_for_status()


def rows(count):
    return tiny.examples("classification", count).inputs


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def in_sight(page):
    return page.locator("#item code").inner_text()


def look_until(page, locator):
    """The page looks at the service whenever it comes back into sight."""
    for _ in range(200):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        page.wait_for_timeout(100)
        if locator.is_visible():
            return settle(page)
    pytest.fail(f"{locator} did not come")
