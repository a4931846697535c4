"""Video and MP3, in which a message can only be decoded after those before it."""

from typing import cast

import av
import numpy as np

from regrasp.core.arrays import ByteArray, Float32Array
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import MOST_PIXELS

VIDEO_CODECS = {"h264": "h264", "h265": "hevc", "hevc": "hevc", "vp9": "vp9", "av1": "libdav1d"}


class VideoDecoder:
    """Each message holds one frame, and refers to earlier ones only."""

    def __init__(self, codec: str) -> None:
        self._context = cast(
            "av.VideoCodecContext", av.CodecContext.create(VIDEO_CODECS[codec], "r")
        )
        self._context.thread_count = 1
        self._context.options = {"flags": "low_delay", "max_pixels": str(MOST_PIXELS)}

    def pixels(self, data: ByteArray) -> ByteArray:
        try:
            frames = self._context.decode(av.Packet(data.tobytes())) if len(data) else []
        except av.FFmpegError:
            frames = []
        if not frames:
            raise UndecodableError("they are damaged, or come before the video's first key frame")
        return np.asarray(frames[-1].to_ndarray(format="rgb24"), np.uint8)


class Mp3Decoder:
    """Messages may divide the stream anywhere, so one can yield no samples."""

    def __init__(self) -> None:
        self._context = cast("av.AudioCodecContext", av.CodecContext.create("mp3float", "r"))

    def samples(self, data: ByteArray) -> tuple[Float32Array, int]:
        """Samples x channels, and their rate."""
        try:
            packets = self._context.parse(data.tobytes()) if len(data) else []
            frames = [frame for packet in packets for frame in self._context.decode(packet)]
        except av.FFmpegError as error:
            raise UndecodableError("their data is no MP3") from error
        silence = np.zeros((0, max(1, self._context.channels)), np.float32)
        samples = np.concatenate([frame.to_ndarray().T for frame in frames] or [silence])
        return np.clip(samples, -1, 1).astype(np.float32), self._context.sample_rate
