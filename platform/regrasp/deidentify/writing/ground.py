"""What a line of text stands on: the colours of its ground and ink, and where the ground ends."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from regrasp.core.arrays import BoolArray, Float32Array
from regrasp.deidentify.writing.lines import TextLine

SAMPLED_HEIGHT_PX, MOST_SAMPLED_WIDTH_PX = 16, 128
MARGIN = 0.15
INK_SHARE = 0.12
"""The ink's colour is that of this share of the pixels, the least like the ground."""
LIKE_GROUND = 0.3
"""A pixel is ground if it differs from it by less than this share of what the ink does."""
PLAIN_SHARE = 0.6
PAPER_SATURATION = 0.7
"""Pastel paper under a warm lamp stays below this, and most packaging is above it."""
GREY_SATURATION = 0.45
CARDBOARD_GREEN, CARDBOARD_BLUE, CARDBOARD_LIGHTNESS = 0.88, 0.82, 0.9
DARK_LEVEL = 70
"""Below this level hue is mostly noise, and counts for less."""
SAME_GROUND_LEVELS = 0.25
SAME_GROUND_SHARES = 0.07
EDGE_REACH = 1.25
"""How far from the letters the edge of a plate may be, in their heights."""
EDGE_GROUND_SHARE = 0.5
PLATE_SPAN = 0.7
PLATE_FILL = 0.75
SQUARES_HEIGHT_PX, SQUARE_FILL, SQUARE_SIDES, SQUARES_SHARE = 32, 0.8, 0.7, 0.4
LIGHT_PERCENTS = (15, 85)


@dataclass(frozen=True)
class Ground:
    """The colours of one line, as red, green and blue."""

    colour: Float32Array
    ink: Float32Array
    is_plain: bool
    lightness: float
    """As a share of the picture's brightest surfaces."""

    @property
    def contrast(self) -> float:
        return float(np.abs(self.ink - self.colour).max())

    @property
    def is_light(self) -> bool:
        """Whether it is lighter than the ink."""
        return bool(self.colour.sum() > self.ink.sum())

    @property
    def is_paper(self) -> bool:
        is_pale = _saturation(self.colour) < PAPER_SATURATION
        return self.is_light and is_pale and not self.is_cardboard

    @property
    def is_cardboard(self) -> bool:
        """Whether it is brown. Paper under a warm lamp has that hue too, but is bright."""
        red, green, blue = self.colour.tolist()
        is_warm = green < CARDBOARD_GREEN * red and blue < CARDBOARD_BLUE * green
        is_dull = _saturation(self.colour) < PAPER_SATURATION
        return self.is_light and is_warm and is_dull and self.lightness < CARDBOARD_LIGHTNESS

    @property
    def is_grey(self) -> bool:
        """Whether it is white, grey or black."""
        return _saturation(self.colour) < GREY_SATURATION

    @property
    def has_grey_ink(self) -> bool:
        return _saturation(self.ink) < GREY_SATURATION

    def resembles(self, other: "Ground") -> bool:
        """Whether the two may be one surface, with some shading across it."""
        own, others = self.colour + DARK_LEVEL / 2, other.colour + DARK_LEVEL / 2
        same_hue = np.abs(own / own.sum() - others / others.sum()).max() < SAME_GROUND_SHARES
        return bool(same_hue and abs(np.log(own.sum() / others.sum())) < SAME_GROUND_LEVELS)


def ground_of(image: Image.Image, line: TextLine, white_level: float) -> Ground:
    """The ground is what lies along the line's two long sides."""
    strip = _sampled(image, line.grown(MARGIN, MARGIN), SAMPLED_HEIGHT_PX)
    rim = strip[[0, 1, -2, -1]].reshape(-1, 3)
    pixels = strip[2:-2].reshape(-1, 3)
    # The rim may lie on a plate's frame or in the next line, so the inside has its say.
    colour = np.median(np.concatenate([rim, rim, pixels]), axis=0)
    by_difference = np.abs(pixels - colour).sum(axis=1).argsort()
    ink = np.median(pixels[by_difference[-max(1, int(INK_SHARE * len(pixels))) :]], axis=0)
    is_ground = np.abs(rim - colour).max(axis=1) < LIKE_GROUND * np.abs(ink - colour).max()
    is_plain = bool(is_ground.mean() > PLAIN_SHARE)
    return Ground(colour, ink, is_plain, float(colour.max()) / max(1, white_level))


def closed_sides(image: Image.Image, line: TextLine, ground: Ground) -> int:
    """On how many of its four sides the ground ends close to the letters, as that of a plate."""
    reach = round(EDGE_REACH * SAMPLED_HEIGHT_PX)
    around = _sampled(image, line.grown(EDGE_REACH, EDGE_REACH), SAMPLED_HEIGHT_PX + 2 * reach)
    is_ground = np.abs(around - ground.colour).max(axis=2) < LIKE_GROUND * ground.contrast
    end = max(1, round(around.shape[1] * EDGE_REACH / (line.aspect + 2 * EDGE_REACH)))
    rows, columns = is_ground[:, end:-end].mean(axis=1), is_ground[reach:-reach].mean(axis=0)
    sides = rows[:reach], rows[-reach:], columns[:end], columns[-end:]
    return sum(bool(side.min() < EDGE_GROUND_SHARE) for side in sides)


def is_on_light_rectangle(image: Image.Image, line: TextLine) -> bool:
    """Whether a light patch holds the letters, ends close around them, and has corners."""
    reach = round(EDGE_REACH * SAMPLED_HEIGHT_PX)
    around = line.grown(EDGE_REACH, EDGE_REACH)
    levels = _sampled(image, around, SAMPLED_HEIGHT_PX + 2 * reach).mean(axis=2)
    end = max(1, round(levels.shape[1] * EDGE_REACH * line.height / around.length))
    inside = np.s_[reach:-reach, end:-end]
    patches, _ = ndimage.label(levels > np.percentile(levels[inside], LIGHT_PERCENTS).mean())
    patch = patches == np.bincount(patches[inside].ravel(), minlength=2)[1:].argmax() + 1
    if not patch.any() or patch[[0, -1]].any() or patch[:, [0, -1]].any():
        return False
    [bounds] = ndimage.find_objects(patch.astype(int))
    patch = patch[bounds]
    spans = np.divide(patch.shape, levels[inside].shape)
    return bool(spans.min() > PLATE_SPAN and _filled(patch).mean() > PLATE_FILL)


def is_row_of_squares(image: Image.Image, line: TextLine) -> bool:
    """Whether it is mostly dark squares, as a row of fiducials is. Letters are narrower or open."""
    line = line.grown(MARGIN, MARGIN)
    width = round(SQUARES_HEIGHT_PX * line.aspect)
    levels = line.straightened(image, width, SQUARES_HEIGHT_PX).mean(axis=2)
    shapes, _ = ndimage.label(levels < np.percentile(levels, LIGHT_PERCENTS).mean())
    squares_px = 0
    for number, bounds in enumerate(ndimage.find_objects(shapes), start=1):
        shape = shapes[bounds] == number
        short, long = sorted(shape.shape)
        is_square = short > max(SQUARE_SIDES * long, SQUARES_HEIGHT_PX / 3)
        squares_px += long if is_square and _filled(shape).mean() > SQUARE_FILL else 0
    return squares_px > SQUARES_SHARE * width


def _filled(shape: BoolArray) -> BoolArray:
    """Each row from its first pixel to its last."""
    from_right = np.maximum.accumulate(shape[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(np.maximum.accumulate(shape, axis=1) & from_right)


def _sampled(image: Image.Image, line: TextLine, height: int) -> Float32Array:
    width = int(np.clip(height * line.aspect, height, MOST_SAMPLED_WIDTH_PX))
    return line.straightened(image, width, height).astype(np.float32)


def _saturation(colour: Float32Array) -> float:
    return float(np.ptp(colour) / max(colour.max(), DARK_LEVEL))
