"""Point clouds as structured arrays."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.core.arrays import Float64Array
from regrasp.ingest.bags.columns import children
from regrasp.ingest.bags.media.message import MediaMessage
from regrasp.ingest.errors import UndecodableError

ROS_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8", "u1"], 1))
FOXGLOVE_TYPES = dict(enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "f4", "f8"], 1))
MOST_POINTS_MEASURED = 4_096
AXES = ("x", "y", "z")
NORMALS = (("normal_x", "normal_y", "normal_z"), ("nx", "ny", "nz"))


def cloud_points(message: MediaMessage) -> NDArray[np.void]:
    """Height x width points, with the cloud's own fields."""
    if "points" in message:
        return _listed_points(message)
    data = message.data()
    is_ros = "point_step" in message
    size = message.number("point_step" if is_ros else "point_stride")
    height, width = 1, len(data) // max(size, 1)
    if is_ros:
        height, width = message.number("height"), message.number("width")
    try:
        point = _point_type(message, size, is_ros)
        if not height or not width:
            return np.zeros((1, 0), point)
        if not size:
            raise ValueError("a point has no bytes")
        row_step = max(message.number("row_step"), width * size)
        return np.ndarray((height, width), point, data, strides=(row_step, size))
    except (KeyError, TypeError, ValueError, OverflowError, AttributeError) as error:
        raise UndecodableError(f"their points do not fit their stated layout ({error})") from error


def posed(points: NDArray[np.void], message: MediaMessage) -> NDArray[np.void]:
    """The points in the message's frame, in which Foxglove's `pose` places the cloud's origin.

    Several points at the very origin stand for beams without a return, and stay there.
    """
    turn, shift = _pose(message)
    is_at_origin = not shift.any() and np.array_equal(turn, np.eye(len(AXES)))
    # Foxglove asks for two of the axes, and takes the third for zero.
    flat = [axis for axis in AXES if axis not in (points.dtype.names or ())]
    if is_at_origin or len(flat) > 1 or not _has_scalars(points, set(AXES) - set(flat)):
        return points
    kinds = {name: points.dtype[name] for name in points.dtype.names or ()}
    kinds |= {axis: np.result_type(kinds.get(axis, "f4"), "f4") for axis in AXES}
    moved = np.zeros(points.shape, list(kinds.items()))
    for name in points.dtype.names or ():
        moved[name] = points[name]
    for names in (AXES, *(names for names in NORMALS if _has_scalars(points, names))):
        vectors = np.stack([moved[name] for name in names], axis=-1).astype(np.float64)
        is_zero = ~vectors.any(axis=-1)
        with np.errstate(all="ignore"):
            vectors = vectors @ turn.T + (shift if names is AXES else 0)
            if is_zero.sum() > 1:
                vectors[is_zero] = 0
            for name, values in zip(names, np.moveaxis(vectors, -1, 0), strict=True):
                moved[name] = values
    return moved


def _pose(message: MediaMessage) -> tuple[Float64Array, Float64Array]:
    """Its rotation matrix and its position. What is left out is 0, and all zeros is no turn."""
    try:
        pose = message.value("pose") or {}
        position, orientation = pose.get("position") or {}, pose.get("orientation") or {}
        shift = np.array([float(position.get(axis) or 0) for axis in AXES])
        quaternion = np.array([float(orientation.get(part) or 0) for part in "xyzw"])
        if not np.isfinite([*shift, *quaternion]).all():
            raise ValueError("it is not finite")
        if not quaternion[:-1].any():
            return np.eye(len(AXES)), shift
        return _rotation(quaternion), shift
    except (AttributeError, TypeError, ValueError) as error:
        raise UndecodableError("their pose is no position and orientation") from error


def _rotation(quaternion: Float64Array) -> Float64Array:
    """Its matrix, without SciPy, which a robot's install lacks."""
    unit = quaternion / math.hypot(*quaternion)
    cross = np.cross(np.eye(len(AXES)), unit[:-1])
    return np.asarray(np.eye(len(AXES)) + 2 * unit[-1] * cross + 2 * cross @ cross)


def _has_scalars(points: NDArray[np.void], names: Iterable[str]) -> bool:
    fields = points.dtype.names or ()
    return all(name in fields and not points.dtype[name].shape for name in names)


def cloud_figures(points: NDArray[np.void]) -> dict[str, float]:
    """The cloud's size and, from a sample, the share of points with a return and their range."""
    height, width = points.shape
    figures: dict[str, float] = {"points": points.size, "width": width, "height": height}
    if points.size and _has_scalars(points, AXES):
        sample = points.flat[:: -(-points.size // MOST_POINTS_MEASURED)]
        with np.errstate(all="ignore"):
            ranges = np.sqrt(sum(sample[axis].astype(np.float64) ** 2 for axis in "xyz"))
        valid = ranges[np.isfinite(ranges) & (ranges > 0)]
        figures["valid_share"] = len(valid) / len(ranges)
        if len(valid):
            figures["mean_range_m"] = float(valid.mean())
    return figures


def _point_type(message: MediaMessage, size: int, is_ros: bool) -> np.dtype[np.void]:
    order = ">" if message.number("is_bigendian") else "<"
    # PCL declares its padding as fields that are all named "_".
    fields = [field for field in message.value("fields") or () if field["name"] != "_"]
    formats: list[Any] = []
    for field in fields:
        code = ROS_TYPES[field["datatype"]] if is_ros else FOXGLOVE_TYPES[field["type"]]
        count = field.get("count", 1)
        formats.append((order + code, (count,)) if count > 1 else order + code)
    names = [field["name"] for field in fields]
    offsets = [field.get("offset") or 0 for field in fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def _listed_points(message: MediaMessage) -> NDArray[np.void]:
    """The first PointCloud of ROS: a list of points, and a list of values for each other field."""
    columns = children(message.items("points"))
    channels = children(message.items("channels"))
    try:
        for name, values in zip(channels.get("name", ()), channels.get("values", ()), strict=True):
            columns.setdefault(name.as_py(), values.values)
        count = len(message.items("points"))
        whole = {name: values for name, values in columns.items() if len(values) == count}
        points = np.zeros((1, count), [(name, "f4") for name in whole if name])
        for name in points.dtype.names or ():
            points[name] = whole[name].cast(pa.float32()).to_numpy()
    except (TypeError, ValueError, AttributeError, pa.ArrowException) as error:
        raise UndecodableError(f"their points are no numbers ({error})") from error
    return points
