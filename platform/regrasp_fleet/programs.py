"""Sort a robot's cycles by program and payload, so that like is compared with like."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp_fleet.cycles import FEWEST_CYCLES, Cycle, Trajectory, noise_of
from regrasp_fleet.warping import warp

COARSE_STEPS = 48
SAME_PROGRAM = 0.1
"""The mean distance between two motions of one program, against their extent."""
MOST_COMPARED = 20
SAME_LOAD, LOAD_SIGMAS = 0.1, 6
SETTLED_SHARE = 0.8


def by_program(cycles: Sequence[Cycle]) -> list[list[Cycle]]:
    """Cycles stay apart if their labels, their channels or their motions differ."""
    stated = defaultdict(list)
    for cycle in cycles:
        stated[cycle.program, cycle.motion.channels if cycle.motion else ()].append(cycle)
    programs = (program for alike in stated.values() for program in _by_motion(alike))
    return [sorted(program, key=lambda cycle: cycle.episode.start_ns) for program in programs]


def by_payload(cycles: Sequence[Cycle]) -> list[list[Cycle]]:
    """A payload shows in a joint's inertia and in the effort of holding it up. Wear does not."""
    keys = [key for key in cycles[0].measures if key[0] in ("inertia", "gravity")]
    loads = np.array([[cycle.measures.get(key, np.nan) for key in keys] for cycle in cycles])
    loads = loads[:, np.isfinite(loads).all(axis=0)]
    if not loads.size:
        return [list(cycles)]
    slack = np.maximum(LOAD_SIGMAS * noise_of(loads), SAME_LOAD * np.abs(np.median(loads, axis=0)))
    rows = dict(zip(map(id, cycles), loads / slack.clip(min=1e-12), strict=True))
    groups = _cluster(cycles, lambda a, b: float(np.abs(rows[id(a)] - rows[id(b)]).max()))
    return [group for group in groups if len(group) >= FEWEST_CYCLES]


def _by_motion(cycles: list[Cycle]) -> list[list[Cycle]]:
    """The clusters of enough cycles. If they hold nearly all, the rest join the nearest."""
    outlines = {id(cycle): _outline(cycle.motion) for cycle in cycles if cycle.motion}

    def distance(a: Cycle, b: Cycle) -> float:
        first, second = outlines[id(a)], outlines[id(b)]
        extent = np.linalg.norm(np.ptp(np.vstack([first, second]), axis=0))
        return warp(first, second)[1] / (float(extent) or 1) / SAME_PROGRAM

    groups = _cluster(cycles, distance) if outlines else [cycles]
    settled = [group for group in groups if len(group) >= FEWEST_CYCLES]
    if sum(map(len, settled)) >= SETTLED_SHARE * len(cycles):
        for stray in (cycle for group in groups if len(group) < FEWEST_CYCLES for cycle in group):
            min(settled, key=lambda group: distance(group[0], stray)).append(stray)
    return settled


def _cluster(
    cycles: Sequence[Cycle], distance: Callable[[Cycle, Cycle], float]
) -> list[list[Cycle]]:
    """A cycle joins the most recently used group whose first cycle is within a distance of 1."""
    groups: list[list[Cycle]] = []
    for cycle in cycles:
        near = (
            at for at, group in enumerate(groups[:MOST_COMPARED]) if distance(group[0], cycle) < 1
        )
        place = next(near, None)
        groups.insert(0, [] if place is None else groups.pop(place))
        groups[0].append(cycle)
    return sorted(groups, key=lambda group: group[0].episode.start_ns)


def _outline(motion: Trajectory) -> Float64Array:
    return np.asarray(
        motion.values[np.linspace(0, len(motion.values) - 1, COARSE_STEPS).astype(int)]
    )
