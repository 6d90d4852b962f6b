"""The commands and the client of docs/guides/judge.md, word for word, against a mock LLM on loopback."""

import json
import os
import shlex
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from tests import judges
from tests.project.test_docs import BLOCK, ROOT
from tests.serving import serving


@pytest.fixture
def llm():
    """It answers with whatever is in its `said`, and keeps the last request in `asked`."""

    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"message": {"content": json.dumps(server.said)}}]}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_guide_takes_a_log_to_a_served_promise(llm, run, program, tmp_path, monkeypatch):
    train, serve, client, feedback = (
        text for _, text in BLOCK.findall((ROOT / "docs/guides/judge.md").read_text())[:4]
    )
    assert train in (ROOT / "README.md").read_text()
    assert len(list(filter(None, client.splitlines()))) == 10
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    # A folder of this name takes the place of the download.
    judges.encoder(tmp_path / "sentence-transformers/all-MiniLM-L6-v2")
    assert "by the stated confidence alone" in run(*shlex.split(train)[1:])

    with serving(*shlex.split(serve)[2:]) as server:

        def output(*command, text):
            settings = {
                "URL": f"http://127.0.0.1:{llm.server_port}/",
                "MODEL": "any",
                "KEY": "none",
            }
            text = text.replace("localhost:8000", server.url.removeprefix("http://"))
            done = subprocess.run(
                [*command, "-c", text], env=os.environ | settings, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        llm.said = {"answer": "I'm sorry, I can't say."}
        assert output(sys.executable, text=client) == "ask a person"
        llm.said = {"answer": "Delivery", "confidence": "95%"}
        assert output(sys.executable, text=client) == "delivery"
        assert "has not arrived" in llm.asked["messages"][0]["content"]
        program("curl")
        assert json.loads(output("bash", text=feedback))["stored"] == 1
        latest = httpx.get(f"{server.url}/answers", params={"model": "router"}).json()["answers"][0]
        assert (latest["reference"], latest["truth"]) == ("T-1", {"right": True})
