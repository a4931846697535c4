"""The validation cases on which out-of-fold scores are compared and calibrated."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from regrasp.core.arrays import BoolArray, Float32Array, Int64Array
from regrasp.core.labels.truth import Tolerance, Truth
from regrasp.core.series import during
from regrasp.models.segments import FAILED, LabelInterpretation, SegmentKind
from regrasp.models.sequences import TrainingSequence

SMOOTHINGS = (1, 4, 16, 64)
QUARTERS = 4
NO_KIND = -1
MOST_STEPS_COMPARED = 20_000


@dataclass
class CaseSteps:
    """Some cases, each given by its steps."""

    steps: list[Int64Array] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.steps)

    def __add__(self, other: "CaseSteps") -> "CaseSteps":
        return CaseSteps(self.steps + other.steps)

    def peaks(self, scores: Float32Array) -> Float32Array:
        """The highest score of each case."""
        if not self.steps:
            return np.empty((0, *scores.shape[1:]), scores.dtype)
        starts = np.cumsum([0, *map(len, self.steps[:-1])])
        return np.maximum.reduceat(scores[np.concatenate(self.steps)], starts)


class ValidationCases:
    """The failure-free cases and the failures among the training sequences.

    Steps are numbered across all of them, with a gap before each that smoothing cannot cross.
    """

    def __init__(
        self, sequences: Sequence[TrainingSequence], interpretation: LabelInterpretation
    ) -> None:
        self.clean_episodes, self.clean_executions = CaseSteps(), CaseSteps()
        self.beside_failures = CaseSteps()
        """The clean work in an execution that has a failure, or in one sequence of a long one."""
        self.recovered = CaseSteps()
        self.unlabelled, self.unlabelled_quarters = CaseSteps(), CaseSteps()
        self.up_to_onset, self.in_time, self.while_failing = CaseSteps(), CaseSteps(), CaseSteps()
        """For each failure: up to its onset, as long as an alarm is in time, and to its end."""
        self.naming: defaultdict[str, CaseSteps] = defaultdict(CaseSteps)
        """For each cause, the steps of its failures in which the last alarm in time would fall."""
        truths = (sequence.entry.truth for sequence in sequences if not sequence.entry.start)
        failures = (failure for truth in truths if truth for failure in truth.failures)
        timed = [failure for failure in failures if failure.onset_ns is not None]
        self.starts_recoveries = 2 * sum(bool(failure.attempts) for failure in timed) > len(timed)
        """Whether most failures were answered, so that an alarm will make the robot act."""
        self.premature = CaseSteps()
        """For each failure, the time in which an alarm catches it though it has not yet begun."""
        episodes = {sequence.entry.index for sequence in sequences}
        self.sequences_per_episode = len(sequences) / len(episodes)
        self._lengths = [sequence.entry.steps for sequence in sequences]
        self._gap = min(SMOOTHINGS[-1], max(self._lengths))
        self._is_cut = {sequence.entry.index for sequence in sequences if sequence.entry.start}
        kinds = []
        for sequence, first in zip(sequences, self._starts(), strict=True):
            self._first = first
            kinds.append(_kinds_of(sequence, interpretation))
            if truth := sequence.entry.truth:
                self._add_clean(sequence, truth, kinds[-1])
                self._add_failures(sequence, truth, kinds[-1])
            elif sequence.segments:
                self._add(self.unlabelled, kinds[-1] == SegmentKind.UNLABELLED)
                quarters = np.array_split(self.unlabelled.steps[-1], QUARTERS)
                self.unlabelled_quarters.steps += filter(len, quarters)
        by_step = self.joined([kind.astype(np.float32) for kind in kinds])
        self.clean_steps = _thinned(np.isin(by_step, (SegmentKind.WORKING, SegmentKind.UNLABELLED)))
        self.failing_steps = _thinned(np.isin(by_step, (*FAILED, SegmentKind.AFTER_ONSET)))

    @property
    def smoothings(self) -> list[int]:
        """The lengths of moving average worth trying, in steps."""
        return [steps for steps in SMOOTHINGS if 2 * steps <= max(*self._lengths, 2)]

    def joined(self, of_sequences: Sequence[Float32Array]) -> Float32Array:
        """Concatenate per-step values, with NaN in the gaps."""
        gap = np.full((self._gap, *of_sequences[0].shape[1:]), np.nan, np.float32)
        return np.concatenate([rows for values in of_sequences for rows in (gap, values)])

    def _starts(self) -> Iterator[int]:
        first = 0
        for length in self._lengths:
            yield first + self._gap
            first += self._gap + length

    def _add(self, spans: CaseSteps, steps: BoolArray) -> None:
        if steps.any():
            spans.steps.append(self._first + np.flatnonzero(steps))

    def _add_clean(self, sequence: TrainingSequence, truth: Truth, kinds: Int64Array) -> None:
        working, is_whole = kinds == SegmentKind.WORKING, sequence.entry.index not in self._is_cut
        if is_whole and not truth.failures:
            self._add(self.clean_episodes, working)
        for execution in truth.executions:
            inside = during(sequence.time_ns, [(execution.start_ns, execution.end_ns)])
            is_clean = (
                inside.any() and not execution.failure and (is_whole or not inside[[0, -1]].any())
            )
            self._add(self.clean_executions if is_clean else self.beside_failures, inside & working)
        self._add(self.recovered, kinds == SegmentKind.RECOVERED)

    def _add_failures(self, sequence: TrainingSequence, truth: Truth, kinds: Int64Array) -> None:
        time_ns = sequence.time_ns
        tolerance = Tolerance.of_grid(time_ns)
        is_failing = np.isin(kinds, (*FAILED, SegmentKind.AFTER_ONSET))
        for failure, next_ns in truth.with_next_onsets():
            if (onset_ns := failure.onset_ns) is None:
                windows = [kinds != NO_KIND] * 3
                naming = np.arange(len(kinds)) == np.flatnonzero(kinds != NO_KIND)[-1:]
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
            case_sets = self.up_to_onset, self.in_time, self.while_failing
            for spans, steps in zip(case_sets, windows if windows[1].any() else (), strict=False):
                self._add(spans, steps)
            if failure.cause:
                self._add(self.naming[failure.cause], naming)


def _kinds_of(sequence: TrainingSequence, interpretation: LabelInterpretation) -> Int64Array:
    kinds = np.full(sequence.entry.steps, NO_KIND)
    for segment in sequence.segments:
        kinds[segment.steps] = interpretation.kind_of(segment)
    return kinds


def _thinned(is_chosen: BoolArray) -> Int64Array:
    steps = np.flatnonzero(is_chosen)
    return steps[:: len(steps) // MOST_STEPS_COMPARED + 1]
