"""Labels where a camera saw people: boxes and track numbers, with no identity."""

import json
from collections import defaultdict
from dataclasses import dataclass

from regrasp.core.records import Label
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.tracks import FrameDetections

LEAST_FACE_SCORE = 0.5
"""Fainter faces are masked, but are too often nobody to be stated as a fact."""
SAME_PLACE_OVERLAP = 0.7
"""A label lasts while the box overlaps its first position by this much."""


@dataclass(slots=True)
class _Stay:
    """A run of frames in which a box barely moves."""

    start_ns: int
    end_ns: int
    last_frame: int
    first_box: PixelBox
    around: PixelBox


class PersonLabeller:
    """Takes one frame after another. It labels whole people at strict, and otherwise faces."""

    def __init__(self, stream: str, level: str) -> None:
        self._stream, self._level = stream, level
        self._part = "person" if level == "strict" else "face"
        self._stays: dict[int, list[_Stay]] = defaultdict(list)
        self._scores: dict[int, float] = defaultdict(float)
        self._frames = 0

    def add(self, in_frame: FrameDetections) -> None:
        boxes = {}
        for seen in in_frame.detections:
            if seen.kind == self._part and seen.box.touches(in_frame.frame):
                boxes[seen.track] = seen.box.within(in_frame.frame)
                self._scores[seen.track] = max(self._scores[seen.track], seen.score)
        for track, box in boxes.items():
            stays = self._stays[track]
            goes_on = bool(stays) and stays[-1].last_frame == self._frames - 1
            if goes_on and box.overlap(stays[-1].first_box) >= SAME_PLACE_OVERLAP:
                stay = stays[-1]
                stay.end_ns, stay.last_frame = in_frame.time_ns, self._frames
                stay.around = stay.around.joined(box)
            else:
                stays.append(_Stay(in_frame.time_ns, in_frame.time_ns, self._frames, box, box))
        self._frames += 1

    def labels(self) -> list[Label]:
        tracks = [track for track in self._stays if self._scores[track] >= LEAST_FACE_SCORE]
        labels = []
        for number, track in enumerate(tracks, start=1):
            about = {"stream": self._stream, "track": number, "part": self._part}
            confidence = round(self._scores[track], 2)
            for stay in self._stays[track]:
                value = json.dumps(about | {"box": list(map(round, stay.around))})
                span = stay.start_ns, stay.end_ns
                labels.append(Label("person", value, *span, "model", self._level, confidence))
        return labels
