"""The labeller's features of each step: statistics of windows before it and after it."""

from dataclasses import dataclass

import numpy as np

from regrasp.align.channels import held_values
from regrasp.core.arrays import Float32Array, Float64Array, Int64Array
from regrasp.core.records import Signals
from regrasp.core.units import NS_PER_S
from regrasp_runtime.inputs import InputMap

FASTEST_HZ = 25
SPANS_S = (0.08, 0.3, 1.2, 4.0, 12.0)
MOST_VALUES = 30_000_000
FEATURES_PER_CHANNEL = 5 * len(SPANS_S) + 8
REST_STEPS = 10


@dataclass(frozen=True)
class StepFeatures:
    """Some of an episode's steps, with a row of features for each."""

    time_ns: Int64Array
    rows: Float32Array

    @property
    def step_s(self) -> float:
        return float(np.median(np.diff(self.time_ns))) / NS_PER_S


def features_of(signals: Signals, inputs: InputMap) -> StepFeatures:
    """Levels count from the episode's start, so that a sensor's bias drops out.

    A very long episode is subsampled, and never gets more than `MOST_VALUES` features.
    """
    last, low, high = inputs.apply(held_values(signals, inputs))
    time_ns, (steps, channels) = signals.time_ns, last.shape
    rate_hz = NS_PER_S / np.median(np.diff(time_ns))
    excess = steps * channels * FEATURES_PER_CHANNEL / MOST_VALUES
    at = np.arange(0, steps, max(int(rate_hz / FASTEST_HZ + 0.01), int(excess) + 1))
    first = np.isfinite(last).argmax(axis=0)
    resting = last[np.minimum(first + np.arange(REST_STEPS)[:, None], steps - 1), range(channels)]
    level = np.nan_to_num(last - np.median(resting, axis=0)).astype(np.float64)
    variation = np.abs(np.diff(level, axis=0, prepend=0)) + np.nan_to_num(high - low)

    features: list[np.ndarray] = [level[at], np.nan_to_num(last[at])]
    features += [np.cumsum(level, axis=0)[at] / rate_hz, np.cumsum(variation, axis=0)[at]]
    for extreme in np.maximum, np.minimum:
        features += [extreme.accumulate(level)[at], extreme.accumulate(level[::-1])[::-1][at]]
    for span_s in SPANS_S:
        span = max(round(span_s * rate_hz), 1)
        before, after = _means_around(level, at, span)
        features += [before, after, after - before, *_means_around(variation, at, span)]
    since_and_until = np.column_stack([time_ns[at] - time_ns[0], time_ns[-1] - time_ns[at]])
    return StepFeatures(time_ns[at], np.hstack([*features, since_and_until], dtype=np.float32))


def _means_around(values: Float64Array, at: Int64Array, span: int) -> list[Float64Array]:
    """Over the steps up to each of `at`, and over those from it on."""
    sums = np.insert(np.cumsum(values, axis=0), 0, 0, axis=0)
    bounds = (np.maximum(at + 1 - span, 0), at + 1), (at, np.minimum(at + span + 1, len(values)))
    return [(sums[stop] - sums[start]) / (stop - start)[:, None] for start, stop in bounds]
