"""Work out every label in space that a log allows. What lacks its inputs is skipped, and named."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from regrasp.core.errors import list_choices
from regrasp.core.feet import feet_of
from regrasp.core.records import Label
from regrasp.core.roles import Role
from regrasp.core.units import NS_PER_S
from regrasp.profile.schema import Profile
from regrasp_spatial import feet, unreliable_sensing
from regrasp_spatial.body import Body
from regrasp_spatial.keyframes import Keyframes
from regrasp_spatial.meshes import Mesh
from regrasp_spatial.objects import grasp_labels
from regrasp_spatial.perception import Perception
from regrasp_spatial.results import SpatialResults
from regrasp_spatial.scene import Scene
from regrasp_spatial.views import Frames, sensors_of

VERSION = "1"
USUAL_HZ = 25
MOST_POSES = 5_000_000
"""Of all links together. A longer log's skeleton has fewer steps."""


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
    for foot in standing:
        for stance in feet.stances(scene, foot):
            results.labels += feet.ground_of(stance)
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
