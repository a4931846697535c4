"""Temperature beyond what the load explains.

    temperature = ambient + a * (recent load) + b * (load of the last hours)

The load is the mean square of the effort, and none while the robot stands between cycles. Each
cycle is held against a fit to the earlier ones that raised no alert.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from regrasp.arrays import Float64Array
from regrasp.fleet.cycles import Alert, Cycle, Findings, Trend, usual
from regrasp.units import NS_PER_S

MEMORIES_S = (1e-3, 60, 180, 540, 1620, 4860)
FAMILIAR = 0.9
FIRST_CYCLES, REFIT_SHARE = 10, 0.05
SIGMAS, LEAST_DEGREES = 6.0, 3.0
ROOM_DEGREES, ROOM_WEIGHT = 22.0, 0.05
"""Where the load has never varied, a robot without load is taken to be as warm as a room."""


def compare_heat(cycles: Sequence[Cycle], found: Findings) -> None:
    """Of all a robot's cycles, in order: heat carries over from one program to the next."""
    for channel in sorted(
        {key[1] for each in cycles for key in each.measures if key[0] == "temperature"}
    ):
        having = [each for each in cycles if ("temperature", channel) in each.measures]
        degrees = np.array([each.measures["temperature", channel] for each in having])
        design = np.column_stack([np.ones(len(having)), _loads(having, channel)])
        excess, slack = _excess(design, degrees)
        for number in np.flatnonzero(excess > slack).tolist():
            message = (
                f"At {degrees[number]:.1f}°, it is {excess[number]:.1f}° warmer than its load "
                "explains. Look at its cooling and lubrication."
            )
            found.alerts.append(
                Alert.of("overheat", having[number], channel, excess[number], message)
            )
        band, robot = (-float(np.median(slack)), float(np.median(slack))), having[0].robot
        is_alerting = bool((excess > slack).any())
        found.trends.append(Trend(robot, "unexplained heat, °", channel, excess, band, is_alerting))


def _excess(design: Float64Array, degrees: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Each cycle's error, and how large it may be: the larger, the less familiar its load."""
    excess, slack = np.zeros(len(degrees)), np.full(len(degrees), LEAST_DEGREES)
    room, first = ROOM_WEIGHT * np.eye(1, design.shape[1]), FIRST_CYCLES
    while first < len(degrees):
        known = np.flatnonzero(excess[:first] <= slack[:first])
        ahead = slice(first, first + 1 + int(REFIT_SHARE * first))
        weights = nnls(
            np.vstack([design[known], room]), [*degrees[known], ROOM_WEIGHT * ROOM_DEGREES]
        )[0]
        errors, load = degrees - design @ weights, design[:, 1]
        novelty = (load[ahead] / (np.quantile(load[known], FAMILIAR) or 1) - 1).clip(min=0)
        noise = max(LEAST_DEGREES, SIGMAS * float(usual(errors[known])[1]))
        slack[ahead] = noise + novelty * max(degrees[known].max() - ROOM_DEGREES, 0)
        excess[ahead], first = errors[ahead], ahead.stop
    return excess, slack


def _loads(cycles: Sequence[Cycle], channel: str) -> Float64Array:
    """Cycles x memories, once for a robot that began cold and once for one that began warm."""
    loads = np.array([each.measures["heating", channel] for each in cycles])
    loads, memories_s = loads / (loads.mean() or 1), np.tile(MEMORIES_S, 2)
    stored, rows = np.repeat([0, loads[0]], len(MEMORIES_S)), []
    last_ns = cycles[0].episode.start_ns
    for cycle, load in zip(cycles, loads, strict=True):
        start_ns, end_ns = cycle.episode.start_ns, cycle.episode.end_ns
        stored = stored * np.exp(-max(start_ns - last_ns, 0) / NS_PER_S / memories_s)
        stored = load + (stored - load) * np.exp(-(end_ns - start_ns) / NS_PER_S / memories_s)
        rows.append(stored)
        last_ns = end_ns
    return np.array(rows)
