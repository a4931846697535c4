"""What the live picture masks and spoils beside the flow's masking, and its rate and delay.

python -m benchmarks.live_masking DATA [VIDEO ...] [--level strict] [--plays 3]

DATA holds privacy/, failures/ and logs/. The videos are those of `benchmarks.deidentification`, at
640 x 480. The live search always takes the newest frame, on a clock that runs by its CPU time, as
on a core of its own. Both are judged on the frames that it showed, and each further play begins
one frame later.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from benchmarks import masked_video
from benchmarks.masked_pictures import COVERED, Deface, is_large, share
from benchmarks.masked_video import SURE_SCORE, VIDEO_HZ, VIDEO_SIZE
from benchmarks.text_masking import INK_COVERED
from regrasp.core.records import Frame
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.keyframes import LiveSearch, detect_in_video
from regrasp.deidentify.paint import Painter, mask_of
from regrasp.deidentify.pictures import Detection, PixelBox
from regrasp.profile.privacy import PrivacySettings

ROBOT_FRAMES = 450
WHOLE = PixelBox(0, 0, *VIDEO_SIZE)
SHAPE = VIDEO_SIZE[::-1]

Personal = list[tuple[np.ndarray, ...] | tuple[slice, slice]]
"""The pixels of each face or document in a frame, as indices."""


@dataclass(frozen=True)
class Video:
    pictures: list[np.ndarray]
    personal: Callable[[int], Personal]
    rate_hz: float = VIDEO_HZ
    covered: float = COVERED

    @property
    def frames(self) -> list[Frame]:
        step_ns = round(NS_PER_S / self.rate_hz)
        return [Frame(number * step_ns, pixels) for number, pixels in enumerate(self.pictures)]


def clip(pattern: str, data: Path) -> Video:
    """It has no boxes, so its faces are those that deface is sure of."""
    [path], peer = (data / "privacy/clips").glob(pattern), Deface()
    pictures = list(masked_video.read_video(path))

    def faces(number: int) -> Personal:
        found, _ = peer(pictures[number], SURE_SCORE)
        return [box.slices for box in map(PixelBox._make, found[:, :4]) if is_large(box)]

    with av.open(path) as container:
        return Video(pictures, faces, float(container.streams.video[0].guessed_rate))


def crowds(data: Path) -> Video:
    pictures, faces = zip(*masked_video.panned(data / "privacy/faces"), strict=True)
    return Video(list(pictures), lambda number: [box.slices for box in faces[number]])


def brief_faces(data: Path) -> Video:
    pictures, shown = zip(*masked_video.with_brief_faces(data), strict=True)
    return Video(list(pictures), lambda number: [shown[number][2].slices] if shown[number] else [])


def passing_text(data: Path) -> Video:
    drawn = masked_video.with_passing_text(data)
    pictures, inks = zip(*((picture, ink.nonzero()) for picture, _, ink in drawn), strict=True)
    documents = [[ink] if len(ink[0]) else [] for ink in inks]
    return Video(list(pictures), documents.__getitem__, covered=INK_COVERED)


def robots(move: Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]], data: Path) -> Video:
    return Video(list(islice(move(masked_video.robot_pictures(data)), ROBOT_FRAMES)), lambda _: [])


VIDEOS = {
    "signing": partial(clip, "walk*"),
    "walking": partial(clip, "one-by-one*"),
    "crowds": crowds,
    "brief": brief_faces,
    "passing": passing_text,
    "robots": partial(robots, iter),
    "wrist": partial(robots, masked_video.swayed),
}


class Shown(NamedTuple):
    number: int
    found: list[Detection]
    delay_s: float = 0


def play(video: Video, detectors: Detectors, number: int) -> Iterator[Shown]:
    search, frames = LiveSearch(detectors), video.frames
    now_s = 0.0
    while number < len(frames):
        came_s, started = number / video.rate_hz, time.process_time()
        found = search.detect(frames[number])
        now_s = max(now_s, came_s) + time.process_time() - started
        yield Shown(number, found, now_s - came_s)
        number = max(number + 1, int(now_s * video.rate_hz))


def judge(shown: list[Shown], personal: dict[int, Personal], covered: float) -> list[str]:
    """How many faces or documents are masked, and what share of the other pixels."""
    painter, hits, spoilt = Painter(PrivacySettings(), ""), [], []
    for number, found, _ in shown:
        mask, others = mask_of(SHAPE, painter.boxes(WHOLE, found)), np.ones(SHAPE, bool)
        for pixels in personal[number]:
            hits.append(mask[pixels].mean() >= covered)
            others[pixels] = False
        spoilt.append(mask[others].mean())
    return [share(hits) if hits else "", f"{np.mean(spoilt):.2%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("videos", nargs="*", default=list(VIDEOS), help=", ".join(VIDEOS))
    parser.add_argument("--level", default="standard", choices=["standard", "strict"])
    parser.add_argument("--plays", type=int, default=1)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    detectors = Detectors(PrivacySettings(level=arguments.level))
    detectors.detect(np.zeros((*SHAPE, 3), np.uint8), [WHOLE])
    masking = "masked live | other pixels | masked in the flow | other pixels"
    print(f"| video | {masking} | frames shown a second | delay: median; 95% |")
    for name in arguments.videos:
        video = VIDEOS[name](arguments.data)
        live = [own for first in range(arguments.plays) for own in play(video, detectors, first)]
        searched = list(detect_in_video(video.frames, detectors))
        flow = [Shown(own.number, searched[own.number].detections) for own in live]
        personal = {number: video.personal(number) for number in {own.number for own in live}}
        rate_hz = len(live) / arguments.plays / len(searched) * video.rate_hz
        cells = [
            *judge(live, personal, video.covered),
            *judge(flow, personal, video.covered),
            f"{rate_hz:.1f} of {video.rate_hz:.0f}",
            "{:.0f}; {:.0f} ms".format(
                *1000 * np.percentile([own.delay_s for own in live], [50, 95])
            ),
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
