"""What an episode's labels say happened, and the tolerance in time around a failure's onset.

An episode that nobody has judged is not clean.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regrasp.core.arrays import Int64Array
from regrasp.core.labels.kinds import (
    ALARM,
    NO_FAILURE,
    UNKNOWN_CAUSE,
    VERDICT,
    is_at_robot,
    is_failure,
    is_of_clip,
    speaks_of_its_span_alone,
)
from regrasp.core.labels.precedence import BY_PEOPLE, OF_A_FAILURE, RANK, SURE
from regrasp.core.records import Episode, Example, Label, LabelSource
from regrasp.core.units import NS_PER_S

LATEST_NS = NS_PER_S
FEWEST_LATE_STEPS = 2
EARLY_PER_LATE = 2
REACTION_NS = 5 * NS_PER_S
"""How long a failure may have gone on before a person marks it or takes over."""


@dataclass(frozen=True)
class RecoveryAttempt:
    """A recovery that was tried, and whose outcome is known."""

    recovery: str
    worked: bool
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Failure:
    """A failure. A failed outcome alone gives neither a cause nor an onset."""

    cause: str | None
    onset_ns: int | None
    attempts: tuple[RecoveryAttempt, ...]
    end_ns: int | None = None
    """None unless its label says how long it lasted."""
    is_by_verdict: bool = False
    """Whether it is known from a verdict at the robot, so that it may have begun earlier."""


@dataclass(frozen=True)
class Execution:
    """A span in which the robot is at work, with the first failure that begins in it."""

    start_ns: int
    end_ns: int
    failure: Failure | None


@dataclass(frozen=True)
class Truth:
    """The ground truth of one episode, and its source."""

    source: LabelSource
    failures: tuple[Failure, ...]
    executions: tuple[Execution, ...]
    is_whole: bool = True
    """Whether it has all the failures. Verdicts at the robot speak only of their own spans."""

    def with_next_onsets(self) -> list[tuple[Failure, int | None]]:
        """Each failure with the onset of the one after it, if there is one."""
        onsets_ns = [failure.onset_ns for failure in self.failures[1:]]
        return list(zip(self.failures, [*onsets_ns, None], strict=False))


@dataclass(frozen=True)
class _Span:
    value: str
    start_ns: int
    end_ns: int
    source: LabelSource
    is_at_robot: bool


def truth_of(example: Example, idle_phases: Collection[str]) -> Truth | None:
    """An episode's truth, or None if nobody but a model has said whether it failed."""
    verdict = verdict_of(example.labels)
    if not verdict or (source := verdict[0].source) == "model":
        return None
    # A person's failed outcome does not vouch for the cause or the onset that a rule guessed.
    trusted = (
        label
        for label in example.labels
        if label.kind not in OF_A_FAILURE or RANK[label.source] >= RANK[source]
    )
    example = replace(example, labels=tuple(trusted))
    failures = _failures(example, source)
    return Truth(source, failures, _executions(example, failures, idle_phases))


def truth_to_score(example: Example, idle_phases: Collection[str]) -> Truth | None:
    """As `truth_of`, but None for a node's clip, unless the user has given it a split."""
    return None if is_chosen_by_a_model(example.labels) else truth_of(example, idle_phases)


def is_chosen_by_a_model(labels: Sequence[Label]) -> bool:
    """A node keeps what its model alarmed at, so its clips favour some models and harm others."""
    return is_of_clip(labels) and all(label.kind != "split" for label in labels)


def awaiting_verdict(labels: Sequence[Label]) -> list[Label]:
    """The alarms among an episode's labels in force of which no person has spoken."""
    alarms = [label for label in labels if (label.kind, label.source) == (ALARM, "model")]
    if not alarms or any(label.source in BY_PEOPLE for label in verdict_of(labels)):
        return []
    given = (label for label in labels if label.kind == VERDICT and label.value != "missed")
    judged_ns = {label.start_ns for label in given}
    return [alarm for alarm in alarms if alarm.start_ns not in judged_ns]


def truth_by_verdicts(example: Example) -> Truth | None:
    """The failures that verdicts or flags place in a clip. None of it is known to be clean."""
    if not any(map(speaks_of_its_span_alone, example.labels)):
        return None
    by_people = tuple(label for label in example.labels if label.source in BY_PEOPLE)
    failures = _failures(replace(example, labels=by_people), "review")
    return Truth("review", failures, (), is_whole=False)


def _spans(example: Example, kind: str) -> list[_Span]:
    spans = [
        _Span(label.value, label.start_ns, label.end_ns, label.source, is_at_robot(label))
        for label in example.labels
        if label.kind == kind and label.start_ns is not None and label.end_ns is not None
    ]
    return sorted(spans, key=lambda span: span.start_ns)


def _stated_failures(example: Example) -> list[_Span]:
    return [span for span in _spans(example, "failure") if span.value != NO_FAILURE]


def _failures(example: Example, source: LabelSource) -> tuple[Failure, ...]:
    episode = example.episode
    stated = _stated_failures(example)
    if not stated:
        outcomes = [span.value for span in _spans(example, "outcome") if span.source == source]
        if "failure" not in outcomes:
            return ()
        return (Failure(None, None, _attempts(example, episode.start_ns, episode.end_ns + 1)),)
    next_starts_ns = [*(span.start_ns for span in stated[1:]), episode.end_ns + 1]
    failures = []
    for span, next_ns in zip(stated, next_starts_ns, strict=True):
        attempts = _attempts(example, span.start_ns, next_ns)
        end_ns = span.end_ns if span.end_ns > span.start_ns else None
        cause = None if span.is_at_robot and span.value == UNKNOWN_CAUSE else span.value
        onset_ns = _onset_ns(span, episode)
        failures.append(Failure(cause, onset_ns, attempts, end_ns, span.is_at_robot))
    return tuple(failures)


def _onset_ns(failure: _Span, episode: Episode) -> int | None:
    is_whole_episode = failure.start_ns <= episode.start_ns and failure.end_ns >= episode.end_ns
    return None if is_whole_episode else failure.start_ns


def _attempts(example: Example, from_ns: int, before_ns: int) -> tuple[RecoveryAttempt, ...]:
    judged = (span for span in _spans(example, "recovery_outcome") if span.source != "model")
    outcomes = {span.end_ns: span.value for span in judged}
    return tuple(
        RecoveryAttempt(span.value, outcomes[span.end_ns] == "success", span.start_ns, span.end_ns)
        for span in _spans(example, "recovery")
        if from_ns <= span.start_ns < before_ns and span.end_ns in outcomes
    )


def _executions(
    example: Example, failures: Sequence[Failure], idle_phases: Collection[str]
) -> tuple[Execution, ...]:
    """The phases that are not idle, or else the episode.

    A failure without an onset could lie in any phase, so its episode is one execution. A phase
    that begins while a failure lasts is no execution: it is neither clean nor where one began.
    """
    episode = example.episode
    phases = [span for span in _spans(example, "phase") if span.source in BY_PEOPLE]
    if not phases or any(failure.onset_ns is None for failure in failures):
        return (Execution(episode.start_ns, episode.end_ns, next(iter(failures), None)),)
    stated = _stated_failures(example)
    starts_ns = {phase.start_ns for phase in phases if phase.value not in idle_phases}
    executions = []
    for phase in phases:
        is_aftermath = any(span.start_ns < phase.start_ns < span.end_ns for span in stated)
        failure = _first_within(failures, phase, shares_end=phase.end_ns in starts_ns)
        if phase.value not in idle_phases and (failure or not is_aftermath):
            executions.append(Execution(phase.start_ns, phase.end_ns, failure))
    return tuple(executions)


def _first_within(failures: Sequence[Failure], phase: _Span, *, shares_end: bool) -> Failure | None:
    """The first failure to begin in a phase. One on the border of two belongs to the later."""
    last_ns = phase.end_ns - 1 if shares_end else phase.end_ns
    for failure in failures:
        if failure.onset_ns is not None and phase.start_ns <= failure.onset_ns <= last_ns:
            return failure
    return None


def verdict_of(labels: Sequence[Label]) -> list[Label]:
    """The failures and outcomes of the most trusted source that gives any.

    A task can succeed in spite of a failure. A success therefore does not count beside a
    failure that is sure, such as a protective stop that a rule read. A verdict at the robot says
    nothing of the whole episode.
    """
    has_failure = any(is_failure(label) and _is_sure(label) for label in labels)
    outcomes = ("failure",) if has_failure else ("failure", "success")
    statements = [
        label
        for label in labels
        if label.kind == "failure" or (label.kind == "outcome" and label.value in outcomes)
        if not speaks_of_its_span_alone(label)
    ]
    best = max((RANK[label.source] for label in statements), default=None)
    return [label for label in statements if RANK[label.source] == best]


def causes_of(labels: Sequence[Label]) -> set[str]:
    """An episode's causes: `none` if it is clean, and `unknown` if it failed for no stated one.

    There are none unless a person, or the labeller where it is sure, has judged it. A rule can
    tell what it saw, and not that it missed nothing.
    """
    if causes := {label.value for label in labels if is_failure(label)}:
        return causes
    verdict = verdict_of(labels)
    if not verdict or verdict[0].source == "rule" or not all(map(_is_sure, verdict)):
        return set()
    if any((label.kind, label.value) == ("outcome", "failure") for label in verdict):
        return {UNKNOWN_CAUSE}
    return {NO_FAILURE}


def _is_sure(label: Label) -> bool:
    return label.source in BY_PEOPLE or label.confidence >= SURE


def step_of(time_ns: Int64Array) -> int:
    """A grid's step in nanoseconds, or 0 if it has fewer than two times."""
    return int(np.median(np.diff(time_ns))) if len(time_ns) > 1 else 0


@dataclass(frozen=True)
class Tolerance:
    """How near a failure's onset an alarm must be, and how far past it a score may look."""

    early_ns: int
    late_ns: int
    lookahead_ns: int

    @classmethod
    def of_grid(cls, time_ns: Int64Array) -> "Tolerance":
        """2 s and 1 s, or on grids slower than 2 Hz four steps and two.

        On such a grid the step in which a failure begins counts as "up to the onset", for the
        step before it is too stale to show anything.
        """
        step_ns = step_of(time_ns)
        late_ns = max(LATEST_NS, FEWEST_LATE_STEPS * step_ns)
        lookahead_ns = step_ns - 1 if late_ns > LATEST_NS else 0
        return cls(EARLY_PER_LATE * late_ns, late_ns, lookahead_ns)
