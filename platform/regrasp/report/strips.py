"""A few small pictures from an episode's cameras. Only de-identified media are ever read."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from regrasp.core.records import Episode, Finding
from regrasp.core.roles import IMAGE_ROLES
from regrasp.core.units import NS_PER_S
from regrasp.storage.media import frame_near

MOST_STRIPS = 2
FRAMES_PER_STRIP = 6
LONGEST_SIDE_PX = 128
JPEG_QUALITY = 60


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


def draw_strips(
    media: pa.Table, episode: Episode, findings: Sequence[Finding] = ()
) -> tuple[Strip, ...]:
    """Frames from the log's rows of the `media` table. Cameras with findings come first."""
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
    return tuple(strips)


def _moments(episode: Episode, findings: Sequence[Finding]) -> list[int]:
    """A time in each equal part of the episode: the middle of a finding there, or the part's."""
    part_ns = (episode.end_ns - episode.start_ns) // FRAMES_PER_STRIP + 1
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
