"""Keep episodes clear of what is no work: stray messages, restarts of time, and outages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from regrasp.align.aftermath import failure_before
from regrasp.align.clips import cut_clip
from regrasp.align.episodes import cut_episodes, last_message_before
from regrasp.align.work import find_work
from regrasp.core.errors import name_some
from regrasp.core.journal import Event
from regrasp.core.labels.kinds import is_failure
from regrasp.core.records import Finding, Label, Log, times_of
from regrasp.core.series import Span, describe_duration, overlaps, rows_between, to_ns
from regrasp.core.units import NS_PER_S
from regrasp.profile.align import EpisodeSettings

SHORTEST_PIECE_NS = 10 * NS_PER_S
"""Less than this between two outages is left out with them."""
SHORTEST_OF_A_CLIP_S = 1
"""A clip is short anyway, and any piece of it may hold a verdict."""


@dataclass(frozen=True)
class CutLog:
    """The spans of a log's episodes, and a finding for each part that was cut away."""

    spans: list[Span]
    findings: list[Finding]


def cut_log(
    log: Log,
    labels: Sequence[Label],
    settings: EpisodeSettings,
    outages: Sequence[Finding] = (),
    journal: Sequence[Event] = (),
) -> CutLog:
    """The attempts within the work, parted where time restarts, and cut around `outages`.

    Only a continuous recording is cut around an outage. An attempt with one stays whole and is
    quarantined, as its pieces would pass for attempts. What would be kept whole is not cut.
    A node's clip, which has a `journal`, is a part of a continuous recording however short it is.
    """
    if journal:
        whole = cut_clip(log, labels, settings, journal)
        settings = EpisodeSettings(continuous_s=SHORTEST_OF_A_CLIP_S)
        shortest_ns = to_ns(SHORTEST_OF_A_CLIP_S)
    else:
        whole = cut_episodes(log, labels, settings)
        shortest_ns = max(SHORTEST_PIECE_NS, to_ns(settings.min_s))
    is_unplaced = any(_fails_at_an_unknown_time(label, settings) for label in labels)
    may_cut = not (settings.marks_attempts or is_unplaced)
    work = find_work(log)
    sittings = work.sittings if may_cut else [work.span_ns]
    attempts = [attempt for sitting in sittings for attempt in _within(whole, sitting)]
    findings = [*_strays(log, work.span_ns), *_breaks(sittings)]
    holes = _holes(outages, labels) if may_cut else []
    spans: list[Span] = []
    for span in _parted_at_seams(log, attempts):
        touching = (outage for outage in outages if overlaps(times_of(outage), [span]))
        is_spoilt = not all(failure_before(outage, span, labels) for outage in touching)
        pieces = _pieces(span, holes, shortest_ns, settings) if is_spoilt else []
        spans += pieces or [span]
        if pieces:
            findings += _describe_cuts(span, pieces, outages, labels)
    return CutLog([span for span in spans if span[1] - span[0] >= to_ns(settings.min_s)], findings)


def _within(spans: Sequence[Span], limits: Span) -> list[Span]:
    touching = (span for span in spans if overlaps(span, [limits]))
    return [(max(start_ns, limits[0]), min(end_ns, limits[1])) for start_ns, end_ns in touching]


def _strays(log: Log, work_ns: Span) -> Iterator[Finding]:
    first_ns, last_ns = log.span_ns
    sides = {"before": (first_ns, work_ns[0] - 1), "after": (work_ns[1] + 1, last_ns)}
    for side, span in sides.items():
        if span[0] > span[1]:
            continue
        rows = {name: rows_between(log.times(name), *span) for name in log.streams}
        counts = {name: own.stop - own.start for name, own in rows.items() if own.stop > own.start}
        count, seconds = sum(counts.values()), (span[1] - span[0]) / NS_PER_S
        message = (
            f"{count:,} {'message' if count == 1 else 'messages'} on {name_some(counts)}, up to "
            f"{describe_duration(seconds)} {side} the work, in no episode. Look at the "
            "recorder's clock, and at when it starts and stops."
        )
        stream = next(iter(counts)) if len(counts) == 1 else None
        yield Finding("stray_messages", "warning", message, stream, *span, seconds)


def _breaks(sittings: Sequence[Span]) -> Iterator[Finding]:
    for (_, last_ns), (next_ns, _) in pairwise(sittings):
        seconds = (next_ns - last_ns) / NS_PER_S
        message = (
            f"The work goes on after {describe_duration(seconds)}, in another episode. Either the "
            "recording paused, or its clock was set forward."
        )
        yield Finding("clock_jump", "warning", message, None, last_ns + 1, next_ns - 1, seconds)


def _parted_at_seams(log: Log, spans: Sequence[Span]) -> Iterator[Span]:
    """A reader's `clock_jump` ends with the first message of a later take."""
    jumps = (finding for finding in log.warnings if finding.kind == "clock_jump")
    takes_ns = np.unique([jump.end_ns for jump in jumps if jump.end_ns is not None])
    takes_ns = takes_ns.astype(np.int64)
    ends_ns = last_message_before(log, takes_ns)
    for start_ns, end_ns in spans:
        inside = rows_between(takes_ns, start_ns + 1, end_ns)
        starts, ends = [start_ns, *takes_ns[inside].tolist()], [*ends_ns[inside].tolist(), end_ns]
        parts = list(zip(starts, ends, strict=True))
        yield from [(first, last) for first, last in parts if first < last] or parts[-1:]


def _fails_at_an_unknown_time(label: Label, settings: EpisodeSettings) -> bool:
    """Nothing then tells which piece holds the failure. Nor does the outcome of a long span."""
    if label.kind != "outcome" or label.value == "success":
        return is_failure(label) and label.start_ns is None
    start_ns, end_ns = times_of(label)
    return label.start_ns is None or end_ns - start_ns >= to_ns(settings.continuous_s)


def _holes(outages: Sequence[Finding], labels: Sequence[Label]) -> list[Span]:
    """The spans to leave out, in order of their start.

    One lasts until any failure that it touches is over, so no piece begins in the midst of one.
    """
    failures, holes = _failures(labels), []
    for start_ns, end_ns in sorted(map(times_of, outages)):
        reach_ns = end_ns
        for onset_ns, over_ns in failures:
            if onset_ns <= reach_ns < over_ns:
                reach_ns = over_ns
        holes.append((start_ns, reach_ns))
    return holes


def _failures(labels: Sequence[Label]) -> list[Span]:
    """From each failure's onset to its end, or to that of the recoveries that follow it."""
    events = (label for label in labels if is_failure(label) or label.kind == "recovery")
    timed = (event for event in events if event.start_ns is not None)
    spans: list[Span] = []
    for event in sorted(timed, key=lambda event: (event.start_ns, event.kind)):
        start_ns, end_ns = times_of(event)
        if event.kind == "recovery" and spans:
            start_ns, end_ns = spans[-1][0], max(end_ns, spans.pop()[1])
        spans.append((start_ns, max(start_ns, end_ns)))
    return spans


def _pieces(
    span: Span, holes: Sequence[Span], shortest_ns: int, settings: EpisodeSettings
) -> list[Span]:
    """What is left of a span, or nothing if it is sound or is no continuous recording."""
    touching = [hole for hole in holes if overlaps(span, [hole])]
    pieces, start_ns = [], span[0]
    for first_ns, last_ns in touching:
        pieces.append((start_ns, first_ns - 1))
        start_ns = max(start_ns, last_ns + 1)
    pieces.append((start_ns, span[1]))
    pieces = [piece for piece in pieces if piece[1] - piece[0] >= shortest_ns]
    sound_ns = sum(end_ns - start_ns for start_ns, end_ns in pieces)
    return pieces if touching and sound_ns >= to_ns(settings.continuous_s) else []


def _describe_cuts(
    span: Span, pieces: Sequence[Span], outages: Sequence[Finding], labels: Sequence[Label]
) -> Iterator[Finding]:
    onsets_ns = np.sort([times_of(label)[0] for label in filter(is_failure, labels)])
    edges = [span[0] - 1, *chain.from_iterable(pieces), span[1] + 1]
    for before_ns, after_ns in zip(edges[::2], edges[1::2], strict=True):
        lost = before_ns + 1, after_ns - 1
        causes = [outage for outage in outages if overlaps(times_of(outage), [lost])]
        if lost[0] > lost[1] or not causes:
            continue
        seconds = (after_ns - before_ns) / NS_PER_S
        named = name_some(f"{cause.kind} in {cause.stream or 'the log'}" for cause in causes)
        message = (
            f"{describe_duration(seconds)} of this continuous log is left out, and the rest is "
            f"kept as episodes of their own. The cause is {named}: {causes[0].message}"
        )
        if failures := len(onsets_ns[rows_between(onsets_ns, *lost)]):
            message += f" Labelled failures that begin in this part: {failures}."
        yield Finding("cut_out", "warning", message, causes[0].stream, *lost, seconds)
