"""Stamps put on the log's clock, from their delay to arrival alone.

Transport only ever adds delay, and now and then adds almost none. So the floor of the delay is
steady while both clocks agree, and where it steps or slopes, a clock has jumped or drifts.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.records import STAMP, Log
from regrasp.core.robust import fit_line, spread
from regrasp.core.roles import Role, is_static_tf
from regrasp.core.series import to_ns
from regrasp.core.units import NS_PER_S
from regrasp.profile.align import AlignSettings

LEAST_ROWS = 10
LONGEST_RARE_DELAY_S = 60.0
LONGEST_USUAL_DELAY_S = 0.02

LEAST_STUCK_ROWS = 5
LEAST_STUCK_NS = NS_PER_S // 4
COARSE_TICK_NS, LONGEST_TICK_NS = 100_000, 100_000_000
LEAST_JUMP_S = 0.02
JUMP_TIMES_JITTER = 3
MOST_JUMPS_TRIED = 2000
SETTLE_S = 1.0
SETTLE_ROWS = 5
LEAST_ROWS_BESIDE_JUMP = 3
ROWS_PER_BIN = 10
MOST_BINS = 60
LEAST_BINS_FOR_DRIFT = 6
DRIFT_TIMES_SCATTER = 12
LEAST_DRIFT = 5e-6
OTHER_PACE = 0.01
FOLLOW_EVERY_S = 0.25


@dataclass(frozen=True)
class Jump:
    """From the message that arrived at `time_ns` on, stamps are later by `size_s` than before."""

    time_ns: int
    size_s: float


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
        if (delays := _measure_delays(log.times(stream), log.times(stream, STAMP), settings))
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


@dataclass(frozen=True)
class Delays:
    """A stream's delay at each row that has a usable stamp, and the floor below it.

    The floor is flat but for the jumps and the drift, which is in seconds gained each second.
    """

    is_stamped: BoolArray
    time_ns: Int64Array
    floor_s: Float64Array
    jumps: tuple[Jump, ...]
    drift: float

    @property
    def pace(self) -> float:
        """The seconds that the stamps advance in one of the log's."""
        return max(1 + self.drift, OTHER_PACE)


def _usual_delay(measured: list[Delays]) -> float:
    """The delay of the streams that seem healthy, which is the best guess for one that is not."""
    floors_s = [delays.floor_s[0] for delays in measured if not (delays.jumps or delays.drift)]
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


def _measure_delays(
    arrival_ns: Int64Array, stamp_ns: Int64Array, settings: AlignSettings
) -> Delays | None:
    """The floor of a stream's delay, or None if none of its stamps is usable."""
    is_stamped = ~_is_missing(arrival_ns, stamp_ns)
    rows = np.flatnonzero(is_stamped)
    if not len(rows):
        return None
    time_s = (arrival_ns[rows] - arrival_ns[rows[0]]) / NS_PER_S
    delay_s = (arrival_ns[rows] - stamp_ns[rows]) / NS_PER_S
    pace = _pace_mismatch(time_s, delay_s)
    level_s = delay_s - pace * time_s
    steps_s = _steps(time_s, delay_s, level_s, settings.max_delay_s)
    jumped_s = steps_s.cumsum()
    floor_s, slope = _floor(time_s, level_s - jumped_s, pace, settings)
    floor_s += jumped_s
    is_sane = ~_is_outlier(delay_s - floor_s, time_s - delay_s + jumped_s, settings.max_delay_s)
    is_stamped[rows] = is_sane
    jumps = [Jump(int(arrival_ns[rows[row]]), -float(steps_s[row])) for row in steps_s.nonzero()[0]]
    return Delays(is_stamped, arrival_ns[is_stamped], floor_s[is_sane], tuple(jumps), -slope)


def _is_missing(arrival_ns: Int64Array, stamp_ns: Int64Array) -> BoolArray:
    """Stamps that are zero, or stuck at one value, or that a reader replaced with the arrival."""
    starts = np.flatnonzero(np.diff(stamp_ns, prepend=stamp_ns[0] - 1))
    lengths = np.diff(starts, append=len(stamp_ns))
    lasting_ns = arrival_ns[starts + lengths - 1] - arrival_ns[starts]
    is_stuck = np.repeat((lengths >= LEAST_STUCK_ROWS) & (lasting_ns > LEAST_STUCK_NS), lengths)
    is_zero = (stamp_ns == 0) & (np.abs(arrival_ns) > NS_PER_S)
    delay_ns = arrival_ns - stamp_ns
    # On a clock that ticks as coarsely as a simulator's, no delay at all is quite usual.
    is_copied = (delay_ns == 0) & (not COARSE_TICK_NS <= np.gcd.reduce(delay_ns) <= LONGEST_TICK_NS)
    return np.asarray(is_stuck | is_zero | is_copied)


def _is_outlier(excess_s: Float64Array, stamp_s: Float64Array, max_delay_s: float) -> BoolArray:
    """Lone stamps from the future, or long before the last. A backlog is late but in order."""
    is_early = excess_s < -max_delay_s
    newest_s = np.maximum.accumulate(np.where(is_early, -np.inf, stamp_s))
    return np.asarray(is_early | (excess_s > max_delay_s) & (stamp_s < newest_s - max_delay_s))


def _pace_mismatch(time_s: Float64Array, delay_s: Float64Array) -> float:
    """The slope of the delay if stamps run at quite another pace, as simulated time does."""
    # Rows that follow fixed times open their bursts, so that a burst adds no slope.
    rows = np.unique(np.searchsorted(time_s, np.linspace(0, time_s[-1], MOST_BINS)))
    if len(rows) <= LEAST_BINS_FOR_DRIFT:
        return 0.0
    slopes = np.diff(delay_s[rows]) / np.diff(time_s[rows])
    slope = float(np.median(slopes))
    return slope if abs(slope) > max(OTHER_PACE, spread(slopes) / 2) else 0.0


def _steps(
    time_s: Float64Array, delay_s: Float64Array, level_s: Float64Array, max_delay_s: float
) -> Float64Array:
    """How far the floor steps at each row, which is nowhere but at jumps.

    A network that turns slower also lifts the floor, but its stamps keep their rhythm.
    """
    steps_s = np.zeros(len(time_s))
    if len(time_s) < 2 * LEAST_ROWS_BESIDE_JUMP:
        return steps_s
    change_s = np.diff(level_s, prepend=level_s[0])
    beat_s = np.diff(time_s - delay_s, prepend=np.nan)
    is_offbeat = np.abs(beat_s - np.median(beat_s[1:])) > np.abs(change_s) / 2
    jitter_s = np.quantile(np.abs(change_s), 0.9, method="lower")
    least_s = max(LEAST_JUMP_S, JUMP_TIMES_JITTER * jitter_s)
    is_suspect = (np.abs(change_s) > least_s) & (is_offbeat | (np.abs(change_s) > max_delay_s))
    suspects = np.flatnonzero(is_suspect)
    suspects = suspects[np.argsort(-np.abs(change_s[suspects]), kind="stable")][:MOST_JUMPS_TRIED]
    level_s = level_s.copy()
    for first, last in pairwise(np.sort(suspects)):
        if abs(step_s := _brief_step(time_s, level_s, first, last)) > least_s:
            steps_s[[first, last]] += step_s, -step_s
            level_s[first:last] -= step_s
    for row in suspects[steps_s[suspects] == 0]:
        step_s = _lasting_step(time_s, level_s, row)
        if abs(step_s) > least_s and abs(step_s - change_s[row]) < abs(step_s) / 2:
            steps_s[row] = step_s
            level_s[row:] -= step_s
    return steps_s


def _brief_step(time_s: Float64Array, level_s: Float64Array, first: int, last: int) -> float:
    """How far some rows stand off the floor, if all do alike and arrive at the usual rate.

    A backlog, or the burst of a second publisher, comes faster.
    """
    around = np.r_[max(first - SETTLE_ROWS, 0) : first, last : min(last + SETTLE_ROWS, len(time_s))]
    lasting_s = time_s[last - 1] - time_s[first]
    if last - first < LEAST_ROWS_BESIDE_JUMP or lasting_s > 2 * SETTLE_S:
        return 0.0
    inside_s, outside_s = level_s[first:last], level_s[around]
    step_s = float(np.median(inside_s) - np.median(outside_s))
    is_level = max(np.ptp(inside_s), np.ptp(outside_s)) < abs(step_s) / 2
    is_paced = lasting_s > (last - 1 - first) * np.median(np.diff(time_s[around])) / 2
    return step_s if is_level and is_paced else 0.0


def _lasting_step(time_s: Float64Array, level_s: Float64Array, row: int) -> float:
    """The floor in the second after a row, less that in the second before, a stray value aside."""
    first = min(int(np.searchsorted(time_s, time_s[row - 1] - SETTLE_S)), row - SETTLE_ROWS)
    last = max(int(np.searchsorted(time_s, time_s[row] + SETTLE_S)), row + SETTLE_ROWS)
    before, after = level_s[max(first, 0) : row], level_s[row:last]
    if min(len(before), len(after)) < LEAST_ROWS_BESIDE_JUMP:
        return 0.0
    step_s = float(np.partition(after, 1)[1] - np.partition(before, 1)[1])
    # A burst can move the floor too, but it takes no time, so it hardly moves a median over time.
    moments_s = np.linspace(0, SETTLE_S, 11)
    earlier_s = np.interp(time_s[row - 1] - moments_s, time_s[max(first, 0) : row], before)
    later_s = np.interp(time_s[row] + moments_s, time_s[row:last], after)
    agrees = abs(np.median(later_s) - np.median(earlier_s) - step_s) < abs(step_s) / 2
    return step_s if agrees else 0.0


def _floor(
    time_s: Float64Array, level_s: Float64Array, pace: float, settings: AlignSettings
) -> tuple[Float64Array, float]:
    """The floor and its slope: flat, or straight, or where the pace varies, as it comes."""
    bins = int(np.clip(len(time_s) // ROWS_PER_BIN, 1, MOST_BINS))
    lowest = _lowest_rows(level_s, np.arange(len(time_s)) * bins // len(time_s))
    line = fit_line(time_s[lowest], level_s[lowest])
    slope = pace + line.slope
    if pace and line.scatter > settings.tolerance_s / 2:
        lowest = _lowest_rows(level_s, (time_s / FOLLOW_EVERY_S).astype(np.int64))
        return np.interp(time_s, time_s[lowest], level_s[lowest]) + pace * time_s, slope
    least_s = max(settings.tolerance_s / 2, DRIFT_TIMES_SCATTER * line.scatter)
    if bins >= LEAST_BINS_FOR_DRIFT and abs(slope) > max(LEAST_DRIFT, least_s / (time_s[-1] or 1)):
        return line.intercept + slope * time_s, slope
    return np.full(len(time_s), np.median(level_s[lowest] + pace * time_s[lowest])), 0.0


def _lowest_rows(values: Float64Array, bins: Int64Array) -> Int64Array:
    """The first row of each run of equal bins at which the values are lowest."""
    starts = np.flatnonzero(np.diff(bins, prepend=-1))
    lows = np.repeat(np.minimum.reduceat(values, starts), np.diff(starts, append=len(values)))
    rows = np.flatnonzero(values == lows)
    return rows[np.searchsorted(rows, starts)]
