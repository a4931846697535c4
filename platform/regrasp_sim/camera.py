"""An RGB-D camera made of rays, which needs no OpenGL and no display."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from regrasp.core.arrays import ByteArray
from regrasp.core.units import MM_PER_M

WIDTH, HEIGHT = 64, 48
FOCAL_PX = 53.0
RANGE_M = 6.0
DARK_TILE = 0.8
AMBIENT = 0.55
TO_LIGHT = np.array([0.3, -0.45, 0.84])
BACKGROUND = (0.75, 0.8, 0.85)


class RayCamera:
    """A pinhole camera at the site `camera`, with optical axes: x right, y down, z ahead.

    Surfaces are flat-shaded. Planes are tiled, so that the camera's own motion shows.
    """

    def __init__(self, model: mujoco.MjModel, light: float, tile_m: float) -> None:
        self.depth_mm: NDArray[np.uint16] = np.zeros((HEIGHT, WIDTH), np.uint16)
        """Of the last capture, along the optical axis. It is 0 where nothing is in range."""
        self._model = model
        self._site = model.site("camera").id
        self._tile_m = tile_m
        columns, rows = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
        right, down = columns.ravel() - (WIDTH - 1) / 2, rows.ravel() - (HEIGHT - 1) / 2
        rays = np.column_stack([right, down, np.full(WIDTH * HEIGHT, FOCAL_PX)])
        self._rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        # A ray that hits nothing has geom -1, which picks the last row.
        colours = np.vstack([model.geom_rgba[:, :3], BACKGROUND])
        self._colours = np.clip(255 * light * colours, 0, 255)
        self._tiled = np.append(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE, False)

    def capture(self, data: mujoco.MjData) -> ByteArray:
        """The scene as height x width x RGB."""
        origin = data.site_xpos[self._site]
        rays = self._rays @ data.site_xmat[self._site].reshape(3, 3).T
        geoms = np.empty(len(rays), np.int32)
        distances = np.empty(len(rays))
        normals = np.zeros(rays.size)
        mujoco.mj_multiRay(
            m=self._model,
            d=data,
            pnt=origin,
            vec=rays.ravel(),
            geomgroup=None,
            flg_static=True,
            bodyexclude=-1,
            geomid=geoms,
            dist=distances,
            normal=normals,
            nray=len(rays),
            cutoff=RANGE_M,
        )
        depth_m = np.where(distances < RANGE_M, np.maximum(distances, 0), 0) * self._rays[:, 2]
        self.depth_mm = (depth_m * MM_PER_M).astype(np.uint16).reshape(HEIGHT, WIDTH)
        shade = AMBIENT + (1 - AMBIENT) * np.maximum(normals.reshape(-1, 3) @ TO_LIGHT, 0)
        column = np.floor((origin[0] + rays[:, 0] * distances) / self._tile_m).astype(np.int64)
        row = np.floor((origin[1] + rays[:, 1] * distances) / self._tile_m).astype(np.int64)
        shade[self._tiled[geoms] & ((column + row) & 1 == 1)] *= DARK_TILE
        pixels = self._colours.take(geoms, axis=0) * shade[:, None]
        frame: ByteArray = pixels.astype(np.uint8).reshape(HEIGHT, WIDTH, 3)
        return frame
