"""The robot's skeleton, its balance, and the zones that it enters."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.feet import Foot
from regrasp.core.records import LOG_TIME, Label
from regrasp.core.series import spans_of
from regrasp.profile.spatial import Zone
from regrasp_spatial.geometry import POSE_COLUMNS, from_frame
from regrasp_spatial.results import SpatialResults
from regrasp_spatial.robot import Robot
from regrasp_spatial.scene import Scene

SMALLEST_SOLE = 0.005 * np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
"""Stands for a foot whose shape the URDF gives only as a mesh, and for where a ball touches."""
SAME_LEVEL_M = 0.02


class Stay(NamedTuple):
    """Who is in a zone at each time."""

    links: BoolArray
    """Times x links."""
    is_in: BoolArray
    is_violation: BoolArray
    """Any stay is one, unless the zone is shared and the robot alone."""


class Body:
    """The links' poses at some times."""

    def __init__(self, scene: Scene, robot: Robot, time_ns: Int64Array) -> None:
        self._scene, self._robot, self._time_ns = scene, robot, time_ns
        self._poses = scene.link_poses(time_ns)

    def unplaced(self) -> list[str]:
        """The links that have no pose at the last of the times."""
        is_lost = np.isnan(self._poses[-1, :, 0, 0])
        return [link for link, lost in zip(self._robot.links, is_lost, strict=True) if lost]

    def write_skeleton(self, results: SpatialResults) -> None:
        robot, is_placed = self._robot, np.isfinite(self._poses[..., 0, 0])
        steps, links = np.nonzero(is_placed)
        poses, names = self._poses[is_placed], np.array(robot.links)
        if len(poses):
            turns = Rotation.from_matrix(poses[:, :3, :3], assume_valid=True).as_quat()
            values = np.hstack([poses[:, :3, 3], turns]).astype(np.float32).T
            about = {
                LOG_TIME: self._time_ns[steps],
                "link": names[links],
                "parent": names[robot.parents[links]],
                "end_effector": names[links] == self._scene.end_effector,
            }
            results.add_table("skeleton", about | dict(zip(POSE_COLUMNS, values, strict=True)))
        if lost := names[~is_placed.any(axis=0)].tolist():
            results.missing.append(
                f"Neither joints nor tf place {len(lost)} links, such as {lost[0]}. "
                "Name their joints' channels with `joints` under [spatial]."
            )

    def write_balance(self, results: SpatialResults, feet: Sequence[Foot]) -> None:
        """The centre of mass, and for a robot on feet its support and the margin within that."""
        if not self._robot.masses_kg.any():
            results.missing.append("The URDF has no masses, so there is no centre of mass.")
            return
        centres = self._centres_of_mass()
        soles = [self._sole(foot) for foot in feet]
        for step in np.flatnonzero(np.isfinite(centres[:, 0])):
            time_ns, margin_m = int(self._time_ns[step]), np.nan
            if touching := [corners[step] for corners, is_down in soles if is_down[step]]:
                hull = ConvexHull(np.concatenate(touching))
                margin_m = -(hull.equations @ [*centres[step, :2], 1]).max()
                for x, y in hull.points[hull.vertices].tolist():
                    results.add_row("support", time_ns, x=x, y=y)
            centre = dict(zip("xyz", centres[step].tolist(), strict=True))
            results.add_row("balance", time_ns, **centre, margin_m=float(margin_m))

    def zone_labels(self) -> Iterator[Label]:
        for name, zone in self._scene.settings.zones.items():
            stay = self.stay_in(zone)
            yield from (Label("zone", name, *span) for span in spans_of(self._time_ns, stay.is_in))
            value = f"{'shared_zone' if zone.shared else 'zone'}:{name}"
            for span in spans_of(self._time_ns, stay.is_violation):
                yield Label("safety_violation", value, *span)

    def stay_in(self, zone: Zone) -> Stay:
        inside = self._links_inside(zone)
        robots = [
            inside[:, [fnmatchcase(link, pattern) for link in self._robot.links]].any(axis=1)
            for pattern in self._scene.settings.robots.values() or ["*"]
        ]
        count = np.sum(robots, axis=0)
        return Stay(inside, count > 0, count > int(zone.shared))

    def _centres_of_mass(self) -> Float64Array:
        robot = self._robot
        has_mass = robot.masses_kg > 0
        places = from_frame(self._poses[:, has_mass], robot.mass_centres[has_mass])
        moment, mass_kg = robot.masses_kg[has_mass] @ places, robot.masses_kg.sum()
        for frame, load_kg in self._scene.settings.payload_kg.items():
            moment += load_kg * self._scene.poses(frame, self._time_ns)[:, :3, 3]
            mass_kg += load_kg
        return np.asarray(moment / mass_kg)

    def _sole(self, foot: Foot) -> tuple[Float64Array, BoolArray]:
        """Times x corners x 2, and when they count. A sensor's link may have its parent's shape."""
        links, frame = self._robot.links, self._scene.frame_of(foot.stream)
        if frame not in links:
            return np.empty(0), np.zeros(len(self._time_ns), bool)
        number = links.index(frame)
        if len(self._robot.corners(frame)) == 1:
            number = self._robot.parents[number]
        shape = self._robot.corners(links[number])
        corners = from_frame(self._poses[:, number, None], shape)[..., :2]
        centres, radii_m = self._robot.balls(links[number])
        if len(centres):
            corners = _under_lowest(from_frame(self._poses[:, number, None], centres), radii_m)
        elif corners.shape[1] == 1:
            corners = self._poses[:, links.index(frame), None, :2, 3] + SMALLEST_SOLE
        return corners, foot.down_at(self._time_ns) & np.isfinite(corners[:, 0, 0])

    def _links_inside(self, zone: Zone) -> BoolArray:
        """Times x links. A link counts by the box around its shapes, along the zone's axes."""
        scene, poses = self._scene, self._poses
        if zone.frame:
            poses = np.linalg.inv(scene.poses(zone.frame, self._time_ns))[:, None] @ poses
        low, high = (np.add(zone.centre, side * np.array(zone.size) / 2) for side in (-1, 1))
        inside = []
        for number, link in enumerate(self._robot.links):
            corners = from_frame(poses[:, number, None], self._robot.corners(link))
            reaches_in = (corners.max(axis=1) >= low) & (corners.min(axis=1) <= high)
            inside.append(reaches_in.all(axis=1))
        return np.column_stack(inside)


def _under_lowest(centres: Float64Array, radii_m: Float64Array) -> Float64Array:
    """Times x corners x 2: where a foot of balls touches. A raised ball counts as the lowest."""
    heights_m = centres[..., 2] - radii_m
    lowest = np.take_along_axis(centres, heights_m.argmin(axis=1)[:, None, None], axis=1)
    is_raised = heights_m > heights_m.min(axis=1, keepdims=True) + SAME_LEVEL_M
    points = np.where(is_raised[..., None], lowest, centres)[..., None, :2]
    return np.reshape(points + SMALLEST_SOLE, (len(centres), -1, 2))
