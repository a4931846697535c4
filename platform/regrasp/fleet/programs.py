"""Sort a robot's cycles by program and payload, so that like is compared with like."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from regrasp.arrays import Float64Array
from regrasp.fleet.cycles import FEWEST_CYCLES, Cycle, Motion, usual
from regrasp.fleet.warping import warp

COARSE_STEPS = 48
SAME_PROGRAM = 0.1
"""The mean distance between two motions of one program, against their extent."""
MOST_COMPARED = 20
SAME_LOAD, LOAD_SIGMAS = 0.1, 6
SETTLED_SHARE = 0.8


def by_program(cycles: Sequence[Cycle]) -> list[list[Cycle]]:
    """Labelled programs stay apart. Where nearly all cycles repeat, a stray joins the nearest."""
    stated = defaultdict(list)
    for cycle in cycles:
        stated[cycle.program, cycle.motion.channels if cycle.motion else ()].append(cycle)
    programs = []
    for (_, channels), alike in stated.items():
        outlines = {id(each): _outline(each.motion) for each in alike if each.motion}

        def distance(a: Cycle, b: Cycle, outlines: dict[int, Float64Array] = outlines) -> float:
            first, second = outlines[id(a)], outlines[id(b)]
            extent = np.linalg.norm(np.ptp(np.vstack([first, second]), axis=0))
            return warp(first, second)[1] / (float(extent) or 1) / SAME_PROGRAM

        groups = _gather(alike, distance) if channels else [alike]
        settled = [each for each in groups if len(each) >= FEWEST_CYCLES]
        if sum(map(len, settled)) >= SETTLED_SHARE * len(alike):
            for stray in (cycle for each in groups if len(each) < FEWEST_CYCLES for cycle in each):
                min(settled, key=lambda each: distance(each[0], stray)).append(stray)
        programs += [sorted(each, key=lambda cycle: cycle.episode.start_ns) for each in settled]
    return programs


def by_payload(cycles: Sequence[Cycle]) -> list[list[Cycle]]:
    """A payload shows in a joint's inertia and in the effort of holding it up. Wear does not."""
    keys = [key for key in cycles[0].measures if key[0] in ("inertia", "gravity")]
    loads = np.array([[cycle.measures.get(key, np.nan) for key in keys] for cycle in cycles])
    loads = loads[:, np.isfinite(loads).all(axis=0)]
    if not loads.size:
        return [list(cycles)]
    noise = usual(np.diff(loads, axis=0))[1] / np.sqrt(2)
    slack = np.maximum(LOAD_SIGMAS * noise, SAME_LOAD * np.abs(np.median(loads, axis=0)))
    rows = dict(zip(map(id, cycles), loads / slack.clip(min=1e-12), strict=True))
    groups = _gather(cycles, lambda a, b: float(np.abs(rows[id(a)] - rows[id(b)]).max()))
    return [each for each in groups if len(each) >= FEWEST_CYCLES]


def _gather(
    cycles: Sequence[Cycle], distance: Callable[[Cycle, Cycle], float]
) -> list[list[Cycle]]:
    """Each joins the most recently used group whose first cycle is within a distance of 1."""
    groups: list[list[Cycle]] = []
    for cycle in cycles:
        near = (
            at for at, each in enumerate(groups[:MOST_COMPARED]) if distance(each[0], cycle) < 1
        )
        place = next(near, None)
        groups.insert(0, [] if place is None else groups.pop(place))
        groups[0].append(cycle)
    return sorted(groups, key=lambda each: each[0].episode.start_ns)


def _outline(motion: Motion) -> Float64Array:
    return np.asarray(
        motion.values[np.linspace(0, len(motion.values) - 1, COARSE_STEPS).astype(int)]
    )
