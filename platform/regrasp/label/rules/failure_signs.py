"""Physical signs that something has gone wrong, for each kind of robot that can show them."""

from collections.abc import Iterator

import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.series import rate_of, resample, runs, smooth, spans_of, to_ns
from regrasp.label.rules import states
from regrasp.label.rules.evidence import Evidence, Trouble
from regrasp_spatial.feet import stances
from regrasp_spatial.unreliable_sensing import Laser

STIRRING = 0.4
"""A sign is dated back to when it reached this share of its threshold."""
HELD_BACK_M_S, HELD_BACK_S, RESPONSE_S = 0.2, 0.15, 0.3
DRIVING_M_S, STRAIGHT_RAD_S = 0.1, 0.3
AHEAD_M, SUDDEN_SHARE = 3.0, 0.9
GOING_ON, COMING_IN = 0.55, 0.7
CONSEQUENCE_S = 0.7
SLID_M, SUNK_M, TURNED_DEG = 0.005, 0.0125, 1.25
SHOVED_M_S, LEANING_M = 0.1, 0.02
STANDING_S = 0.5
CONFIDENCE = 0.6


def troubles(evidence: Evidence) -> list[Trouble]:
    """All the signs in a log, the earliest first."""
    signs = (states.stops, _in_hand, _pushed, _held_back, _in_the_way, _underfoot, _shoved)
    found = [each for sign in signs for each in sign(evidence)]
    # Whatever upsets a standing robot moves the pressure under it first.
    for wandering in _pressure_wanders(evidence):
        if not any(
            0 <= each.onset_ns - wandering.onset_ns < to_ns(CONSEQUENCE_S) for each in found
        ):
            found.append(wandering)
    return sorted(found, key=lambda each: each.onset_ns)


def _in_hand(evidence: Evidence) -> Iterator[Trouble]:
    for grasp in evidence.grasps:
        if grasp.slide_ns is not None:
            yield Trouble("slip", grasp.slide_ns, grasp.end_ns, CONFIDENCE)
        elif grasp.lost:
            yield Trouble("drop", grasp.end_ns, grasp.end_ns, CONFIDENCE)
    yield from (Trouble("missed_grasp", *span, CONFIDENCE) for span in evidence.empty_cycles)


def _pushed(evidence: Evidence) -> Iterator[Trouble]:
    for force in evidence.forces:
        level = force.values[:, 0] / evidence.settings.unexpected_force_n
        yield from _rises("unexpected_force", force.time_ns, level)


def _held_back(evidence: Evidence) -> Iterator[Trouble]:
    """A base that goes slower than it is told to: its wheels spin, or it has hit something."""
    if not (drive := evidence.drive) or not (base := evidence.base):
        return
    time_ns, ahead = drive.time_ns, drive.values[:, 0]
    told = np.minimum(ahead, resample(time_ns, ahead, time_ns - to_ns(RESPONSE_S)))
    speed = np.linalg.norm(rate_of(base.time_ns, base.values[:, :2], HELD_BACK_S / 2), axis=1)
    lag = (told - resample(base.time_ns, speed, time_ns)) / HELD_BACK_M_S
    inside = (time_ns > base.time_ns[1]) & (time_ns < base.time_ns[-2])
    for trouble in _rises("collision", time_ns, lag * inside):
        later = base.time_ns.searchsorted(trouble.onset_ns + to_ns(RESPONSE_S)).clip(
            max=len(speed) - 1
        )
        goes_on = speed[later] > GOING_ON * drive.at(trouble.onset_ns)[0]
        yield trouble._replace(cause="wheel_slip") if goes_on else trouble


def _in_the_way(evidence: Evidence) -> Iterator[Trouble]:
    """Something comes in from the side, where the robot was about to drive."""
    if not (drive := evidence.drive):
        return
    for laser in Laser.all_of(evidence.scene):
        ahead, aside = (laser.ranges * part(laser.angles) for part in (np.cos, np.sin))
        is_near = (np.abs(aside) < evidence.settings.clearance_m) & (ahead > 0)
        gap_m = np.where(is_near & (laser.ranges < laser.farthest_m), ahead, np.inf).min(axis=1)
        speed, turn = resample(drive.time_ns, drive.values, laser.time_ns).T
        is_driving = (speed > DRIVING_M_S) & (np.abs(turn) < STRAIGHT_RAD_S)
        for first, last in runs(gap_m < AHEAD_M):
            soon = slice(
                first,
                min(
                    last + 1,
                    laser.time_ns.searchsorted(laser.time_ns[first] + to_ns(CONSEQUENCE_S)),
                ),
            )
            is_ahead = is_near[soon] & (ahead[soon] < AHEAD_M)
            comes_in = (
                np.abs(aside[soon][is_ahead]).min() < COMING_IN * evidence.settings.clearance_m
            )
            if first and comes_in and is_driving[first] and gap_m[first] < SUDDEN_SHARE * AHEAD_M:
                before_ns, seen_ns, end_ns = laser.time_ns[[first - 1, first, last]].tolist()
                yield Trouble("obstacle", (before_ns + seen_ns) // 2, end_ns, CONFIDENCE)


def _underfoot(evidence: Evidence) -> Iterator[Trouble]:
    """A planted foot slides or sinks. If the robot stands, it does not turn either."""
    for foot in evidence.feet:
        for stance in stances(evidence.scene, foot):
            time_ns = stance.time_ns
            is_early: BoolArray = time_ns <= (evidence.stands_until_ns or time_ns[-1] - to_ns(0.2))
            yield from _rises("foot_slip", time_ns, stance.slid_m / SLID_M * is_early)
            yield from _rises("soft_ground", time_ns, stance.sunk_m / SUNK_M * is_early)
            if evidence.stands_until_ns:
                yield from _rises("tilting", time_ns, stance.turned_deg / TURNED_DEG * is_early)


def _shoved(evidence: Evidence) -> Iterator[Trouble]:
    if (until_ns := evidence.stands_until_ns) and (base := evidence.base):
        speed = np.linalg.norm(rate_of(base.time_ns, base.values[:, :2], HELD_BACK_S), axis=1)
        yield from _rises("push", base.time_ns, speed / SHOVED_M_S * (base.time_ns <= until_ns))


def _pressure_wanders(evidence: Evidence) -> Iterator[Trouble]:
    if not (until_ns := evidence.stands_until_ns):
        return
    time_ns = evidence.feet[0].time_ns
    wrenches = [
        resample(f.time_ns, f.wrench, time_ns) for f in evidence.feet if f.wrench is not None
    ]
    if wrenches:
        total = smooth(time_ns, np.sum(wrenches, axis=0), HELD_BACK_S)
        pressure = total[:, 3:5] / np.abs(total[:, 2:3]).clip(min=1)
        is_settled = time_ns > time_ns[0] + to_ns(STANDING_S)
        usual = np.median(pressure[time_ns <= time_ns[0] + 2 * to_ns(STANDING_S)], axis=0)
        away = np.linalg.norm(pressure - usual, axis=1) / LEANING_M
        yield from _rises("shifted_load", time_ns, away * is_settled * (time_ns <= until_ns))


def _rises(cause: str, time_ns: Int64Array, level: Float64Array) -> Iterator[Trouble]:
    """Each time that a level passes 1, from when it began to stir."""
    for start_ns, end_ns in spans_of(time_ns, level > STIRRING):
        if level[time_ns.searchsorted(start_ns) : time_ns.searchsorted(end_ns, "right")].max() > 1:
            yield Trouble(cause, start_ns, end_ns, CONFIDENCE)
