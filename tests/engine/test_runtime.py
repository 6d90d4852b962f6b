import json
import logging

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

import caveat
from caveat.bundle import read_bundle
from caveat.bundle.folder import shipped_folder
from caveat.engine.precision import with_float16
from caveat.engine.predictor import Predictor
from caveat.engine.runtime import Runtime
from caveat.engine.sessions import CPU, CUDA, Buckets, batch_sizes
from caveat.errors import BundleError, DeviceError
from caveat.inputs.batch import Layout
from tests import hollow_cuda, tiny

SHIPPED = sorted(path.parent for path in shipped_folder().glob("*/manifest.json"))


def chain(*operators):
    """A graph that applies each operator in turn to rows of three numbers."""
    names = ["input", *map(str, range(1, len(operators))), "raw"]
    nodes = [helper.make_node(name, [names[at]], [names[at + 1]]) for at, name in enumerate(operators)]
    given, raw = (helper.make_tensor_value_info(end, TensorProto.FLOAT, ["n", 3]) for end in ("input", "raw"))
    graph = helper.make_graph(nodes, "chain", [given], [raw])
    opsets = [helper.make_opsetid("", 20)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString()


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32)


def why_no_gpu():
    try:
        Runtime(
            chain("Neg"), {"input": Layout((3,), np.float32)}, "cuda", 1, trial=lambda: {"input": rows(8)}
        )
    except DeviceError as error:
        return str(error)


@pytest.fixture
def gpu():
    if reason := why_no_gpu():
        pytest.skip(reason)


@pytest.fixture
def no_gpu():
    if not why_no_gpu():
        pytest.skip("this machine has a working GPU")


@pytest.fixture(scope="module")
def hollow(tmp_path_factory, program):
    return hollow_cuda.build(tmp_path_factory.mktemp("hollow"), program)


@pytest.fixture
def buckets():
    session = ort.InferenceSession(chain("Neg"), providers=[CPU])
    return Buckets(session, {"input": rows(1)}, {"raw": rows(1)}, 16, "cpu")


def test_a_graph_takes_a_row_and_its_texts_and_never_sees_their_padding():
    nodes = [
        helper.make_node("Concat", ["title", "body"], ["tokens"], axis=1),
        helper.make_node("ReduceMean", ["tokens", "axis"], ["mean"]),
        helper.make_node("Add", ["row", "mean"], ["raw"]),
    ]
    *given, raw = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", None])
        for name in ("row", "title", "body", "raw")
    )
    axis = helper.make_tensor("axis", TensorProto.INT64, [1], [1])
    graph = helper.make_graph(nodes, "parts", given, [raw], [axis])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    text = Layout((2,), np.float32, ragged=True)
    layouts = {"input": Layout((1,), np.float32), "title": text, "body": text}
    arrays = {
        "input": [[100], [200], [300]],
        "title": [[2, -1], [1, 2], [6, -1]],
        "body": [[4, 6], [3, -1], [6, 9]],
    }
    runtime = Runtime(model.SerializeToString(), layouts, "cpu", 1, name="row")
    found = runtime.run({name: np.float32(values) for name, values in arrays.items()})
    assert found["raw"].tolist() == [[104], [202], [307]]


def test_a_file_that_is_no_graph_is_the_bundles_fault():
    with pytest.raises(BundleError, match="not a graph"):
        Runtime(b"not a graph", {"input": Layout((3,), np.float32)}, "cpu", 1)


def test_a_graph_for_another_input_is_the_bundles_fault():
    with pytest.raises(BundleError, match="does not run on the manifest's input"):
        Runtime(chain("Neg"), {"input": Layout((4,), np.float32)}, "cpu", 1)


def test_an_unknown_device_is_refused():
    with pytest.raises(DeviceError, match="auto, cpu or cuda"):
        Runtime(chain("Neg"), {"input": Layout((3,), np.float32)}, "gpu", 1)


def test_cuda_without_a_gpu_stops_with_the_reason(no_gpu, bundles):
    with pytest.raises(DeviceError, match=r"CUDA (is not available|did not start): \w+"):
        caveat.load(bundles / "regression", device="cuda")


def test_auto_without_a_gpu_logs_why_it_takes_the_cpu(no_gpu, caplog):
    with caplog.at_level(logging.INFO, "caveat.engine.runtime"):
        assert Runtime(chain("Neg"), {"input": Layout((3,), np.float32)}, "auto", 1).provider == CPU
    assert f"taking the CPU. {why_no_gpu()}" in caplog.text


def test_bound_buffers_answer_each_batch_size_and_leave_earlier_answers_alone(buckets):
    batches = [rows(count, seed) for seed in range(2) for count in range(1, 17)]
    answers = [buckets.run({"input": batch}) for batch in batches]
    for batch, answer in zip(batches, answers, strict=True):
        np.testing.assert_array_equal(answer["raw"], -batch)


ON_HOLLOW = """
import json, logging, sys, numpy as np
from concurrent.futures import ThreadPoolExecutor
from caveat.engine.runtime import Runtime
from caveat.inputs.batch import Layout
logging.basicConfig(level=logging.INFO)
trial = {"input": np.random.default_rng(0).uniform(-1, 1, (8, 3)).astype("f4")}
runtime = Runtime(open(sys.argv[1], "rb").read(), {"input": Layout((3,), np.float32)}, "auto", 1, trial=lambda: trial)
batches = [{"input": np.full((count % 5 + 1, 3), count / 100, np.float32)} for count in range(100)]
answers = [found["raw"].tolist() for found in ThreadPoolExecutor(4).map(runtime.run, batches)]
print(json.dumps([runtime.provider, answers]))
"""


@pytest.mark.parametrize(
    ("operator", "function", "provider"),
    [("Identity", np.positive, CUDA), ("Acos", np.arccos, CUDA), ("Neg", np.negative, CPU)],
    ids=["through the GPU's memory", "a graph that starts on the CPU", "a GPU that computes nothing"],
)
def test_the_cuda_provider_is_taken_only_where_it_gives_each_thread_the_right_answers(
    hollow, tmp_path, operator, function, provider
):
    (tmp_path / "graph.onnx").write_bytes(chain(operator))
    done = hollow(ON_HOLLOW, tmp_path / "graph.onnx")
    taken, answers = json.loads(done.stdout)
    assert taken == provider
    assert ("taking the CPU. CUDA did not start: its outputs are" in done.stderr) == (provider == CPU)
    for count, answer in enumerate(answers):
        np.testing.assert_allclose(answer, np.full((count % 5 + 1, 3), function(count / 100)), rtol=2e-3)


def test_a_graph_of_trees_stays_on_the_cpu(monkeypatch):
    leaf = dict(
        nodes_treeids=[0], nodes_nodeids=[0], nodes_featureids=[0], nodes_values=[0.0], nodes_modes=["LEAF"]
    )
    leaf |= dict(nodes_truenodeids=[0], nodes_falsenodeids=[0], target_treeids=[0], target_nodeids=[0])
    model = onnx.load_from_string(chain("Neg"))
    leaf |= dict(target_ids=[0], target_weights=[7.0], n_targets=3)
    model.graph.node[0].CopyFrom(
        helper.make_node("TreeEnsembleRegressor", ["input"], ["raw"], domain="ai.onnx.ml", **leaf)
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    monkeypatch.setattr("caveat.engine.cuda.absence", lambda: None)
    runtime = Runtime(model.SerializeToString(), {"input": Layout((3,), np.float32)}, "cuda", 1)
    assert (runtime.provider, runtime.run({"input": rows(1)})["raw"][0, 0]) == (CPU, 7)


@pytest.mark.parametrize("largest", [1, 16, 128, 1024])
def test_at_most_eight_batch_sizes_cover_one_input_to_the_largest_batch(largest):
    sizes = batch_sizes(largest)
    assert (sizes[0], sizes[-1], len(sizes)) == (largest, 1, min(8, largest.bit_length()))


def test_a_gpu_whose_cudnn_is_broken_is_found_out_at_the_start(hollow, bundles):
    code = """
import sys, caveat
caveat.load(sys.argv[1], device="auto")
try:
    caveat.load(sys.argv[1], device="cuda")
except caveat.DeviceError as error:
    print(error)
"""
    done = hollow(code, bundles / "depth")
    assert "taking the CPU. CUDA did not start" in done.stderr
    assert done.stdout.startswith("CUDA did not start") and "cuDNN" in done.stdout


def placement(hollow, graph, folder):
    """The operators that the runtime gives each provider, by its own table of kernels, and its copies.

    It keeps arithmetic on shapes on the CPU by choice, and that takes no copy.
    """
    code = """
import json, sys, onnx, onnxruntime as ort
settings = ort.SessionOptions()
settings.optimized_model_filepath = sys.argv[2]
settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
session = ort.InferenceSession(sys.argv[1], settings, providers=providers, enable_fallback=False)
found = {provider: [] for provider in providers}
for part in session.get_provider_graph_assignment_info():
    found[part.ep_name] += [node.op_type for node in part.get_nodes()]
found["copies"] = [node.input[0] for node in onnx.load(sys.argv[2]).graph.node if "Memcpy" in node.op_type]
print(json.dumps(found))
"""
    return json.loads(hollow(code, graph, folder / "placed.onnx").stdout)


def test_an_operator_with_no_cuda_kernel_shows_as_copies(hollow, tmp_path):
    (tmp_path / "mixed.onnx").write_bytes(chain("Neg", "Acos", "Neg"))
    placed = placement(hollow, tmp_path / "mixed.onnx", tmp_path)
    assert "Acos" in placed[CPU] and placed["copies"]


@pytest.mark.parametrize("convert", [bytes, with_float16], ids=["float32", "float16"])
@pytest.mark.parametrize("bundle", SHIPPED, ids=lambda path: path.name)
def test_every_operator_of_a_shipped_graph_has_a_cuda_kernel(hollow, bundle, convert, tmp_path):
    (tmp_path / "model.onnx").write_bytes(convert((bundle / "model.onnx").read_bytes()))
    placed = placement(hollow, tmp_path / "model.onnx", tmp_path)
    assert placed[CUDA]
    assert not placed["copies"], f"on the CPU: {sorted(set(placed[CPU]))}"


def assert_cuda_answers_as_the_cpu_does(folder, inputs):
    on_cpu, on_gpu = (Predictor(read_bundle(folder), device) for device in ("cpu", "cuda"))
    assert on_gpu.network.runtime.provider == CUDA
    for expected, found in zip(on_cpu.predict(inputs), on_gpu.predict(inputs), strict=True):
        for field in ("prediction", "aleatoric_variance", "epistemic_variance", "vacuity"):
            assert getattr(found, field) == pytest.approx(getattr(expected, field), rel=1e-2)
        # Rounding can move a score past a few of the calibration scores.
        assert found.ood_p_value == pytest.approx(expected.ood_p_value, abs=0.02)


@pytest.mark.gpu
@pytest.mark.parametrize("name", tiny.NAMES)
def test_cuda_answers_as_the_cpu_does(gpu, bundles, name):
    assert_cuda_answers_as_the_cpu_does(bundles / name, tiny.examples(name, 21).inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("bundle", SHIPPED, ids=lambda path: path.name)
def test_cuda_answers_as_the_cpu_does_for_a_shipped_model(gpu, bundle):
    assert_cuda_answers_as_the_cpu_does(bundle, [read_bundle(bundle).manifest.example] * 3)
