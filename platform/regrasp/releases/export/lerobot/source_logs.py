"""The LeRobot episodes that a release's logs were, and what the lake holds of their features."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.core.roles import IMAGE_ROLES, MEDIA_ROLES, Role
from regrasp.core.spelling import in_natural_order
from regrasp.core.units import NS_PER_S
from regrasp.releases.export.lerobot.content import CAMERA_SIDES
from regrasp.releases.export.lerobot.media import Media
from regrasp.storage.files import read_files
from regrasp.storage.layouts import NO_TASK, Feature, Layout, read_layout

EPISODE_IN_NAME = re.compile(r"(^|/)(data/(.*/)?)?episode_[^/]*$")
RATE_DIGITS = 2


@dataclass(frozen=True)
class SourceLog:
    """A log with its place in its source."""

    log_id: str
    profile: str
    dataset: str
    """The dataset's folder below the profile's logs, as its stored name gives it."""
    number: int
    layout: Layout
    is_inferred: bool
    """Whether the release has no layout of it, so that its streams had to stand for one."""
    channels: Mapping[str, Sequence[str]]
    """The numeric columns that are stored of each stream that has rows."""


def source_logs(media: Media) -> list[SourceLog] | None:
    """In the order of their sources. None unless every log of the release was LeRobot's."""
    release = media.release
    rows = release.part("logs").select(["log_id", "log", "format", "raw_part"]).to_pylist()
    if any(row["format"] != "lerobot" for row in rows):
        return None
    logs = []
    for row in rows:
        log_id, files = row["log_id"], release.files[row["log_id"]]
        streams = read_files(release.folder.lake, "streams", files).to_pylist()
        channels = {
            stream["stream"]: stream["channels"]
            for stream in streams
            if stream["count"] and Role(stream["role"]) not in MEDIA_ROLES
        }
        stored = read_layout(release.folder.lake, files)
        layout = stored or _inferred(media, log_id)
        profile, dataset = (
            files[0].owner or release.folder.name,
            EPISODE_IN_NAME.sub("", row["log"]),
        )
        number = int(row["raw_part"])
        logs.append(SourceLog(log_id, profile, dataset, number, layout, not stored, channels))
    profiles = list(dict.fromkeys(log.profile for log in logs))
    return sorted(
        logs,
        key=lambda log: (profiles.index(log.profile), in_natural_order(log.dataset), log.number),
    )


def _inferred(media: Media, log_id: str) -> Layout:
    """Each stream was a feature, and has kept its name, its type and the order of its values."""
    log, features = media.release.log(log_id), {}
    for stream, role in log.roles.items():
        if role in IMAGE_ROLES:
            features[stream] = Feature("image" if role is Role.DEPTH else "video", [], CAMERA_SIDES)
        elif role not in MEDIA_ROLES and (channels := log.channels(stream)):
            is_unnamed = channels in (["value"], list(map(str, range(len(channels)))))
            names = None if is_unnamed else channels
            features[stream] = Feature(log.types[stream], [len(channels)], names, channels)
    time_ns = max(map(log.times, log.streams), key=len)
    step_ns = np.median(np.diff(time_ns)) if len(time_ns) > 1 else 0
    fps = round(NS_PER_S / step_ns, RATE_DIGITS) if step_ns else media.release.profile.align.rate_hz
    return Layout(time_ns, np.full(len(time_ns), NO_TASK), {}, fps, features=features)
