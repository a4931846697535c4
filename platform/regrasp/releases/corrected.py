"""Labels and frames on the corrected clock, where signals are put on it.

A label is stated in receive time, and each stream arrives with its own delay. So a label moves
with the stream that shows it: the one that changes most sharply at its time.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.align.examples import Clock
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import LOG_TIME, STAMP, Episode, Frame
from regrasp.storage.release import Release
from regrasp.storage.samples import read_clocks

NEAR_NS = 50_000_000
SHARP = 8
"""As a multiple of a column's mean change from row to row. Noise stays below it."""


def labels_on(release: Release, clock: Clock) -> pa.Table:
    """The release's labels. Each stays within its episode, and keeps the ends that they share."""
    labels = release.part("labels")
    if clock == "received":
        return labels
    episodes = release.part("episodes")
    owners = episodes.take(pc.index_in(labels["episode_id"], episodes["episode_id"]))
    firsts_ns, lasts_ns = (owners[name].to_numpy() for name in ("start_ns", "end_ns"))
    times_ns = np.array([labels[name].to_numpy() for name in ("start_ns", "end_ns")])
    moves = (times_ns != [firsts_ns, lasts_ns]) | (times_ns[0] == times_ns[1])
    numbered = labels.select(["log_id"]).append_column("row", pa.array(np.arange(len(labels))))
    for log in numbered.group_by("log_id").aggregate([("row", "list")]).to_pylist():
        rows = np.array(log["row_list"])
        sides, places = moves[:, rows].nonzero()
        if len(places):
            streams = _streams_of(release, log["log_id"])
            edges = sides, rows[places]
            times_ns[edges] -= [_delay_ns(streams, at_ns) for at_ns in times_ns[edges]]
    starts_ns, ends_ns = times_ns.clip(firsts_ns, lasts_ns)
    for name, values in {"start_ns": starts_ns, "end_ns": np.maximum(starts_ns, ends_ns)}.items():
        labels = labels.set_column(labels.column_names.index(name), name, pa.array(values))
    return labels


def timed_frames(
    release: Release, episode: Episode, stream: str, clock: Clock
) -> Iterator[tuple[Frame, int]]:
    """An episode's frames as they are stored, each with its time on a clock."""
    taken_ns: dict[int, int] = {}
    if clock == "corrected":
        media = release.media(episode).filter(pc.field("stream") == stream)
        received_ns = pc.list_flatten(media["time_ns"]).to_numpy()
        corrected_ns = frame_times(release, episode.log_id, stream, received_ns)
        taken_ns = dict(zip(received_ns.tolist(), corrected_ns.tolist(), strict=True))
    for frame in release.frames(episode, stream):
        yield frame, taken_ns.get(frame.log_time_ns, frame.log_time_ns)


def frame_times(release: Release, log_id: str, stream: str, received_ns: Int64Array) -> Int64Array:
    """When a stream's frames were taken, from when they arrived."""
    clocks = read_clocks(release.folder.lake, release.files[log_id])
    if stream not in clocks:
        return received_ns
    # Sound is stored at other times than its messages have, so it is the delay that carries over.
    arrivals_ns = release.log(log_id).times(stream)
    rows = np.minimum(arrivals_ns.searchsorted(received_ns), len(arrivals_ns) - 1)
    return received_ns - (arrivals_ns - clocks[stream])[rows]


@dataclass(frozen=True)
class _Stream:
    received_ns: Int64Array
    delay_ns: Int64Array
    sharpness: Float64Array

    def near(self, time_ns: int) -> tuple[float, int]:
        """The sharpest change near a time, less for being far from it, and that row's delay."""
        first, stop = self.received_ns.searchsorted([time_ns - NEAR_NS, time_ns + NEAR_NS + 1])
        if first == stop:
            return 0.0, int(self.delay_ns[max(first - 1, 0)])
        nearness = 1 - np.abs(self.received_ns[first:stop] - time_ns) / (2 * NEAR_NS)
        scores = self.sharpness[first:stop] * nearness
        return float(scores.max()), int(self.delay_ns[first + scores.argmax()])


def _streams_of(release: Release, log_id: str) -> list[_Stream]:
    log, clocks = release.log(log_id), read_clocks(release.folder.lake, release.files[log_id])
    return [
        _Stream(log.times(name), log.times(name) - clocks[name], _sharpness(table))
        for name, table in log.streams.items()
        if name in clocks and len(table) > 1
    ]


def _sharpness(table: pa.Table) -> Float64Array:
    """Each row's largest change from the row before, as a multiple of its column's mean change."""
    sharpness = np.zeros(len(table))
    for column in table.drop_columns([LOG_TIME, STAMP]).columns:
        if pa.types.is_string(column.type):
            codes = column.combine_chunks().dictionary_encode(null_encoding="encode").indices
            changes = (np.diff(codes.to_numpy()) != 0).astype(np.float64)
        else:
            values = np.asarray(column.to_numpy(), np.float64)
            changes = np.nan_to_num(np.abs(np.diff(np.where(np.isfinite(values), values, np.nan))))
        if changes.any():
            sharpness[1:] = np.maximum(sharpness[1:], changes / changes.mean())
    return sharpness


def _delay_ns(streams: list[_Stream], time_ns: int) -> int:
    """Where no stream shows anything, the median of their delays."""
    if not streams:
        return 0
    near = [stream.near(time_ns) for stream in streams]
    sharpness, delay_ns = max(near)
    return delay_ns if sharpness >= SHARP else int(np.median([delay for _, delay in near]))
