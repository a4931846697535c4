"""The families `forest`, `recent_forest` and `boosting`: trees on window statistics.

scikit-learn grows them. They are kept as ONNX, which holds no code and runs fast on the robot too.
"""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from regrasp.arrays import Float64Array, Int64Array
from regrasp.models.family import TINY, Fitted, PlainScorer, Readings, TrainingSet, View
from regrasp.models.segments import LabelReading
from regrasp.models.tabular import CLEAN_CLASS, FIRST_CAUSE_CLASS, Table, member_tables
from regrasp_runtime.graphs import session

FOREST_TREES, FOREST_LEAVES, LEAST_ROWS_PER_LEAF = 48, 256, 2
BOOSTING_FEATURES = 300
BOOSTING = {
    "max_iter": 50,
    "learning_rate": 0.15,
    "max_leaf_nodes": 10,
    "max_features": 0.15,
    "max_bins": 63,
    "l2_regularization": 3.0,
    "early_stopping": False,
}
DOUBT = 0.01
"""Added to each share of the votes, so that no logit is infinite."""
OPERATOR, ML_DOMAIN, ML_OPSET, IR_VERSION = "TreeEnsembleRegressor", "ai.onnx.ml", 3, 8
PLACEHOLDER_DOMAIN = "regrasp"


@dataclass(frozen=True)
class _Tree:
    """An item for each node. A leaf's children are 0, which is the root and so no one's child."""

    features: Int64Array
    thresholds: Float64Array
    left: Int64Array
    right: Int64Array
    values: Float64Array
    """Nodes x outputs."""


@dataclass(frozen=True)
class Trees(PlainScorer):
    graphs: Tensor
    """The bytes of each member's ONNX model, one after another."""
    sizes: list[int]
    outputs: int
    """1 for a logit. Otherwise each class has its share of the votes."""
    importance: Tensor
    """Of each feature."""

    def read(self, view: View) -> Readings:
        def drivers(step: int) -> Tensor:
            return view.by_input(view.features[step, : self.features].abs() * self.importance)

        summed = sum(_RunTrees.apply(view.features, member) for member in self._members)  # type: ignore[no-untyped-call]
        outputs: Tensor = summed / len(self.sizes)  # type: ignore[assignment]
        if self.outputs == 1:
            return Readings(outputs[:, 0], drivers, outputs[:, 0])
        clean, votes = outputs[:, CLEAN_CLASS], outputs[:, FIRST_CAUSE_CLASS:] + TINY
        logit = ((1 - clean + DOUBT) / (clean + DOUBT)).log()
        causes = votes / votes.sum(1, keepdim=True) if self.outputs > FIRST_CAUSE_CLASS else None
        return Readings(logit, drivers, logit, causes)

    def only(self, member: int) -> "Trees":
        return replace(
            self, graphs=torch.split(self.graphs, self.sizes)[member], sizes=[self.sizes[member]]
        )

    @cached_property
    def _members(self) -> list["_Member"]:
        return [
            _Member(graph.numpy().tobytes(), self.outputs)
            for graph in torch.split(self.graphs, self.sizes)
        ]


def fit_forest(data: TrainingSet, reading: LabelReading) -> Fitted:
    """Extremely randomised trees, which tell clean rows and each cause apart."""
    return _fit_forest(data, member_tables(data, reading))


def fit_recent_forest(data: TrainingSet, reading: LabelReading) -> Fitted | None:
    """The same on the last second or so. Longer windows can tell the day more than the failure."""
    if not data.survey.is_timed:
        return None
    return _fit_forest(data, member_tables(data, reading, is_recent=True))


def _fit_forest(data: TrainingSet, tables: Sequence[Table]) -> Fitted:
    from sklearn.ensemble import ExtraTreesClassifier

    outputs, members = FIRST_CAUSE_CLASS + len(data.survey.causes), []
    for table in tables:
        forest = ExtraTreesClassifier(
            FOREST_TREES,
            max_leaf_nodes=FOREST_LEAVES,
            min_samples_leaf=LEAST_ROWS_PER_LEAF,
            random_state=table.seed,
            n_jobs=torch.get_num_threads(),
        ).fit(np.asfortranarray(table.rows), table.classes, table.weights)
        members.append((table, forest_trees(forest, outputs), forest.feature_importances_))
    return Fitted(_scorer(data, members, outputs))


def fit_boosting(data: TrainingSet, reading: LabelReading) -> Fitted:
    """Gradient-boosted trees, which tell only whether a row is failing."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    members = []
    for table in member_tables(data, reading):
        # With weights, scikit-learn takes many times as long to find its bins.
        repeated = np.repeat(np.arange(len(table.rows)), table.weights.astype(int))
        boosted = HistGradientBoostingClassifier(**BOOSTING, random_state=table.seed)
        boosted.fit(table.rows[repeated, :BOOSTING_FEATURES], table.is_failing[repeated])
        splits = np.concatenate([stage.nodes for (stage,) in boosted._predictors])
        gains = splits["gain"].clip(min=0) * (splits["is_leaf"] == 0)
        importance = np.bincount(splits["feature_idx"], gains, len(table.columns))
        members.append((table, boosted_trees(boosted), importance / max(importance.sum(), TINY)))
    return Fitted(_scorer(data, members, outputs=1))


def forest_trees(forest: Any, outputs: int) -> list[_Tree]:
    trees = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        votes = np.zeros((tree.node_count, outputs))
        votes[:, forest.classes_] = tree.value[:, 0] / len(forest.estimators_)
        children = tree.children_left.clip(min=0), tree.children_right.clip(min=0)
        trees.append(_Tree(tree.feature.clip(min=0), tree.threshold, *children, votes))
    return trees


def boosted_trees(boosted: Any) -> list[_Tree]:
    """scikit-learn has no public way to these trees. A test holds them to its predictions."""
    start = boosted._baseline_prediction.item() / len(boosted._predictors)
    return [
        _Tree(
            n["feature_idx"], n["num_threshold"], n["left"], n["right"], n["value"][:, None] + start
        )
        for n in (stage.nodes for (stage,) in boosted._predictors)
    ]


def as_onnx(trees: Sequence[_Tree], columns: Int64Array) -> bytes:
    """A model that sums the trees' leaves. `columns` gives each of their features' places."""

    def joined(field: str) -> Any:
        return np.concatenate([getattr(tree, field) for tree in trees])

    sizes = [len(tree.left) for tree in trees]
    tree_ids, node_ids = (
        np.repeat(np.arange(len(trees)), sizes),
        np.concatenate([*map(np.arange, sizes)]),
    )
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
    make = onnx.helper
    node = make.make_node(
        OPERATOR, ["x"], ["y"], domain=ML_DOMAIN, n_targets=values.shape[1], **lists
    )
    given, answer = (
        make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy"
    )
    opsets = [make.make_opsetid(ML_DOMAIN, ML_OPSET)]
    graph = make.make_graph([node], "trees", [given], [answer])
    return bytes(
        make.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()
    )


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


def _scorer(
    data: TrainingSet, members: Sequence[tuple[Table, list[_Tree], Float64Array]], outputs: int
) -> Trees:
    importance, graphs = torch.zeros(data.sample.features.shape[1]), []
    for table, trees, own in members:
        importance[table.columns] += torch.from_numpy(own).float()
        graphs.append(as_onnx(trees, table.columns))
    joined = torch.frombuffer(bytearray(b"".join(graphs)), dtype=torch.uint8)
    features = max(int(table.columns.max()) for table, *_ in members) + 1
    return Trees(data.memory, features, joined, [*map(len, graphs)], outputs, importance[:features])


class _Member:
    """A session cannot be pickled, so a model that is sent to a worker opens its own there."""

    def __init__(self, graph: bytes, outputs: int) -> None:
        self.graph, self.outputs = graph, outputs

    def __reduce__(self) -> tuple[type["_Member"], tuple[bytes, int]]:
        return _Member, (self.graph, self.outputs)

    @cached_property
    def session(self) -> Any:
        return session(self.graph)


_TRACED: weakref.WeakValueDictionary[int, _Member] = weakref.WeakValueDictionary()


class _RunTrees(torch.autograd.Function):
    """Runs a member on rows of features. In a trace it leaves a node for `with_trees` to fill."""

    @staticmethod
    def forward(_: Any, features: Tensor, member: _Member) -> Tensor:
        return torch.from_numpy(member.session.run(None, {"x": features.numpy()})[0])

    @staticmethod
    def symbolic(graph: Any, features: Any, member: _Member) -> Any:
        _TRACED[id(member)] = member
        node = graph.op(f"{PLACEHOLDER_DOMAIN}::Trees", features, member_i=id(member))
        return node.setType(features.type().with_sizes([1, member.outputs]))
