"""A judge whose LLM gets worse: suspension, repair, and a retrained judge through the gate."""

import numpy as np

from caveat.datasets.examples import Examples
from caveat.inputs.answers import is_right
from caveat.versions.history import read_history
from tests import judges
from tests.record.loop import run
from tests.server.harness import eventually


def traffic(count, seed, skill):
    rows = judges.log(count, seed, skill)
    return Examples(rows, [row["truth"] for row in rows], list(map(str, range(count))))


def test_a_worse_llm_suspends_acceptance_until_a_repair(served, judge):
    with served("router", source=judge[0]) as loop:
        loop.send(traffic(200, 1, 1.0))
        loop.send(traffic(500, 2, 0.5))
        eventually(lambda: loop.live()["suspended"] == ["accepted_error"])
        usual = traffic(50, 3, 1.0).inputs
        eventually(lambda: all(r.verdict != "accept" for r in loop.client.predict("router", usual)))

        assert "Repaired" in loop.repair()
        later = traffic(600, 4, 0.5)
        right = [
            is_right(result.prediction, truth)
            for result, truth in zip(loop.send(later), later.truths, strict=True)
            if result.verdict == "accept"
        ]
        assert len(right) > 40 and np.mean(right) > 0.89


def test_the_gate_holds_a_judge_that_no_longer_reads_the_text(served, judge, tmp_path):
    log = judges.write(tmp_path / "log.csv", judges.log(300, seed=5))
    run(
        "train",
        "judge",
        log,
        "--answer",
        "answer",
        "--target",
        "truth",
        "--drop",
        "text",
        "--out",
        tmp_path / "blind",
    )
    with served("router", source=judge[0]) as loop:
        loop.send(traffic(300, 6, 1.0))
        said = run("promote", tmp_path / "blind", loop.folder, "--record", loop.record)
        assert "worse than the version in service" in said and len(read_history(loop.folder).held) == 1
