"""A device is simulated by a real model on the CPU, with a fault put in its way."""

import itertools

import numpy as np
import pytest

from caveat.bundle import find_bundle, read_bundle
from caveat.engine import agreement
from caveat.engine.agreement import MOST_DEVIATION, deviation, fastest_agreeing
from caveat.engine.network import Network
from caveat.engine.precision import with_float16
from caveat.engine.sessions import CUDA, Placement, Session, count_of, open_cpu
from caveat.errors import DeviceError
from caveat.inputs.samples import varied_inputs


def trial_of(folder):
    bundle = read_bundle(folder)
    network = Network(bundle.manifest, bundle.graph, threads=1)
    inputs = network.encoder.encode(varied_inputs(bundle.manifest, 8, crop=0.4)).arrays
    return network.runtime.run, inputs, network.runtime.run(inputs)


@pytest.fixture(scope="module", params=["regression", "classification", "shapes", "depth"])
def trial(request, bundles):
    return trial_of(bundles / request.param)


def way(run, precision="float32"):
    return Placement(CUDA, precision, 16), lambda: run


def changing(change):
    return lambda run: lambda arrays: {name: change(output.copy()) for name, output in run(arrays).items()}


def replaying(run):
    """A CUDA graph whose buffer is never updated."""
    first = {}
    return lambda arrays: run(first.setdefault(count_of(arrays), arrays))


def lagging(run):
    """Its outputs are read before the run has ended."""
    last = {}

    def late(arrays):
        earlier, last[count_of(arrays)] = last.get(count_of(arrays), arrays), arrays
        return run(earlier)

    return late


def one_channel_off(output):
    output[:, 0] += 0.2 * (output[:, 0].std() + np.abs(output[:, 0]).mean())
    return output


FAULTS = {
    "replays its first input": replaying,
    "answers the last input": lagging,
    "computes nothing": changing(np.zeros_like),
    "overflows": changing(lambda output: output + np.inf),
    "mixes up a batch": changing(lambda output: output[::-1]),
    "is wrong in one channel": changing(one_channel_off),
    "is wrong at one batch size": changing(lambda output: output * 1.2 if len(output) == 4 else output),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_device_that_gives_wrong_or_stale_answers_is_caught(trial, fault):
    run, inputs, expected = trial
    with pytest.raises(DeviceError, match="from the CPU's"):
        fastest_agreeing([way(FAULTS[fault](run))], inputs, expected)


def test_the_fastest_way_that_agrees_is_taken(trial, monkeypatch):
    run, inputs, expected = trial
    clock = [0.0]
    monkeypatch.setattr(agreement, "perf_counter", lambda: clock[0])

    def taking(seconds, run):
        def slow(arrays):
            clock[0] += seconds
            return run(arrays)

        return slow

    def broken():
        raise RuntimeError("out of memory")

    rounded = changing(lambda output: output.astype(np.float16))(run)
    ways = [
        way(taking(3, run)),
        way(taking(2, rounded), "float16"),
        way(taking(1, replaying(run)), "int8"),
        (Placement(CUDA, "float16", 16, cuda_graphs=True), broken),
    ]
    for order in itertools.islice(itertools.permutations(ways[:2] + ways[3:]), 0, None, 3):
        placement, _ = fastest_agreeing([*order, ways[2]], inputs, expected)
        assert (placement.precision, placement.cuda_graphs) == ("float16", False)
        assert 0 < placement.deviation <= MOST_DEVIATION


def test_a_shipped_graph_in_float16_is_half_the_size_and_agrees():
    folder = find_bundle("fashion")
    _, inputs, expected = trial_of(folder)
    whole = (folder / "model.onnx").read_bytes()
    halved = with_float16(whole)
    assert len(halved) < 0.55 * len(whole)
    assert 0 < deviation(Session(open_cpu(halved, 1)).run(inputs), expected, np.arange(8)) < MOST_DEVIATION
