"""The spans of the training stretches on which scores out of fold are judged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from regrasp.core.arrays import BoolArray, Float32Array, Int64Array
from regrasp.core.labels.tolerance import Tolerance
from regrasp.core.labels.truth import Truth
from regrasp.core.series import during
from regrasp.models.segments import FAILED, LabelReading, Part
from regrasp.models.stretches import Stretch

SMOOTHINGS = (1, 4, 16, 64)
QUARTERS = 4
NO_PART = -1
MOST_STEPS_COMPARED = 20_000


@dataclass
class Spans:
    """Sets of steps, each of which is one case."""

    steps: list[Int64Array] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.steps)

    def __add__(self, other: "Spans") -> "Spans":
        return Spans(self.steps + other.steps)

    def peaks(self, scores: Float32Array) -> Float32Array:
        """The highest score of each case."""
        if not self.steps:
            return np.empty((0, *scores.shape[1:]), scores.dtype)
        starts = np.cumsum([0, *map(len, self.steps[:-1])])
        return np.maximum.reduceat(scores[np.concatenate(self.steps)], starts)


class Cases:
    """Steps are counted along all stretches, with a gap before each that smoothing cannot cross."""

    def __init__(self, stretches: Sequence[Stretch], reading: LabelReading) -> None:
        self.clean_episodes, self.clean_executions = Spans(), Spans()
        self.beside_failures = Spans()
        """The clean work in an execution that has a failure, or in one stretch of a long one."""
        self.recovered = Spans()
        self.unlabelled, self.unlabelled_quarters = Spans(), Spans()
        self.up_to_onset, self.in_time, self.while_failing = Spans(), Spans(), Spans()
        """For each failure: up to its onset, as long as an alarm is in time, and to its end."""
        self.naming: defaultdict[str, Spans] = defaultdict(Spans)
        """For each cause, the steps of its failures in which the last alarm in time would fall."""
        truths = (stretch.entry.truth for stretch in stretches if not stretch.entry.start)
        timed = [failure for truth in truths if truth for failure in truth.failures if failure.onset_ns is not None]
        self.starts_recoveries = 2 * sum(bool(failure.attempts) for failure in timed) > len(timed)
        """Whether most failures were answered, so that an alarm will make the robot act."""
        self.premature = Spans()
        """For each failure, the time in which an alarm catches it though it has not yet begun."""
        self.stretches_per_episode = len(stretches) / len({stretch.entry.index for stretch in stretches})
        self._lengths = [stretch.entry.steps for stretch in stretches]
        self._gap = min(SMOOTHINGS[-1], max(self._lengths))
        self._is_cut = {stretch.entry.index for stretch in stretches if stretch.entry.start}
        parts = []
        for stretch, first in zip(stretches, self._starts(), strict=True):
            self._first = first
            parts.append(_parts_of(stretch, reading))
            if truth := stretch.entry.truth:
                self._add_clean(stretch, truth, parts[-1])
                self._add_failures(stretch, truth, parts[-1])
            elif stretch.segments:
                self._add(self.unlabelled, parts[-1] == Part.UNLABELLED)
                quarters = np.array_split(self.unlabelled.steps[-1], QUARTERS)
                self.unlabelled_quarters.steps += filter(len, quarters)
        by_step = self.joined([part.astype(np.float32) for part in parts])
        self.clean_steps = _thinned(np.isin(by_step, (Part.WORKING, Part.UNLABELLED)))
        self.failing_steps = _thinned(np.isin(by_step, (*FAILED, Part.AFTER_ONSET)))

    @property
    def smoothings(self) -> list[int]:
        """The lengths of moving average worth trying, in steps."""
        return [steps for steps in SMOOTHINGS if 2 * steps <= max(*self._lengths, 2)]

    def joined(self, of_stretches: Sequence[Float32Array]) -> Float32Array:
        """Something of each step of each stretch, as one array with NaN in the gaps."""
        gap = np.full((self._gap, *of_stretches[0].shape[1:]), np.nan, np.float32)
        return np.concatenate([part for own in of_stretches for part in (gap, own)])

    def _starts(self) -> Iterator[int]:
        first = 0
        for length in self._lengths:
            yield first + self._gap
            first += self._gap + length

    def _add(self, spans: Spans, steps: BoolArray) -> None:
        if steps.any():
            spans.steps.append(self._first + np.flatnonzero(steps))

    def _add_clean(self, stretch: Stretch, truth: Truth, parts: Int64Array) -> None:
        working, is_whole = parts == Part.WORKING, stretch.entry.index not in self._is_cut
        if is_whole and not truth.failures:
            self._add(self.clean_episodes, working)
        for execution in truth.executions:
            inside = during(stretch.time_ns, [(execution.start_ns, execution.end_ns)])
            is_clean = (
                inside.any() and not execution.failure and (is_whole or not inside[[0, -1]].any())
            )
            self._add(self.clean_executions if is_clean else self.beside_failures, inside & working)
        self._add(self.recovered, parts == Part.RECOVERED)

    def _add_failures(self, stretch: Stretch, truth: Truth, parts: Int64Array) -> None:
        time_ns = stretch.time_ns
        tolerance = Tolerance.of_grid(time_ns)
        is_failing = np.isin(parts, (*FAILED, Part.AFTER_ONSET))
        for failure, next_ns in truth.with_next_onsets():
            if (onset_ns := failure.onset_ns) is None:
                windows = [parts != NO_PART] * 3
                naming = np.arange(len(parts)) == np.flatnonzero(parts != NO_PART)[-1:]
            elif time_ns[0] - tolerance.late_ns // 2 <= onset_ns <= time_ns[-1]:
                early_ns, late_ns = onset_ns - tolerance.early_ns, onset_ns + tolerance.late_ns
                in_time = during(time_ns, [(early_ns, late_ns)])
                lasting = during(time_ns, [(onset_ns, next_ns or int(time_ns[-1]))]) & is_failing
                before = during(time_ns, [(early_ns, onset_ns + tolerance.lookahead_ns)])
                windows = [before if before.any() else in_time, in_time, in_time | lasting]
                naming = in_time & lasting
                self._add(self.premature, before & ~is_failing)
            else:
                continue
            kinds = self.up_to_onset, self.in_time, self.while_failing
            for spans, steps in zip(kinds, windows if windows[1].any() else (), strict=False):
                self._add(spans, steps)
            if failure.cause:
                self._add(self.naming[failure.cause], naming)


def _parts_of(stretch: Stretch, reading: LabelReading) -> Int64Array:
    parts = np.full(stretch.entry.steps, NO_PART)
    for segment in stretch.segments:
        parts[segment.steps] = reading.part_of(segment)
    return parts


def _thinned(is_chosen: BoolArray) -> Int64Array:
    steps = np.flatnonzero(is_chosen)
    return steps[:: len(steps) // MOST_STEPS_COMPARED + 1]
