"""A service with a record, and the commands that close the loop around it."""

import shutil
from contextlib import contextmanager

import numpy as np
from click.testing import CliRunner

import caveat
from caveat.bundle import read_bundle
from caveat.cli import caveat as command_line
from tests import sites, tiny
from tests.server.harness import eventually, running


def run(*words):
    done = CliRunner().invoke(command_line, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return " ".join(done.output.split())


class Loop:
    def __init__(self, name, folder, record, service, client):
        self.name, self.folder, self.record, self.service, self.client = name, folder, record, service, client

    def send(self, examples, label=lambda result: True, **options):
        results = self.client.predict(self.name, examples.inputs, **options)
        truths = [
            dict(zip(["price", "weight"], t, strict=True)) if isinstance(t, tuple | list) else t
            for t in examples.truths
        ]
        self.client.feedback(
            self.name, [{"id": r.id, "truth": t} for r, t in zip(results, truths, strict=True) if label(r)]
        )
        return results

    def live(self):
        return self.client.promises(self.name)

    def repair(self):
        said = run("repair", self.folder, "--record", self.record)
        self.swapped()
        return said

    def swapped(self):
        eventually(lambda: self.client.model(self.name)["version"] == read_bundle(self.folder).version)


@contextmanager
def looping(bundles, place, name, audit_share=1, source=None):
    """Serves a copy of the tiny model `name`, or of the bundle `source` under that name."""
    folder, record = shutil.copytree(source or bundles / name, place / "bundles" / name), place / "record"
    settings = dict(record=str(record), audit_share=audit_share, poll_seconds=0.05)
    with running(folder.parent, **settings) as service, caveat.Client(service.url) as client:
        yield Loop(name, folder, record, service, client)


def shifted(name, count, seed):
    """The same inputs, with other truths."""
    change = {
        "depth": lambda depth: 1.5 * depth,
        "classification": {"low": "low", "middle": "high", "high": "high"}.get,
    }
    return sites.with_truths(
        tiny.examples(name, count, seed), change.get(name, lambda truth: np.add(truth, 15).tolist())
    )
