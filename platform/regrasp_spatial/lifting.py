"""Carry boxes between space and the images."""

from collections.abc import Sequence

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp_spatial.clusters import clusters_of
from regrasp_spatial.geometry import OrientedBox
from regrasp_spatial.views import DepthView, PlacedSensor

EDGE_STEPS = np.linspace(0, 1, 17)[:, None, None]
EDGES = np.array([(a, a | bit) for bit in (1, 2, 4) for a in range(8) if not a & bit]).T
TORSO = (1.5, 3.0)
"""From and to how many face heights below a face's top its body is taken. The face is masked."""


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
        top, bottom = (top + each * (bottom - top) for each in TORSO)
    place = int(np.abs(camera.time_ns - view.time_ns).argmin())
    pixels = camera.project(place, points) + 0.5
    inside = ((pixels >= (left, top)) & (pixels <= (right, bottom))).all(axis=1)
    return max(clusters_of(view, points[inside]), key=len, default=None)
