"""Sort a fleet's cycles by robot, program and payload, and compare like with like."""

from collections.abc import Callable, Iterable
from operator import attrgetter

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.records import group_by
from regrasp.core.robust import FEWEST_FOR_USUAL
from regrasp.profile.flow import FleetSettings
from regrasp_fleet.changes import compare_measures
from regrasp_fleet.cycles import Cycle, Cycles, FleetComparison, Trajectory, noise_of
from regrasp_fleet.heat import compare_heat
from regrasp_fleet.trajectories import compare_trajectories, warp

COARSE_STEPS = 48
SAME_PROGRAM = 0.1
"""The mean distance between two motions of one program, against their extent."""
MOST_COMPARED = 20
SAME_LOAD, LOAD_SIGMAS = 0.1, 6
SETTLED_SHARE = 0.8


def compare(cycles: Iterable[Cycle], settings: FleetSettings) -> FleetComparison:
    """Failed cycles are known to differ, so they are checked only for overheating."""
    in_order = sorted(cycles, key=lambda cycle: (cycle.episode.start_ns, cycle.episode.log))
    found = FleetComparison()
    for own in group_by(in_order, attrgetter("robot")).values():
        compare_heat(own, found)
        for program in _by_program([cycle for cycle in own if cycle.is_good]):
            compare_trajectories(program, settings, found)
            for alike in _by_payload(program):
                compare_measures(alike, settings, found)
    return found


def _by_program(cycles: Cycles) -> list[list[Cycle]]:
    """Cycles stay apart if their labels, their channels or their motions differ."""
    stated = group_by(cycles, lambda cycle: (cycle.program, cycle.motion and cycle.motion.channels))
    programs = (program for alike in stated.values() for program in _by_motion(alike))
    return [sorted(program, key=lambda cycle: cycle.episode.start_ns) for program in programs]


def _by_payload(cycles: Cycles) -> list[list[Cycle]]:
    """A payload shows in a joint's inertia and in the effort of holding it up. Wear does not."""
    keys = [key for key in cycles[0].measures if key[0] in ("inertia", "gravity")]
    loads = np.array([[cycle.measures.get(key, np.nan) for key in keys] for cycle in cycles])
    loads = loads[:, np.isfinite(loads).all(axis=0)]
    if not loads.size:
        return [list(cycles)]
    slack = np.maximum(LOAD_SIGMAS * noise_of(loads), SAME_LOAD * np.abs(np.median(loads, axis=0)))
    rows = dict(zip(map(id, cycles), loads / slack.clip(min=1e-12), strict=True))
    groups = _cluster(cycles, lambda a, b: float(np.abs(rows[id(a)] - rows[id(b)]).max()))
    return [group for group in groups if len(group) >= FEWEST_FOR_USUAL]


def _by_motion(cycles: list[Cycle]) -> list[list[Cycle]]:
    """The clusters of enough cycles. If they hold nearly all, the rest join the nearest."""
    outlines = {id(cycle): _outline(cycle.motion) for cycle in cycles if cycle.motion}

    def distance(a: Cycle, b: Cycle) -> float:
        first, second = outlines[id(a)], outlines[id(b)]
        extent = np.linalg.norm(np.ptp(np.vstack([first, second]), axis=0))
        return warp(first, second)[1] / (float(extent) or 1) / SAME_PROGRAM

    groups = _cluster(cycles, distance) if outlines else [cycles]
    settled = [group for group in groups if len(group) >= FEWEST_FOR_USUAL]
    strays = [cycle for group in groups if len(group) < FEWEST_FOR_USUAL for cycle in group]
    if sum(map(len, settled)) >= SETTLED_SHARE * len(cycles):
        for stray in strays:
            min(settled, key=lambda group: distance(group[0], stray)).append(stray)
    return settled


def _cluster(cycles: Cycles, distance: Callable[[Cycle, Cycle], float]) -> list[list[Cycle]]:
    """A cycle joins the most recently used group whose first cycle is within a distance of 1."""
    groups: list[list[Cycle]] = []
    for cycle in cycles:
        distances = (distance(group[0], cycle) for group in groups[:MOST_COMPARED])
        place = next((at for at, apart in enumerate(distances) if apart < 1), None)
        groups.insert(0, [] if place is None else groups.pop(place))
        groups[0].append(cycle)
    return sorted(groups, key=lambda group: group[0].episode.start_ns)


def _outline(motion: Trajectory) -> Float64Array:
    steps = np.linspace(0, len(motion.values) - 1, COARSE_STEPS).astype(int)
    return np.asarray(motion.values[steps])
