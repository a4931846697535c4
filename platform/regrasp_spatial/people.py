"""Where people are, where they are going, and how near the robot they come."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.records import Label
from regrasp.core.series import spans_of
from regrasp.core.units import NS_PER_S
from regrasp_spatial.geometry import into_frame
from regrasp_spatial.results import SpatialResults
from regrasp_spatial.views import DepthView

HALF_DEPTH_M = 0.12
"""From the visible side of a body to its middle."""
RECENT_S, AHEAD_S = 0.5, 1.0
STANDING_M_S, STEADY_M = 0.15, 0.01
CONFIDENCE = 0.7


@dataclass(frozen=True)
class _Place:
    log_time_ns: int
    time_ns: int
    middle: Float64Array
    distance_m: float


@dataclass
class PeopleTracker:
    """Each anonymous track's places."""

    _tracks: defaultdict[str, list[_Place]] = field(default_factory=lambda: defaultdict(list))

    def update(self, view: DepthView, track: str, body: Float64Array) -> None:
        """The distance is from the body to the nearest link's shape, or else to the sensor."""
        side = np.median(body, axis=0)
        middle = side + HALF_DEPTH_M * (side - view.origin) / np.linalg.norm(side - view.origin)
        gaps = [np.linalg.norm(body - view.origin, axis=1).min()]
        if robot := view.sensor.scene.robot:
            for link, pose in zip(robot.links, view.sensor.link_poses[view.place], strict=True):
                if np.isfinite(pose).all():
                    local, corners = into_frame(pose, body), robot.corners(link)
                    outside = local - local.clip(corners.min(axis=0), corners.max(axis=0))
                    gaps.append(np.linalg.norm(outside, axis=1).min())
        self._tracks[track].append(_Place(view.log_time_ns, view.time_ns, middle, float(min(gaps))))

    def write(self, results: SpatialResults) -> None:
        """The forecast uses only the past. A person who barely moves is taken to stay."""
        for track, places in self._tracks.items():
            seconds = np.array([place.time_ns - places[0].time_ns for place in places]) / NS_PER_S
            middles = np.array([place.middle for place in places])
            for now, place in zip(seconds, places, strict=True):
                recent = (seconds <= now) & (seconds >= now - RECENT_S)
                velocity = _velocity(seconds[recent] - now, middles[recent, :2])
                ahead = place.middle[:2] + AHEAD_S * velocity * (np.hypot(*velocity) > STANDING_M_S)
                heading = np.arctan2(*velocity[::-1])
                values = [*place.middle, place.distance_m, *velocity, heading, *ahead]
                names = ("x", "y", "z", "distance_m", "vx", "vy", "heading", "ahead_x", "ahead_y")
                row = dict(zip(names, map(float, values), strict=True))
                results.add_row("people", place.log_time_ns, track=track, **row)

    def too_near(self, least_m: float) -> Iterator[Label]:
        for places in self._tracks.values():
            time_ns = np.array([place.log_time_ns for place in places])
            is_near = np.array([place.distance_m < least_m for place in places])
            for span in spans_of(time_ns, is_near):
                yield Label("safety_violation", "separation", *span, confidence=CONFIDENCE)


def _velocity(seconds: Float64Array, places: Float64Array) -> Float64Array:
    """The slope of a line through the longest run of latest places that is straight."""
    for first in range(len(seconds) - 1):
        if np.ptp(seconds[first:]):
            velocity, now = np.polyfit(seconds[first:], places[first:], 1)
            if np.abs(now + np.outer(seconds[first:], velocity) - places[first:]).max() < STEADY_M:
                return np.asarray(velocity)
    return np.zeros(2)
