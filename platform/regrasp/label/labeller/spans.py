"""Label spans of one kind, such as phases: a forest votes at each step, and Viterbi decodes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Label
from regrasp.label.labeller.features import StepFeatures
from regrasp.label.labeller.forests import EPSILON, fit_span_forest

MOST_ROWS = 16_000
UNSEEN_TRANSITION = 0.01
"""The pseudo-count of a transition that training never showed."""
VOTE_WEIGHT_PER_S = 5.0
"""Neighbouring steps say much the same, so a second of votes counts as this many."""


@dataclass(frozen=True)
class Segmenter:
    """State 0 is outside any span."""

    kind: str
    values: tuple[str, ...]
    forest: ExtraTreesClassifier
    log_transitions: Float64Array

    @classmethod
    def fit(
        cls, kind: str, labelled: Sequence[tuple[StepFeatures, Sequence[Label]]]
    ) -> "Segmenter":
        values = sorted(
            {label.value for _, labels in labelled for label in labels if label.kind == kind}
        )
        transitions = np.full((len(values) + 1,) * 2, UNSEEN_TRANSITION)
        stride = 1 + sum(len(steps.rows) for steps, _ in labelled) // MOST_ROWS
        rows, answers = [], []
        for steps, labels in labelled:
            states = np.zeros(len(steps.time_ns), np.int64)
            for label in (label for label in labels if label.kind == kind):
                first, last = steps.time_ns.searchsorted([label.start_ns or 0, label.end_ns or 0])
                states[first : max(last, first + 1)] = 1 + values.index(label.value)
            np.add.at(transitions, (states[:-1], states[1:]), 1)
            rows.append(steps.rows[::stride])
            answers.append(states[::stride])
        forest = fit_span_forest(np.concatenate(rows), np.concatenate(answers))
        chances = transitions / transitions.sum(axis=1, keepdims=True)
        return cls(kind, tuple(values), forest, np.log(chances))

    def label(self, steps: StepFeatures) -> Iterator[Label]:
        """A span's confidence is the mean vote for it."""
        votes = np.zeros((len(steps.rows), len(self.log_transitions)))
        votes[:, self.forest.classes_] = self.forest.predict_proba(steps.rows)
        weight = min(VOTE_WEIGHT_PER_S * steps.step_s, 1)
        path = viterbi_path(weight * np.log(votes + EPSILON), self.log_transitions)
        for first, stop in pairwise([0, *(np.flatnonzero(np.diff(path)) + 1), len(path)]):
            if state := path[first]:
                end_ns = steps.time_ns[stop] - 1 if stop < len(path) else steps.time_ns[-1]
                span = int(steps.time_ns[first]), int(end_ns)
                confidence = float(votes[first:stop, state].mean())
                yield Label(self.kind, self.values[state - 1], *span, confidence=confidence)


def viterbi_path(log_votes: Float64Array, log_transitions: Float64Array) -> Int64Array:
    """Viterbi's algorithm, over steps x states."""
    came_from, best = np.zeros(log_votes.shape, np.int64), log_votes[0]
    for step in range(1, len(log_votes)):
        ways = best[:, None] + log_transitions
        came_from[step], best = ways.argmax(axis=0), ways.max(axis=0) + log_votes[step]
    path = [int(best.argmax())]
    for earlier in came_from[:0:-1]:
        path.append(earlier[path[-1]])
    return np.array(path[::-1])
