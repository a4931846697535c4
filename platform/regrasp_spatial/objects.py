"""Track objects from view to view: their boxes and, given a mesh, their poses and grasp points."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import ProfileError
from regrasp.core.records import Label
from regrasp.core.series import to_ns
from regrasp.core.units import NS_PER_S
from regrasp_spatial.geometry import OrientedBox, as_pose, into_frame
from regrasp_spatial.scene import Scene
from regrasp_spatial.views import DepthView

SURFACE_POINTS, MOST_POINTS = 6000, 150
STEPS, FIRST_STEPS = 12, 4
POINT_WEIGHT = 0.15
"""The weight of the point-to-point error, beside the point-to-plane error."""
ON_SURFACE = 0.03
"""Of the mesh's diagonal."""
OUTLIER_SPREADS = 3.0
QUARTER_TURNS = Rotation.create_group("O").as_matrix()
STARTS = 8

FASTEST_M_S, LONGEST_JUMP_M = 1.5, 0.6
LEAST_FIT = 0.9
MESH_SHARES = (0.9, 1.15)
"""How large what is seen must be, against the mesh's diagonal, to be taken for it."""
STANDING_M = 0.03
LOWEST_M, LOW_M = 0.015, 0.15
FEWEST_SIGHTINGS = 2
CONFIDENCE = 0.7
UNKNOWN = "object"
LAST_SEEN = np.dtype([("time_ns", np.int64), ("centre", np.float64, 3), ("radius_m", np.float64)])

SETTLING_S = 0.1
REACH_M = 0.02


@dataclass(frozen=True)
class Mesh:
    """Points all over a surface, with their normals. Iterative closest point (ICP) poses it."""

    points: Float64Array
    normals: Float64Array

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Mesh":
        import trimesh

        try:
            mesh = trimesh.load_mesh(io.BytesIO(content), name.rpartition(".")[2].lower())
            points, faces = trimesh.sample.sample_surface(mesh, SURFACE_POINTS, seed=0)[:2]
        except (ValueError, IndexError, KeyError, NotImplementedError) as error:
            raise ProfileError(f"{name}: holds no STL, OBJ or PLY surface ({error}).") from None
        return cls(np.asarray(points), np.asarray(mesh.face_normals[faces]))

    @cached_property
    def box(self) -> OrientedBox:
        """Around the mesh, along its own axes."""
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        return OrientedBox.upright((low + high) / 2, high - low)

    @cached_property
    def diagonal_m(self) -> float:
        return float(np.linalg.norm(self.box.size))

    def find(self, points: Float64Array, seen: OrientedBox) -> tuple[Float64Array, float]:
        """The pose and its fit. ICP starts from the turns that best fit the mesh into the box."""
        misfits = np.abs(np.abs(QUARTER_TURNS) @ self.box.size - seen.size).sum(axis=1)
        tried = []
        for turn in QUARTER_TURNS[np.argsort(misfits, kind="stable")[:STARTS]]:
            start = seen.pose @ as_pose(turn, -turn @ self.box.centre)
            tried.append(self.refine(points, start, FIRST_STEPS))
        return self.refine(points, max(tried, key=lambda posed: round(posed[1], 2))[0])

    def refine(
        self, points: Float64Array, pose: Float64Array, steps: int = STEPS
    ) -> tuple[Float64Array, float]:
        """A better pose, and the share of the points that then lie on the surface."""
        points = points[:: 1 + len(points) // MOST_POINTS]
        for _ in range(steps):
            local = into_frame(pose, points)
            distances, nearest = self._tree.query(local)
            usual_m = max(np.median(distances), 0.01 * self.diagonal_m)
            is_near = distances <= OUTLIER_SPREADS * usual_m
            local, nearest = local[is_near], nearest[is_near]
            axes = np.broadcast_to(POINT_WEIGHT * np.eye(3), (len(local), 3, 3))
            pulls = np.concatenate([self.normals[nearest, None], axes], axis=1)
            design = np.concatenate([np.cross(local[:, None], pulls), pulls], axis=2)
            wanted = np.matvec(pulls, self.points[nearest] - local)
            change = np.linalg.lstsq(design.reshape(-1, 6), wanted.ravel())[0]
            turn = Rotation.from_rotvec(-change[:3]).as_matrix()
            pose = pose @ as_pose(turn, -turn @ change[3:])
        distances, _ = self._tree.query(into_frame(pose, points))
        return pose, float(np.mean(distances < ON_SURFACE * self.diagonal_m))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)


@dataclass(frozen=True)
class ObjectObservation:
    """An object in one view. With a mesh, the box is the mesh's and `pose` that of its origin."""

    log_time_ns: int
    time_ns: int
    box: OrientedBox
    top_m: float | None
    """Its height above the ground, if it stands there."""
    name: str = UNKNOWN
    pose: Float64Array | None = None


@dataclass
class ObjectTracker:
    """Each track's sightings. A track keeps its number when its object comes back into view."""

    meshes: Mapping[str, Mesh]
    largest_m: float
    tracks: list[list[ObjectObservation]] = field(default_factory=list)
    _ground: Float64Array | None = None
    _last: np.ndarray = field(default_factory=lambda: np.zeros(0, LAST_SEEN))
    """A row for each track. A robot that travels gathers thousands."""
    _tracks_named: dict[str, set[int]] = field(default_factory=dict)

    def update(self, view: DepthView, ground: Float64Array | None) -> None:
        """A view that shows no ground is given the last that was seen."""
        if ground is not None:
            self._ground = ground
        clusters = view.clusters(view.above(self._ground))
        small = [cluster for cluster in clusters if np.ptp(cluster, axis=0).max() <= self.largest_m]
        self._assign([self._observe(view, cluster) for cluster in small])

    def lasting(self) -> Iterator[tuple[int, list[ObjectObservation]]]:
        """The tracks that were seen more than once, with their numbers."""
        longest = max(map(len, self.tracks), default=0)
        kept = (track for track in self.tracks if len(track) >= min(FEWEST_SIGHTINGS, longest))
        return enumerate(kept, start=1)

    def _observe(self, view: DepthView, points: Float64Array) -> ObjectObservation:
        ground = np.eye(4) if self._ground is None else self._ground
        heights = into_frame(ground, points)[:, 2]
        box, low, high = OrientedBox.around(points, ground), heights.min(), heights.max()
        if stands := self._ground is not None and low < max(STANDING_M, high / 2):
            lowered = box.pose.copy()
            lowered[:3, 3] -= ground[:3, 2] * low / 2
            box = OrientedBox(lowered, np.array([*box.size[:2], high]))
        about = view.log_time_ns, view.time_ns
        top_m = float(high) if stands else None
        fits = [
            (*mesh.find(points, box), name)
            for name, mesh in self.meshes.items()
            if MESH_SHARES[0] < np.linalg.norm(box.size) / mesh.diagonal_m < MESH_SHARES[1]
        ]
        pose, fit, name = max(fits, key=lambda fitted: fitted[1], default=(box.pose, 0.0, UNKNOWN))
        if fit < LEAST_FIT:
            return ObjectObservation(*about, box, top_m)
        own = self.meshes[name].box
        return ObjectObservation(*about, OrientedBox(pose @ own.pose, own.size), top_m, name, pose)

    def _assign(self, sightings: Sequence[ObjectObservation]) -> None:
        costs = np.array([self._costs(sighting) for sighting in sightings])
        costs = costs.reshape(len(sightings), len(self.tracks))
        pairs = zip(*linear_sum_assignment(costs.clip(max=1)), strict=True)
        owners = {new: track for new, track in pairs if costs[new, track] < 1}
        for new, sighting in enumerate(sightings):
            track = owners.get(new, len(self.tracks))
            if track == len(self.tracks):
                self.tracks.append([])
                self._last = np.append(self._last, np.zeros(1, LAST_SEEN))
            self.tracks[track].append(sighting)
            self._last[track] = sighting.time_ns, sighting.box.centre, sighting.box.size.max() / 2
            if sighting.name != UNKNOWN:
                self._tracks_named.setdefault(sighting.name, set()).add(track)

    def _costs(self, new: ObjectObservation) -> Float64Array:
        """The distance to each track, against how far its object can have gone."""
        last = self._last
        elapsed_s = (new.time_ns - last["time_ns"]) / NS_PER_S
        # Less of it may show than before, which moves its centre too.
        reach_m = np.minimum(FASTEST_M_S * elapsed_s, LONGEST_JUMP_M) + last["radius_m"]
        costs = np.linalg.norm(new.box.centre - last["centre"], axis=1) / reach_m.clip(min=1e-9)
        # Prefer a known object's own track to that of a fragment seen past a finger.
        for track in self._tracks_named.get(new.name, ()):
            if costs[track] < 1:
                costs[track] -= 1
        return np.asarray(costs)


def low_obstacles(tracker: ObjectTracker) -> Iterator[Label]:
    """What stands on the ground and is too low for most laser scanners, with its height."""
    for _, track in tracker.lasting():
        heights_m = [sighting.top_m for sighting in track if sighting.top_m is not None]
        if 2 * len(heights_m) > len(track) and LOWEST_M < (top_m := np.median(heights_m)) < LOW_M:
            span = track[0].log_time_ns, track[-1].log_time_ns
            yield Label("low_obstacle_m", f"{top_m:.2f}", *span, confidence=CONFIDENCE)


def grasp_labels(scene: Scene, tracker: ObjectTracker, labels: Sequence[Label]) -> Iterator[Label]:
    """For each touch, the grasp point on a known object and whether it is in a forbidden part.

    That is the end effector's place on the mesh, by the pose last seen before the touch.
    """
    touches = [label for label in labels if (label.kind, label.value) == ("contact", "touch")]
    posed = [seen for track in tracker.tracks for seen in track if seen.pose is not None]
    if not scene.end_effector or not posed:
        return
    posed.sort(key=lambda seen: -seen.time_ns)
    for touch in touches:
        start_ns = touch.start_ns or 0
        moment_ns = np.array([start_ns + to_ns(SETTLING_S)])
        tip = scene.poses(scene.end_effector, moment_ns)[0, :3, 3]
        held = (seen for seen in posed if seen.time_ns <= start_ns and seen.box.holds(tip, REACH_M))
        if (seen := next(held, None)) is None or seen.pose is None:
            continue
        point, span = into_frame(seen.pose, tip), (start_ns, touch.end_ns)
        where = " ".join(f"{coordinate:.3f}" for coordinate in point)
        yield Label("grasp_point", f"{seen.name} {where}", *span, confidence=CONFIDENCE)
        for part, zone in scene.settings.objects[seen.name].forbidden.items():
            if OrientedBox.upright(np.array(zone.centre), np.array(zone.size)).holds(point):
                value = f"forbidden_part:{seen.name}.{part}"
                yield Label("safety_violation", value, *span, confidence=CONFIDENCE)
