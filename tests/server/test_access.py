"""Keys and their roles, other sites' pages, and foreign host names."""

import re

import httpx
import pytest

import caveat
from caveat.server import Settings, create_app
from caveat.server.settings import read_settings
from tests.server.harness import eventually, request_for, running

KEYS = {"predict": "key-of-the-shop", "label": "key-of-ana", "admin": "key-of-ops"}
FILE = "shop predict key-of-the-shop\nana label key-of-ana\nops admin key-of-ops\n"
SITE, OTHER = "https://app.example.com", "https://other.example"
ANYONE, ANY_KEY, PREDICT, LABEL = {None, *KEYS}, {*KEYS}, {"predict", "admin"}, {"label", "admin"}
PROBES = ["/health/live", "/health/ready", "/v2/health/live", "/v2/health/ready", "/metrics"]
ROUTES = {
    **{f"GET {path}": ANYONE for path in PROBES},
    "GET /": ANYONE,
    "GET /review": ANYONE,
    "GET /status": ANYONE,
    "GET /page/{name}": ANYONE,
    "GET /docs": ANYONE,
    "GET /openapi.json": ANYONE,
    "GET /v2": ANYONE,
    "GET /models": ANY_KEY,
    "GET /models/{name}": ANY_KEY,
    "GET /v2/models/{model}": ANY_KEY,
    "GET /v2/models/{model}/ready": ANY_KEY,
    "GET /v2/models/{model}/versions/{version}": ANY_KEY,
    "GET /v2/models/{model}/versions/{version}/ready": ANY_KEY,
    "POST /v2/repository/index": ANY_KEY,
    "POST /predict": PREDICT,
    "POST /predict/{model}": PREDICT,
    "POST /v2/models/{model}/infer": PREDICT,
    "POST /v2/models/{model}/versions/{version}/infer": PREDICT,
    "POST /feedback": LABEL,
    "GET /answers": LABEL,
    "GET /answers/{id}": LABEL,
    "GET /models/{name}/promises": LABEL,
    "GET /models/{name}/history": LABEL,
    "GET /review/waiting": LABEL,
    "GET /review/labelled": LABEL,
    "POST /review/next": LABEL,
    "POST /review/label": LABEL,
    "POST /review/undo": LABEL,
    "POST /review/hold": LABEL,
}


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


def status(service, route, headers):
    method, path = re.sub(r"\{.*?\}", "regression", route).split()
    return service.client.request(method, path, headers=headers).status_code


def keys_file(folder, text=FILE):
    (folder / "keys").write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / "keys"


@pytest.fixture(scope="module", params=[True, False], ids=["fast path", "plain uvicorn"])
def keyed(bundles, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("keyed")
    settings = dict(keys_file=keys_file(folder), api_key="the-old-key", record=str(folder / "record"))
    with running(bundles / "regression", cors_origins=[SITE], fast_path=request.param, **settings) as service:
        yield service


@pytest.fixture(scope="module")
def keyless(bundles, tmp_path_factory):
    with running(bundles / "regression", record=str(tmp_path_factory.mktemp("keyless"))) as service:
        yield service


def test_the_table_has_every_route(keyless):
    def routes(router):
        for route in router.routes:
            if inner := getattr(route, "original_router", None):
                yield from routes(inner)
            for method in getattr(route, "methods", None) or ():
                yield f"{method.replace('HEAD', 'GET')} {route.path_format}"

    assert set(routes(keyless.server.config.app)) == ROUTES.keys()


def test_every_route_takes_the_roles_of_the_table_and_no_other(keyed):
    for route, allowed in ROUTES.items():
        for role, key in [*KEYS.items(), ("admin", "the-old-key"), (None, None), (None, "wrong")]:
            found = status(keyed, route, bearer(key))
            if role in allowed:
                assert found not in (401, 403) and found < 500, (route, role)
            else:
                assert found == (403 if role else 401), (route, role)


def test_with_no_record_its_routes_say_so_to_the_same_roles(bundles, tmp_path):
    with running(bundles / "regression", keys_file=keys_file(tmp_path)) as service:
        for route in (route for route, allowed in ROUTES.items() if allowed == LABEL):
            found = 200 if route.endswith("history") else 404
            assert [status(service, route, bearer(KEYS[role])) for role in KEYS] == [403, found, found], route
        assert "colour" not in service.client.get("/openapi.json").text


@pytest.mark.parametrize(
    "browser",
    [
        {"Origin": OTHER},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": OTHER, "Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_sites_page_is_refused_on_every_route_with_a_key_or_none(keyed, keyless, browser):
    for route in ROUTES:
        assert status(keyless, route, browser) == 403, route
        assert status(keyed, route, browser | bearer(KEYS["admin"])) == 403, route


def test_the_services_own_pages_and_a_listed_site_are_answered(keyed):
    for browser in [
        {"Origin": keyed.url.rstrip("/")},
        {"Origin": SITE, "Sec-Fetch-Site": "cross-site"},
        {"Origin": "https://proxy.example.com", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "http://proxy.example.com:81", "X-Forwarded-Host": "proxy.example.com:81"},
    ]:
        headers = browser | bearer(KEYS["admin"])
        assert keyed.client.post("/predict", json=request_for("regression"), headers=headers).is_success
        assert status(keyed, "GET /answers", headers) == 200


def test_a_link_from_another_site_opens_a_page_but_its_form_posts_nothing(keyless):
    followed = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
    assert status(keyless, "GET /review", followed) == 200
    assert status(keyless, "POST /feedback", followed) == status(keyless, "POST /predict", followed) == 403


@pytest.mark.parametrize("host", ["other.example:8000", "localhost.other.example", "127.0.0.1.other.example"])
def test_with_no_key_on_loopback_a_foreign_host_reaches_only_the_probes(keyless, host):
    for route in ROUTES:
        assert status(keyless, route, {"Host": host}) == (200 if route.split()[1] in PROBES else 403), route


@pytest.mark.parametrize(
    "host",
    ["localhost:80", "LOCALHOST.", "10.1.2.3", "[::1]:8000", "caveat:8000", "host.docker.internal:8000"],
)
def test_local_names_and_addresses_are_answered(keyless, host):
    assert keyless.client.post("/predict", json=request_for("regression"), headers={"Host": host}).is_success


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"http_host": "0.0.0.0"}, [200, 200]),
        ({"api_key": "k"}, [200, 200]),
        ({"allowed_hosts": "*"}, [200, 200]),
        ({"allowed_hosts": "https://ML.example.com:443/, b.example"}, [200, 403]),
        ({"http_host": "0.0.0.0", "allowed_hosts": "localhost"}, [403, 403]),
    ],
)
def test_which_services_check_the_host(bundles, settings, expected):
    """The harness listens on loopback whatever `http_host` says."""
    with running(bundles / "regression", **settings) as service:
        hosts = [{"Host": host} | bearer("k") for host in ("ml.example.com:8000", "other.example")]
        assert [status(service, "GET /models", host) for host in hosts] == expected


def test_the_file_is_read_again_and_a_typo_keeps_no_revoked_key_alive(bundles, tmp_path, caplog):
    def answered(key):
        return httpx.get(f"{service.url}/models", headers=bearer(key)).status_code == 200

    with running(bundles / "regression", keys_file=keys_file(tmp_path), poll_seconds=0.05) as service:
        assert answered("key-of-ana") and not answered("key-of-bo")
        keys_file(tmp_path, "cy labl key-of-cy\nbo label key-of-bo\n")
        eventually(lambda: answered("key-of-bo"))
        assert not answered("key-of-ana") and not answered("key-of-cy")
        (tmp_path / "keys").unlink()
        eventually(lambda: not answered("key-of-bo"))
        assert not answered(None)
        keys_file(tmp_path)
        assert answered("key-of-ana")
    reasons = [entry.reason for entry in caplog.records if entry.name == "caveat.server.keys"]
    assert len(reasons) == 2 and "line 1" in reasons[0] and "key-of" not in str(reasons)


def test_the_file_is_read_as_people_save_it(bundles, tmp_path):
    text = "\ufeff# Who may call\r\n\r\n  José\tLabel   sé#same  # since May\r\nJosé label its-successor"
    with running(bundles / "regression", keys_file=keys_file(tmp_path, text)) as service:
        for key in ("sé#same", "its-successor"):
            headers = {b"authorization": f"Bearer {key}".encode()}
            assert service.service.access.check_key(headers, "label") == "José"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ana s3cret", "line 1 must be three words"),
        ("\nana s3cret label", "line 2: the second word must be a role"),
        ("ana label s3cret\nbo admin s3cret", "line 2 repeats the key"),
        ("ana label s3cret\u200b", "line 1 holds an invisible character"),
        ("ana label s3cret".encode("utf-16"), "the file is not UTF-8"),
        ("# nobody yet", "the file holds no key"),
        (None, "cannot read the file: No such file"),
    ],
)
def test_a_bad_file_stops_the_start_without_showing_a_key(bundles, tmp_path, text, message):
    file = tmp_path / "none" if text is None else keys_file(tmp_path, text)
    with pytest.raises(caveat.CaveatError, match=f"^CAVEAT_KEYS_FILE: {message}") as raised:
        create_app(Settings(paths=[bundles / "regression"], keys_file=file))
    assert "s3cret" not in str(raised.value)


def test_an_allowed_host_must_be_a_name():
    with pytest.raises(caveat.CaveatError, match=r"^CAVEAT_ALLOWED_HOSTS: must be host names"):
        read_settings(allowed_hosts="*.example.com")
