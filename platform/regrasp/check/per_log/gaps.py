"""Gaps in streams that otherwise keep a steady rate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regrasp.align.work import LONGEST_DROPOUT_NS
from regrasp.check.log import ChannelGroup, CheckedLog, Stream
from regrasp.check.per_log.frames import JUMP
from regrasp.core.arrays import Int64Array
from regrasp.core.errors import name_some
from regrasp.core.records import Finding, Severity, times_of
from regrasp.core.roles import MEASURED, Role
from regrasp.core.series import overlapping, rows_between
from regrasp.core.units import NS_PER_S

FEWEST_INTERVALS = 10
FEWEST_FOR_BATCHES = 100
LONGEST_BATCH_NS = NS_PER_S // 4
STEADY_SPREAD = 2.5
"""In a steady stream, nine intervals of ten are within this many medians."""
GAP_INTERVALS = 3.5
OUTAGE_INTERVALS = 8
SHORTEST_GAP_NS = NS_PER_S // 10
RECORDER_SLACK_NS = NS_PER_S
"""Recorders subscribe to topics one after another, so streams never start or end together."""
OUTAGE_SHARE_AT_AN_END = 0.2
PAUSES_OF_A_BURSTY_STREAM = 4
STREAMS_OF_A_STALL = 4
USUAL_MOTION_QUANTILE = 0.9
SENT_ON_CHANGE = (Role.TEXT, Role.STATE, Role.CALIBRATION)


@dataclass(frozen=True)
class Gap:
    """The time between two messages, and the interval that was to be expected."""

    stream: Stream
    series: ChannelGroup
    span_ns: tuple[int, int]
    usual_ns: float
    only_late: bool = False

    @property
    def length_ns(self) -> int:
        """From the last message before to the first after."""
        return self.span_ns[1] - self.span_ns[0]


def find_gaps(checked: CheckedLog) -> Iterator[Finding]:
    """Gaps inside a stream or some of its channels, and streams that start late or stop early."""
    timed = (stream for stream in checked.streams if stream.role not in SENT_ON_CHANGE)
    steady = [stream for stream in timed if _usual_interval_ns(stream.time_ns)]
    if not steady:
        return
    starts_ns, ends_ns = zip(*(stream.span_ns for stream in steady), strict=True)
    recorded = max(min(starts_ns), checked.work_ns[0]), min(max(ends_ns), checked.work_ns[1])
    warnings = []
    for stream in steady:
        gaps = [gap for series in stream.series for gap in _gaps_in(stream, series, recorded)]
        if checked.is_media_alone:
            gaps = [gap for gap in gaps if not _is_still_scene(gap)]
        groups = overlapping(gaps, lambda gap: (gap.span_ns[0] + 1, gap.span_ns[1]))
        is_bursty = not stream.is_sensor and len(groups) >= PAUSES_OF_A_BURSTY_STREAM
        for group in groups:
            gap = max(group, key=lambda gap: gap.length_ns)
            severity = "info" if is_bursty else _severity(checked, gap, recorded)
            if severity == "warning":
                warnings.append(_describe(gap, severity))
            else:
                yield _describe(gap, severity)
    yield from _join_stalls(warnings)


def _is_still_scene(gap: Gap) -> bool:
    """Whether the picture goes on from where it stopped, as in a file that skips equal frames."""
    motion = gap.stream.channels.get("motion")
    if not motion or gap.span_ns[1] not in motion.time_ns[1:]:
        return False
    across = motion.between(gap.span_ns[1], gap.span_ns[1])[0]
    return bool(across <= JUMP * np.nanquantile(motion.values, USUAL_MOTION_QUANTILE))


def _usual_interval_ns(time_ns: Int64Array) -> float | None:
    """The longest interval that is ordinary for a stream, or None if it is event-driven.

    Messages that are delivered in batches have the interval of their batches.
    """
    intervals = np.diff(time_ns)
    intervals = intervals[intervals > 0]
    if len(intervals) < FEWEST_INTERVALS:
        return None
    median, long, longer = np.quantile(intervals, [0.5, 0.9, 0.99], method="lower")
    if STEADY_SPREAD * median < longer <= LONGEST_BATCH_NS and len(intervals) > FEWEST_FOR_BATCHES:
        return float(longer)
    return float(long) if long <= max(STEADY_SPREAD * median, LONGEST_BATCH_NS) else None


def _gaps_in(stream: Stream, series: ChannelGroup, recorded: tuple[int, int]) -> Iterator[Gap]:
    rows = rows_between(series.time_ns, *recorded)
    time_ns, stamp_ns = series.time_ns[rows], series.stamp_ns[rows]
    measures = any(channel.quantity in MEASURED for channel in series.channels)
    usual_ns = _usual_interval_ns(time_ns)
    if usual_ns is None or not (measures or series is stream.series[0]):
        return
    longest_ns = max(GAP_INTERVALS * usual_ns, SHORTEST_GAP_NS)
    for row in np.flatnonzero(np.diff(time_ns) > longest_ns):
        only_late = bool(0 < stamp_ns[row + 1] - stamp_ns[row] <= longest_ns)
        yield Gap(stream, series, (int(time_ns[row]), int(time_ns[row + 1])), usual_ns, only_late)
    if stream.is_sensor:
        for edge in (recorded[0], int(time_ns[0])), (int(time_ns[-1]), recorded[1]):
            if edge[1] - edge[0] > longest_ns + RECORDER_SLACK_NS:
                yield Gap(stream, series, edge, usual_ns)


def _severity(checked: CheckedLog, gap: Gap, recorded: tuple[int, int]) -> Severity:
    start_ns, end_ns = gap.span_ns
    spans = (episode.span_ns for episode in checked.episodes)
    if gap.length_ns > LONGEST_DROPOUT_NS:  # Episodes end here, though not all streams at once.
        slack_ns = RECORDER_SLACK_NS + round(gap.usual_ns)
        start_ns, end_ns = start_ns + slack_ns, end_ns - slack_ns
    if not any(first_ns < end_ns and start_ns + 1 < last_ns for first_ns, last_ns in spans):
        return "info"
    outage_ns = max(checked.profile.checks.outage_s * NS_PER_S, OUTAGE_INTERVALS * gap.usual_ns)
    if gap.span_ns[0] == recorded[0] or gap.span_ns[1] == recorded[1]:
        outage_ns = max(outage_ns, OUTAGE_SHARE_AT_AN_END * (recorded[1] - recorded[0]))
    stream, channels = gap.stream, gap.series.channels
    matters = stream.is_sensor and (not channels or any(map(stream.is_model_input, channels)))
    is_outage = matters and gap.length_ns >= outage_ns and not gap.only_late
    return "error" if is_outage else "warning"


def _describe(gap: Gap, severity: Severity) -> Finding:
    what = "messages"
    if len(gap.series.time_ns) < len(gap.stream.time_ns):
        what = f"values of {name_some(channel.name for channel in gap.series.channels)}"
    advice = "Look at the driver, the cable and the recorder's load."
    if gap.only_late:
        advice = "Their stamps have no gap, so they were held up: look at the network."
    elif gap.length_ns > LONGEST_DROPOUT_NS:
        advice = "Look at whether the recording paused, or its clock was set forward."
    seconds, usual_s = gap.length_ns / NS_PER_S, gap.usual_ns / NS_PER_S
    message = f"No {what} for {seconds:.3g} s, where they come every {usual_s:.2g} s. {advice}"
    # The samples on either side are sound, and may belong to episodes that the gap lies between.
    span = gap.span_ns[0] + 1, gap.span_ns[1] - 1
    return Finding("gap", severity, message, gap.stream.name, *span, seconds)


def _join_stalls(warnings: list[Finding]) -> Iterator[Finding]:
    """When many streams pause together for about as long, their warnings are merged into one."""
    for together in overlapping(warnings, times_of):
        by_length = sorted(together, key=lambda warning: warning.value or 0)
        shortest, longest = by_length[0], by_length[-1]
        streams = {warning.stream for warning in together}
        if len(streams) < STREAMS_OF_A_STALL or (longest.value or 0) > 2 * (shortest.value or 0):
            yield from together
            continue
        message = (
            f"{len(streams)} streams pause together for {shortest.value:.3g} s, so the recorder "
            "stalled. Look at its load and its disk."
        )
        yield replace(shortest, stream=None, message=message)
