"""The training loop, which runs alike in one process and on each of several workers."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, distributed
from torch.nn.functional import softplus

from regrasp.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from regrasp.models.network.features import LEVEL
from regrasp.models.network.module import Network
from regrasp.models.network.trees import CLEAN_CLASS, FIRST_CAUSE_CLASS
from regrasp.models.sampling import AMPLE_ROWS_PER_LESSON, NO_CAUSE, ROWS_AT_ONCE, Shard
from regrasp.models.segments import CLEAN, FAILED, USUAL, Part
from regrasp.stored import write_whole

STEPS, STEPS_PER_CHECKPOINT = 500, 100
LEARNING_RATE = 5e-3
WARM_UP_SHARE = 0.1
WEIGHT_DECAY = 0.1

CLEAN_BAGS, FAILED_BAGS, BAG_ROWS = 40, 24, 4
FORECAST_ROWS = 192
FOREST_CLEAN_ROWS, FOREST_FAILED_ROWS = 2400, 1200
DISTURBED_EVERY = 3
LOOK_ALIKE_SHARE = 0.5
LASTING_ODDS = 0.5
FAILED_WEIGHT = 0.5
CAUSE_WEIGHT = 0.5
BOUND_QUANTILES = (0.15, 0.85)

GAIN_SPREAD = 0.25
BIAS_SPREAD = 0.3
CHANNEL_DROPOUT = 0.1
STREAM_DROPOUT = 0.08


@dataclass(frozen=True)
class Fit:
    """Train a network on a sample whose features are standardised. Call it on every worker.

    All workers draw the same batches, each computes the rows that its shard holds, and their
    gradients are summed.
    A member of an ensemble never learns from the fold of its own number.
    """

    network: Network
    seed: int
    supervised: bool
    streams: Int64Array
    """A number for each channel's stream."""
    checkpoint: Path | None = None
    """Where every worker can read. Training that is cut short resumes from it, to the same end."""
    device: str = "cpu"

    def __call__(self, shard: Shard) -> dict[str, Tensor]:
        """The trained weights."""
        batches = _Batches(self.network.to(self.device), shard, self.streams, self.seed)
        parameters = list(self.network.parameters())
        optimiser = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
        for step in range(self._resume(optimiser, batches), STEPS):
            if step and not step % STEPS_PER_CHECKPOINT:
                self._save(step, optimiser, batches)
                if self.supervised and Part.FAILING in shard.sample.parts:
                    batches.find_look_alikes()
            progress = (step + 1) / STEPS
            rate = min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * rate
            loss = batches.forecast_loss()
            if self.supervised:
                loss = loss + batches.failure_loss()
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            if distributed.is_initialized():
                _sum_over_workers([each.grad for each in parameters if each.grad is not None])
            optimiser.step()
        self.network.cpu()
        if self.supervised:
            self._grow_forests(batches)
        return self.network.state_dict()

    def _save(self, step: int, optimiser: torch.optim.Optimizer, batches: "_Batches") -> None:
        if self.checkpoint and not _rank():
            states = self.network.state_dict(), optimiser.state_dict()
            torch.save(
                (step, *states, json.dumps(batches.random.bit_generator.state)),
                file := io.BytesIO(),
            )
            write_whole(self.checkpoint, file.getvalue())

    def _resume(self, optimiser: torch.optim.Optimizer, batches: "_Batches") -> int:
        """The step to go on from."""
        if not self.checkpoint or not self.checkpoint.exists():
            return 0
        step, weights, moments, random = torch.load(
            io.BytesIO(self.checkpoint.read_bytes()), self.device
        )
        self.network.load_state_dict(weights)
        optimiser.load_state_dict(moments)
        batches.random.bit_generator.state = json.loads(random)
        return int(step)

    def _grow_forests(self, batches: "_Batches") -> None:
        """The workers take the members in turn, and all of them supply each member's rows."""
        forests = self.network.forests
        workers = distributed.get_world_size() if distributed.is_initialized() else 1
        for first in range(0, forests.members, workers):
            own = None
            for member in range(first, min(first + workers, forests.members)):
                grown_on = batches.for_forest(member, np.random.default_rng([self.seed, member]))
                own = grown_on if member == first + _rank() else own
            if own:
                forests.grow(first + _rank(), *own, seed=self.seed + first + _rank())
        if distributed.is_initialized():
            for table in forests.buffers():
                distributed.all_reduce(table)


class _Batches:
    """Draws batches, and gives this worker's part of their losses."""

    def __init__(self, network: Network, shard: Shard, streams: Int64Array, seed: int) -> None:
        self.network, self.shard, self.streams = network, shard, streams
        self.sample = sample = shard.sample
        self.random = np.random.default_rng(seed)
        self.starts = sample.starts
        self.usual_rows = sample.rows_of(USUAL)
        self.fold_of_row = np.repeat(sample.folds, sample.sizes)
        self.clean = np.flatnonzero(np.isin(sample.parts, CLEAN))
        self.failed = np.flatnonzero(np.isin(sample.parts, FAILED))
        odds = _favour_rare(sample.causes[self.failed])
        odds[sample.parts[self.failed] == Part.LASTING] *= LASTING_ODDS
        self.failed_odds = odds / odds.sum()
        self.lesson_of_row = np.repeat(np.arange(len(sample.sizes)), sample.sizes)
        self.alike_odds = np.zeros(len(self.lesson_of_row))

    @torch.no_grad()
    def find_look_alikes(self) -> None:
        """Weigh each step of clean work by how much it looks like a failure.

        Timed failures gather at a few moments of a cycle. Against clean steps from all over it,
        a model would learn to fear those moments.
        """
        rows = self.sample.rows_of((Part.WORKING,))
        odds = torch.zeros(len(self.lesson_of_row))
        for block in np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1):
            held = block[self.shard.holds(block)]
            inputs = self.network.scales.compress(self._here(self.shard.features(held)).float())
            odds[held] = self.network.classifier(inputs)[..., 0].sigmoid().mean(0).cpu()
        if distributed.is_initialized():
            distributed.all_reduce(odds)
        self.alike_odds = odds.double().numpy()

    def _look_alikes(self, odds: Float64Array, among: int, random: Generator) -> Int64Array:
        if not odds.any():
            return np.empty(0, np.int64)
        return random.choice(len(odds), int(LOOK_ALIKE_SHARE * among), p=odds / odds.sum())

    def forecast_loss(self) -> Tensor:
        """Pinball loss of the bounds on the changes to come."""
        rows = self.random.choice(self.usual_rows, FORECAST_ROWS)
        held = self.shard.holds(rows)
        inputs, gain = self._disturb(rows, self.random, held)
        rows = rows[held]
        changes = (self._here(self.shard.changes(rows)) * gain)[..., None]
        errors = (changes - self.network.forecast(inputs)).nan_to_num(0.0)
        quantiles = self._here(BOUND_QUANTILES)
        losses = (errors * (quantiles - (errors < 0).float())).mean(dim=(2, 3, 4))
        return self._out_of_fold(losses, self.fold_of_row[rows]) / FORECAST_ROWS

    def failure_loss(self) -> Tensor:
        """Logistic loss on bags of steps, and cross-entropy on the causes of failed bags.

        A bag is as alarming as its worst step. That presses on the worst of clean steps, and lets
        a failure show in just some of its steps, as when only the outcome is known.
        """
        clean = self.random.choice(self.clean, CLEAN_BAGS)
        failed = self.random.choice(self.failed, FAILED_BAGS, p=self.failed_odds)
        lessons = np.concatenate([clean, failed])
        alike = self._look_alikes(self.alike_odds, CLEAN_BAGS, self.random)
        lessons[: len(alike)] = self.lesson_of_row[alike]
        sizes = self.sample.sizes[lessons, None]
        rows = self.starts[lessons, None] + self.random.integers(sizes, size=(len(sizes), BAG_ROWS))
        rows[: len(alike), 0] = alike
        held = self.shard.holds(self.starts[lessons])
        inputs, _ = self._disturb(rows, self.random, held)
        lessons = lessons[held]
        logits = self.network.classifier(inputs.flatten(0, 1)).unflatten(1, (-1, BAG_ROWS))

        bags = logits[..., 0].logsumexp(-1) - np.log(BAG_ROWS)
        is_failed = self._here(np.isin(self.sample.parts[lessons], FAILED))
        losses = torch.where(
            is_failed, FAILED_WEIGHT * softplus(-bags) / FAILED_BAGS, softplus(bags) / CLEAN_BAGS
        )
        causes = self._here(self.sample.causes[lessons])
        is_cause = causes[:, None] == self._here(np.arange(self.network.shape.causes))
        named = (logits[..., 1:].log_softmax(-1).mean(2) * is_cause).sum(-1)
        losses = losses - CAUSE_WEIGHT * named / FAILED_BAGS
        return self._out_of_fold(losses, self.sample.folds[lessons])

    def for_forest(self, member: int, random: Generator) -> tuple[Float32Array, Int64Array] | None:
        """Rows and their classes from outside a member's fold, unless no failure is left there.

        The perceptrons weigh each lesson alike, and the forests each step.
        """
        sample = self.sample
        rows_seen = sample.sizes * (sample.folds != member)
        clean_odds = rows_seen[self.clean]
        odds = self.failed_odds * rows_seen[self.failed].clip(max=AMPLE_ROWS_PER_LESSON)
        if not clean_odds.any() or not odds.any():
            return None
        clean = random.choice(self.clean, FOREST_CLEAN_ROWS, p=clean_odds / clean_odds.sum())
        failed = random.choice(self.failed, FOREST_FAILED_ROWS, p=odds / odds.sum())
        lessons = np.concatenate([clean, failed])
        rows = self.starts[lessons] + random.integers(sample.sizes[lessons])
        odds = self.alike_odds * (self.fold_of_row != member)
        alike = self._look_alikes(odds, FOREST_CLEAN_ROWS, random)
        rows[: len(alike)] = alike
        held, scales = self.shard.holds(rows), self.network.scales
        inputs = torch.zeros(len(rows), *scales.feature.shape)
        here = torch.from_numpy(held)
        inputs[here] = scales.compress(self.shard.features(rows[held]).float())
        # Trees cannot average a disturbance away, so most of their rows are left as they are.
        some = slice(None, None, DISTURBED_EVERY)
        inputs[some][here[some]], _ = self._disturb(rows[some], random, held[some])
        if distributed.is_initialized():
            distributed.all_reduce(inputs)
        classes = np.full(len(lessons), CLEAN_CLASS)
        classes[FOREST_CLEAN_ROWS:] = FIRST_CAUSE_CLASS + sample.causes[failed]
        return inputs.flatten(1).numpy(), classes

    def _disturb(
        self, rows: Int64Array, random: Generator, held: BoolArray
    ) -> tuple[Tensor, Tensor]:
        """The rows held here as on another day: other gains and biases, and sensors absent."""
        size = (*rows.shape, self.network.shape.channels)
        gain, bias = self._here(random.standard_normal((2, *size), np.float32)[:, held])
        is_present = random.random(size) >= CHANNEL_DROPOUT
        if streams := self.streams.max():
            is_present &= (random.random((*rows.shape, streams + 1)) >= STREAM_DROPOUT)[
                ..., self.streams
            ]
        present = self._here(is_present[held])
        gain = (GAIN_SPREAD * gain).exp()[..., None]
        standard = self._here(self.shard.features(rows[held])) * gain
        standard[..., LEVEL] += BIAS_SPREAD * bias
        return self.network.scales.compress(standard) * present[..., None], gain

    def _out_of_fold(self, losses: Tensor, folds: Int64Array) -> Tensor:
        """The sum of members x cases, without each member's own fold."""
        return (losses * self._here(np.arange(self.network.shape.members)[:, None] != folds)).sum()

    def _here(self, values: object) -> Tensor:
        """On the network's device."""
        return torch.as_tensor(values, device=self.network.slope.device)


def _rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def _favour_rare(causes: Int64Array) -> Float64Array:
    """Odds of drawing each failure, halfway between equal for all failures and for all causes."""
    return np.asarray(np.bincount(causes - NO_CAUSE)[causes - NO_CAUSE] ** -0.5)


def _sum_over_workers(gradients: list[Tensor]) -> None:
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    distributed.all_reduce(flat)
    sums = torch.split(flat, [gradient.numel() for gradient in gradients])
    for gradient, summed in zip(gradients, sums, strict=True):
        gradient.copy_(summed.view_as(gradient))
