"""Gait phases, how a planted foot moves, and what that says of the ground."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.align.poses import TfPoses, tilt_of
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.feet import Foot
from regrasp.core.records import Label
from regrasp.core.series import rate_of, runs, smooth, spans_of, stretches, to_ns

SETTLING_S = 0.15
SMOOTHING_S = 0.1
SLID_M, SUNK_M, FLAT_DEG = 0.006, 0.005, 1.5
SLIPPERY_FRICTION = 0.25
SLOPE_DEG, STEADY_DEG_S, STEADY_S = 3.0, 1.5, 0.4
CONFIDENCE = 0.8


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


def stances(scene: TfPoses, foot: Foot) -> Iterator[Stance]:
    """Each stance of a foot. There are none unless tf places the robot in the world."""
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
    """Slippery if a flat foot slides under little shear, soft if it sinks, or else sloped."""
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
