"""Which frames of a video belong to which rows of a LeRobot episode."""

from collections.abc import Mapping
from itertools import compress
from pathlib import Path

import numpy as np

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import Finding
from regrasp.core.roles import camera_role
from regrasp.core.units import NS_PER_S
from regrasp.ingest.containers.lerobot_index import EpisodeRow, LeRobotIndex
from regrasp.ingest.containers.recording import LogBuilder, Media, Steps
from regrasp.ingest.video import Video, open_video
from regrasp.storage.outages import raise_if_outage


def add_video(
    recording: LogBuilder,
    camera: str,
    path: Path | None,
    index: LeRobotIndex,
    episode: int,
    steps: Steps,
) -> None:
    """Add a camera with a row for each frame that it has, or say why it has none."""
    if path is None:
        message = f"info.json lists {camera}, but its video is not there. Copy it, or unlist it."
        recording.warnings.append(Finding("missing_stream", "warning", message, camera))
        return
    try:
        video = open_video(path)
    except UnreadableLogError as error:
        raise_if_outage(error)
        lost = len(steps.numbers)
        recording.warnings.append(Finding("undecodable", "warning", str(error), camera, value=lost))
        return
    first, stop = 0, len(video)
    if index.entries is not None:
        first, stop = _span(video, camera, index.entries, episode, index.info.fps)
    recording.count_frames(camera, stop - first, len(steps.numbers))
    rows, frames = _pair(steps, video.time_ns[first:stop], index.info.fps)
    shown = np.isin(np.arange(stop - first), frames)
    recording.streams[camera] = Media(
        Steps(rows, steps.clock),
        camera_role(camera),
        lambda: compress(video.pictures(first, stop), shown),
        lambda: video.digest(first, stop),
    )


def _span(
    video: Video, camera: str, entries: Mapping[int, EpisodeRow], episode: int, fps: float
) -> tuple[int, int]:
    """An episode's frames in a file that holds many.

    Its stated start is a sum of the rounded durations before it, which can be off by frames. Where
    whole numbers of frames account for the file exactly, those are summed instead.
    """
    own = entries[episode].clips[camera]
    sharing = sorted(
        (clip.from_timestamp, number, clip.to_timestamp, entry.length)
        for number, entry in entries.items()
        if (clip := entry.clips.get(camera))
        and (clip.chunk_index, clip.file_index) == (own.chunk_index, own.file_index)
    )
    starts_s, numbers, ends_s, lengths = np.array(sharing).T
    place = numbers.tolist().index(episode)
    for counts in (np.rint((ends_s - starts_s) * fps), lengths):
        if counts.sum() == len(video) and counts.min() >= 0:
            return int(counts[:place].sum()), int(counts[: place + 1].sum())
    edges_ns = (np.array([starts_s[place], ends_s[place]]) - 0.5 / fps) * NS_PER_S
    first, stop = np.searchsorted(video.time_ns, edges_ns).tolist()
    return first, max(first, stop)


def _pair(steps: Steps, frame_ns: Int64Array, fps: float) -> tuple[Int64Array, Int64Array]:
    """Rows and their frames: in order if there are as many of each, else by their times."""
    if len(frame_ns) == len(steps.numbers):
        return steps.numbers, steps.numbers
    row_s = steps.clock.values if steps.clock else steps.numbers / fps
    beats = [np.rint((times - times[:1]) * fps) for times in (row_s, frame_ns / NS_PER_S)]
    _, rows, frames = np.intersect1d(beats[0], beats[1], return_indices=True)
    return np.sort(rows), frames
