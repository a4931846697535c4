"""Label spans of one kind, such as phases: a forest for each moment, then the likeliest path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Label
from regrasp.label.labeller.features import StepFeatures
from regrasp.label.labeller.forests import DOUBT, fit_span_forest

MOST_ROWS = 16_000
UNSEEN_CHANGE = 0.01
"""How often a change that never happened is taken to have happened."""
VOTE_WEIGHT_PER_S = 5.0
"""Neighbouring moments say much the same, so a second of votes counts as this many."""


@dataclass(frozen=True)
class Segmenter:
    """State 0 is outside any span."""

    kind: str
    values: tuple[str, ...]
    forest: ExtraTreesClassifier
    log_changes: Float64Array

    @classmethod
    def fit(cls, kind: str, shown: Sequence[tuple[StepFeatures, Sequence[Label]]]) -> "Segmenter":
        values = sorted({each.value for _, labels in shown for each in labels if each.kind == kind})
        changes = np.full((len(values) + 1,) * 2, UNSEEN_CHANGE)
        stride = 1 + sum(len(moments.rows) for moments, _ in shown) // MOST_ROWS
        rows, answers = [], []
        for moments, labels in shown:
            states = np.zeros(len(moments.time_ns), np.int64)
            for label in (each for each in labels if each.kind == kind):
                first, last = moments.time_ns.searchsorted([label.start_ns or 0, label.end_ns or 0])
                states[first : max(last, first + 1)] = 1 + values.index(label.value)
            np.add.at(changes, (states[:-1], states[1:]), 1)
            rows.append(moments.rows[::stride])
            answers.append(states[::stride])
        forest = fit_span_forest(np.concatenate(rows), np.concatenate(answers))
        return cls(kind, tuple(values), forest, np.log(changes / changes.sum(1, keepdims=True)))

    def label(self, moments: StepFeatures) -> Iterator[Label]:
        """A span's confidence is the mean vote for it."""
        votes = np.zeros((len(moments.rows), len(self.log_changes)))
        votes[:, self.forest.classes_] = self.forest.predict_proba(moments.rows)
        weight = min(VOTE_WEIGHT_PER_S * moments.step_s, 1)
        path = likeliest_path(weight * np.log(votes + DOUBT), self.log_changes)
        for first, stop in pairwise([0, *(np.flatnonzero(np.diff(path)) + 1), len(path)]):
            if state := path[first]:
                end_ns = moments.time_ns[stop] - 1 if stop < len(path) else moments.time_ns[-1]
                span = int(moments.time_ns[first]), int(end_ns)
                confidence = float(votes[first:stop, state].mean())
                yield Label(self.kind, self.values[state - 1], *span, confidence=confidence)


def likeliest_path(log_votes: Float64Array, log_changes: Float64Array) -> Int64Array:
    """Viterbi's algorithm, over moments x states."""
    came_from, best = np.zeros(log_votes.shape, np.int64), log_votes[0]
    for moment in range(1, len(log_votes)):
        ways = best[:, None] + log_changes
        came_from[moment], best = ways.argmax(axis=0), ways.max(axis=0) + log_votes[moment]
    path = [int(best.argmax())]
    for earlier in came_from[:0:-1]:
        path.append(earlier[path[-1]])
    return np.array(path[::-1])
