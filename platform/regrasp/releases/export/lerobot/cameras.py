"""Cameras as LeRobot stores them: as video, as video of depth codes, or as images in the rows."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.core.arrays import Int64Array
from regrasp.core.records import Episode
from regrasp.ingest.containers.lerobot_depth import DepthCoding
from regrasp.releases.export.lerobot.media import Media
from regrasp_runtime.image_figures import MM_PER_M

COLOURS = 3
BRIGHTEST = 255
LARGEST_RATE_DENOMINATOR = 1001
# A key frame at every other step, as in LeRobot's own videos: training seeks at random.
H264_OPTIONS = {"crf": "20", "g": "2", "preset": "veryfast"}
LOSSLESS_HEVC_OPTIONS = {
    "g": "2",
    "preset": "ultrafast",
    "x265-params": "lossless=1:log-level=none",
}
DEPTH_PIXELS = "gray12le"
IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
PNG_LEVEL = 1

Picture = NDArray[Any]


@dataclass(frozen=True)
class Camera:
    """A stream of pictures at the size of its first. In memory depth is in `depth_unit`."""

    media: Media
    stream: str
    first: Picture
    is_video: bool = True
    depth_unit: str | None = None
    """Set if it gives distances: `m` or `mm`."""
    coding: DepthCoding | None = None
    """Set if it is a video of depth codes."""
    keeps_grey: bool = False
    """Whether an image of one channel stays so. Else it gets three equal ones."""

    @property
    def size(self) -> tuple[int, int]:
        return self.first.shape[0], self.first.shape[1]

    @property
    def channels(self) -> int:
        return 1 if self.depth_unit or self.keeps_grey else COLOURS

    def video_info(self, fps: float) -> dict[str, Any]:
        height, width = self.size
        video: dict[str, Any] = {
            "height": height,
            "width": width,
            "channels": self.channels,
            "fps": fps,
        }
        video |= {"codec": "hevc" if self.coding else "h264", "pix_fmt": self._pixel_format}
        if self.coding:
            # LeRobot takes these for the encoder when it must cut a video.
            video |= {"extra_options": {"x265-params": "lossless=1"}}
        info = {f"video.{key}": value for key, value in video.items()}
        return info | {"has_audio": False, "is_depth_map": self.coding is not None}

    def pictures(self, episode: Episode, step_ns: Int64Array) -> Iterator[Picture]:
        """One for each step."""
        held = self.media.held(episode, self.stream, step_ns, np.zeros_like(self.first))
        return map(self._as_exported, held)

    def write_video(self, pictures: Iterable[Picture], fps: float, path: Path) -> None:
        import av

        path.parent.mkdir(parents=True, exist_ok=True)
        rate = Fraction(fps).limit_denominator(LARGEST_RATE_DENOMINATOR)
        with av.open(path, "w", options={"movflags": "faststart"}) as file:
            if self.coding:
                video = file.add_stream("libx265", rate, dict(LOSSLESS_HEVC_OPTIONS))
            else:
                video = file.add_stream("libx264", rate, dict(H264_OPTIONS))
            video.height, video.width = self.size
            video.pix_fmt = self._pixel_format
            for picture in pictures:
                if self.coding:
                    frame = av.VideoFrame.from_ndarray(self._as_codes(picture), DEPTH_PIXELS)
                else:
                    frame = av.VideoFrame.from_ndarray(picture, "rgb24")
                file.mux(video.encode(frame))
            file.mux(video.encode(None))

    def as_images(self, pictures: Iterable[Picture]) -> pa.Array:
        """PNG files, or TIFF for floats, as LeRobot embeds them."""
        from PIL import Image

        files = []
        for picture in pictures:
            file, image = io.BytesIO(), Image.fromarray(picture)
            if picture.dtype.kind == "f":
                image.save(file, "TIFF")
            else:
                image.save(file, "PNG", compress_level=PNG_LEVEL)
            files.append({"bytes": file.getvalue(), "path": None})
        return pa.array(files, IMAGE)

    @property
    def _pixel_format(self) -> str:
        """Colour at half resolution, which every player reads, needs even sides."""
        if self.coding:
            return DEPTH_PIXELS
        return "yuv444p" if self.size[0] % 2 or self.size[1] % 2 else "yuv420p"

    def _as_exported(self, picture: Picture) -> Picture:
        if picture.shape[:2] != self.size:
            sides = zip(picture.shape, self.size, strict=False)
            rows, columns = (np.arange(wanted) * given // wanted for given, wanted in sides)
            picture = picture[rows][:, columns]
        if self.depth_unit:
            return _in_unit(picture, self.depth_unit)
        if self.keeps_grey:
            return picture
        if picture.dtype != np.uint8:
            white = 1 if picture.dtype.kind == "f" else np.iinfo(picture.dtype).max
            picture = np.rint(np.clip(picture / white, 0, 1) * BRIGHTEST).astype(np.uint8)
        return picture if picture.ndim == COLOURS else np.dstack([picture] * COLOURS)

    def _as_codes(self, depth: Picture) -> NDArray[np.uint16]:
        return np.searchsorted(self._between_codes, depth).astype(np.uint16)

    @cached_property
    def _between_codes(self) -> NDArray[np.float64]:
        """The distances at which the nearest code changes."""
        by_code = self.coding.by_code if self.coding else np.empty(0)
        distances = _in_unit(by_code, self.depth_unit or "mm").astype(np.float64)
        return (distances[:-1] + distances[1:]) / 2


def _in_unit(depth: Picture, unit: str) -> Picture:
    """The lake has whole numbers in millimetres, and floats in metres."""
    if (depth.dtype.kind == "f") == (unit == "m"):
        return depth
    return np.asarray(depth / MM_PER_M if unit == "m" else depth * MM_PER_M, np.float32)
