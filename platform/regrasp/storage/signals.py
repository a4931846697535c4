"""A log's grid as rows of the `signals` table, and back."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.core.records import Signals
from regrasp.core.signals import between, select
from regrasp.storage.files import DataFile, LogWriter, open_parquet

STEPS_PER_CHUNK = 2048
FIELDS = ("last", "low", "high", "age_s")


def write_signals(writer: LogWriter, signals: Signals) -> None:
    """One row for each channel and chunk, and a row group for each chunk."""
    count = len(signals.channels)
    for first in range(0, len(signals.time_ns) if count else 0, STEPS_PER_CHUNK):
        steps = slice(first, first + STEPS_PER_CHUNK)
        time_ns = signals.time_ns[steps]
        offsets = pa.array(np.arange(count + 1, dtype=np.int32) * len(time_ns))
        lists = {field: getattr(signals, field)[steps].T.ravel() for field in FIELDS}
        lists["time_ns"] = np.tile(time_ns, count)
        rows = {name: pa.ListArray.from_arrays(offsets, values) for name, values in lists.items()}
        span = {"start_ns": np.full(count, time_ns[0]), "end_ns": np.full(count, time_ns[-1])}
        writer.write("signals", pa.table({"channel": signals.channels, **span, **rows}))


def read_signals(
    lake: Path, files: Sequence[DataFile], start_ns: int, end_ns: int, channels: Sequence[str]
) -> Signals:
    """The steps within a span, reading only the chunks that hold them."""
    chunks = [
        chunk
        for file in files
        if file.table == "signals"
        for chunk in _chunks_within(file.path(lake), start_ns, end_ns)
    ]
    if not chunks:
        return no_signals(channels)

    def matrix(field: str) -> NDArray[Any]:
        by_channel = [_values(chunk[field]).reshape(len(chunk), -1) for chunk in chunks]
        return np.ascontiguousarray(np.concatenate(by_channel, axis=1).T)

    time_ns = np.concatenate([chunk["time_ns"][0].values.to_numpy() for chunk in chunks])
    held = tuple(chunks[0]["channel"].to_pylist())
    signals = Signals(time_ns, held, *map(matrix, FIELDS))
    return select(between(signals, start_ns, end_ns), channels)


def channels_held(lake: Path, files: Iterable[DataFile], wanted: Sequence[str]) -> tuple[str, ...]:
    """Those of some channels that any of the files holds. It reads no more files than it must."""
    unseen = set(wanted)
    for file in files:
        if unseen and file.table == "signals":
            with open_parquet(file.path(lake)) as parquet:
                unseen -= set(parquet.read_row_group(0, ["channel"])["channel"].to_pylist())
    return tuple(channel for channel in wanted if channel not in unseen)


def no_signals(channels: Sequence[str]) -> Signals:
    """These channels over no steps."""
    nothing = np.empty((0, len(channels)), np.float32)
    return Signals(np.empty(0, np.int64), tuple(channels), *[nothing] * len(FIELDS))


def _chunks_within(path: Path, start_ns: int, end_ns: int) -> list[pa.Table]:
    with open_parquet(path) as file:
        starts, ends = map(file.schema_arrow.get_field_index, ("start_ns", "end_ns"))
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        return [
            file.read_row_group(index, use_threads=False)
            for index, group in enumerate(groups)
            if group.column(starts).statistics.min <= end_ns
            and group.column(ends).statistics.max >= start_ns
        ]


def _values(lists: pa.ChunkedArray) -> NDArray[Any]:
    values: NDArray[Any] = lists.combine_chunks().flatten().to_numpy()
    return values
