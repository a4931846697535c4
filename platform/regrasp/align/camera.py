"""A calibrated camera, which turns points into pixels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp.core.records import Log
from regrasp.core.roles import Role

POLYNOMIAL_MODELS = ("plumb_bob", "rational_polynomial")
FISHEYE_MODELS = ("equidistant", "fisheye", "kannala_brandt")
COEFFICIENTS = 8
SLIGHTLY_WIDER = 1.001
UNDISTORTING_STEPS = 10


@dataclass(frozen=True)
class Camera:
    """One `CameraInfo` message. Its frame has x to the right, y down and z ahead."""

    stream: str
    fields: Mapping[str, Any]

    def project(self, points: Float64Array, rectified: bool) -> Float64Array:
        """The column and row of points in the camera's frame, or NaN where it cannot see them."""
        if rectified:
            matrix = self._matrix("p", columns=4)
            rays = points @ self._matrix("r").T @ matrix[:, :3].T + matrix[:, 3]
            pixels = _on_plane(rays)
        else:
            matrix, ideal = self._matrix("k"), _on_plane(points)
            bent, wider = self._distort(ideal), self._distort(ideal * SLIGHTLY_WIDER)
            # Far outside the image a polynomial folds back, and would put the point inside it.
            is_folded = np.minimum(np.vecdot(wider - bent, ideal), np.vecdot(bent, ideal)) < 0
            pixels = np.where(is_folded[..., None], np.nan, bent) @ matrix[:2, :2].T + matrix[:2, 2]
        corner = self._numbers("roi.x_offset", "roi.y_offset")
        binned: Float64Array = (pixels - corner) / self._numbers("binning_x", "binning_y").clip(1)
        return binned

    def rays(self, pixels: Float64Array) -> Float64Array:
        """For each column and row of the raw image, the point that it shows at z = 1."""
        matrix, binning = self._matrix("k"), self._numbers("binning_x", "binning_y").clip(1)
        whole = pixels * binning + self._numbers("roi.x_offset", "roi.y_offset")
        ideal = bent = (whole - matrix[:2, 2]) @ np.linalg.inv(matrix[:2, :2]).T
        for _ in range(UNDISTORTING_STEPS):
            ideal = ideal + bent - self._distort(ideal)
        return np.column_stack([ideal, np.ones(len(ideal))])

    def _distort(self, ideal: Float64Array) -> Float64Array:
        """OpenCV's two lens models, on the plane z = 1."""
        coefficients = self._numbers(*(f"d.{index}" for index in range(COEFFICIENTS)))
        model = self.fields.get("distortion_model") or POLYNOMIAL_MODELS[0]
        radius = np.linalg.norm(ideal, axis=-1, keepdims=True)
        if model in FISHEYE_MODELS:
            angle = np.arctan(radius)
            bent = angle * np.polyval([*coefficients[3::-1], 1], angle**2)
            return np.asarray(ideal * bent / np.where(radius > 0, radius, 1))
        if model not in POLYNOMIAL_MODELS and coefficients.any():
            known = ", ".join(POLYNOMIAL_MODELS + FISHEYE_MODELS)
            raise RegraspError(
                f'{self.stream}: the distortion model "{model}" is none of {known}. Project into '
                "the rectified image, with rectified=True."
            )
        k1, k2, p1, p2, k3, k4, k5, k6 = coefficients
        radial = np.polyval([k3, k2, k1, 1], radius**2) / np.polyval([k6, k5, k4, 1], radius**2)
        tilt = np.array([p2, p1])
        return np.asarray(ideal * (radial + 2 * (ideal @ tilt)[..., None]) + radius**2 * tilt)

    def _matrix(self, name: str, columns: int = 3) -> Float64Array:
        matrix = self._numbers(*(f"{name}.{index}" for index in range(3 * columns)))
        if not matrix.any():
            raise RegraspError(f"{self.stream}: its matrix {name} is zero. Calibrate the camera.")
        return matrix.reshape(3, columns)

    def _numbers(self, *names: str) -> Float64Array:
        return np.array([self.fields.get(name) or 0 for name in names], dtype=np.float64)


def calibration_stream(log: Log, camera: str) -> str:
    """The calibration that is named, or that lies nearest beside the named image stream."""
    streams = [
        name
        for name in log.streams
        if log.roles[name] is Role.CALIBRATION and len(log.streams[name])
    ]
    if camera in streams:
        return camera
    namespace = camera if camera in log.streams else ""
    while "/" in namespace:
        namespace = namespace.rpartition("/")[0]
        beside = [name for name in streams if name.rpartition("/")[0] == namespace]
        if len(beside) == 1:
            return beside[0]
    raise UsageError(
        f'{log.name}: no calibration for "{camera}". Name one of: {list_choices(camera, streams)}.'
    )


def _on_plane(points: Float64Array) -> Float64Array:
    depth = points[..., 2:]
    return points[..., :2] / np.where(depth > 0, depth, np.nan)
