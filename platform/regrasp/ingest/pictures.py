"""A camera's pictures as the table and the frames of its stream, whichever file they came in."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import LOG_TIME, STAMP, Finding, Frame
from regrasp.core.watchdog import as_progress
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import MOST_PIXELS
from regrasp_runtime.image_figures import ImageFigures

CODECS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF")
GREY_MODES = {"L": "u1", "I;16": "u2", "I;16B": "u2", "I": "i4", "F": "f4"}
PNG_DEPTH_AT, DEEP_BITS = 24, 16
"""Which byte of a PNG gives the bits of each channel."""
ROWS_PER_PART = 4_096
"""As Python's objects, the figures of hours of video would take ten times the memory."""

Measure = Callable[[NDArray[Any]], dict[str, float]]
Picture = NDArray[Any] | None
"""Height x width, or height x width x 3 in RGB order. None if it cannot be decoded."""


def decode_image(data: bytes | memoryview, colours: str = "RGB") -> NDArray[Any]:
    """The pixels of a JPEG, a PNG or the like, in its own depth."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(data), formats=CODECS)
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if image.mode in GREY_MODES:
                return np.asarray(image).astype(GREY_MODES[image.mode], copy=False)
            if image.format == "PNG" and data[PNG_DEPTH_AT] == DEEP_BITS:
                return _deep_colours(data, colours)
            return np.asarray(image if image.mode == colours else image.convert(colours))
    except Image.DecompressionBombError as error:
        cause = f"they have more than the limit of {MOST_PIXELS:,} pixels"
        raise UndecodableError(cause) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UndecodableError(f"their data is no whole image in {', '.join(CODECS)}") from error


def _deep_colours(data: bytes | memoryview, colours: str) -> NDArray[Any]:
    """A PNG of 16 bits with more than one channel, of which Pillow would keep only 8."""
    import av

    decoder = av.CodecContext.create("png", "r")
    decoder.thread_count = 1
    decoder.options = {"err_detect": "crccheck+explode"}
    try:
        (frame,) = decoder.decode(av.Packet(bytes(data)))
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from error
    channels = len(frame.format.components)
    rows = np.frombuffer(frame.planes[0], ">u2").reshape(frame.height, -1)
    pixels = rows[:, : frame.width * channels].reshape(frame.height, frame.width, channels)
    is_grey = channels < len("RGB")
    return (pixels[..., 0] if is_grey else pixels[..., : len(colours)]).astype(np.uint16)


def camera_table(
    stream: str, time_ns: Int64Array, pictures: Iterable[Picture], measure: Measure | None = None
) -> tuple[pa.Table, list[Finding]]:
    """The figures of one picture for each time. Those that cannot be decoded are counted."""
    measure = measure or ImageFigures().measure
    measured = ({} if picture is None else measure(picture) for picture in as_progress(pictures))
    parts: list[pa.Table] = []
    lost = 0
    with np.errstate(all="ignore"):
        while rows := list(islice(measured, ROWS_PER_PART)):
            names = dict.fromkeys(name for row in rows for name in row)
            columns = {name: [row.get(name) for row in rows] for name in names}
            own_ns = time_ns[len(parts) * ROWS_PER_PART :][: len(rows)]
            parts.append(pa.table({LOG_TIME: own_ns, STAMP: own_ns, **columns}))
            lost += rows.count({})
    parts = parts or [pa.table({LOG_TIME: time_ns, STAMP: time_ns})]
    table = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
    if not lost:
        return table, []
    message = (
        f"{lost:,} of the {len(table):,} frames of {stream} cannot be decoded. Their times are "
        "kept. For their content, copy the recording again."
    )
    return table, [Finding("undecodable", "warning", message, stream, value=lost)]


def camera_frames(stream: str, time_ns: Int64Array, pictures: Iterable[Picture]) -> Iterator[Frame]:
    """One frame for each time. One that cannot be decoded is all zeros."""
    pairs = zip(time_ns.tolist(), pictures, strict=True)
    return fill_lost(stream, (ns if data is None else Frame(ns, data) for ns, data in pairs))


def fill_lost(stream: str, frames: Iterable[Frame | int]) -> Iterator[Frame]:
    """The frames, with zeros in the shape of a neighbour for each that is only a time."""
    model: Frame | None = None
    lost_ns: list[int] = []
    for frame in frames:
        if isinstance(frame, Frame):
            model = frame
        else:
            lost_ns.append(frame)
        if model:
            for time_ns in lost_ns:
                yield Frame(time_ns, np.zeros_like(model.data), model.sample_rate_hz)
            lost_ns.clear()
        if frame is model:
            yield model
    if lost_ns:
        raise UnreadableLogError(
            f"{stream} holds no image, point cloud or sound that can be decoded. "
            "Give it another role in the profile."
        )
