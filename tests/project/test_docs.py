"""The examples in the README and the reference pages, run word for word against the shipped models."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.answers import assert_same_answers
from tests.serving import serving

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
INDEX = ROOT / "docs/README.md"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    (folder / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    # Each CPU rounds 8-bit activations in its own way.
    with serving(env={"CAVEAT_PRECISION": "float32"}) as server:

        def run(*command, text):
            text = re.sub(r"(http://)?localhost:8000", server.url, text)
            done = subprocess.run(
                [*command, "-c", text], cwd=folder, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{text}\n{done.stderr}"
            return done.stdout

        yield run


def json_documents(text):
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        yield document
        text = text[end:]


@pytest.mark.parametrize("page", ["README.md", "docs/reference/api.md"])
def test_each_curl_is_answered_and_as_the_page_shows(run, program, page):
    program("curl")
    blocks = BLOCK.findall((ROOT / page).read_text())
    calls = [
        (text, after)
        for (_, text), after in zip(blocks, [*blocks[1:], ("", "")], strict=True)
        if text.startswith("curl")
    ]
    assert calls
    for text, (language, shown) in calls:
        answers = list(json_documents(run("bash", "-e", text=text)))
        assert len(answers) == text.count("curl ")
        assert all("results" in answer for answer in answers), answers
        if language == "json" and '"results"' in shown:
            # Pages round to three digits.
            assert_same_answers(answers[0], json.loads(shown), tolerance=0.02)


@pytest.mark.parametrize("page", ["README.md", "docs/reference/python.md"])
def test_the_python_examples_run(run, page):
    code = [text for language, text in BLOCK.findall((ROOT / page).read_text()) if language == "python"]
    assert run(sys.executable, text="\n".join(code))


def test_the_readmes_caveat_commands_run(run):
    blocks = [text for _, text in BLOCK.findall(PAGES[0].read_text()) if text.startswith("caveat ")]
    assert "coverage" in run("bash", "-e", text="\n".join(blocks)).lower()


def anchors(page):
    headings = re.findall(r"^#+ (.+)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere_and_every_page_is_in_the_index(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    if page not in (PAGES[0], INDEX):
        assert f"({page.relative_to(INDEX.parent).as_posix()})" in INDEX.read_text()
