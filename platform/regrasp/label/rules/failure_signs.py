"""Signs of failure in the gripper, on the wrist and in the drive, and the search for all signs."""

from collections.abc import Iterator

import numpy as np

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.series import rate_of, resample, rows_between, spans_of, to_ns
from regrasp.label.rules import states
from regrasp.label.rules.evidence import Evidence
from regrasp.label.rules.extension import FAILURE_SIGNS, FailureSign, SignFinder

ONSET_SHARE = 0.4
"""A sign is dated back to when it reached this share of its threshold."""
HELD_BACK_M_S, HELD_BACK_S, RESPONSE_S = 0.2, 0.15, 0.3
GOING_ON = 0.55
"""A base that keeps this share of its commanded speed is slipping, and has hit nothing."""
PRECURSOR_S = 0.7
CONFIDENCE = 0.6


def find_signs(evidence: Evidence) -> list[FailureSign]:
    """The signs of every registered finder, the earliest first."""
    signs: list[FailureSign] = []
    for finder in sorted(FAILURE_SIGNS.values(), key=lambda finder: finder.is_precursor):
        for sign in finder.find(evidence):
            delays_ns = (other.onset_ns - sign.onset_ns for other in signs)
            is_followed = (0 <= delay_ns < to_ns(PRECURSOR_S) for delay_ns in delays_ns)
            if not (finder.is_precursor and any(is_followed)):
                signs.append(sign)
    return sorted(signs, key=lambda sign: sign.onset_ns)


def _failed_grasps(evidence: Evidence) -> Iterator[FailureSign]:
    for grasp in evidence.grasps:
        if grasp.slide_ns is not None:
            yield FailureSign("slip", grasp.slide_ns, grasp.end_ns, CONFIDENCE)
        elif grasp.lost:
            yield FailureSign("drop", grasp.end_ns, grasp.end_ns, CONFIDENCE)
    yield from (FailureSign("missed_grasp", *span, CONFIDENCE) for span in evidence.empty_cycles)


def _unexpected_forces(evidence: Evidence) -> Iterator[FailureSign]:
    for force in evidence.forces:
        level = force.values[:, 0] / evidence.settings.unexpected_force_n
        yield from threshold_crossings("unexpected_force", force.time_ns, level)


def _held_back(evidence: Evidence) -> Iterator[FailureSign]:
    """A base that goes slower than it is told to: its wheels spin, or it has hit something."""
    if not (drive := evidence.drive) or not (base := evidence.base):
        return
    time_ns, ahead = drive.time_ns, drive.values[:, 0]
    told = np.minimum(ahead, resample(time_ns, ahead, time_ns - to_ns(RESPONSE_S)))
    speed = np.linalg.norm(rate_of(base.time_ns, base.values[:, :2], HELD_BACK_S / 2), axis=1)
    lag = (told - resample(base.time_ns, speed, time_ns)) / HELD_BACK_M_S
    inside = (time_ns > base.time_ns[1]) & (time_ns < base.time_ns[-2])
    for sign in threshold_crossings("collision", time_ns, lag * inside):
        answered_ns = sign.onset_ns + to_ns(RESPONSE_S)
        later = base.time_ns.searchsorted(answered_ns).clip(max=len(speed) - 1)
        goes_on = speed[later] > GOING_ON * drive.at(sign.onset_ns)[0]
        yield sign._replace(cause="wheel_slip") if goes_on else sign


def threshold_crossings(
    cause: str, time_ns: Int64Array, level: Float64Array
) -> Iterator[FailureSign]:
    """Each time that a level passes 1, dated from when it began to rise."""
    for start_ns, end_ns in spans_of(time_ns, level > ONSET_SHARE):
        if level[rows_between(time_ns, start_ns, end_ns)].max() > 1:
            yield FailureSign(cause, start_ns, end_ns, CONFIDENCE)


FINDERS = (
    SignFinder("stop", states.stops),
    SignFinder("grasp", _failed_grasps),
    SignFinder("force", _unexpected_forces),
    SignFinder("drive", _held_back),
)
