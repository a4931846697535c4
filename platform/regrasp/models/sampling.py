"""Rows to learn from: a sample of steps that keeps some of every labelled segment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.models.segments import CLEAN, FAILED, LabelledSegment, LabelReading, Part
from regrasp.models.stretches import Stretch

AMPLE_ROWS_PER_SEGMENT = 24
NO_CAUSE = -1
CLEAN_SHARES = {(Part.WORKING,): 0.8, (Part.RECOVERED,): 0.1, (Part.BETWEEN, Part.IDLE): 0.1}
"""Idle time is plentiful and easy. In its natural share it would crowd out the robot at work."""


@dataclass(frozen=True)
class TrainingSample:
    """A segment's rows lie together. All fields but the first have an item for each segment."""

    features: Tensor
    segments: tuple[LabelledSegment, ...]
    """With only the steps that were drawn."""
    lengths: Int64Array
    """How many steps it had."""
    parts: Int64Array
    causes: Int64Array
    stretches: Int64Array
    folds: Int64Array

    @property
    def sizes(self) -> Int64Array:
        return np.array([len(segment.steps) for segment in self.segments])

    def by_row(self, of_segments: Int64Array) -> Int64Array:
        return np.repeat(of_segments, self.sizes)

    def rows_of(self, parts: Sequence[int]) -> Int64Array:
        return np.flatnonzero(np.isin(self.by_row(self.parts), parts))

    def under(self, reading: LabelReading) -> "TrainingSample":
        """With the parts that the labels leave open settled."""
        return replace(self, parts=np.array([*map(reading.part_of, self.segments)], np.int64))

    def clean_odds(self) -> Float64Array:
        """How much each row should count among the clean ones."""
        odds = np.zeros(len(self.segments))
        for parts, share in CLEAN_SHARES.items():
            steps = self.lengths * np.isin(self.parts, parts)
            odds += share * steps / max(steps.sum(), 1)
        return np.repeat(odds / self.sizes, self.sizes) * np.isin(self.by_row(self.parts), CLEAN)

    def failing_odds(self) -> Float64Array:
        """The same among failing rows. Long failures and common causes count less than in full."""
        is_failing = np.isin(self.parts, FAILED)
        odds = np.sqrt(self.lengths) * is_failing
        odds[is_failing] *= favour_rare(self.causes[is_failing])
        return np.repeat(odds / self.sizes, self.sizes)


def favour_rare(causes: Int64Array) -> Float64Array:
    """Odds of drawing each failure, halfway between equal for all failures and for all causes."""
    return np.asarray(np.bincount(causes - NO_CAUSE)[causes - NO_CAUSE] ** -0.5)


def draw_sample(
    stretches: Sequence[Stretch],
    causes: Sequence[str],
    features_of: Callable[[Tensor], Tensor],
    memory: int,
    rows: int,
    random: np.random.Generator,
) -> TrainingSample:
    """About so many rows: half of them spread evenly over the segments, and half over the steps."""
    segment_count = sum(len(stretch.segments) for stretch in stretches)
    least = min(max(rows // (2 * segment_count), 1), AMPLE_ROWS_PER_SEGMENT)
    share = max(0, rows - least * segment_count) / sum(stretch.entry.steps for stretch in stretches)
    features, drawn, described = [], [], []
    for number, stretch in enumerate(stretches):
        kept = []
        for segment in stretch.segments:
            length = len(segment.steps)
            size = min(length, least + int(share * length))
            kept.append(replace(segment, steps=random.choice(segment.steps, size, replace=False)))
            cause = causes.index(segment.cause) if segment.cause in causes else NO_CAUSE
            described.append((length, segment.part, cause, number, stretch.entry.fold))
        if kept:
            steps = np.concatenate([segment.steps for segment in kept])
            features.append(_features_at(steps, stretch, features_of, memory))
            drawn += kept
    return TrainingSample(torch.cat(features), tuple(drawn), *np.array(described, np.int64).T)


def _features_at(
    steps: Int64Array, stretch: Stretch, features_of: Callable[[Tensor], Tensor], memory: int
) -> Tensor:
    order, first, found = np.argsort(steps), 0, []
    for rows in stretch.computed(features_of, memory):
        inside = steps[order][(first <= steps[order]) & (steps[order] < first + len(rows))]
        found.append(rows[inside - first])
        first += len(rows)
    return torch.cat(found)[np.argsort(order)]
