"""What verdicts, takeovers and unjudged alarms say of an episode's time, for training."""

from collections.abc import Iterator, Sequence

from regrasp.core.labels.kinds import VERDICT, is_at_robot, is_failure, is_takeover
from regrasp.core.labels.precedence import BY_PEOPLE
from regrasp.core.labels.truth import REACTION_NS, Tolerance, Truth, awaiting_verdict
from regrasp.core.records import Label, times_of
from regrasp.core.series import Span
from regrasp.core.units import NS_PER_S

LONGEST_AFTERMATH_NS = 60 * NS_PER_S
"""For how long a failure is taken to last if nothing is known to have ended it."""


def rejected_spans(labels: Sequence[Label], tolerance: Tolerance) -> list[Span]:
    """Each false alarm, with the moments in which its score rose and fell."""
    rejections = (label for label in _verdicts(labels) if label.value == "rejected")
    return [_widened(label, tolerance.late_ns // 2, tolerance.late_ns // 2) for label in rejections]


def operated_spans(labels: Sequence[Label], tolerance: Tolerance) -> list[Span]:
    """The operator's motion is neither the robot's usual work nor its failure."""
    return [_widened(label, 0, tolerance.late_ns) for label in filter(is_takeover, labels)]


def spans_near_failures(labels: Sequence[Label], tolerance: Tolerance) -> Iterator[Span]:
    """Where an engineer has seen a failure. It may have begun well before its alarm."""
    for verdict in _verdicts(labels):
        if verdict.value != "rejected":
            before_ns = REACTION_NS if verdict.value == "confirmed" else tolerance.early_ns
            yield _widened(verdict, before_ns, tolerance.early_ns)


def suspect_spans(
    labels: Sequence[Label], truth: Truth | None, tolerance: Tolerance
) -> Iterator[Span]:
    """What may hold a failure that nobody has labelled, and so is no example of clean work."""
    yield from (_widened(label, REACTION_NS, 0) for label in filter(is_takeover, labels))
    yield from (_widened(alarm, REACTION_NS, REACTION_NS) for alarm in awaiting_verdict(labels))
    if not truth or truth.is_whole:
        return
    for label in labels:
        if label.kind == "recovery" or (is_failure(label) and label.source not in BY_PEOPLE):
            yield _widened(label, tolerance.early_ns, tolerance.early_ns)
    for failure in truth.failures:
        onset_ns = failure.onset_ns or 0
        ends_ns = [tried.end_ns for tried in failure.attempts if tried.worked]
        ends_ns += [end for start, end in operated_spans(labels, tolerance) if start >= onset_ns]
        yield onset_ns, min([*ends_ns, onset_ns + LONGEST_AFTERMATH_NS])


def _verdicts(labels: Sequence[Label]) -> Iterator[Label]:
    return (label for label in labels if label.kind == VERDICT and is_at_robot(label))


def _widened(label: Label, before_ns: int, after_ns: int) -> Span:
    start_ns, end_ns = times_of(label)
    return start_ns - before_ns, end_ns + after_ns
