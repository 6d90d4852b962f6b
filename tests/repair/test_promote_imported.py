"""An imported model does not say which cases trained it."""

from dataclasses import replace

from caveat.bundle import write_bundle
from tests import tiny
from tests.record.loop import run


def test_it_is_judged_only_on_answers_given_after_the_import(served, tmp_path):
    with served("regression") as loop:
        loop.send(tiny.examples("regression", 100, 1))
        bundle = tiny.build("regression", tmp_path / "source", seed=1)
        manifest = bundle.manifest.model_copy(update={"imported": True})
        write_bundle(replace(bundle, manifest=manifest), tmp_path / "candidate")
        command = "promote", tmp_path / "candidate", loop.folder, "--record", loop.record
        assert "needs 60 more audited answers" in run(*command)
        loop.send(tiny.examples("regression", 25, 2))
        assert "needs 35 more audited answers" in run(*command)
        assert "On 125 cases" in run(*command, "--since", "1d")
