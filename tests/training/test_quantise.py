import numpy as np
from onnx import TensorProto, helper, numpy_helper

from caveat.runtime import Runtime
from caveat_training.quantise import quantise


def test_a_quarter_of_the_size_gives_nearly_the_same_answers_whatever_the_batch():
    random = np.random.default_rng(0)
    weights, rows = random.normal(size=(256, 300)).astype("f4"), random.normal(size=(4, 256)).astype("f4")
    weights[0] *= 1000
    weights[1] = weights[:, 1] = rows[:, 0] = 0
    rows[3] *= 1e6
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("input", "raw")]
    nodes = [helper.make_node("MatMul", ["input", "weights"], ["raw"])]
    graph = helper.make_graph(nodes, "dense", *ends, [numpy_helper.from_array(weights, "weights")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])

    small = quantise(model.SerializeToString())
    assert len(small) < 0.27 * weights.nbytes
    runtime = Runtime(small, (256,), np.float32, "cpu", 1)
    found, expected = runtime.run(rows)["raw"][:1], rows[:1] @ weights
    assert np.std(found - expected) < 0.01 * np.std(expected)
    np.testing.assert_allclose(runtime.run(rows[:1])["raw"], found, atol=1e-4)
