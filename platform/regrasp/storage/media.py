"""The stored form of de-identified media: a row holds a short run of one stream's frames.

8-bit pictures are an H.264 stream that stands alone. All else is exact: a NumPy file, in zstd.
"""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, groupby, islice
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regrasp.core.errors import RegraspError
from regrasp.core.records import Frame
from regrasp.core.roles import Role
from regrasp.core.schemas import MEDIA
from regrasp.core.series import ALL_TIME, Span
from regrasp.core.watchdog import as_progress
from regrasp.storage import h264
from regrasp.storage.files import DataFile, open_parquet
from regrasp.storage.h264 import Size

FORMAT_VERSION = 1

H264_COLOUR = "h264"
H264_GREY = "h264-grey"
EXACT = "npy-zstd"
MOST_FRAMES_PER_ROW = 30
MOST_EXACT_BYTES_PER_ROW = 64 * 2**20


def encode(stream: str, role: Role, frames: Iterable[Frame]) -> Iterator[pa.Table]:
    """A stream's frames as tables of one row each. The same frames give the same bytes."""
    chunks = count()
    for _, alike in groupby(frames, lambda frame: (frame.data.shape, frame.data.dtype)):
        for first in alike:
            encoding, times = _encoding_of(role, first.data), list[int]()
            run = chain([first], islice(alike, _frames_per_row(encoding, first.data) - 1))  # noqa: B031
            arrays = _noting_times(run, times)
            data = _pack_exact(list(arrays)) if encoding == EXACT else h264.pack(arrays)
            row = {
                "stream": stream,
                "role": role.value,
                "chunk": next(chunks),
                "start_ns": times[0],
                "end_ns": times[-1],
                "time_ns": times,
                "format_version": FORMAT_VERSION,
                "encoding": encoding,
                "data": data,
            }
            yield pa.Table.from_pylist([row], MEDIA)


def decode(rows: pa.Table, size: Size | None = None) -> Iterator[Frame]:
    """The frames in the stored rows of one stream of one log, in order of time.

    A frame of audio is channels x bands, in decibels. `size` is as in `decode_row`.
    """
    for row in _in_order(rows):
        for time_ns, data in zip(row["time_ns"], decode_row(row, size=size), strict=True):
            yield Frame(time_ns, data)


def frames_between(
    media: pa.Table, stream: str, start_ns: int, end_ns: int, size: Size | None = None
) -> Iterator[Frame]:
    """One stream's frames within a span. Only what they need is decoded."""
    touches = (pc.field("start_ns") <= end_ns) & (pc.field("end_ns") >= start_ns)
    for row in _in_order(media.filter(touches & (pc.field("stream") == stream))):
        times = row["time_ns"]
        wanted = [index for index, time_ns in enumerate(times) if start_ns <= time_ns <= end_ns]
        for index, data in zip(wanted, decode_row(row, wanted, size), strict=True):
            yield Frame(times[index], data)


def read_rows(
    lake: Path, files: Iterable[DataFile], span_ns: Span = ALL_TIME, stream: str | None = None
) -> Iterator[pa.Table]:
    """The rows of a log's files that touch a span, of one stream or of all.

    They come a row group at a time and no other is read, since a log's may not fit in memory.
    """
    wanted = (pc.field("start_ns") <= span_ns[1]) & (pc.field("end_ns") >= span_ns[0])
    if stream is not None:
        wanted &= pc.field("stream") == stream
    for path in (file.path(lake) for file in files if file.table == "media"):
        with open_parquet(path) as file:
            index = file.read(["stream", "start_ns", "end_ns"], use_threads=False)
            sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
            index = index.append_column("group", pa.array(np.repeat(range(len(sizes)), sizes)))
            for group in as_progress(index.filter(wanted)["group"].unique().to_pylist()):
                yield file.read_row_group(group, use_threads=False).filter(wanted)


def read_frames(
    lake: Path, files: Iterable[DataFile], stream: str, span_ns: Span = ALL_TIME
) -> Iterator[Frame]:
    """One stream's frames within a span, from a log's files."""
    for rows in read_rows(lake, files, span_ns, stream):
        yield from frames_between(rows, stream, *span_ns)


def frame_near(rows: pa.Table, time_ns: int) -> Frame:
    """The frame nearest to a time, among at least one row."""
    distance_ns = np.maximum(
        rows["start_ns"].to_numpy() - time_ns, time_ns - rows["end_ns"].to_numpy()
    )
    [row] = rows.slice(int(distance_ns.argmin()), 1).to_pylist()
    nearest = int(np.abs(np.array(row["time_ns"]) - time_ns).argmin())
    return Frame(row["time_ns"][nearest], next(decode_row(row, [nearest])))


def decode_row(
    row: Mapping[str, Any], wanted: Sequence[int] | None = None, size: Size | None = None
) -> Iterator[NDArray[Any]]:
    """The frames of one row that have these rising indices, or all of them.

    With a `size`, which is a width and a height, H.264 pictures are scaled as they are converted.
    What is stored exactly, such as depth or a 16-bit picture, keeps its own size.
    """
    if row["format_version"] > FORMAT_VERSION:
        raise RegraspError(f"{row['stream']}: stored by a newer regrasp. Upgrade to read it.")
    if row["encoding"] != EXACT:
        return h264.unpack(row["data"], wanted, size, is_grey=row["encoding"] == H264_GREY)
    arrays = _unpack_exact(row["data"])
    return iter(arrays if wanted is None else arrays[list(wanted)])


def _in_order(rows: pa.Table) -> Iterator[dict[str, Any]]:
    for index in np.argsort(rows["chunk"].to_numpy()):
        yield from rows.slice(int(index), 1).to_pylist()


def _noting_times(frames: Iterable[Frame], times: list[int]) -> Iterator[NDArray[Any]]:
    for frame in frames:
        times.append(frame.log_time_ns)
        yield frame.data


def _frames_per_row(encoding: str, data: NDArray[Any]) -> int:
    if encoding != EXACT or not data.nbytes:
        return MOST_FRAMES_PER_ROW
    return min(MOST_FRAMES_PER_ROW, ceil(MOST_EXACT_BYTES_PER_ROW / data.nbytes))


def _encoding_of(role: Role, data: NDArray[Any]) -> str:
    if role not in (Role.RGB, Role.THERMAL) or data.dtype != np.uint8 or not data.size:
        return EXACT
    return {(): H264_GREY, (3,): H264_COLOUR}.get(data.shape[2:], EXACT)


def _pack_exact(arrays: Sequence[NDArray[Any]]) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as file:
        np.save(file, np.stack(arrays), allow_pickle=False)
    return bytes(sink.getvalue())


def _unpack_exact(data: bytes) -> NDArray[Any]:
    with pa.CompressedInputStream(pa.BufferReader(data), "zstd") as file:
        return np.asarray(np.load(io.BytesIO(file.read()), allow_pickle=False))
