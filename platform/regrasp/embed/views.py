"""What a camera usually shows, and how later episodes differ from that.

An episode's view is the mean of its frames' regions, less the mean over the regions. What is left
says what is where. A new object changes every region a little, and that part is gone.
"""

from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Float32Array, Float64Array
from regrasp.storage.embeddings import Embeddings
from regrasp_runtime.image_figures import SIDE

OTHER_SCENE, MOVED = "shows another scene", "has moved"
SHRINKAGE = 0.5
"""How much of the mean variance is added to each direction's before whitening."""
TINY = 1e-12
LEAST_MOTION = 0.025
"""Regions are coarse, so a camera that moved by a tenth of the picture gives about 0.035."""
TIMES_USUAL_MOTION = 2
OTHER_SCENE_SIMILARITY, RARE_QUANTILE = 0.5, 0.1

_PLACES = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
FIRSTS = np.concatenate([_PLACES[:, :-1].ravel(), _PLACES[:-1].ravel()])
SECONDS = np.concatenate([_PLACES[:, 1:].ravel(), _PLACES[1:].ravel()])
"""The pairs of neighbouring regions: those side by side, then those one above the other."""


def view_of(embeddings: Embeddings) -> Float32Array:
    """Of one episode, as regions x depth."""
    regions = embeddings.regions.mean(axis=0).reshape(SIDE * SIDE, -1)
    return np.asarray(regions - regions.mean(axis=0), np.float32)


@dataclass(frozen=True)
class ViewChange:
    """How some episodes differ from a camera's usual view."""

    similarity: float
    """The cosine between the views, from -1 to 1."""
    motion: float
    """The apparent shift, zoom and turn, as a share of the picture. It understates the true one."""
    what: str | None
    """`OTHER_SCENE` or `MOVED`, or None if the episodes are as usual."""


class UsualView:
    """The median of some episodes' views, and how far those stray from it."""

    def __init__(self, views: Float32Array) -> None:
        """`views` are at least two, as episodes x regions x depth."""
        own = views.astype(np.float64)
        self._centre = np.median(own, axis=0)
        self._whitening = _whitening(own)
        # Each is measured against the others, as a new episode would be.
        others = (own.sum(axis=0) - own) / (len(own) - 1)
        rare = np.quantile(_cosines(own, others), RARE_QUANTILE)
        self._least_similarity = min(OTHER_SCENE_SIMILARITY, float(rare))
        motions = [self._motion(*pair) for pair in zip(others, own, strict=True)]
        self._most_motion = max(LEAST_MOTION, TIMES_USUAL_MOTION * float(np.median(motions)))

    def compare(self, views: Float32Array) -> ViewChange:
        """With the median of some other episodes, so that one odd episode changes nothing."""
        similarity = float(np.median(_cosines(views.astype(np.float64), self._centre[None])))
        motion = self._motion(self._centre, np.median(views, axis=0))
        if similarity < self._least_similarity:
            return ViewChange(similarity, motion, OTHER_SCENE)
        return ViewChange(similarity, motion, MOVED if motion > self._most_motion else None)

    def _motion(self, before: Float64Array, after: Float64Array) -> float:
        """Lucas-Kanade on the regions: when a camera moves, each comes to resemble a neighbour.

        Each pair of neighbours gives the flow from one to the other. A shift, a zoom and a turn are
        fitted to those, with little weight on the pairs that changed most, where objects are.
        """
        before, after = (_unit(view @ self._whitening) for view in (before, after))
        mean, change = (before + after) / 2, after - before
        gradient = mean[SECONDS] - mean[FIRSTS]
        contrast = np.vecdot(gradient, gradient) + TINY
        flow = -np.vecdot(change[FIRSTS] + change[SECONDS], gradient) / (2 * SIDE * contrast)
        changed = np.vecdot(change, change)
        weights = np.sqrt(contrast / (changed[FIRSTS] + changed[SECONDS] + TINY))
        basis = _flows_of_motions()
        motions = np.linalg.lstsq(basis * weights[:, None], flow * weights)[0]
        # Half of the pairs see the flow across, and half the flow down.
        return float(np.sqrt(2 * np.mean((basis @ motions) ** 2)))


def _flows_of_motions() -> Float64Array:
    """Pairs x motions: the flow along each pair of a shift across and down, a zoom and a turn."""
    firsts, seconds = np.array(np.divmod(FIRSTS, SIDE)), np.array(np.divmod(SECONDS, SIDE))
    down, across = seconds - firsts
    y, x = (firsts + seconds + 1) / (2 * SIDE) - 0.5
    return np.column_stack([across, down, across * x + down * y, down * x - across * y])


def _whitening(views: Float64Array) -> Float64Array:
    """Shrinks the directions in which regions vary from episode to episode, as with objects."""
    deviations = (views - views.mean(axis=0)).reshape(-1, views.shape[-1])
    covariance = deviations.T @ deviations / len(deviations)
    covariance += np.eye(len(covariance)) * (SHRINKAGE * covariance.diagonal().mean() + TINY)
    return np.asarray(np.linalg.cholesky(np.linalg.inv(covariance)), np.float64)


def _unit(rows: Float64Array) -> Float64Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + TINY))


def _cosines(views: Float64Array, others: Float64Array) -> Float64Array:
    flat = (_unit(side.reshape(len(side), -1)) for side in (views, others))
    return np.asarray(np.vecdot(*flat))
