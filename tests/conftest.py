import os
import shutil

# Test workers and the servers that they start share the cores, and OpenMP's threads spin while they wait.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Some tests import ONNX Runtime before Caveat, or without it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import pytest
from click.testing import CliRunner
from hypothesis import settings

import caveat
from caveat.cli import caveat as command_line
from tests import judges, texts, tiny
from tests.needs import missing

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """A folder with one tiny bundle for each of `tiny.NAMES`. Copy a bundle before changing it."""
    folder = tmp_path_factory.mktemp("bundles")
    for name in tiny.NAMES:
        tiny.build(name, folder / name)
    return folder


@pytest.fixture(scope="session")
def program():
    """The path of an outside program."""
    return lambda name: shutil.which(name) or missing(f"{name} is not installed")


@pytest.fixture(scope="session")
def text_bundle(tmp_path_factory):
    """The folder of a tiny text bundle. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("texts") / "tickets"
    texts.build(folder)
    return folder


@pytest.fixture(scope="session")
def text_model(text_bundle):
    return caveat.load(text_bundle, device="cpu", threads=1)


@pytest.fixture(scope="session")
def run():
    """A command that succeeds, or raises its `CaveatError`. Gives what it said."""

    def run(*words):
        done = CliRunner().invoke(command_line, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return " ".join(done.output.split())

    return run


@pytest.fixture(scope="session")
def judge(tmp_path_factory, run):
    """The folder of a judge of `judges.log`, which reads the text, and what its training said."""
    folder = tmp_path_factory.mktemp("judges")
    log, encoder = judges.write(folder / "log.csv", judges.log(900)), judges.encoder(folder / "encoder")
    flags = [
        "--answer",
        "answer",
        "--target",
        "truth",
        "--text",
        "text",
        "--backbone",
        encoder,
        "--by",
        "tier",
    ]
    return folder / "router", run("train", "judge", log, *flags, "--out", folder / "router")
