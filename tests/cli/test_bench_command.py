"""Nothing here judges a time."""

import json

import httpx
import pytest
from click.testing import CliRunner

from caveat.bench import run
from caveat.bundle import read_bundle
from caveat.cli import caveat
from caveat.inputs.samples import varied_inputs


def test_it_measures_a_real_service_whatever_the_environment_sets(bundles, monkeypatch, tmp_path):
    monkeypatch.setenv("CAVEAT_API_KEY", "secret")
    monkeypatch.setenv("CAVEAT_RECORD", str(tmp_path / "record"))
    flags = ["--seconds=1", "--workers=2", "--clients=3", "--device=cpu", "--json"]
    done = CliRunner().invoke(caveat, ["bench", str(bundles / "depth"), *flags], catch_exceptions=False)
    found = json.loads(done.stdout)
    assert (done.exit_code, found["workers"], found["agrees"], found["same_verdicts"]) == (0, 2, True, 32)
    assert found["requests_a_second"] > 0 and found["limit"] in [*found["stage_ms"], run.CLIENTS]
    assert "yes: 32 of 32 verdicts" in run.report(found)
    assert not (tmp_path / "record").exists()


@pytest.mark.parametrize("name", ["classification", "shapes"])
def test_a_service_that_answers_otherwise_than_the_cpu_is_found_out(bundles, name):
    bundle = read_bundle(bundles / name)
    results = [{"verdict": "accept", "ood_p_value": 1.0}] * 32
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json={"results": results}))
    with httpx.Client(transport=transport, base_url="http://localhost") as http:
        assert not run._agreement(bundle, varied_inputs(bundle.manifest, 32), http)["agrees"]
