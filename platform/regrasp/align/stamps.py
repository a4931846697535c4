"""Stamps put on the log's clock, from their delays alone."""

from dataclasses import dataclass

import numpy as np

from regrasp.align.delays import Delays, Jump, measure_delays
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import STAMP, Log
from regrasp.core.roles import Role, is_static_tf
from regrasp.core.series import to_ns
from regrasp.core.units import NS_PER_S
from regrasp.profile.align import AlignSettings

LEAST_ROWS = 10
LONGEST_RARE_DELAY_S = 60.0
LONGEST_USUAL_DELAY_S = 0.02


@dataclass(frozen=True)
class Stamps:
    """A stream's times on the log's clock, and the faults that were taken out of its stamps.

    `late_s` holds where the stamps were least wrong. `delay_s` is the floor of the delay that
    remains, and `unstamped_ns` the arrivals whose stamps were of no use.
    """

    time_ns: Int64Array
    delay_s: float = 0.0
    late_s: float = 0.0
    drift: float = 0.0
    jumps: tuple[Jump, ...] = ()
    unstamped_ns: Int64Array | None = None


def repair_stamps(log: Log, settings: AlignSettings) -> dict[str, Stamps]:
    """Each stream's stamps without the offset, drift and jumps that their delays give away."""
    stamped = [stream for stream in log.streams if _has_stamps(log, stream)]
    measured = {
        stream: delays
        for stream in stamped
        if (delays := measure_delays(log.times(stream), log.times(stream, STAMP), settings))
    }
    usual_s = _usual_delay(list(measured.values()))
    stamps = {stream: Stamps(log.times(stream)) for stream in log.streams}
    for stream in stamped:
        if stream not in measured:
            stamps[stream] = Stamps(log.times(stream), unstamped_ns=log.times(stream))
            continue
        delays = measured[stream]
        delay_s = float(delays.floor_s[np.abs(delays.floor_s - usual_s).argmin()])
        late_s = 0.0
        if not _is_plausible(delay_s, len(delays.time_ns), log.roles[stream], settings):
            true_s = usual_s + _delay_beyond_peers(delays, list(measured.values()), settings)
            late_s, delay_s = true_s - delay_s, true_s
        stamps[stream] = _repair(log, stream, delays, delay_s, late_s)
    return stamps


def _has_stamps(log: Log, stream: str) -> bool:
    """Latched streams and text bear the time at which they were made, which may be long ago."""
    is_latched = is_static_tf(stream) or log.roles[stream] in (Role.TEXT, Role.IGNORE)
    return not is_latched and not np.array_equal(log.times(stream), log.times(stream, STAMP))


def _usual_delay(measured: list[Delays]) -> float:
    """The delay of the streams that seem healthy, which is the best guess for one that is not."""
    floors_s = [
        float(delays.floor_s[0]) for delays in measured if not delays.jumps and not delays.drift
    ]
    healthy_s = [floor_s for floor_s in floors_s if 0 <= floor_s <= LONGEST_USUAL_DELAY_S]
    return float(np.median(healthy_s)) if healthy_s else 0.0


def _is_plausible(delay_s: float, rows: int, role: Role, settings: AlignSettings) -> bool:
    """Transforms are dated ahead on purpose, and a rare message may be the result of long work."""
    least_s = -(settings.max_delay_s if role is Role.TF else settings.tolerance_s)
    most_s = max(settings.max_delay_s, 0 if rows >= LEAST_ROWS else LONGEST_RARE_DELAY_S)
    return least_s <= delay_s <= most_s


def _delay_beyond_peers(delays: Delays, measured: list[Delays], settings: AlignSettings) -> float:
    """How much slower a stream is than the quickest on the same far-off clock.

    The stamps of one computer are right among themselves, so all must move by the same amount.
    """
    if np.median(np.abs(delays.floor_s)) <= settings.max_delay_s:
        return 0.0
    stride = max(1, len(delays.time_ns) // 100)
    time_ns, floor_s = delays.time_ns[::stride], delays.floor_s[::stride]
    gaps_s = [float(np.median(floor_s - _floor_at(peer, time_ns))) for peer in measured]
    return max(gap_s for gap_s in [0.0, *gaps_s] if gap_s < settings.max_delay_s / 2) / delays.pace


def _floor_at(delays: Delays, time_ns: Int64Array) -> Float64Array:
    origin_ns = delays.time_ns[0]
    return np.asarray(np.interp(time_ns - origin_ns, delays.time_ns - origin_ns, delays.floor_s))


def _repair(log: Log, stream: str, delays: Delays, delay_s: float, late_s: float) -> Stamps:
    arrival_ns, is_stamped = log.times(stream), delays.is_stamped
    time_ns = arrival_ns - to_ns(delay_s)
    stamp_ns = log.times(stream, STAMP)[is_stamped]
    shift_ns = np.round((delays.floor_s - delay_s) * NS_PER_S).astype(np.int64)
    if delays.drift:
        # What a message spent in transit must not count as drift of its stamp.
        excess_ns = delays.time_ns - stamp_ns - shift_ns - to_ns(delay_s)
        shift_ns += np.round(excess_ns * (1 - 1 / delays.pace)).astype(np.int64)
    time_ns[is_stamped] = stamp_ns + shift_ns
    unstamped_ns = None if is_stamped.all() else arrival_ns[~is_stamped]
    return Stamps(time_ns, delay_s, late_s, delays.drift, delays.jumps, unstamped_ns)
