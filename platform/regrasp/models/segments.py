"""What each part of an episode teaches."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from regrasp.arrays import BoolArray, Int64Array
from regrasp.labels.tolerance import Tolerance
from regrasp.labels.truth import Attempt, Failure, Truth, truth_of
from regrasp.models.network.features import LONGEST_CONTEXT_S
from regrasp.records import Example
from regrasp.series import during
from regrasp.units import NS_PER_S

ONSET_SHARE_OF_LATE = 0.15
SURE = 0.7
TELLING_SHARE = 0.25
"""How an episode or a recovery went shows in this last part of it."""


class Part(IntEnum):
    """What is known of some steps."""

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
    FAILED_SOMEWHERE = 7
    """An episode that failed at an unknown time."""
    RECOVERED = 8
    """The moments after a failure is over, from the end of the recovery that worked."""


CLEAN = (Part.WORKING, Part.BETWEEN, Part.IDLE, Part.RECOVERED)
USUAL = (Part.WORKING, Part.BETWEEN, Part.UNLABELLED)
FAILED = (Part.ONSET, Part.FAILING, Part.LASTING, Part.FAILED_SOMEWHERE)


@dataclass(frozen=True)
class LabelledSegment:
    """Steps of one episode of which the same is known."""

    part: Part
    steps: Int64Array
    cause: str | None = None


def trusted_truth(example: Example, idle_phases: Collection[str]) -> Truth | None:
    """What to learn from: people's labels, or the labeller's where it is sure of the failures.

    Never the guesses of rules, which read the model's own inputs.
    """
    labels = [label for label in example.labels if label.source != "rule"]
    chances = [
        each.confidence for each in labels if (each.kind, each.source) == ("failure", "model")
    ]
    if min(chances, default=0) >= SURE:
        labels = [replace(label, source="import") for label in labels]
    return truth_of(replace(example, labels=tuple(labels)), idle_phases)


def segments_of(example: Example, truth: Truth | None) -> list[LabelledSegment]:
    """An episode's lessons. The steps just before an onset teach nothing."""
    if truth is None:
        lessons = [LabelledSegment(Part.UNLABELLED, np.arange(len(example.signals.time_ns)))]
    else:
        lessons = [*_failure_lessons(example, truth), *_clean_lessons(example, truth)]
    return [lesson for lesson in lessons if len(lesson.steps)]


def _failure_lessons(example: Example, truth: Truth) -> Iterator[LabelledSegment]:
    time_ns = example.signals.time_ns
    tolerance = Tolerance.of_grid(time_ns)
    lead_ns = 0 if tolerance.lookahead_ns else int(ONSET_SHARE_OF_LATE * tolerance.late_ns)
    for failure in truth.failures:
        onset_ns = failure.onset_ns
        if onset_ns is None:
            yield LabelledSegment(
                Part.FAILED_SOMEWHERE, _after_unknown_onset(time_ns), failure.cause
            )
            continue
        late_ns, end_ns = onset_ns + tolerance.late_ns, _end_ns(failure, onset_ns, tolerance)
        mending = during(time_ns, [(each.start_ns, _tells_ns(each)) for each in failure.attempts])
        steps = {
            Part.ONSET: during(time_ns, [(onset_ns - lead_ns, onset_ns + tolerance.lookahead_ns)]),
            Part.FAILING: during(time_ns, [(onset_ns, min(late_ns, end_ns))]) & ~mending,
            Part.LASTING: during(time_ns, [(late_ns + 1, end_ns)]) & ~mending,
        }
        for part, inside in steps.items():
            yield LabelledSegment(part, np.flatnonzero(inside), failure.cause)


def _after_unknown_onset(time_ns: Int64Array) -> Int64Array:
    """The episode's last part, if the model can still recall its start from there. Else all."""
    is_recalled = time_ns[-1] - time_ns[0] <= LONGEST_CONTEXT_S * NS_PER_S
    return np.arange(int(len(time_ns) * (1 - TELLING_SHARE)) if is_recalled else 0, len(time_ns))


def _tells_ns(attempt: Attempt) -> int:
    return attempt.end_ns - int(TELLING_SHARE * (attempt.end_ns - attempt.start_ns))


def _end_ns(failure: Failure, onset_ns: int, tolerance: Tolerance) -> int:
    """Until when a failure is known to show."""
    cure = next((each for each in failure.attempts if each.worked), None)
    end_ns = failure.end_ns or onset_ns + tolerance.late_ns
    return min(end_ns, _tells_ns(cure)) if cure else end_ns


def _clean_lessons(example: Example, truth: Truth) -> Iterator[LabelledSegment]:
    time_ns = example.signals.time_ns
    doubtful, aftermath = _near_failures(example, truth)
    yield LabelledSegment(Part.RECOVERED, np.flatnonzero(aftermath & ~doubtful))
    clean = ~doubtful & ~aftermath
    between = clean.copy()
    for execution in truth.executions:
        inside = during(time_ns, [(execution.start_ns, execution.end_ns)])
        between &= ~inside
        yield LabelledSegment(Part.WORKING, np.flatnonzero(clean & inside))
    phases = [label for label in example.labels if label.kind == "phase" and label.source != "rule"]
    in_phase = during(time_ns, [(each.start_ns or 0, each.end_ns or 0) for each in phases])
    yield LabelledSegment(Part.IDLE, np.flatnonzero(between & in_phase))
    yield LabelledSegment(Part.BETWEEN, np.flatnonzero(between & ~in_phase))


def _near_failures(example: Example, truth: Truth) -> tuple[BoolArray, BoolArray]:
    """The steps that may show a failure, and those just after one is known to be over."""
    time_ns = example.signals.time_ns
    tolerance = Tolerance.of_grid(time_ns)
    # A grid this slow shows nothing of a failure before the step in which it begins.
    early_ns = 0 if tolerance.lookahead_ns else tolerance.early_ns
    doubtful, aftermath = [], []
    for failure in truth.failures:
        if (onset_ns := failure.onset_ns) is None:
            doubtful.append((int(time_ns[0]), int(time_ns[-1])))
        elif failure.end_ns is None:
            doubtful.append((onset_ns - early_ns, onset_ns + tolerance.early_ns))
        else:
            end_ns = max(_end_ns(failure, onset_ns, tolerance), onset_ns + tolerance.lookahead_ns)
            doubtful.append((onset_ns - early_ns, end_ns))
            aftermath.append((end_ns, failure.end_ns + tolerance.early_ns))
    return during(time_ns, doubtful), during(time_ns, aftermath)
