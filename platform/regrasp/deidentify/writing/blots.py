"""Parts a blot into its rows. The detector takes a small or blurred card for one large letter."""

import math
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from regrasp.deidentify.writing.lines import TextLine

MOST_SIDE_PX, MOST_EDGE_POINTS = 128, 1000
ANGLES_RAD = np.radians(np.arange(-90, 90, 3))
EDGE_SHARE = 0.3
"""Of the strongest edges. What is weaker is noise."""
ROW_SHARE = 0.4
"""Of the busiest row of pixels. What is quieter lies between two lines."""
LEAST_ROW_PX = 3
LEAST_ASPECT = 1.8
LEAST_INK_SHARE, LEAST_STROKES, STROKES_PER_HEIGHT = 0.6, 5, 0.7
"""Strokes stand close together all along a line."""
ROW_MARGIN = 0.2


def rows_of(image: Image.Image, blot: TextLine) -> list[TextLine]:
    """The parallel lines within it, if there are several."""
    zoom = min(1, MOST_SIDE_PX / max(blot.length, blot.height))
    turned = _along_rows(image, blot, zoom)
    levels = _levels(image, turned, zoom)
    # Strokes cross a line, and the edges of a card run along it.
    strokes = np.abs(np.diff(levels, axis=1))
    strokes = strokes > EDGE_SHARE * np.percentile(strokes, 98)
    counts = strokes.sum(axis=1) - np.percentile(strokes.sum(axis=1), 15)
    rows = []
    for (band,) in ndimage.find_objects(ndimage.label(counts > ROW_SHARE * counts.max())[0]):
        inked = np.flatnonzero(strokes[band].any(axis=0))
        height, length = band.stop - band.start, int(np.ptp(inked)) + 1
        is_line = height >= LEAST_ROW_PX and length >= LEAST_ASPECT * height
        middle = strokes[band.start + height // 2].astype(int)
        crossings = np.count_nonzero(np.diff(middle) > 0)
        has_strokes = crossings >= max(LEAST_STROKES, STROKES_PER_HEIGHT * length / height)
        if is_line and has_strokes and len(inked) >= LEAST_INK_SHARE * length:
            along = (inked[0] + 1 + length / 2) / zoom - turned.length / 2
            x, y = turned.point_at(along, (band.start + height / 2) / zoom - turned.height / 2)
            row = replace(turned, x=x, y=y, length=length / zoom, height=height / zoom)
            rows.append(row.grown(ROW_MARGIN, ROW_MARGIN))
    return rows if len(rows) > 1 else []


def _along_rows(image: Image.Image, blot: TextLine, zoom: float) -> TextLine:
    """The blot, turned the way in which its edges fall into the most distinct bands."""
    edges = np.hypot(*np.gradient(_levels(image, blot, zoom)))
    ys, xs = np.nonzero(edges >= EDGE_SHARE * np.percentile(edges, 98))
    # Every so many in reading order, as the search costs by the point.
    ys, xs = (axis[:: 1 + len(ys) // MOST_EDGE_POINTS] for axis in (ys, xs))
    across = np.outer(np.cos(ANGLES_RAD), ys) - np.outer(np.sin(ANGLES_RAD), xs)
    bins = np.rint(across - across.min()).astype(int)
    width = int(bins.max()) + 1
    bins += width * np.arange(len(ANGLES_RAD))[:, None]
    profiles = np.bincount(bins.ravel(), minlength=width * len(ANGLES_RAD)).reshape(-1, width)
    steps = np.diff(ndimage.uniform_filter1d(profiles.astype(float), LEAST_ROW_PX))
    turn_rad = float(ANGLES_RAD[(steps**2).sum(axis=1).argmax()])
    turned = replace(blot, angle_rad=math.remainder(blot.angle_rad + turn_rad, math.pi))
    is_crosswise = abs(turn_rad) > math.pi / 4
    return replace(turned, length=blot.height, height=blot.length) if is_crosswise else turned


def _levels(image: Image.Image, area: TextLine, zoom: float) -> np.ndarray:
    width, height = (max(2, round(zoom * side)) for side in (area.length, area.height))
    return np.asarray(area.straightened(image, width, height).mean(axis=2))
