"""The PyTorch module of the family `network`. Its attributes name the stored weights."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from regrasp.core.arrays import Float32Array, Int64Array
from regrasp.models.causal import TINY, Delay, known_or_zero, shift
from regrasp.models.families.network import features
from regrasp.models.families.network.features import LARGEST_INPUT, LEVEL, NetworkTiming, summarise
from regrasp.models.families.network.known_failures import KnownFailures
from regrasp.models.families.network.policy import ActionChunkPolicy
from regrasp.models.families.tabular import CLEAN_CLASS, FIRST_CAUSE_CLASS
from regrasp.models.families.tree_graphs import VOTE_SMOOTHING, Tree, TreeGraph, as_onnx

DETECTORS = ("learned", "jolt", "absence", "excess")
LEARNED = DETECTORS.index("learned")
FEWEST_UNITS, MOST_UNITS = 12, 48
CLASSIFIER_WEIGHTS, FORECASTER_WEIGHTS = 110_000, 50_000
LOUDEST_CHANNELS = 6
FORESTS_SHARE = 0.5
RARE = 2.5
UNHEARD_OF = math.log(10)
"""An input so many times beyond the envelope is of no known cause, whatever it looks like."""
TREES = 32
DEPTH = 10
LEAVES = 128
NODES = 2 * LEAVES
LEAST_ROWS_PER_LEAF = 4


@dataclass(frozen=True)
class NetworkShape:
    """The sizes of a network."""

    channels: int
    causes: int
    members: int
    timing: NetworkTiming
    recoveries: int = 0
    commands: int = 0
    """Without any it gives no motions."""
    known_steps: int = 0
    """Without any it takes each failure for one of its causes."""


class MemberOutputs(NamedTuple):
    """Each member's output for each step."""

    inputs: Tensor
    """Steps x channels x features."""
    detectors: Tensor
    """Members x steps x detectors."""
    causes: Tensor
    """Members x steps x causes, as logits."""
    surprise: Tensor
    """Steps x channels x the detectors of novelty: each channel's part in them."""


class NetworkOutput(NamedTuple):
    """For each step. The last three fields are what `Network.drivers` needs."""

    score: Tensor
    causes: Tensor
    """The probability of each."""
    logit: Tensor
    """The logit that a step resembles the labelled failures. Very low far outside the envelope."""
    unknown: Tensor | None
    """The probability that the cause is none of those, if the network can tell."""
    inputs: Tensor
    surprise: Tensor
    evidence: Tensor


class PerceptronEnsemble(nn.Module):
    """Small perceptrons that read the same rows, computed together."""

    def __init__(self, members: int, inputs: int, outputs: int, weights: int) -> None:
        """Each member has about that many `weights`, however many the inputs."""
        super().__init__()
        self.members = members
        self.units = units = min(max(weights // inputs, FEWEST_UNITS), MOST_UNITS)
        self.first = nn.Linear(inputs, members * units)
        self.second = nn.Parameter(torch.randn(members, units, units) / math.sqrt(units))
        self.second_bias = nn.Parameter(torch.zeros(members, 1, units))
        self.last = nn.Parameter(torch.zeros(members, units, outputs))
        self.last_bias = nn.Parameter(torch.zeros(members, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        """Members x rows x outputs, from rows x channels x features."""
        hidden = nn.functional.silu(self.first(inputs.flatten(1)))
        hidden = torch.unflatten(hidden, 1, (self.members, self.units)).transpose(0, 1)
        hidden = hidden + nn.functional.silu(self.second_bias.baddbmm(hidden, self.second))
        return self.last_bias.baddbmm(hidden, self.last)

    def keep(self, member: int) -> None:
        """Drop all other members."""
        self.members, units = 1, slice(member * self.units, (member + 1) * self.units)
        for name, weights in self.named_parameters():
            weights.data = weights[units if name.startswith("first") else [member]]

    def gradient(self, inputs: Tensor) -> Tensor:
        """The first output's gradient at one row of channels x features. ONNX has no autograd."""
        first = self.first(inputs.flatten()).view(self.members, 1, self.units)
        second = self.second_bias.baddbmm(nn.functional.silu(first), self.second)
        outward = self.last[:, None, :, 0]
        inward = outward + (outward * _silu_slope(second)) @ self.second.transpose(1, 2)
        return ((inward * _silu_slope(first)).flatten() @ self.first.weight).view_as(inputs)


class Network(nn.Module):
    """Four detectors, pooled into one score. No step depends on a later one.

    | detector | fires when |
    |---|---|
    | learned | the recent past looks like the labelled failures |
    | jolt | channels break from their own last few values |
    | absence | a change that was due has not come |
    | excess | a channel has changed by more than was forecast |
    """

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape, members, inputs = shape, shape.members, shape.channels * shape.timing.features
        bounds = shape.channels * len(shape.timing.horizons) * 2
        self.scales = features.ChannelScales(shape.channels, shape.timing.features)
        self.classifier = PerceptronEnsemble(members, inputs, 1 + shape.causes, CLASSIFIER_WEIGHTS)
        self.forests = ForestEnsemble(members, shape.causes)
        self.forecaster = PerceptronEnsemble(members, inputs, bounds, FORECASTER_WEIGHTS)
        sizes = shape.channels, shape.timing.features, shape.recoveries, shape.commands
        # Stored weights begin with this attribute's name.
        self.mover = ActionChunkPolicy(*sizes) if shape.commands else None
        known = shape.known_steps, shape.channels, shape.timing.features
        self.known_failures = KnownFailures(*known) if shape.known_steps else None
        self.centre: Tensor = nn.Buffer(torch.zeros(len(DETECTORS)))
        self.spread: Tensor = nn.Buffer(torch.ones(len(DETECTORS)))
        self.log_weight: Tensor = nn.Buffer(torch.zeros(len(DETECTORS)))
        self.muting: Tensor = nn.Buffer(torch.zeros(len(DETECTORS)))

    def forward(
        self, last: Tensor, low: Tensor, high: Tensor, delay: Delay = shift
    ) -> NetworkOutput:
        """The members' joint output for steps x channels."""
        outputs = self.read(last, low, high, delay)
        detectors = outputs.detectors.mean(0)
        evidence = self.evidence(detectors)
        is_unheard_of = (outputs.inputs.abs().amax(-1) - self.scales.envelope).amax(-1) > UNHEARD_OF
        score, causes = evidence.logsumexp(-1), outputs.causes.softmax(-1).mean(0)
        logit = detectors[:, LEARNED].masked_fill(is_unheard_of, -LARGEST_INPUT)
        known, inputs = self.known_failures, outputs.inputs
        unknown = known(inputs, last.isfinite()) if known else None
        return NetworkOutput(score, causes, logit, unknown, inputs, outputs.surprise, evidence)

    def member(self, number: int) -> "Network":
        """A copy with one member alone, which reads in a fraction of the time."""
        alone = copy.deepcopy(self)
        for part in (alone.classifier, alone.forests, alone.forecaster):
            part.keep(number)
        return alone

    def inputs_of(self, last: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """Steps x channels x features, as the detectors get them."""
        summary = summarise(last, low, high, self.shape.timing)
        return self.scales.compress(self.scales.standardise(summary))

    def drivers(self, inputs: Tensor, surprise: Tensor, evidence: Tensor) -> Tensor:
        """Each channel's part in one step's score, each detector counted by its evidence."""
        learned = (self.classifier.gradient(inputs) * inputs).sum(-1, keepdim=True).clamp(min=0)
        parts = torch.cat([learned, surprise], dim=1)
        return parts / parts.sum(0).clamp(min=TINY) @ evidence.softmax(0)

    def read(self, last: Tensor, low: Tensor, high: Tensor, delay: Delay = shift) -> MemberOutputs:
        """Run the detectors, with the members kept apart."""
        summary = summarise(last, low, high, self.shape.timing, delay)
        inputs = self.scales.compress(self.scales.standardise(summary))
        logits = torch.lerp(self.classifier(inputs), self.forests(inputs), FORESTS_SHARE)
        absence, excess = self._forecast_errors(summary[..., LEVEL], inputs, delay)
        jolts = known_or_zero(self.scales.jolts(summary) / self.scales.jolt)
        surprise = torch.stack([jolts.expand_as(absence), absence, excess], dim=-1)
        surprise = surprise.clamp(max=LARGEST_INPUT)
        loudest = surprise.topk(min(LOUDEST_CHANNELS, self.shape.channels), dim=2).values
        detectors = torch.cat([logits[..., :1], loudest.sum(2).log1p()], dim=-1)
        return MemberOutputs(inputs, detectors, logits[..., 1:], surprise.mean(0))

    def forecast(self, inputs: Tensor) -> Tensor:
        """Members x rows x channels x horizons x 2: bounds on the change that is to come."""
        bounds: Tensor = self.forecaster(inputs)
        return torch.unflatten(bounds, -1, (self.shape.channels, -1, 2))

    def evidence(self, detectors: Tensor) -> Tensor:
        """The detectors on one scale: each about the log of how rare its reading is.

        A muted detector is weighted down until its reading is rare, and from there counts in full.
        """
        rarity = (detectors - self.centre) / self.spread
        return rarity + self.muting * (rarity - RARE).clamp(max=0) + self.log_weight

    def _forecast_errors(self, level: Tensor, inputs: Tensor, delay: Delay) -> tuple[Tensor, ...]:
        """Members x steps x channels: how far changes fell short of their bounds, and past them."""
        timing = self.shape.timing
        bounds = self.forecast(inputs).transpose(0, 1)
        errors = []
        for index, horizon in enumerate(timing.horizons):
            change = ((level - delay(level, horizon)) / self.scales.change)[:, None]
            least, most = delay(bounds[..., index, :], horizon).unbind(-1)
            rise, fall = change.clamp(min=0), change.clamp(max=0)
            absence = torch.maximum(least - rise, fall - most)
            excess = torch.maximum(rise - most.clamp(min=0), least.clamp(max=0) - fall)
            errors.append(torch.stack([absence, excess], dim=1))
        lasting = _lasting(torch.stack(errors, dim=1), timing.patience, delay)
        absence, excess = lasting.mean(1).permute(1, 2, 0, 3)
        return absence, excess


def _silu_slope(values: Tensor) -> Tensor:
    gate = values.sigmoid()
    return gate * (1 + values * (1 - gate))


def _lasting(errors: Tensor, steps: int, delay: Delay) -> Tensor:
    """The least of each error over the last steps, a power of two. Unknown counts as none."""
    for octave in range(steps.bit_length() - 1):
        errors = torch.minimum(errors, delay(errors, 1 << octave))
    return known_or_zero(errors).clamp(min=0)


class ForestEnsemble(nn.Module):
    """A random forest for each member, stored as tensors.

    With few failures and many channels it finds the one threshold that a perceptron would blur.
    Nodes are numbered across trees, and a leaf is its own child.
    """

    def __init__(self, members: int, causes: int) -> None:
        super().__init__()
        self.members, self._first_tree = members, 0
        nodes = members * TREES * NODES
        self.feature = nn.Buffer(torch.zeros(nodes, dtype=torch.int64))
        self.threshold = nn.Buffer(torch.zeros(nodes))
        self.child = nn.Buffer(torch.zeros(2 * nodes, dtype=torch.int64))
        self.votes = nn.Buffer(torch.zeros(nodes, FIRST_CAUSE_CLASS + causes))

    def forward(self, inputs: Tensor) -> Tensor:
        """Members x rows x logits: of a failure, then of each cause."""
        rows, outputs = inputs.flatten(1), self.members * self.votes.shape[1]
        votes = self._graph(rows) if self._graph else rows.new_zeros(len(rows), outputs)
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

    @cached_property
    def _graph(self) -> TreeGraph | None:
        """It gives each member's mean votes in turn. None if no forest was grown."""
        trees = [self._tree(number) for number in range(self.members * TREES)]
        if not any(tree.values.any() for tree in trees):
            return None
        columns = np.arange(int(self.feature.max()) + 1)
        return TreeGraph(as_onnx(trees, columns), trees[0].values.shape[1])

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
