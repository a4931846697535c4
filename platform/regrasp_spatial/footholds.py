"""The ground under a robot with more than two feet, from where and how they stand.

Such feet are round. They roll as they bear, so their attitude says nothing of the ground, and
they are down for only a moment. The ground's plane is therefore the one through its footholds.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from regrasp.align.poses import TfPoses
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.feet import Foot
from regrasp.core.records import Label
from regrasp.core.series import Span, merge, overlaps, runs, to_ns
from regrasp_spatial.feet import CONFIDENCE, SLIPPERY_FRICTION, SLOPE_DEG

MOST_FLAT_FEET = 2
UP = np.array([0.0, 0, 1])
NEIGHBOURS = 4
"""A plane goes through a foothold, and so many before it and after it."""
NARROWEST_M, ROUGHEST_M = 0.03, 0.006
"""The least spread of footholds that define a plane, and their most scatter about it."""
LANDING_S, BEARING_SHARE = 0.06, 0.3
"""A foot is firm so long after it lands, while it bears this share of its heavy load."""
SUNK_M, SLID_M = 0.025, 0.02
SAME_GROUND_NS = to_ns(0.5)


@dataclass(frozen=True)
class Foothold:
    """One stance of one foot, in the fixed frame."""

    time_ns: Int64Array
    places_m: Float64Array
    firm: Int64Array
    """The rows in which the foot is firm. There are at least two."""
    forces_n: Float64Array | None

    @property
    def span(self) -> Span:
        return int(self.time_ns[0]), int(self.time_ns[-1])

    @cached_property
    def place_m(self) -> Float64Array:
        return np.asarray(self.places_m[self.firm[len(self.firm) // 2]])

    def sinks(self, normal: Float64Array) -> bool:
        """Whether it mostly stands well below where it landed. A hard landing soon rebounds."""
        return bool(np.median((self.places_m[0] - self.places_m[self.firm]) @ normal) > SUNK_M)

    def slides(self, normal: Float64Array) -> bool:
        """Whether it moves along the ground under little shear. A switch cannot tell shear."""
        moves_m = np.diff(self.places_m[self.firm], axis=0)
        moves_m -= np.outer(moves_m @ normal, normal)
        if self.forces_n is not None:
            forces_n = self.forces_n[self.firm[1:]]
            shear_n = np.linalg.norm(np.cross(forces_n, normal), axis=1)
            moves_m = moves_m[shear_n < SLIPPERY_FRICTION * np.abs(forces_n @ normal)]
        return bool(np.linalg.norm(moves_m.sum(axis=0)) > SLID_M)


class Plane(NamedTuple):
    normal: Float64Array
    scatter_m: float


def has_round_feet(feet: Sequence[Foot]) -> bool:
    return len(feet) > MOST_FLAT_FEET


class Ground:
    """It is `soft` where feet sink, or else `slippery` where they slide."""

    def __init__(self, scene: TfPoses, feet: Sequence[Foot]) -> None:
        found = (foothold for foot in feet for foothold in _footholds(scene, foot))
        footholds = sorted(found, key=lambda foothold: foothold.span)
        places_m = np.array([foothold.place_m for foothold in footholds])
        self._steps = steps = [
            (foothold, _plane_through(places_m[max(at - NEIGHBOURS, 0) : at + NEIGHBOURS + 1]))
            for at, foothold in enumerate(footholds)
        ]
        self.soft = _spans(foothold for foothold, plane in steps if foothold.sinks(plane.normal))
        sliding = (foothold for foothold, plane in steps if foothold.slides(plane.normal))
        # Feet creep in soft ground too.
        near_soft = [(start - SAME_GROUND_NS, end + SAME_GROUND_NS) for start, end in self.soft]
        self.slippery = _spans(step for step in sliding if not overlaps(step.span, near_soft))

    def labels(self) -> Iterator[Label]:
        for value, spans in (("soft", self.soft), ("slippery", self.slippery)):
            yield from (Label("ground", value, *span, confidence=CONFIDENCE) for span in spans)
        for is_sloped, run in groupby(self._steps, lambda step: _is_sloped(step[1])):
            if is_sloped:
                footholds, planes = zip(*run, strict=True)
                span = footholds[0].span[0], max(foothold.span[1] for foothold in footholds)
                angle_deg = np.median([_slope_deg(plane) for plane in planes])
                yield Label("ground", "sloped", *span, confidence=CONFIDENCE)
                yield Label("slope_deg", f"{angle_deg:.1f}", *span, confidence=CONFIDENCE)


def _footholds(scene: TfPoses, foot: Foot) -> Iterator[Foothold]:
    """There are none unless tf places the robot in the world."""
    frame = scene.frame_of(foot.stream)
    if frame not in scene.frames or not scene.is_mobile:
        return
    poses, forces_n = scene.poses(frame, foot.time_ns), None
    if foot.wrench is not None:
        forces_n = np.einsum("tij,tj->ti", poses[:, :3, :3], foot.wrench[:, :3])
    bears = foot.load > BEARING_SHARE * np.percentile(foot.load, 90)
    for first, last in runs(foot.is_down & np.isfinite(poses[:, 0, 0])):
        rows = slice(first, last + 1)
        time_ns = foot.time_ns[rows]
        firm = np.flatnonzero(bears[rows] & (time_ns > time_ns[0] + to_ns(LANDING_S)))
        if len(firm) > 1:
            own_n = None if forces_n is None else forces_n[rows]
            yield Foothold(time_ns, poses[rows, :3, 3], firm, own_n)


def _plane_through(places_m: Float64Array) -> Plane:
    """By least squares. Any plane fits three places, or a line, so these give the level one."""
    if len(places_m) > len(UP):
        _, spreads, axes = np.linalg.svd(places_m - places_m.mean(axis=0))
        _, narrowest_m, scatter_m = spreads / math.sqrt(len(places_m))
        if narrowest_m > NARROWEST_M:
            return Plane(axes[2] * math.copysign(1, axes[2, 2]), scatter_m)
    return Plane(UP, math.inf)


def _slope_deg(plane: Plane) -> float:
    return math.degrees(math.acos(min(plane.normal[2], 1)))


def _is_sloped(plane: Plane) -> bool:
    return plane.scatter_m < ROUGHEST_M and _slope_deg(plane) > SLOPE_DEG


def _spans(footholds: Iterable[Foothold]) -> list[Span]:
    return merge((foothold.span for foothold in footholds), SAME_GROUND_NS)
