"""Random forests, stored as tensors.

With few failures and many channels they find the one threshold that a perceptron would blur.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from regrasp.core.arrays import Float32Array, Int64Array
from regrasp.models.families.tabular import CLEAN_CLASS, FIRST_CAUSE_CLASS
from regrasp.models.families.tree_graphs import Tree, TreeGraph, as_onnx

TREES = 32
DEPTH = 10
LEAVES = 128
NODES = 2 * LEAVES
LEAST_ROWS_PER_LEAF = 4
VOTE_SMOOTHING = 0.01
"""Added to each vote, so that no logit is infinite."""


class ForestEnsemble(nn.Module):
    """A forest for each member. Nodes are numbered across trees, and a leaf is its own child."""

    feature: Tensor
    threshold: Tensor
    child: Tensor
    votes: Tensor

    def __init__(self, members: int, causes: int) -> None:
        super().__init__()
        self.members, self._first_tree = members, 0
        nodes = members * TREES * NODES
        self.register_buffer("feature", torch.zeros(nodes, dtype=torch.int64))
        self.register_buffer("threshold", torch.zeros(nodes))
        self.register_buffer("child", torch.zeros(2 * nodes, dtype=torch.int64))
        self.register_buffer("votes", torch.zeros(nodes, FIRST_CAUSE_CLASS + causes))

    def forward(self, inputs: Tensor) -> Tensor:
        """Members x rows x logits: of a failure, then of each cause."""
        rows = inputs.flatten(1)
        votes = self._graph(rows) if self._graph else rows.new_zeros(len(rows), self._outputs)
        votes = torch.unflatten(votes, 1, (self.members, -1)).transpose(0, 1)
        failed = votes[..., CLEAN_CLASS + 1 :].sum(-1, keepdim=True)
        odds = (failed + VOTE_SMOOTHING) / (votes[..., : CLEAN_CLASS + 1] + VOTE_SMOOTHING)
        return torch.cat([odds, votes[..., FIRST_CAUSE_CLASS:] + VOTE_SMOOTHING], dim=-1).log()

    def keep(self, member: int) -> None:
        """From now on only this member votes."""
        self.members, self._first_tree = 1, member * TREES
        vars(self).pop("_graph", None)

    def grow(self, member: int, rows: Float32Array, classes: Int64Array, seed: int) -> None:
        """Fit one member's forest."""
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            TREES,
            max_depth=DEPTH,
            max_leaf_nodes=LEAVES,
            min_samples_leaf=LEAST_ROWS_PER_LEAF,
            random_state=seed,
            n_jobs=torch.get_num_threads(),
        ).fit(np.asfortranarray(rows), classes)
        for number, estimator in enumerate(forest.estimators_):
            tree, root = estimator.tree_, (member * TREES + number) * NODES
            own = np.arange(tree.node_count)
            children = np.column_stack([tree.children_left, tree.children_right])
            children = root + np.where(children < 0, own[:, None], children)
            nodes = slice(root, root + tree.node_count)
            self.feature[nodes] = torch.tensor(np.maximum(tree.feature, 0))
            self.threshold[nodes] = torch.tensor(tree.threshold)
            self.child.view(-1, 2)[nodes] = torch.tensor(children)
            self.votes[nodes, forest.classes_.tolist()] = torch.tensor(tree.value[:, 0]).float()

    @property
    def _outputs(self) -> int:
        return self.members * int(self.votes.shape[1])

    @cached_property
    def _graph(self) -> TreeGraph | None:
        """It gives each member's mean votes in turn. None if no forest was grown."""
        trees = [self._tree(number) for number in range(self.members * TREES)]
        if not any(tree.values.any() for tree in trees):
            return None
        return TreeGraph(as_onnx(trees, np.arange(int(self.feature.max()) + 1)), self._outputs)

    def _tree(self, number: int) -> Tree:
        root = (self._first_tree + number) * NODES
        children = self.child.numpy().reshape(-1, 2)[root : root + NODES] - root
        size = max(children.max(), 0) + 1
        left, right = np.where(children[:size] > np.arange(size)[:, None], children[:size], 0).T
        nodes = slice(root, root + size)
        values = np.zeros((size, self.members, self.votes.shape[1]))
        values[:, number // TREES] = self.votes.numpy()[nodes] / TREES
        features, thresholds = self.feature.numpy()[nodes], self.threshold.numpy()[nodes]
        return Tree(features, thresholds.astype(float), left, right, values.reshape(size, -1))
