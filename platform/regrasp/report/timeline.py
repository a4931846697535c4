"""One episode along its own time axis: findings, labels, frames and signals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from regrasp.core.records import Episode, Finding, Label, Severity
from regrasp.core.units import NS_PER_S
from regrasp.profile.schema import Profile
from regrasp.report.lanes import Lane, draw_lanes
from regrasp.report.strips import Strip, draw_strips
from regrasp.storage.files import DataFile, read_files
from regrasp.storage.samples import read_log

DECIMALS = 3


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
        Footage(draw_lanes(log, episode, findings), draw_strips(media, episode, findings))
        for episode, findings in episodes
    ]


def make_timeline(
    episode: Episode,
    labels: Sequence[Label],
    findings: Sequence[Finding] = (),
    footage: Footage = NO_FOOTAGE,
) -> Timeline:
    """The timeline of an episode, with the labels and findings that touch it cut to its span."""
    first_ns, last_ns = episode.start_ns, episode.end_ns
    duration_s = _seconds(last_ns - first_ns)

    def seconds(time_ns: int | None, default_s: float) -> float:
        if time_ns is None:
            return default_s
        if time_ns >= last_ns:
            return duration_s
        return _seconds(time_ns - first_ns) if time_ns > first_ns else 0.0

    def span(mark: Label | Finding) -> tuple[float, float]:
        return seconds(mark.start_ns, 0.0), seconds(mark.end_ns, duration_s)

    return Timeline(
        duration_s,
        tuple(LabelMark(label.kind, label.value, *span(label)) for label in labels),
        tuple(
            FindingMark(
                finding.kind, finding.severity, finding.stream, finding.message, *span(finding)
            )
            for finding in findings
        ),
        footage.lanes,
        footage.strips,
    )


def _seconds(length_ns: int) -> float:
    return round(length_ns / NS_PER_S, DECIMALS)
