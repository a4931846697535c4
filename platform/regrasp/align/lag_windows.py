"""Two streams cut into short windows on one grid, and how well one explains the other in each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from regrasp.align.traces import MotionTrace, Relation, Traces
from regrasp.core.arrays import Float64Array

LEAST_STEP_S = 0.008
STEPS_PER_PERIOD = 2
BLUR_STEPS = 1.5
BLUR_REACH = 6
LEAST_WINDOW_S = 1.0
LEAST_WINDOW_STEPS = 40
LEAST_COVERAGE = 0.6
SPARE_STEPS = 3
"""Searched beyond the greatest lag, as a best lag at the edge of the search is not believed."""
MOST_WINDOWS = 160
MOST_COMPONENTS = 8
MOST_SHARED_COMPONENTS = 24
TREND_TERMS = 2
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class LagWindows:
    """Windows of `length` steps, which overlap by half. Lags reach `reach` steps either way."""

    centres_s: tuple[float, ...]
    step_s: float
    length: int
    reach: int
    period_s: float


def plan_windows(relation: Relation, most_s: float, scale: int, coarse: bool) -> LagWindows:
    """Windows that both streams cover. Of a long log, the most active in each stretch.

    `scale` makes them longer: by more steps or, if `coarse`, by longer ones, which blur more noise.
    """
    reference, target = relation.reference[0], relation.target[0]
    period_s = max(reference.period_s, target.period_s)
    step_s = max(LEAST_STEP_S, period_s / STEPS_PER_PERIOD)
    length = max(LEAST_WINDOW_STEPS, round(LEAST_WINDOW_S / step_s))
    length, step_s = (length, scale * step_s) if coarse else (scale * length, step_s)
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
        activity = np.bincount(hop_of_row[1:], change, len(hops))
        stretches = np.array_split(chosen, MOST_WINDOWS)
        chosen = np.array([stretch[activity[stretch].argmax()] for stretch in stretches])
    reach = int(most_s / step_s) + SPARE_STEPS
    return LagWindows(tuple(centres_s[chosen].tolist()), step_s, length, reach, period_s)


class Sampler:
    """Samples a trace once for each set of windows, however many relations it is in."""

    def __init__(self) -> None:
        self._sample_trace = cache(_sample_trace)

    def __call__(self, traces: Traces, windows: LagWindows, reach: int) -> Float64Array:
        """Blurred and scaled: windows x channels x steps, with `reach` more at each end."""
        parts = [self._sample_trace(trace, windows, windows.length + 2 * reach) for trace in traces]
        sampled = np.concatenate(parts, axis=1)
        size = sampled.std(axis=(0, 2), keepdims=True)
        return np.asarray(sampled / np.maximum(size, NEGLIGIBLE))


def unexplained(
    relations: Sequence[Relation], windows: LagWindows, sample: Sampler, is_shared: bool
) -> Float64Array:
    """The share of the targets' variance that the references leave: windows x channels x lags."""
    fit, shares = _shared_fit if is_shared else _local_fit, []
    for relation in relations:
        reference = sample(relation.reference, windows, 0)
        target = sample(relation.target, windows, windows.reach)
        shares.append(fit(reference, target, relation.unsigned))
    return np.concatenate(shares, axis=1)


def _local_fit(reference: Float64Array, target: Float64Array, unsigned: bool) -> Float64Array:
    """Each window has coefficients of its own."""
    if unsigned:
        weighted = reference * _smoothness(reference)
        reference = _magnitudes(_principal(weighted, MOST_COMPONENTS // 2), weighted)
    taper = _taper(reference.shape[-1], TREND_TERMS)
    target, bases = _strongest(target), _orthonormal(taper.detrended(_strongest(reference)))
    explained = (_products(target, bases * taper.weights) ** 2).sum(axis=2)
    return np.asarray(1 - explained / taper.variance(target))


def _shared_fit(reference: Float64Array, target: Float64Array, unsigned: bool) -> Float64Array:
    """All windows share their coefficients, and keep only their own means."""
    if unsigned:
        reference = _magnitudes(reference, reference * _smoothness(reference))
    taper = _taper(reference.shape[-1], 1)
    target = _as_one_window(_strongest, target)
    reference = _as_one_window(partial(_strongest, most=MOST_SHARED_COMPONENTS), reference)
    bases = _as_one_window(_orthonormal, taper.detrended(reference))
    products = _products(target, bases * taper.weights)
    coefficients = products.sum(axis=0)
    fitted = (bases @ bases.swapaxes(1, 2))[:, None] @ coefficients
    explained = (coefficients * (2 * products - fitted)).sum(axis=2)
    return np.asarray(1 - explained / taper.variance(target))


class _Taper:
    """Weights that fade at a window's ends, and the polynomial trend that counts for nothing."""

    def __init__(self, length: int, trend_terms: int) -> None:
        position = np.linspace(-1, 1, length)
        self.weights = np.sqrt(1 - position**4)
        self._trend = np.linalg.qr(np.vander(position, trend_terms) * self.weights[:, None])[0].T

    def detrended(self, signals: Float64Array) -> Float64Array:
        tapered = signals * self.weights
        return np.asarray(tapered - tapered @ self._trend.T @ self._trend)

    def variance(self, signals: Float64Array) -> Float64Array:
        """The energy of the detrended signals at each lag."""
        energy = _products(signals**2, self.weights[None, None] ** 2)[:, :, 0]
        trend = (_products(signals, (self._trend * self.weights)[None]) ** 2).sum(axis=2)
        return np.asarray(energy - trend + NEGLIGIBLE * len(self.weights))


_taper = lru_cache(maxsize=32)(_Taper)


def _products(signals: Float64Array, bases: Float64Array) -> Float64Array:
    """Each shifted signal's products with the shorter bases: windows x signals x bases x lags."""
    size = 1 << (signals.shape[-1] - 1).bit_length()
    spectra = np.fft.rfft(signals, size)[:, :, None] * np.fft.rfft(bases, size).conj()[:, None]
    return np.fft.irfft(spectra, size)[..., : signals.shape[-1] - bases.shape[-1] + 1]


def _as_one_window(
    combine: Callable[[Float64Array], Float64Array], signals: Float64Array
) -> Float64Array:
    """The same combinations of channels in every window."""
    combined = combine(np.concatenate(signals, axis=-1)[None])[0]
    return np.stack(np.split(combined, len(signals), axis=-1))


def _sample_trace(trace: MotionTrace, windows: LagWindows, length: int) -> Float64Array:
    """Means over each step, so that nothing aliases. Every filter is symmetric, so none delays."""
    edges = length + 2 * BLUR_REACH + 2 * trace.derivatives + 1
    edges_s = np.add.outer(windows.centres_s, (np.arange(edges) - (edges - 1) / 2) * windows.step_s)
    # Beyond its ends a trace stays as it was.
    first_s, last_s = min(edges_s.min(), trace.time_s[0]), max(edges_s.max(), trace.time_s[-1])
    time_s = np.concatenate([[first_s], trace.time_s, [last_s]])
    values = np.concatenate([trace.values[:, :1], trace.values, trace.values[:, -1:]], axis=1)
    areas = np.diff(time_s) * (values[:, 1:] + values[:, :-1]) / 2
    integrals = np.zeros(values.shape)
    areas.cumsum(axis=1, out=integrals[:, 1:])
    means = np.diff(np.stack([np.interp(edges_s, time_s, row) for row in integrals], axis=1))
    kernel = _blur_kernel(windows.step_s, trace.derivatives)
    return np.asarray(sliding_window_view(means, len(kernel), axis=-1) @ kernel)


def _blur_kernel(step_s: float, derivatives: int) -> Float64Array:
    """A Gaussian that turns the integrals over steps into blurred values, or their derivative."""
    kernel: Float64Array = np.exp(-0.5 * (np.arange(-BLUR_REACH, BLUR_REACH + 1) / BLUR_STEPS) ** 2)
    kernel /= kernel.sum() * step_s
    for _ in range(derivatives):
        kernel = np.convolve(kernel, [-1, 0, 1]) / (2 * step_s)
    return kernel


def _magnitudes(directions: Float64Array, speeds: Float64Array) -> Float64Array:
    """How fast things move, whichever way: along each of some directions, and all together."""
    together = np.linalg.norm(speeds, axis=1, keepdims=True)
    return np.concatenate([np.abs(directions), together], axis=1)


def _strongest(signals: Float64Array, most: int = MOST_COMPONENTS) -> Float64Array:
    """The signals less their means; where they are many, their strongest combinations."""
    centred: Float64Array = signals - signals.mean(axis=-1, keepdims=True)
    if signals.shape[1] <= most:
        return centred
    return _principal(centred * _smoothness(centred), most)


def _smoothness(signals: Float64Array) -> Float64Array:
    """Each channel's correlation with itself beyond the blur: high for motion, low for noise."""
    centred = signals - signals.mean(axis=-1, keepdims=True)
    products = (centred[..., BLUR_REACH:] * centred[..., :-BLUR_REACH]).mean(axis=(0, 2))
    correlation: Float64Array = products / ((centred**2).mean(axis=(0, 2)) + NEGLIGIBLE)
    return correlation.clip(0.02, 1)[:, None]


def _principal(signals: Float64Array, count: int) -> Float64Array:
    directions = np.linalg.eigh(signals @ signals.swapaxes(1, 2))[1][..., -count:]
    return np.asarray(directions.swapaxes(1, 2) @ signals)


def _orthonormal(signals: Float64Array) -> Float64Array:
    """A basis of each window's signals, in which a direction with no energy is zero."""
    components = _principal(signals, signals.shape[1])
    energy = (components**2).sum(axis=-1, keepdims=True)
    return np.asarray(components / np.sqrt(energy + NEGLIGIBLE * signals.shape[-1]))
