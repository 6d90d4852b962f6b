import asyncio
import io
import shutil
import time
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import caveat
from tests import tiny
from tests.answers import assert_same_answers
from tests.inputs.untidy import FAULTY_EXIF
from tests.serving import serving

KEY = "open sesame"
BODY_BYTES = 20_000


@pytest.fixture(scope="module")
def served(bundles, tmp_path_factory):
    return shutil.copytree(bundles, tmp_path_factory.mktemp("client") / "served")


@pytest.fixture(scope="module")
def url(served):
    """Its limits are so low that nearly every call has to be split."""
    limits = {"ROWS": 50, "IMAGES": 4, "BODY_BYTES": BODY_BYTES, "JSON_VALUES": 200, "MAP_BYTES": 80_000}
    env = {f"CAVEAT_MAX_{name}": value for name, value in limits.items()}
    with serving(served, env=env | {"CAVEAT_API_KEY": KEY, "CAVEAT_POLL_SECONDS": 0.2}) as server:
        yield server.url


@pytest.fixture(scope="module")
def client(url):
    with caveat.Client(url, api_key=KEY) as client:
        yield client


@pytest.fixture
def check(client, bundles):
    """That the server's answers through the client are those of the model in this process."""

    def check(name, inputs, **options):
        expected = caveat.load(bundles / name).predict(inputs, **options)
        assert_same(client.predict(name, inputs, **options), expected)

    return check


def assert_same(found, expected):
    assert [type(result) for result in found] == [type(result) for result in expected]
    assert_same_answers([result.to_dict() for result in found], [result.to_dict() for result in expected])


def noise(side):
    return np.random.default_rng(side).integers(256, size=(side, side, 3), dtype=np.uint8)


@pytest.mark.parametrize("name", tiny.NAMES)
def test_more_inputs_than_a_request_holds_get_the_local_results_in_order(check, name):
    inputs = tiny.examples(name, 11 if name in ("shapes", "depth") else 130).inputs
    check(name, inputs, confidence=0.8, false_alarm_rate=0.2)


def test_the_async_client_answers_concurrent_calls_alike(url, bundles):
    inputs = {name: tiny.examples(name, 9).inputs for name in tiny.NAMES}

    async def ask():
        async with caveat.AsyncClient(url, api_key=KEY) as client:
            assert [model["name"] for model in await client.models()] == sorted(tiny.NAMES)
            assert (await client.model("depth"))["task"] == "depth"
            with pytest.raises(caveat.InputError, match='input 0, "x"'):
                await client.predict("regression", [{}])
            return await asyncio.gather(*(client.predict(*call) for call in inputs.items()))

    for (name, given), found in zip(inputs.items(), asyncio.run(ask()), strict=True):
        assert_same(found, caveat.load(bundles / name).predict(given))


def test_maps_are_arrays_or_summaries_as_asked(client):
    (result,) = client.predict("depth", [noise(20)], maps=["interval"], map_size="input")
    assert result.interval.lower.shape == (20, 20)
    assert result.interval.lower.dtype == np.float32
    assert result.interval.lower.flags.writeable
    assert isinstance(result.prediction, caveat.MapSummary)
    assert result.interval.lower.mean() < result.prediction.mean < result.interval.upper.mean()


def test_an_image_in_any_form_gets_the_local_answer(check, tmp_path):
    room = tiny.examples("depth", 1).inputs[0]
    (tmp_path / "room.png").write_bytes(tiny.image_file(room))
    turned = Image.Exif()
    turned[0x0112] = 6
    picture = Image.fromarray(room)
    palette = picture.convert("P")
    palette.info["transparency"] = palette.getpixel((0, 0))
    forms = [
        tmp_path / "room.png",
        tiny.image_file(room, "JPEG"),
        tiny.request_input(room),
        {"image": tmp_path / "room.png"},
        room[:, ::-1],
        room[:, :, 0],
        *(picture.convert(mode) for mode in ("RGBA", "CMYK", "1", "YCbCr")),
        palette,
        Image.open(io.BytesIO(tiny.image_file(room, "JPEG", exif=FAULTY_EXIF))),
        Image.fromarray(room[:, :, 0].astype(np.uint16) * 257),
        *(
            Image.open(io.BytesIO(tiny.image_file(picture.convert(mode), form, exif=turned)))
            for mode, form in [("RGB", "JPEG"), ("CMYK", "JPEG"), ("RGB", "TIFF")]
        ),
    ]
    check("depth", forms)


def test_rows_in_any_form_get_the_local_answer(check):
    typed = {"x": np.float32(0.5), "y": Decimal("0.1"), "wet": np.True_, "day": date(2024, 6, 1)}
    check(
        "regression", [tiny.ROW | typed, tiny.ROW | {"x": np.int8(2), "colour": "ünseen", "other": object()}]
    )
    frame = pd.DataFrame([tiny.ROW, tiny.ROW | {"y": np.nan}]).astype({"day": "M8[ns]"})
    check("regression", frame)
    check("regression", [])


def test_large_images_are_split_by_their_bytes_and_one_too_large_for_base64_goes_as_a_file(check):
    assert 0.75 * BODY_BYTES < len(tiny.image_file(noise(76))) < BODY_BYTES
    check("depth", [noise(50), noise(51), noise(76), noise(52)], maps=["prediction"], confidence=0.5)


def test_maps_too_large_for_one_response_come_in_several(check):
    check("depth", [np.full((60, 60, 3), level, np.uint8) for level in range(0, 250, 50)], map_size="input")


@pytest.mark.parametrize(
    ("name", "inputs", "options"),
    [
        ("regression", [tiny.ROW] * 77 + [tiny.ROW | {"y": float("nan")}], {}),
        ("regression", [tiny.ROW, {"x": 1}], {}),
        ("regression", [tiny.ROW, "a row"], {}),
        ("regression", [tiny.ROW], {"confidence": 0.9999}),
        ("shapes", [noise(8)] * 6 + [b"no image"], {}),
        ("shapes", [noise(8), "photo.jpg"], {}),
        ("shapes", [noise(8) / 255], {}),
        ("depth", [noise(8)], {"maps": "prediction"}),
    ],
)
def test_a_mistake_raises_what_it_does_locally(client, bundles, name, inputs, options):
    with pytest.raises(caveat.InputError) as local:
        caveat.load(bundles / name).predict(inputs, **options)
    with pytest.raises(caveat.InputError) as remote:
        client.predict(name, inputs, **options)
    assert str(remote.value) == str(local.value)
    assert (remote.value.index, remote.value.field) == (local.value.index, local.value.field)


def test_what_cannot_be_sent_is_named(client, tmp_path):
    with pytest.raises(caveat.InputError, match=f"input 1: .* limit of {BODY_BYTES} bytes"):
        client.predict("shapes", [noise(8), noise(100)])
    with pytest.raises(caveat.InputError, match=r"input 0.*absent\.png"):
        client.predict("shapes", [tmp_path / "absent.png"])
    with pytest.raises(caveat.InputError, match="input 1: holds a set"):
        client.predict("regression", [tiny.ROW, tiny.ROW | {"x": {1}}])


def test_a_refusal_carries_the_servers_status_and_message(client, url, monkeypatch):
    with pytest.raises(caveat.ServiceError, match="multi_regression") as error:
        client.predict("regresion", [tiny.ROW])
    assert error.value.status == 404
    monkeypatch.setenv("CAVEAT_API_KEY", KEY + "\n")
    with caveat.Client(url) as keyed, caveat.Client(url, api_key="wrong") as wrong:
        assert len(keyed.models()) == len(tiny.NAMES)
        with pytest.raises(caveat.ServiceError, match=r"401: the API key is missing or .* CAVEAT_API_KEY"):
            wrong.models()


def test_a_model_replaced_by_one_with_other_inputs_is_followed(client, served):
    def serve(name):
        version = tiny.build(name, served / "changing").version
        while version not in [model["version"] for model in client.models() if model["name"] == "changing"]:
            time.sleep(0.05)

    serve("regression")
    assert isinstance(client.predict("changing", [tiny.ROW])[0], caveat.RegressionResult)
    serve("shapes")
    assert isinstance(client.predict("changing", iter([noise(8)]))[0], caveat.ClassificationResult)
    shutil.rmtree(served / "changing")
