"""Messages that carry the same time as the one before."""

from collections.abc import Iterator

import numpy as np

from regrasp.check.log import CheckedLog
from regrasp.check.runs import bursts_of
from regrasp.core.records import Finding, Severity
from regrasp.core.roles import Role
from regrasp.core.units import NS_PER_S


def find_duplicate_times(checked: CheckedLog) -> Iterator[Finding]:
    """Repeated stamps. A stamp of zero means that there is none, which `align` reports."""
    for stream in checked.streams:
        if not (stream.is_sensor or stream.role is Role.COMMAND):
            continue
        severity: Severity = "warning" if stream.is_sensor else "info"
        # A microphone's bands are in some of its own rows, and would report those again.
        for series in stream.series[:1] if stream.role is Role.AUDIO else stream.series:
            time_ns, stamp_ns = series.time_ns, series.stamp_ns
            is_stamped = (stamp_ns[1:] != 0) | (time_ns[1:] == 0)
            repeated = (np.diff(stamp_ns) == 0) & is_stamped
            for first, last, count in bursts_of(repeated, time_ns, NS_PER_S):
                message = (
                    f"{count} of {last - first + 2} messages repeat the time of the one before. "
                    "Look for a second publisher, a coarse clock or rows written twice."
                )
                span = int(time_ns[first]), int(time_ns[last + 1])
                yield Finding("duplicate_time", severity, message, stream.name, *span, count)
