"""Finds lines of text, and so documents and number plates, with PP-OCR's detector.

The network marks the core of each line, in any direction and script. Nothing is read.
"""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from regrasp.core.arrays import ByteArray, Float32Array, Int64Array
from regrasp.deidentify.networks import run_network
from regrasp.deidentify.pictures import Detection, PixelBox, as_batch


class CoreThreshold(NamedTuple):
    """One way to cut the network's scores into cores."""

    least_score: float
    least_pixels: int
    most_thickness: float
    """As a share of the frame's shorter side."""
    margin: float
    """In thicknesses of the core, which is thinner at a higher score."""


# A low threshold finds dim and blurred text, but runs a page's lines together into one thick blot.
THRESHOLDS = (
    CoreThreshold(0.015, 80, 0.04, 0.3),
    CoreThreshold(0.1, 30, 0.04, 0.55),
    CoreThreshold(0.5, 12, 1, 0.5),
)
MARGIN_SHARE = 0.005
"""Of the frame's longer side, added to the margin of each threshold."""
LEAST_MARGIN_PX = 2
COVERED_SHARE = 0.9
PIECE_THICKNESSES = 6
SLANT_WASTE = 1.6
"""A core whose box is this many times its own area is covered piece by piece."""
HUGE_THICKNESS = 0.12
HUGE_LEAST_LENGTH = 4
"""The network takes a lone object, such as the part in a gripper, for one huge letter. So a core
that is thicker than a share of the frame counts only if it is several times as long."""


def find_text(weights: Path, picture: ByteArray, frame: PixelBox) -> list[Detection]:
    """All lines, each with a margin. The picture is this frame, or a part of it."""
    [(scores,)] = run_network(weights, as_batch(picture[..., ::-1]) / 127.5 - 1)
    scores = scores[: picture.shape[0], : picture.shape[1]]
    covered = np.zeros(scores.shape, dtype=bool)
    lines = []
    for threshold in THRESHOLDS:
        for line in _lines(scores, threshold, frame):
            if covered[line.box.slices].mean() < COVERED_SHARE:
                covered[line.box.slices] = True
                lines.append(line)
    return lines


def _lines(scores: Float32Array, threshold: CoreThreshold, frame: PixelBox) -> Iterator[Detection]:
    frame_side = min(frame.width, frame.height)
    margin_px = max(LEAST_MARGIN_PX, MARGIN_SHARE * max(frame.width, frame.height))
    cores, _ = ndimage.label(scores > threshold.least_score)
    for number, (rows, columns) in enumerate(ndimage.find_objects(cores), start=1):
        points = np.argwhere(cores[rows, columns] == number) + np.array([rows.start, columns.start])
        if len(points) < threshold.least_pixels:
            continue
        # A rectangle's side is the square root of 12 times its variance.
        across, along = np.sqrt(12 * np.linalg.eigvalsh(np.cov(points.T)) + 1).tolist()
        is_object = across > HUGE_THICKNESS * frame_side and along < HUGE_LEAST_LENGTH * across
        if is_object or across > threshold.most_thickness * frame_side:
            continue
        thickness = len(points) / along
        growth_px = threshold.margin * thickness + margin_px
        score = float(scores[tuple(points.T)].max())
        for piece in _pieces(points, math.ceil(along / (PIECE_THICKNESSES * thickness))):
            yield Detection("text", piece.grown(pixels=growth_px), score)


def _pieces(points: Int64Array, count: int) -> list[PixelBox]:
    whole = _bounds(points)
    if whole.area < SLANT_WASTE * len(points):
        return [whole]
    in_order = points[points[:, int(whole.width > whole.height)].argsort(kind="stable")]
    return [_bounds(part) for part in np.array_split(in_order, min(count, len(points)))]


def _bounds(points: Int64Array) -> PixelBox:
    (top, left), (bottom, right) = points.min(axis=0).tolist(), (points.max(axis=0) + 1).tolist()
    return PixelBox(left, top, right, bottom)
