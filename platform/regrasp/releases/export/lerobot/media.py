"""A release's de-identified frames, one for each step of an episode."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regrasp.align.examples import Clock
from regrasp.core.arrays import Int64Array
from regrasp.core.records import Episode, group_by
from regrasp.core.roles import Role
from regrasp.releases.corrected import frame_times
from regrasp.releases.export.lerobot.content import newest_at
from regrasp.storage.files import open_parquet
from regrasp.storage.media import decode
from regrasp.storage.release import Release

INDEX_COLUMNS = ["stream", "role", "chunk", "time_ns"]


@dataclass(frozen=True)
class StoredStream:
    """What one log holds of a stream of frames."""

    role: Role
    time_ns: Int64Array


@dataclass(frozen=True)
class Media:
    """Knows which frames there are without decoding any."""

    release: Release
    clock: Clock

    @cached_property
    def by_log(self) -> dict[str, dict[str, StoredStream]]:
        return {log_id: self._index_of(log_id) for log_id in self.release.files}

    def sample(self, stream: str) -> NDArray[Any] | None:
        """The first frame that any log has of a stream."""
        for log_id in (log_id for log_id, streams in self.by_log.items() if stream in streams):
            for file in self.release.files[log_id]:
                if file.table == "media":
                    with open_parquet(file.path(self.release.folder.lake)) as parquet:
                        for group in range(parquet.num_row_groups):
                            names = parquet.read_row_group(group, ["stream"])["stream"]
                            if stream in names.to_pylist():
                                rows = _of_stream(parquet.read_row_group(group), stream)
                                return next(decode(rows)).data
        return None

    def times(self, log_id: str, stream: str) -> Int64Array:
        stored = self.by_log[log_id].get(stream)
        return stored.time_ns if stored else np.empty(0, np.int64)

    def held(
        self, episode: Episode, stream: str, step_ns: Int64Array, blank: NDArray[Any]
    ) -> Iterator[NDArray[Any]]:
        """The newest frame at each step, or before any the first. Without any, the blank one."""
        rows = _of_stream(self.release.media(episode), stream).sort_by("chunk")
        if not len(rows):
            yield from [blank] * len(step_ns)
            return
        taken_ns = pc.list_flatten(rows["time_ns"]).to_numpy()
        if self.clock == "corrected":
            taken_ns = frame_times(self.release, episode.log_id, stream, taken_ns)
        # Rows that share a time, as a coarse clock leaves them, still have a frame each.
        is_one_each = np.array_equal(taken_ns, step_ns)
        newest = np.arange(len(step_ns)) if is_one_each else newest_at(taken_ns, step_ns)
        for frame, repeats in zip(decode(rows), np.bincount(newest).tolist(), strict=False):
            yield from [frame.data] * repeats

    def _index_of(self, log_id: str) -> dict[str, StoredStream]:
        rows = []
        for file in self.release.files[log_id]:
            if file.table == "media":
                with open_parquet(file.path(self.release.folder.lake)) as parquet:
                    rows += parquet.read(INDEX_COLUMNS, use_threads=False).to_pylist()
        rows.sort(key=lambda row: row["chunk"])
        return {
            stream: StoredStream(
                Role(own[0]["role"]), np.concatenate([row["time_ns"] for row in own])
            )
            for stream, own in group_by(rows, lambda row: row["stream"]).items()
        }


def _of_stream(rows: pa.Table, stream: str) -> pa.Table:
    return rows.filter(pc.field("stream") == stream)
