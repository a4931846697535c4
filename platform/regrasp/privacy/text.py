"""Finds lines of text, and so documents and number plates, with PP-OCR's detector.

The network marks the core of each line, in any direction and script. Nothing is read.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from regrasp.arrays import ByteArray, Float32Array, Int64Array
from regrasp.privacy.boxes import Box, Sighting
from regrasp.privacy.networks import run_network
from regrasp.privacy.pictures import as_batch

FAINT_SCORE = 0.03
CLEAR_SCORE = 0.5
"""Cores are cut at both scores: the lines of a page run together at the faint one."""
FAINT_LEAST_PIXELS = 80
CLEAR_LEAST_PIXELS = 12
MARGIN_THICKNESSES = 0.65
MARGIN_PX = 3
PIECE_THICKNESSES = 6
SLANT_WASTE = 1.6
"""A core whose box is this many times its own area is covered piece by piece."""
LEAST_LENGTHS = ((0.12, 4.0), (0.05, 1.5))
"""For cores thicker than a share of the frame, the least ratio of length to thickness.

The network takes a lone object, such as the part in a gripper, for one huge letter.
"""


def find_text(weights: Path, picture: ByteArray, frame_side: float) -> list[Sighting]:
    """All lines, each with a margin. The picture is cut from a frame with this shorter side."""
    [(scores,)] = run_network(weights, as_batch(picture[..., ::-1]) / 127.5 - 1)
    scores = scores[: picture.shape[0], : picture.shape[1]]
    faint = list(_lines(scores, FAINT_SCORE, FAINT_LEAST_PIXELS, frame_side))
    clear = _lines(scores, CLEAR_SCORE, CLEAR_LEAST_PIXELS, frame_side)
    return faint + [
        line for line in clear if not any(each.box.holds(*line.box.centre) for each in faint)
    ]


def _lines(
    scores: Float32Array, least_score: float, least_pixels: int, frame_side: float
) -> Iterator[Sighting]:
    cores, _ = ndimage.label(scores > least_score)
    for number, (rows, columns) in enumerate(ndimage.find_objects(cores), start=1):
        points = np.argwhere(cores[rows, columns] == number) + np.array([rows.start, columns.start])
        if len(points) < least_pixels:
            continue
        # A rectangle's side is the square root of 12 times its variance.
        across, along = np.sqrt(12 * np.linalg.eigvalsh(np.cov(points.T)) + 1).tolist()
        if any(
            across > share * frame_side and along < ratio * across for share, ratio in LEAST_LENGTHS
        ):
            continue
        thickness = len(points) / along
        score = float(scores[tuple(points.T)].max())
        for piece in _pieces(points, math.ceil(along / (PIECE_THICKNESSES * thickness))):
            margin = MARGIN_THICKNESSES * thickness + MARGIN_PX
            yield Sighting("text", piece.grown(pixels=margin), score)


def _pieces(points: Int64Array, count: int) -> list[Box]:
    whole = _bounds(points)
    if whole.area < SLANT_WASTE * len(points):
        return [whole]
    in_order = points[points[:, int(whole.width > whole.height)].argsort(kind="stable")]
    return [_bounds(part) for part in np.array_split(in_order, min(count, len(points)))]


def _bounds(points: Int64Array) -> Box:
    (top, left), (bottom, right) = points.min(axis=0).tolist(), (points.max(axis=0) + 1).tolist()
    return Box(left, top, right, bottom)
