"""The skeleton and the zones as lines, in space and in a camera's picture."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import RegraspError
from regrasp.core.records import LOG_TIME, STAMP
from regrasp.core.series import runs
from regrasp_node.live.parcels import MaskedPicture
from regrasp_node.live.recent import NO_URDF
from regrasp_spatial.body import Body
from regrasp_spatial.geometry import EDGES, OrientedBox, from_frame
from regrasp_spatial.scene import Scene
from regrasp_spatial.views import PlacedSensor

ALONG_A_LINE = np.linspace(0, 1, 129)[None, :, None]
"""A lens bends a line, and the picture's edge cuts it."""


@dataclass(frozen=True)
class ZoneOutline:
    name: str
    lines: Float64Array
    is_violated: bool


@dataclass(frozen=True)
class Outlines:
    """In the fixed frame. Lines are count x 2 x 3, and those that are not placed are left out."""

    bones: Float64Array
    shapes: Float64Array
    """The edges of the boxes by which links count as inside a zone."""
    zones: list[ZoneOutline]

    @classmethod
    def of(cls, scene: Scene, time_ns: int) -> "Outlines":
        moment, robot = np.array([time_ns]), scene.robot
        bones = shapes = np.empty((0, 2, 3))
        if robot:
            [poses] = scene.link_poses(moment)
            bones = np.stack([poses[:, :3, 3], poses[robot.parents, :3, 3]], axis=1)
            corners = map(from_frame, poses, map(robot.corners, robot.links))
            boxes = [own.reshape(-1, 8, 3) for own in corners if len(own) > 1]
            shapes = _edges(np.concatenate([np.empty((0, 8, 3)), *boxes]))
        body, zones = robot and Body(scene, robot, moment), []
        for name, zone in scene.settings.zones.items():
            corners_m = OrientedBox.upright(np.array(zone.centre), np.array(zone.size)).corners
            pose = scene.poses(zone.frame, moment)[0] if zone.frame else np.eye(4)
            is_violated = bool(body and body.stay_in(zone).is_violation[0])
            zones.append(ZoneOutline(name, _edges(from_frame(pose, corners_m)[None]), is_violated))
        return cls(_placed(bones), shapes, zones)


def as_stream(picture: MaskedPicture) -> pa.Table:
    """The one row by which a scene knows a camera."""
    width, height = picture.size
    times = dict.fromkeys([LOG_TIME, STAMP], picture.taken_ns)
    return pa.Table.from_pylist(
        [{**times, "frame_id": picture.frame_id, "width": width, "height": height}]
    )


def placed_camera(scene: Scene, stream: str) -> PlacedSensor:
    """Raises RegraspError, with what it lacks."""
    camera = PlacedSensor(scene, stream)
    if not scene.robot and not scene.settings.zones:
        raise RegraspError(NO_URDF)
    if not camera.camera:
        raise RegraspError("no calibration has come on a camera_info topic beside it.")
    if np.isnan(camera.poses).any():
        frame = scene.frame_of(stream)
        raise RegraspError(f'neither tf nor the URDF places its frame "{frame}".')
    return camera


def in_picture(camera: PlacedSensor, lines: Float64Array) -> list[Float64Array]:
    """The parts of lines in space that the picture shows, each as its pixels."""
    points = lines[:, :1] + ALONG_A_LINE * (lines[:, 1:] - lines[:, :1])
    pixels = camera.project(0, points.reshape(-1, 3)).reshape(*points.shape[:2], 2) + 0.5
    is_inside = np.asarray(((pixels >= 0) & (pixels <= camera.size)).all(axis=2))
    return [
        np.concatenate([line[first:last:8], line[last : last + 1]])
        for line, inside in zip(pixels, is_inside, strict=True)
        for first, last in runs(inside)
    ]


def _edges(corners: Float64Array) -> Float64Array:
    """Of boxes x 8 x 3."""
    return _placed(corners[:, EDGES.T].reshape(-1, 2, 3))


def _placed(lines: Float64Array) -> Float64Array:
    return lines[np.isfinite(lines).all(axis=(1, 2))]
