"""The families `forest`, `recent_forest` and `boosting`: trees on window statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from regrasp.core.arrays import Float64Array
from regrasp.models.causal import TINY
from regrasp.models.families.tabular import CLEAN_CLASS, FIRST_CAUSE_CLASS, FoldRows, member_tables
from regrasp.models.families.tree_graphs import VOTE_SMOOTHING, Tree, TreeGraph, as_onnx
from regrasp.models.family import (
    DataclassScorer,
    Family,
    FittedFamily,
    InputSteps,
    ScorerOutput,
    TrainingSet,
)
from regrasp.models.segments import LabelInterpretation
from regrasp.models.training_data import starts_recoveries

FOREST_LEAVES, LEAST_ROWS_PER_LEAF = 256, 2
USUAL_FOREST: dict[str, float] = {"n_estimators": 48}
SELECTIVE_FOREST = {"n_estimators": 32, "max_features": 0.15}
"""A failure that is answered at once has few steps, and may show in a few features alone."""
BOOSTING_FEATURES = 300
BOOSTING_PARAMETERS = {
    "max_iter": 50,
    "learning_rate": 0.15,
    "max_leaf_nodes": 10,
    "max_features": 0.15,
    "max_bins": 63,
    "l2_regularization": 3.0,
    "early_stopping": False,
}


@dataclass(frozen=True)
class TreeScorer(DataclassScorer):
    graphs: Tensor
    """The bytes of each member's ONNX model, one after another."""
    sizes: list[int]
    outputs: int
    """1 for a logit. Otherwise each class has its share of the votes."""
    importance: Tensor
    """Of each feature."""

    def read(self, view: InputSteps) -> ScorerOutput:
        def drivers(step: int) -> Tensor:
            return view.by_input(view.features[step, : self.features].abs() * self.importance)

        outputs = reduce(torch.add, (member(view.features) for member in self._members))
        outputs = outputs / len(self.sizes)
        if self.outputs == 1:
            return ScorerOutput(outputs[:, 0], drivers, outputs[:, 0])
        clean, votes = outputs[:, CLEAN_CLASS], outputs[:, FIRST_CAUSE_CLASS:] + TINY
        logit = ((1 - clean + VOTE_SMOOTHING) / (clean + VOTE_SMOOTHING)).log()
        causes = votes / votes.sum(1, keepdim=True) if self.outputs > FIRST_CAUSE_CLASS else None
        return ScorerOutput(logit, drivers, logit, causes)

    def only(self, member: int) -> "TreeScorer":
        graph = torch.split(self.graphs, self.sizes)[member]
        return replace(self, graphs=graph, sizes=[len(graph)])

    @cached_property
    def _members(self) -> list[TreeGraph]:
        graphs = torch.split(self.graphs, self.sizes)
        return [TreeGraph(graph.numpy().tobytes(), self.outputs) for graph in graphs]


def fit_forest(
    data: TrainingSet, interpretation: LabelInterpretation, is_recent: bool = False
) -> FittedFamily | None:
    """Extremely randomised trees, which tell clean rows and each cause apart.

    The recent forest sees the last 2 s, as longer windows can identify the day, not the failure.
    """
    from sklearn.ensemble import ExtraTreesClassifier

    if is_recent and not data.survey.is_timed:
        return None
    outputs, members = FIRST_CAUSE_CLASS + len(data.survey.causes), []
    kind = SELECTIVE_FOREST if starts_recoveries(data.sequences) else USUAL_FOREST
    for table in member_tables(data, interpretation, is_recent):
        forest = ExtraTreesClassifier(
            **kind,
            max_leaf_nodes=FOREST_LEAVES,
            min_samples_leaf=LEAST_ROWS_PER_LEAF,
            random_state=table.seed,
            n_jobs=torch.get_num_threads(),
        ).fit(np.asfortranarray(table.rows), table.classes, table.weights)
        members.append((table, forest_trees(forest, outputs), forest.feature_importances_))
    return FittedFamily(_scorer(data, members, outputs))


def fit_boosting(data: TrainingSet, interpretation: LabelInterpretation) -> FittedFamily:
    """Gradient-boosted trees, which tell only whether a row is failing."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    members = []
    for table in member_tables(data, interpretation):
        # With weights, scikit-learn takes many times as long to find its bins.
        repeated = np.repeat(np.arange(len(table.rows)), table.weights.astype(int))
        boosted = HistGradientBoostingClassifier(**BOOSTING_PARAMETERS, random_state=table.seed)
        boosted.fit(table.rows[repeated, :BOOSTING_FEATURES], table.is_failing[repeated])
        splits = np.concatenate([stage.nodes for (stage,) in boosted._predictors])
        gains = splits["gain"].clip(min=0) * (splits["is_leaf"] == 0)
        importance = np.bincount(splits["feature_idx"], gains, len(table.columns))
        members.append((table, boosted_trees(boosted), importance / max(importance.sum(), TINY)))
    return FittedFamily(_scorer(data, members, outputs=1))


def forest_trees(forest: Any, outputs: int) -> list[Tree]:
    trees = []
    for tree in map(Tree.of, forest.estimators_):
        votes = np.zeros((len(tree.values), outputs))
        votes[:, forest.classes_] = tree.values / len(forest.estimators_)
        trees.append(replace(tree, values=votes))
    return trees


def boosted_trees(boosted: Any) -> list[Tree]:
    """scikit-learn has no public way to these trees. A test holds them to its predictions."""
    start = boosted._baseline_prediction.item() / len(boosted._predictors)
    trees = []
    for nodes in (stage.nodes for (stage,) in boosted._predictors):
        splits = nodes["feature_idx"], nodes["num_threshold"], nodes["left"], nodes["right"]
        trees.append(Tree(*splits, nodes["value"][:, None] + start))
    return trees


def _scorer(
    data: TrainingSet, members: Sequence[tuple[FoldRows, list[Tree], Float64Array]], outputs: int
) -> TreeScorer:
    importance, graphs = torch.zeros(data.sample.features.shape[1]), []
    for table, trees, own in members:
        importance[table.columns] += torch.from_numpy(own).float()
        graphs.append(as_onnx(trees, table.columns))
    joined = torch.frombuffer(bytearray(b"".join(graphs)), dtype=torch.uint8)
    features = max(int(table.columns.max()) for table, *_ in members) + 1
    sizes = [*map(len, graphs)]
    return TreeScorer(data.memory, features, joined, sizes, outputs, importance[:features])


FOREST = Family(fit_forest, TreeScorer.restore, rank=1, tests_interpretations=True)
RECENT_FOREST = Family(partial(fit_forest, is_recent=True), TreeScorer.restore, rank=2)
BOOSTING = Family(fit_boosting, TreeScorer.restore, rank=3)
