"""Follow objects from view to view: their boxes, their numbers and, given a mesh, their poses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from regrasp.arrays import Float64Array
from regrasp.records import Label
from regrasp.spatial.clusters import above, clusters_of
from regrasp.spatial.geometry import Box, within
from regrasp.spatial.meshes import Mesh
from regrasp.spatial.views import View
from regrasp.units import NS_PER_S

FASTEST_M_S, LONGEST_JUMP_M = 1.5, 0.6
LEAST_FIT = 0.9
MESH_SHARES = (0.9, 1.15)
"""How large what is seen must be, against the mesh's diagonal, to be taken for it."""
STANDING_M = 0.03
LOWEST_M, LOW_M = 0.015, 0.15
FEWEST_SIGHTINGS = 2
CONFIDENCE = 0.7
UNKNOWN = "object"


@dataclass(frozen=True)
class Sighting:
    """An object in one view. With a mesh, the box is the mesh's and `pose` that of its origin."""

    log_time_ns: int
    time_ns: int
    box: Box
    top_m: float | None
    """Its height above the ground, if it stands there."""
    name: str = UNKNOWN
    pose: Float64Array | None = None


@dataclass
class Tracker:
    """Each track's sightings. A track keeps its number when its object comes back into view."""

    meshes: Mapping[str, Mesh]
    largest_m: float
    tracks: list[list[Sighting]] = field(default_factory=list)
    _ground: Float64Array | None = None

    def see(self, view: View, ground: Float64Array | None) -> None:
        """Where a view shows no ground, the last that was seen stands."""
        if ground is not None:
            self._ground = ground
        clusters = clusters_of(view, above(view, self._ground))
        small = [each for each in clusters if np.ptp(each, axis=0).max() <= self.largest_m]
        self._assign([self._sight(view, each) for each in small])

    def lasting(self) -> Iterator[tuple[int, list[Sighting]]]:
        """The tracks that are no flicker, with their numbers."""
        longest = max(map(len, self.tracks), default=0)
        kept = (each for each in self.tracks if len(each) >= min(FEWEST_SIGHTINGS, longest))
        return enumerate(kept, start=1)

    def _sight(self, view: View, points: Float64Array) -> Sighting:
        ground = np.eye(4) if self._ground is None else self._ground
        low, high = np.sort(within(ground, points)[:, 2])[[0, -1]]
        box, stands = Box.around(points, ground), low < max(STANDING_M, high / 2)
        if stands := stands and self._ground is not None:
            lowered = box.pose.copy()
            lowered[:3, 3] -= ground[:3, 2] * low / 2
            box = Box(lowered, np.array([*box.size[:2], high]))
        about = view.log_time_ns, view.time_ns
        top_m = float(high) if stands else None
        fits = [
            (*mesh.find(points, box), name)
            for name, mesh in self.meshes.items()
            if MESH_SHARES[0] < np.linalg.norm(box.size) / mesh.diagonal_m < MESH_SHARES[1]
        ]
        pose, fit, name = max(fits, key=lambda each: each[1], default=(box.pose, 0.0, UNKNOWN))
        if fit < LEAST_FIT:
            return Sighting(*about, box, top_m)
        own = self.meshes[name].box
        return Sighting(*about, Box(pose @ own.pose, own.size), top_m, name, pose)

    def _assign(self, sightings: Sequence[Sighting]) -> None:
        costs = np.array([[_cost(each, new) for each in self.tracks] for new in sightings])
        costs = costs.reshape(len(sightings), len(self.tracks))
        pairs = zip(*linear_sum_assignment(costs.clip(max=1)), strict=True)
        owners = {new: track for new, track in pairs if costs[new, track] < 1}
        for new, sighting in enumerate(sightings):
            if new in owners:
                self.tracks[owners[new]].append(sighting)
            else:
                self.tracks.append([sighting])


def low_obstacles(tracker: Tracker) -> Iterator[Label]:
    """What stands on the ground and is too low for most laser scanners, with its height."""
    for _, track in tracker.lasting():
        heights_m = [each.top_m for each in track if each.top_m is not None]
        if 2 * len(heights_m) > len(track) and LOWEST_M < (top_m := np.median(heights_m)) < LOW_M:
            span = track[0].log_time_ns, track[-1].log_time_ns
            yield Label("low_obstacle_m", f"{top_m:.2f}", *span, confidence=CONFIDENCE)


def _cost(track: Sequence[Sighting], new: Sighting) -> float:
    """The distance, against how far the object can have gone. Less of it may show than before."""
    last = track[-1]
    is_same_kind = new.name != UNKNOWN and any(each.name == new.name for each in track)
    elapsed_s = (new.time_ns - last.time_ns) / NS_PER_S
    reach_m = min(FASTEST_M_S * elapsed_s, LONGEST_JUMP_M) + last.box.size.max() / 2
    cost = float(np.linalg.norm(new.box.centre - last.box.centre) / max(reach_m, 1e-9))
    # A known object would rather keep its number than take that of a piece seen past a finger.
    return cost - 1 if is_same_kind and cost < 1 else cost
