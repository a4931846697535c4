"""Any camera's pixels as the detectors take them, and the boxes that those find in them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from regrasp.core.arrays import ByteArray, Float32Array

Kind = Literal["face", "head", "text", "screen", "person", "vehicle"]

DIM_LEVEL = 100
"""An 8-bit picture with next to nothing above this level is brightened, as a viewer could."""
MOST_GAIN = 8
OUTLIER_PERCENT = 0.5
SAMPLES_PER_SIDE = 64
NETWORK_STRIDE = 32
SHADOW_CELLS, MIDDLE_LEVEL = 8, 128


class PixelBox(NamedTuple):
    """An upright rectangle, in pixels from the top left. It may reach past the picture."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, x: float, y: float, width: float, height: float) -> "PixelBox":
        """The box with this centre and size."""
        return cls(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @classmethod
    def of_picture(cls, shape: tuple[int, ...]) -> "PixelBox":
        """The whole of a picture with this array shape."""
        return cls(0, 0, shape[1], shape[0])

    @property
    def width(self) -> float:
        return max(0, self.right - self.left)

    @property
    def height(self) -> float:
        return max(0, self.bottom - self.top)

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and columns of every pixel that the box touches."""
        rows = slice(max(0, math.floor(self.top)), max(0, math.ceil(self.bottom)))
        return rows, slice(max(0, math.floor(self.left)), max(0, math.ceil(self.right)))

    def moved(self, x: float, y: float) -> "PixelBox":
        return PixelBox(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def scaled(self, x: float, y: float) -> "PixelBox":
        return PixelBox(self.left * x, self.top * y, self.right * x, self.bottom * y)

    def grown(self, share: float = 0, pixels: float = 0) -> "PixelBox":
        """Larger on each side by a share of its own size, and then by some pixels."""
        x, y = share * self.width + pixels, share * self.height + pixels
        return PixelBox(self.left - x, self.top - y, self.right + x, self.bottom + y)

    def turned_back(self, turns: int, shape: tuple[int, ...]) -> "PixelBox":
        """Where a box in `np.rot90(picture, turns)`, which has this shape, lies in the picture."""
        box, (height, width) = self, shape[:2]
        for _ in range(turns % 4):
            box = PixelBox(height - box.bottom, box.left, height - box.top, box.right)
            height, width = width, height
        return box

    def within(self, other: "PixelBox") -> "PixelBox":
        """The part that lies in another box."""
        return PixelBox(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def joined(self, other: "PixelBox") -> "PixelBox":
        """The smallest box around both."""
        return PixelBox(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def touches(self, other: "PixelBox") -> bool:
        """Whether the two share some area."""
        in_columns = self.left < other.right and other.left < self.right
        return in_columns and self.top < other.bottom and other.top < self.bottom

    def overlap(self, other: "PixelBox") -> float:
        """Intersection over union."""
        shared = self.within(other).area if self.touches(other) else 0
        return shared / (self.area + other.area - shared) if shared else 0


@dataclass(frozen=True, slots=True)
class Detection:
    """Something personal in one frame. The box includes the margin that is masked with it."""

    kind: Kind
    box: PixelBox
    score: float
    track: int = 0


def merge_touching(boxes: Iterable[PixelBox]) -> list[PixelBox]:
    """Boxes that do not touch each other and that cover all those given."""
    merged: list[PixelBox] = []
    for box in boxes:
        while touching := [other for other in merged if box.touches(other)]:
            merged.remove(touching[0])
            box = box.joined(touching[0])
        merged.append(box)
    return merged


def as_rgb8(pixels: NDArray[Any]) -> ByteArray:
    """8-bit RGB. Thermal, infrared and 16-bit values are stretched over the range that they use."""
    planes = np.atleast_3d(pixels)
    planes = planes[..., :3] if planes.shape[2] >= 3 else planes[..., :1]
    step = max(1, min(planes.shape[:2]) // SAMPLES_PER_SIDE)
    samples = planes[::step, ::step]
    is_bright = np.count_nonzero(samples >= DIM_LEVEL) > samples.size * OUTLIER_PERCENT / 100 + 1
    if pixels.dtype == np.uint8 and is_bright:
        return np.ascontiguousarray(np.broadcast_to(planes, (*planes.shape[:2], 3)))
    samples = samples[np.isfinite(samples)].astype(np.float32)
    percents = [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT]
    low, high = np.percentile(samples, percents) if samples.size else (0, 0)
    if pixels.dtype != np.uint8:
        planes = _stretched(planes, low, high if high > low else samples.max(initial=low))
    elif high < DIM_LEVEL:
        planes = _stretched(planes, 0, max(high / DIM_LEVEL, 1 / MOST_GAIN) * 255)
    return np.ascontiguousarray(np.broadcast_to(planes, (*planes.shape[:2], 3)))


def grey_without_shadows(picture: ByteArray) -> ByteArray:
    """The picture in grey, and brighter wherever its surroundings are dark. White stays white."""
    levels = picture.mean(axis=2, dtype=np.float32)
    image = Image.fromarray(levels)
    cells = image.resize((SHADOW_CELLS, SHADOW_CELLS), Image.Resampling.BILINEAR)
    around = np.asarray(cells.resize(image.size, Image.Resampling.BILINEAR))
    gain = np.clip(MIDDLE_LEVEL / (around + 1), 1, MOST_GAIN)
    lifted = levels * gain / (1 + (gain - 1) * levels / 255)
    return np.repeat(lifted.round().astype(np.uint8)[..., None], 3, axis=2)


def zoomed(picture: ByteArray, zoom: float) -> ByteArray:
    """The picture at another scale, and at least one pixel in size."""
    if zoom == 1:
        return picture
    height, width = (max(1, round(side * zoom)) for side in picture.shape[:2])
    return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BILINEAR))


def as_batch(picture: ByteArray) -> Float32Array:
    """1 x 3 x height x width, padded with black on the right and below to the networks' stride."""
    height, width = picture.shape[:2]
    padded = height + -height % NETWORK_STRIDE, width + -width % NETWORK_STRIDE
    batch = np.zeros((1, 3, *padded), np.float32)
    batch[0, :, :height, :width] = picture.transpose(2, 0, 1)
    return batch


def _stretched(planes: NDArray[Any], low: float, high: float) -> ByteArray:
    levels = (planes.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low or 1))
    return np.asarray(np.nan_to_num(levels).clip(0, 255).astype(np.uint8))
