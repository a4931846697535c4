"""Temperature beyond what the load explains.

    temperature = ambient + a * (recent load) + b * (load of the last hours)

The load is the mean square of the effort, and none while the robot stands between cycles. Each
cycle is compared with a fit to the earlier ones that raised no alert. Through a break in the record
the robot may have done none or all of its usual work, and the next temperature says how much.
"""

import numpy as np
from scipy.optimize import nnls

from regrasp.core.arrays import Float64Array
from regrasp.core.robust import usual
from regrasp.core.units import NS_PER_S
from regrasp_fleet.cycles import Cycles, FleetComparison, Trend

TIME_CONSTANTS_S = np.tile([1e-3, 60, 180, 540, 1620, 4860], 2)
"""Once for a robot that began cold, and once for one that began warm."""
FAMILIAR = 0.9
"""A load above this quantile of the earlier ones widens the tolerance."""
BREAK_PERIODS = 10
"""A cycle that ends so many usual periods after the one before it comes after a break."""
FIRST_CYCLES, REFIT_SHARE = 10, 0.05
SIGMAS, LEAST_DEGREES = 6.0, 3.0
ROOM_DEGREES, ROOM_WEIGHT = 22.0, 0.05
"""Where the load has never varied, a robot without load is taken to be as warm as a room."""


def compare_heat(cycles: Cycles, found: FleetComparison) -> None:
    """Takes all of a robot's cycles in order, since heat carries over between programs."""
    keys = {key for cycle in cycles for key in cycle.measures}
    for channel in sorted(channel for measure, channel in keys if measure == "temperature"):
        having = [cycle for cycle in cycles if ("temperature", channel) in cycle.measures]
        degrees = np.array([cycle.measures["temperature", channel] for cycle in having])
        excess, slack = _excess(having, channel, degrees)
        for number in np.flatnonzero(excess > slack).tolist():
            message = (
                f"At {degrees[number]:.1f}°, it is {excess[number]:.1f}° warmer than its load "
                "explains. Look at its cooling and lubrication."
            )
            found.alert("overheat", having[number], channel, excess[number], message)
        band, robot = (-float(np.median(slack)), float(np.median(slack))), having[0].robot
        is_alerting = bool((excess > slack).any())
        found.trends.append(Trend(robot, "unexplained heat, °", channel, excess, band, is_alerting))


def _excess(
    cycles: Cycles, channel: str, degrees: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Each cycle's error, and how large it may be: the larger, the less familiar its load."""
    design = np.column_stack([np.ones(len(cycles)), _loads(cycles, channel)])
    loads = design[:, 1].copy()
    ends_ns = np.array([cycle.episode.end_ns for cycle in cycles]) - cycles[0].episode.start_ns
    ends_s = np.maximum.accumulate(ends_ns / NS_PER_S)
    periods_s = np.diff(ends_s, prepend=0)
    breaks = np.flatnonzero(periods_s > BREAK_PERIODS * np.median(periods_s))

    excess, slack = np.zeros(len(degrees)), np.full(len(degrees), LEAST_DEGREES)
    first = FIRST_CYCLES
    while first < len(degrees):
        known = np.flatnonzero(excess[:first] <= slack[:first])
        weights, familiar = _fit(design[known], degrees[known]), np.quantile(loads[known], FAMILIAR)
        if first in breaks:
            unseen = (familiar - design[first, 1:]).clip(min=0)
            unseen *= 1 - _decay(periods_s[first])
            if (most := unseen @ weights[1:]) > 0:
                share = np.clip((degrees[first] - design[first] @ weights) / most, 0, 1)
                design[first:, 1:] += share * unseen * _decay(ends_s[first:, None] - ends_s[first])
        stop = breaks[breaks > first].min(initial=first + 1 + int(REFIT_SHARE * first))
        ahead, errors = slice(first, stop), degrees - design @ weights
        novelty = (loads[ahead] / (familiar or 1) - 1).clip(min=0)
        noise = max(LEAST_DEGREES, SIGMAS * float(usual(errors[known])[1]))
        slack[ahead] = noise + novelty * max(degrees[known].max() - ROOM_DEGREES, 0)
        excess[ahead], first = errors[ahead], int(stop)
    return excess, slack


def _fit(design: Float64Array, degrees: Float64Array) -> Float64Array:
    """The non-negative weights of the room's temperature and of each filtered load."""
    room = ROOM_WEIGHT * np.eye(1, design.shape[1])
    return np.asarray(nnls(np.vstack([design, room]), [*degrees, ROOM_WEIGHT * ROOM_DEGREES])[0])


def _loads(cycles: Cycles, channel: str) -> Float64Array:
    """Cycles x time constants: the low-pass filtered load, as a share of its mean."""
    loads = np.array([cycle.measures["heating", channel] for cycle in cycles])
    loads = loads / (loads.mean() or 1)
    stored, rows = np.repeat([0, loads[0]], len(TIME_CONSTANTS_S) // 2), []
    last_ns = cycles[0].episode.start_ns
    for cycle, load in zip(cycles, loads, strict=True):
        start_ns, end_ns = cycle.episode.span_ns
        stored = stored * _decay(max(start_ns - last_ns, 0) / NS_PER_S)
        stored = load + (stored - load) * _decay((end_ns - start_ns) / NS_PER_S)
        rows.append(stored)
        last_ns = end_ns
    return np.array(rows)


def _decay(seconds: float | Float64Array) -> Float64Array:
    """The share of each filtered load that is left after some time."""
    return np.asarray(np.exp(-seconds / TIME_CONSTANTS_S))
