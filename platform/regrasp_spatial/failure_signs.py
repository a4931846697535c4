"""Signs of failure in space: something steps into the way, or a standing robot is upset."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from regrasp.align.tf_trees import TfTrees
from regrasp.core.roles import Role
from regrasp.core.series import rate_of, resample, runs, smooth, to_ns
from regrasp.label.rules.evidence import Evidence
from regrasp.label.rules.extension import FailureSign, SignFinder
from regrasp.label.rules.failure_signs import CONFIDENCE, threshold_crossings
from regrasp_spatial.feet import stances
from regrasp_spatial.footholds import Ground, has_round_feet

DRIVING_M_S, STRAIGHT_RAD_S = 0.1, 0.3
AHEAD_M, SUDDEN_SHARE = 3.0, 0.9
COMING_IN, COMING_IN_S = 0.7, 0.7
"""An obstacle comes within this share of the clearance, this soon after it is first seen."""
SLID_M, SUNK_M, TURNED_DEG = 0.005, 0.0125, 1.25
LIFT_OFF_S = 0.2
"""A walking robot's foot may move this long before it leaves the ground."""
SHOVED_M_S, LEANING_M = 0.1, 0.02
SMOOTHING_S, STANDING_S = 0.15, 0.5


def _obstacles(evidence: Evidence) -> Iterator[FailureSign]:
    """Something comes in from the side, where the robot was about to drive."""
    if Role.LASER_SCAN not in evidence.log.roles.values():
        return
    # Its module imports SciPy, which every run would else pay for.
    from regrasp_spatial.unreliable_sensing import Laser

    if not (drive := evidence.drive):
        return
    clearance_m = evidence.settings.clearance_m
    for laser in Laser.all_of(evidence.tf):
        met = np.where(laser.ranges < laser.farthest_m, laser.ranges, np.nan)
        ahead, aside = (met * part(laser.angles) for part in (np.cos, np.sin))
        is_near = (np.abs(aside) < clearance_m) & (ahead > 0)
        gap_m = np.where(is_near, ahead, np.inf).min(axis=1)
        speed, turn = resample(drive.time_ns, drive.values, laser.time_ns).T
        is_driving = (speed > DRIVING_M_S) & (np.abs(turn) < STRAIGHT_RAD_S)
        for first, last in runs(gap_m < AHEAD_M):
            too_late = laser.time_ns.searchsorted(laser.time_ns[first] + to_ns(COMING_IN_S))
            soon = slice(first, min(last + 1, too_late))
            is_ahead = is_near[soon] & (ahead[soon] < AHEAD_M)
            comes_in = np.abs(aside[soon][is_ahead]).min() < COMING_IN * clearance_m
            if first and comes_in and is_driving[first] and gap_m[first] < SUDDEN_SHARE * AHEAD_M:
                before_ns, seen_ns, end_ns = laser.time_ns[[first - 1, first, last]].tolist()
                yield FailureSign("obstacle", (before_ns + seen_ns) // 2, end_ns, CONFIDENCE)


def _lost_footing(evidence: Evidence) -> Iterator[FailureSign]:
    """A planted foot slides or sinks. If the robot stands, it does not turn either."""
    if has_round_feet(evidence.feet):
        ground = Ground(evidence.tf, evidence.feet)
        for cause, spans in (("foot_slip", ground.slippery), ("soft_ground", ground.soft)):
            yield from (FailureSign(cause, *span, CONFIDENCE) for span in spans)
        return
    for foot in evidence.feet:
        for stance in stances(evidence.tf, foot):
            time_ns, stands_until_ns = stance.time_ns, evidence.stands_until_ns
            is_early = time_ns <= (stands_until_ns or time_ns[-1] - to_ns(LIFT_OFF_S))
            levels = {"foot_slip": stance.slid_m / SLID_M, "soft_ground": stance.sunk_m / SUNK_M}
            if stands_until_ns:
                levels["tilting"] = stance.turned_deg / TURNED_DEG
            for cause, level in levels.items():
                yield from threshold_crossings(cause, time_ns, level * is_early)


def _pushes(evidence: Evidence) -> Iterator[FailureSign]:
    if (until_ns := evidence.stands_until_ns) and (base := evidence.base):
        speed = np.linalg.norm(rate_of(base.time_ns, base.values[:, :2], SMOOTHING_S), axis=1)
        level = speed / SHOVED_M_S * (base.time_ns <= until_ns)
        yield from threshold_crossings("push", base.time_ns, level)


def _shifted_loads(evidence: Evidence) -> Iterator[FailureSign]:
    if not (until_ns := evidence.stands_until_ns):
        return
    time_ns = evidence.feet[0].time_ns
    sensed = ((foot.time_ns, foot.wrench) for foot in evidence.feet if foot.wrench is not None)
    wrenches = [resample(own_ns, wrench, time_ns) for own_ns, wrench in sensed]
    if wrenches:
        total = smooth(time_ns, np.sum(wrenches, axis=0), SMOOTHING_S)
        pressure = total[:, 3:5] / np.abs(total[:, 2:3]).clip(min=1)
        is_settled = time_ns > time_ns[0] + to_ns(STANDING_S)
        usual = np.median(pressure[time_ns <= time_ns[0] + 2 * to_ns(STANDING_S)], axis=0)
        away = np.linalg.norm(pressure - usual, axis=1) / LEANING_M
        level = away * is_settled * (time_ns <= until_ns)
        yield from threshold_crossings("shifted_load", time_ns, level)


def _of_each_robot(
    find: Callable[[Evidence], Iterator[FailureSign]], evidence: Evidence
) -> Iterator[FailureSign]:
    """One robot's laser says nothing of where another drives."""
    for log in TfTrees(evidence.log).robots().values():
        yield from find(evidence if log is evidence.log else replace(evidence, log=log))


FINDERS = (
    SignFinder("obstacle", partial(_of_each_robot, _obstacles)),
    SignFinder("footing", partial(_of_each_robot, _lost_footing)),
    SignFinder("push", partial(_of_each_robot, _pushes)),
    # Whatever upsets a standing robot moves the pressure under it first.
    SignFinder("centre_of_pressure", _shifted_loads, is_precursor=True),
)
