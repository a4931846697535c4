"""Training data in memory: sequences, stratified samples of their steps, and class weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from regrasp.align.channels import held_values
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Example, Signals
from regrasp.core.signals import select, take, with_history
from regrasp.models.causal import chunks
from regrasp.models.segments import (
    CLEAN,
    FAILED,
    LabelInterpretation,
    LabelledSegment,
    SegmentKind,
    segments_of,
)
from regrasp.models.survey import SurveyedEpisode, segments_within
from regrasp_runtime.inputs import InputMap

Features = Callable[[Tensor], Tensor]
"""A causal function: it gives a row for each step of 3 x steps x inputs."""
WITHOUT_HISTORY_EVERY = 4
"""Every nth episode is loaded without its history, as a model must score both kinds."""
AMPLE_ROWS_PER_SEGMENT = 24
NO_CAUSE = -1
CLEAN_SHARES = {
    (SegmentKind.WORKING,): 0.8,
    (SegmentKind.RECOVERED,): 0.1,
    (SegmentKind.BETWEEN, SegmentKind.IDLE): 0.1,
    (SegmentKind.REJECTED,): 0.1,
    (SegmentKind.UNREMARKED,): 0.3,
}
"""Idle time is plentiful and easy. In its natural share it would crowd out the robot at work."""


@dataclass(frozen=True)
class TrainingSequence:
    """An episode or a slice of one, with its targets. Steps are counted from its first."""

    entry: SurveyedEpisode
    time_ns: Int64Array
    values: Tensor
    """3 x steps x inputs: last, lowest and highest values. They begin `lead` steps earlier."""
    lead: int
    segments: tuple[LabelledSegment, ...]

    def computed(self, function: Features, memory: int) -> Iterator[Tensor]:
        """The rows that a causal function gives for the sequence's own steps, chunk by chunk."""
        for chunk in chunks(self.values, memory, self.lead):
            yield function(chunk.values)[chunk.lead :]


def starts_recoveries(sequences: Sequence[TrainingSequence]) -> bool:
    """Whether most failures were answered, so that an alarm will make the robot act."""
    truths = (sequence.entry.truth for sequence in sequences if not sequence.entry.start)
    failures = (failure for truth in truths if truth for failure in truth.failures)
    timed = [failure for failure in failures if failure.onset_ns is not None]
    timed = [failure for failure in timed if failure.attempts or not failure.is_by_verdict]
    return 2 * sum(bool(failure.attempts) for failure in timed) > len(timed)


def load_sequences(
    examples: Sequence[Example],
    entries: Sequence[SurveyedEpisode],
    channels: Sequence[str],
    inputs: InputMap,
    memory: int,
) -> Iterator[tuple[TrainingSequence, Signals]]:
    """Load each entry with up to `memory` earlier steps, and give its raw signals too."""
    for index, of_episode in groupby(entries, key=lambda entry: entry.index):
        own, example = list(of_episode), examples[index]
        signals, lead = with_history(example, memory if index % WITHOUT_HISTORY_EVERY else 0)
        signals, segments = select(signals, channels), segments_of(example, own[0].truth)
        for entry in own:
            start, stop = lead + entry.start, lead + entry.stop
            led = take(signals, slice(max(start - memory, 0), stop))
            held = held_values(led, inputs)
            values = torch.from_numpy(np.ascontiguousarray(inputs.apply(held)))
            within = tuple(segments_within(segments, entry.start, entry.stop))
            time_ns = signals.time_ns[start:stop].copy()
            sequence = TrainingSequence(entry, time_ns, values, min(start, memory), within)
            yield sequence, take(signals, slice(start, stop))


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
        kinds = np.array([*map(interpretation.kind_of, self.segments)], np.int64)
        return replace(self, kinds=kinds)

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
    features_of: Features,
    memory: int,
    rows: int,
    random: np.random.Generator,
) -> TrainingSample:
    """About so many rows: half of them spread evenly over the segments, and half over the steps."""
    segment_count = sum(len(sequence.segments) for sequence in sequences)
    least = min(max(rows // (2 * segment_count), 1), AMPLE_ROWS_PER_SEGMENT)
    step_count = sum(sequence.entry.steps for sequence in sequences)
    share = max(0, rows - least * segment_count) / step_count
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
            features.append(_rows_at(steps, sequence.computed(features_of, memory)))
            drawn += kept
    return TrainingSample(torch.cat(features), tuple(drawn), *np.array(described, np.int64).T)


def _rows_at(steps: Int64Array, chunked: Iterator[Tensor]) -> Tensor:
    order, first, found = np.argsort(steps), 0, []
    for rows in chunked:
        inside = steps[order][(first <= steps[order]) & (steps[order] < first + len(rows))]
        found.append(rows[inside - first])
        first += len(rows)
    return torch.cat(found)[np.argsort(order)]
