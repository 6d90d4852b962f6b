"""Decision trees into an ONNX graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from caveat.arrays import Array, Flags, Floats, Integers
from caveat.engine.runtime import INPUT

_DOMAIN, _VERSION = "ai.onnx.ml", 3


@dataclass(frozen=True)
class Tree:
    """Each array has a row for each node, the root first. A value at or below a threshold goes left."""

    left: Integers
    """-1 for a leaf."""
    right: Integers
    feature: Integers
    threshold: Floats
    missing_left: Flags
    values: Floats
    """(nodes, W): what a leaf adds to the sums from `output` on."""
    output: int = 0
    members: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """For a node that splits on a category, the codes that go left. `tree_node` takes no such tree."""

    @classmethod
    def leaf(cls, value: float) -> Self:
        none = np.array([-1])
        return cls(none, none, np.array([0]), np.zeros(1), np.zeros(1, bool), np.array([[value]]))


def lightgbm_trees(roots: Iterable[tuple[int, dict[str, Any]]]) -> list[Tree]:
    """`roots` are trees as LightGBM describes them, each with the sum that it adds to."""
    trees = []
    for output, root in roots:
        nodes, rows, members = [root], [], {}
        for at, node in enumerate(nodes):
            if "leaf_value" in node:
                rows.append((-1, -1, 0, 0.0, False, float(node["leaf_value"])))
                continue
            if node["decision_type"] == "==":
                members[at], threshold, missing_left = (
                    list(map(int, str(node["threshold"]).split("||"))),
                    0.0,
                    False,
                )
            else:  # Where training saw no gap, LightGBM reads one as 0.
                threshold = float(node["threshold"])
                missing_left = threshold >= 0 if node["missing_type"] == "None" else node["default_left"]
            rows.append((len(nodes), len(nodes) + 1, node["split_feature"], threshold, missing_left, 0.0))
            nodes += node["left_child"], node["right_child"]
        left, right, feature, thresholds, gaps, values = map(np.array, zip(*rows, strict=True))
        trees.append(Tree(left, right, feature, thresholds, gaps, values[:, None], output, members))
    return trees


def tree_node(trees: Sequence[Tree], rows: str, outputs: int, doubles: bool = False) -> onnx.NodeProto:
    """From the matrix `rows`, of float32 or `doubles`, to `outputs` float32 sums. Its output is not yet named."""

    def joined(name: str) -> Array:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes, leaf, values = [len(tree.left) for tree in trees], joined("left") < 0, joined("values")
    tree_ids, node_ids = np.repeat(range(len(trees)), sizes), np.concatenate(list(map(np.arange, sizes)))
    # Most leaves of a forest of labels speak for one label alone.
    leaves, columns = np.nonzero(leaf[:, None] & ((values != 0) | (values.shape[1] == 1)))
    whole = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": node_ids,
        "nodes_featureids": joined("feature"),
        "nodes_truenodeids": joined("left").clip(0),
        "nodes_falsenodeids": joined("right").clip(0),
        "target_treeids": tree_ids[leaves],
        "target_nodeids": node_ids[leaves],
        "target_ids": np.repeat([tree.output for tree in trees], sizes)[leaves] + columns,
    }
    if doubles:  # Rows of float32 are encoded ones, which hold no NaN.
        whole["nodes_missing_value_tracks_true"] = (joined("missing_left") & ~leaf).astype(int)
    node = helper.make_node("TreeEnsembleRegressor", [rows], [], domain=_DOMAIN, n_targets=outputs)
    # Not through the helper, which takes a microsecond to check each of what may be many millions.
    modes = [b"LEAF" if own else b"BRANCH_LEQ" for own in leaf.tolist()]
    node.attribute.add(name="nodes_modes", type=AttributeProto.STRINGS, strings=modes)
    for name, numbers in whole.items():
        node.attribute.add(name=name, type=AttributeProto.INTS, ints=numbers.tolist())
    thresholds = joined("threshold") if doubles else _rounded_down(joined("threshold"))
    for name, numbers in {"nodes_values": thresholds, "target_weights": values[leaves, columns]}.items():
        if doubles:
            node.attribute.append(
                helper.make_attribute(f"{name}_as_tensor", numpy_helper.from_array(numbers))
            )
        else:
            node.attribute.add(name=name, type=AttributeProto.FLOATS, floats=numbers.tolist())
    return node


def with_trees(graph: bytes, roots: Iterable[tuple[int, dict[str, Any]]], outputs: int) -> bytes:
    """`graph` takes rows followed by `outputs` sums of LightGBM's trees. The result takes the rows alone."""
    model = onnx.load_from_string(graph)
    for node in model.graph.node:
        node.input[:] = ["rows_and_trees" if name == INPUT else name for name in node.input]
    trees = tree_node(lightgbm_trees(roots), INPUT, outputs)
    trees.output.append("trees")
    model.graph.node.insert(0, helper.make_node("Concat", [INPUT, "trees"], ["rows_and_trees"], axis=1))
    model.graph.node.insert(0, trees)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value -= outputs
    model.opset_import.append(helper.make_opsetid(_DOMAIN, _VERSION))
    joined: bytes = model.SerializeToString()
    return joined


def _rounded_down(thresholds: Floats) -> Floats:
    """LightGBM splits on doubles. The float32 at or below one parts float32 inputs in just the same way."""
    near = thresholds.astype(np.float32)
    return np.where(near <= thresholds, near, np.nextafter(near, np.float32(-np.inf)))
