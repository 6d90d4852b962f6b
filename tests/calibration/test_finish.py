import numpy as np
import pytest

from caveat.bundle import read_bundle
from caveat.bundle.manifest import ModelSpec
from caveat.calibration.finish import finish
from caveat.calibration.fit_ood import Mahalanobis, Vacuity
from caveat.datasets.splits import Split
from caveat.job import Job
from tests import tiny


@pytest.fixture
def finished(bundles, tmp_path):
    def run(held_out):
        old = read_bundle(bundles / "regression")
        spec = ModelSpec(**{name: getattr(old.manifest, name) for name in ModelSpec.model_fields})
        split = Split(
            np.arange(100), np.arange(100, 130), np.arange(130, 179), np.arange(179, 179 + held_out)
        )
        ood_parts = [Vacuity(), Mahalanobis("features")]
        finish(Job(tmp_path / "new"), spec, old.graph, ood_parts, tiny.examples("regression", 250), split)
        return read_bundle(tmp_path / "new")

    return run


def test_the_summary_and_the_bundles_figures_come_from_the_held_out_rows(finished, capsys):
    bundle = finished(held_out=71)
    assert (bundle.manifest.calibration.examples, bundle.metrics["examples"]) == (49, 71)
    assert f"{bundle.metrics['coverage']:.1%} of 71 examples" in capsys.readouterr().out


def test_a_model_that_cannot_be_measured_is_still_written(finished, capsys):
    assert finished(held_out=0).metrics == {}
    assert "could not be measured" in capsys.readouterr().err
