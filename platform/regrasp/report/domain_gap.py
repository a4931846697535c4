"""The domain gap between two releases' sensors, such as the sim-to-real gap."""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import welch

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UsageError, list_choices
from regrasp.core.records import STAMP, Log
from regrasp.core.robust import SIGMA_PER_MEDIAN_DEVIATION
from regrasp.core.units import NS_PER_S
from regrasp.report.camera_gap import CameraGap, camera_gaps
from regrasp.storage.release import Release

MOST_LOGS = 40
FEWEST_SAMPLES = 32
SAMPLES_PER_SPECTRUM = 256
BANDS_HZ = 2.0 ** np.arange(-4, 11)
"""The middles of octaves."""
SIGMA_PER_MEDIAN_CURVATURE = SIGMA_PER_MEDIAN_DEVIATION / math.sqrt(6)
WIDEST_GAP = 1000.0
SHORTEST_LATENCY_S = 1e-4


@dataclass(frozen=True)
class SensorStatistics:
    """The medians over a release's logs. `spectrum` is amplitude density, NaN in unseen bands."""

    noise: float
    latency_s: float
    peak: float
    spectrum: list[float]


@dataclass(frozen=True)
class ChannelGap:
    """One channel in both releases. Each gap is the greater figure over the lesser."""

    channel: str
    counterpart: str
    a: SensorStatistics
    b: SensorStatistics
    gaps: dict[str, float]
    widest: str
    factor: float


@dataclass(frozen=True)
class DomainGap:
    a: str
    b: str
    channels: list[ChannelGap]
    """The widest gap first."""
    only_in_a: list[str]
    only_in_b: list[str]
    cameras: list[CameraGap]


def measure_gaps(a: Release, b: Release, renames: Mapping[str, str]) -> DomainGap:
    """Compare channels of the same name. `renames` maps a stream or channel of A to B's name."""
    ours, theirs = _statistics(a), _statistics(b)
    cameras = camera_gaps(a, b, renames)
    known = {*ours, *(gap.camera for gap in cameras), *(name.rpartition(":")[0] for name in ours)}
    for name in renames.keys() - known:
        raise UsageError(f'{a.pin} has no "{name}". It has: {list_choices(name, sorted(known))}.')
    pairs = {name: _renamed(name, renames) for name in ours}
    shared = {name: other for name, other in pairs.items() if other in theirs}
    if not (shared or any(gap.change for gap in cameras)):
        raise UsageError(
            f"{a.pin} and {b.pin} share no channel. Pair streams or channels with --match A=B. "
            f"{a.pin} has: {list_choices('', ours)}. {b.pin} has: {list_choices('', theirs)}."
        )
    gaps = [_gap(name, other, ours[name], theirs[other]) for name, other in shared.items()]
    gaps.sort(key=lambda gap: -gap.factor)
    apart = sorted(ours.keys() - shared), sorted(theirs.keys() - set(shared.values()))
    return DomainGap(a.pin, b.pin, gaps, *apart, cameras)


def spectrum_lines(gap: ChannelGap, width: int, height: int) -> list[str]:
    """Both spectra as the points of SVG polylines, on shared logarithmic axes."""
    with np.errstate(divide="ignore"):
        levels = np.log([gap.a.spectrum, gap.b.spectrum])
    seen = np.isfinite(levels)
    if not seen.any():
        return ["", ""]
    x = np.linspace(0, width, len(BANDS_HZ))
    y = height * (levels[seen].max() - levels) / (np.ptp(levels[seen]) or 1)
    return [
        " ".join(f"{across:.0f},{down:.1f}" for across, down in zip(x[row], line[row], strict=True))
        for line, row in zip(y, seen, strict=True)
    ]


def _renamed(channel: str, renames: Mapping[str, str]) -> str:
    stream, _, name = channel.rpartition(":")
    return renames.get(channel) or f"{renames.get(stream, stream)}:{name}"


def _statistics(release: Release) -> dict[str, SensorStatistics]:
    log_ids = sorted(release.files)
    wanted = set(release.manifest.channels)
    measured: defaultdict[str, list[Float64Array]] = defaultdict(list)
    for log_id in log_ids[:: math.ceil(len(log_ids) / MOST_LOGS)]:
        log = release.log(log_id)
        for stream in log.streams:
            for channel in log.channels(stream):
                if (name := f"{stream}:{channel}") in wanted:
                    measured[name] += _measure(log, stream, channel)
    return {name: _medians(rows) for name, rows in measured.items() if rows}


def _measure(log: Log, stream: str, channel: str) -> list[Float64Array]:
    """Noise, latency, peak and each band's amplitude, unless there are too few samples."""
    values = log.streams[stream][channel].to_numpy().astype(np.float64)
    is_finite = np.isfinite(values)
    values, time_ns = values[is_finite], log.times(stream)[is_finite]
    if len(values) < FEWEST_SAMPLES or time_ns[-1] == time_ns[0]:
        return []
    noise = SIGMA_PER_MEDIAN_CURVATURE * np.median(np.abs(np.diff(values, 2)))
    latency_s = np.median(time_ns - log.times(stream, STAMP)[is_finite]) / NS_PER_S
    peak = np.abs(values - np.median(values)).max()
    rate_hz = (len(values) - 1) * NS_PER_S / (time_ns[-1] - time_ns[0])
    hertz, power = welch(values, rate_hz, nperseg=min(SAMPLES_PER_SPECTRUM, len(values)))
    bands = (power[np.abs(np.log2(hertz.clip(1e-9) / middle)) <= 0.5] for middle in BANDS_HZ)
    spectrum = [math.sqrt(band.mean()) if len(band) else math.nan for band in bands]
    return [np.array([noise, latency_s, peak, *spectrum])]


def _medians(rows: Sequence[Float64Array]) -> SensorStatistics:
    with warnings.catch_warnings(action="ignore"):
        medians = np.nanmedian(rows, axis=0).tolist()
    return SensorStatistics(medians[0], medians[1], medians[2], medians[3:])


def _gap(name: str, other: str, a: SensorStatistics, b: SensorStatistics) -> ChannelGap:
    bands = [_factor(*pair) for pair in zip(a.spectrum, b.spectrum, strict=True) if sum(pair) > 0]
    gaps = {
        "noise": _factor(a.noise, b.noise),
        "spectrum": math.exp(np.log(bands).mean()) if bands else 1.0,
        "peak": _factor(a.peak, b.peak),
    }
    # A table without stamps of its own shows no latency, which is not the same as having none.
    if a.latency_s and b.latency_s:
        gaps["latency"] = _factor(*(max(side.latency_s, SHORTEST_LATENCY_S) for side in (a, b)))
    widest = max(gaps, key=gaps.__getitem__)
    return ChannelGap(name, other, a, b, gaps, widest, gaps[widest])


def _factor(a: float, b: float) -> float:
    lesser, greater = sorted((a, b))
    return greater / max(lesser, greater / WIDEST_GAP) if greater else 1.0
