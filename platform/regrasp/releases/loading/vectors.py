"""Rows of numbers at the steps of windows: a camera's embeddings, and the commands in force."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp.core.arrays import Int64Array
from regrasp.core.records import LOG_TIME, Episode, group_by
from regrasp.core.series import ALL_TIME
from regrasp.releases.channel_order import Channel
from regrasp.releases.loading.cache import Held, Record, RecordFile
from regrasp.releases.windows import CachedSpan
from regrasp.storage.embeddings import read_chunks
from regrasp.storage.files import DataFile
from regrasp.storage.places import place, spelled
from regrasp.storage.release import Release
from regrasp.storage.samples import read_tables
from regrasp.storage.tables import EMBEDDINGS

EMBEDDING_TYPE = np.dtype("<f4")
ACTION_TYPE = np.dtype("<f8")


@dataclass(frozen=True)
class Vectors:
    """Rows of one length, in a file for each episode that has any."""

    shape: tuple[int]
    dtype: np.dtype[Any]
    files: Mapping[str, RecordFile]

    def fill(self, episode_id: str, times_ns: Int64Array, out: NDArray[Any]) -> Held | None:
        """Write the newest row at each time, where there is one."""
        if episode_id not in self.files:
            return None
        held = self.files[episode_id].held_at(times_ns)
        rows = b"".join(held.records[number] for number in held.numbers if number >= 0)
        has_arrived = np.not_equal(held.numbers, -1)
        out[has_arrived] = np.frombuffer(rows, self.dtype).reshape(-1, *self.shape)
        return held


def embedding_vectors(release: Release, episodes: Sequence[Episode], stream: str) -> Vectors:
    """A camera's embeddings. The release has some, though these episodes may have none."""
    lake = release.folder.lake
    by_log = {
        log_id: [file for file in files if file.table == EMBEDDINGS.name]
        for log_id, files in release.files.items()
    }
    first = next(read_chunks(lake, chain(*by_log.values()), stream, *ALL_TIME))
    files = {}
    for episode in episodes:
        if own := by_log[episode.log_id]:
            identity = [file.sha256 for file in own], stream, episode.span_ns
            files[episode.episode_id] = RecordFile(
                RecordFile.path_for(release.folder, "embeddings", *identity),
                partial(_embedding_records, spelled(lake), own, stream, episode),
                episode.length_ns,
            )
    return Vectors((first.vectors.shape[1],), EMBEDDING_TYPE, files)


def _embedding_records(
    lake: str, files: Sequence[DataFile], stream: str, episode: Episode
) -> Iterator[Record]:
    for chunk in read_chunks(place(lake), files, stream, *episode.span_ns):
        for time_ns, vector in zip(chunk.time_ns.tolist(), chunk.vectors, strict=True):
            yield time_ns, vector.astype(EMBEDDING_TYPE).tobytes()


def action_vectors(
    release: Release,
    episodes: Sequence[Episode],
    spans: Sequence[CachedSpan],
    step_ns: int,
    channels: Sequence[Channel],
) -> Vectors:
    """The values in force at each step, as recorded. A log's episodes share a file."""
    lake = spelled(release.folder.lake)
    log_of = {episode.episode_id: episode.log_id for episode in episodes}
    columns = [(channel.stream, channel.column) for channel in channels]
    files: dict[str, RecordFile] = {}
    for log_id, own in group_by(spans, lambda span: log_of[span.episode_id]).items():
        samples = [file for file in release.files[log_id] if file.table == "samples"]
        grid = [(span.start_ns, span.steps) for span in own]
        identity = [file.sha256 for file in samples], columns, grid, step_ns
        file = RecordFile(
            RecordFile.path_for(release.folder, "actions", *identity),
            partial(_action_records, lake, samples, columns, grid, step_ns),
            step_ns * sum(span.steps for span in own),
        )
        files |= {span.episode_id: file for span in own}
    return Vectors((len(channels),), ACTION_TYPE, files)


def _action_records(
    lake: str,
    files: Sequence[DataFile],
    columns: Sequence[tuple[str, str]],
    grid: Sequence[tuple[int, int]],
    step_ns: int,
) -> Iterator[Record]:
    """NaN before a channel's first sample. A message that does not carry it changes nothing."""
    grid_ns = np.unique(np.hstack([start + step_ns * np.arange(steps) for start, steps in grid]))
    streams = read_tables(place(lake), "samples", files)
    rows = np.full((len(grid_ns), len(columns)), np.nan, ACTION_TYPE)
    for position, (stream, column) in enumerate(columns):
        if stream in streams and column in streams[stream].column_names:
            sent = streams[stream].select([LOG_TIME, column]).drop_null()
            arrived = sent[LOG_TIME].to_numpy().searchsorted(grid_ns, side="right")
            rows[:, position] = np.append(np.nan, sent[column].to_numpy())[arrived]
    return zip(grid_ns.tolist(), (row.tobytes() for row in rows), strict=True)
