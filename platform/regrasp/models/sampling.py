"""Stratified sampling of training steps, and the weights that balance their classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.models.segments import CLEAN, FAILED, LabelInterpretation, LabelledSegment, SegmentKind
from regrasp.models.sequences import TrainingSequence

AMPLE_ROWS_PER_SEGMENT = 24
NO_CAUSE = -1
CLEAN_SHARES = {
    (SegmentKind.WORKING,): 0.8,
    (SegmentKind.RECOVERED,): 0.1,
    (SegmentKind.BETWEEN, SegmentKind.IDLE): 0.1,
}
"""Idle time is plentiful and easy. In its natural share it would crowd out the robot at work."""


@dataclass(frozen=True)
class TrainingSample:
    """A segment's rows lie together. All fields but the first have an item for each segment."""

    features: Tensor
    segments: tuple[LabelledSegment, ...]
    """Each segment, with only those of its steps that were drawn."""
    lengths: Int64Array
    """How many steps the segment had before sampling."""
    kinds: Int64Array
    causes: Int64Array
    sequences: Int64Array
    folds: Int64Array

    @property
    def sizes(self) -> Int64Array:
        return np.array([len(segment.steps) for segment in self.segments])

    def by_row(self, of_segments: Int64Array) -> Int64Array:
        return np.repeat(of_segments, self.sizes)

    def rows_of(self, kinds: Sequence[int]) -> Int64Array:
        return np.flatnonzero(np.isin(self.by_row(self.kinds), kinds))

    def under(self, interpretation: LabelInterpretation) -> "TrainingSample":
        """The sample with its open segments labelled as an interpretation says."""
        return replace(
            self, kinds=np.array([*map(interpretation.kind_of, self.segments)], np.int64)
        )

    def clean_weights(self) -> Float64Array:
        """Each row's sampling weight among the clean rows."""
        odds = np.zeros(len(self.segments))
        for kinds, share in CLEAN_SHARES.items():
            steps = self.lengths * np.isin(self.kinds, kinds)
            odds += share * steps / max(steps.sum(), 1)
        return np.repeat(odds / self.sizes, self.sizes) * np.isin(self.by_row(self.kinds), CLEAN)

    def failing_weights(self) -> Float64Array:
        """Each row's weight among the failing rows. Long failures and common causes are damped."""
        is_failing = np.isin(self.kinds, FAILED)
        odds = np.sqrt(self.lengths) * is_failing
        odds[is_failing] *= class_balance(self.causes[is_failing])
        return np.repeat(odds / self.sizes, self.sizes)


def class_balance(causes: Int64Array) -> Float64Array:
    """Class balancing: each failure's weight is the inverse square root of its cause's count."""
    return np.asarray(np.bincount(causes - NO_CAUSE)[causes - NO_CAUSE] ** -0.5)


def draw_sample(
    sequences: Sequence[TrainingSequence],
    causes: Sequence[str],
    features_of: Callable[[Tensor], Tensor],
    memory: int,
    rows: int,
    random: np.random.Generator,
) -> TrainingSample:
    """About so many rows: half of them spread evenly over the segments, and half over the steps."""
    segment_count = sum(len(sequence.segments) for sequence in sequences)
    least = min(max(rows // (2 * segment_count), 1), AMPLE_ROWS_PER_SEGMENT)
    share = max(0, rows - least * segment_count) / sum(
        sequence.entry.steps for sequence in sequences
    )
    features, drawn, described = [], [], []
    for number, sequence in enumerate(sequences):
        kept = []
        for segment in sequence.segments:
            length = len(segment.steps)
            size = min(length, least + int(share * length))
            kept.append(replace(segment, steps=random.choice(segment.steps, size, replace=False)))
            cause = causes.index(segment.cause) if segment.cause in causes else NO_CAUSE
            described.append((length, segment.kind, cause, number, sequence.entry.fold))
        if kept:
            steps = np.concatenate([segment.steps for segment in kept])
            features.append(_features_at(steps, sequence, features_of, memory))
            drawn += kept
    return TrainingSample(torch.cat(features), tuple(drawn), *np.array(described, np.int64).T)


def _features_at(
    steps: Int64Array,
    sequence: TrainingSequence,
    features_of: Callable[[Tensor], Tensor],
    memory: int,
) -> Tensor:
    order, first, found = np.argsort(steps), 0, []
    for rows in sequence.computed(features_of, memory):
        inside = steps[order][(first <= steps[order]) & (steps[order] < first + len(rows))]
        found.append(rows[inside - first])
        first += len(rows)
    return torch.cat(found)[np.argsort(order)]
