"""One episode along its own time axis: signals, frames, labels and findings.

Signals are downsampled for a screen by min and max, which keeps peaks and gaps.
"""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from regrasp.check.log import Channel, CheckedLog, Stream
from regrasp.core.arrays import Float64Array
from regrasp.core.records import Episode, Finding, Label, Log, Severity
from regrasp.core.roles import IMAGE_ROLES, MEDIA_ROLES, Quantity, words_of
from regrasp.core.series import rows_between
from regrasp.core.units import NS_PER_S
from regrasp.profile.schema import Profile
from regrasp.report.frames import StoredFrames, as_jpeg
from regrasp.report.people import without_boxes
from regrasp.storage.files import DataFile
from regrasp.storage.samples import read_log

BUCKETS = 240
TOP_LEVEL, NO_DATA = 254, 255
MOST_LANES = 6
MOST_TRACES = 3
JOINED_INTERVALS = 3.5
"""Samples further apart than this many usual intervals are not joined by a line."""
MOST_INFORMATIVE = Quantity.FORCE, Quantity.POSITION, Quantity.TOUCH, Quantity.VELOCITY
LESS_INFORMATIVE = Quantity.INERTIAL, Quantity.EFFORT, Quantity.UNKNOWN, Quantity.COMMAND
DRAWN_BY_DEFAULT = MOST_INFORMATIVE + LESS_INFORMATIVE
"""The quantities that are drawn though no finding names them, in this order."""
ROTATIONAL = {"torque", "angular", "gyro", "orientation", "rotation"}
"""Channels with these words have another unit than the rest of their quantity."""
MEDIA_FIGURES = ("brightness", "motion", "loudness", "peak")

MOST_STRIPS = 2
FRAMES_PER_STRIP = 6
LONGEST_SIDE_PX = 128

DECIMALS = 3


@dataclass(frozen=True)
class Sparkline:
    """In base 64, a byte for each bucket's lowest value and then one for each bucket's highest."""

    channel: str
    levels: str


@dataclass(frozen=True)
class Lane:
    """A few channels of one stream and quantity, on one scale."""

    stream: str
    low: float
    high: float
    traces: tuple[Sparkline, ...]


def draw_lanes(
    log: Log, episode: Episode, findings: Sequence[Finding] = (), *, with_media: bool = False
) -> tuple[Lane, ...]:
    """The channels that findings name, then those of their streams, then the default ones.

    The figures of cameras and microphones are among the default ones only `with_media`.
    """
    candidates = []
    for stream in CheckedLog(log, [episode], [], Profile()).streams:
        messages = " ".join(found.message for found in findings if found.stream == stream.name)
        for place, channels in enumerate(_groups(stream, messages)):
            is_named = _is_named(channels[0], messages)
            rank = not is_named, place, not messages, _rank(channels[0].quantity)
            if messages or with_media or channels[0].quantity in DRAWN_BY_DEFAULT:
                candidates.append((rank, stream.name, channels))
    candidates.sort(key=lambda candidate: candidate[0])
    lanes = (_lane(name, channels, episode) for _, name, channels in candidates[:MOST_LANES])
    return tuple(filter(None, lanes))


def _is_named(channel: Channel, messages: str) -> bool:
    name = channel.name
    return name in messages and bool(re.search(rf"(?<!\S){re.escape(name)}(?!\.?\w)", messages))


def _rank(quantity: Quantity) -> int:
    return (*DRAWN_BY_DEFAULT, quantity).index(quantity)


def _groups(stream: Stream, messages: str) -> list[list[Channel]]:
    """For each quantity a few channels. Those that the messages name come first."""
    groups: dict[tuple[Quantity, bool], list[Channel]] = {}
    by_quantity = sorted(stream.channels.values(), key=lambda channel: _rank(channel.quantity))
    for channel in sorted(by_quantity, key=lambda channel: not _is_named(channel, messages)):
        is_figure = stream.role in MEDIA_ROLES and channel.name in MEDIA_FIGURES
        is_named = stream.role not in IMAGE_ROLES and _is_named(channel, messages)
        if is_figure or is_named or channel.quantity in DRAWN_BY_DEFAULT:
            is_rotational = not ROTATIONAL.isdisjoint(words_of(channel.name))
            groups.setdefault((channel.quantity, is_rotational), []).append(channel)
    return [channels[:MOST_TRACES] for channels in groups.values()]


def _lane(stream: str, channels: Sequence[Channel], episode: Episode) -> Lane | None:
    envelopes = np.array([_envelope(channel, episode) for channel in channels])
    has_data = np.isfinite(envelopes)
    if not has_data.any():
        return None
    low, high = envelopes[has_data].min(), envelopes[has_data].max()
    # Halves, since the difference of two damaged readings may be too large for a float.
    shares = (envelopes / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5
    levels = np.where(has_data, np.round(shares * TOP_LEVEL), NO_DATA).astype(np.uint8)
    encoded = (base64.b64encode(row.tobytes()).decode() for row in levels)
    traces = map(Sparkline, (channel.name for channel in channels), encoded)
    return Lane(stream, float(low), float(high), tuple(traces))


def _envelope(channel: Channel, episode: Episode) -> Float64Array:
    """Each bucket's lowest and highest value, or NaN where the channel has none."""
    rows = rows_between(channel.time_ns, *episode.span_ns)
    finite = np.isfinite(channel.values[rows])
    values, time_ns = channel.values[rows][finite], channel.time_ns[rows][finite]
    envelope = np.full((2, BUCKETS), np.nan)
    if not len(values):
        return envelope
    places = (time_ns - episode.start_ns) * (BUCKETS / (episode.length_ns + 1))
    if len(values) > 1:
        centres, intervals = np.arange(BUCKETS) + 0.5, np.diff(places)
        is_joined = np.pad(intervals <= JOINED_INTERVALS * np.median(intervals), 1)
        between = centres[is_joined[places.searchsorted(centres)]]
        envelope[:, between.astype(int)] = np.interp(between, places, values)
    buckets, firsts = np.unique(places.astype(int).clip(max=BUCKETS - 1), return_index=True)
    envelope[:, buckets] = np.minimum.reduceat(values, firsts), np.maximum.reduceat(values, firsts)
    return envelope


@dataclass(frozen=True)
class Thumbnail:
    """A frame in base 64, at so many seconds into the episode."""

    time: float
    jpeg: str


@dataclass(frozen=True)
class Strip:
    """One camera's thumbnails, in order."""

    stream: str
    frames: tuple[Thumbnail, ...]


def _draw_strips(
    stored: StoredFrames, episode: Episode, findings: Sequence[Finding]
) -> list[Strip]:
    """Cameras with findings come first."""
    flagged = {finding.stream for finding in findings}
    cameras = sorted(stored.cameras(*episode.span_ns), key=lambda name: (name not in flagged, name))
    strips = []
    for camera in cameras[:MOST_STRIPS]:
        own = [finding for finding in findings if finding.stream == camera]
        nearest = (stored.near(camera, time_ns) for time_ns in _moments(episode, own))
        thumbnails = (
            Thumbnail(
                (frame.log_time_ns - episode.start_ns) / NS_PER_S,
                as_jpeg(frame.data, LONGEST_SIDE_PX),
            )
            for frame in nearest
            if frame and episode.start_ns <= frame.log_time_ns <= episode.end_ns
        )
        strips.append(Strip(camera, tuple(dict.fromkeys(thumbnails))))
    return strips


def _moments(episode: Episode, findings: Sequence[Finding]) -> list[int]:
    """A time in each equal part of the episode: the middle of a finding there, or the part's."""
    part_ns = episode.length_ns // FRAMES_PER_STRIP + 1
    moments = [episode.start_ns + part * part_ns + part_ns // 2 for part in range(FRAMES_PER_STRIP)]
    for finding in reversed(findings):
        if finding.start_ns is not None and finding.end_ns is not None:
            middle_ns = (finding.start_ns + finding.end_ns) // 2
            if episode.start_ns <= middle_ns <= episode.end_ns:
                moments[(middle_ns - episode.start_ns) // part_ns] = middle_ns
    return moments


@dataclass(frozen=True)
class LabelMark:
    """A label, in seconds since the episode began."""

    kind: str
    value: str
    start: float
    end: float


@dataclass(frozen=True)
class FindingMark:
    """A finding, in seconds since the episode began."""

    kind: str
    severity: Severity
    stream: str | None
    message: str
    start: float
    end: float


@dataclass(frozen=True)
class Timeline:
    """What `timeline.js` draws. Times are relative, as JavaScript cannot hold nanoseconds."""

    duration: float
    labels: tuple[LabelMark, ...]
    findings: tuple[FindingMark, ...]
    lanes: tuple[Lane, ...] = ()
    strips: tuple[Strip, ...] = ()


@dataclass(frozen=True)
class Footage:
    """The signals and frames of a timeline, for which samples and media have to be read."""

    lanes: tuple[Lane, ...] = ()
    strips: tuple[Strip, ...] = ()


NO_FOOTAGE = Footage()


def read_footage(
    lake: Path,
    files: Sequence[DataFile],
    profile: Profile,
    episodes: Sequence[tuple[Episode, Sequence[Finding]]],
) -> list[Footage]:
    """The footage of some episodes of the log with these files, chosen to show their findings."""
    log = profile.assign_roles(read_log(lake, files, "", ""))
    stored, is_only_media = StoredFrames(lake, files), set(log.roles.values()) <= MEDIA_ROLES
    return [
        Footage(
            draw_lanes(log, episode, findings, with_media=is_only_media),
            tuple(_draw_strips(stored, episode, findings)),
        )
        for episode, findings in episodes
    ]


def make_timeline(
    episode: Episode,
    labels: Sequence[Label],
    findings: Sequence[Finding] = (),
    footage: Footage = NO_FOOTAGE,
) -> Timeline:
    """The timeline of an episode, with the labels and findings that touch it cut to its span."""
    first_ns, last_ns = episode.span_ns
    duration_s = _seconds(episode.length_ns)

    def seconds(time_ns: int | None, default_s: float) -> float:
        if time_ns is None:
            return default_s
        if time_ns >= last_ns:
            return duration_s
        return _seconds(time_ns - first_ns) if time_ns > first_ns else 0.0

    def span(mark: Label | Finding) -> tuple[float, float]:
        return seconds(mark.start_ns, 0.0), seconds(mark.end_ns, duration_s)

    marked = (LabelMark(label.kind, label.value, *span(label)) for label in without_boxes(labels))
    flagged = (
        FindingMark(found.kind, found.severity, found.stream, found.message, *span(found))
        for found in findings
    )
    return Timeline(duration_s, tuple(marked), tuple(flagged), footage.lanes, footage.strips)


def _seconds(length_ns: int) -> float:
    return round(length_ns / NS_PER_S, DECIMALS)
