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

from regrasp.arrays import Float32Array, Float64Array, Int64Array
from regrasp.learn.features import LEVEL
from regrasp.learn.lessons import CLEAN, FAILED, USUAL, Part
from regrasp.learn.network import Network
from regrasp.learn.sampling import AMPLE_ROWS_PER_LESSON, NO_CAUSE, Sample
from regrasp.learn.trees import CLEAN_CLASS, FIRST_CAUSE_CLASS
from regrasp.stored import write_whole

STEPS, STEPS_PER_CHECKPOINT = 500, 100
LEARNING_RATE = 5e-3
WARM_UP_SHARE = 0.1
WEIGHT_DECAY = 0.1

CLEAN_BAGS, FAILED_BAGS, BAG_ROWS = 40, 24, 4
FORECAST_ROWS = 192
FOREST_CLEAN_ROWS, FOREST_FAILED_ROWS = 2400, 1200
DISTURBED_EVERY = 3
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

    All workers draw the same batches, each computes its share, and their gradients are summed.
    A member of an ensemble never learns from the fold of its own number.
    """

    network: Network
    sample: Sample
    seed: int
    supervised: bool
    streams: Int64Array
    """A number for each channel's stream."""
    checkpoint: Path | None = None
    """Where every worker can read. Training that is cut short resumes from it, to the same end."""
    device: str = "cpu"

    def __call__(self) -> dict[str, Tensor]:
        """The trained weights."""
        batches = _Batches(self.network.to(self.device), self.sample, self.streams, self.seed)
        parameters = list(self.network.parameters())
        optimiser = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
        for step in range(self._resume(optimiser, batches), STEPS):
            if step and not step % STEPS_PER_CHECKPOINT:
                self._save(step, optimiser, batches)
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
        if self.checkpoint and not batches.share.start:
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
        forests = self.network.forests
        for member in range(forests.members)[batches.share]:
            random = np.random.default_rng([self.seed, member])
            if grown_on := batches.for_forest(member, random):
                forests.grow(member, *grown_on, seed=self.seed + member)
        if distributed.is_initialized():
            for table in forests.buffers():
                distributed.all_reduce(table)


class _Batches:
    """Draws batches, and gives this worker's part of their losses."""

    def __init__(self, network: Network, sample: Sample, streams: Int64Array, seed: int) -> None:
        self.network, self.sample, self.streams = network, sample, streams
        self.random = np.random.default_rng(seed)
        self.share = slice(None)
        if distributed.is_initialized():
            self.share = slice(distributed.get_rank(), None, distributed.get_world_size())
        self.starts = sample.starts
        self.usual_rows = sample.rows_of(USUAL)
        self.fold_of_row = np.repeat(sample.folds, sample.sizes)
        self.clean = np.flatnonzero(np.isin(sample.parts, CLEAN))
        self.failed = np.flatnonzero(np.isin(sample.parts, FAILED))
        odds = _favour_rare(sample.causes[self.failed])
        odds[sample.parts[self.failed] == Part.LASTING] *= LASTING_ODDS
        self.failed_odds = odds / odds.sum()

    def forecast_loss(self) -> Tensor:
        """Pinball loss of the bounds on the changes to come."""
        rows = self.random.choice(self.usual_rows, FORECAST_ROWS)
        inputs, gain = self._disturb(rows, self.random, self.share)
        rows = rows[self.share]
        changes = (self._here(self.sample.changes[rows]) * gain)[..., None]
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
        offsets = self.random.integers(
            self.sample.sizes[lessons, None], size=(len(lessons), BAG_ROWS)
        )
        inputs, _ = self._disturb(self.starts[lessons, None] + offsets, self.random, self.share)
        lessons = lessons[self.share]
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
        # Trees cannot average a disturbance away, so most of their rows are left as they are.
        inputs = self.network.scales.compress(sample.features[torch.from_numpy(rows)].float())
        inputs[::DISTURBED_EVERY], _ = self._disturb(rows[::DISTURBED_EVERY], random, slice(None))
        classes = np.full(len(lessons), CLEAN_CLASS)
        classes[FOREST_CLEAN_ROWS:] = FIRST_CAUSE_CLASS + sample.causes[failed]
        return inputs.flatten(1).numpy(), classes

    def _disturb(self, rows: Int64Array, random: Generator, share: slice) -> tuple[Tensor, Tensor]:
        """A share of the rows as on another day: other gains and biases, and sensors absent."""
        size = (*rows.shape, self.network.shape.channels)
        gain, bias = self._here(random.standard_normal((2, *size), np.float32))[:, share]
        is_present = random.random(size) >= CHANNEL_DROPOUT
        if streams := self.streams.max():
            is_present &= (random.random((*rows.shape, streams + 1)) >= STREAM_DROPOUT)[
                ..., self.streams
            ]
        present = self._here(is_present[share])
        gain = (GAIN_SPREAD * gain).exp()[..., None]
        standard = self._here(self.sample.features[rows[share]]) * gain
        standard[..., LEVEL] += BIAS_SPREAD * bias
        return self.network.scales.compress(standard) * present[..., None], gain

    def _out_of_fold(self, losses: Tensor, folds: Int64Array) -> Tensor:
        """The sum of members x cases, without each member's own fold."""
        return (losses * self._here(np.arange(self.network.shape.members)[:, None] != folds)).sum()

    def _here(self, values: object) -> Tensor:
        """On the network's device."""
        return torch.as_tensor(values, device=self.network.slope.device)


def _favour_rare(causes: Int64Array) -> Float64Array:
    """Odds of drawing each failure, halfway between equal for all failures and for all causes."""
    return np.asarray(np.bincount(causes - NO_CAUSE)[causes - NO_CAUSE] ** -0.5)


def _sum_over_workers(gradients: list[Tensor]) -> None:
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    distributed.all_reduce(flat)
    sums = torch.split(flat, [gradient.numel() for gradient in gradients])
    for gradient, summed in zip(gradients, sums, strict=True):
        gradient.copy_(summed.view_as(gradient))
