"""Decision trees as ONNX, which holds no code and runs fast, in training as on the robot."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp_runtime.graphs import session

OPERATOR, ML_DOMAIN, ML_OPSET, IR_VERSION = "TreeEnsembleRegressor", "ai.onnx.ml", 3, 8
PLACEHOLDER_DOMAIN = "regrasp"
VOTE_SMOOTHING = 0.01
"""Added to each share of a forest's votes, so that no logit is infinite."""


@dataclass(frozen=True)
class Tree:
    """An item for each node. A leaf's children are 0, which is the root and so no one's child."""

    features: Int64Array
    thresholds: Float64Array
    left: Int64Array
    right: Int64Array
    values: Float64Array
    """Nodes x outputs."""

    @classmethod
    def of(cls, estimator: Any) -> "Tree":
        """A fitted tree of scikit-learn, with its targets' values or its shares of classes."""
        tree = estimator.tree_
        children = tree.children_left.clip(min=0), tree.children_right.clip(min=0)
        values = tree.value.reshape(tree.node_count, -1)
        return cls(tree.feature.clip(min=0), tree.threshold, *children, values)


def as_onnx(trees: Sequence[Tree], columns: Int64Array) -> bytes:
    """A model that sums the trees' leaves. `columns` gives each of their features' places."""

    def joined(field: str) -> Any:
        return np.concatenate([getattr(tree, field) for tree in trees])

    sizes = [len(tree.left) for tree in trees]
    tree_ids = np.repeat(np.arange(len(trees)), sizes)
    node_ids = np.concatenate([*map(np.arange, sizes)])
    is_leaf, values = joined("left") == 0, joined("values")
    leaves, outputs = np.nonzero(values * is_leaf[:, None])
    attributes = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": node_ids,
        "nodes_featureids": columns[joined("features")],
        "nodes_values": joined("thresholds"),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": joined("left"),
        "nodes_falsenodeids": joined("right"),
        "target_treeids": tree_ids[leaves],
        "target_nodeids": node_ids[leaves],
        "target_ids": outputs,
        "target_weights": values[leaves, outputs],
    }
    lists = {name: array.tolist() for name, array in attributes.items()}
    make, width = onnx.helper, values.shape[1]
    node = make.make_node(OPERATOR, ["x"], ["y"], domain=ML_DOMAIN, n_targets=width, **lists)
    ends = [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy"]
    graph = make.make_graph([node], "trees", ends[:1], ends[1:])
    opsets = [make.make_opsetid(ML_DOMAIN, ML_OPSET)]
    model = make.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    return bytes(model.SerializeToString())


def with_trees(traced: bytes) -> bytes:
    """A traced graph, with the trees themselves in place of the nodes that stand for them."""
    model = onnx.load_from_string(traced)
    for node in model.graph.node:
        if node.domain == PLACEHOLDER_DOMAIN:
            (trees,) = onnx.load_from_string(_TRACED[node.attribute[0].i].graph).graph.node
            node.domain, node.op_type = ML_DOMAIN, OPERATOR
            node.ClearField("attribute")
            node.attribute.extend(trees.attribute)
    for opset in model.opset_import:
        if opset.domain == PLACEHOLDER_DOMAIN:
            opset.domain, opset.version = ML_DOMAIN, ML_OPSET
    return bytes(model.SerializeToString())


class TreeGraph:
    """A session cannot be pickled, so a model that is sent to a worker opens its own there."""

    def __init__(self, graph: bytes, outputs: int) -> None:
        self.graph, self.outputs = graph, outputs

    def __reduce__(self) -> tuple[type["TreeGraph"], tuple[bytes, int]]:
        return TreeGraph, (self.graph, self.outputs)

    def __call__(self, rows: Tensor) -> Tensor:
        """Rows x outputs: the sums of the trees' leaves."""
        sums: Tensor = _RunTrees.apply(rows, self)  # type: ignore[no-untyped-call]
        return sums

    @cached_property
    def session(self) -> Any:
        return session(self.graph)


_TRACED: weakref.WeakValueDictionary[int, TreeGraph] = weakref.WeakValueDictionary()


class _RunTrees(torch.autograd.Function):
    """Runs trees on rows of features. In a trace it leaves a node for `with_trees` to fill."""

    @staticmethod
    def forward(_: Any, features: Tensor, trees: TreeGraph) -> Tensor:
        return torch.from_numpy(trees.session.run(None, {"x": features.numpy()})[0])

    @staticmethod
    def symbolic(graph: Any, features: Any, trees: TreeGraph) -> Any:
        _TRACED[id(trees)] = trees
        node = graph.op(f"{PLACEHOLDER_DOMAIN}::Trees", features, graph_i=id(trees))
        return node.setType(features.type().with_sizes([1, trees.outputs]))
