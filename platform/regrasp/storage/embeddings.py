"""A camera's embeddings as rows of the `embeddings` table, and back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import Float32Array, Int64Array
from regrasp.core.errors import RegraspError
from regrasp.core.series import EARLIEST_NS, LATEST_NS
from regrasp.storage.files import DataFile, open_parquet
from regrasp.storage.tables import EMBEDDINGS
from regrasp_runtime.image_figures import SIDE

FORMAT_VERSION = 1
FRAMES_PER_ROW = 128
LARGEST = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Embeddings:
    """What a backbone made of some frames of one camera, in order of time."""

    time_ns: Int64Array
    """When each frame arrived."""
    vectors: Float32Array
    """Frames x width: the whole picture."""
    regions: Float32Array
    """Frames x 4 rows x 4 columns x depth: its parts, from the top left."""
    backbone: str
    weights_sha256: str
    rate_hz: float
    """The greatest rate at which frames were embedded. The camera may have been slower."""

    def between(self, start_ns: int, end_ns: int) -> "Embeddings":
        """The frames within a span, with both ends included."""
        within = (self.time_ns >= start_ns) & (self.time_ns <= end_ns)
        vectors, regions = self.vectors[within], self.regions[within]
        return replace(self, time_ns=self.time_ns[within], vectors=vectors, regions=regions)


def as_stored(values: Float32Array) -> Float32Array:
    """Rounded to half precision. Delta has no such type, but the zero bits compress away."""
    return values.clip(-LARGEST, LARGEST).astype(np.float16).astype(np.float32)


def joined(chunks: Sequence[Embeddings]) -> Embeddings | None:
    """Consecutive chunks of one camera as one, or None if there is none."""
    if not chunks:
        return None
    return replace(
        chunks[0],
        time_ns=np.concatenate([chunk.time_ns for chunk in chunks]),
        vectors=np.concatenate([chunk.vectors for chunk in chunks]),
        regions=np.concatenate([chunk.regions for chunk in chunks]),
    )


def as_row(stream: str, chunk: int, embeddings: Embeddings, media_hash: str) -> pa.Table:
    """One row of the table, without its `log_id`."""
    row = {
        "stream": stream,
        "chunk": chunk,
        "start_ns": embeddings.time_ns[0],
        "end_ns": embeddings.time_ns[-1],
        "time_ns": embeddings.time_ns,
        "format_version": FORMAT_VERSION,
        "backbone": embeddings.backbone,
        "weights_sha256": embeddings.weights_sha256,
        "media_hash": media_hash,
        "rate_hz": embeddings.rate_hz,
        "width": embeddings.vectors.shape[1],
        "depth": embeddings.regions.shape[-1],
        "vectors": embeddings.vectors.ravel(),
        "regions": embeddings.regions.ravel(),
    }
    return pa.Table.from_pylist([row], EMBEDDINGS.schema.remove(0))


def read_embeddings(
    lake: Path,
    files: Iterable[DataFile],
    stream: str,
    start_ns: int = EARLIEST_NS,
    end_ns: int = LATEST_NS,
) -> Embeddings | None:
    """One camera's embeddings within a span of a log, or None if it has none there.

    `files` are that log's. Only the rows that touch the span are read.
    """
    chunks = read_chunks(lake, files, stream, start_ns, end_ns)
    return joined(list(chunks))


def read_chunks(
    lake: Path, files: Iterable[DataFile], stream: str, start_ns: int, end_ns: int
) -> Iterator[Embeddings]:
    """What `read_embeddings` joins, a row at a time."""
    touches = (pc.field("start_ns") <= end_ns) & (pc.field("end_ns") >= start_ns)
    for path in _paths(lake, files):
        with open_parquet(path) as file:
            spans = file.read(["stream", "start_ns", "end_ns"], use_threads=False)
            # Each row is a row group of its own.
            spans = spans.append_column("group", pa.arange(0, len(spans)))
            for group in spans.filter(touches & (pc.field("stream") == stream))["group"]:
                row = file.read_row_group(group.as_py(), use_threads=False)
                if len((chunk := _from_row(row).between(start_ns, end_ns)).time_ns):
                    yield chunk


def embedded_streams(lake: Path, files: Iterable[DataFile]) -> list[str]:
    """The cameras of which some files hold embeddings, sorted."""
    streams: set[str] = set()
    for path in _paths(lake, files):
        with open_parquet(path) as file:
            streams.update(file.read(["stream"], use_threads=False)["stream"].to_pylist())
    return sorted(streams)


def _paths(lake: Path, files: Iterable[DataFile]) -> list[Path]:
    return [file.path(lake) for file in files if file.table == EMBEDDINGS.name]


def _from_row(row: pa.Table) -> Embeddings:
    def cell(name: str) -> Any:
        return row[name][0].as_py()

    if cell("format_version") > FORMAT_VERSION:
        raise RegraspError(f"{cell('stream')}: embedded by a newer regrasp. Upgrade to read it.")
    arrays = (row[name][0].values.to_numpy() for name in ("time_ns", "vectors", "regions"))
    time_ns, vectors, regions = arrays
    return Embeddings(
        time_ns,
        vectors.reshape(-1, cell("width")),
        regions.reshape(-1, SIDE, SIDE, cell("depth")),
        cell("backbone"),
        cell("weights_sha256"),
        cell("rate_hz"),
    )
