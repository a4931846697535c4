"""Masks depth images and point clouds with the masks of the cameras that they line up with."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import recfunctions
from numpy.typing import NDArray

from regrasp.core.arrays import BoolArray
from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.records import Log
from regrasp.core.roles import words_of
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.shares import UNSEEN, Masks
from regrasp.profile.privacy import PrivacySettings

WHOLE = PixelBox(0, 0, 1, 1)
LATENCY_NS = NS_PER_S // 10
"""Two streams of one sensor arrive apart, so the masks of this much time either way are joined."""
LONGEST_UNSEEN_NS = NS_PER_S
PARALLAX_SHARE = 0.1
LEAST_HOLES_SHARE = 0.005
NEAREST_PERCENT = 0.01
LEAST_RANGE_SHARE = 0.1
"""Of its median range, below which a sensor measures nothing."""
SAME_ASPECT = 0.03
GENERIC_PARTS = {"image", "raw", "rect", "compressed", "color", "rgb"}
GEOMETRY_WORDS = {
    *("x", "y", "z", "nx", "ny", "nz", "normal", "curvature", "range", "distance"),
    *("azimuth", "elevation", "ring", "line", "t", "time", "timestamp", "doppler", "velocity"),
}
ECHO_WORDS = {"intensity", "intensities", "reflectivity", "rcs"}
"""In a cloud that is a grid, the strength of the echoes is an infrared picture."""


@dataclass
class CameraMasks:
    """What was masked in each frame of a camera, in shares of its width and height."""

    aspect: float = 0
    times_ns: list[int] = field(default_factory=list)
    masks: list[Masks] = field(default_factory=list)

    def add(self, time_ns: int, frame: PixelBox, masks: Masks) -> None:
        """Take the next frame's masks, in its pixels. Equal masks in a row are kept once."""
        if not frame.area:
            return
        to_shares = 1 / frame.width, 1 / frame.height
        scaled = {kind: [box.scaled(*to_shares) for box in masks[kind]] for kind in masks}
        self.aspect = self.aspect or frame.width / frame.height
        self.times_ns.append(time_ns)
        self.masks.append(self.masks[-1] if self.masks[-1:] == [scaled] else scaled)

    def around(self, time_ns: int) -> list[tuple[str, PixelBox]]:
        """The masks of the frames on both sides of a time. With none near, all is masked."""
        first = max(0, bisect_right(self.times_ns, time_ns - LATENCY_NS) - 1)
        end = bisect_left(self.times_ns, time_ns + LATENCY_NS) + 1
        nearest_ns = self.times_ns[first:end]
        if all(abs(frame_ns - time_ns) > LONGEST_UNSEEN_NS for frame_ns in nearest_ns):
            return [(UNSEEN, WHOLE)]
        by_kind = (pair for masks in self.masks[first:end] for pair in masks.items())
        return [(kind, box.grown(PARALLAX_SHARE)) for kind, boxes in by_kind for box in boxes]


class Registration(NamedTuple):
    """The cameras whose masks a stream takes, and whether that is known or only guessed."""

    cameras: Sequence[str] = ()
    is_known: bool = False


def registration_of(
    log: Log,
    stream: str,
    shape: tuple[int, ...],
    cameras: dict[str, CameraMasks],
    settings: PrivacySettings,
) -> Registration:
    """The cameras that a depth stream or cloud is registered to.

    Unless the profile says, those with its frame_id or else its proportions, and of these the
    ones whose names share most parts with its own. A cloud that is no grid has none.
    """
    if not _is_grid(shape):
        return Registration()
    if (named := settings.registered.get(stream)) is not None:
        if named and named not in cameras:
            raise ProfileError(
                f'{log.name}: [privacy] registers "{stream}" to "{named}", which is no camera '
                f"of this log. It has: {list_choices(named, cameras)}."
            )
        return Registration([named], is_known=True) if named else Registration()
    same_frame = [name for name in cameras if _frame_ids(log, name) & _frame_ids(log, stream)]
    candidates = same_frame or [
        name
        for name, masks in cameras.items()
        if math.isclose(masks.aspect, shape[1] / shape[0], rel_tol=SAME_ASPECT)
    ]
    likeness = {name: len(_parts(name) & _parts(stream)) for name in candidates}
    likest = [name for name in candidates if likeness[name] == max(likeness.values())]
    return Registration(likest, is_known=bool(same_frame))


def may_be_picture(stream: str, data: NDArray[Any]) -> bool:
    """Whether what was taken for depth may be a picture. 16-bit infrared is encoded alike.

    The detectors would blank a few percent of true depth, so it is spared if its name and its
    values agree.
    """
    if data.dtype.names:
        return False
    says_depth = words_of(stream) & {"depth", "depths", "disparity"}
    says_light = words_of(stream) & {"ir", "infra", "infrared", "amplitude", "intensity"}
    return data.dtype == np.uint8 or bool(says_light) or not says_depth or not _is_ranging(data)


def _is_ranging(data: NDArray[Any]) -> bool:
    """A range sensor has pixels with no return, and none just above zero. Shadows fade to black."""
    returns = data[np.isfinite(data) & (data != 0)]
    if not 0 < returns.size <= (1 - LEAST_HOLES_SHARE) * data.size:
        return False
    nearest, median = np.percentile(returns, [NEAREST_PERCENT, 50])
    return bool(nearest > LEAST_RANGE_SHARE * median > 0)


def blanked(data: NDArray[Any], mask: BoolArray) -> NDArray[Any]:
    """A copy in which the masked depths or points read as no return: zero, or NaN in floats."""
    # Packing drops the bytes between a cloud's fields, which may hold anything.
    copy = recfunctions.repack_fields(data).copy() if data.dtype.names else data.copy()
    for values in [copy[name] for name in copy.dtype.names or ()] or [copy]:
        values[mask] = np.nan if np.issubdtype(values.dtype, np.floating) else 0
    return copy


def without_colour(cloud: NDArray[Any]) -> NDArray[Any]:
    """The fields of a cloud that are known to hold no picture. Colour goes by many names."""
    if not cloud.dtype.names:
        return cloud
    harmless = GEOMETRY_WORDS if _is_grid(cloud.shape) else GEOMETRY_WORDS | ECHO_WORDS
    names = [name for name in cloud.dtype.names if words_of(name) & harmless]
    return cloud[names] if names else np.empty((1, 0), cloud.dtype)


def _is_grid(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 2 and min(shape[:2]) > 1


def _parts(stream: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", stream.lower())) - GENERIC_PARTS


def _frame_ids(log: Log, stream: str) -> set[str]:
    table = log.streams[stream]
    columns = [table[name] for name in table.column_names if name.endswith("frame_id")]
    return {value for column in columns for value in column.unique().to_pylist() if value}
