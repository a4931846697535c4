"""Runs CenterFace: a first look at part of a picture, and a second look at one candidate.

The network knows upright faces of usual proportions, so each look turns and resizes what it shows.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.networks import run_network
from regrasp.deidentify.pictures import PixelBox, as_batch

STRIDE = 4
TRACE_SCORE = 0.03
DOUBT_MARGINS = (0.12, 0.28)
"""Shares of width and height added on each side in step with doubt: faint boxes are too small."""
MARGIN_PX = 1.5
USUAL_ASPECT = 0.77
"""A face's width over its height."""
CENTRE_REACH = 0.25
"""A second look must find the face within this share of its size from where it was marked."""
HOPELESS_SCORE = 0.05


class View(NamedTuple):
    """How a picture is shown to the network: turned anticlockwise, resized and mirrored."""

    degrees: int
    zoom_x: float = 1
    zoom_y: float = 1
    mirror: bool = False

    def zoomed(self, zoom: float) -> "View":
        return self._replace(zoom_x=self.zoom_x * zoom, zoom_y=self.zoom_y * zoom)


class Portrait(NamedTuple):
    """How a second look frames a candidate. Without surroundings the network doubts real faces."""

    face_px: int
    side_px: int
    is_reshaped: bool
    """Whether it is mirrored and given usual proportions, so that chance patterns break."""


PORTRAITS = (Portrait(32, 96, is_reshaped=False), Portrait(44, 128, is_reshaped=True))


class Candidate(NamedTuple):
    """A place where the network marked a face, in the picture's own pixels."""

    x: float
    y: float
    width: float
    """From ear to ear, however the face is turned."""
    height: float
    degrees: int
    score: float

    @property
    def size(self) -> float:
        return math.sqrt(self.width * self.height)

    @property
    def box(self) -> PixelBox:
        """What is masked: the upright bounds of an ellipse, with a margin."""
        across, down = (1 + 2 * (1 - self.score) * margin for margin in DOUBT_MARGINS)
        width, height = self.width * across, self.height * down
        cos, sin = _cos_sin(self.degrees)
        bounds = math.hypot(width * cos, height * sin), math.hypot(width * sin, height * cos)
        return PixelBox.around(self.x, self.y, *bounds).grown(pixels=MARGIN_PX)


def first_look(weights: Path, picture: ByteArray, region: PixelBox, view: View) -> list[Candidate]:
    """Every trace of a face in one view of a region. The region may reach past the picture."""
    part = _cropped(picture, region)
    zoom = min(1, max(view.zoom_x, view.zoom_y))
    turned = _resized(part, zoom, zoom).rotate(view.degrees, Image.Resampling.BILINEAR, expand=True)
    shown = _resized(turned, view.zoom_x / zoom, view.zoom_y / zoom)
    batch = as_batch(np.asarray(ImageOps.mirror(shown) if view.mirror else shown))
    (heat,), log_sizes, offsets, _ = run_network(weights, batch)
    if heat.max() <= TRACE_SCORE:
        return []
    rows, columns = np.nonzero((heat > TRACE_SCORE) & (heat == ndimage.maximum_filter(heat, 3)))
    centres = STRIDE * (offsets[::-1, rows, columns].T + np.column_stack([columns, rows]) + 0.5)
    shrink = np.divide(turned.size, shown.size) / zoom
    sizes = STRIDE * np.exp(log_sizes[::-1, rows, columns].T) * shrink
    from_middle = (centres - np.divide(shown.size, 2)) * shrink * (-1 if view.mirror else 1, 1)
    cos, sin = _cos_sin(view.degrees)
    centres = from_middle @ [[cos, sin], [-sin, cos]] + region.centre
    peaks = np.column_stack([centres, sizes, heat[rows, columns]]).tolist()
    return [
        Candidate(x, y, width, height, view.degrees, score) for x, y, width, height, score in peaks
    ]


def second_look(weights: Path, picture: ByteArray, candidate: Candidate) -> float:
    """The mean score of a candidate in upright portraits.

    A face stays one at another size and in a mirror. What a gripper or a can had of one is gone.
    """
    scores = []
    for portrait in PORTRAITS:
        (heat,), *_ = run_network(
            weights, as_batch(np.asarray(_framed(picture, candidate, portrait)))
        )
        middle, reach = len(heat) // 2, round(CENTRE_REACH * portrait.face_px / STRIDE)
        centre = slice(middle - reach, middle + reach)
        scores.append(float(heat[centre, centre].max()))
        if max(scores[0], candidate.score / 4) < HOPELESS_SCORE:
            break
    return sum(scores) / len(scores)


def _framed(picture: ByteArray, candidate: Candidate, portrait: Portrait) -> Image.Image:
    """Black where it reaches past the picture."""
    step_x = step_y = candidate.size / portrait.face_px
    if portrait.is_reshaped:
        widening = math.sqrt(candidate.width / candidate.height / USUAL_ASPECT)
        step_x, step_y = -step_x * widening, step_y / widening
    diagonal = portrait.side_px * math.hypot(step_x, step_y)
    around = PixelBox.around(candidate.x, candidate.y, diagonal, diagonal)
    left, top, right, bottom = map(round, around.within(PixelBox.of_picture(picture.shape)))
    side = portrait.side_px
    if left >= right or top >= bottom:
        return Image.new("RGB", (side, side))
    # An affine transform does not average, so a large face is first reduced.
    factor = max(1, round(candidate.size / portrait.face_px))
    reduced = Image.fromarray(picture[top:bottom, left:right]).reduce(factor)
    cos, sin = _cos_sin(candidate.degrees)
    steps = np.array([[cos, -sin], [sin, cos]]) * (step_x, step_y) / factor
    origin = np.array([candidate.x - left, candidate.y - top]) / factor - steps.sum(1) * side / 2
    affine = np.column_stack([steps, origin]).ravel().tolist()
    return reduced.transform(
        (side, side), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
    )


def _cropped(picture: ByteArray, region: PixelBox) -> Image.Image:
    inside = region.within(PixelBox.of_picture(picture.shape))
    image = Image.fromarray(picture[inside.slices])
    return image if inside == region else image.crop(region.moved(-inside.left, -inside.top))


def _resized(image: Image.Image, zoom_x: float, zoom_y: float) -> Image.Image:
    size = math.ceil(image.width * zoom_x), math.ceil(image.height * zoom_y)
    return image.resize(size, Image.Resampling.BILINEAR, reducing_gap=1)


def _cos_sin(degrees: int) -> tuple[float, float]:
    return math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
