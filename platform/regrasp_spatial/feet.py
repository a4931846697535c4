"""When each foot bears weight, and what the ground does under it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.records import Label, Log
from regrasp.core.roles import Role, words_of
from regrasp.core.series import (
    Series,
    Span,
    rate_of,
    resample,
    runs,
    select,
    smooth,
    spans_of,
    stretches,
    to_ns,
)
from regrasp_spatial.geometry import tilt_of
from regrasp_spatial.scene import Scene

LOADED_SHARE = 0.05
"""Of a foot's heavy load, which is its 90th percentile."""
BOUNCE_S = 0.036
SETTLING_S = 0.15
SMOOTHING_S = 0.1
SLID_M, SUNK_M, FLAT_DEG = 0.006, 0.005, 1.5
SLIPPERY_FRICTION = 0.25
SLOPE_DEG, STEADY_DEG_S, STEADY_S = 3.0, 1.5, 0.4
CONFIDENCE = 0.8
WRENCH_AXES = [f"{part}.{axis}" for part in ("force", "torque") for axis in "xyz"]


@dataclass(frozen=True)
class Foot:
    """A sensor under a foot: a switch, a load, or a wrench in the foot's frame."""

    name: str
    stream: str
    time_ns: Int64Array
    load: Float64Array
    wrench: Float64Array | None = None

    @cached_property
    def is_down(self) -> BoolArray:
        is_loaded = self.load > LOADED_SHARE * np.percentile(self.load, 90)
        return smooth(self.time_ns, is_loaded.astype(np.float64), BOUNCE_S) > 0.5

    @cached_property
    def _stances_ns(self) -> Int64Array:
        return np.array(spans_of(self.time_ns, self.is_down), np.int64).reshape(-1, 2)

    def stance_lengths_ns(self, span: Span) -> list[int]:
        """Of the stances that are seen to begin and to end within a span."""
        starts_ns, ends_ns = self._stances_ns.T
        is_whole = starts_ns > max(span[0], self.time_ns[0])
        is_whole &= ends_ns < min(span[1], self.time_ns[-1])
        return list((ends_ns - starts_ns)[is_whole].tolist())

    def down_at(self, time_ns: Int64Array) -> BoolArray:
        return resample(self.time_ns, self.is_down.astype(np.float64), time_ns) > 0.5


@dataclass(frozen=True)
class Stance:
    """How a foot has moved since it settled on the ground."""

    time_ns: Int64Array
    slid_m: Float64Array
    sunk_m: Float64Array
    turned_deg: Float64Array
    slope_deg: Float64Array
    friction: Float64Array
    """The share of its load that acts along the ground, or 0 if the sensor cannot tell."""


def feet_of(log: Log) -> list[Foot]:
    return [foot for series in select(log, Role.FOOT_CONTACT) for foot in _feet_in(series)]


def gait_phases(feet: Sequence[Foot]) -> Iterator[Label]:
    """Which feet bear weight: `double_support`, `left_support`, `flight`."""
    if len(feet) < 2:
        return
    time_ns = feet[0].time_ns
    patterns = sum(foot.down_at(time_ns) << place for place, foot in enumerate(feet))
    for pattern, *span in stretches(time_ns, np.asarray(patterns)):
        down = [foot.name for place, foot in enumerate(feet) if pattern >> place & 1]
        if len(down) == len(feet):
            down = ["double" if len(feet) == 2 else "full"]
        value = "_".join([*down, "support"]) if down else "flight"
        yield Label("gait_phase", value, span[0], span[1], confidence=CONFIDENCE)


def stances(scene: Scene, foot: Foot) -> Iterator[Stance]:
    """None where nothing says how the robot moves through the world."""
    frame, time_ns = scene.frame_of(foot.stream), foot.time_ns
    if frame not in scene.frames or not scene.is_mobile:
        return
    poses = scene.poses(frame, time_ns)
    friction = np.zeros(len(time_ns))
    if foot.wrench is not None:
        force = smooth(time_ns, foot.wrench[:, :3], SMOOTHING_S)
        friction = np.hypot(*force.T[:2]) / np.abs(force[:, 2]).clip(min=1e-9)
    for first, last in runs(foot.is_down & np.isfinite(poses[:, 0, 0])):
        rows = slice(int(time_ns.searchsorted(time_ns[first] + to_ns(SETTLING_S))), last + 1)
        if len(planted := poses[rows]) > 1:
            moved = planted[:, :3, 3] - planted[0, :3, 3]
            # Whichever of the foot's axes is nearest the vertical is its sole's normal.
            slope_deg = np.degrees(np.arccos(np.abs(planted[:, 2, :3]).max(axis=1).clip(max=1)))
            motion = np.hypot(*moved.T[:2]), -moved[:, 2], tilt_of(planted)
            yield Stance(time_ns[rows], *motion, slope_deg, friction[rows])


def ground_of(stance: Stance) -> Iterator[Label]:
    """A flat foot that slides under little shear, or sinks; a steady one that stands aslant."""
    time_ns = stance.time_ns
    is_flat = np.maximum.accumulate(stance.turned_deg) < FLAT_DEG
    signs = {
        "slippery": (stance.slid_m > SLID_M) & (stance.friction < SLIPPERY_FRICTION),
        "soft": stance.sunk_m > SUNK_M,
    }
    for value, shows in signs.items():
        if (shown := np.flatnonzero(shows & is_flat)).size:
            span = int(time_ns[shown[0]]), int(time_ns[-1])
            yield Label("ground", value, *span, confidence=CONFIDENCE)
            return
    is_steady = np.abs(rate_of(time_ns, stance.slope_deg, STEADY_S)) < STEADY_DEG_S
    for span in spans_of(time_ns, is_steady & (stance.slope_deg > SLOPE_DEG), STEADY_S)[-1:]:
        angle = np.median(stance.slope_deg[(time_ns >= span[0]) & (time_ns <= span[1])])
        yield Label("ground", "sloped", *span, confidence=CONFIDENCE)
        yield Label("slope_deg", f"{angle:.1f}", *span, confidence=CONFIDENCE)


def _feet_in(series: Series) -> Iterator[Foot]:
    """A stream is one foot's wrench, or has a channel for each foot."""
    places = {".".join(name.split(".")[-2:]): place for place, name in enumerate(series.channels)}
    if all(axis in places for axis in WRENCH_AXES):
        wrench = series.values[:, [places[axis] for axis in WRENCH_AXES]]
        force = wrench[:, :3]
        heaviest = np.median(
            force[np.argsort(np.linalg.norm(force, axis=1))[len(force) // 2 :]], axis=0
        )
        load = force @ heaviest / (float(np.linalg.norm(heaviest)) or 1)
        yield Foot(_name(series.stream), series.stream, series.time_ns, load, wrench)
        return
    for channel, values in zip(series.channels, series.values.T, strict=True):
        name = _name(channel if len(series.channels) > 1 else series.stream)
        yield Foot(name, series.stream, series.time_ns, np.abs(values))


def _name(source: str) -> str:
    words = words_of(source)
    sides = [word for word in ("front", "rear", "hind", "left", "right") if word in words]
    return "_".join(sides) or source.strip("/")
