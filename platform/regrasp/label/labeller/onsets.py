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
"""Moments this close to an onset show it, and those up to the second distance teach nothing."""
APART_S = 3.0
RIGHT_WITHIN_S = 1.0
FAINTEST_VOTE, SUREST = 0.02, 0.99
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
    def fit(cls, shown: LabelledFeatures) -> "_Forests | None":
        stride = 1 + sum(len(moments.rows) for moments, _ in shown) // MOST_QUIET_ROWS
        failing, causes, quiet = [], [], []
        for moments, onsets in shown:
            is_far = np.ones(len(moments.rows), bool)
            for onset in onsets:
                apart_s = np.abs(moments.time_ns - (onset.start_ns or 0)) / NS_PER_S
                failing.append(moments.rows[apart_s <= max(AT_ONSET_S, apart_s.min())])
                causes += [onset.value] * len(failing[-1])
                is_far &= apart_s > max(NEAR_ONSET_S, apart_s.min())
            quiet.append(moments.rows[is_far][::stride])
        if not causes:
            return None
        rows = np.concatenate([*failing, *quiet])
        return cls(
            fit_forest(rows, np.arange(len(rows)) < len(causes)),
            fit_forest(rows[: len(causes)], causes),
        )

    def peaks(self, moments: StepFeatures) -> list[_Peak]:
        votes = gaussian_filter1d(chance_of(self.onset, moments.rows), AT_ONSET_S / moments.step_s)
        apart = max(APART_S / moments.step_s, 1)
        places = find_peaks(np.pad(votes, 1), height=FAINTEST_VOTE, distance=apart)[0] - 1
        causes = self.cause.predict_proba(moments.rows[places]) if len(places) else []
        return [
            _Peak(
                int(moments.time_ns[at]),
                votes[at],
                str(self.cause.classes_[each.argmax()]),
                each.max(),
            )
            for at, each in zip(places, causes, strict=True)
        ]


@dataclass(frozen=True)
class OnsetFinder:
    """Its chances are calibrated on episodes that the forests which scored them had not seen."""

    forests: _Forests
    is_real: Calibration
    is_named: Calibration

    @classmethod
    def fit(cls, shown: LabelledFeatures) -> "OnsetFinder | None":
        """Each episode comes with its failures. Without any there is nothing to learn."""
        if (forests := _Forests.fit(shown)) is None:
            return None
        real, named = [], []
        for fold in range(FOLDS):
            others = _Forests.fit([each for n, each in enumerate(shown) if n % FOLDS != fold])
            for moments, onsets in shown[fold::FOLDS]:
                for peak in others.peaks(moments) if others else ():
                    causes = [each.value for each in onsets if _is_near(each, peak)]
                    real.append((peak.vote, bool(causes)))
                    named += [(peak.cause_vote, peak.cause in causes)] * bool(causes)
        return cls(forests, Calibration.of(real), Calibration.of(named))

    def label(self, moments: StepFeatures) -> list[Label]:
        """A confidence is the chance that the label is right, and that no failure was missed."""
        chances = [(self.is_real(peak.vote), peak) for peak in self.forests.peaks(moments)]
        none_missed = SUREST * math.prod(1 - chance for chance, _ in chances if chance < 0.5)
        labels = []
        for chance, peak in chances:
            if chance >= 0.5:
                confidence = none_missed * chance * self.is_named(peak.cause_vote)
                at_ns = peak.time_ns
                labels.append(Label("failure", peak.cause, at_ns, at_ns, confidence=confidence))
        span = int(moments.time_ns[0]), int(moments.time_ns[-1])
        return labels or [Label("failure", NO_FAILURE, *span, confidence=none_missed)]


def _is_near(onset: Label, peak: _Peak) -> bool:
    return abs((onset.start_ns or 0) - peak.time_ns) <= RIGHT_WITHIN_S * NS_PER_S
