"""Find where failures begin, and name their causes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks
from sklearn.ensemble import ExtraTreesClassifier

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Label
from regrasp.core.units import NS_PER_S
from regrasp.label.labeller.features import StepFeatures
from regrasp.label.labeller.forests import FOLDS, Calibration, chance_of, fit_forest

AT_ONSET_S, NEAR_ONSET_S = 0.15, 0.4
"""Steps this close to an onset are positives. Those up to the second distance are left out."""
APART_S = 3.0
RIGHT_WITHIN_S = 1.0
LEAST_VOTE, MOST_CONFIDENCE = 0.02, 0.99
MOST_QUIET_ROWS = 8000

LabelledFeatures = Sequence[tuple[StepFeatures, Sequence[Label]]]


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
        return cls(
            fit_forest(rows, np.arange(len(rows)) < len(causes)),
            fit_forest(rows[: len(causes)], causes),
        )

    def peaks(self, steps: StepFeatures) -> list[_Peak]:
        votes = gaussian_filter1d(chance_of(self.onset, steps.rows), AT_ONSET_S / steps.step_s)
        apart = max(APART_S / steps.step_s, 1)
        places = find_peaks(np.pad(votes, 1), height=LEAST_VOTE, distance=apart)[0] - 1
        causes = self.cause.predict_proba(steps.rows[places]) if len(places) else []
        return [
            _Peak(
                int(steps.time_ns[at]),
                votes[at],
                str(self.cause.classes_[cause_votes.argmax()]),
                cause_votes.max(),
            )
            for at, cause_votes in zip(places, causes, strict=True)
        ]


@dataclass(frozen=True)
class OnsetFinder:
    """Its chances are calibrated on episodes that the forests which scored them had not seen."""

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
        none_missed = MOST_CONFIDENCE * math.prod(
            1 - chance for chance, _ in chances if chance < 0.5
        )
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
