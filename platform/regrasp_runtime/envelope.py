"""Limits far outside all failure-free work, which catch failures that no label has taught."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from regrasp_runtime.arrays import BoolArray, Float32Array

NO_LIMIT = 1e30
LEAST_LIMIT = 1e-30


@dataclass(frozen=True)
class Envelope:
    """Each field has a limit for each channel."""

    middle: tuple[float, ...]
    reach: tuple[float, ...]
    """How far from `middle` a value may lie."""
    jump: tuple[float, ...]
    """How far a channel may move within a step."""
    still: tuple[float, ...]
    """For how many samples in a row it may keep exactly one value."""
    known_reach: tuple[float, ...]
    """Beyond this a value is unlike the labelled failures too, and gets none of their causes."""

    def excess(
        self, held: Float32Array, jumps: Float32Array, still: Float32Array
    ) -> tuple[Float32Array, BoolArray]:
        """Steps x channels, above 1 where a limit is broken; and the steps of no known cause."""
        middle, reach, jump, longest, known_reach = self._limits
        distance = np.fmax(held[2] - middle, middle - held[1])
        excess = np.fmax(np.fmax(distance / reach, jumps / jump), still / longest)
        return excess, np.asarray((distance > known_reach).any(-1))

    @cached_property
    def _limits(self) -> Float32Array:
        limits = self.reach, self.jump, self.still, self.known_reach
        return np.array([self.middle, *np.clip(limits, LEAST_LIMIT, NO_LIMIT)], np.float32)


def jumps_of(held: Float32Array, previous: Float32Array) -> Float32Array:
    """The range that each step covers, from the last value of the step before it on."""
    return np.asarray(np.fmax(held[2], previous) - np.fmin(held[1], previous))


def still_counts(jumps: Float32Array, has_news: BoolArray) -> Float32Array:
    """Steps x channels: how many steps have brought a sample since the value last changed."""
    arrivals = np.cumsum(has_news, axis=0)
    at_last_change = np.maximum.accumulate(np.where(jumps == 0, 0, arrivals), axis=0)
    return np.asarray(arrivals - at_last_change, np.float32)


def raised(score: Float32Array, excess: Float32Array, threshold: float) -> Float32Array:
    """The score, or where a limit is broken one above the threshold."""
    beyond = 1 - (1 - threshold) / np.maximum(excess, 1)
    return np.where(excess > 1, np.maximum(score, beyond), score)
