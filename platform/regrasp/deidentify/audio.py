"""Audio as the energy in a few bands, four times a second: a crash shows, words do not."""

from collections.abc import Iterable, Iterator

import numpy as np

from regrasp.core.arrays import Float32Array
from regrasp.core.errors import RegraspError
from regrasp.core.records import Frame

WINDOW_S = 0.25
"""As long as a syllable, so that the rise and fall that carries speech is averaged away."""
BAND_EDGES_HZ = (0, 250, 1000, 4000, 8000, np.inf)
"""Two bands span all the formants."""
SILENCE_DB = -120


def band_energies(frames: Iterable[Frame]) -> Iterator[Frame]:
    """For each window, channels x bands of mean power, in whole decibels of full scale.

    A window takes the receive time of the message that completed it, so it holds no future.
    """
    pending: Frame | None = None
    for frame in frames:
        if not frame.sample_rate_hz:
            raise RegraspError("It holds no sound. Give it another role in the profile.")
        samples = frame.data
        has_same_rate = pending and pending.sample_rate_hz == frame.sample_rate_hz
        if pending and pending.data.shape[1] == samples.shape[1] and has_same_rate:
            samples = np.concatenate([pending.data, samples])
        window = max(1, round(WINDOW_S * frame.sample_rate_hz))
        whole = len(samples) - len(samples) % window
        for start in range(0, whole, window):
            decibels = _decibels(samples[start : start + window], frame.sample_rate_hz)
            yield Frame(frame.log_time_ns, decibels)
        pending = Frame(frame.log_time_ns, samples[whole:], frame.sample_rate_hz)


def _decibels(samples: Float32Array, rate_hz: int) -> Float32Array:
    power = np.abs(np.fft.fft(np.nan_to_num(samples), axis=0, norm="forward")) ** 2
    band = np.digitize(np.abs(np.fft.fftfreq(len(samples), 1 / rate_hz)), BAND_EDGES_HZ[1:])
    bands = [power[band == number].sum(axis=0) for number in range(len(BAND_EDGES_HZ) - 1)]
    floored = np.maximum(np.stack(bands, axis=1), 10 ** (SILENCE_DB / 10))
    return np.asarray(np.round(10 * np.log10(floored)).astype(np.float32))
