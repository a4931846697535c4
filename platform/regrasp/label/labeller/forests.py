"""The labeller's features of each step, and its random forests for onsets and for spans."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from regrasp.align.channels import held_values
from regrasp.core.arrays import Float32Array, Float64Array, Int64Array
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Label, Signals, times_of
from regrasp.core.units import NS_PER_S
from regrasp_runtime.inputs import InputMap

FASTEST_HZ = 25
SPANS_S = (0.08, 0.3, 1.2, 4.0, 12.0)
MOST_VALUES = 30_000_000
FEATURES_PER_CHANNEL = 5 * len(SPANS_S) + 8
REST_STEPS = 10

TREES = 60
SPAN_LEAF, MOST_FEATURES_TRIED = 20, 64
FOLDS = 4
EPSILON = 0.01
PRIOR_CASES = ((0.05, False), (0.8, True))

AT_ONSET_S, NEAR_ONSET_S = 0.15, 0.4
"""Steps this close to an onset are positives. Those up to the second distance are left out."""
APART_S = 3.0
RIGHT_WITHIN_S = 1.0
LEAST_VOTE, MOST_CONFIDENCE = 0.02, 0.99
MOST_QUIET_ROWS = 8000

LabelledFeatures = Sequence[tuple["StepFeatures", Sequence[Label]]]

MOST_ROWS = 16_000
UNSEEN_TRANSITION = 0.01
"""The pseudo-count of a transition that training never showed."""
VOTE_WEIGHT_PER_S = 5.0
"""Neighbouring steps say much the same, so a second of votes counts as this many."""


@dataclass(frozen=True)
class StepFeatures:
    """Some of an episode's steps, each with statistics of the windows before it and after it."""

    time_ns: Int64Array
    rows: Float32Array

    @property
    def step_s(self) -> float:
        return float(np.median(np.diff(self.time_ns))) / NS_PER_S


def features_of(signals: Signals, inputs: InputMap) -> StepFeatures:
    """Levels count from the episode's start, so that a sensor's bias drops out.

    A very long episode is subsampled, and never gets more than `MOST_VALUES` features.
    """
    last, low, high = inputs.apply(held_values(signals, inputs))
    time_ns, (steps, channels) = signals.time_ns, last.shape
    rate_hz = NS_PER_S / np.median(np.diff(time_ns))
    excess = steps * channels * FEATURES_PER_CHANNEL / MOST_VALUES
    at = np.arange(0, steps, max(int(rate_hz / FASTEST_HZ + 0.01), int(excess) + 1))
    first = np.isfinite(last).argmax(axis=0)
    resting = last[np.minimum(first + np.arange(REST_STEPS)[:, None], steps - 1), range(channels)]
    level = np.nan_to_num(last - np.median(resting, axis=0)).astype(np.float64)
    variation = np.abs(np.diff(level, axis=0, prepend=0)) + np.nan_to_num(high - low)

    features: list[np.ndarray] = [level[at], np.nan_to_num(last[at])]
    features += [np.cumsum(level, axis=0)[at] / rate_hz, np.cumsum(variation, axis=0)[at]]
    for extreme in np.maximum, np.minimum:
        features += [extreme.accumulate(level)[at], extreme.accumulate(level[::-1])[::-1][at]]
    for span_s in SPANS_S:
        span = max(round(span_s * rate_hz), 1)
        before, after = _means_around(level, at, span)
        features += [before, after, after - before, *_means_around(variation, at, span)]
    since_and_until = np.column_stack([time_ns[at] - time_ns[0], time_ns[-1] - time_ns[at]])
    return StepFeatures(time_ns[at], np.hstack([*features, since_and_until], dtype=np.float32))


def _means_around(values: Float64Array, at: Int64Array, span: int) -> list[Float64Array]:
    """Over the steps up to each of `at`, and over those from it on."""
    sums = np.insert(np.cumsum(values, axis=0), 0, 0, axis=0)
    bounds = (np.maximum(at + 1 - span, 0), at + 1), (at, np.minimum(at + span + 1, len(values)))
    return [(sums[stop] - sums[start]) / (stop - start)[:, None] for start, stop in bounds]


def fit_forest(rows: Float32Array, answers: Any, leaf: int = 2) -> ExtraTreesClassifier:
    forest = ExtraTreesClassifier(TREES, min_samples_leaf=leaf, random_state=0)
    return _fit(forest, rows, answers)


def _fit_span_forest(rows: Float32Array, answers: Any) -> ExtraTreesClassifier:
    """Leaves are large, as neighbouring steps are alike. Classes are balanced for brief spans."""
    tried = min(MOST_FEATURES_TRIED, max(1, rows.shape[1] // 3))
    settings = {"min_samples_leaf": SPAN_LEAF, "max_features": tried, "class_weight": "balanced"}
    return _fit(ExtraTreesClassifier(TREES, random_state=0, **settings), rows, answers)


def _fit(forest: ExtraTreesClassifier, rows: Float32Array, answers: Any) -> ExtraTreesClassifier:
    """Trees grow on every core. They vote on one, so that the votes add up in the same order."""
    return forest.set_params(n_jobs=-1).fit(np.asfortranarray(rows), answers).set_params(n_jobs=1)


def _chance_of(forest: ExtraTreesClassifier, rows: Float32Array) -> Float64Array:
    """The probability of the class True."""
    return np.asarray(forest.predict_proba(rows) @ forest.classes_.astype(float))


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: a forest's vote becomes the chance of being right."""

    slope: float
    intercept: float

    @classmethod
    def of(cls, cases: Sequence[tuple[float, bool]]) -> "Calibration":
        """Fit on votes out of fold, each with whether it was right. A prior tempers few cases."""
        votes, were_right = zip(*cases, *PRIOR_CASES, strict=True)
        fitted = LogisticRegression(C=10).fit(_logit(np.array(votes))[:, None], were_right)
        return cls(max(float(fitted.coef_[0, 0]), EPSILON), float(fitted.intercept_[0]))

    def __call__(self, vote: float) -> float:
        return float(1 / (1 + np.exp(-self.slope * _logit(np.array(vote)) - self.intercept)))


def _logit(votes: Float64Array) -> Float64Array:
    return np.asarray(np.log((votes + EPSILON) / (1 - votes + EPSILON)))


class _Peak(NamedTuple):
    time_ns: int
    vote: float
    cause: str
    cause_vote: float


@dataclass(frozen=True)
class _Forests:
    onset: ExtraTreesClassifier
    cause: ExtraTreesClassifier

    @classmethod
    def fit(cls, labelled: LabelledFeatures) -> "_Forests | None":
        stride = 1 + sum(len(steps.rows) for steps, _ in labelled) // MOST_QUIET_ROWS
        failing, causes, quiet = [], [], []
        for steps, onsets in labelled:
            is_far = np.ones(len(steps.rows), bool)
            for onset in onsets:
                apart_s = np.abs(steps.time_ns - (onset.start_ns or 0)) / NS_PER_S
                failing.append(steps.rows[apart_s <= max(AT_ONSET_S, apart_s.min())])
                causes += [onset.value] * len(failing[-1])
                is_far &= apart_s > max(NEAR_ONSET_S, apart_s.min())
            quiet.append(steps.rows[is_far][::stride])
        if not causes:
            return None
        rows = np.concatenate([*failing, *quiet])
        onset_forest = fit_forest(rows, np.arange(len(rows)) < len(causes))
        return cls(onset_forest, fit_forest(rows[: len(causes)], causes))

    def peaks(self, steps: StepFeatures) -> list[_Peak]:
        votes = gaussian_filter1d(_chance_of(self.onset, steps.rows), AT_ONSET_S / steps.step_s)
        apart = max(APART_S / steps.step_s, 1)
        places = find_peaks(np.pad(votes, 1), height=LEAST_VOTE, distance=apart)[0] - 1
        causes = self.cause.predict_proba(steps.rows[places]) if len(places) else []
        names = self.cause.classes_
        return [
            _Peak(int(steps.time_ns[at]), votes[at], str(names[by_cause.argmax()]), by_cause.max())
            for at, by_cause in zip(places, causes, strict=True)
        ]


@dataclass(frozen=True)
class OnsetFinder:
    """Finds where failures begin, and names their causes. It is calibrated out of fold."""

    forests: _Forests
    is_real: Calibration
    is_named: Calibration

    @classmethod
    def fit(cls, labelled: LabelledFeatures) -> "OnsetFinder | None":
        """Each episode comes with its failures. Without any there is nothing to learn."""
        if (forests := _Forests.fit(labelled)) is None:
            return None
        real, named = [], []
        for fold in range(FOLDS):
            others = _Forests.fit([pair for at, pair in enumerate(labelled) if at % FOLDS != fold])
            for steps, onsets in labelled[fold::FOLDS]:
                for peak in others.peaks(steps) if others else ():
                    causes = [onset.value for onset in onsets if _is_near(onset, peak)]
                    real.append((peak.vote, bool(causes)))
                    named += [(peak.cause_vote, peak.cause in causes)] * bool(causes)
        return cls(forests, Calibration.of(real), Calibration.of(named))

    def label(self, steps: StepFeatures) -> list[Label]:
        """A confidence is the chance that the label is right, and that no failure was missed."""
        chances = [(self.is_real(peak.vote), peak) for peak in self.forests.peaks(steps)]
        all_false = math.prod(1 - chance for chance, _ in chances if chance < 0.5)
        none_missed = MOST_CONFIDENCE * all_false
        labels = []
        for chance, peak in chances:
            if chance >= 0.5:
                confidence = none_missed * chance * self.is_named(peak.cause_vote)
                at_ns = peak.time_ns
                labels.append(Label("failure", peak.cause, at_ns, at_ns, confidence=confidence))
        span = int(steps.time_ns[0]), int(steps.time_ns[-1])
        return labels or [Label("failure", NO_FAILURE, *span, confidence=none_missed)]


def _is_near(onset: Label, peak: _Peak) -> bool:
    return abs((onset.start_ns or 0) - peak.time_ns) <= RIGHT_WITHIN_S * NS_PER_S


@dataclass(frozen=True)
class Segmenter:
    """Labels spans of one kind, such as phases: a forest votes at each step, and Viterbi decodes.

    State 0 is outside any span.
    """

    kind: str
    values: tuple[str, ...]
    forest: ExtraTreesClassifier
    log_transitions: Float64Array

    @classmethod
    def fit(cls, kind: str, labelled: LabelledFeatures) -> "Segmenter":
        said = (label for _, labels in labelled for label in labels)
        values = sorted({label.value for label in said if label.kind == kind})
        transitions = np.full((len(values) + 1,) * 2, UNSEEN_TRANSITION)
        stride = 1 + sum(len(steps.rows) for steps, _ in labelled) // MOST_ROWS
        rows, answers = [], []
        for steps, labels in labelled:
            states = np.zeros(len(steps.time_ns), np.int64)
            for label in (label for label in labels if label.kind == kind):
                first, last = steps.time_ns.searchsorted(times_of(label))
                states[first : max(last, first + 1)] = 1 + values.index(label.value)
            np.add.at(transitions, (states[:-1], states[1:]), 1)
            rows.append(steps.rows[::stride])
            answers.append(states[::stride])
        forest = _fit_span_forest(np.concatenate(rows), np.concatenate(answers))
        chances = transitions / transitions.sum(axis=1, keepdims=True)
        return cls(kind, tuple(values), forest, np.log(chances))

    def label(self, steps: StepFeatures) -> Iterator[Label]:
        """A span's confidence is the mean vote for it."""
        votes = np.zeros((len(steps.rows), len(self.log_transitions)))
        votes[:, self.forest.classes_] = self.forest.predict_proba(steps.rows)
        weight = min(VOTE_WEIGHT_PER_S * steps.step_s, 1)
        path = _viterbi_path(weight * np.log(votes + EPSILON), self.log_transitions)
        for first, stop in pairwise([0, *(np.flatnonzero(np.diff(path)) + 1), len(path)]):
            if state := path[first]:
                end_ns = steps.time_ns[stop] - 1 if stop < len(path) else steps.time_ns[-1]
                span = int(steps.time_ns[first]), int(end_ns)
                confidence = float(votes[first:stop, state].mean())
                yield Label(self.kind, self.values[state - 1], *span, confidence=confidence)


def _viterbi_path(log_votes: Float64Array, log_transitions: Float64Array) -> Int64Array:
    """Viterbi's algorithm, over steps x states."""
    came_from, best = np.zeros(log_votes.shape, np.int64), log_votes[0]
    for step in range(1, len(log_votes)):
        ways = best[:, None] + log_transitions
        came_from[step], best = ways.argmax(axis=0), ways.max(axis=0) + log_votes[step]
    path = [int(best.argmax())]
    for earlier in came_from[:0:-1]:
        path.append(earlier[path[-1]])
    return np.array(path[::-1])
