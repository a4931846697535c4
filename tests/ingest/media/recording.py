"""Small files of video and sound, whose content is known."""

from fractions import Fraction

import av
import numpy as np

RATE_HZ = 16_000
LAYOUTS = {1: "mono", 2: "stereo"}


def beep(seconds=2.0, onset_s=1.0, rate_hz=RATE_HZ):
    """Silence, and then a tone whose root mean square is 0.354."""
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    return 0.5 * np.sin(2 * np.pi * 400 * time_s) * (time_s >= onset_s)


def hiss(seed, seconds=1.0):
    return np.random.default_rng(seed).normal(0, 0.1, round(seconds * RATE_HZ))


def record(path, videos=(), sounds=(), codecs=("libx264", "pcm_s16le"), **how):
    """A file with a track for each list of pictures and each array of samples."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rate_hz, times_ms = how.get("rate_hz", RATE_HZ), how.get("times_ms")
    with av.open(path, "w") as file:
        file.metadata.update(how.get("tags", {}))
        tracks = []
        for pictures in videos:
            stream = file.add_stream(codecs[0], 25, options=how.get("options", {}))
            stream.height, stream.width = pictures[0].shape[:2]
            stream.codec_context.thread_count = 1
            frames = list(map(av.VideoFrame.from_ndarray, pictures))
            if times_ms is not None:
                stream.codec_context.time_base = Fraction(1, 1000)
                for frame, time_ms in zip(frames, times_ms, strict=True):
                    frame.pts, frame.time_base = int(time_ms), Fraction(1, 1000)
            if "rotation" in how:
                stream.set_display_rotation(how["rotation"])
            if how.get("is_cover"):
                stream.pix_fmt, stream.disposition = "rgb24", av.stream.Disposition.attached_pic
            tracks.append((stream, frames))
        for samples in sounds:
            channels = samples.size // len(samples)
            layout = LAYOUTS.get(channels, f"{channels} channels")
            packed = samples.astype(np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=layout)
            frame.sample_rate, frame.time_base = rate_hz, Fraction(1, rate_hz)
            frame.pts = round(how.get("sound_late_s", 0) * rate_hz)
            tracks.append((file.add_stream(codecs[1], rate_hz, layout=layout), [frame]))
        for stream, frames in tracks:
            for frame in [*frames, None]:
                file.mux(stream.encode(frame))
    return path


def takes(folder, lengths_s):
    """A WAV file of its own noise for each name, as long as given."""
    for seed, (name, seconds) in enumerate(lengths_s.items()):
        record(folder / name, sounds=[hiss(seed, seconds)])
    return folder
