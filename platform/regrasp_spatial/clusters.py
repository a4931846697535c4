"""Find the ground plane by RANSAC, and cluster the points above it into objects."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from regrasp.core.arrays import Float64Array
from regrasp_spatial.geometry import as_pose
from regrasp_spatial.views import DepthView

GUESSES, SAMPLE_POINTS = 60, 400
ON_GROUND_M, ON_GROUND_PER_M = 0.005, 0.004
"""How far from the ground a point of it may lie, and how much further for each metre of range."""
LEAST_UPRIGHT = np.cos(np.radians(30))
LEAST_GROUND_SHARE, MOST_BESIDE = 0.1, 0.4
NEIGHBOURS, NEIGHBOUR_SPACINGS, NEIGHBOUR_M = 8, 3.0, 0.015
FEWEST_POINTS = 6
UP = np.array([0.0, 0.0, 1.0])


def ground_of(view: DepthView) -> Float64Array | None:
    """A pose on the largest plane, with z towards the sensor. Where up is known, a level plane."""
    if len(view.points) < FEWEST_POINTS:
        return None
    random = np.random.default_rng(0)
    sample = view.points[random.integers(len(view.points), size=SAMPLE_POINTS)]
    a, b, c = sample[: 3 * GUESSES].reshape(3, GUESSES, 3)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-12)
    slack_m = _slack_m(view, sample)
    is_near = np.abs(sample @ normals.T - np.vecdot(a, normals)) < slack_m[:, None]
    is_near &= np.abs(normals[:, 2]) > LEAST_UPRIGHT if view.sensor.is_placed else normals.any(1)
    level = sample[is_near[:, is_near.sum(axis=0).argmax()]]
    if len(level) < LEAST_GROUND_SHARE * SAMPLE_POINTS:
        return None
    middle = level.mean(axis=0)
    normal = np.linalg.eigh(np.cov(level.T)).eigenvectors[:, 0]
    # A surface stands out from what lies just beside it. A slice through an object does not.
    slacks_off = np.abs((sample - middle) @ normal) / slack_m
    if np.count_nonzero((slacks_off > 1) & (slacks_off < 3)) > MOST_BESIDE * len(level):
        return None
    normal *= np.copysign(1, normal @ (view.origin - middle))
    return as_pose(Rotation.align_vectors(normal, UP)[0].as_matrix(), middle)


def above(view: DepthView, ground: Float64Array | None) -> Float64Array:
    """The points that stand clear of the ground, or all of them if no ground is known."""
    if ground is None:
        return view.points
    heights = (view.points - ground[:3, 3]) @ ground[:3, 2]
    return view.points[heights > _slack_m(view, view.points)]


def clusters_of(view: DepthView, points: Float64Array) -> list[Float64Array]:
    """Points belong together if they are about as near as the sensor's resolution puts them."""
    if len(points) < FEWEST_POINTS:
        return []
    reach = NEIGHBOUR_SPACINGS * view.spacing * np.linalg.norm(points - view.origin, axis=1)
    distances, neighbours = KDTree(points).query(points, min(NEIGHBOURS, len(points)))
    rows, ranks = np.nonzero(distances < reach.clip(min=NEIGHBOUR_M)[:, None])
    firsts = rows.searchsorted(np.arange(len(points) + 1))
    links = csr_array((np.ones(len(rows)), neighbours[rows, ranks], firsts), (len(points),) * 2)
    _, owners = connected_components(links, directed=False)
    large = np.flatnonzero(np.bincount(owners) >= FEWEST_POINTS)
    return [points[owners == owner] for owner in large]


def _slack_m(view: DepthView, points: Float64Array) -> Float64Array:
    return np.asarray(ON_GROUND_M + ON_GROUND_PER_M * np.linalg.norm(points - view.origin, axis=1))
