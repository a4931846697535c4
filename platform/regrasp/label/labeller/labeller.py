"""Fit on labelled episodes, and label others. It looks ahead, so it is no model for a robot."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from regrasp.align.channels import ChannelStatistics
from regrasp.core.arrays import Float32Array
from regrasp.core.labels.kinds import is_failure
from regrasp.core.labels.precedence import says_whether_it_failed
from regrasp.core.labels.tolerance import Tolerance
from regrasp.core.records import Example, Label, Signals
from regrasp.core.series import during
from regrasp.label.labeller import FEWEST_EXAMPLES
from regrasp.label.labeller.features import StepFeatures, features_of
from regrasp.label.labeller.forests import FOLDS, Calibration, fit_forest
from regrasp.label.labeller.onsets import OnsetFinder
from regrasp.label.labeller.spans import Segmenter
from regrasp_runtime.inputs import InputMap

SPAN_KINDS = ("phase", "recovery")
EPISODE_KINDS = ("outcome", "severity")

FEWEST_STEPS = 4
MOST_INPUTS, MOST_EPISODES_SURVEYED = 128, 1000
EPISODES_FOR_OFFSETS = 16
MOST_VALUES = 150_000_000
"""Of all the episodes that it learns from. Later ones are left out."""


@dataclass(frozen=True)
class _EpisodeClassifier:
    """Gives an episode its one label of a kind."""

    kind: str
    forest: ExtraTreesClassifier
    is_right: Calibration

    @classmethod
    def fit(cls, kind: str, shown: Sequence[tuple[StepFeatures, str]]) -> "_EpisodeClassifier":
        rows = np.concatenate([_whole(moments) for moments, _ in shown])
        answers, cases = np.array([value for _, value in shown]), []
        for fold in range(min(FOLDS, len(rows))):
            is_held = np.arange(len(rows)) % FOLDS == fold
            forest = fit_forest(rows[~is_held], answers[~is_held], leaf=1)
            right = forest.predict(rows[is_held]) == answers[is_held]
            cases += list(zip(forest.predict_proba(rows[is_held]).max(axis=1), right, strict=True))
        return cls(kind, fit_forest(rows, answers, leaf=1), Calibration.of(cases))

    def label(self, moments: StepFeatures) -> Label:
        (votes,) = self.forest.predict_proba(_whole(moments))
        value, span = str(self.forest.classes_[votes.argmax()]), moments.time_ns[[0, -1]].tolist()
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
        shown = list(_as_many_as_fit(examples, inputs))
        segmenters, classifiers = [], []
        for kind in SPAN_KINDS:
            having = [each for each in shown if _has(kind, each[1])]
            if len(having) >= FEWEST_EXAMPLES:
                # A judged episode may lack its phases, but without recoveries it had none.
                telling = [each for each in shown if _is_judged(each[1]) or _has(kind, each[1])]
                segmenters.append(Segmenter.fit(kind, having if kind == "phase" else telling))
        for kind in EPISODE_KINDS:
            said = [
                (at, each.value) for at, labels in shown for each in labels if each.kind == kind
            ]
            if len(said) >= FEWEST_EXAMPLES:
                classifiers.append(_EpisodeClassifier.fit(kind, said))
        timed = [(at, _failures(labels)) for at, labels in shown if _are_timed(at, labels)]
        has_enough = sum(len(failures) for _, failures in timed) >= FEWEST_EXAMPLES
        onsets = OnsetFinder.fit(timed) if has_enough else None
        return cls(tuple(segmenters), onsets, tuple(classifiers), inputs)

    def label(self, signals: Signals, version: str) -> list[Label]:
        """The labels of one episode."""
        if len(signals.time_ns) < FEWEST_STEPS:
            return []
        moments = features_of(signals, self.inputs)
        labels = [label for segmenter in self.segmenters for label in segmenter.label(moments)]
        labels += self.onsets.label(moments) if self.onsets else []
        labels += [classifier.label(moments) for classifier in self.classifiers]
        return [replace(each, source="model", version=version) for each in _consistent(labels)]


def _inputs_of(examples: Sequence[Example]) -> InputMap:
    """Every channel, or of a wide robot the most telling ones and pools of all."""
    channels = examples[0].signals.channels
    statistics = ChannelStatistics(channels)
    surveyed = MOST_EPISODES_SURVEYED if len(channels) > MOST_INPUTS else EPISODES_FOR_OFFSETS
    for example in examples[:surveyed]:
        time_ns = example.signals.time_ns
        if len(time_ns) >= FEWEST_STEPS:
            late_ns = Tolerance.of_grid(time_ns).late_ns
            spans = [(x.start_ns or 0, x.end_ns or 0) for x in filter(is_failure, example.labels)]
            failing = during(time_ns, [(start, max(end, start + late_ns)) for start, end in spans])
            statistics.add(example.signals, ~failing, failing)
    return statistics.input_map(channels, MOST_INPUTS)


def _as_many_as_fit(
    examples: Iterable[Example], inputs: InputMap
) -> Iterator[tuple[StepFeatures, Sequence[Label]]]:
    values = 0
    for example in examples:
        if len(example.signals.time_ns) >= FEWEST_STEPS:
            moments = features_of(example.signals, inputs)
            if (values := values + moments.rows.size) > MOST_VALUES:
                return
            yield moments, example.labels


def _whole(moments: StepFeatures) -> Float32Array:
    """An episode's last moment sees all that came before."""
    return np.hstack([moments.rows[-1], moments.rows.mean(axis=0)])[None]


def _has(kind: str, labels: Sequence[Label]) -> bool:
    return any(label.kind == kind for label in labels)


def _is_judged(labels: Sequence[Label]) -> bool:
    return any(map(says_whether_it_failed, labels))


def _failures(labels: Sequence[Label]) -> list[Label]:
    return list(filter(is_failure, labels))


def _are_timed(moments: StepFeatures, labels: Sequence[Label]) -> bool:
    """Whether the episode is clean, or each failure has an onset, as a failed outcome has not."""
    failures = _failures(labels)
    has_failed = any((each.kind, each.value) == ("outcome", "failure") for each in labels)
    are_timed = all((each.start_ns or 0) > moments.time_ns[0] for each in failures)
    return _is_judged(labels) and are_timed and (bool(failures) or not has_failed)


def _consistent(labels: Sequence[Label]) -> Iterator[Label]:
    """Only a failure has a severity and recoveries. The last of those worked if the task did."""
    onsets_ns = [each.start_ns or 0 for each in _failures(labels)]
    yield from (each for each in labels if each.kind not in ("recovery", "severity"))
    if not onsets_ns:
        return
    yield from (each for each in labels if each.kind == "severity")
    later = (each for each in labels if (each.end_ns or 0) > min(onsets_ns))
    recoveries = [each for each in later if each.kind == "recovery"]
    outcome = next((each for each in labels if each.kind == "outcome"), None)
    for recovery in recoveries:
        yield replace(recovery, start_ns=max(recovery.start_ns or 0, min(onsets_ns)))
        if outcome:
            value = outcome.value if recovery is recoveries[-1] else "failure"
            end_ns = recovery.end_ns
            yield replace(
                outcome, kind="recovery_outcome", value=value, start_ns=end_ns, end_ns=end_ns
            )
