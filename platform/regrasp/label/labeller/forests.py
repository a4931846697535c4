"""The random forests that the labeller uses, and the calibration of their votes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from regrasp.core.arrays import Float32Array, Float64Array

TREES = 60
SPAN_LEAF, MOST_FEATURES_TRIED = 20, 64
FOLDS = 4
EPSILON = 0.01
PRIOR_CASES = ((0.05, False), (0.8, True))


def fit_forest(rows: Float32Array, answers: Any, leaf: int = 2) -> ExtraTreesClassifier:
    forest = ExtraTreesClassifier(TREES, min_samples_leaf=leaf, random_state=0)
    return _fit(forest, rows, answers)


def fit_span_forest(rows: Float32Array, answers: Any) -> ExtraTreesClassifier:
    """Leaves are large, as neighbouring steps are alike. Classes are balanced for brief spans."""
    tried = min(MOST_FEATURES_TRIED, max(1, rows.shape[1] // 3))
    settings = {"min_samples_leaf": SPAN_LEAF, "max_features": tried, "class_weight": "balanced"}
    return _fit(ExtraTreesClassifier(TREES, random_state=0, **settings), rows, answers)


def _fit(forest: ExtraTreesClassifier, rows: Float32Array, answers: Any) -> ExtraTreesClassifier:
    """Trees grow on every core. They vote on one, so that the votes add up in the same order."""
    return forest.set_params(n_jobs=-1).fit(np.asfortranarray(rows), answers).set_params(n_jobs=1)


def chance_of(forest: ExtraTreesClassifier, rows: Float32Array) -> Float64Array:
    """The probability of the class True."""
    return np.asarray(forest.predict_proba(rows) @ forest.classes_.astype(float))


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: a forest's vote becomes the chance of being right."""

    slope: float
    intercept: float

    @classmethod
    def of(cls, cases: Sequence[tuple[float, bool]]) -> "Calibration":
        """Fit on votes out of fold, each with whether it was right. A prior tempers few cases."""
        votes, were_right = zip(*cases, *PRIOR_CASES, strict=True)
        fitted = LogisticRegression(C=10).fit(_logit(np.array(votes))[:, None], were_right)
        return cls(max(float(fitted.coef_[0, 0]), EPSILON), float(fitted.intercept_[0]))

    def __call__(self, vote: float) -> float:
        return float(1 / (1 + np.exp(-self.slope * _logit(np.array(vote)) - self.intercept)))


def _logit(votes: Float64Array) -> Float64Array:
    return np.asarray(np.log((votes + EPSILON) / (1 - votes + EPSILON)))
