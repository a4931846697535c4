"""Where each frame of a tf tree lies in its parent, over time."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.records import Log
from regrasp.core.roles import Role, edge_of, is_static_tf

POSE_COLUMNS = (
    *(f".translation.{axis}" for axis in "xyz"),
    *(f".rotation.{axis}" for axis in "xyzw"),
)


@dataclass(frozen=True)
class Link:
    """A frame's poses in one parent, in order of time. A pose is x, y, z, qx, qy, qz, qw."""

    parent: str
    time_ns: Int64Array
    poses: Float64Array
    is_latched: bool

    def matrices(self, time_ns: Int64Array, max_age_ns: int) -> Float64Array:
        """The pose at each time, along a straight line and the shortest turn between two samples.

        That of a moving link is NaN where no sample lies within `max_age_ns`.
        """
        following = np.searchsorted(self.time_ns, time_ns, side="right")
        before = np.maximum(following - 1, 0)
        if self._is_fixed:
            return as_matrices(self.poses[before])
        after = np.minimum(following, len(self.time_ns) - 1)
        since_ns, until_ns = time_ns - self.time_ns[before], self.time_ns[after] - time_ns
        share = np.where(before < after, since_ns / np.maximum(since_ns + until_ns, 1), 0)[:, None]
        start, end = self.poses[before], self.poses[after]
        facing = _rotations().from_quat(start[:, 3:])
        turn = (facing.inv() * _rotations().from_quat(end[:, 3:])).as_rotvec()
        rotation = facing * _rotations().from_rotvec(share * turn)
        position = start[:, :3] + share * (end - start)[:, :3]
        matrices = as_matrices(np.column_stack([position, rotation.as_quat()]))
        matrices[np.minimum(np.abs(since_ns), np.abs(until_ns)) > max_age_ns] = np.nan
        return matrices

    @cached_property
    def _is_fixed(self) -> bool:
        return self.is_latched or bool((self.poses == self.poses[0]).all())


def read_links(log: Log, times: Mapping[str, Int64Array]) -> dict[str, list[Link]]:
    """Each frame's links: one for each parent that it ever has, whichever streams publish it."""
    pieces: defaultdict[tuple[str, str], list[Link]] = defaultdict(list)
    for stream in (name for name in log.streams if log.roles[name] is Role.TF):
        table = log.streams[stream]
        for parent, child in filter(None, map(edge_of, table.column_names)):
            columns = [table[f"{parent}->{child}{suffix}"].to_numpy() for suffix in POSE_COLUMNS]
            poses = np.array(columns, float).T
            if (rows := is_pose(poses)).any():
                link = Link(parent, times[stream][rows], poses[rows], is_static_tf(stream))
                pieces[child, parent].append(link)
    links = defaultdict(list)
    for (child, _), same_edge in pieces.items():
        links[child].append(_merged(same_edge))
    return dict(links)


def is_pose(poses: Float64Array) -> BoolArray:
    """Whether each has finite numbers, and a quaternion that is not zero."""
    return np.asarray(np.isfinite(poses).all(axis=-1) & poses[..., 3:].any(axis=-1))


def as_matrices(poses: Float64Array) -> Float64Array:
    """Poses as 4 x 4 matrices. What is no pose becomes NaN."""
    matrices = np.full((*poses.shape[:-1], 4, 4), np.nan)
    rows = is_pose(poses)
    matrices[rows, :3, :3] = _rotations().from_quat(poses[rows, 3:]).as_matrix()
    matrices[rows, :3, 3] = poses[rows, :3]
    matrices[rows, 3] = (0, 0, 0, 1)
    return matrices


def as_poses(matrices: Float64Array) -> Float64Array:
    """Matrices as poses, whose qw is not negative."""
    poses = np.full((*matrices.shape[:-2], len(POSE_COLUMNS)), np.nan)
    rows = np.isfinite(matrices).all(axis=(-2, -1))
    poses[rows, :3] = matrices[rows, :3, 3]
    poses[rows, 3:] = _rotations().from_matrix(matrices[rows, :3, :3]).as_quat(canonical=True)
    return poses


def _merged(pieces: list[Link]) -> Link:
    time_ns = np.concatenate([piece.time_ns for piece in pieces])
    poses = np.concatenate([piece.poses for piece in pieces])
    order = np.argsort(time_ns, kind="stable")
    is_latched = all(piece.is_latched for piece in pieces)
    return Link(pieces[0].parent, time_ns[order], poses[order], is_latched)


def _rotations() -> Any:
    """SciPy's class, whose import takes 0.4 s that a log without tf should not cost."""
    from scipy.spatial.transform import Rotation

    return Rotation
