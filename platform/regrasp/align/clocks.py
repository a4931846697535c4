"""Every stream's times on the log's clock."""

from collections.abc import Mapping
from dataclasses import dataclass

from regrasp.arrays import NS_PER_S, Int64Array
from regrasp.profile.schema import Profile
from regrasp.records import STAMP, Finding, Log


@dataclass(frozen=True)
class Correction:
    """What was measured of one stream's clock by one method, for lineage."""

    stream: str
    method: str
    late_s: float | None = None


@dataclass(frozen=True)
class Clocks:
    """The corrected time of each row of each stream, how it was found, and what was wrong."""

    times: Mapping[str, Int64Array]
    corrections: tuple[Correction, ...]
    findings: tuple[Finding, ...]


def correct_clocks(log: Log, profile: Profile) -> Clocks:
    """Put each stream's stamps on the log's clock."""
    times, corrections = {}, []
    for stream in log.streams:
        late_s = profile.align.clock(stream).late_s
        times[stream] = log.times(stream, STAMP) - round((late_s or 0) * NS_PER_S)
        if late_s is not None:
            corrections.append(Correction(stream, "profile", late_s))
    return Clocks(times, tuple(corrections), ())
