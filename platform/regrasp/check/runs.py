"""Group flagged samples into bursts and spans into overlaps, and tell noise from motion."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from regrasp.core.arrays import ROUNDING, BoolArray, Float64Array, Int64Array

Item = TypeVar("Item")

FEWEST_STEPS_FOR_NOISE = 6
NOISY_REVERSAL_SHARE = 0.4
"""In white noise 73% of the second differences change sign, and in smooth motion almost none."""


def bursts_of(flags: BoolArray, time_ns: Int64Array, within_ns: int) -> list[tuple[int, int, int]]:
    """First index, last index and count of the flagged samples that follow each other closely."""
    flagged = np.flatnonzero(flags)
    if not len(flagged):
        return []
    apart = (np.diff(time_ns[flagged]) > within_ns) & (np.diff(flagged) > 1)
    bursts = np.split(flagged, np.flatnonzero(apart) + 1)
    return [(int(burst[0]), int(burst[-1]), len(burst)) for burst in bursts]


def overlapping(items: Iterable[Item], span: Callable[[Item], tuple[int, int]]) -> list[list[Item]]:
    """The items in order of their start, in groups whose spans are chained by overlaps."""
    groups: list[list[Item]] = []
    reach = 0
    for item in sorted(items, key=span):
        start, end = span(item)
        if not groups or start > reach:
            groups.append([])
            reach = end
        groups[-1].append(item)
        reach = max(reach, end)
    return groups


def reversal_share(steps: Float64Array) -> float:
    """The share of steps that go the other way than the step before."""
    signs = np.sign(steps[steps != 0])
    if len(signs) < FEWEST_STEPS_FOR_NOISE:
        return 0.0
    return float(np.count_nonzero(signs[1:] != signs[:-1]) / (len(signs) - 1))


def is_noisy(values: Float64Array) -> bool:
    """Whether values jitter as a real sensor's do, whatever smooth motion lies beneath."""
    steps = np.diff(values)
    steps = steps[steps != 0]
    bends = np.diff(steps)
    beyond_rounding = np.abs(bends) > ROUNDING * np.abs(values[:1])
    mostly_bends = 2 * np.count_nonzero(beyond_rounding) > len(bends)
    return bool(mostly_bends) and reversal_share(bends) >= NOISY_REVERSAL_SHARE
