"""Finds lines of text with PP-OCR's detector, which marks the core of each, in any direction."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from regrasp.core.arrays import ByteArray, Float32Array
from regrasp.deidentify.networks import run_network
from regrasp.deidentify.pictures import PixelBox, as_batch, zoomed


class CoreThreshold(NamedTuple):
    """One way to cut the network's scores into cores."""

    least_score: float
    least_pixels: int
    most_thickness: float
    """As a share of the frame's shorter side."""
    margin: float
    """How far the letters reach past the core, in its thicknesses. A higher score thins it."""


# A low threshold finds dim and blurred text, but runs a page's lines together into one thick blot.
THRESHOLDS = (
    CoreThreshold(0.4, 12, 1, 0.5),
    CoreThreshold(0.1, 30, 0.04, 0.55),
    CoreThreshold(0.015, 80, 0.04, 0.3),
)
LEAST_MARGIN_PX = 1
PIECE_HEIGHTS = 3
SLANT_WASTE = 1.6
"""A line whose upright box is this many times its own area is covered piece by piece."""
HUGE_THICKNESS = 0.12
HUGE_LEAST_LENGTH = 4
"""The network takes a lone object, such as the part in a gripper, for one huge letter. So a core
that is thicker than a share of the frame counts only if it is several times as long."""


@dataclass(frozen=True)
class TextLine:
    """A slanted rectangle around the letters of one line, in the picture's pixels."""

    x: float
    y: float
    length: float
    height: float
    angle_rad: float
    """Clockwise from level, by at most a quarter turn. The letters may be upside down."""
    score: float
    """The mean over its core: near 1 for sharp print, and mostly under 0.7 for a mere texture."""

    @property
    def along(self) -> tuple[float, float]:
        return math.cos(self.angle_rad), math.sin(self.angle_rad)

    @property
    def aspect(self) -> float:
        return self.length / self.height

    @cached_property
    def box(self) -> PixelBox:
        cos, sin = map(abs, self.along)
        width, height = self.length * cos + self.height * sin, self.length * sin + self.height * cos
        return PixelBox.around(self.x, self.y, width, height)

    def offset_of(self, x: float, y: float) -> tuple[float, float]:
        """How far a point is from the centre, along the line and across it."""
        (cos, sin), right, down = self.along, x - self.x, y - self.y
        return right * cos + down * sin, down * cos - right * sin

    def grown(self, ends: float, sides: float) -> "TextLine":
        """Larger at each end and on each side, by so many of its heights."""
        length, height = self.length + 2 * ends * self.height, (1 + 2 * sides) * self.height
        return replace(self, length=length, height=height)

    def cover(self, margin_px: float = 0) -> list[PixelBox]:
        """Upright boxes that cover it, with little else."""
        is_level = self.box.area < SLANT_WASTE * self.length * self.height
        count = 1 if is_level else math.ceil(self.aspect / PIECE_HEIGHTS)
        (cos, sin), length = self.along, self.length / count
        piece = replace(self, length=length).box.grown(pixels=margin_px)
        shifts = length * (np.arange(count) - (count - 1) / 2)
        return [piece.moved(shift * cos, shift * sin) for shift in shifts.tolist()]

    def straightened(self, image: Image.Image, width: int, height: int) -> ByteArray:
        """Its pixels, turned level and scaled to this size."""
        # A transform samples without smoothing, so a large line is cut out large and then shrunk.
        shrink = max(1, int(self.height / height))
        size = (shrink * width, shrink * height)
        (cos, sin), step_x, step_y = self.along, self.length / size[0], self.height / size[1]
        left = self.x - (self.length * cos - self.height * sin) / 2
        top = self.y - (self.length * sin + self.height * cos) / 2
        matrix = (step_x * cos, -step_y * sin, left, step_x * sin, step_y * cos, top)
        cut = image.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
        return np.asarray(cut.reduce(shrink))


class FoundLines(NamedTuple):
    """The lines in part of a picture."""

    lines: list[TextLine]
    """Each line once, at the highest threshold that finds it."""
    halos: list[TextLine]
    """Those lines again at lower thresholds, where they take in fainter letters beside them."""


def find_lines(
    weights: Path, picture: ByteArray, regions: Iterable[PixelBox], zoom: float
) -> FoundLines:
    """All that may be text in some regions of the picture, which the network sees at this zoom."""
    found = FoundLines([], [])
    for region in regions:
        crop = zoomed(picture[region.slices], zoom)
        [(scores,)] = run_network(weights, as_batch(crop[..., ::-1]) / 127.5 - 1)
        scores = scores[: crop.shape[0], : crop.shape[1]]
        (rows, columns), taken = region.slices, np.zeros(scores.shape, dtype=bool)
        for threshold in THRESHOLDS:
            for line, core in _cores(scores, threshold, zoom * min(picture.shape[:2])):
                x, y = columns.start + line.x / zoom, rows.start + line.y / zoom
                line = replace(line, x=x, y=y, length=line.length / zoom, height=line.height / zoom)
                (found.halos if taken[core].any() else found.lines).append(line)
                taken[core] = True
    return found


def _cores(
    scores: Float32Array, threshold: CoreThreshold, frame_side: float
) -> Iterator[tuple[TextLine, tuple[np.ndarray, ...]]]:
    """Each line at this threshold, with the rows and columns of its core."""
    cores, _ = ndimage.label(scores > threshold.least_score)
    for number, (rows, columns) in enumerate(ndimage.find_objects(cores), start=1):
        ys, xs = np.nonzero(cores[rows, columns] == number)
        if len(ys) < threshold.least_pixels:
            continue
        core = (ys + rows.start, xs + columns.start)
        points = np.array(core[::-1]) + 0.5
        (xx, xy), (_, yy) = np.cov(points)
        angle_rad = math.atan2(2 * xy, xx - yy) / 2
        cos, sin = math.cos(angle_rad), math.sin(angle_rad)
        turn = np.array([[cos, sin], [-sin, cos]])
        along, across = turn @ points
        # A rectangle's side is the square root of 12 times its variance.
        length, thickness = float(np.ptp(along)) + 1, math.sqrt(12 * across.var() + 1)
        is_huge = thickness > HUGE_THICKNESS * frame_side
        if thickness > threshold.most_thickness * frame_side or (
            is_huge and length < HUGE_LEAST_LENGTH * thickness
        ):
            continue
        x, y = (turn.T @ [(along.min() + along.max()) / 2, across.mean()]).tolist()
        growth = 2 * max(LEAST_MARGIN_PX, threshold.margin * thickness)
        score = float(scores[core].mean())
        yield TextLine(x, y, length + growth, thickness + growth, angle_rad, score), core
