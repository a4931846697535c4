"""One episode along its own time axis: findings, labels, frames and signals."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from regrasp.core.records import Episode, Finding, Label, Severity
from regrasp.core.roles import IMAGE_ROLES
from regrasp.core.units import NS_PER_S
from regrasp.profile.schema import Profile
from regrasp.report.lanes import Lane, draw_lanes
from regrasp.storage.files import DataFile, read_files
from regrasp.storage.media import frame_near
from regrasp.storage.samples import read_log

MOST_STRIPS = 2
FRAMES_PER_STRIP = 6
LONGEST_SIDE_PX = 128
JPEG_QUALITY = 60

DECIMALS = 3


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


def _draw_strips(media: pa.Table, episode: Episode, findings: Sequence[Finding]) -> list[Strip]:
    """Frames from the log's de-identified `media`. Cameras with findings come first."""
    touching = (pc.field("start_ns") <= episode.end_ns) & (pc.field("end_ns") >= episode.start_ns)
    media = media.filter(touching & pc.field("role").isin(list(IMAGE_ROLES)))
    flagged = {finding.stream for finding in findings}
    cameras = sorted(set(media["stream"].to_pylist()), key=lambda name: (name not in flagged, name))
    strips = []
    for camera in cameras[:MOST_STRIPS]:
        rows = media.filter(pc.field("stream") == camera)
        own = [finding for finding in findings if finding.stream == camera]
        nearest = (frame_near(rows, time_ns) for time_ns in _moments(episode, own))
        thumbnails = (
            Thumbnail((frame.log_time_ns - episode.start_ns) / NS_PER_S, _jpeg(frame.data))
            for frame in nearest
            if frame.data.size and episode.start_ns <= frame.log_time_ns <= episode.end_ns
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


def _jpeg(pixels: NDArray[Any]) -> str:
    if pixels.dtype != np.uint8:  # depth and heat use little of their type's range
        levels = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        pixels = (255 * (levels - levels.min()) / (np.ptp(levels) or 1)).astype(np.uint8)
    image = Image.fromarray(pixels).convert("RGB")
    image.thumbnail((LONGEST_SIDE_PX, LONGEST_SIDE_PX))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=JPEG_QUALITY, optimize=True)
    return base64.b64encode(file.getvalue()).decode()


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
    media = read_files(lake, "media", files)
    return [
        Footage(draw_lanes(log, episode, findings), tuple(_draw_strips(media, episode, findings)))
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

    marked = (LabelMark(label.kind, label.value, *span(label)) for label in labels)
    flagged = (
        FindingMark(found.kind, found.severity, found.stream, found.message, *span(found))
        for found in findings
    )
    return Timeline(duration_s, tuple(marked), tuple(flagged), footage.lanes, footage.strips)


def _seconds(length_ns: int) -> float:
    return round(length_ns / NS_PER_S, DECIMALS)
