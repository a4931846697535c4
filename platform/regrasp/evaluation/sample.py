"""The steps that a baseline learns from: a bounded random sample, drawn in one pass."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.arrays import Float32Array, Float64Array, Int64Array
from regrasp.evaluation.protocol import catch_window
from regrasp.labels.tolerance import Tolerance
from regrasp.labels.truth import Truth, truth_of
from regrasp.records import Example, Signals
from regrasp.series import during

Features = Callable[[Signals], Float32Array]

USUAL = 0
UNCLEAR = -1
UNKNOWN_CAUSE = "unknown"
MOST_USUAL_STEPS = 8000
MOST_FAILING_STEPS = 4000


@dataclass(frozen=True)
class Sample:
    """Steps, each with its class and the index of its episode, and those episodes' truths."""

    rows: Float32Array
    classes: Int64Array
    """`USUAL`, or 1 plus the index of the cause."""
    episodes: Int64Array
    causes: tuple[str, ...]
    truths: dict[int, Truth]
    groups: dict[int, str]


def draw_sample(
    examples: Sequence[Example], features: Features, idle_phases: Collection[str], seed: int
) -> Sample | None:
    """Usual and failing steps of the labelled episodes, or None if either kind is lacking."""
    random = np.random.default_rng(seed)
    usual, failing = _Reservoir(MOST_USUAL_STEPS), _Reservoir(MOST_FAILING_STEPS)
    class_of: dict[str, int] = {}
    truths, groups = {}, {}
    for index, example in enumerate(examples):
        truth = truth_of(example, idle_phases)
        if truth is None:
            continue
        truths[index], groups[index] = truth, example.episode.group
        for failure in truth.failures:
            class_of.setdefault(failure.cause or UNKNOWN_CAUSE, len(class_of) + 1)
        rows, classes = features(example.signals), _step_classes(example, truth, class_of)
        steps = _Steps(random.random(len(rows)), rows, classes, np.full(len(rows), index))
        usual.offer(steps.take(np.flatnonzero(classes == USUAL)))
        failing.offer(steps.take(np.flatnonzero(classes > USUAL)))
    if not usual.offered or not failing.offered:
        return None
    drawn = _Steps.join([usual.drawn(), failing.drawn()])
    return Sample(drawn.rows, drawn.classes, drawn.episodes, tuple(class_of), truths, groups)


def _step_classes(example: Example, truth: Truth, class_of: dict[str, int]) -> Int64Array:
    """Failing around each onset, unclear from shortly before to the next execution, or usual."""
    time_ns, episode = example.signals.time_ns, example.episode
    tolerance = Tolerance.of_grid(time_ns)
    classes = np.full(len(time_ns), USUAL)
    for failure in truth.failures:
        from_ns, to_ns = catch_window(failure, episode, tolerance)
        later_ns = (each.start_ns for each in truth.executions if each.start_ns > to_ns)
        classes[during(time_ns, [(from_ns, next(later_ns, episode.end_ns))])] = UNCLEAR
    for failure in truth.failures:
        span = (episode.start_ns, episode.end_ns)
        if failure.onset_ns is not None:
            reach_ns = tolerance.late_ns // 2
            span = (failure.onset_ns - reach_ns, failure.onset_ns + reach_ns)
        classes[during(time_ns, [span])] = class_of[failure.cause or UNKNOWN_CAUSE]
    return classes


@dataclass(frozen=True)
class _Steps:
    lots: Float64Array
    rows: Float32Array
    classes: Int64Array
    episodes: Int64Array

    def take(self, kept: Int64Array) -> "_Steps":
        return _Steps(self.lots[kept], self.rows[kept], self.classes[kept], self.episodes[kept])

    @staticmethod
    def join(parts: Sequence["_Steps"]) -> "_Steps":
        return _Steps(
            np.concatenate([part.lots for part in parts]),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.episodes for part in parts]),
        )


class _Reservoir:
    """Keeps the steps that drew the lowest lots, which are a uniform sample of all offered."""

    def __init__(self, size: int) -> None:
        self.offered = 0
        self._size = size
        self._parts: list[_Steps] = []
        self._held = 0

    def offer(self, steps: _Steps) -> None:
        self._parts.append(steps)
        self.offered += len(steps.lots)
        self._held += len(steps.lots)
        if self._held > 2 * self._size:
            self._parts, self._held = [self.drawn()], self._size

    def drawn(self) -> _Steps:
        steps = _Steps.join(self._parts)
        return steps.take(np.argsort(steps.lots)[: self._size])
