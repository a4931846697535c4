"""People's boxes and track numbers, as labels. A number lasts while its person stays in view."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from regrasp.core.records import Label
from regrasp.deidentify.boxes import PixelBox
from regrasp.deidentify.keyframes import FrameDetections

LEAST_FACE_SCORE = 0.5
"""Fainter faces are masked, but are too often nobody to be stated as a fact."""
SAME_PLACE_OVERLAP = 0.7
"""A label lasts while the box overlaps its first position by this much."""


def person_labels(stream: str, detected: Sequence[FrameDetections], level: str) -> list[Label]:
    """Whole people at level strict, and otherwise their faces."""
    part = "person" if level == "strict" else "face"
    paths: dict[int, dict[int, PixelBox]] = defaultdict(dict)
    scores: dict[int, float] = defaultdict(float)
    for index, in_frame in enumerate(detected):
        for seen in in_frame.detections:
            if seen.kind == part and seen.box.touches(in_frame.frame):
                paths[seen.track][index] = seen.box.within(in_frame.frame)
                scores[seen.track] = max(scores[seen.track], seen.score)
    tracks = [track for track in paths if scores[track] >= LEAST_FACE_SCORE]
    labels = []
    for number, track in enumerate(tracks, start=1):
        for first, last, box in _stays(paths[track]):
            value = {"stream": stream, "track": number, "part": part, "box": list(map(round, box))}
            span = detected[first].time_ns, detected[last].time_ns
            confidence = round(scores[track], 2)
            labels.append(Label("person", json.dumps(value), *span, "model", level, confidence))
    return labels


def _stays(path: dict[int, PixelBox]) -> Iterator[tuple[int, int, PixelBox]]:
    """Runs of frames in which a box barely moves: first, last and the box around them all."""
    first = last = min(path)
    around = path[first]
    for index, box in list(path.items())[1:]:
        if index > last + 1 or box.overlap(path[first]) < SAME_PLACE_OVERLAP:
            yield first, last, around
            first, around = index, box
        last, around = index, around.joined(box)
    yield first, last, around
