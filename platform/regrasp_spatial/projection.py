"""Project boxes and the robot's keypoints into images, and lift an image's box into space."""

from collections.abc import Sequence

import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array
from regrasp_spatial.clusters import clusters_of
from regrasp_spatial.geometry import OrientedBox
from regrasp_spatial.results import HIDDEN, OUTSIDE, VISIBLE, SpatialResults
from regrasp_spatial.robot import Robot
from regrasp_spatial.views import DepthView, PlacedSensor

EDGE_STEPS = np.linspace(0, 1, 17)[:, None, None]
EDGES = np.array([(a, a | bit) for bit in (1, 2, 4) for a in range(8) if not a & bit]).T
IN_FRONT_M = 0.01
TORSO = (1.5, 3.0)
"""The torso's top and bottom, in face heights below the face's top. The face itself is masked."""


def image_box(camera: PlacedSensor, place: int, box: OrientedBox) -> dict[str, float] | None:
    """Left, top, right and bottom of what an image shows of a box, which may reach behind it."""
    first, second = box.corners[EDGES]
    pixels = camera.project(place, (first + EDGE_STEPS * (second - first)).reshape(-1, 3)) + 0.5
    pixels = pixels[np.isfinite(pixels[:, 0])].clip(0, camera.size)
    if not len(pixels) or np.ptp(pixels, axis=0).min() < 1:
        return None
    sides = np.concatenate([pixels.min(axis=0), pixels.max(axis=0)]).tolist()
    return dict(zip(("left", "top", "right", "bottom"), sides, strict=True))


def points_behind(
    view: DepthView,
    points: Float64Array,
    camera: PlacedSensor,
    sides: Sequence[float],
    is_face: bool,
) -> Float64Array | None:
    """Of the points that a camera shows within a box, the largest cluster."""
    left, top, right, bottom = sides
    if is_face:
        top, bottom = (top + heights * (bottom - top) for heights in TORSO)
    place = int(np.abs(camera.time_ns - view.time_ns).argmin())
    pixels = camera.project(place, points) + 0.5
    inside = ((pixels >= (left, top)) & (pixels <= (right, bottom))).all(axis=1)
    return max(clusters_of(view, points[inside]), key=len, default=None)


def write_keypoints(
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
    is_inside = ((pixels[links] >= -0.5) & (pixels[links] < np.array(camera.size) - 0.5)).all(
        axis=1
    )
    codes = np.select([~is_inside, is_hidden], [OUTSIDE, HIDDEN], VISIBLE)
    for link, code in zip(links, codes.tolist(), strict=True):
        column, row = pixels[link].tolist()
        about = {"camera": camera.stream, "link": robot.links[link], "visibility": code}
        results.add_row(
            "keypoints", int(camera.log_time_ns[place]), **about, column=column, row=row
        )


def _is_behind(view: DepthView, origin: Float64Array, towards: Float64Array) -> BoolArray:
    seen = view.points - origin
    seen_m, wanted_m = np.linalg.norm(seen, axis=1), np.linalg.norm(towards, axis=1)
    alike = (seen / seen_m[:, None]) @ (towards / wanted_m[:, None]).T
    is_in_line = alike.max(axis=0) > np.cos(view.spacing)
    return np.asarray(is_in_line & (seen_m[alike.argmax(axis=0)] < wanted_m - IN_FRONT_M))
