"""Videos whose every frame shows its own number."""

from fractions import Fraction

import av
import numpy as np

BITS = 12
STRIPE = 8


def numbered(number):
    """A white stripe for each bit that is set, which survives any codec."""
    bits = (number >> np.arange(BITS)) & 1
    return np.tile(np.repeat(bits * 255, STRIPE)[:, None], (32, 1, 3)).astype(np.uint8)


def number_of(pixels):
    bits = pixels[16, STRIPE // 2 :: STRIPE, 0] > 127
    return int(bits @ (1 << np.arange(BITS)))


def film(path, numbers, fps=30, codec="libx264", muxing=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=muxing) as file:
        stream = file.add_stream(codec, Fraction(fps), options={"g": "12", **options})
        stream.height, stream.width = numbered(0).shape[:2]
        stream.codec_context.thread_count = 1
        for number in numbers:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(number))))
        file.mux(stream.encode())
    return path


def join_films(path, parts):
    """Without coding them again, by FFmpeg's concat format, as LeRobot does."""
    listing = path.with_name(".parts")
    listing.write_text("".join(f"file '{part}'\n" for part in parts))
    with av.open(listing, format="concat", options={"safe": "0"}) as old, av.open(path, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        stream.time_base = old.streams.video[0].time_base
        for packet in old.demux():
            if packet.dts is not None:
                packet.stream = stream
                new.mux(packet)
    return path
