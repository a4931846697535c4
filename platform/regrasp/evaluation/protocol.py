"""Hold one episode's prediction against its truth.

An execution's score is the highest from its start up to the failure's onset, or to its end. A
failure is caught by an alarm from 2 s before to 1 s after its onset, and named if the last such
alarm has its cause. A false alarm is any alarm in an execution without failure.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.arrays import Int64Array
from regrasp.labels.tolerance import Tolerance
from regrasp.labels.truth import Attempt, Execution, Failure, truth_of
from regrasp.records import Episode, Example, LabelSource
from regrasp.series import during
from regrasp.units import NS_PER_S
from regrasp_runtime.alarms import Alarm, Prediction


@dataclass(frozen=True)
class ExecutionVerdict:
    """How one execution was scored. The late figures run to the end of the time to catch."""

    failure: Failure | None
    score: float
    late_score: float
    alarms: int
    duration_ns: int


@dataclass(frozen=True)
class FailureVerdict:
    """A failure, with the alarms that caught it."""

    failure: Failure
    alarms: tuple[Alarm, ...]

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
    def chosen_attempt(self) -> Attempt | None:
        """What came of the recovery that the last alarm chose, if the robot tried it."""
        chosen = self.alarms[-1].recovery if self.alarms else None
        return next((each for each in self.failure.attempts if each.recovery == chosen), None)


@dataclass(frozen=True)
class Verdict:
    """All that scores need of one episode, without its signals."""

    group: str
    source: LabelSource
    executions: tuple[ExecutionVerdict, ...]
    failures: tuple[FailureVerdict, ...]
    alarms_outside: int
    outside_ns: int


def judge(example: Example, prediction: Prediction, idle_phases: Collection[str]) -> Verdict | None:
    """The verdict on a prediction, or None if the episode has no labels to judge it by."""
    truth = truth_of(example, idle_phases)
    if truth is None:
        return None
    episode = example.episode
    tolerance = Tolerance.of_grid(prediction.time_ns)
    windows = [catch_window(failure, episode, tolerance) for failure in truth.failures]
    failures = tuple(
        FailureVerdict(failure, _alarms_between(prediction, *window))
        for failure, window in zip(truth.failures, windows, strict=True)
    )
    executions = tuple(_judge_execution(each, prediction, tolerance) for each in truth.executions)

    inside = [*windows, *((each.start_ns, each.end_ns) for each in truth.executions)]
    alarm_times_ns = np.array([alarm.time_ns for alarm in prediction.alarms], dtype=np.int64)
    alarms_outside = int((~during(alarm_times_ns, inside)).sum())
    outside_ns = _uncovered_ns(episode, inside)
    return Verdict(episode.group, truth.source, executions, failures, alarms_outside, outside_ns)


def catch_window(failure: Failure, episode: Episode, tolerance: Tolerance) -> tuple[int, int]:
    """The span in which an alarm catches a failure: the whole episode if the onset is unknown."""
    if failure.onset_ns is None:
        return episode.start_ns, episode.end_ns
    return failure.onset_ns - tolerance.early_ns, failure.onset_ns + tolerance.late_ns


def _judge_execution(
    execution: Execution, prediction: Prediction, tolerance: Tolerance
) -> ExecutionVerdict:
    start_ns, failure = execution.start_ns, execution.failure
    until_ns = late_ns = execution.end_ns
    if failure and failure.onset_ns is not None:
        until_ns = failure.onset_ns + tolerance.lookahead_ns
        late_ns = failure.onset_ns + tolerance.late_ns
    return ExecutionVerdict(
        failure,
        score=_highest(prediction, start_ns, until_ns),
        late_score=_highest(prediction, start_ns, late_ns),
        alarms=len(_alarms_between(prediction, start_ns, late_ns)),
        duration_ns=execution.end_ns - start_ns,
    )


def _rows(time_ns: Int64Array, start_ns: int, end_ns: int) -> slice:
    return slice(time_ns.searchsorted(start_ns), time_ns.searchsorted(end_ns, side="right"))


def _highest(prediction: Prediction, start_ns: int, end_ns: int) -> float:
    scores = prediction.score[_rows(prediction.time_ns, start_ns, end_ns)]
    return float(np.nanmax(scores, initial=0.0))


def _alarms_between(prediction: Prediction, start_ns: int, end_ns: int) -> tuple[Alarm, ...]:
    return tuple(alarm for alarm in prediction.alarms if start_ns <= alarm.time_ns <= end_ns)


def _uncovered_ns(episode: Episode, spans: Sequence[tuple[int, int]]) -> int:
    uncovered_ns, reached_ns = 0, episode.start_ns
    for start_ns, end_ns in [*sorted(spans), (episode.end_ns, episode.end_ns)]:
        uncovered_ns += max(0, start_ns - reached_ns)
        reached_ns = max(reached_ns, end_ns)
    return uncovered_ns
