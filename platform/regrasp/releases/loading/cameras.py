"""A camera's de-identified frames at the steps of windows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from torch.nn.functional import interpolate

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UsageError
from regrasp.core.records import Episode, Frame
from regrasp.core.roles import IMAGE_ROLES, Role
from regrasp.releases.loading.cache import Held, Record, RecordFile
from regrasp.releases.loading.frame_codecs import LosslessCodec, Mpeg2Codec, Picture
from regrasp.storage.files import DataFile, map_files, open_parquet
from regrasp.storage.h264 import MOST_PIXELS_IN_FULL_COLOUR
from regrasp.storage.media import frames_between
from regrasp.storage.places import place, spelled
from regrasp.storage.release import Release

Size = tuple[int, int]
"""Height and width in pixels, in torch's order."""
COLOURS = 3
METRES_PER_MILLIMETRE = 1e-3


@dataclass(frozen=True)
class Footage:
    """Where a camera's frames lie in the lake."""

    role: Role
    files: dict[str, list[DataFile]]
    """By `log_id`, for the logs that have the camera."""


@dataclass(frozen=True)
class FrameLayout:
    """The form in which a camera's frames are given."""

    shape: tuple[int, int, int]
    """Channels, height and width."""
    dtype: str
    is_depth: bool
    is_resized: bool
    is_lossless: bool

    @property
    def codec(self) -> Mpeg2Codec | LosslessCodec:
        if self.is_lossless:
            return LosslessCodec(METRES_PER_MILLIMETRE if self.is_depth else None)
        return Mpeg2Codec()

    def __str__(self) -> str:
        channels, height, width = self.shape
        return f"{channels} x {height} x {width} {self.dtype}"


class CameraFrames:
    """One camera in some episodes. Each episode has a file of its own, so no frame crosses over."""

    def __init__(
        self,
        release: Release,
        episodes: Sequence[Episode],
        stream: str,
        footage: Footage,
        size: Size | None,
        lossless: bool,
    ) -> None:
        lake = release.folder.lake
        filmed = [episode for episode in episodes if episode.log_id in footage.files]
        first = _first_frame(lake, stream, footage, filmed)
        layout = _layout_of(first.data, footage.role, size, lossless)
        self.shape, self.dtype, self._codec = layout.shape, np.dtype(layout.dtype), layout.codec
        self.files = {}
        for episode in filmed:
            files = footage.files[episode.log_id]
            identity = [file.sha256 for file in files], stream, episode.span_ns, layout
            self.files[episode.episode_id] = RecordFile(
                RecordFile.path_for(release.folder, "frames", *identity),
                partial(_records, spelled(lake), files, stream, episode, layout),
                episode.length_ns,
            )

    def fill(self, episode_id: str, times_ns: Int64Array, out: NDArray[Any]) -> Held | None:
        """Write the newest frame at each time, where there is one."""
        if episode_id not in self.files:
            return None
        held = self.files[episode_id].held_at(times_ns, self._codec.group)
        self._codec.decode(held, out)
        return held


def find_cameras(release: Release) -> dict[str, Footage]:
    """The streams of pictures that a release has stored. Only the files' footers are read."""
    media = [
        (log_id, file)
        for log_id, files in release.files.items()
        for file in files
        if file.table == "media"
    ]
    roles = map_files(_roles_in, [file.path(release.folder.lake) for _, file in media])
    cameras: dict[str, Footage] = {}
    for (log_id, file), of_file in zip(media, roles, strict=True):
        for stream, role in of_file.items():
            if role in IMAGE_ROLES:
                footage = cameras.setdefault(stream, Footage(role, {}))
                footage.files.setdefault(log_id, []).append(file)
    return dict(sorted(cameras.items()))


def _roles_in(path: Path) -> dict[str, Role]:
    with open_parquet(path) as file:
        return {stream: Role(role) for stream, role in _rows_of(file, "stream", "role")}


def _rows_of(file: pq.ParquetFile, *columns: str) -> Iterator[list[Any]]:
    """Each row of a media file is a row group, whose statistics therefore are its values."""
    positions = list(map([column.path for column in file.schema].index, columns))
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        yield [group.column(position).statistics.min for position in positions]


def _frames(
    paths: Iterable[Path], stream: str, span_ns: tuple[int, int], size: Size | None = None
) -> Iterator[Frame]:
    """A row at a time, since a log's media may be larger than memory."""
    for path in paths:
        with open_parquet(path) as file:
            rows = _rows_of(file, "stream", "start_ns", "end_ns")
            for group, (name, start_ns, end_ns) in enumerate(rows):
                if name == stream and start_ns <= span_ns[1] and end_ns >= span_ns[0]:
                    row = file.read_row_group(group, use_threads=False)
                    yield from frames_between(row, stream, *span_ns, size[::-1] if size else None)


def _first_frame(lake: Path, stream: str, footage: Footage, episodes: Sequence[Episode]) -> Frame:
    """Of these episodes. If they have none, any shows how large their missing frames are."""
    always = np.iinfo(np.int64).min, np.iinfo(np.int64).max
    spans = [(episode.log_id, episode.span_ns) for episode in episodes]
    return next(
        frame
        for log_id, span_ns in [*spans, *((log_id, always) for log_id in footage.files)]
        for frame in _frames((file.path(lake) for file in footage.files[log_id]), stream, span_ns)
    )


def _layout_of(pixels: NDArray[Any], role: Role, size: Size | None, lossless: bool) -> FrameLayout:
    """8-bit pictures have three colours, as backbones expect. All else becomes float32."""
    is_8_bit = pixels.dtype == np.uint8 and role is not Role.DEPTH
    height, width = size or pixels.shape[:2]
    channels = COLOURS if is_8_bit else _with_channels(pixels).shape[2]
    return FrameLayout(
        shape=(channels, height, width),
        dtype="uint8" if is_8_bit else "float32",
        is_depth=role is Role.DEPTH,
        is_resized=size is not None,
        is_lossless=lossless or not is_8_bit or height * width <= MOST_PIXELS_IN_FULL_COLOUR,
    )


def _records(
    lake: str, files: Sequence[DataFile], stream: str, episode: Episode, layout: FrameLayout
) -> Iterator[Record]:
    paths = [file.path(place(lake)) for file in files]
    size = layout.shape[1:] if layout.is_resized else None
    role = Role.DEPTH if layout.is_depth else Role.RGB

    def pictures() -> Iterator[Picture]:
        for frame in _frames(paths, stream, episode.span_ns, size):
            found = _layout_of(frame.data, role, size, layout.is_lossless)
            if found != layout:
                raise _unlike(stream, episode, found, layout)
            yield frame.log_time_ns, _conformed(frame.data, layout)

    return layout.codec.encode(pictures())


def _unlike(stream: str, episode: Episode, found: FrameLayout, first: FrameLayout) -> UsageError:
    is_only_the_size = (found.shape[0], found.dtype) == (first.shape[0], first.dtype)
    way_out = (
        f"Give `windows()` one size for them all, such as size={first.shape[1:]}."
        if is_only_the_size
        else "Leave the camera out of `frames`, or the log out with `regrasp dataset create`."
    )
    return UsageError(
        f'{episode.log}: "{stream}" has frames of {found}, but its first are {first}. {way_out}'
    )


def _with_channels(pixels: NDArray[Any]) -> NDArray[Any]:
    """Height x width x 1 or 3. Transparency is dropped."""
    pixels = np.atleast_3d(pixels)
    return pixels[..., : COLOURS if pixels.shape[2] >= COLOURS else 1]


def _conformed(pixels: NDArray[Any], layout: FrameLayout) -> NDArray[Any]:
    channels, height, width = layout.shape
    pixels = _with_channels(pixels)
    if layout.is_depth:
        pixels = np.nan_to_num(pixels, nan=0, posinf=0, neginf=0)
    if pixels.shape[:2] != (height, width):
        # The mean of a near and a far depth is a surface that is not there.
        mode = "nearest-exact" if layout.is_depth else "area"
        planes = torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)
        resized = interpolate(planes[None], (height, width), mode=mode)[0].permute(1, 2, 0).numpy()
        pixels = (resized if pixels.dtype.kind == "f" else resized.round()).astype(pixels.dtype)
    return np.broadcast_to(pixels, (height, width, channels))
