"""Whether the rows of an array could be pictures, in whatever type and order of axes."""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from regrasp.core.arrays import Float64Array

FEWEST_PIXELS = 400
"""20 x 20, the smallest face that the detectors are held to."""
MOST_TAXELS = 32 * 32
ASPECTS = ((1, 1), (4, 3), (16, 9))
PLANES = (1, 3, 4)
SHORTEST_LINE = 12
BYTE_LEVELS = 256
FEWEST_LEVELS = 32
OUTLIER_PERCENT = 1
REST_BAND = 0.05
"""Values within this share of the range from their median are background."""
NEIGHBOUR_CONTRAST = 0.6
"""In a picture, neighbours differ by less than this share of what others in a line do."""
SMOOTH_COMPONENTS = 4
LEAST_DETAIL = 0.001
"""The share of a picture's variance that is neither a few smooth blobs nor noise."""
UNTOUCHED_SHARE = 0.25
"""At least this share of a tactile pad stays at its resting level, within its noise."""
BYTES_SPREAD = BYTE_LEVELS / 3
"""A file's bytes and a scene's colours spread wider than this, and a sensor's noise does not."""
TELLING_SHARE = 0.2
COLOUR_CORRELATION = 0.6


def could_be_pictures(rows: Sequence[Float64Array], is_scan: bool = False) -> bool:
    """Judge sample rows by their size and range, and else by what a fifth of them show.

    `is_scan` says that the type of message is a laser scan, whose echoes are often bytes.
    """
    rows = [row for row in rows if np.isfinite(row).sum() >= FEWEST_PIXELS]
    if not rows:
        return False
    if not is_scan and all(_has_size_of_picture(len(row)) and _is_in_range(row) for row in rows):
        return True
    rest = min(rows, key=np.nanmean)
    telling = sum(_could_be_picture(row, is_scan) and not _is_touch(row, rest) for row in rows)
    return telling >= TELLING_SHARE * len(rows)


def could_be_colours(points: Float64Array) -> bool:
    """Whether what was taken for x, y and z along the last axis could be red, green and blue.

    The colours of a scene rise and fall together, and the coordinates of its surfaces do not.
    """
    triples = points.reshape(-1, points.shape[-1])[:, :3]
    triples = triples[np.isfinite(triples).all(axis=1)]
    if len(triples) < FEWEST_LEVELS or not np.ptp(triples, axis=0).all():
        return False
    if are_bytes(triples) or np.corrcoef(triples.T).min() > COLOUR_CORRELATION:
        return True
    return _is_in_range(triples) and (points.ndim > 2 or _could_be_picture(triples[:, 1]))


def are_bytes(values: Float64Array) -> bool:
    """Whether all are whole numbers that fit in 8 bits, with or without a sign."""
    low, high = values.min(), values.max()
    fits = (low >= 0 and high < BYTE_LEVELS) or -BYTE_LEVELS / 2 <= low <= high < BYTE_LEVELS / 2
    return bool(fits and (values == np.rint(values)).all())


def _has_size_of_picture(count: int) -> bool:
    """Whether so many values fill a picture of usual proportions, and exceed a tactile grid."""
    units = (planes * wide * high for planes in PLANES for wide, high in ASPECTS)
    return count > MOST_TAXELS and any(isqrt(count // unit) ** 2 * unit == count for unit in units)


def _is_in_range(row: Float64Array) -> bool:
    values = row[np.isfinite(row)]
    return bool(values.min() >= 0 and (values.max() <= 1 or are_bytes(values)))


def _could_be_picture(row: Float64Array, is_scan: bool = False) -> bool:
    """Whether a row is largely foreground, and either reshapes into detailed lines or is bytes.

    A tactile grid is mostly at rest or smooth. A scan and an embedding have no line length.
    """
    values = row[np.isfinite(row)]
    low, median, high = np.percentile(values, [OUTLIER_PERCENT, 50, 100 - OUTLIER_PERCENT])
    if high == low:
        return False
    levels = (np.where(np.isfinite(row), row, median).clip(low, high) - median) / (high - low)
    if np.count_nonzero(np.abs(levels) > REST_BAND) < min(len(row) / 2, FEWEST_PIXELS):
        return False
    if width := _line_length(levels):
        lines = levels[: len(levels) // width * width].reshape(-1, width)
        return _detail(lines) >= LEAST_DETAIL
    return not is_scan and are_bytes(values) and bool(high - low > BYTES_SPREAD)


def _is_touch(row: Float64Array, rest: Float64Array) -> bool:
    """Whether a small grid only rises from a resting row that shows nothing, and only in part.

    The edge of a tool has as much detail as a small face, but light changes all of a picture.
    """
    if not len(row) == len(rest) <= MOST_TAXELS:
        return False
    rise = row - rest
    low, high = np.nanpercentile(rise, [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT])
    noise = max(-low, 0)
    is_in_part = np.mean(rise <= noise + high * OUTLIER_PERCENT / 100) >= UNTOUCHED_SHARE
    return bool(is_in_part and noise < high / 3 and not _could_be_picture(rest))


def _line_length(levels: Float64Array) -> int | None:
    """The lag at which the values resemble themselves again, as a line does the line below."""
    count = len(levels)
    lags = np.arange(1, count // SHORTEST_LINE + 1)
    if len(lags) < SHORTEST_LINE:
        return None
    products = np.fft.irfft(np.abs(np.fft.rfft(levels, 2 * count)) ** 2)[lags]
    energy = np.cumsum(levels**2)
    differences = energy[count - 1 - lags] + energy[-1] - energy[lags - 1] - 2 * products
    differences /= count - lags
    contrast = differences / np.maximum.accumulate(differences)
    best = int(contrast[SHORTEST_LINE - 1 :].argmin()) + SHORTEST_LINE - 1
    beside = differences[: max(PLANES)].min() / differences[:best].max()
    return int(lags[best]) if max(contrast[best], beside) < NEIGHBOUR_CONTRAST else None


def _detail(lines: Float64Array) -> float:
    """What is left of the variance without the largest components, and is shared between lines."""
    left, weights, right = np.linalg.svd(lines, full_matrices=False)
    weights[:SMOOTH_COMPONENTS] = 0
    rest = left * weights @ right
    return float((rest[1:] * rest[:-1]).mean() / lines.var())
