"""One channel's noise, latency, rate, peak and spectrum, from logs of a robot at work."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import welch

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import STAMP, Log
from regrasp.core.robust import SIGMA_PER_MEDIAN_DEVIATION
from regrasp.core.units import NS_PER_S

FEWEST_SAMPLES, MOST_CURVATURES = 32, 20_000
PAUSE_STEPS, LONG_STEP_PERCENTILE = 10, 98
SAMPLES_PER_SPECTRUM = 256
BANDS_HZ = 2.0 ** np.arange(-4, 11)
"""The middles of octaves."""
LAGS = np.unique(np.round(2 ** np.arange(0, 10.5, 0.5)).astype(int))
"""The distances, in samples, at which noise is measured."""
SIGMA_PER_MEDIAN_CURVATURE = SIGMA_PER_MEDIAN_DEVIATION / math.sqrt(6)
MEDIAN_PER_JITTER = math.log(2)
"""The median of exponential waits of mean one, and that of the change from one to the next."""


@dataclass(frozen=True)
class Samples:
    """The finite values of one channel in one log."""

    values: Float64Array
    received_ns: Int64Array
    stamps_ns: Int64Array

    @classmethod
    def of(cls, log: Log, name: str, scale: float = 1) -> "Samples | None":
        """None if the log has too few of the channel `stream:channel`."""
        for stream, table in log.streams.items():
            channel = name.removeprefix(f"{stream}:")
            if channel == name or channel not in table.column_names:
                continue
            values = scale * table[channel].to_numpy().astype(np.float64)
            is_finite = np.isfinite(values)
            time_ns = log.times(stream)[is_finite]
            if len(time_ns) >= FEWEST_SAMPLES and time_ns[-1] > time_ns[0]:
                return cls(values[is_finite], time_ns, log.times(stream, STAMP)[is_finite])
        return None

    @property
    def step_ns(self) -> float:
        """The mean time between samples, without pauses. Bursts would mislead a median."""
        steps_ns = np.diff(self.received_ns)
        longest_ns = PAUSE_STEPS * np.percentile(steps_ns[steps_ns > 0], LONG_STEP_PERCENTILE)
        return float(steps_ns[steps_ns <= longest_ns].mean())


@dataclass(frozen=True)
class SensorStatistics:
    """The medians over some logs. `spectrum` is amplitude density, NaN in unseen bands."""

    noise: float
    latency_s: float
    jitter_s: float
    rate_hz: float
    peak: float
    spectrum: list[float]


@dataclass(frozen=True)
class ChannelFigures:
    """Of one log, or the medians of several."""

    of_stream: Float64Array
    """The latency, the jitter and the rate."""
    peak: float
    spectrum: Float64Array
    noise_by_lag: Float64Array

    @classmethod
    def of(cls, samples: Samples) -> "ChannelFigures":
        values, time_ns = samples.values, samples.received_ns
        latencies_s = (time_ns - samples.stamps_ns) / NS_PER_S
        # From message to message, so that a clock that drifts adds nothing.
        jitter_s = np.median(np.abs(np.diff(latencies_s))) / MEDIAN_PER_JITTER
        rate_hz = NS_PER_S / samples.step_ns
        hertz, power = welch(values, rate_hz, nperseg=min(SAMPLES_PER_SPECTRUM, len(values)))
        bands = (power[np.abs(np.log2(hertz.clip(1e-9) / middle)) <= 0.5] for middle in BANDS_HZ)
        return cls(
            np.array([np.median(latencies_s), jitter_s, rate_hz]),
            np.abs(values - np.median(values)).max(),
            np.array([math.sqrt(band.mean()) if len(band) else math.nan for band in bands]),
            np.array([noise_of(values, lag) for lag in LAGS]),
        )

    @classmethod
    def median(cls, logs: Sequence["ChannelFigures"]) -> "ChannelFigures":
        by_figure = zip(*(vars(figures).values() for figures in logs), strict=True)
        with warnings.catch_warnings(action="ignore"):
            of_stream, peak, spectrum, noise = (np.nanmedian(own, axis=0) for own in by_figure)
        return cls(of_stream, float(peak), spectrum, noise)

    @property
    def rate_hz(self) -> float:
        return float(self.of_stream[-1])

    def noise_at(self, rate_hz: float) -> float:
        """The noise that the channel would show if it were logged only so often.

        Neighbouring samples of a fast, filtered sensor are alike, and would hide its noise.
        """
        is_known = np.isfinite(self.noise_by_lag)
        lag = round(self.rate_hz / rate_hz)
        return float(np.interp(lag, LAGS[is_known], self.noise_by_lag[is_known]))

    def statistics(self, rate_hz: float) -> SensorStatistics:
        """With the noise at that rate."""
        latency_s, jitter_s, own_hz = self.of_stream.tolist()
        noise, spectrum = self.noise_at(rate_hz), self.spectrum.tolist()
        return SensorStatistics(noise, latency_s, jitter_s, own_hz, self.peak, spectrum)


def noise_of(values: Float64Array, lag: int) -> float:
    """The standard deviation of white noise with the same second difference, which motion has too.

    The difference is taken over samples that lie `lag` apart. NaN if there are too few.
    """
    if (count := len(values) - 2 * lag) < FEWEST_SAMPLES / 2:
        return math.nan
    first = np.arange(0, count, math.ceil(count / MOST_CURVATURES))
    curvature = values[first] - 2 * values[first + lag] + values[first + 2 * lag]
    return SIGMA_PER_MEDIAN_CURVATURE * float(np.median(np.abs(curvature)))
