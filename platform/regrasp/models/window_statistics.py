"""Statistics of each input over trailing windows, which most families learn from."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from regrasp.models.causal import Delay, compress, known_or, known_or_zero, shift

OF_THE_STEP = ("last", "step_change", "step_range")
OF_A_WINDOW = ("mean", "deviation", "low", "high", "roughness", "change", "trend", "above", "below")
LEVELS = ("last", "mean", "low", "high")
"""The statistics that move with a sensor's bias."""
LARGEST = 1e12


def window_octaves(octaves: int) -> range:
    """The windows have 2 ** octave steps, and each is four times as long as the one before."""
    return range(2 - octaves % 2, octaves + 1, 2)


def layout(octaves: int) -> list[tuple[str, int]]:
    """The name and octave of each statistic of an input."""
    windows = [(name, octave) for octave in window_octaves(octaves) for name in OF_A_WINDOW]
    return [*((name, 0) for name in OF_THE_STEP), *windows]


def window_statistics(values: Tensor, octaves: int, delay: Delay = shift) -> Tensor:
    """Steps x statistics x inputs, from 3 x steps x inputs.

    A window that reaches back before an input's first sample holds the steps since then, so the
    longest window of a short log describes all of it so far. An unknown input gives NaN.
    """
    last, low, high = torch.split(values.transpose(0, 1).clamp(-LARGEST, LARGEST), 1, dim=1)
    change, spread = last - known_or(delay(last, 1), last), high - low
    statistics = [last, change, spread]
    roughness = change.abs() + spread
    windows = doubling_windows(last, octaves, delay, (roughness, high, -low))
    for octave, window in enumerate(windows, 1):
        if octave in window_octaves(octaves):
            roughness, high, low = window.extras[0], window.extras[1], -window.extras[2]
            statistics += [window.mean, window.variance.sqrt(), low, high, roughness]
            statistics += [last - window.first, window.trend, last - low, high - last]
    return torch.cat(statistics, dim=1)


@dataclass(frozen=True)
class WindowStatistics:
    """Each field is steps x 1 x inputs."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    first: Tensor
    trend: Tensor
    """The mean of the newer half less that of the older."""
    extras: tuple[Tensor, ...]


def doubling_windows(
    last: Tensor, octaves: int, delay: Delay, extras: tuple[Tensor, ...] = ()
) -> Iterator[WindowStatistics]:
    """Windows of 2, 4, 8... steps, each merged from two of half its length (Chan's formula).

    Of the `extras` the first is averaged, and the others give their maximum.
    """
    zero = last * 0
    count, mean, variance, first = zero + 1, last, zero, last
    for octave in range(octaves):
        newer = torch.cat([mean, variance, first, *extras], dim=1)
        delayed = delay(torch.cat([count, newer], dim=1), 1 << octave)
        older = torch.split(known_or(delayed, torch.cat([zero, newer], dim=1)), 1, dim=1)
        count = count + older[0]
        share, trend = older[0] / count, mean - older[1]
        drop = share * trend
        variance = variance + share * (older[2] - variance) + drop * (trend - drop)
        mean, first = mean - drop, older[3]
        if extras:
            peaks = map(torch.maximum, extras[1:], older[5:])
            extras = (extras[0] + share * (older[4] - extras[0]), *peaks)
        yield WindowStatistics(count, mean, variance, first, trend, extras)


@dataclass(frozen=True)
class Standardiser:
    """Window statistics about their usual values: logarithmic in size, and zero where unknown."""

    octaves: int
    median: Tensor
    spread: Tensor
    """Like `median`, statistics x inputs."""

    @classmethod
    def fit(cls, statistics: Tensor, octaves: int) -> "Standardiser":
        median = statistics.nanmedian(0).values.nan_to_num(0.0)
        spread = (statistics - median).abs().nanmean(0)
        fallback = spread.nan_to_num(0.0).amax(0).expand_as(spread)
        spread = spread.where(spread > 0, fallback)
        return cls(octaves, median, spread.where(spread > 0, 1.0))

    def first(self, features: int) -> "Standardiser":
        """With only the windows that it takes to give so many features."""
        inputs = self.median.shape[1]
        tried = window_octaves(self.octaves)
        octaves = next(octave for octave in tried if len(layout(octave)) * inputs >= features)
        rows = len(layout(octaves))
        return Standardiser(octaves, self.median[:rows], self.spread[:rows])

    def features(self, values: Tensor, delay: Delay = shift) -> Tensor:
        """Steps x features, where feature f is about input f % inputs."""
        statistics = window_statistics(values, self.octaves, delay)
        standard = ((statistics - self.median) / self.spread).flatten(1)
        return compress(known_or_zero(standard.clamp(-LARGEST, LARGEST)))
