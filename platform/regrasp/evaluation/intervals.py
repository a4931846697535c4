"""Estimates with 95% intervals that stay honest for few cases, and at 0% and 100%.

Each is a score interval: the values from which the estimate lies within 1.96 of their own standard
errors. All treat cases as independent, so they leave out how much one day differs from the next.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from regrasp.core.units import NS_PER_HOUR
from regrasp.evaluation.record import Estimate

Z = 1.959964
AUROC_CANDIDATES = np.linspace(0, 1, 2001)
AUROC_DECIMALS = 12
"""Gates compare AUROCs exactly, so the rounding errors of summing trapezoids are dropped."""


def share(cases: Sequence[bool]) -> Estimate | None:
    """The share of true cases, with Wilson's interval."""
    return _wilson(sum(map(bool, cases)), len(cases)) if cases else None


@cache
def _wilson(hits: int, count: int) -> Estimate:
    """Remembered, since SciPy runs a whole test for it, and small groups repeat the same counts."""
    interval = binomtest(hits, count).proportion_ci(method="wilson")
    return _estimate(hits / count, interval.low, interval.high, count)


def per_hour(events: int, duration_ns: int) -> Estimate | None:
    """A Poisson rate."""
    if duration_ns <= 0:
        return None
    hours = duration_ns / NS_PER_HOUR
    centre, reach = events + Z**2 / 2, Z * math.sqrt(events + Z**2 / 4)
    return _estimate(events / hours, (centre - reach) / hours, (centre + reach) / hours, events)


def median(values: Sequence[float]) -> Estimate | None:
    """The median, between the order statistics that the sign test allows."""
    if not values:
        return None
    ordered, count = sorted(values), len(values)
    spared = max(math.floor((count - 1 - Z * math.sqrt(count)) / 2), 0)
    return _estimate(float(np.median(ordered)), ordered[spared], ordered[-1 - spared], count)


def auroc(folds: Sequence[tuple[Sequence[float], ...]]) -> Estimate | None:
    """The mean AUROC of the folds that have scores of both failed and clean executions."""
    areas, sizes = [], []
    for failed, clean in filter(all, folds):
        is_failed = np.repeat([True, False], [len(failed), len(clean)])
        areas.append(round(float(roc_auc_score(is_failed, [*failed, *clean])), AUROC_DECIMALS))
        sizes.append((len(failed), len(clean)))
    return mean_area(areas, sizes)


def mean_area(areas: Sequence[float], sizes: Sequence[tuple[int, int]]) -> Estimate | None:
    """The mean of some AUROCs, each with its numbers of failed and of clean cases.

    The variance is Hanley and McNeil's, for m failed and n clean executions:
    A(1-A) [1 + (m-1)(1-A)/(2-A) + (n-1)A/(1+A)] / mn, with m and n averaged in the bracket as
    Newcombe proposes.
    """
    if not areas:
        return None
    value = float(np.mean(areas))
    a = AUROC_CANDIDATES
    variance = np.zeros_like(a)
    for m, n in sizes:
        bracket = 1 + ((m + n) / 2 - 1) * ((1 - a) / (2 - a) + a / (1 + a))
        variance += a * (1 - a) * bracket / (m * n) / len(sizes) ** 2
    allowed = a[(a - value) ** 2 <= Z**2 * variance]
    count = sum(map(sum, sizes))
    return _estimate(value, allowed.min(initial=value), allowed.max(initial=value), count)


def _estimate(value: float, low: float, high: float, cases: int) -> Estimate:
    return Estimate(value=value, low=min(low, value), high=max(high, value), cases=cases)
