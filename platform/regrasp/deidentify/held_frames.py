"""Pairs each frame with what is found in it, which is known only some frames later."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from math import prod
from typing import TypeVar

from regrasp.core.records import Frame
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.keyframes import detect_in_video
from regrasp.deidentify.tracks import FrameDetections

Raw = TypeVar("Raw")

MOST_PIXELS_HELD = 64 * 2**20
"""Enough for the frames that wait at 1280 x 720, which take about 170 MB."""


def with_detections(
    read: Callable[[], Iterator[Raw]], as_frame: Callable[[Raw], Frame], detectors: Detectors
) -> Iterator[tuple[Raw, FrameDetections]]:
    """Frames wait in memory, so that each is decoded once.

    If they are too large for that, `read` is called a second time. They never wait on disk, since
    they are not yet masked.
    """
    held: deque[tuple[Raw, int]] = deque()
    pixels_held = 0

    def holding() -> Iterator[Frame]:
        nonlocal pixels_held
        for raw in read():
            frame = as_frame(raw)
            if pixels_held <= MOST_PIXELS_HELD:
                held.append((raw, prod(frame.data.shape[:2])))
                pixels_held += held[-1][1]
            yield frame

    detected, given = iter(detect_in_video(holding(), detectors)), 0
    for in_frame in detected:
        if pixels_held > MOST_PIXELS_HELD:
            held.clear()
            yield from zip(islice(read(), given, None), chain([in_frame], detected), strict=True)
            return
        raw, pixels = held.popleft()
        pixels_held, given = pixels_held - pixels, given + 1
        yield raw, in_frame
