"""Figures of a microphone's messages, the same in the lake and on the robot.

A band's level is 10 log10 of the mean square of the samples within it, so a sine of full scale
gives -3 dB. Windows are fixed in seconds and bands in hertz, so neither depends on the sample rate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from regrasp_runtime.arrays import Float32Array, FloatArray

BROAD_EDGES_HZ = (0, 250, 1000, 4000, 8000, np.inf)
"""Two bands span all the formants."""
MEL_CORNER_HZ = 700
MEL_STEP = np.log1p(8000 / MEL_CORNER_HZ) / 65
"""The usual 64 bands up to 8 kHz, on HTK's mel scale. Faster sampling adds bands above them."""
MOST_MEL_BANDS = 110
"""These reach 50 kHz, and so hold the hiss of a leak."""
MEL_EDGES_HZ = MEL_CORNER_HZ * np.expm1(MEL_STEP * np.arange(MOST_MEL_BANDS + 2))
NYQUIST_SHARE = 0.98
"""A rate that was measured is a little off, and must give the same bands as the true one."""


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Bands of frequency, and the windows over which their power is measured."""

    channels: tuple[str, ...]
    needs_hz: tuple[float, ...]
    """For each band, the frequency that the samples must reach if it is to be a channel."""
    weights: Callable[[FloatArray], FloatArray]
    """Bands x frequencies: the share of the power at a frequency that a band takes."""
    taper: Callable[[int], FloatArray]
    window_s: float
    hop_s: float
    resolution_db: float
    silence_db: float

    def decibels(self, power: FloatArray) -> Float32Array:
        levels = 10 * np.log10(np.maximum(power, 10 ** (self.silence_db / 10)))
        return np.asarray(np.round(levels / self.resolution_db) * self.resolution_db, np.float32)


def _rectangles(frequencies_hz: FloatArray) -> FloatArray:
    edges = pairwise(BROAD_EDGES_HZ)
    return np.array(
        [(low <= frequencies_hz) & (frequencies_hz < high) for low, high in edges], float
    )


def _triangles(frequencies_hz: FloatArray) -> FloatArray:
    corners = sliding_window_view(MEL_EDGES_HZ, 3)
    return np.array([np.interp(frequencies_hz, own, [0, 1, 0]) for own in corners])


def _hann(length: int) -> FloatArray:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2


BROAD_BANDS = FilterBank(
    channels=(
        *(f"band_db.{low}_to_{high}_hz" for low, high in pairwise(BROAD_EDGES_HZ[:-1])),
        f"band_db.above_{BROAD_EDGES_HZ[-2]}_hz",
    ),
    needs_hz=tuple(low / NYQUIST_SHARE for low in BROAD_EDGES_HZ[:-1]),
    weights=_rectangles,
    taper=np.ones,
    window_s=0.25,
    hop_s=0.25,
    resolution_db=1,
    silence_db=-120,
)
"""A window is as long as a syllable, so the rise and fall that carries speech is averaged away."""

SPECTRUM = FilterBank(
    channels=tuple(f"spectrum_db.{centre:.0f}_hz" for centre in MEL_EDGES_HZ[1:-1]),
    needs_hz=tuple(NYQUIST_SHARE * MEL_EDGES_HZ[2:]),
    weights=_triangles,
    taper=_hann,
    window_s=0.064,
    hop_s=0.02,
    resolution_db=1 / 16,
    silence_db=-140,
)
"""The log-mel spectrum. Words can be recovered from it."""

BANDS = frozenset(BROAD_BANDS.channels + SPECTRUM.channels)


class BandMeter:
    """Is given a microphone's messages in order, and measures each window once it is complete."""

    def __init__(self, bank: FilterBank) -> None:
        self.bank = bank
        self._pending, self._rate_hz = np.empty((0, 0), np.float32), 0

    def powers(self, samples: Float32Array, rate_hz: int) -> FloatArray:
        """Windows x channels x bands, for the windows that these samples x channels complete."""
        if (rate_hz, samples.shape[1]) == (self._rate_hz, self._pending.shape[1]):
            samples = np.concatenate([self._pending, samples])
        length, hop = (max(1, round(s * rate_hz)) for s in (self.bank.window_s, self.bank.hop_s))
        starts = np.arange(0, len(samples) - length + 1, hop)
        self._pending, self._rate_hz = samples[len(starts) * hop :].copy(), rate_hz
        if not len(starts):
            return np.empty((0, samples.shape[1], len(self.bank.channels)))
        taper, weights = _filters(self.bank, length, rate_hz)
        finite = np.where(np.isfinite(samples), samples, 0)
        windows = finite[starts[:, None] + np.arange(length)].transpose(0, 2, 1)
        return np.asarray(np.abs(np.fft.rfft(windows * taper)) ** 2 @ weights)

    def measure(self, samples: Float32Array, rate_hz: int) -> Float32Array:
        """The levels of the first bands, as far as the rate reaches. Empty if no window ended.

        Power is averaged over windows and channels. Waveforms are not, as they may cancel.
        """
        if not (powers := self.powers(samples, rate_hz)).size:
            return np.empty(0, np.float32)
        heard = np.searchsorted(self.bank.needs_hz, rate_hz / 2, side="right")
        return self.bank.decibels(powers.mean(axis=(0, 1))[:heard])


class SoundFigures:
    """All the channels of one microphone, message by message."""

    def __init__(self) -> None:
        self._meters = BandMeter(BROAD_BANDS), BandMeter(SPECTRUM)

    def measure(self, samples: NDArray[Any], rate_hz: int) -> dict[str, float]:
        """From samples, or samples x channels: floats of full scale 1, or PCM of 8 to 32 bits."""
        sound = _as_sound(np.asarray(samples), rate_hz)
        figures = loudness_of(sound) if sound.size else {}
        for meter in self._meters:
            levels = meter.measure(sound, int(rate_hz)).tolist()
            figures.update(zip(meter.bank.channels, levels, strict=False))
        return figures


def loudness_of(samples: Float32Array) -> dict[str, float]:
    """The root mean square and the peak of one sample or more."""
    return {"loudness": float(np.sqrt(np.mean(samples**2))), "peak": float(np.abs(samples).max())}


def _as_sound(samples: NDArray[Any], rate_hz: int) -> Float32Array:
    kind, bits = samples.dtype.kind, 8 * samples.dtype.itemsize
    is_known = kind == "f" or (kind in "iu" and bits <= 32)
    if not is_known or samples.ndim not in (1, 2) or not rate_hz >= 1:
        raise ValueError(
            f"An array of {samples.dtype} with the shape {samples.shape} at {rate_hz} Hz is no "
            "sound. Give samples, or samples x channels, as floats or as integers of the "
            "recording's own width, such as int16, with their rate."
        )
    sound = samples.astype(np.float32)
    if kind != "f":
        sound = sound * np.float32(2.0 ** (1 - bits)) - np.float32(kind == "u")
    return sound if sound.ndim == 2 else sound[:, None]


@lru_cache(maxsize=16)
def _filters(bank: FilterBank, length: int, rate_hz: int) -> tuple[FloatArray, FloatArray]:
    """The taper, and frequencies x bands, scaled so that the powers add up to the mean square."""
    taper, bins = bank.taper(length), np.arange(length // 2 + 1)
    sides = np.where((bins == 0) | (2 * bins == length), 1, 2)
    weights = bank.weights(bins * rate_hz / length) * sides / (length * np.sum(taper**2))
    return taper, np.ascontiguousarray(weights.T)
