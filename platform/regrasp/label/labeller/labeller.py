"""Fit on labelled episodes, and label others. It looks ahead, so it is no model for a robot."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from regrasp.align.channels import ChannelStatistics
from regrasp.core.arrays import Float32Array
from regrasp.core.labels.kinds import is_failure
from regrasp.core.labels.precedence import says_whether_it_failed
from regrasp.core.labels.truth import Tolerance
from regrasp.core.records import Example, Label, Signals, times_of
from regrasp.core.series import during
from regrasp.label.labeller import FEWEST_EXAMPLES
from regrasp.label.labeller.forests import (
    FOLDS,
    Calibration,
    OnsetFinder,
    Segmenter,
    StepFeatures,
    features_of,
    fit_forest,
)
from regrasp_runtime.inputs import InputMap
from regrasp_runtime.sound import BANDS

SPAN_KINDS = ("phase", "recovery")
EPISODE_KINDS = ("outcome", "severity")

FEWEST_STEPS = 4
MOST_INPUTS, MOST_EPISODES_SURVEYED = 128, 1000
EPISODES_FOR_OFFSETS = 16
MOST_VALUES = 150_000_000
"""The most features of all training episodes together. Later episodes are left out."""


@dataclass(frozen=True)
class _EpisodeClassifier:
    """Predicts a kind of label that an episode has one of, such as its outcome."""

    kind: str
    forest: ExtraTreesClassifier
    is_right: Calibration

    @classmethod
    def fit(cls, kind: str, labelled: Sequence[tuple[StepFeatures, str]]) -> "_EpisodeClassifier":
        rows = np.concatenate([_episode_features(steps) for steps, _ in labelled])
        answers, cases = np.array([value for _, value in labelled]), []
        for fold in range(min(FOLDS, len(rows))):
            is_held = np.arange(len(rows)) % FOLDS == fold
            forest = fit_forest(rows[~is_held], answers[~is_held], leaf=1)
            right = forest.predict(rows[is_held]) == answers[is_held]
            cases += list(zip(forest.predict_proba(rows[is_held]).max(axis=1), right, strict=True))
        return cls(kind, fit_forest(rows, answers, leaf=1), Calibration.of(cases))

    def label(self, steps: StepFeatures) -> Label:
        (votes,) = self.forest.predict_proba(_episode_features(steps))
        value, span = str(self.forest.classes_[votes.argmax()]), steps.time_ns[[0, -1]].tolist()
        return Label(self.kind, value, span[0], span[1], confidence=self.is_right(votes.max()))


@dataclass(frozen=True)
class Labeller:
    """It gives only the kinds of label of which it has seen a few examples."""

    segmenters: tuple[Segmenter, ...]
    onsets: OnsetFinder | None
    classifiers: tuple[_EpisodeClassifier, ...]
    inputs: InputMap

    @classmethod
    def fit(cls, examples: Sequence[Example]) -> "Labeller":
        """Every label is taken for true. Phases alone do not show that nothing failed."""
        inputs = _inputs_of(examples)
        labelled = list(_features_within_budget(examples, inputs))
        segmenters, classifiers = [], []
        for kind in SPAN_KINDS:
            having = [pair for pair in labelled if _has(kind, pair[1])]
            if len(having) >= FEWEST_EXAMPLES:
                # A judged episode without recoveries had none. One without phases is unlabelled.
                telling = [pair for pair in labelled if _is_judged(pair[1]) or _has(kind, pair[1])]
                segmenters.append(Segmenter.fit(kind, having if kind == "phase" else telling))
        for kind in EPISODE_KINDS:
            stated = ((steps, label) for steps, labels in labelled for label in labels)
            answers = [(steps, label.value) for steps, label in stated if label.kind == kind]
            if len(answers) >= FEWEST_EXAMPLES:
                classifiers.append(_EpisodeClassifier.fit(kind, answers))
        timed = [(steps, _failures(said)) for steps, said in labelled if _has_onsets(steps, said)]
        has_enough = sum(len(failures) for _, failures in timed) >= FEWEST_EXAMPLES
        onsets = OnsetFinder.fit(timed) if has_enough else None
        return cls(tuple(segmenters), onsets, tuple(classifiers), inputs)

    def label(self, signals: Signals, version: str) -> list[Label]:
        if len(signals.time_ns) < FEWEST_STEPS:
            return []
        steps = features_of(signals, self.inputs)
        labels = [label for segmenter in self.segmenters for label in segmenter.label(steps)]
        labels += self.onsets.label(steps) if self.onsets else []
        labels += [classifier.label(steps) for classifier in self.classifiers]
        consistent = _made_consistent(labels)
        return [replace(label, source="model", version=version) for label in consistent]


def _inputs_of(examples: Sequence[Example]) -> InputMap:
    """Every channel, or of a wide robot the most telling ones and pools of all."""
    channels = examples[0].signals.channels
    statistics = ChannelStatistics(channels)
    has_bands = any(name.rpartition(":")[2] in BANDS for name in channels)
    is_chosen = len(channels) > MOST_INPUTS or has_bands
    surveyed = MOST_EPISODES_SURVEYED if is_chosen else EPISODES_FOR_OFFSETS
    for example in examples[:surveyed]:
        time_ns = example.signals.time_ns
        if len(time_ns) >= FEWEST_STEPS:
            late_ns = Tolerance.of_grid(time_ns).late_ns
            spans = map(times_of, _failures(example.labels))
            failing = during(time_ns, [(start, max(end, start + late_ns)) for start, end in spans])
            if _has_failed(example.labels) and not _failures(example.labels):
                failing[:] = True
            statistics.add(example.signals, ~failing, failing)
    return statistics.input_map(channels, MOST_INPUTS)


def _features_within_budget(
    examples: Iterable[Example], inputs: InputMap
) -> Iterator[tuple[StepFeatures, Sequence[Label]]]:
    values = 0
    for example in examples:
        if len(example.signals.time_ns) >= FEWEST_STEPS:
            steps = features_of(example.signals, inputs)
            if (values := values + steps.rows.size) > MOST_VALUES:
                return
            yield steps, example.labels


def _episode_features(steps: StepFeatures) -> Float32Array:
    """The last step's features, which sum up the episode, and the mean of all steps' features."""
    return np.hstack([steps.rows[-1], steps.rows.mean(axis=0)])[None]


def _has(kind: str, labels: Sequence[Label]) -> bool:
    return any(label.kind == kind for label in labels)


def _is_judged(labels: Sequence[Label]) -> bool:
    return any(map(says_whether_it_failed, labels))


def _failures(labels: Sequence[Label]) -> list[Label]:
    return list(filter(is_failure, labels))


def _has_failed(labels: Sequence[Label]) -> bool:
    return any((label.kind, label.value) == ("outcome", "failure") for label in labels)


def _has_onsets(steps: StepFeatures, labels: Sequence[Label]) -> bool:
    """Whether the episode is clean, or each failure has an onset, which a failed outcome lacks."""
    failures = _failures(labels)
    are_timed = all((failure.start_ns or 0) > steps.time_ns[0] for failure in failures)
    return _is_judged(labels) and are_timed and (bool(failures) or not _has_failed(labels))


def _made_consistent(labels: Sequence[Label]) -> Iterator[Label]:
    """Only a failure has a severity and recoveries. The last worked if the task succeeded."""
    onsets_ns = [failure.start_ns or 0 for failure in _failures(labels)]
    yield from (label for label in labels if label.kind not in ("recovery", "severity"))
    if not onsets_ns:
        return
    yield from (label for label in labels if label.kind == "severity")
    later = (label for label in labels if (label.end_ns or 0) > min(onsets_ns))
    recoveries = [label for label in later if label.kind == "recovery"]
    outcome = next((label for label in labels if label.kind == "outcome"), None)
    for recovery in recoveries:
        yield replace(recovery, start_ns=max(recovery.start_ns or 0, min(onsets_ns)))
        if outcome:
            value = outcome.value if recovery is recoveries[-1] else "failure"
            ending = replace(outcome, start_ns=recovery.end_ns, end_ns=recovery.end_ns)
            yield replace(ending, kind="recovery_outcome", value=value)
