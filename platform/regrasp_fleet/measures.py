"""Reduce an episode to its motion and measures. This is the part that reads the signals."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from scipy.signal import welch

from regrasp.align.poses import BASES
from regrasp.core.feet import Foot, feet_of
from regrasp.core.records import Episode, Frame, Log
from regrasp.core.roles import Role
from regrasp.core.series import Series, Span, finite_series, resample, select
from regrasp.core.units import NS_PER_S
from regrasp_fleet.cycles import Key, Trajectory
from regrasp_fleet.joints import Joint, coefficients, joints_of

FASTEST_HZ, MOST_STEPS, MOST_CHANNELS = 50, 1500, 12
BANDS, SEGMENT, LOWEST_HZ = 12, 96, 4.0
FEWEST_STANCES = 2
UNCERTAINTY_WORDS = {"covariance", "orientation"}

Frames = Callable[[str], Iterator[Frame]]


def measure(
    log: Log, episode: Episode, frames: Frames, feet: Sequence[Foot] | None = None
) -> tuple[Trajectory | None, dict[Key, float]]:
    """Finding the `feet` reads the whole log, so a caller with many episodes passes them in."""
    span = episode.start_ns, episode.end_ns
    joints, feet = joints_of(log, span), feet_of(log) if feet is None else feet
    measured = [*coefficients(joints), *_bands(log, span), *_sound(log, frames), *_gait(feet, span)]
    measures = {key: value for key, value in dict(measured).items() if np.isfinite(value)}
    return _motion(_moving(log, joints, span), span), measures


def _moving(log: Log, joints: Mapping[str, Joint], span: Span) -> list[Series]:
    """The channels that say best where the robot is: the first of these that the log has."""
    routes = (
        finite_series(log, stream, [channel], span)
        for stream, role in log.roles.items()
        if role is Role.TF
        for channel in log.channels(stream)
        if channel.endswith(
            tuple(f"->{base}.translation.{axis}" for base in BASES for axis in "xy")
        )
    )
    return (
        [route for route in routes if route and np.ptp(route.values)]
        or select(
            log, Role.ODOMETRY, {"position", "x", "y"}, {"twist", "speed", *UNCERTAINTY_WORDS}, span
        )
        or [joint["position"] for joint in joints.values() if "position" in joint]
        or [joint["speed"] for joint in joints.values() if "speed" in joint]
        or select(log, Role.ODOMETRY, without=UNCERTAINTY_WORDS, span=span)
        or select(log, Role.COMMAND, span=span)
        or select(log, Role.SIGNAL, without={"temperature", "temp"}, span=span)
    )


def _motion(found: list[Series], span: Span) -> Trajectory | None:
    if not found:
        return None
    native_ns = min(float(np.median(np.diff(series.time_ns))) for series in found)
    step_ns = round(max(native_ns, NS_PER_S / FASTEST_HZ, (span[1] - span[0]) / MOST_STEPS))
    time_ns = np.arange(span[0], span[1] + 1, step_ns)
    values = np.hstack([resample(series.time_ns, series.values, time_ns) for series in found])
    names = tuple(f"{series.stream}:{channel}" for series in found for channel in series.channels)
    return Trajectory(names[:MOST_CHANNELS], values[:, :MOST_CHANNELS], step_ns / NS_PER_S)


def _bands(log: Log, span: Span) -> Iterator[tuple[Key, float]]:
    """In decibels, the loudest frequency of each band. The median over time ignores a knock."""
    vibrating = (
        *select(log, Role.IMU, without={"angular", "gyro", *UNCERTAINTY_WORDS}, span=span),
        *select(log, Role.WRENCH, without={"torque"}, span=span),
    )
    for series in (series for series in vibrating if len(series.time_ns) >= 2 * SEGMENT):
        rate_hz = float(f"{NS_PER_S * (len(series.time_ns) - 1) / np.ptp(series.time_ns):.2g}")
        hz, power = welch(
            series.values, rate_hz, nperseg=SEGMENT, axis=0, detrend="linear", average="median"
        )
        for band, loudness in zip(
            np.split(hz[1:], BANDS), np.split(power.sum(axis=1)[1:], BANDS), strict=True
        ):
            if band[0] >= LOWEST_HZ and loudness.max() > 0:
                name = f"band {band[0]:.0f} to {band[-1]:.0f} Hz"
                yield (name, series.stream), float(10 * np.log10(loudness.max()))


def _sound(log: Log, frames: Frames) -> Iterator[tuple[Key, float]]:
    for stream in (name for name, role in log.roles.items() if role is Role.AUDIO):
        if heard := [frame.data.max(axis=0) for frame in frames(stream)]:
            for number, loudness in enumerate(np.mean(heard, axis=0), start=1):
                yield (f"band {number} of audio", stream), float(loudness)


def _gait(feet: Sequence[Foot], span: Span) -> Iterator[tuple[Key, float]]:
    """How much longer the left feet stand than the right, as a share of the mean."""
    stances: dict[str, list[int]] = {"left": [], "right": []}
    for foot in feet:
        if (side := foot.name.rpartition("_")[2]) in stances:
            stances[side] += foot.stance_lengths_ns(span)
    if min(map(len, stances.values())) >= FEWEST_STANCES:
        left, right = (float(np.median(lengths_ns)) for lengths_ns in stances.values())
        yield ("asymmetry", feet[0].stream), 2 * (left - right) / (left + right)
