"""The network's training loop, with data augmentation and hard negative mining.

A member never learns from the fold of its own number.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import softplus

from regrasp.align.channels import stream_of
from regrasp.core.arrays import Float32Array, Float64Array, Int64Array
from regrasp.models.families.network.features import LEVEL
from regrasp.models.families.network.module import Network
from regrasp.models.families.tabular import CLEAN_CLASS, FIRST_CAUSE_CLASS
from regrasp.models.family import TrainingSet
from regrasp.models.segments import CLEAN, FAILED, USUAL, SegmentKind
from regrasp.models.training_data import AMPLE_ROWS_PER_SEGMENT, TrainingSample, class_balance

FEWEST_STEPS, MOST_STEPS, ROWS_PER_STEP = 150, 500, 40
ROUNDS = 5
"""After each but the last, hard negatives are mined anew."""
LEARNING_RATE = 5e-3
WARM_UP_SHARE = 0.1
WEIGHT_DECAY = 0.1
ROWS_AT_ONCE = 1024

CLEAN_BAGS, FAILED_BAGS, BAG_ROWS = 40, 24, 4
FORECAST_ROWS = 192
FOREST_CLEAN_ROWS, FOREST_FAILED_ROWS = 2400, 1200
AUGMENTED_EVERY = 3
HARD_NEGATIVE_SHARE = 0.5
LASTING_ODDS = 0.5
FAILED_WEIGHT = 0.5
CAUSE_WEIGHT = 0.5
BOUND_QUANTILES = (0.15, 0.85)

GAIN_SPREAD = 0.25
BIAS_SPREAD = 0.3
CHANNEL_DROPOUT = 0.1
STREAM_DROPOUT = 0.08


def train(
    network: Network, sample: TrainingSample, changes: Tensor, inputs: list[str], data: TrainingSet
) -> None:
    """Train on standardised features and the changes after them. `inputs` names their channels."""
    seed, is_supervised = data.settings.seed, data.survey.is_supervised
    batches = _BatchSampler(network, sample, changes, inputs, seed)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    steps = min(max(len(sample.features) // ROWS_PER_STEP, FEWEST_STEPS), MOST_STEPS)
    for steps_of_round in np.array_split(np.arange(steps), ROUNDS):
        if steps_of_round[0] and is_supervised and SegmentKind.FAILING in sample.kinds:
            batches.mine_hard_negatives()
        losses = []
        for step in steps_of_round.tolist():
            progress = (step + 1) / steps
            rate = min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * rate
            loss = batches.forecast_loss()
            if is_supervised:
                loss = loss + batches.failure_loss()
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()
            losses.append(loss.item())
        data.log_loss("network", step + 1, float(np.mean(losses)))
    for member in range(network.shape.members) if is_supervised else ():
        if grown_on := batches.for_forest(member, np.random.default_rng([seed, member])):
            network.forests.grow(member, *grown_on, seed=seed + member)


class _BatchSampler:
    """Draws batches, and gives their losses."""

    def __init__(
        self, network: Network, sample: TrainingSample, changes: Tensor, names: list[str], seed: int
    ) -> None:
        self.network, self.sample, self.changes = network, sample, changes
        self.streams = np.unique([*map(stream_of, names)], return_inverse=True)[1]
        self.random = np.random.default_rng(seed)
        self.sizes = sample.sizes
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.usual_rows = sample.rows_of(USUAL)
        self.fold_of_row = sample.by_row(sample.folds)
        self.segment_of_row = sample.by_row(np.arange(len(self.sizes)))
        self.clean = np.flatnonzero(np.isin(sample.kinds, CLEAN))
        self.failed = np.flatnonzero(np.isin(sample.kinds, FAILED))
        odds = class_balance(sample.causes[self.failed])
        odds[sample.kinds[self.failed] == SegmentKind.LASTING] *= LASTING_ODDS
        self.failed_weights = odds / odds.sum()
        self.hardness = np.zeros(len(self.segment_of_row))

    @torch.no_grad()
    def mine_hard_negatives(self) -> None:
        """Weigh each step of clean work by how much it looks like a failure.

        Timed failures gather at a few moments of a cycle. Against clean steps from all over it,
        a model would learn to fear those moments.
        """
        rows = self.sample.rows_of((SegmentKind.WORKING, SegmentKind.REJECTED))
        for block in np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1):
            inputs = self.network.scales.compress(self.sample.features[block].float())
            self.hardness[block] = self.network.classifier(inputs)[..., 0].sigmoid().mean(0).numpy()

    def forecast_loss(self) -> Tensor:
        """Pinball loss of the bounds on the changes to come."""
        rows = self.random.choice(self.usual_rows, FORECAST_ROWS)
        inputs, gain = self._augment(rows, self.random)
        wanted = (self.changes[rows] * gain)[..., None]
        errors = (wanted - self.network.forecast(inputs)).nan_to_num(0.0)
        losses = (errors * (torch.tensor(BOUND_QUANTILES) - (errors < 0).float())).mean((2, 3, 4))
        return self._sum_without_own_fold(losses, self.fold_of_row[rows]) / FORECAST_ROWS

    def failure_loss(self) -> Tensor:
        """Multiple-instance learning: logistic loss on bags of steps, and cross-entropy on causes.

        A bag scores about as high as its highest step. That pushes down the worst clean steps, and
        lets a failure show in only some of its steps, as when only the outcome is known.
        """
        sample, random = self.sample, self.random
        clean = random.choice(self.clean, CLEAN_BAGS)
        segments = np.append(clean, random.choice(self.failed, FAILED_BAGS, p=self.failed_weights))
        hard = _hard_negatives(self.hardness, CLEAN_BAGS, random)
        segments[: len(hard)] = self.segment_of_row[hard]
        sizes = self.sizes[segments, None]
        rows = self.starts[segments, None] + random.integers(sizes, size=(len(sizes), BAG_ROWS))
        rows[: len(hard), 0] = hard
        inputs, _ = self._augment(rows, random)
        logits = self.network.classifier(inputs.flatten(0, 1)).unflatten(1, (-1, BAG_ROWS))

        bags = logits[..., 0].logsumexp(-1) - np.log(BAG_ROWS)
        is_failed = torch.from_numpy(np.isin(sample.kinds[segments], FAILED))
        if_failed = FAILED_WEIGHT * softplus(-bags) / FAILED_BAGS
        losses = torch.where(is_failed, if_failed, softplus(bags) / CLEAN_BAGS)
        causes = torch.from_numpy(sample.causes[segments])
        is_cause = (causes[:, None] == torch.arange(self.network.shape.causes)) & is_failed[:, None]
        named = (logits[..., 1:].log_softmax(-1).mean(2) * is_cause).sum(-1)
        losses = losses - CAUSE_WEIGHT * named / FAILED_BAGS
        return self._sum_without_own_fold(losses, sample.folds[segments])

    def for_forest(self, member: int, random: Generator) -> tuple[Float32Array, Int64Array] | None:
        """Rows and their classes from outside a member's fold, unless no failure is left there.

        The perceptrons weigh each segment alike, and the forests each step.
        """
        rows_seen = self.sizes * (self.sample.folds != member)
        clean_weights = rows_seen[self.clean]
        odds = self.failed_weights * rows_seen[self.failed].clip(max=AMPLE_ROWS_PER_SEGMENT)
        if not clean_weights.any() or not odds.any():
            return None
        clean = random.choice(self.clean, FOREST_CLEAN_ROWS, p=clean_weights / clean_weights.sum())
        failed = random.choice(self.failed, FOREST_FAILED_ROWS, p=odds / odds.sum())
        segments = np.append(clean, failed)
        rows = self.starts[segments] + random.integers(self.sizes[segments])
        hard = _hard_negatives(self.hardness * (self.fold_of_row != member), len(clean), random)
        rows[: len(hard)] = hard
        inputs = self.network.scales.compress(self.sample.features[rows].float())
        # Trees cannot average noise away, so most of their rows are left as they are.
        inputs[::AUGMENTED_EVERY], _ = self._augment(rows[::AUGMENTED_EVERY], random)
        classes = np.full(len(segments), CLEAN_CLASS)
        classes[len(clean) :] = FIRST_CAUSE_CLASS + self.sample.causes[failed]
        return inputs.flatten(1).numpy(), classes

    def _augment(self, rows: Int64Array, random: Generator) -> tuple[Tensor, Tensor]:
        """Data augmentation: random gains and biases, and dropout of channels and whole streams."""
        size = (*rows.shape, self.network.shape.channels)
        gain, bias = torch.from_numpy(random.standard_normal((2, *size), np.float32))
        is_present = random.random(size) >= CHANNEL_DROPOUT
        if last_stream := self.streams.max():
            has_stream = random.random((*rows.shape, last_stream + 1)) >= STREAM_DROPOUT
            is_present &= has_stream[..., self.streams]
        gain = (GAIN_SPREAD * gain).exp()[..., None]
        standard = self.sample.features[rows] * gain
        standard[..., LEVEL] += BIAS_SPREAD * bias
        inputs = self.network.scales.compress(standard)
        return inputs * torch.from_numpy(is_present)[..., None], gain

    def _sum_without_own_fold(self, losses: Tensor, folds: Int64Array) -> Tensor:
        """Sum the losses of members x cases, leaving out each member's own fold."""
        members = np.arange(self.network.shape.members)[:, None]
        return (losses * torch.from_numpy(members != folds)).sum()


def _hard_negatives(hardness: Float64Array, among: int, random: Generator) -> Int64Array:
    if not hardness.any():
        return np.empty(0, np.int64)
    count = int(HARD_NEGATIVE_SHARE * among)
    return random.choice(len(hardness), count, p=hardness / hardness.sum())
