"""The status page and its route, as a service goes from healthy to broken, held and repaired."""

import shlex
import shutil

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from caveat.cli import caveat as command_line
from caveat.versions.history import Entry, Figure, Measurement, versions_folder
from caveat.versions.store import Versions
from tests import tiny
from tests.proxy import nginx
from tests.server.harness import running
from tests.server.page.browser import KEY, MARKUP, choose, give_key, numbers, settle
from tests.server.page.reviewing import Service, look_until


@pytest.fixture
def service(bundles, tmp_path):
    served = tmp_path / "served"
    for name in ("regression", "classification"):
        shutil.copytree(bundles / name, served / name)
    (tmp_path / "keys").write_text("shop predict small")
    settings = dict(api_key=KEY, keys_file=tmp_path / "keys", audit_share=1, poll_seconds=0.1)
    with running(served, record=str(tmp_path / "record"), **settings) as server:
        yield Service(server.url.rstrip("/"), tmp_path / "record", served)


def send(service, model, count, seed, change=lambda truth: truth, **options):
    examples = tiny.examples(model, count, seed)
    results = service.ask(model, examples.inputs, **options)[::-1]
    labels = [{"id": r["id"], "truth": change(t)} for r, t in zip(results, examples.truths, strict=True)]
    service.client.post("/feedback", json={"model": model, "labels": labels}).raise_for_status()
    return results, [label["truth"] for label in labels]


def open_status(visit, url):
    page = visit(f"{url}/status", within=url)
    give_key(page)
    return page


def tile(page, model, promise):
    return page.get_by_role("region", name=model).locator(f"[data-promise={promise}]")


def test_a_healthy_service_needs_nobody_and_says_what_is_not_checked(visit, service):
    results, truths = send(service, "regression", 240, 1)
    page = open_status(visit, service.url)
    expect(page.locator("#summary h2")).to_have_text("Nothing needs you")
    expect(page.locator("#summary")).to_contain_text("have a truth to check classification.")
    coverage = tile(page, "regression", "coverage")
    expect(coverage.locator(".chip")).to_have_text("holds")
    held = [
        r["interval"]["lower"] <= t <= r["interval"]["upper"] for r, t in zip(results, truths, strict=True)
    ]
    assert numbers(coverage.locator(".reading b")) == pytest.approx([100 * sum(held) / 240], abs=0.051)
    points = service.client.get("/models/regression/history").json()["timeline"]["coverage"]
    assert sum(point["observed"] * point["examples"] for point in points) == pytest.approx(sum(held))
    expect(coverage.locator(".point")).to_have_count(len(points))

    service.ask("classification", tiny.examples("classification", 3).inputs)
    look_until(page, page.get_by_text("No promise can be checked yet"))
    page.get_by_role("link", name="Label 3 audited answers").click()
    give_key(page)
    expect(page.locator("#queues [aria-current]")).to_have_text("Audit 3")


def test_a_broken_label_and_its_suspension_show_here_and_in_the_playground(visit, service):
    send(service, "classification", 300, 1, lambda truth: "high", max_missed={"high": 0.1})
    page = open_status(visit, service.url)
    need = page.locator("#summary li").first
    expect(need).to_contain_text("Missed cases for label “high”")
    expect(need).to_contain_text("Acceptance is suspended")
    expect(need).to_contain_text(f"caveat repair {service.served}/classification")
    expect(tile(page, "classification", "missed").locator(".chip")).to_have_text(["broken", "suspended"])
    assert page.title() == "(1) Caveat status"

    page.get_by_role("region", name="classification").get_by_role("link", name="Try it").click()
    give_key(page)
    page.get_by_label("x", exact=True).fill("-1.5")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("Ask a person: the model would accept this, but")

    send(service, "regression", 100, 1, lambda truth: truth + 15)
    choose(page, "regression")
    expect(page.locator("#verdict")).to_contain_text("Take care")
    page.get_by_role("link", name="See the status page").click()
    give_key(page)
    expect(page.locator("#summary h2")).to_have_text("2 things need you")


def test_a_break_that_an_unfair_sample_cannot_prove_still_needs_a_person(visit, service):
    examples = tiny.examples("classification", 500, 1)
    results = service.ask("classification", examples.inputs)[::-1]
    accepted = [result for result in results if result["verdict"] == "accept"]
    others = [result for result in results if result["verdict"] != "accept"][:10]
    labels = [{"id": result["id"], "truth": "high"} for result in accepted + others]
    service.client.post("/feedback", json={"model": "classification", "labels": labels}).raise_for_status()
    assert service.client.get("/models/classification/promises").json()["missed"]["status"] == "unknown"
    expect(open_status(visit, service.url).locator("#summary")).to_contain_text("A promise may be broken")


def test_a_held_version_is_released_by_the_pages_own_command_and_marked_in_the_plot(visit, service, tmp_path):
    send(service, "regression", 120, 1)
    send(service, "regression", 2, 2, lambda truth: 1000 * truth)
    versions = Versions(service.served / "regression")
    tiny.build("regression", tmp_path / "candidate", seed=1)
    gate = Measurement(cases=120, figures=[Figure(name="rmse", current=3.1, candidate=3.5)])
    entry = Entry(cause="promote", reason=f"its error is {MARKUP}larger", gate=gate)
    new = versions.hold(tmp_path / "candidate", entry, versions.update())
    with nginx(service.url, prefix="/ml") as prefixed:
        page = open_status(visit, prefixed)
        page.set_viewport_size({"width": 320, "height": 568})
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        expect(page.locator("#summary h3")).to_contain_text(["A new model is held", "2 doubtful truths wait"])
        expect(page.locator("#summary")).to_contain_text(f"Its error is {MARKUP}larger.")
        expect(page.locator(".versions li").first).to_contain_text("On 120 cases: rmse 3.1 → 3.5")

        _, *words = shlex.split(page.locator(".command", has_text="promote").inner_text())
        done = CliRunner().invoke(command_line, words)
        assert done.exit_code == 0, done.output
        look_until(page, page.locator(".versions li", has_text=new.version).get_by_text("in service"))
        send(service, "regression", 120, 3)
        coverage = tile(page, "regression", "coverage")
        look_until(page, coverage.locator(".point").nth(3))
        lefts = [each.bounding_box()["x"] + 6.5 for each in coverage.locator(".point").all()]
        assert lefts[1] <= coverage.locator(".version", has_text="v2").bounding_box()["x"] <= lefts[2]
        expect(page.locator("#summary h2")).to_have_text("1 thing needs you")


def test_trouble_is_never_shown_as_calm(visit, service):
    page = visit(f"{service.url}/status", within=service.url)
    page.get_by_label("API key").fill("small")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text('needs a key with the role "label"')
    give_key(page)

    (place := versions_folder(service.served / "regression")).mkdir()
    (place / "history.json").write_text("{")
    look_until(page, page.get_by_text("Its status cannot be read"))
    expect(page.get_by_role("region", name="classification")).to_contain_text("Coverage")

    page.route("**/models", lambda route: route.abort())
    look_until(page, page.get_by_text("The status is unknown"))
    page.unroute("**/models")
    expect(page.locator("#summary")).to_be_hidden()


def test_with_no_record_it_shows_the_versions_and_says_that_nothing_is_checked(page, url):
    page.get_by_role("link", name="Status").click()
    give_key(page)
    settle(page)
    expect(page.locator("#summary h2")).to_have_text("No promise is being checked")
    expect(page.get_by_role("region", name="shapes")).to_contain_text("in service")
