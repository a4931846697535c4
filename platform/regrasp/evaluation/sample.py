"""The steps that a baseline learns from: a bounded random sample, drawn in one pass."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Float32Array, Float64Array, Int64Array
from regrasp.core.labels.tolerance import Tolerance
from regrasp.core.labels.truth import Truth, truth_of
from regrasp.core.records import Example, Signals
from regrasp.core.series import during
from regrasp.core.signals import is_recorded
from regrasp.evaluation.protocol import failure_spans

Features = Callable[[Signals], Float32Array]

USUAL = 0
UNCLEAR = -1
UNKNOWN_CAUSE = "unknown"
MOST_USUAL_STEPS = 8000
MOST_FAILING_STEPS = 4000
ENDING_SHARE = 0.25


@dataclass(frozen=True)
class BaselineSample:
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
) -> BaselineSample | None:
    """Usual and failing steps of the labelled episodes, or None if either kind is lacking."""
    random = np.random.default_rng(seed)
    usual, failing = _Reservoir(MOST_USUAL_STEPS), _Reservoir(MOST_FAILING_STEPS)
    class_of: dict[str, int] = {}
    truths, groups = {}, {}
    for index, example in enumerate(examples):
        truth = truth_of(example, idle_phases)
        if truth is None or not len(example.signals.time_ns):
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
    return BaselineSample(
        drawn.rows, drawn.classes, drawn.episodes, tuple(class_of), truths, groups
    )


def _step_classes(example: Example, truth: Truth, class_of: dict[str, int]) -> Int64Array:
    """Failing around each onset and for as long as its label says, and usual in other work.

    Time outside executions, and from shortly before a failure until work resumes, teaches nothing.
    A failure without a time is taught by the last part of its episode.
    """
    time_ns, episode = example.signals.time_ns, example.episode
    tolerance = Tolerance.of_grid(time_ns)
    at_work = during(time_ns, [(run.start_ns, run.end_ns) for run in truth.executions])
    classes, recorded = np.where(at_work, USUAL, UNCLEAR), is_recorded(example.signals)
    spans = dict(failure_spans(truth, (episode.start_ns, int(time_ns[-1])), tolerance))
    classes[during(time_ns, [own.doubtful for own in spans.values()])] = UNCLEAR
    for failure in truth.failures:
        kind = class_of[failure.cause or UNKNOWN_CAUSE]
        if failure.onset_ns is None:
            steps = np.flatnonzero(recorded)
            classes[steps[int(len(steps) * (1 - ENDING_SHARE)) :]] = kind
            continue
        lead_ns = 0 if tolerance.lookahead_ns else tolerance.late_ns // 4
        end_ns = max(failure.end_ns or 0, failure.onset_ns + tolerance.late_ns // 2)
        classes[during(time_ns, [(failure.onset_ns - lead_ns, end_ns)])] = kind
    return np.where(recorded, classes, UNCLEAR)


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
