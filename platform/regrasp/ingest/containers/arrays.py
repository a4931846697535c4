"""Which arrays are pictures or clouds. Those must never be stored as channels."""

from collections.abc import Iterable
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp.core.roles import Role, camera_role, role_by_name, words_of
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.pictures import Picture, decode_image
from regrasp.privacy.likeness.pictures import could_be_colours

COLOURS = (1, 3, 4)
SMALLEST_SIDE = 16
THINNEST_PICTURE = 8
LEAST_NEGATIVE_SHARE = 0.25
LARGEST_TAXEL_GRID = 32
FEWEST_SOUND_SAMPLES = 16
CLOUD_WORDS = {"points", "pointcloud", "cloud", "pcd", "pc", "xyz", "lidar"}
SOUND_WORDS = {"audio", "sound", "mic", "microphone"}


def media_role(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Role | None:
    """The role of a stream whose rows have this shape, or None if they are plain channels.

    Channels are screened before they are stored, and `holds_colours` tests a cloud.
    """
    words = words_of(name)
    if words & SOUND_WORDS and prod(shape) >= FEWEST_SOUND_SAMPLES:
        raise UndecodableError("sound is read from bags only")
    is_large = max(shape, default=0) >= SMALLEST_SIDE
    if words & CLOUD_WORDS and len(shape) > 1 and is_large and 3 <= shape[-1] < SMALLEST_SIDE:
        return Role.POINT_CLOUD
    sides = [side for side in shape if side not in COLOURS]
    if len(sides) != 2 or min(sides) < SMALLEST_SIDE:
        return None
    if (
        role_by_name(name) is Role.TACTILE
        and dtype != np.uint8
        and max(sides) <= LARGEST_TAXEL_GRID
    ):
        return None
    if len(shape) > 3 or (len(shape) == 3 and shape[1] in COLOURS):
        raise UndecodableError(f"its rows of shape {shape} are no single pictures")
    return camera_role(name)


def holds_colours(samples: Iterable[NDArray[Any]]) -> bool:
    """Whether any of these rows of what is called a cloud could be colours, and not places."""
    with np.errstate(all="ignore"):
        return any(
            row.dtype.itemsize == 1 or could_be_colours(row.astype(np.float64)) for row in samples
        )


def holds_sound(shape: tuple[int, ...], samples: Iterable[NDArray[Any]]) -> bool:
    """Whether rows that pass for pictures could be the samples of many microphones.

    Those are long and thin, and swing below zero as no light or distance does.
    """
    is_thin = len(shape) == 2 and max(shape) >= THINNEST_PICTURE * min(shape)
    return is_thin and any((row < 0).mean() > LEAST_NEGATIVE_SHARE for row in samples)


def is_colour_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in COLOURS and min(shape[:2]) >= SMALLEST_SIDE


def as_picture(stored: NDArray[Any]) -> NDArray[Any]:
    """With its colours last, without alpha, and in a type that a frame may have."""
    if stored.ndim == 3:
        colours = stored if stored.shape[2] in COLOURS else np.moveaxis(stored, 0, 2)
        stored = colours[..., 0] if colours.shape[2] == 1 else colours[..., :3]
    native = np.float32 if stored.dtype.kind in "bf" else stored.dtype.newbyteorder("=")
    return stored.astype(native, copy=False)


def as_points(stored: NDArray[Any]) -> NDArray[Any]:
    """Rows of x, y, z and whatever follows, as a structured array."""
    names = [*"xyz", *map(str, range(3, stored.shape[-1]))]
    points = stored.reshape(-1, *stored.shape[-2:]).astype(np.float32, order="C")
    return points.view([(name, np.float32) for name in names])[..., 0]


def decoded(data: bytes, colours: str = "RGB") -> Picture:
    with suppress(UndecodableError):
        return decode_image(data, colours)
    return None
