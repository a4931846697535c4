"""Steps that come late, and paths that leave the reference cycle's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.distance import cdist

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.robust import usual
from regrasp.core.series import runs
from regrasp.profile.flow import FleetSettings
from regrasp_fleet.cycles import Cycles, FleetComparison, Trajectory, Trend

MOVING, STEP_S, FEWEST_STEPS = 0.15, 0.6, 3
"""A step is a piece of motion of about `STEP_S`, faster than `MOVING` of the top speed."""
LATE_SIGMAS, PATH_SIGMAS = 5.0, 4.0
LEAST_DEVIATION = 2.0
"""Times the usual spread."""
LEAST_SPREAD = 0.001
"""Of the motion's extent."""
WINDOW_SHARE = 0.1
Aligned = Sequence["_AlignedCycle"]

WARP_PENALTY = 0.5
"""What a step off the diagonal costs, against the median distance of the best-matched steps."""


@dataclass(frozen=True)
class _AlignedCycle:
    """A cycle warped onto the reference: its values at the reference's steps, and their delays."""

    values: Float64Array
    late_s: Float64Array


def compare_trajectories(cycles: Cycles, settings: FleetSettings, found: FleetComparison) -> None:
    """The reference is the median of the early cycles, aligned to the one of median length."""
    motions = [cycle.motion for cycle in cycles if cycle.motion]
    early = slice(settings.reference_cycles)
    if not motions:
        return
    by_length = sorted(motions[early], key=lambda motion: len(motion.values) * motion.step_s)
    middle = by_length[(len(by_length) - 1) // 2]
    median = np.median([_align(motion, middle).values for motion in motions[early]], axis=0)
    reference = Trajectory(middle.channels, median, middle.step_s)
    warped = [_align(motion, reference) for motion in motions]
    if np.ptp(median, axis=0).any():
        _late_steps(cycles, warped, reference, settings, found)
        _deviations(cycles, warped, reference, early, found)


def _align(motion: Trajectory, reference: Trajectory) -> _AlignedCycle:
    def at(steps: Float64Array, values: Float64Array) -> Float64Array:
        known = np.arange(len(values))
        return np.column_stack([np.interp(steps, known, column) for column in values.T])

    ratio = reference.step_s / motion.step_s
    own = at(np.arange(0, len(motion.values) - 1 + ratio / 2, ratio), motion.values)
    steps, _ = warp(reference.values, own)
    # Between two steps, by how far the difference lies along the direction of motion.
    slope = at(steps, np.gradient(own, axis=0)) if len(own) > 1 else np.zeros_like(reference.values)
    along = np.vecdot(reference.values - at(steps, own), slope) / (np.vecdot(slope, slope) + 1e-18)
    steps = steps + along.clip(-0.5, 0.5)
    return _AlignedCycle(at(steps, own), (steps - np.arange(len(steps))) * reference.step_s)


def _steps_of(reference: Trajectory) -> list[Int64Array]:
    length = max(FEWEST_STEPS, round(STEP_S / reference.step_s))
    steady = uniform_filter1d(reference.values, max(1, length // 3), axis=0)
    speed = np.linalg.norm(np.gradient(steady, axis=0), axis=1)
    moves = runs(speed > MOVING * np.percentile(speed, 95))
    long = [np.arange(first, last + 1) for first, last in moves if last - first + 1 >= FEWEST_STEPS]
    pieces = (np.array_split(move, max(1, round(len(move) / length))) for move in long)
    return list(chain.from_iterable(pieces))


def _late_steps(
    cycles: Cycles,
    warped: Aligned,
    reference: Trajectory,
    settings: FleetSettings,
    found: FleetComparison,
) -> None:
    """A step's delay is the time lost since the step before it, or the one before that."""
    if not (steps := _steps_of(reference)):
        return
    late_s = np.array([[0, *(np.median(own.late_s[step]) for step in steps)] for own in warped])
    earlier = ((np.arange(len(steps)) - back).clip(min=0) for back in (0, 1))
    lost_s = np.stack([late_s[:, 1:] - late_s[:, places] for places in earlier], axis=1)
    centre, spread = usual(lost_s[: settings.reference_cycles])
    # A few cycles can agree on one step by chance, so the median spread is a floor.
    spread = np.maximum(spread, np.median(spread, axis=1, keepdims=True))
    limits_s = np.maximum(LATE_SIGMAS * spread, max(settings.least_delay_s, reference.step_s))
    excess_s = lost_s - centre
    is_late = excess_s > limits_s
    for cycle, own_s, own_late in zip(cycles, excess_s, is_late, strict=True):
        if own_late.any():
            back, place = np.unravel_index(np.argmax(own_s * own_late), own_s.shape)
            first = steps[np.flatnonzero(own_late.any(axis=0))[0]]
            channel = reference.channels[np.ptp(reference.values[steps[place]], axis=0).argmax()]
            message = (
                f"The step at {first[0] * reference.step_s:.1f} s of the reference cycle came "
                f"{own_s[back, place]:.2f} s late. Look at what the robot waits for there."
            )
            found.alert("late_step", cycle, channel, own_s[back, place], message)
    band, is_alerting = (0.0, float(np.median(limits_s))), bool(is_late.any())
    worst_s = excess_s.max(axis=(1, 2))
    found.trends.append(Trend(cycles[0].robot, "latest step, s", "", worst_s, band, is_alerting))


def _deviations(
    cycles: Cycles, warped: Aligned, reference: Trajectory, early: slice, found: FleetComparison
) -> None:
    """The distance from the reference over a tenth of the cycle, against the early cycles'."""
    window = max(1, round(WINDOW_SHARE * len(reference.values)))
    squares = np.array([((own.values - reference.values) ** 2).sum(axis=1) for own in warped])
    squares = uniform_filter1d(squares, window, axis=1).clip(min=0)
    is_plain = squares[early] <= np.quantile(squares[early], 0.9, axis=0)
    spread = np.sqrt((squares[early] * is_plain).sum(axis=0) / is_plain.sum(axis=0))
    extent = np.linalg.norm(np.ptp(reference.values, axis=0))
    ratios = np.sqrt(squares) / np.maximum(spread, max(np.median(spread), LEAST_SPREAD * extent))
    worst = ratios.max(axis=1)
    centre, scatter = usual(worst[early])
    limit = max(LEAST_DEVIATION, float(centre + PATH_SIGMAS * scatter))
    for number in np.flatnonzero(worst > limit).tolist():
        step = int(ratios[number].argmax())
        around = slice(max(0, step - window), step + window)
        apart = np.abs(warped[number].values - reference.values)[around]
        message = (
            f"About {step * reference.step_s:.1f} s into the cycle it is {apart.max():.3g} off the "
            f"reference, {worst[number]:.1f} times the usual spread. Look for what pushed it aside."
        )
        channel = reference.channels[int(apart.max(axis=0).argmax())]
        found.alert("path_deviation", cycles[number], channel, worst[number], message)
    measure, is_alerting = "distance from the path, in spreads", bool((worst > limit).any())
    found.trends.append(Trend(cycles[0].robot, measure, "", worst, (0, limit), is_alerting))


def warp(reference: Float64Array, other: Float64Array) -> tuple[Float64Array, float]:
    """Align two motions by dynamic time warping.

    For each step of the reference the other's mean step, and the mean distance between them.
    """
    distances = cdist(reference, other)
    penalty = WARP_PENALTY * np.median(distances.min(axis=1)) + 1e-9
    totals = np.empty_like(distances)
    totals[0] = np.cumsum(distances[0] + penalty)
    for row in range(1, len(totals)):
        above = totals[row - 1]
        entering = np.minimum(above + penalty, np.append(np.inf, above[:-1])) + distances[row]
        # Going along a row is a running minimum, once the row's own costs are taken out.
        along = np.cumsum(distances[row] + penalty)
        totals[row] = along + np.minimum.accumulate(entering - along)
    path = [(len(reference) - 1, len(other) - 1)]
    while all(path[-1]):
        i, j = path[-1]
        ways = totals[i - 1, j - 1], totals[i - 1, j] + penalty, totals[i, j - 1] + penalty
        path.append(((i - 1, j - 1), (i - 1, j), (i, j - 1))[ways.index(min(ways))])
    path += [(i, 0) for i in range(path[-1][0])] + [(0, j) for j in range(path[-1][1])]
    rows, columns = np.array(path).T
    return np.bincount(rows, columns) / np.bincount(rows), float(distances[rows, columns].mean())
