"""Every stream's times on the log's clock: first by its stamps' delays, then by shared motion."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from regrasp.align.clock_findings import PPM, ClockFindings
from regrasp.align.lag import Lag
from regrasp.align.motion import Offset, least_offset_s, measure_offsets
from regrasp.align.stamps import LEAST_ROWS, Stamps, repair_stamps
from regrasp.core.arrays import Int64Array
from regrasp.core.records import STAMP, Finding, Log
from regrasp.core.roles import Role
from regrasp.core.series import to_ns
from regrasp.core.units import NS_PER_S
from regrasp.profile.align import AlignSettings, ClockSettings
from regrasp.profile.schema import Profile

QUICK_ROLES = frozenset({Role.JOINTS, Role.WRENCH, Role.TACTILE, Role.IMU, Role.FOOT_CONTACT})
LONGEST_QUICK_DELAY_S, LONGEST_SLOW_DELAY_S = 0.05, 0.15


@dataclass(frozen=True)
class Correction:
    """What one method found of one stream's clock, for lineage.

    | method | `late_s` is |
    |---|---|
    | profile | the offset that the profile states |
    | delay | the offset that the delay of arrival gives away |
    | jump | how far the stamps jump at `time_ns` |
    | unstamped | None: receive times stand in for useless stamps, the first at `time_ns` |
    | motion | the offset that remains against `reference` at `time_ns`, or None if not observable |
    | command | the same for commands, which are early by the robot's own lag |
    """

    stream: str
    method: Literal["profile", "delay", "jump", "unstamped", "motion", "command"]
    applied: bool
    late_s: float | None = None
    drift_ppm: float = 0.0
    time_ns: int | None = None
    reference: str | None = None
    observable: bool = True
    error_s: float | None = None
    confidence: float | None = None


@dataclass(frozen=True)
class Clocks:
    """The corrected time of each row of each stream, how it was found, and what was wrong."""

    times: Mapping[str, Int64Array]
    corrections: tuple[Correction, ...]
    findings: tuple[Finding, ...]


def correct_clocks(log: Log, profile: Profile) -> Clocks:
    """Put each stream's stamps on the log's clock. This looks ahead, so no model may see it."""
    settings = profile.align
    stamps = repair_stamps(log, settings)
    for stream in log.streams:
        if settings.clock(stream).is_fixed and len(log.streams[stream]):
            stamps[stream] = _as_stated(log, stream, settings.clock(stream))
    offsets = {offset.stream: offset for offset in measure_offsets(log, stamps, settings)}
    clocks = [
        _StreamClock(log, stream, stamps[stream], offsets.get(stream), settings)
        for stream in stamps
    ]
    return Clocks(
        {clock.stream: clock.times() for clock in clocks},
        tuple(correction for clock in clocks for correction in clock.corrections()),
        tuple(finding for clock in clocks for finding in clock.findings()),
    )


def _as_stated(log: Log, stream: str, clock: ClockSettings) -> Stamps:
    stamp_ns = log.times(stream, STAMP)
    gained_ns = np.round((stamp_ns - stamp_ns[0]) * clock.drift_ppm / (PPM + clock.drift_ppm))
    return Stamps(stamp_ns - to_ns(clock.late_s or 0) - gained_ns.astype(np.int64))


@dataclass(frozen=True)
class _StreamClock:
    """All that was measured of one stream's clock, and what the profile lets follow from it."""

    log: Log
    stream: str
    stamps: Stamps
    offset: Offset | None
    settings: AlignSettings

    def times(self) -> Int64Array:
        time_ns, lag = self.stamps.time_ns, self._significant_lag
        if self._is_fixed:
            return time_ns
        if not self._may_correct:
            return self.log.times(self.stream, STAMP)
        if lag is None:
            return time_ns
        late_s = lag.at((time_ns - self.log.span_ns[0]) / NS_PER_S)
        return time_ns - np.round(late_s * NS_PER_S).astype(np.int64)

    def corrections(self) -> Iterator[Correction]:
        stream, stamps, applied = self.stream, self.stamps, self._may_correct
        if self._is_fixed:
            clock = self.settings.clock(stream)
            yield Correction(stream, "profile", True, clock.late_s or 0.0, clock.drift_ppm)
        if stamps.late_s or stamps.drift:
            yield Correction(stream, "delay", applied, stamps.late_s, stamps.drift * PPM)
        for jump in stamps.jumps:
            yield Correction(stream, "jump", applied, jump.size_s, time_ns=jump.time_ns)
        if stamps.unstamped_ns is not None:
            yield Correction(stream, "unstamped", applied, time_ns=int(stamps.unstamped_ns[0]))
        if self.offset is not None:
            yield self._from_motion(self.offset)

    def findings(self) -> Iterator[Finding]:
        stamps, lag, offset = self.stamps, self._significant_lag, self.offset
        report = ClockFindings(self.stream, self.log.times(self.stream), self._may_correct)
        late_s = stamps.late_s + (lag.late_s if lag else 0)
        if abs(late_s) > self.settings.tolerance_s:
            yield report.offset(late_s, offset.reference if offset and lag else None)
        elif self._is_old_on_arrival and not (offset and offset.lag and not offset.is_command):
            yield report.ambiguous_delay(stamps.delay_s)
        if drift := stamps.drift + (lag.drift if lag else 0):
            yield report.drift(drift)
        yield from report.jumps(stamps.jumps)
        if stamps.unstamped_ns is not None:
            yield report.unstamped(stamps.unstamped_ns)
        if offset and offset.lag and offset.is_command and self.settings.action_lag_s is None:
            action_lag_s, least_s = -offset.lag.late_s, least_offset_s(offset.lag, self.settings)
            if not -least_s <= action_lag_s <= self.settings.max_action_lag_s:
                yield report.action_lag(action_lag_s, offset.reference)

    @property
    def _is_fixed(self) -> bool:
        return self.settings.clock(self.stream).is_fixed

    @property
    def _is_old_on_arrival(self) -> bool:
        is_quick = self.log.roles[self.stream] in QUICK_ROLES
        most_s = LONGEST_QUICK_DELAY_S if is_quick else LONGEST_SLOW_DELAY_S
        return self.stamps.delay_s > most_s and len(self.stamps.time_ns) >= LEAST_ROWS

    @property
    def _may_correct(self) -> bool:
        return self.settings.correct and self.settings.clock(self.stream).correct

    @property
    def _significant_lag(self) -> Lag | None:
        """The part of the measured lag that is a fault of the clock, and not noise or physics."""
        if self.offset is None or self.offset.lag is None or self._is_fixed:
            return None
        lag = self.offset.lag
        if self.offset.is_command:
            if self.settings.action_lag_s is None:
                return None
            lag = replace(lag, late_s=lag.late_s + self.settings.action_lag_s)
        least_s = least_offset_s(lag, self.settings)
        lasting_s = np.ptp(self.stamps.time_ns) / NS_PER_S
        if abs(lag.drift) * lasting_s < self.settings.tolerance_s / 2:
            lag = replace(lag, drift=0.0)
        # An offset from delays rests on a guess of the true delay, which motion improves on.
        is_refinement = self.stamps.late_s and lag.error_s < self.settings.tolerance_s / 2
        return lag if abs(lag.late_s) > least_s or lag.drift or is_refinement else None

    def _from_motion(self, offset: Offset) -> Correction:
        method: Literal["motion", "command"] = "command" if offset.is_command else "motion"
        if (lag := offset.lag) is None:
            return Correction(
                self.stream, method, applied=False, reference=offset.reference, observable=False
            )
        return Correction(
            self.stream,
            method,
            applied=self._may_correct and self._significant_lag is not None,
            late_s=lag.late_s,
            drift_ppm=lag.drift * PPM,
            time_ns=self.log.span_ns[0] + to_ns(lag.at_s),
            reference=offset.reference,
            error_s=lag.error_s,
            confidence=lag.confidence,
        )
