"""Finds faces with CenterFace, whichever way up they are.

The network knows upright faces of usual proportions. So it sees the picture at several angles, and
the one with the best faces is taken to be upright. It sees that one again at other sizes and
widened, for faces in profile and for frames that were squeezed into a square.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.networks import run_network
from regrasp.deidentify.pictures import Detection, PictureDetections, PixelBox, as_batch


class Rescaling(NamedTuple):
    """A test-time augmentation: how a turned picture is resized and mirrored for the network."""

    zoom_x: float
    zoom_y: float
    mirror: bool = False


PLAIN = Rescaling(1, 1)
HALF_SIZE = Rescaling(0.5, 0.5)
QUARTER_TURNS = (0, 90, 180, 270)
TILT_DEGREES = 45

STRIDE = 4
TRACE_SCORE = 0.03
AMONG_PEOPLE_SCORE = 0.11
"""Where there is one clear face, faint ones are likely to be faces too."""
LONE_SCORE = 0.2
CLEAR_SCORE = 0.3
ASKEW_SCORE = 0.6
"""The least score at an angle that is not the upright one."""
DOUBT_MARGINS = (0.12, 0.28)
"""Shares of width and height added on each side in step with doubt: faint boxes are too small."""
MARGIN_PX = 2.5
SAME_FACE_OVERLAP = 0.5
SMALL_FACE_PX = 50
"""A larger box hides more of the scene, so it needs a higher score in proportion."""


def find_faces(
    weights: Path,
    picture: ByteArray,
    rescalings: Sequence[Rescaling],
    expected_degrees: int | None = None,
) -> PictureDetections:
    """All faces, each with a margin.

    While the expected angle shows a clear face, the others are searched at half size.
    """
    image = Image.fromarray(picture)
    views = {}
    if expected_degrees is not None:
        views[expected_degrees] = _peaks(weights, image, expected_degrees, PLAIN)
    search = HALF_SIZE if any(map(_has_clear_face, views.values())) else PLAIN
    for degrees in QUARTER_TURNS:
        if degrees not in views:
            views[degrees] = _peaks(weights, image, degrees, search)
    best = max(views, key=lambda angle: _evidence(views[angle]))
    if any(face.score >= LONE_SCORE for face in views[best]) and best != expected_degrees:
        for degrees in {(best + tilt) % 360 for tilt in (-TILT_DEGREES, TILT_DEGREES)} - set(views):
            views[degrees] = _peaks(weights, image, degrees, PLAIN)
        best = max(views, key=lambda angle: _evidence(views[angle]))
    upright = views.pop(best)
    for rescaling in rescalings:
        upright += _peaks(weights, image, best, rescaling)
    askew = [face for view in views.values() for face in view if face.score >= ASKEW_SCORE]
    has_people = _has_clear_face(upright)
    faces = _fuse_boxes([*upright, *askew], AMONG_PEOPLE_SCORE if has_people else LONE_SCORE)
    return PictureDetections(faces, best if has_people else None)


def find_faces_quickly(weights: Path, picture: ByteArray, degrees: int | None) -> list[Detection]:
    """The faces that one pass finds at this angle, or without one at the best quarter turn."""
    image, angles = Image.fromarray(picture), QUARTER_TURNS if degrees is None else [degrees]
    views = (_peaks(weights, image, angle, PLAIN) for angle in angles)
    return _fuse_boxes(max(views, key=_evidence), LONE_SCORE)


def _has_clear_face(faces: Sequence[Detection]) -> bool:
    return any(face.score >= CLEAR_SCORE for face in faces)


def _evidence(faces: Sequence[Detection]) -> float:
    """The high power lets one clear face outweigh many faint ones."""
    return sum(face.score**4 for face in faces)


def _peaks(weights: Path, image: Image.Image, degrees: int, resize: Rescaling) -> list[Detection]:
    """What the network marks in the image turned anticlockwise, in the image's own pixels."""
    turned = image.rotate(degrees, Image.Resampling.BILINEAR, expand=True)
    size = math.ceil(turned.width * resize.zoom_x), math.ceil(turned.height * resize.zoom_y)
    shown = turned.resize(size, Image.Resampling.BILINEAR)
    batch = as_batch(np.asarray(ImageOps.mirror(shown) if resize.mirror else shown))
    (heat,), log_sizes, offsets, _ = run_network(weights, batch)
    rows, columns = np.nonzero((heat > TRACE_SCORE) & (heat == ndimage.maximum_filter(heat, 3)))
    scores = heat[rows, columns]
    centres = STRIDE * (offsets[::-1, rows, columns].T + np.column_stack([columns, rows]) + 0.5)
    sizes = STRIDE * np.exp(log_sizes[::-1, rows, columns].T)
    sizes *= 1 + 2 * np.outer(1 - scores, DOUBT_MARGINS)

    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    shrink = np.divide(turned.size, size) * (-1 if resize.mirror else 1, 1)
    back = shrink[:, None] * [[cos, sin], [-sin, cos]]
    centres = (centres - np.divide(size, 2)) @ back + np.divide(image.size, 2)
    # A face is taken for an ellipse, whose upright bounds these are.
    sizes = np.sqrt(sizes**2 @ back**2) + 2 * MARGIN_PX
    peaks = np.column_stack([centres, sizes, scores]).tolist()
    return [Detection("face", PixelBox.around(*box), score) for *box, score in peaks]


def _fuse_boxes(peaks: Sequence[Detection], least_score: float) -> list[Detection]:
    """Weighted box fusion: each face gets its peaks' best score and their weighted mean box."""
    faces = []
    rest = sorted(peaks, key=lambda peak: -peak.score)
    while rest and (best := rest[0]).score >= least_score:
        same = [peak for peak in rest if peak.box.overlap(best.box) >= SAME_FACE_OVERLAP]
        rest = [peak for peak in rest if peak not in same]
        mean = np.average([peak.box for peak in same], 0, [peak.score for peak in same])
        box = PixelBox(*mean.tolist())
        if best.score >= min(CLEAR_SCORE, least_score * math.sqrt(box.area) / SMALL_FACE_PX):
            faces.append(Detection("face", box, best.score))
    return faces
