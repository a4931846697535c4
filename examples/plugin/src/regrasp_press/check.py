"""A check on samples: a force beyond the load cell's range is no measurement."""

from collections.abc import Iterator

import regrasp

RANGE_KN = 20


def find_overload(checked: regrasp.CheckedLog) -> Iterator[regrasp.Finding]:
    """An error quarantines the episodes that its span touches."""
    for stream in checked.streams:
        force = stream.channels.get("force_kn")
        if force and force.peak > RANGE_KN:
            beyond_ns = force.time_ns[abs(force.values) > RANGE_KN]
            yield regrasp.Finding(
                kind="overload",
                severity="error",
                message=f"The force exceeds {RANGE_KN} kN. Recalibrate the load cell.",
                stream=stream.name,
                start_ns=beyond_ns[0],
                end_ns=beyond_ns[-1],
                value=force.peak,
            )


OVERLOAD = regrasp.Check("overload", find_overload)
