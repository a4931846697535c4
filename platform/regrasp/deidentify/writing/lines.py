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
COVER_MARGIN_SHARE, LEAST_COVER_MARGIN_PX = 0.004, 1.5
PIECE_HEIGHTS, PIECE_SHARE = 3, 0.11
LINE_WASTE, FRAME_WASTE = 0.4, 0.006
"""A slanted line whose upright box adds this share of its own area, or of the frame's, is covered
piece by piece."""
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

    def point_at(self, along: float, across: float) -> tuple[float, float]:
        """The point with these offsets from the centre."""
        cos, sin = self.along
        return self.x + along * cos - across * sin, self.y + along * sin + across * cos

    def grown(self, ends: float, sides: float) -> "TextLine":
        """Larger at each end and on each side, by so many of its heights."""
        length, height = self.length + 2 * ends * self.height, (1 + 2 * sides) * self.height
        return replace(self, length=length, height=height)

    def cover(self, frame: PixelBox) -> list[PixelBox]:
        """Upright boxes that cover it with a margin, and little else."""
        side = max(frame.width, frame.height)
        margin_px = max(LEAST_COVER_MARGIN_PX, COVER_MARGIN_SHARE * side)
        waste_px = self.box.area - self.length * self.height
        is_level = waste_px < min(LINE_WASTE * self.length * self.height, FRAME_WASTE * frame.area)
        piece_px = min(PIECE_HEIGHTS * self.height, max(self.height, PIECE_SHARE * side))
        count = 1 if is_level else math.ceil(self.length / piece_px)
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
        left, top = self.point_at(-self.length / 2, -self.height / 2)
        matrix = (step_x * cos, -step_y * sin, left, step_x * sin, step_y * cos, top)
        cut = image.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
        return np.asarray(cut.reduce(shrink))


class FoundLines(NamedTuple):
    """The lines in part of a picture."""

    lines: list[TextLine]
    """Each line once, at the highest threshold that finds it."""
    halos: list[TextLine]
    """Those lines again at lower thresholds, where they take in fainter letters beside them."""
    blots: list[TextLine]
    """Finds too thick to be a line: some object, or a card whose lines ran together."""


def find_lines(
    weights: Path,
    picture: ByteArray,
    regions: Iterable[PixelBox],
    zoom: float,
    frame_side: float = 0,
) -> FoundLines:
    """All that may be text in some regions of the picture, which the network sees at this zoom."""
    found = FoundLines([], [], [])
    for region in regions:
        crop = zoomed(picture[region.slices], zoom)
        levels = as_batch(crop[..., ::-1])
        levels /= 127.5
        levels -= 1
        [(scores,)] = run_network(weights, levels)
        scores = scores[: crop.shape[0], : crop.shape[1]]
        rows, columns = region.slices
        side = frame_side or min(picture.shape[:2])
        # Each core lies within one at the lowest threshold, and most of a picture has none.
        patches, _ = ndimage.label(scores > THRESHOLDS[-1].least_score)
        for number, (ys, xs) in enumerate(ndimage.find_objects(patches), start=1):
            if patches[ys, xs].size < THRESHOLDS[0].least_pixels:
                continue
            corner = (columns.start + xs.start / zoom, rows.start + ys.start / zoom)
            patch = np.where(patches[ys, xs] == number, scores[ys, xs], 0)
            _add_patch(found, patch, corner, zoom, side)
    return found


def find_lines_within(weights: Path, image: Image.Image, area: TextLine, zoom: float) -> FoundLines:
    """The lines in a slanted area, which the network sees level and at this zoom."""
    patch = area.straightened(image, round(zoom * area.length), round(zoom * area.height))
    whole = PixelBox.of_picture(patch.shape)
    found = find_lines(weights, patch, [whole], 1, frame_side=zoom * min(image.size))

    def placed(line: TextLine) -> TextLine:
        x, y = area.point_at(line.x / zoom - area.length / 2, line.y / zoom - area.height / 2)
        angle_rad = math.remainder(area.angle_rad + line.angle_rad, math.pi)
        return TextLine(x, y, line.length / zoom, line.height / zoom, angle_rad, line.score)

    return FoundLines(*([placed(line) for line in lines] for lines in found))


def _add_patch(
    found: FoundLines, scores: Float32Array, corner: tuple[float, float], zoom: float, side: float
) -> None:
    in_line, in_blot = np.zeros((2, *scores.shape), dtype=bool)
    for threshold in (each for each in THRESHOLDS if scores.size >= each.least_pixels):
        for seen, core in _cores(scores, threshold):
            x, y = corner[0] + seen.x / zoom, corner[1] + seen.y / zoom
            line = replace(seen, x=x, y=y, length=seen.length / zoom, height=seen.height / zoom)
            margin = max(LEAST_MARGIN_PX / seen.height, threshold.margin)
            if not _is_too_thick(line, threshold, side):
                (found.halos if in_line[core].any() else found.lines).append(
                    line.grown(margin, margin)
                )
                in_line[core] = True
            elif not (in_line[core].any() or in_blot[core].any()):
                found.blots.append(line.grown(margin, margin))
                in_blot[core] = True


def _is_too_thick(core: TextLine, threshold: CoreThreshold, frame_side: float) -> bool:
    is_object = core.height > HUGE_THICKNESS * frame_side and core.aspect < HUGE_LEAST_LENGTH
    return is_object or core.height > threshold.most_thickness * frame_side


def _cores(
    scores: Float32Array, threshold: CoreThreshold
) -> Iterator[tuple[TextLine, tuple[np.ndarray, ...]]]:
    """Each core at this threshold, as a rectangle and as the rows and columns of its pixels."""
    is_above = scores > threshold.least_score
    if np.count_nonzero(is_above) < threshold.least_pixels:
        return
    cores, _ = ndimage.label(is_above)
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
        x, y = (turn.T @ [(along.min() + along.max()) / 2, across.mean()]).tolist()
        yield TextLine(x, y, length, thickness, angle_rad, float(scores[core].mean())), core
