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
COEFFICIENTS, FISHEYE_COEFFICIENTS = 8, 4
SLIGHTLY_WIDER = 1.001
UNDISTORTING_STEPS, UNDISTORTING_PRECISION = 50, 1e-10
MOST_UNDISTORTING_ERROR = 1e-3
"""On the plane z = 1, where it is about half a pixel of a usual camera."""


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
        return np.asarray((pixels - corner) / self._numbers("binning_x", "binning_y").clip(1))

    def rays(self, pixels: Float64Array) -> Float64Array:
        """For each column and row of the raw image, the point that it shows at z = 1.

        It is NaN for a pixel that the lens model cannot reach.
        """
        matrix, binning = self._matrix("k"), self._numbers("binning_x", "binning_y").clip(1)
        whole = pixels * binning + self._numbers("roi.x_offset", "roi.y_offset")
        bent = (whole - matrix[:2, 2]) @ np.linalg.inv(matrix[:2, :2]).T
        ideal = self._undistort(bent)
        error = np.linalg.norm(self._distort(ideal) - bent, axis=1, keepdims=True)
        rays = np.column_stack([ideal, np.ones(len(ideal))])
        return np.where(error < MOST_UNDISTORTING_ERROR, rays, np.nan)

    def _distort(self, ideal: Float64Array) -> Float64Array:
        """Points on the plane z = 1. OpenCV is given no camera matrix, as it would drop a skew."""
        coefficients = self._coefficients()
        if coefficients is None or not ideal.size:
            return ideal
        cv2, points = _opencv(), np.ascontiguousarray(ideal).reshape(-1, 1, 2)
        if self._is_fisheye:
            bent = cv2.fisheye.distortPoints(points, np.eye(3), coefficients)
        else:
            in_space, unmoved = np.dstack([points, np.ones(points.shape[:2])]), np.zeros(3)
            bent, _ = cv2.projectPoints(in_space, unmoved, unmoved, np.eye(3), coefficients)
        return np.asarray(bent).reshape(ideal.shape)

    def _undistort(self, bent: Float64Array) -> Float64Array:
        coefficients = self._coefficients()
        if coefficients is None or not bent.size:
            return bent
        cv2, points = _opencv(), np.ascontiguousarray(bent).reshape(-1, 1, 2)
        # OpenCV 4 takes criteria for the polynomial models under another name.
        undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
        if self._is_fisheye:
            undistort = cv2.fisheye.undistortPoints
        until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS
        criteria = until, UNDISTORTING_STEPS, UNDISTORTING_PRECISION
        ideal = undistort(points, np.eye(3), coefficients, R=None, P=None, criteria=criteria)
        return np.asarray(ideal).reshape(bent.shape)

    @property
    def _is_fisheye(self) -> bool:
        return self.fields.get("distortion_model") in FISHEYE_MODELS

    def _coefficients(self) -> Float64Array | None:
        """In the order of both ROS and OpenCV. None for a pinhole, which needs no lens model."""
        coefficients = self._numbers(*(f"d.{index}" for index in range(COEFFICIENTS)))
        if self._is_fisheye:
            return coefficients[:FISHEYE_COEFFICIENTS]
        if not coefficients.any():
            return None
        if (model := self.fields.get("distortion_model")) and model not in POLYNOMIAL_MODELS:
            known = ", ".join(POLYNOMIAL_MODELS + FISHEYE_MODELS)
            raise RegraspError(
                f'{self.stream}: the distortion model "{model}" is none of {known}. Project into '
                "the rectified image, with rectified=True."
            )
        return coefficients

    def _matrix(self, name: str, columns: int = 3) -> Float64Array:
        matrix = self._numbers(*(f"{name}.{index}" for index in range(3 * columns)))
        if not matrix.any():
            raise RegraspError(f"{self.stream}: its matrix {name} is zero. Calibrate the camera.")
        return matrix.reshape(3, columns)

    def _numbers(self, *names: str) -> Float64Array:
        return np.array([self.fields.get(name) or 0 for name in names], dtype=np.float64)


def calibration_stream(log: Log, camera: str) -> str:
    """The calibration that is named, or that lies nearest beside the named image stream."""
    calibrations = (name for name in log.streams if log.roles[name] is Role.CALIBRATION)
    streams = [name for name in calibrations if len(log.streams[name])]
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


def _opencv() -> Any:
    """Two wheels install it over each other, and the one with windows needs libGL."""
    try:
        import cv2
    except ImportError as error:
        raise ImportError(
            f"Lens models need OpenCV, which cannot be imported ({error}). Run: "
            "pip install --force-reinstall --no-deps opencv-python-headless"
        ) from error
    return cv2


def _on_plane(points: Float64Array) -> Float64Array:
    depth = points[..., 2:]
    return points[..., :2] / np.where(depth > 0, depth, np.nan)
