"""Points, poses and boxes."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from regrasp.core.arrays import BoolArray, Float64Array

CORNERS = np.array([*product((-0.5, 0.5), repeat=3)])
EDGES = np.array([(a, a | bit) for bit in (1, 2, 4) for a in range(8) if not a & bit]).T
"""The first and the second of the `CORNERS` of each edge."""
TURNS = np.radians(np.arange(90))
POSE_COLUMNS = ("x", "y", "z", "qx", "qy", "qz", "qw")
SIZE_COLUMNS = ("length", "width", "height")


@dataclass(frozen=True)
class OrientedBox:
    """A box about the origin of a pose."""

    pose: Float64Array
    size: Float64Array

    @classmethod
    def upright(cls, centre: Float64Array, size: Float64Array, yaw: float = 0) -> "OrientedBox":
        return cls(as_pose(Rotation.from_euler("z", yaw).as_matrix(), centre), size)

    @classmethod
    def around(cls, points: Float64Array, ground: Float64Array) -> "OrientedBox":
        """The box of least footprint that stands along the z axis of the pose `ground`."""
        local = into_frame(ground, points)
        turned = (local[:, 0] + 1j * local[:, 1])[:, None] * np.exp(-1j * TURNS)
        # Minimise the distance to the nearest side, which works even if only two faces are seen.
        axes = turned.real, turned.imag
        gaps = [np.minimum(axis - axis.min(0), axis.max(0) - axis) for axis in axes]
        best = int(np.minimum(*gaps).sum(axis=0).argmin())
        yaw, flat = TURNS[best], turned[:, best]
        if np.ptp(flat.imag) > np.ptp(flat.real):
            yaw, flat = yaw + np.pi / 2, flat * -1j
        aligned = np.column_stack([flat.real, flat.imag, local[:, 2]])
        middle = (aligned.min(axis=0) + aligned.max(axis=0)) / 2
        turn = Rotation.from_euler("z", yaw).as_matrix()
        return cls(ground @ as_pose(turn, turn @ middle), np.ptp(aligned, axis=0))

    @property
    def centre(self) -> Float64Array:
        return self.pose[:3, 3]

    @property
    def corners(self) -> Float64Array:
        return from_frame(self.pose, CORNERS * self.size)

    def holds(self, points: Float64Array, margin: float = 0) -> BoolArray:
        local = into_frame(self.pose, points)
        return np.asarray((np.abs(local) <= self.size / 2 + margin).all(axis=-1))

    def columns(self) -> dict[str, float]:
        values = [*self.centre, *Rotation.from_matrix(self.pose[:3, :3]).as_quat(), *self.size]
        return dict(zip(POSE_COLUMNS + SIZE_COLUMNS, map(float, values), strict=True))


def as_pose(turn: Float64Array, position: Float64Array) -> Float64Array:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = turn, position
    return pose


def from_frame(pose: Float64Array, points: Float64Array) -> Float64Array:
    """Points given in a frame, in the frame that its pose is given in. Both broadcast."""
    if pose.ndim == 2:
        return np.asarray(points @ pose[:3, :3].T + pose[:3, 3])
    return np.asarray(np.matvec(pose[..., :3, :3], points) + pose[..., :3, 3])


def into_frame(pose: Float64Array, points: Float64Array) -> Float64Array:
    """The reverse of `from_frame`: points in the frame that has this pose."""
    return np.asarray((points - pose[:3, 3]) @ pose[:3, :3])
