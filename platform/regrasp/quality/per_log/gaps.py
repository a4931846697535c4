"""Silences in streams that otherwise keep a steady rate."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from regrasp.arrays import NS_PER_S, Int64Array
from regrasp.quality.runs import name_some
from regrasp.quality.subject import Series, Stream, Subject
from regrasp.records import Finding, Severity
from regrasp.roles import Role

FEWEST_INTERVALS = 10
LONG_INTERVAL_QUANTILE = 0.9
LONGEST_BATCH_NS = NS_PER_S // 4
STEADY_SPREAD = 2.5
"""In a steady stream, nine intervals of ten are within this many medians."""
GAP_INTERVALS = 3.5
OUTAGE_INTERVALS = 8
SHORTEST_GAP_NS = NS_PER_S // 10
RECORDER_SLACK_NS = NS_PER_S
"""Recorders subscribe to topics one after another, so streams never start or end together."""
OUTAGE_SHARE_AT_AN_END = 0.2
SPOKEN_ON_CHANGE = (Role.TEXT, Role.STATE, Role.CALIBRATION)


@dataclass(frozen=True)
class Silence:
    """The time between two messages, and the interval that was to be expected."""

    start_ns: int
    end_ns: int
    usual_ns: float
    what: str
    only_late: bool = False


def find_gaps(subject: Subject) -> Iterator[Finding]:
    """Gaps inside a stream or some of its channels, and streams that start late or stop early."""
    usual_ns = {
        stream: usual
        for stream in subject.streams
        if stream.role not in SPOKEN_ON_CHANGE and (usual := usual_interval_ns(stream.time_ns))
    }
    if not usual_ns:
        return
    start_ns = min(int(stream.time_ns[0]) for stream in usual_ns)
    end_ns = max(int(stream.time_ns[-1]) for stream in usual_ns)
    for stream in usual_ns:
        reported: set[tuple[int, int]] = set()
        for series in stream.series:
            for silence in _silences(stream, series, start_ns, end_ns):
                if (silence.start_ns, silence.end_ns) not in reported:
                    reported.add((silence.start_ns, silence.end_ns))
                    yield _describe(subject, stream, silence, (start_ns, end_ns))


def usual_interval_ns(time_ns: Int64Array) -> float | None:
    """The longest interval that is ordinary for a stream, or None if it speaks only on events.

    Messages that are delivered in batches have the interval of their batches.
    """
    intervals = np.diff(time_ns)
    intervals = intervals[intervals > 0]
    if len(intervals) < FEWEST_INTERVALS:
        return None
    median, long, longer = np.quantile(
        intervals, [0.5, LONG_INTERVAL_QUANTILE, 0.99], method="lower"
    )
    if (
        STEADY_SPREAD * median < longer <= LONGEST_BATCH_NS
        and len(intervals) > 10 * FEWEST_INTERVALS
    ):
        return float(longer)
    return float(long) if long <= max(STEADY_SPREAD * median, LONGEST_BATCH_NS) else None


def _silences(stream: Stream, series: Series, start_ns: int, end_ns: int) -> Iterator[Silence]:
    usual_ns = usual_interval_ns(series.time_ns)
    if usual_ns is None:
        return
    time_ns = series.time_ns
    is_whole = len(time_ns) == len(stream.time_ns)
    what = "messages" if is_whole else f"values of {name_some(c.name for c in series.channels)}"
    longest_ns = max(GAP_INTERVALS * usual_ns, SHORTEST_GAP_NS)
    for row in np.flatnonzero(np.diff(time_ns) > longest_ns):
        only_late = 0 < series.stamp_ns[row + 1] - series.stamp_ns[row] <= longest_ns
        yield Silence(int(time_ns[row]), int(time_ns[row + 1]), usual_ns, what, bool(only_late))
    if stream.is_sensor:
        for edge in (start_ns, int(time_ns[0])), (int(time_ns[-1]), end_ns):
            if edge[1] - edge[0] > longest_ns + RECORDER_SLACK_NS:
                yield Silence(*edge, usual_ns, what)


def _describe(
    subject: Subject, stream: Stream, silence: Silence, recorded: tuple[int, int]
) -> Finding:
    seconds = (silence.end_ns - silence.start_ns) / NS_PER_S
    usual = f"where they come every {silence.usual_ns / NS_PER_S:.2g} s"
    advice = "Look at the driver, the cable and the recorder's load."
    if silence.only_late:
        advice = "Their stamps have no gap, so they were held up: look at the network."
    # The samples on either side are sound, and may belong to episodes that the gap lies between.
    span = silence.start_ns + 1, silence.end_ns - 1
    severity = _severity(subject, stream, silence, recorded)
    message = f"No {silence.what} for {seconds:.3g} s, {usual}. {advice}"
    return Finding("gap", severity, message, stream.name, *span, seconds)


def _severity(
    subject: Subject, stream: Stream, silence: Silence, recorded: tuple[int, int]
) -> Severity:
    length_ns = silence.end_ns - silence.start_ns
    in_an_episode = any(
        episode.start_ns < silence.end_ns and silence.start_ns + 1 < episode.end_ns
        for episode in subject.episodes
    )
    if not in_an_episode:
        return "info"
    outage_ns = max(subject.profile.checks.outage_s * NS_PER_S, OUTAGE_INTERVALS * silence.usual_ns)
    if silence.start_ns == recorded[0] or silence.end_ns == recorded[1]:
        outage_ns = max(outage_ns, OUTAGE_SHARE_AT_AN_END * (recorded[1] - recorded[0]))
    is_outage = stream.is_sensor and length_ns >= outage_ns and not silence.only_late
    return "error" if is_outage else "warning"
