"""Statistics that a minority of wild values cannot move."""

from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Float64Array

SIGMA_PER_MEDIAN_DEVIATION = 1.4826
NEAR_SIGMAS = 4
FEWEST_FOR_USUAL = 5
"""Fewer values than this do not show what is usual."""


@dataclass(frozen=True)
class Line:
    """A straight line, and the scatter of the points about it."""

    slope: float
    intercept: float
    scatter: float


def spread(values: Float64Array) -> float:
    """The standard deviation of the bulk of the values."""
    return SIGMA_PER_MEDIAN_DEVIATION * float(np.median(np.abs(values - np.median(values))))


def fit_line(x: Float64Array, y: Float64Array) -> Line:
    """The Theil-Sen line: its slope is the median over all pairs, so keep the points few."""
    run, rise = x[:, None] - x, y[:, None] - y
    is_pair = run > 0
    slope = float(np.median(rise[is_pair] / run[is_pair])) if is_pair.any() else 0.0
    rest = y - slope * x
    return Line(slope, float(np.median(rest)), spread(rest))


def usual(values: Float64Array) -> tuple[Float64Array, Float64Array]:
    """The median along the first axis, and a standard deviation that a few outliers do not move.

    The median absolute deviation scatters too much in a sample of thirty. So it only picks the
    values within four deviations of the median, and the result is their plain standard deviation.
    """
    centre = np.median(values, axis=0)
    deviations = np.abs(values - centre)
    is_near = deviations <= NEAR_SIGMAS * SIGMA_PER_MEDIAN_DEVIATION * np.median(deviations, axis=0)
    squares, count = (deviations**2 * is_near).sum(axis=0), is_near.sum(axis=0)
    return centre, np.sqrt(squares / (count - 1).clip(min=1))
