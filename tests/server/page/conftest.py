import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from caveat.bundle import read_bundle
from caveat.bundle.manifest import Camera, Defaults
from tests import texts, tiny
from tests.server.page.browser import KEY, LONG_NAME, MARKUP, chromium, give_key, watched, write_changed
from tests.server.page.reviewing import Service
from tests.serving import serving

RELEASED = Path(tiny.__file__).parent / "fixtures" / "format-1" / "classification"
LABELS = {
    "changing": ("a", "b", "c"),
    "marked": (f"{MARKUP}low", "middle", "high"),
    "digits": ("2", "0", "1"),
    "sizes": ("10", "1", "2"),
}
TASKS = ("todo_list_update", "todo_list", "rollover_401k", "bill_balance", "pay_bill", "weather")


@pytest.fixture(scope="package")
def url(bundles, tmp_path_factory):
    """Serves the tiny models, and some that differ from them in one awkward way each."""
    served = shutil.copytree(bundles, tmp_path_factory.mktemp("page") / "served")
    labels = (f"{MARKUP}low", f"{MARKUP}middle", f"{MARKUP}high")
    write_changed(bundles / "classification", served / "marked", labels=labels, example=None)
    table = read_bundle(bundles / "regression").manifest.input
    x, y, colour, wet, day = table.features
    colour = colour.model_copy(update={"categories": (LONG_NAME, "green", "blue")})
    day = day.model_copy(update={"mean": 1_709_976_600, "scale": 3600})  # 2024-03-09 09:30 UTC
    table = table.model_copy(update={"features": (x, y, colour, wet, day)})
    write_changed(bundles / "regression", served / "morning", input=table, example=None)
    write_changed(bundles / "regression", served / "strict", defaults=Defaults(max_error=0.04, tolerance=0.5))
    by_label = Defaults(max_error={"high": 0.2}, max_missed={"high": 0.1})
    write_changed(bundles / "classification", served / "guarded", defaults=by_label)
    camera = Camera(field_of_view=60, reference=60, narrowest=30, widest=80)
    write_changed(bundles / "depth", served / "lens", camera=camera)
    texts.build(served / "messages")
    shutil.copytree(RELEASED, served / "released")
    with serving(served, env={"CAVEAT_API_KEY": KEY}) as server:
        yield server.url


@pytest.fixture(scope="package")
def browser(program):
    with chromium(program("chromium")) as browser:
        yield browser


@pytest.fixture(scope="package")
def tab(browser):
    """One page for most tests, since Chromium is slow to start one."""
    return browser.new_page(locale="en-US", permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def visit(tab):
    """Opens an address afresh, and watches the page until the test ends."""
    with ExitStack() as stack:
        # A review page that stayed open would lease the next test's items.
        stack.callback(tab.goto, "about:blank")

        def visit(url, page=tab, within=None):
            page.goto("about:blank")
            if page is not tab:
                stack.callback(page.close)
            page.set_viewport_size({"width": 1200, "height": 900})
            stack.enter_context(watched(page, within or url.partition("#")[0]))
            page.goto(url)
            return page

        yield visit


@pytest.fixture
def page(visit, url):
    page = visit(url)
    give_key(page)
    return page


@pytest.fixture(scope="module")
def record_location(tmp_path_factory):
    return tmp_path_factory.mktemp("reviewed") / "record"


@pytest.fixture(scope="module")
def replicas(bundles, record_location, tmp_path_factory):
    """Two on one record. One audits every answer, and the other none."""
    served = shutil.copytree(bundles, tmp_path_factory.mktemp("review") / "served")
    for name, labels in LABELS.items():
        write_changed(bundles / "classification", served / name, labels=labels, example=None)
    tiny.build("many_labels", served / "intents")
    write_changed(served / "intents", served / "tasks", labels=(*TASKS, *tiny.MANY_LABELS[len(TASKS) :]))
    texts.build(served / "messages")
    env = {"CAVEAT_API_KEY": KEY, "CAVEAT_RECORD": record_location, "CAVEAT_POLL_SECONDS": 0.2}
    with (
        serving(served, env=env | {"CAVEAT_AUDIT_SHARE": 1}) as audited,
        serving(served, env=env | {"CAVEAT_AUDIT_SHARE": 0}) as plain,
    ):
        yield Service(audited.url, record_location, served), Service(plain.url, record_location, served)


@pytest.fixture
def audited(replicas):
    replicas[0].clear()
    return replicas[0]


@pytest.fixture
def plain(replicas, audited):
    return replicas[1]


@pytest.fixture
def enter(visit, audited):
    def enter(place="", *page, url=audited.url):
        opened = visit(f"{url}/review#{place}", *page, within=url)
        give_key(opened)
        return opened

    return enter
