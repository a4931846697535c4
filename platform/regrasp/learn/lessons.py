"""What each part of an episode teaches."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from regrasp.arrays import BoolArray, Int64Array
from regrasp.learn.evaluation.protocol import Tolerance, catch_window, within
from regrasp.learn.evaluation.truth import Truth, truth_of
from regrasp.records import Example

ONSET_SHARE_OF_LATE = 0.15


class Part(IntEnum):
    """What is known of some steps."""

    WORKING = 0
    """In an execution, and far from any failure."""
    BETWEEN = 1
    """Between executions, and far from any failure."""
    IDLE = 6
    """In an idle phase, and far from any failure. What comes next follows no plan."""
    UNLABELLED = 2
    """Nobody has said. Most of it is taken to be usual."""
    ONSET = 3
    """The last moments up to a failure's onset."""
    FAILING = 4
    """From the onset for as long as an alarm still catches it."""
    FAILED_SOMEWHERE = 5
    """An episode that failed at an unknown time."""


CLEAN = (Part.WORKING, Part.BETWEEN, Part.IDLE)
USUAL = (Part.WORKING, Part.BETWEEN, Part.UNLABELLED)
FAILED = (Part.ONSET, Part.FAILING, Part.FAILED_SOMEWHERE)


@dataclass(frozen=True)
class Lesson:
    """Steps of one episode of which the same is known."""

    part: Part
    steps: Int64Array
    cause: str | None = None


def trusted_truth(example: Example, idle_phases: Collection[str]) -> Truth | None:
    """An episode's truth without the guesses of rules, which read the model's own inputs."""
    labels = tuple(label for label in example.labels if label.source != "rule")
    return truth_of(replace(example, labels=labels), idle_phases)


def lessons_of(example: Example, truth: Truth | None) -> list[Lesson]:
    """An episode's lessons. The steps just before an onset and after a failure teach nothing."""
    if truth is None:
        lessons = [Lesson(Part.UNLABELLED, np.arange(len(example.signals.time_ns)))]
    else:
        lessons = [*_failure_lessons(example, truth), *_clean_lessons(example, truth)]
    return [lesson for lesson in lessons if len(lesson.steps)]


def _failure_lessons(example: Example, truth: Truth) -> Iterator[Lesson]:
    time_ns = example.signals.time_ns
    tolerance = Tolerance.of_grid(time_ns)
    lead_ns = 0 if tolerance.lookahead_ns else int(ONSET_SHARE_OF_LATE * tolerance.late_ns)
    for failure in truth.failures:
        onset_ns = failure.onset_ns
        if onset_ns is None:
            yield Lesson(Part.FAILED_SOMEWHERE, np.arange(len(time_ns)), failure.cause)
            continue
        spans = {
            Part.ONSET: (onset_ns - lead_ns, onset_ns + tolerance.lookahead_ns),
            Part.FAILING: (onset_ns, onset_ns + tolerance.late_ns),
        }
        for part, span in spans.items():
            yield Lesson(part, np.flatnonzero(within(time_ns, [span])), failure.cause)


def _clean_lessons(example: Example, truth: Truth) -> Iterator[Lesson]:
    time_ns = example.signals.time_ns
    clean = _far_from_failure(example, truth)
    between = clean.copy()
    for execution in truth.executions:
        inside = within(time_ns, [(execution.start_ns, execution.end_ns)])
        between &= ~inside
        yield Lesson(Part.WORKING, np.flatnonzero(clean & inside))
    phases = [label for label in example.labels if label.kind == "phase" and label.source != "rule"]
    in_phase = within(time_ns, [(each.start_ns or 0, each.end_ns or 0) for each in phases])
    yield Lesson(Part.IDLE, np.flatnonzero(between & in_phase))
    yield Lesson(Part.BETWEEN, np.flatnonzero(between & ~in_phase))


def _far_from_failure(example: Example, truth: Truth) -> BoolArray:
    time_ns = example.signals.time_ns
    tolerance = Tolerance.of_grid(time_ns)
    spans = [catch_window(failure, example.episode, tolerance) for failure in truth.failures]
    stated = {(failure.cause, failure.onset_ns) for failure in truth.failures}
    spans += [
        (label.start_ns, label.end_ns + tolerance.early_ns)
        for label in example.labels
        if label.start_ns is not None and label.end_ns is not None
        if label.kind == "failure" and (label.value, label.start_ns) in stated
    ]
    return ~within(time_ns, spans)
