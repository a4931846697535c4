"""Two streams cut into short windows on one grid, and how well one explains the other in each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from regrasp.align.traces import Relation, Trace
from regrasp.arrays import Float64Array

LEAST_STEP_S = 0.008
STEPS_PER_PERIOD = 2
BLUR_STEPS = 1.5
BLUR_REACH = 6
LEAST_WINDOW_S = 1.0
LEAST_WINDOW_STEPS = 40
LEAST_COVERAGE = 0.6
MOST_WINDOWS = 160
MOST_COMPONENTS = 8
TREND_TERMS = 2
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Windows:
    """Windows of `length` steps, which overlap by half. Lags reach `reach` steps either way."""

    centres_s: Float64Array
    step_s: float
    length: int
    reach: int
    period_s: float


def plan_windows(relations: Sequence[Relation], most_s: float, scale: int) -> Windows:
    """Windows that both streams cover. Of a long log, the liveliest of each stretch."""
    reference, target = relations[0].reference[0], relations[0].target[0]
    period_s = max(reference.period_s, target.period_s)
    step_s = max(LEAST_STEP_S, period_s / STEPS_PER_PERIOD)
    length = scale * max(LEAST_WINDOW_STEPS, round(LEAST_WINDOW_S / step_s))
    hop_s = length * step_s / 2
    hops, hop_of_row = np.unique(np.round(reference.time_s / hop_s), return_inverse=True)
    centres_s = hops * hop_s
    is_covered = np.ones(len(hops), dtype=bool)
    for trace in (reference, target):
        first, last = np.searchsorted(trace.time_s, [centres_s - hop_s, centres_s + hop_s])
        is_covered &= (last - first) * trace.period_s >= LEAST_COVERAGE * 2 * hop_s
    chosen = np.flatnonzero(is_covered)
    if len(chosen) > MOST_WINDOWS:
        change = np.abs(np.diff(reference.values, axis=1)).sum(axis=0)
        liveliness = np.bincount(hop_of_row[1:], change, len(hops))
        stretches = np.array_split(chosen, MOST_WINDOWS)
        chosen = np.array([each[liveliness[each].argmax()] for each in stretches])
    return Windows(centres_s[chosen], step_s, length, int(most_s / step_s) + 3, period_s)


def unexplained(relation: Relation, windows: Windows) -> Float64Array:
    """The share of the target's variance that the reference leaves: windows x channels x lags."""
    length, lags = windows.length, 2 * windows.reach + 1
    reference = _sample(relation.reference, windows, length)
    if relation.unsigned:
        reference = _magnitudes(reference)
    target = _strongest(_sample(relation.target, windows, length + lags - 1))
    position = np.linspace(-1, 1, length)
    taper = np.sqrt(1 - position**4)
    trend = np.linalg.qr(np.vander(position, TREND_TERMS) * taper[:, None])[0].T
    motion = _strongest(reference) * taper
    motion = _orthonormal(motion - motion @ trend.T @ trend)

    def along(signals: Float64Array, bases: Float64Array) -> Float64Array:
        """Each shifted signal's products with the bases: windows x signals x bases x lags."""
        size = 1 << (length + lags - 2).bit_length()
        spectra = np.fft.rfft(signals, size)[:, :, None] * np.fft.rfft(bases, size).conj()[:, None]
        return np.fft.irfft(spectra, size)[..., :lags]

    energy = along(target**2, taper[None, None] ** 2)[:, :, 0]
    variance = energy - (along(target, (trend * taper)[None]) ** 2).sum(axis=2)
    explained = (along(target, motion * taper) ** 2).sum(axis=2)
    shares: Float64Array = 1 - explained / (variance + NEGLIGIBLE * length)
    return shares


def _sample(traces: Sequence[Trace], windows: Windows, length: int) -> Float64Array:
    """The traces' channels, blurred, and scaled by their size: windows x channels x steps."""
    sampled = np.concatenate([_sample_trace(trace, windows, length) for trace in traces], axis=1)
    size = sampled.std(axis=(0, 2), keepdims=True)
    scaled: Float64Array = sampled / np.maximum(size, NEGLIGIBLE)
    return scaled


def _sample_trace(trace: Trace, windows: Windows, length: int) -> Float64Array:
    """Means over each step, so that nothing aliases. Every filter is symmetric, so none delays."""
    edges = length + 2 * BLUR_REACH + 2 * trace.derivatives + 1
    edges_s = windows.centres_s[:, None] + (np.arange(edges) - (edges - 1) / 2) * windows.step_s
    # Beyond its ends a trace stays as it was.
    time_s = np.r_[min(edges_s.min(), trace.time_s[0]), trace.time_s, edges_s.max()]
    time_s[-1] = max(time_s[-2:])
    values = np.pad(trace.values, ((0, 0), (1, 1)), mode="edge")
    areas = np.diff(time_s) * (values[:, 1:] + values[:, :-1]) / 2
    integrals = np.pad(areas.cumsum(axis=1), ((0, 0), (1, 0)))
    means = np.diff(np.stack([np.interp(edges_s, time_s, row) for row in integrals], axis=1))
    kernel = np.exp(-0.5 * (np.arange(-BLUR_REACH, BLUR_REACH + 1) / BLUR_STEPS) ** 2)
    kernel /= kernel.sum() * windows.step_s
    for _ in range(trace.derivatives):
        kernel = np.convolve(kernel, [-1, 0, 1]) / (2 * windows.step_s)
    blurred: Float64Array = sliding_window_view(means, len(kernel), axis=-1) @ kernel
    return blurred


def _magnitudes(speeds: Float64Array) -> Float64Array:
    """How fast things move, whichever way: each of the strongest directions, and all together."""
    lively = speeds * _smoothness(speeds)
    each = np.abs(_principal(lively, MOST_COMPONENTS // 2))
    return np.concatenate([each, np.linalg.norm(lively, axis=1, keepdims=True)], axis=1)


def _strongest(signals: Float64Array) -> Float64Array:
    """The signals less their means; where they are many, their strongest combinations."""
    centred = signals - signals.mean(axis=-1, keepdims=True)
    if signals.shape[1] <= MOST_COMPONENTS:
        return centred
    return _principal(centred * _smoothness(centred), MOST_COMPONENTS)


def _smoothness(signals: Float64Array) -> Float64Array:
    """Each channel's correlation with itself beyond the blur: high for motion, low for noise."""
    centred = signals - signals.mean(axis=-1, keepdims=True)
    products = (centred[..., BLUR_REACH:] * centred[..., :-BLUR_REACH]).mean(axis=(0, 2))
    correlation: Float64Array = products / ((centred**2).mean(axis=(0, 2)) + NEGLIGIBLE)
    return correlation.clip(0.02, 1)[:, None]


def _principal(signals: Float64Array, count: int) -> Float64Array:
    directions = np.linalg.eigh(signals @ signals.swapaxes(1, 2))[1][..., -count:]
    return directions.swapaxes(1, 2) @ signals


def _orthonormal(signals: Float64Array) -> Float64Array:
    """A basis of each window's signals, in which a direction with no energy is zero."""
    components = _principal(signals, signals.shape[1])
    energy = (components**2).sum(axis=-1, keepdims=True)
    basis: Float64Array = components / np.sqrt(energy + NEGLIGIBLE * signals.shape[-1])
    return basis
