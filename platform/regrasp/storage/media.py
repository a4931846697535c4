"""The stored form of de-identified media: a row holds a short run of one stream's frames.

8-bit pictures are an H.264 stream that stands alone. All else is exact: a NumPy file, in zstd.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regrasp.core.errors import RegraspError
from regrasp.core.records import Frame
from regrasp.core.roles import Role
from regrasp.core.schemas import MEDIA

FORMAT_VERSION = 1

H264_COLOUR = "h264"
H264_GREY = "h264-grey"
EXACT = "npy-zstd"
MOST_FRAMES_PER_ROW = 30
MOST_RAW_BYTES_PER_ROW = 64 * 2**20
H264_OPTIONS = {
    "preset": "superfast",
    "crf": "18",
    # The bytes enter the release's digest, so they must not depend on the machine.
    "x264-params": "cpu-independent=1:threads=1",
}


def encode(stream: str, role: Role, frames: Iterable[Frame]) -> Iterator[pa.Table]:
    """A stream's frames as tables of one row each. The same frames give the same bytes."""
    for chunk, run in enumerate(_runs(frames)):
        encoding = _encoding_of(role, run[0].data)
        arrays = [frame.data for frame in run]
        times = [frame.log_time_ns for frame in run]
        row = {
            "stream": stream,
            "role": role.value,
            "chunk": chunk,
            "start_ns": times[0],
            "end_ns": times[-1],
            "time_ns": times,
            "format_version": FORMAT_VERSION,
            "encoding": encoding,
            "data": _pack_exact(arrays) if encoding == EXACT else _pack_h264(arrays),
        }
        yield pa.Table.from_pylist([row], MEDIA)


def decode(rows: pa.Table) -> Iterator[Frame]:
    """The frames in the stored rows of one stream of one log, in order of time.

    A frame of audio is channels x bands, in decibels.
    """
    for index in np.argsort(rows["chunk"].to_numpy()):
        yield from _decode_row(rows, int(index))


def frames_between(media: pa.Table, stream: str, start_ns: int, end_ns: int) -> Iterator[Frame]:
    """One stream's frames within a span. Only the rows that touch it are decoded."""
    touches = (pc.field("start_ns") <= end_ns) & (pc.field("end_ns") >= start_ns)
    frames = decode(media.filter(touches & (pc.field("stream") == stream)))
    return (frame for frame in frames if start_ns <= frame.log_time_ns <= end_ns)


def frame_near(rows: pa.Table, time_ns: int) -> Frame:
    """The frame nearest to a time, among at least one row. Only that frame's row is decoded."""
    distance_ns = np.maximum(
        rows["start_ns"].to_numpy() - time_ns, time_ns - rows["end_ns"].to_numpy()
    )
    frames = _decode_row(rows, int(distance_ns.argmin()))
    return min(frames, key=lambda frame: abs(frame.log_time_ns - time_ns))


def _runs(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    run: list[Frame] = []
    for frame in frames:
        if run and not _has_room(run, frame.data):
            yield run
            run = []
        run.append(frame)
    if run:
        yield run


def _has_room(run: Sequence[Frame], data: NDArray[Any]) -> bool:
    is_alike = (data.shape, data.dtype) == (run[0].data.shape, run[0].data.dtype)
    is_full = len(run) == MOST_FRAMES_PER_ROW or len(run) * data.nbytes >= MOST_RAW_BYTES_PER_ROW
    return is_alike and not is_full


def _encoding_of(role: Role, data: NDArray[Any]) -> str:
    if role not in (Role.RGB, Role.THERMAL) or data.dtype != np.uint8 or not data.size:
        return EXACT
    return {(): H264_GREY, (3,): H264_COLOUR}.get(data.shape[2:], EXACT)


def _decode_row(rows: pa.Table, index: int) -> Iterator[Frame]:
    [row] = rows.slice(index, 1).to_pylist()
    if row["format_version"] > FORMAT_VERSION:
        raise RegraspError(f"{row['stream']}: stored by a newer regrasp. Upgrade to read it.")
    if row["encoding"] == EXACT:
        arrays = _unpack_exact(row["data"])
    else:
        arrays = _unpack_h264(row["data"], "gray" if row["encoding"] == H264_GREY else "rgb24")
    for time_ns, data in zip(row["time_ns"], arrays, strict=True):
        yield Frame(time_ns, data)


def _pack_exact(arrays: Sequence[NDArray[Any]]) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as file:
        np.save(file, np.stack(arrays), allow_pickle=False)
    return bytes(sink.getvalue())


def _unpack_exact(data: bytes) -> Iterator[NDArray[Any]]:
    with pa.CompressedInputStream(pa.BufferReader(data), "zstd") as file:
        return iter(np.asarray(np.load(io.BytesIO(file.read()), allow_pickle=False)))


def _pack_h264(pictures: Sequence[NDArray[Any]]) -> bytes:
    import av
    from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

    is_grey = pictures[0].ndim == 2
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = pictures[0].shape[:2]
    # Colour at full resolution allows odd sizes, and keeps a mask's colour within its edges.
    encoder.pix_fmt = "gray" if is_grey else "yuv444p"
    encoder.color_range = ColorRange.JPEG if is_grey else ColorRange.MPEG
    encoder.options = dict(H264_OPTIONS)
    exactly = Interpolation.POINT | Interpolation.BITEXACT | Interpolation.ACCURATE_RND
    converter = VideoReformatter()
    packets = []
    for index, picture in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(picture, "gray" if is_grey else "rgb24")
        frame = converter.reformat(frame, format=encoder.pix_fmt, interpolation=exactly, threads=1)
        frame.pts = index
        packets += encoder.encode(frame)
    return b"".join(map(bytes, [*packets, *encoder.encode(None)]))


def _unpack_h264(data: bytes, layout: str) -> Iterator[NDArray[Any]]:
    import av
    from av.video.reformatter import VideoReformatter

    # A converter takes longer to make than a small frame takes to decode.
    decoder, converter = av.CodecContext.create("h264", "r"), VideoReformatter()
    decoder.thread_count = 1
    for packet in [*decoder.parse(data), *decoder.parse(None), None]:
        for frame in decoder.decode(packet):
            yield converter.reformat(frame, format=layout, threads=1).to_ndarray()
