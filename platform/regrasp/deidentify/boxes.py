"""Rectangles in a picture, and what a detector saw in them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["face", "head", "text", "screen", "person", "vehicle"]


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

    @classmethod
    def of_slices(cls, rows: slice, columns: slice) -> "PixelBox":
        """The box that these slices cut from a picture."""
        return cls(columns.start, rows.start, columns.stop, rows.stop)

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
        return (
            self.left < other.right
            and other.left < self.right
            and self.top < other.bottom
            and other.top < self.bottom
        )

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


@dataclass(frozen=True)
class PictureDetections:
    """What is in a picture, and the anticlockwise turn that makes it upright if a face tells."""

    detections: list[Detection]
    upright_degrees: int | None


def merge_touching(boxes: Iterable[PixelBox]) -> list[PixelBox]:
    """Boxes that do not touch each other and that cover all those given."""
    merged: list[PixelBox] = []
    for box in boxes:
        while touching := [other for other in merged if box.touches(other)]:
            merged.remove(touching[0])
            box = box.joined(touching[0])
        merged.append(box)
    return merged
