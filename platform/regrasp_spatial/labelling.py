"""Work out every label in space that a log allows. What lacks its inputs is skipped, and named."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array
from regrasp.core.errors import list_choices
from regrasp.core.feet import feet_of
from regrasp.core.records import Frames, Label
from regrasp.core.roles import Role
from regrasp.core.series import spans_of
from regrasp.core.units import NS_PER_S
from regrasp.profile.schema import Profile
from regrasp_spatial import feet, footholds, unreliable_sensing
from regrasp_spatial.body import Body
from regrasp_spatial.geometry import EDGES, OrientedBox
from regrasp_spatial.keyframes import Keyframes
from regrasp_spatial.objects import Mesh, ObjectTracker, grasp_labels, low_obstacles
from regrasp_spatial.people import PeopleTracker
from regrasp_spatial.results import HIDDEN, OUTSIDE, VISIBLE, SpatialResults
from regrasp_spatial.robot import Robot
from regrasp_spatial.scene import Scene
from regrasp_spatial.views import DepthView, PlacedSensor, sensors_of, views_of

VERSION = "1"
USUAL_HZ = 25
MOST_POSES = 5_000_000
"""Of all links together. A longer log's skeleton has fewer steps."""

SAME_TIME_NS = NS_PER_S // 20
GLASS_CONFIDENCE = 0.5

EDGE_STEPS = np.linspace(0, 1, 17)[:, None, None]
IN_FRONT_M = 0.01
TORSO = (1.5, 3.0)
"""The torso's top and bottom, in face heights below the face's top. The face itself is masked."""


def label_space(
    scene: Scene,
    profile: Profile,
    read: Frames,
    labels: Sequence[Label],
    meshes: Mapping[str, Mesh],
) -> SpatialResults:
    """`labels` are the log's other labels, of which contacts and boxes are read."""
    results = SpatialResults(missing=_unknown_frames(scene))
    _label_body(scene, profile.align.rate_hz or USUAL_HZ, results)
    cameras = sensors_of(scene, Role.RGB, Role.THERMAL)
    for camera in sensors_of(scene, Role.RGB):
        results.labels += unreliable_sensing.overexposed(camera, read)
    calibrated = (camera for camera in cameras if camera.camera)
    placed = [camera for camera in calibrated if camera.is_placed or not scene.frames]
    if scene.frames and (others := [camera.stream for camera in cameras if camera not in placed]):
        why = f"Nothing is projected into {others[0]}: it lacks calibration or tf."
        results.missing.append(why)
    perception = Perception(scene, results, placed, Keyframes.among(labels))
    ranging = sensors_of(scene, Role.DEPTH, Role.POINT_CLOUD)
    for sensor in ranging:
        tracker = perception.search(sensor, read, meshes)
        results.labels += grasp_labels(scene, tracker, labels)
    if not ranging and (meshes or any(keys.kind != "box_3d" for keys in perception.drawn)):
        why = "Without depth or a cloud, objects and people have no place in space."
        results.missing.append(why)
    perception.finish(profile.safety.min_person_distance_m)
    results.labels = [replace(label, source="rule", version=VERSION) for label in results.labels]
    return results


def _unknown_frames(scene: Scene) -> list[str]:
    settings = scene.settings
    named = [settings.frame, settings.end_effector, *settings.payload_kg]
    named += [zone.frame for zone in settings.zones.values()]
    return [
        f'There is no frame "{name}". The log has: {list_choices(name, scene.frames)}.'
        for name in named
        if name and name not in scene.frames
    ]


def _label_body(scene: Scene, rate_hz: float, results: SpatialResults) -> None:
    standing = feet_of(scene.log)
    results.labels += feet.gait_phases(standing)
    if footholds.has_round_feet(standing):
        results.labels += footholds.Ground(scene, standing).labels()
    else:
        stances = (stance for foot in standing for stance in feet.stances(scene, foot))
        results.labels += (label for stance in stances for label in feet.ground_of(stance))
    if not scene.robot:
        results.missing.append(
            "Without a URDF there is no skeleton, balance or zone. Record /robot_description, "
            "or set `urdf` under [spatial]."
        )
        return
    start_ns, end_ns = scene.log.span_ns
    step_ns = max(round(NS_PER_S / rate_hz), (end_ns - start_ns) * len(scene.links) // MOST_POSES)
    body = Body(scene, scene.robot, np.arange(start_ns, end_ns + 1, step_ns))
    body.write_skeleton(results)
    body.write_balance(results, standing)
    results.labels += body.zone_labels()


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
            why = f"{sensor.stream} lacks calibration or tf, and is not used."
            self.results.missing.append(why)
            return tracker
        is_glass = np.zeros(len(sensor.rows), bool)
        laser_checks = [laser.check_of(sensor) for laser in self._lasers]
        for view in views_of(sensor, read):
            ground = view.find_ground()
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
            for seen in track:
                times_ns = seen.log_time_ns, seen.time_ns
                self._add_box(*times_ns, seen.name, str(self._tracks), seen.box)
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
                placed = OrientedBox(pose @ box.pose, box.size)
                self._add_box(log_time_ns, time_ns, keys.name, keys.name, placed)

    def _lift(self, view: DepthView, ground: Float64Array | None) -> None:
        """Find in the view what was boxed in an image."""
        cameras = {camera.stream: camera for camera in (*self.cameras, view.sensor)}
        now = ((keys, keys.at(view.log_time_ns)) for keys in self.drawn if keys.place in cameras)
        boxed = [(keys, sides) for keys, sides in now if sides is not None]
        if not boxed:
            return
        points = view.above(ground)
        for keys, sides in boxed:
            found = _points_behind(view, points, cameras[keys.place], sides, keys.is_face)
            if found is not None and keys.kind == "person":
                self._people.update(view, f"{keys.place}:{keys.track}", found)
            elif found is not None:
                box = OrientedBox.around(found, np.eye(4) if ground is None else ground)
                self._add_box(view.log_time_ns, view.time_ns, keys.name, keys.name, box)

    def _add_box(
        self, log_time_ns: int, time_ns: int, name: str, track: str, box: OrientedBox
    ) -> None:
        self.results.add_row("objects", log_time_ns, name=name, track=track, **box.columns())
        for camera, place in self._images_at(time_ns):
            if self._is_new(camera, place, track) and (sides := _image_box(camera, place, box)):
                about = {"camera": camera.stream, "name": name, "track": track}
                self.results.add_row("boxes", int(camera.log_time_ns[place]), **about, **sides)

    def _draw_skeleton(self, camera: PlacedSensor, place: int, view: DepthView | None) -> None:
        if self.scene.robot and self._is_new(camera, place, ""):
            _write_keypoints(self.results, self.scene.robot, camera, place, view)

    def _images_at(self, time_ns: int) -> Iterator[tuple[PlacedSensor, int]]:
        for camera in self.cameras:
            place = int(np.abs(camera.time_ns - time_ns).argmin())
            if abs(camera.time_ns[place] - time_ns) <= SAME_TIME_NS:
                yield camera, place

    def _is_new(self, camera: PlacedSensor, place: int, track: str) -> bool:
        key = f"{camera.stream} {track}", place
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def _image_box(camera: PlacedSensor, place: int, box: OrientedBox) -> dict[str, float] | None:
    """Left, top, right and bottom of what an image shows of a box, which may reach behind it."""
    first, second = box.corners[EDGES]
    pixels = camera.project(place, (first + EDGE_STEPS * (second - first)).reshape(-1, 3)) + 0.5
    pixels = pixels[np.isfinite(pixels[:, 0])].clip(0, camera.size)
    if not len(pixels) or np.ptp(pixels, axis=0).min() < 1:
        return None
    sides = np.concatenate([pixels.min(axis=0), pixels.max(axis=0)]).tolist()
    return dict(zip(("left", "top", "right", "bottom"), sides, strict=True))


def _points_behind(
    view: DepthView, points: Float64Array, camera: PlacedSensor, sides: Float64Array, is_face: bool
) -> Float64Array | None:
    """Of the points that a camera shows within a box, the largest cluster."""
    left, top, right, bottom = sides.tolist()
    if is_face:
        top, bottom = (top + heights * (bottom - top) for heights in TORSO)
    place = int(np.abs(camera.time_ns - view.time_ns).argmin())
    pixels = camera.project(place, points) + 0.5
    inside = ((pixels >= (left, top)) & (pixels <= (right, bottom))).all(axis=1)
    return max(view.clusters(points[inside]), key=len, default=None)


def _write_keypoints(
    results: SpatialResults, robot: Robot, camera: PlacedSensor, place: int, view: DepthView | None
) -> None:
    """A link's origin is hidden by a link that is not joined to it, or by what depth shows."""
    poses, origin = camera.link_poses[place], camera.poses[place, :3, 3]
    points = poses[:, :3, 3]
    pixels = camera.project(place, points)
    links = np.flatnonzero(np.isfinite(pixels[:, 0]))
    if not len(links):
        return
    towards = points[links] - origin
    reach_m, hit = robot.cast(poses, origin, towards)
    is_joined = (hit == links) | (hit == robot.parents[links]) | (robot.parents[hit] == links)
    is_hidden = (reach_m < np.linalg.norm(towards, axis=1) - IN_FRONT_M) & ~is_joined
    if view and len(view.points):
        is_hidden |= _is_behind(view, origin, towards)
    is_inside = (pixels[links] >= -0.5) & (pixels[links] < np.array(camera.size) - 0.5)
    codes = np.select([~is_inside.all(axis=1), is_hidden], [OUTSIDE, HIDDEN], VISIBLE)
    time_ns = int(camera.log_time_ns[place])
    for link, code in zip(links, codes.tolist(), strict=True):
        column, row = pixels[link].tolist()
        about = {"camera": camera.stream, "link": robot.links[link], "visibility": code}
        results.add_row("keypoints", time_ns, **about, column=column, row=row)


def _is_behind(view: DepthView, origin: Float64Array, towards: Float64Array) -> BoolArray:
    seen = view.points - origin
    seen_m, wanted_m = np.linalg.norm(seen, axis=1), np.linalg.norm(towards, axis=1)
    alike = (seen / seen_m[:, None]) @ (towards / wanted_m[:, None]).T
    is_in_line = alike.max(axis=0) > np.cos(view.spacing)
    return np.asarray(is_in_line & (seen_m[alike.argmax(axis=0)] < wanted_m - IN_FRONT_M))
