"""The robot's links in an image, with COCO's codes for what can be seen."""

import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array
from regrasp_spatial.results import Sheets
from regrasp_spatial.robot import Robot
from regrasp_spatial.views import DepthView, PlacedSensor

OUTSIDE, HIDDEN, VISIBLE = 0, 1, 2
IN_FRONT_M = 0.01


def write_keypoints(
    sheets: Sheets, robot: Robot, camera: PlacedSensor, place: int, view: DepthView | None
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
        sheets.add_row("keypoints", int(camera.log_time_ns[place]), **about, column=column, row=row)


def _is_behind(view: DepthView, origin: Float64Array, towards: Float64Array) -> BoolArray:
    seen = view.points - origin
    seen_m, wanted_m = np.linalg.norm(seen, axis=1), np.linalg.norm(towards, axis=1)
    alike = (seen / seen_m[:, None]) @ (towards / wanted_m[:, None]).T
    is_in_line = alike.max(axis=0) > np.cos(view.spacing)
    return np.asarray(is_in_line & (seen_m[alike.argmax(axis=0)] < wanted_m - IN_FRONT_M))
