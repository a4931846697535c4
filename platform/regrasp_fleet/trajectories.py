"""Steps that come late, and paths that leave the reference cycle's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.robust import usual
from regrasp.core.series import runs
from regrasp.profile.fleet import FleetSettings
from regrasp_fleet.cycles import Alert, Cycle, FleetComparison, Trajectory, Trend
from regrasp_fleet.warping import warp

MOVING, STEP_S, FEWEST_STEPS = 0.15, 0.6, 3
"""A step is a piece of motion of about `STEP_S`, faster than `MOVING` of the top speed."""
LATE_SIGMAS, PATH_SIGMAS = 5.0, 4.0
LEAST_DEVIATION = 2.0
"""Times the usual spread."""
LEAST_SPREAD = 0.001
"""Of the motion's extent."""
WINDOW_SHARE = 0.1


@dataclass(frozen=True)
class _AlignedCycle:
    """A cycle warped onto the reference: its values at the reference's steps, and their delays."""

    values: Float64Array
    late_s: Float64Array


def compare_trajectories(
    cycles: Sequence[Cycle], settings: FleetSettings, found: FleetComparison
) -> None:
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
        return np.column_stack(
            [np.interp(steps, np.arange(len(values)), column) for column in values.T]
        )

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
    moves = (
        np.arange(first, last + 1)
        for first, last in runs(speed > MOVING * np.percentile(speed, 95))
    )
    long = [move for move in moves if len(move) >= FEWEST_STEPS]
    return [
        step for move in long for step in np.array_split(move, max(1, round(len(move) / length)))
    ]


def _late_steps(
    cycles: Sequence[Cycle],
    warped: Sequence[_AlignedCycle],
    reference: Trajectory,
    settings: FleetSettings,
    found: FleetComparison,
) -> None:
    """A step's delay is the time lost since the step before it, or the one before that."""
    if not (steps := _steps_of(reference)):
        return
    late_s = np.array(
        [[0, *(np.median(aligned.late_s[step]) for step in steps)] for aligned in warped]
    )
    places = np.arange(len(steps))
    lost_s = np.stack(
        [late_s[:, 1:] - late_s[:, (places - back).clip(min=0)] for back in (0, 1)], axis=1
    )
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
            found.alerts.append(Alert.of("late_step", cycle, channel, own_s[back, place], message))
    band = 0.0, float(np.median(limits_s))
    worst_s = excess_s.max(axis=(1, 2))
    found.trends.append(
        Trend(cycles[0].robot, "latest step, s", "", worst_s, band, bool(is_late.any()))
    )


def _deviations(
    cycles: Sequence[Cycle],
    warped: Sequence[_AlignedCycle],
    reference: Trajectory,
    early: slice,
    found: FleetComparison,
) -> None:
    """The distance from the reference over a tenth of the cycle, against the early cycles'."""
    window = max(1, round(WINDOW_SHARE * len(reference.values)))
    squares = np.array(
        [((aligned.values - reference.values) ** 2).sum(axis=1) for aligned in warped]
    )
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
        apart = np.abs(warped[number].values - reference.values)[
            max(0, step - window) : step + window
        ]
        message = (
            f"About {step * reference.step_s:.1f} s into the cycle it is {apart.max():.3g} off the "
            f"reference, {worst[number]:.1f} times the usual spread. Look for what pushed it aside."
        )
        channel = reference.channels[int(apart.max(axis=0).argmax())]
        found.alerts.append(
            Alert.of("path_deviation", cycles[number], channel, worst[number], message)
        )
    is_alerting = bool((worst > limit).any())
    found.trends.append(
        Trend(
            cycles[0].robot,
            "distance from the path, in spreads",
            "",
            worst,
            (0, limit),
            is_alerting,
        )
    )
