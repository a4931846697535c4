"""A release's cameras as videos that have one frame for each step of the grid."""

import re
from collections.abc import Collection, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from regrasp.align.examples import Clock
from regrasp.core.arrays import Int64Array
from regrasp.core.records import Episode, Example
from regrasp.releases.corrected import frame_times
from regrasp.releases.statistics import Statistics
from regrasp.storage.files import open_parquet
from regrasp.storage.media import EXACT, decode
from regrasp.storage.release import Release

KEY_PREFIX = "observation.images."
COLOURS = 3
BRIGHTEST = 255
PIXELS_SAMPLED_PER_SIDE = 16
LARGEST_RATE_DENOMINATOR = 1001
# A key frame at every other step, as in LeRobot's own videos: training seeks at random.
H264_OPTIONS = {"crf": "20", "g": "2", "preset": "veryfast"}

Picture = NDArray[np.uint8]


class CameraExporter:
    """Encodes a video of each episode, and keeps the training split's colour statistics."""

    def __init__(self, release: Release, stream: str, height: int, width: int) -> None:
        self._release = release
        self._stream = stream
        self._blank = np.zeros((height, width, COLOURS), np.uint8)
        # Colour at half resolution, which every player reads, needs even sides.
        self._layout = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        self.colours = Statistics(COLOURS)

    def feature(self, fps: float) -> dict[str, Any]:
        height, width, _ = self._blank.shape
        video = {"height": height, "width": width, "channels": COLOURS, "fps": fps}
        info = {**video, "codec": "h264", "pix_fmt": self._layout}
        return {
            "dtype": "video",
            "shape": self._blank.shape,
            "names": ["height", "width", "channels"],
            "info": {f"video.{key}": value for key, value in info.items()} | {"has_audio": False},
        }

    def write_video(self, example: Example, clock: Clock, fps: float, path: Path) -> None:
        import av

        path.parent.mkdir(parents=True, exist_ok=True)
        rate = Fraction(fps).limit_denominator(LARGEST_RATE_DENOMINATOR)
        with av.open(path, "w") as file:
            video = file.add_stream("libx264", rate, dict(H264_OPTIONS))
            video.height, video.width, _ = self._blank.shape
            video.pix_fmt = self._layout
            for picture in self._held(example.episode, example.signals.time_ns, clock):
                if example.episode.split == "train":
                    self.colours.update(_some_pixels(picture))
                file.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            file.mux(video.encode(None))

    def _held(self, episode: Episode, grid_ns: Int64Array, clock: Clock) -> Iterator[Picture]:
        """The newest picture at each step, or before any the first. Without any, black."""
        media = self._release.media(episode).filter(pc.field("stream") == self._stream)
        media = media.filter(pc.field("encoding") != EXACT).sort_by("chunk")
        if not len(media):
            yield from [self._blank] * len(grid_ns)
            return
        taken_ns = pc.list_flatten(media["time_ns"]).to_numpy()
        if clock == "corrected":
            taken_ns = frame_times(self._release, episode.log_id, self._stream, taken_ns)
            taken_ns = np.maximum.accumulate(taken_ns)
        newest = np.maximum(np.searchsorted(taken_ns, grid_ns, side="right") - 1, 0)
        repeats = np.bincount(newest, minlength=len(taken_ns))
        for frame, times in zip(decode(media), repeats.tolist(), strict=True):
            picture = (
                frame.data if frame.data.ndim == COLOURS else np.dstack([frame.data] * COLOURS)
            )
            yield from [picture] * times


def find_cameras(release: Release) -> dict[str, CameraExporter]:
    """Each stream of 8-bit pictures by its LeRobot key, at the size of the first one found."""
    cameras: dict[str, CameraExporter] = {}
    seen: set[str] = set()
    for file in (
        file for files in release.files.values() for file in files if file.table == "media"
    ):
        with open_parquet(file.path(release.folder.lake)) as parquet:
            for group in range(parquet.num_row_groups):
                [row] = parquet.read_row_group(group, ["stream", "encoding"]).to_pylist()
                if row["encoding"] != EXACT and row["stream"] not in seen:
                    seen.add(row["stream"])
                    height, width = next(decode(parquet.read_row_group(group))).data.shape[:2]
                    key = _key(row["stream"], taken=cameras)
                    cameras[key] = CameraExporter(release, row["stream"], height, width)
    return cameras


def _key(stream: str, taken: Collection[str]) -> str:
    name = re.sub(r"\W+", "_", stream.removeprefix(KEY_PREFIX)).strip("_")
    key = KEY_PREFIX + (name or "camera")
    return f"{key}_{len(taken)}" if key in taken else key


def _some_pixels(picture: Picture) -> NDArray[np.float32]:
    step = max(1, max(picture.shape) // PIXELS_SAMPLED_PER_SIDE)
    return (picture[::step, ::step].reshape(-1, COLOURS) / BRIGHTEST).astype(np.float32)
