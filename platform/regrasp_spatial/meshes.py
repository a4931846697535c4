"""Find the pose of a known mesh among points, by iterative closest point (ICP)."""

import io
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import ProfileError
from regrasp_spatial.geometry import OrientedBox, as_pose, into_frame

SURFACE_POINTS, MOST_POINTS = 6000, 150
STEPS, FIRST_STEPS = 12, 4
POINT_WEIGHT = 0.15
"""The weight of the point-to-point error, beside the point-to-plane error."""
ON_SURFACE = 0.03
"""Of the mesh's diagonal."""
OUTLIER_SPREADS = 3.0
QUARTER_TURNS = Rotation.create_group("O").as_matrix()
STARTS = 8


@dataclass(frozen=True)
class Mesh:
    """Points all over a surface, with their normals."""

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
