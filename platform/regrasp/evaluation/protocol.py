"""The evaluation protocol: score one episode's prediction against its ground truth.

An execution's score is the highest from its start up to the failure's onset, or to its end. A
failure is caught by an alarm from 2 s before to 1 s after its onset, and named if the last such
alarm has its cause. A false alarm is any alarm in an execution without failure. All durations
count recorded time alone.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Float32Array, Int64Array
from regrasp.core.labels.truth import (
    Failure,
    RecoveryAttempt,
    Tolerance,
    Truth,
    step_of,
    truth_to_score,
)
from regrasp.core.records import Example, LabelSource
from regrasp.core.series import Span, during, rows_between
from regrasp.core.signals import is_recorded
from regrasp.core.units import NS_PER_S
from regrasp.models.interface import Prediction
from regrasp_runtime.alarms import Alarm

STEPS_KEPT = 32
Spans = dict[Failure, "FailureSpans"]


@dataclass(frozen=True)
class ExecutionResult:
    """How one execution was scored. The late figures run to the end of the time to catch."""

    failure: Failure | None
    score: float
    late_score: float
    alarms: int
    duration_ns: int
    whole_score: float = 0
    """The highest until the failure is over."""
    has_early_alarm: bool | None = None
    """Whether one came too long before the onset. None if there was no such time."""


@dataclass(frozen=True)
class FailureResult:
    """A failure, with the alarms that were in time. If its time is unknown, those are all."""

    failure: Failure
    alarms: tuple[Alarm, ...]
    is_noticed: bool = False
    """Whether any alarm came before it was over, in time or not."""

    @property
    def named_cause(self) -> str | None:
        """The cause that the last alarm gave."""
        return self.alarms[-1].cause if self.alarms else None

    @property
    def delay_s(self) -> float | None:
        """From the onset to the first alarm, which is negative if the alarm came first."""
        if not self.alarms or self.failure.onset_ns is None:
            return None
        return (self.alarms[0].time_ns - self.failure.onset_ns) / NS_PER_S

    @property
    def chosen_attempt(self) -> RecoveryAttempt | None:
        """What came of the recovery that the last alarm chose, if the robot tried it."""
        chosen = self.alarms[-1].recovery if self.alarms else None
        return next((tried for tried in self.failure.attempts if tried.recovery == chosen), None)


@dataclass(frozen=True)
class EpisodeResult:
    """All that scores need of one episode, without its signals."""

    group: str
    source: LabelSource
    executions: tuple[ExecutionResult, ...]
    failures: tuple[FailureResult, ...]
    alarms_outside: int
    outside_ns: int
    """Outside executions, but for the time from a failure to the next execution."""
    alarms_after: int = 0
    after_ns: int = 0
    """The time from a failure to the next execution."""
    failing_steps: "StepScores | None" = None
    clean_steps: "StepScores | None" = None


@dataclass(frozen=True)
class StepScores:
    """The scores of some steps, as evenly spaced quantiles."""

    quantiles: tuple[float, ...]
    steps: int

    @classmethod
    def of(cls, scores: Float32Array) -> "StepScores | None":
        if not len(scores):
            return None
        count = min(len(scores), STEPS_KEPT)
        ranks = ((np.arange(count) + 0.5) * len(scores) / count).astype(int)
        return cls(tuple(np.sort(scores)[ranks].tolist()), len(scores))


def score_episode(
    example: Example, prediction: Prediction, idle_phases: Collection[str]
) -> EpisodeResult | None:
    """Score a prediction. None if the episode has no labels to score it by."""
    truth = truth_to_score(example, idle_phases)
    if truth is None:
        return None
    prediction = _within(prediction, example)
    time_ns, episode = prediction.time_ns, example.episode
    tolerance, recorded = Tolerance.of_grid(time_ns), is_recorded(example.signals)
    step_ns = step_of(time_ns)
    alarms_ns = np.array([alarm.time_ns for alarm in prediction.alarms], np.int64)
    whole = episode.start_ns, max(episode.end_ns, int(time_ns.max(initial=0)))
    spans = failure_spans(truth, whole, tolerance)
    failures = []
    for failure in truth.failures:
        in_time = _alarms_between(prediction, *spans[failure].in_time)
        is_noticed = bool(_alarms_between(prediction, *spans[failure].until_over))
        failures.append(FailureResult(failure, in_time, is_noticed))
    at_work, executions = [], []
    for run in truth.executions:
        at_work.append((run.start_ns, whole[1] if run.end_ns == episode.end_ns else run.end_ns))
        duration_ns = int(recorded[rows_between(time_ns, run.start_ns, run.end_ns)].sum()) * step_ns
        result = _score_execution(run.failure, at_work[-1], spans, prediction, duration_ns)
        executions.append(result)
    judged = [*at_work, *(periods.in_time for periods in spans.values())]
    after = [periods.aftermath for periods in spans.values()]

    def count(times_ns: Int64Array) -> tuple[int, int]:
        """How many lie outside the executions: away from failures, and in their aftermath."""
        is_outside, is_after = ~during(times_ns, judged), during(times_ns, after)
        return int((is_outside & ~is_after).sum()), int((is_outside & is_after).sum())

    alarms, steps_outside = count(alarms_ns), count(time_ns[recorded])
    is_doubtful = during(time_ns, [periods.doubtful for periods in spans.values()])
    is_clean = during(time_ns, at_work) & ~is_doubtful
    is_failing = during(time_ns, [periods.failing for periods in spans.values()])
    return EpisodeResult(
        episode.group,
        truth.source,
        tuple(executions),
        tuple(failures),
        alarms_outside=alarms[0],
        outside_ns=steps_outside[0] * step_ns,
        alarms_after=alarms[1],
        after_ns=steps_outside[1] * step_ns,
        failing_steps=StepScores.of(prediction.score[is_failing & recorded]),
        clean_steps=StepScores.of(prediction.score[is_clean & recorded]),
    )


@dataclass(frozen=True)
class FailureSpans:
    onset_ns: int
    """The onset, plus on a slow grid the rest of its step."""
    in_time: Span
    failing: Span
    """The span in which the failure is known to show."""
    until_over: Span
    doubtful: Span
    """The span that is not known to be clean."""
    aftermath: Span
    """From the onset until the next execution."""


def failure_spans(truth: Truth, whole: Span, tolerance: Tolerance) -> Spans:
    """A failure without an end may last to the next execution, or halfway to the next failure."""
    never, spans = (whole[1] + 1, whole[1]), {}
    for failure, next_ns in truth.with_next_onsets():
        if (onset_ns := failure.onset_ns) is None:
            spans[failure] = FailureSpans(whole[1], whole, never, whole, whole, whole)
            continue
        early_ns, late_ns = onset_ns - tolerance.early_ns, onset_ns + tolerance.late_ns
        later_ns = (run.start_ns - 1 for run in truth.executions if run.start_ns > late_ns)
        resumes_ns = over_ns = next(later_ns, whole[1])
        if next_ns:
            over_ns = min(over_ns, (onset_ns + next_ns) // 2)
        over_ns = max(failure.end_ns or over_ns, late_ns)
        seen_ns = onset_ns + tolerance.lookahead_ns
        spans[failure] = FailureSpans(
            onset_ns=seen_ns,
            in_time=(early_ns, late_ns),
            failing=(onset_ns, max(failure.end_ns or late_ns, seen_ns)),
            until_over=(early_ns, over_ns),
            doubtful=(onset_ns if tolerance.lookahead_ns else early_ns, over_ns),
            aftermath=(onset_ns, resumes_ns),
        )
    return spans


def _score_execution(
    failure: Failure | None, span: Span, spans: Spans, prediction: Prediction, duration_ns: int
) -> ExecutionResult:
    start_ns, own = span[0], spans[failure] if failure else None
    ends_ns = (own.onset_ns, own.in_time[1], own.until_over[1]) if own else (span[1],) * 3
    time_ns = prediction.time_ns
    parts = (prediction.score[rows_between(time_ns, start_ns, end_ns)] for end_ns in ends_ns)
    score, late_score, whole_score = (float(np.nanmax(part, initial=0.0)) for part in parts)
    is_early = None
    if own and own.in_time[0] > start_ns:
        is_early = bool(_alarms_between(prediction, start_ns, own.in_time[0] - 1))
    alarms = len(_alarms_between(prediction, start_ns, ends_ns[1]))
    return ExecutionResult(failure, score, late_score, alarms, duration_ns, whole_score, is_early)


def _within(prediction: Prediction, example: Example) -> Prediction:
    """The prediction without the history before the episode."""
    lead = len(prediction.time_ns) - len(example.signals.time_ns)
    if not lead:
        return prediction
    history_ends_ns = prediction.time_ns[lead - 1]
    alarms = tuple(alarm for alarm in prediction.alarms if alarm.time_ns > history_ends_ns)
    return Prediction(prediction.time_ns[lead:], prediction.score[lead:], alarms)


def _alarms_between(prediction: Prediction, start_ns: int, end_ns: int) -> tuple[Alarm, ...]:
    return tuple(alarm for alarm in prediction.alarms if start_ns <= alarm.time_ns <= end_ns)
