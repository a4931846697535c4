"""Align two motions by dynamic time warping."""

import numpy as np
from scipy.spatial.distance import cdist

from regrasp.core.arrays import Float64Array

WARP_PENALTY = 0.5
"""What a step off the diagonal costs, against the median distance of the best-matched steps."""


def warp(reference: Float64Array, other: Float64Array) -> tuple[Float64Array, float]:
    """For each step of the reference the other's mean step, and the mean distance between them."""
    distances = cdist(reference, other)
    penalty = WARP_PENALTY * np.median(distances.min(axis=1)) + 1e-9
    totals = np.empty_like(distances)
    totals[0] = np.cumsum(distances[0] + penalty)
    for row in range(1, len(totals)):
        above = totals[row - 1]
        entering = np.minimum(above + penalty, np.append(np.inf, above[:-1])) + distances[row]
        # Going along a row is a running minimum, once the row's own costs are taken out.
        along = np.cumsum(distances[row] + penalty)
        totals[row] = along + np.minimum.accumulate(entering - along)
    path = [(len(reference) - 1, len(other) - 1)]
    while all(path[-1]):
        i, j = path[-1]
        ways = totals[i - 1, j - 1], totals[i - 1, j] + penalty, totals[i, j - 1] + penalty
        path.append(((i - 1, j - 1), (i - 1, j), (i, j - 1))[ways.index(min(ways))])
    path += [(i, 0) for i in range(path[-1][0])] + [(0, j) for j in range(path[-1][1])]
    rows, columns = np.array(path).T
    return np.bincount(rows, columns) / np.bincount(rows), float(distances[rows, columns].mean())
