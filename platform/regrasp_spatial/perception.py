"""What the cameras and clouds show: objects, people, glass, and the robot itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.records import Label
from regrasp.core.roles import Role
from regrasp.core.series import spans_of
from regrasp.core.units import NS_PER_S
from regrasp_spatial import unreliable_sensing
from regrasp_spatial.clusters import above, ground_of
from regrasp_spatial.geometry import OrientedBox
from regrasp_spatial.keyframes import Keyframes
from regrasp_spatial.meshes import Mesh
from regrasp_spatial.objects import ObjectTracker, low_obstacles
from regrasp_spatial.people import PeopleTracker
from regrasp_spatial.projection import image_box, points_behind, write_keypoints
from regrasp_spatial.results import SpatialResults
from regrasp_spatial.scene import Scene
from regrasp_spatial.views import DepthView, Frames, PlacedSensor, views_of

SAME_TIME_NS = NS_PER_S // 20
GLASS_CONFIDENCE = 0.5


@dataclass
class Perception:
    """Goes through each depth stream once, and then draws what it found into the cameras."""

    scene: Scene
    results: SpatialResults
    cameras: Sequence[PlacedSensor]
    drawn: Sequence[Keyframes]

    def __post_init__(self) -> None:
        self._people, self._tracks = PeopleTracker(), 0
        self._lasers = unreliable_sensing.Laser.all_of(self.scene)
        self._seen: set[tuple[str, int]] = set()

    def search(
        self, sensor: PlacedSensor, read: Frames, meshes: Mapping[str, Mesh]
    ) -> ObjectTracker:
        tracker = ObjectTracker(meshes, self.scene.settings.largest_object_m)
        is_depth = self.scene.log.roles[sensor.stream] is Role.DEPTH
        if (is_depth and not sensor.camera) or (self.scene.frames and not sensor.is_placed):
            self.results.missing.append(
                f"{sensor.stream} lacks calibration or tf, and is not used."
            )
            return tracker
        is_glass = np.zeros(len(sensor.rows), bool)
        laser_checks = [laser.check_of(sensor) for laser in self._lasers]
        for view in views_of(sensor, read):
            ground = ground_of(view)
            tracker.update(view, ground)
            self._lift(view, ground)
            is_glass[view.place] = any(disagrees(view) for disagrees in laser_checks)
            for camera, place in self._images_at(view.time_ns):
                self._draw_skeleton(camera, place, view)
        for start_ns, end_ns in spans_of(sensor.log_time_ns, is_glass):
            if end_ns > start_ns:
                span = start_ns, end_ns
                glass = Label("suspected_glass", sensor.stream, *span, confidence=GLASS_CONFIDENCE)
                self.results.labels.append(glass)
        if self.scene.is_mobile:
            self.results.labels += low_obstacles(tracker)
        for _, track in tracker.lasting():
            self._tracks += 1
            for observation in track:
                self._add_box(
                    observation.log_time_ns,
                    observation.time_ns,
                    observation.name,
                    str(self._tracks),
                    observation.box,
                )
        return tracker

    def finish(self, least_distance_m: float | None) -> None:
        for camera in self.cameras:
            for place in range(len(camera.rows)):
                self._draw_skeleton(camera, place, None)
        for keys in (keys for keys in self.drawn if keys.kind == "box_3d"):
            self._add_keyframed(keys)
        self._people.write(self.results)
        self.results.labels += self._people.too_near(least_distance_m or 0)

    def _add_keyframed(self, keys: Keyframes) -> None:
        """At each keyframe and image. A box in a moving frame moves with it."""
        moments = {time_ns: time_ns for time_ns in keys.time_ns}
        for camera in self.cameras:
            moments |= zip(camera.log_time_ns.tolist(), camera.time_ns.tolist(), strict=True)
        frame = keys.place or self.scene.fixed_frame or ""
        poses = self.scene.poses(frame, np.array([*moments.values()]))
        for (log_time_ns, time_ns), pose in zip(moments.items(), poses, strict=True):
            if (values := keys.at(log_time_ns)) is not None and np.isfinite(pose).all():
                box = OrientedBox.upright(values[:3], values[3:6], values[6])
                self._add_box(
                    log_time_ns,
                    time_ns,
                    keys.name,
                    keys.name,
                    OrientedBox(pose @ box.pose, box.size),
                )

    def _lift(self, view: DepthView, ground: Float64Array | None) -> None:
        """Find in the view what was boxed in an image."""
        cameras = {camera.stream: camera for camera in (*self.cameras, view.sensor)}
        boxed = [
            (keys, sides)
            for keys in self.drawn
            if keys.place in cameras and (sides := keys.at(view.log_time_ns)) is not None
        ]
        if not boxed:
            return
        points = above(view, ground)
        for keys, sides in boxed:
            found = points_behind(view, points, cameras[keys.place], sides.tolist(), keys.is_face)
            if found is not None and keys.kind == "person":
                self._people.update(view, f"{keys.place}:{keys.track}", found)
            elif found is not None:
                box = OrientedBox.around(found, np.eye(4) if ground is None else ground)
                self._add_box(view.log_time_ns, view.time_ns, keys.name, keys.name, box)

    def _add_box(
        self, log_time_ns: int, time_ns: int, name: str, track: str, box: OrientedBox
    ) -> None:
        self.results.add_row("objects", log_time_ns, name=name, track=track, **box.columns())
        for camera, place in self._images_at(time_ns, once_for=track):
            if sides := image_box(camera, place, box):
                about = {"camera": camera.stream, "name": name, "track": track}
                self.results.add_row("boxes", int(camera.log_time_ns[place]), **about, **sides)

    def _draw_skeleton(self, camera: PlacedSensor, place: int, view: DepthView | None) -> None:
        if self.scene.robot and self._is_new(camera, place, ""):
            write_keypoints(self.results, self.scene.robot, camera, place, view)

    def _images_at(
        self, time_ns: int, once_for: str | None = None
    ) -> list[tuple[PlacedSensor, int]]:
        nearest = (
            (camera, int(np.abs(camera.time_ns - time_ns).argmin())) for camera in self.cameras
        )
        return [
            (camera, place)
            for camera, place in nearest
            if abs(camera.time_ns[place] - time_ns) <= SAME_TIME_NS
            and (once_for is None or self._is_new(camera, place, once_for))
        ]

    def _is_new(self, camera: PlacedSensor, place: int, track: str) -> bool:
        key = f"{camera.stream} {track}", place
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new
