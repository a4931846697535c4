"""A log's de-identified frames as small JPEGs. Only the stored rows that hold them are read."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from regrasp.core.records import Frame
from regrasp.core.roles import IMAGE_ROLES
from regrasp.storage.files import DataFile, open_parquet
from regrasp.storage.media import frame_near
from regrasp.storage.tables import MEDIA

JPEG_QUALITY = 60
INDEXED = ["stream", "role", "start_ns", "end_ns"]


class StoredFrames:
    """The pictures among a log's files in the lake."""

    def __init__(self, lake: Path, files: Sequence[DataFile]) -> None:
        self._paths = [file.path(lake) for file in files if file.table == MEDIA.name]
        parts = [_with_places(MEDIA.schema.empty_table().select(INDEXED), 0, [])]
        for number, path in enumerate(self._paths):
            with open_parquet(path) as file:
                sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
                parts.append(_with_places(file.read(INDEXED, use_threads=False), number, sizes))
        self._index = pa.concat_tables(parts).filter(pc.field("role").isin(list(IMAGE_ROLES)))

    def cameras(self, start_ns: int, end_ns: int) -> set[str]:
        """The streams that have pictures around a span."""
        touches = (pc.field("start_ns") <= end_ns) & (pc.field("end_ns") >= start_ns)
        return set(self._index.filter(touches)["stream"].to_pylist())

    def near(self, stream: str, time_ns: int) -> Frame | None:
        """A stream's picture that is nearest to a time, if it has any."""
        is_own = pc.field("stream") == stream
        if not len(rows := self._index.filter(is_own)):
            return None
        starts_ns, ends_ns = rows["start_ns"].to_numpy(), rows["end_ns"].to_numpy()
        nearest = np.maximum(starts_ns - time_ns, time_ns - ends_ns).argmin()
        [row] = rows.slice(nearest, 1).to_pylist()
        with open_parquet(self._paths[row["file"]]) as file:
            group = file.read_row_group(row["group"], use_threads=False)
        frame = frame_near(group.filter(is_own), time_ns)
        return frame if frame.data.size else None


def _with_places(rows: pa.Table, file: int, group_sizes: Sequence[int]) -> pa.Table:
    groups = np.repeat(np.arange(len(group_sizes)), np.array(group_sizes, int))
    places = {"file": np.full(len(rows), file), "group": groups}
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | places)


def as_jpeg(pixels: NDArray[Any], longest_side_px: int) -> str:
    """A picture, shrunk to fit, in base 64."""
    if pixels.dtype != np.uint8:  # depth and heat use little of their type's range
        levels = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        pixels = (255 * (levels - levels.min()) / (np.ptp(levels) or 1)).astype(np.uint8)
    image = Image.fromarray(pixels).convert("RGB")
    image.thumbnail((longest_side_px, longest_side_px))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=JPEG_QUALITY, optimize=True)
    return base64.b64encode(file.getvalue()).decode()
