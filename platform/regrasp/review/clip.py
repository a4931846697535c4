"""An episode's de-identified frames as a small video, on the episode's own clock."""

import base64
import io
from collections.abc import Iterator

import av
import numpy as np

from regrasp.core.records import Episode, Frame
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.pictures import as_rgb8

RATE_HZ, MOST_FRAMES = 15, 9000
WIDTH, HEIGHT = 480, 360


def clip_of(frames: Iterator[Frame], episode: Episode) -> str:
    """A data URI. Each of its frames is the last that had arrived, or else the first."""
    seconds = (episode.end_ns - episode.start_ns) / NS_PER_S
    rate_hz = max(1, min(RATE_HZ, int(MOST_FRAMES / max(seconds, 1))))
    file, coming = io.BytesIO(), next(frames, None)
    picture = as_rgb8(coming.data) if coming else np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    height, width = picture.shape[:2]
    scale = min(WIDTH / width, HEIGHT / height)
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate_hz, {"preset": "veryfast", "g": str(rate_hz)})
        stream.width, stream.height = (
            2 * max(1, round(side * scale / 2)) for side in (width, height)
        )
        for number in range(int(seconds * rate_hz) + 1):
            while coming and coming.log_time_ns <= episode.start_ns + number * NS_PER_S // rate_hz:
                picture, coming = as_rgb8(coming.data), next(frames, None)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode(None))
    return f"data:video/mp4;base64,{base64.b64encode(file.getvalue()).decode()}"
