"""Training targets: cut an episode into segments, by what its labels say of each step."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import count

import numpy as np

from regrasp.core.arrays import BoolArray, Int64Array
from regrasp.core.labels.precedence import BY_PEOPLE, SURE
from regrasp.core.labels.truth import (
    Failure,
    RecoveryAttempt,
    Tolerance,
    Truth,
    awaiting_verdict,
    truth_by_verdicts,
    truth_of,
    verdict_of,
)
from regrasp.core.records import Example, Label
from regrasp.core.series import Span, during
from regrasp.core.signals import is_recorded
from regrasp.models import service_spans

ONSET_SHARE_OF_LATE, ANSWERED_SHARE_OF_EARLY = 0.15, 0.25
OUTCOME_SHARE = 0.25
"""The outcome of an episode or a recovery shows in this last share of it."""


class SegmentKind(IntEnum):
    """What the labels say of a segment's steps."""

    WORKING = 0
    """In an execution, and far from any failure."""
    BETWEEN = 1
    """Between executions, and far from any failure."""
    IDLE = 2
    """In an idle phase, and far from any failure. What comes next follows no plan."""
    UNLABELLED = 3
    """Nobody has said. Most of it is taken to be usual."""
    ONSET = 4
    """The last moments up to a failure's onset."""
    FAILING = 5
    """From the onset for as long as an alarm still catches it."""
    LASTING = 6
    """From then on, while the failure lasts and no recovery is putting it right."""
    FAILED_ENDING = 7
    """The last part of an episode that failed at an unknown time."""
    RECOVERED = 8
    """The moments after a failure is over, from the end of the recovery that worked."""
    FAILED_EARLIER = 9
    """The rest of such an episode, which may or may not show the failure."""
    AFTER_ONSET = 10
    """Work after a failure whose label gives no end, which may or may not still last."""
    REJECTED = 11
    """An alarm that an engineer found to be false: a hard negative."""
    UNREMARKED = 12
    """In a clip with verdicts, and far from anything that a model, a rule or a person noticed."""


IN_SERVICE = (SegmentKind.REJECTED, SegmentKind.UNREMARKED)
CLEAN = (
    *(SegmentKind.WORKING, SegmentKind.BETWEEN, SegmentKind.IDLE, SegmentKind.RECOVERED),
    *IN_SERVICE,
)
USUAL = (SegmentKind.WORKING, SegmentKind.BETWEEN, SegmentKind.UNLABELLED, *IN_SERVICE)
FAILED = (SegmentKind.ONSET, SegmentKind.FAILING, SegmentKind.LASTING, SegmentKind.FAILED_ENDING)
OPEN = (SegmentKind.FAILED_EARLIER, SegmentKind.AFTER_ONSET)
"""The labels leave these open. Training skips them, unless a `LabelInterpretation` settles them."""


@dataclass(frozen=True)
class LabelledSegment:
    """Steps of one episode that have the same training target."""

    kind: SegmentKind
    steps: Int64Array
    cause: str | None = None
    delay_rank: int = 0
    """After an onset, each segment is twice as long as the one before. This is its number."""


@dataclass(frozen=True)
class LabelInterpretation:
    """How training labels the steps that the labels leave open."""

    lasting_segments: Mapping[str | None, int] = field(default_factory=dict)
    """For each cause, how many segments after its onset were found to differ from clean work."""
    open_steps_fail: bool = False
    """Whether open steps that may show a failure count as failing. If not, they are left out."""

    def kind_of(self, segment: LabelledSegment) -> SegmentKind:
        is_over = segment.delay_rank >= self.lasting_segments.get(segment.cause, np.inf)
        if segment.kind is SegmentKind.AFTER_ONSET and is_over:
            return SegmentKind.WORKING
        is_failing = self.open_steps_fail and segment.kind in OPEN
        return SegmentKind.LASTING if is_failing else segment.kind


def trusted_truth(example: Example, idle_phases: Collection[str]) -> Truth | None:
    """What to learn from: people's labels, or the labeller's where it is sure of the failures.

    Never the guesses of rules, which read the model's own inputs. But a success in which a rule saw
    a failure is no example of clean work either.
    """
    sources = {label.source for label in verdict_of(example.labels)}
    if sources.isdisjoint(BY_PEOPLE) and (in_part := truth_by_verdicts(example)):
        return in_part
    if "rule" in sources:
        return None
    labels = [label for label in example.labels if label.source != "rule"]
    guesses = [label for label in labels if (label.kind, label.source) == ("failure", "model")]
    is_sure = guesses and min(label.confidence for label in guesses) >= SURE
    # The labeller had the same teachers as the model that alarmed, so it is no second opinion.
    if is_sure and not awaiting_verdict(labels):
        labels = [replace(label, source="import") for label in labels]
    return truth_of(replace(example, labels=tuple(labels)), idle_phases)


def segments_of(example: Example, truth: Truth | None) -> list[LabelledSegment]:
    """An episode's segments. The steps just before an onset are in none, nor is a silence."""
    recorded = np.flatnonzero(is_recorded(example.signals))
    time_ns = example.signals.time_ns[recorded]
    tolerance, every_step = Tolerance.of_grid(time_ns), np.arange(len(time_ns))
    if truth is None:
        segments = [LabelledSegment(SegmentKind.UNLABELLED, every_step)]
    elif truth.is_whole:
        others = _other_segments(time_ns, example.labels, truth, tolerance)
        segments = [*_failing_segments(time_ns, truth, tolerance), *others]
    else:
        rest = LabelledSegment(SegmentKind.UNREMARKED, every_step)
        segments = [*_failing_segments(time_ns, truth, tolerance), rest]
    segments = list(_as_in_service(segments, time_ns, example.labels, truth, tolerance))
    return [replace(found, steps=recorded[found.steps]) for found in segments if len(found.steps)]


def steps_of(
    segments: Sequence[LabelledSegment], kinds: Collection[SegmentKind], steps: int
) -> BoolArray:
    """A mask over `steps` steps: those that lie in a segment of the given kinds."""
    inside = np.zeros(steps, np.bool_)
    for segment in segments:
        inside[segment.steps] |= segment.kind in kinds
    return inside


def _as_in_service(
    segments: Sequence[LabelledSegment],
    time_ns: Int64Array,
    labels: Sequence[Label],
    truth: Truth | None,
    tolerance: Tolerance,
) -> Iterator[LabelledSegment]:
    """The segments without an operator's time or what is suspect, and the rejected alarms apart."""
    is_operated = during(time_ns, service_spans.operated_spans(labels, tolerance))
    is_taken = is_operated | during(time_ns, service_spans.spans_near_failures(labels, tolerance))
    is_failing = steps_of(segments, FAILED, len(time_ns))
    for span in service_spans.rejected_spans(labels, tolerance):
        steps = _steps_within(time_ns, span)
        yield LabelledSegment(SegmentKind.REJECTED, steps[~(is_taken | is_failing)[steps]])
        is_taken[steps] = True
    is_taken |= during(time_ns, service_spans.suspect_spans(labels, truth, tolerance))
    for segment in segments:
        is_left_out = is_operated if segment.kind in (*FAILED, *OPEN) else is_taken
        yield replace(segment, steps=segment.steps[~is_left_out[segment.steps]])


def _failing_segments(
    time_ns: Int64Array, truth: Truth, tolerance: Tolerance
) -> Iterator[LabelledSegment]:
    lead_ns = 0 if tolerance.lookahead_ns else int(ONSET_SHARE_OF_LATE * tolerance.late_ns)
    for failure in truth.failures:
        if (onset_ns := failure.onset_ns) is None:
            steps, first = np.arange(len(time_ns)), int(len(time_ns) * (1 - OUTCOME_SHARE))
            earlier, ending = steps[:first], steps[first:]
            yield LabelledSegment(SegmentKind.FAILED_EARLIER, earlier, failure.cause)
            yield LabelledSegment(SegmentKind.FAILED_ENDING, ending, failure.cause)
            continue
        late_ns, end_ns = onset_ns + tolerance.late_ns, _end_ns(failure, onset_ns, tolerance)
        spans = {
            SegmentKind.ONSET: (onset_ns - lead_ns, onset_ns + tolerance.lookahead_ns),
            SegmentKind.FAILING: (onset_ns, min(late_ns, end_ns)),
            SegmentKind.LASTING: (late_ns + 1, end_ns),
        }
        for kind, span in spans.items():
            steps = _steps_within(time_ns, span)
            if kind is not SegmentKind.ONSET:
                mending = [(tried.start_ns, _outcome_shows_ns(tried)) for tried in failure.attempts]
                steps = steps[~during(time_ns[steps], mending)]
            yield LabelledSegment(kind, steps, failure.cause)


def _other_segments(
    time_ns: Int64Array, labels: Sequence[Label], truth: Truth, tolerance: Tolerance
) -> Iterator[LabelledSegment]:
    doubtful, aftermath = _near_failures(time_ns, truth, tolerance)
    yield LabelledSegment(SegmentKind.RECOVERED, np.flatnonzero(aftermath & ~doubtful))
    clean = ~doubtful & ~aftermath
    at_work = during(time_ns, [(run.start_ns, run.end_ns) for run in truth.executions])
    phases = [label for label in labels if label.kind == "phase" and label.source != "rule"]
    in_phase = during(time_ns, [(phase.start_ns or 0, phase.end_ns or 0) for phase in phases])
    is_idle = in_phase & ~at_work
    for failure, spans in _open_ends(truth, int(time_ns[-1]), tolerance):
        for rank, span in enumerate(spans):
            steps = _steps_within(time_ns, span)
            steps = steps[clean[steps] & at_work[steps]]
            clean[steps] = False
            yield LabelledSegment(SegmentKind.AFTER_ONSET, steps, failure.cause, rank)
    for execution in truth.executions:
        steps = _steps_within(time_ns, (execution.start_ns, execution.end_ns))
        yield LabelledSegment(SegmentKind.WORKING, steps[clean[steps]])
    yield LabelledSegment(SegmentKind.IDLE, np.flatnonzero(clean & is_idle))
    yield LabelledSegment(SegmentKind.BETWEEN, np.flatnonzero(clean & ~at_work & ~in_phase))


def _open_ends(
    truth: Truth, last_ns: int, tolerance: Tolerance
) -> Iterator[tuple[Failure, list[Span]]]:
    """The failures that have an onset alone, each with the spans in which it may still last.

    It is over once a recovery has worked, and halfway to the next failure, since the robot must
    have been back at work to fail again.
    """
    for failure, next_ns in truth.with_next_onsets():
        if (onset_ns := failure.onset_ns) is None or failure.end_ns is not None:
            continue
        ends_ns = [_outcome_shows_ns(tried) for tried in failure.attempts if tried.worked]
        ends_ns.append(last_ns)
        if next_ns:
            ends_ns.append((onset_ns + next_ns) // 2)
        spans: list[Span] = []
        for rank in count():
            if (start_ns := onset_ns + (tolerance.early_ns << rank)) >= min(ends_ns):
                break
            spans.append((start_ns + 1, min(2 * start_ns - onset_ns, *ends_ns)))
        yield failure, spans


def _near_failures(
    time_ns: Int64Array, truth: Truth, tolerance: Tolerance
) -> tuple[BoolArray, BoolArray]:
    """The steps that may show a failure, and those just after one is known to be over."""
    doubtful, aftermath = [], []
    for failure in truth.failures:
        early_ns = _warning_ns(failure, tolerance)
        if (onset_ns := failure.onset_ns) is None:
            doubtful.append((int(time_ns[0]), int(time_ns[-1])))
        elif failure.end_ns is None:
            doubtful.append((onset_ns - early_ns, onset_ns + tolerance.early_ns))
        else:
            end_ns = max(_end_ns(failure, onset_ns, tolerance), onset_ns + tolerance.lookahead_ns)
            doubtful.append((onset_ns - early_ns, end_ns))
            aftermath.append((end_ns, failure.end_ns + tolerance.early_ns))
    return during(time_ns, doubtful), during(time_ns, aftermath)


def _warning_ns(failure: Failure, tolerance: Tolerance) -> int:
    """For how long before an onset the steps are left out, so that a warning is not penalised.

    A slow grid shows nothing before the step in which it begins. Where an alarm starts a recovery,
    one that comes as soon as a defect is in view starts it at the wrong moment.
    """
    if tolerance.lookahead_ns:
        return 0
    return int(tolerance.early_ns * (ANSWERED_SHARE_OF_EARLY if failure.attempts else 1))


def _steps_within(time_ns: Int64Array, span: Span) -> Int64Array:
    return np.arange(time_ns.searchsorted(span[0]), time_ns.searchsorted(span[1], "right"))


def _outcome_shows_ns(attempt: RecoveryAttempt) -> int:
    return attempt.end_ns - int(OUTCOME_SHARE * (attempt.end_ns - attempt.start_ns))


def _end_ns(failure: Failure, onset_ns: int, tolerance: Tolerance) -> int:
    """Until when a failure is known to show."""
    cure = next((tried for tried in failure.attempts if tried.worked), None)
    end_ns = failure.end_ns or onset_ns + tolerance.late_ns
    return min(end_ns, _outcome_shows_ns(cure)) if cure else end_ns
