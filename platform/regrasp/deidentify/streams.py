"""De-identifies each kind of media stream of one log, and labels the people in view."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from statistics import fmean
from tempfile import SpooledTemporaryFile

import pyarrow as pa

from regrasp.core.records import Frame, Label, Log
from regrasp.core.schemas import MEDIA
from regrasp.deidentify import registered
from regrasp.deidentify.audio import BAND_EDGES_HZ, WINDOW_S, band_energies
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.keyframes import FrameDetections, detect_in_video
from regrasp.deidentify.lineage import Applied, describe
from regrasp.deidentify.paint import Painter, mask_of
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.registered import CameraMasks, Registration, registration_of
from regrasp.deidentify.weights import detector_hashes
from regrasp.profile.privacy import PrivacySettings, is_listed
from regrasp.storage import media

DECLARED = "declared free of people"
MOST_BYTES_WAITING_IN_MEMORY = 32 * 2**20

LEAST_FACE_SCORE = 0.5
"""Fainter faces are masked, but are too often nobody to be stated as a fact."""
SAME_PLACE_OVERLAP = 0.7
"""A label lasts while the box overlaps its first position by this much."""


@dataclass
class Redactor:
    """Writes one log's media. Cameras come first, as depth and clouds take their masks."""

    log: Log
    frames: Callable[[str], Iterator[Frame]]
    settings: PrivacySettings
    write: Callable[[pa.Table], None]
    labels: list[Label] = field(default_factory=list)
    _cameras: dict[str, CameraMasks] = field(default_factory=dict)

    def camera(self, stream: str) -> Applied:
        """Read a camera twice: to find what is personal, and to mask and store it.

        Until that is done its masks hide everything, so if it fails its depth is not laid open.
        """
        self._cameras[stream] = CameraMasks(_aspect(self.log.streams[stream]), [], [])
        is_declared = is_listed(stream, self.settings.no_people)
        if is_declared:
            detected = [
                FrameDetections(frame.log_time_ns, PixelBox.of_picture(frame.data.shape), [])
                for frame in self.frames(stream)
            ]
        else:
            detected = detect_in_video(self.frames(stream), self._detectors)
        painter = Painter(self.settings, stream)
        masked = (
            replace(frame, data=painter.paint(frame.data, in_frame.detections))
            for frame, in_frame in zip(self.frames(stream), detected, strict=True)
        )
        count = self._store(stream, masked)
        shares = [painter.share(in_frame.frame, in_frame.detections) for in_frame in detected]
        self.labels += _person_labels(stream, detected, self.settings.level)
        self._cameras[stream] = _masks_of(detected, painter)
        applied = self._applied(stream, DECLARED if is_declared else "masked", count, shares)
        return applied if is_declared else self._with_detectors(applied)

    def geometry(self, stream: str) -> Applied:
        """Blank a depth stream or cloud where its cameras were masked."""
        is_declared = is_listed(stream, self.settings.no_people)
        zones = [PixelBox(*zone) for zone in self.settings.zones_of(stream)]
        own = [] if is_declared else self._own_masks(stream)
        shares: list[float] = []
        by_shape: dict[tuple[int, ...], Registration] = {}

        def masked() -> Iterator[Frame]:
            for frame in self.frames(stream):
                shape = frame.data.shape
                if shape not in by_shape and not is_declared:
                    by_shape[shape] = registration_of(
                        self.log, stream, shape, self._cameras, self.settings
                    )
                cameras, is_known = by_shape.get(shape, Registration())
                sources = [*own, *(self._cameras[name] for name in cameras)]
                around = (source.around(frame.log_time_ns) for source in sources)
                keeps_colour = is_known or is_declared
                data = frame.data if keeps_colour else registered.without_colour(frame.data)
                boxes = [box.scaled(shape[1], shape[0]) for box in chain(zones, *around)]
                mask = mask_of(data.shape, boxes)
                shares.append(mask.sum() / max(1, mask.size))
                yield replace(frame, data=registered.blanked(data, mask))

        count = self._store(stream, masked())
        if is_declared:
            return self._applied(stream, DECLARED, count, shares)
        used = sorted({name for registration in by_shape.values() for name in registration.cameras})
        treatment = "masked" if own else "geometry only, no camera"
        if used:
            treatment = f"masked like {', '.join(used)}"
        applied = self._applied(stream, treatment, count, shares)
        return self._with_detectors(applied) if own else applied

    def audio(self, stream: str) -> Applied:
        """Store band energies in place of sound."""
        count = self._store(stream, band_energies(self.frames(stream)))
        treatment = f"energy in {len(BAND_EDGES_HZ) - 1} bands per {WINDOW_S} s"
        return self._applied(stream, treatment, count, [])

    @cached_property
    def _detectors(self) -> Detectors:
        return Detectors(self.settings)

    def _own_masks(self, stream: str) -> list[CameraMasks]:
        """What the detectors find in a depth stream that may be a picture."""
        first = next((frame for frame in self.frames(stream) if frame.data.size), None)
        if first is None or not registered.may_be_picture(stream, first.data):
            return []
        detected = detect_in_video(self.frames(stream), self._detectors)
        return [_masks_of(detected, Painter(self.settings, stream))]

    def _with_detectors(self, applied: Applied) -> Applied:
        hashes = detector_hashes(self.settings)
        detectors = ", ".join(f"{name} sha256:{digest}" for name, digest in hashes.items())
        return replace(applied, detectors=detectors)

    def _store(self, stream: str, frames: Iterable[Frame]) -> int:
        """All frames or none. The rows that wait, on disk if they are many, are masked already."""
        count = 0
        with SpooledTemporaryFile(MOST_BYTES_WAITING_IN_MEMORY) as waiting:
            with pa.ipc.new_stream(waiting, MEDIA) as rows:
                for row in media.encode(stream, self.log.roles[stream], frames):
                    rows.write_table(row)
                    count += len(row["time_ns"][0])
            waiting.seek(0)
            for batch in pa.ipc.open_stream(waiting):
                self.write(pa.Table.from_batches([batch]))
        return count

    def _applied(self, stream: str, treatment: str, count: int, shares: list[float]) -> Applied:
        role, share = self.log.roles[stream].value, round(fmean(shares or [0]), 4)
        return Applied(stream, role, treatment, count, share, describe(self.settings))


def _aspect(figures: pa.Table) -> float:
    """A camera's width over its height, by the figures of its frames, or 0."""
    if not {"width", "height"} <= set(figures.column_names):
        return 0
    sizes = figures.select(["width", "height"]).drop_null()[:1].to_pylist()
    return next((size["width"] / size["height"] for size in sizes if size["height"]), 0)


def _masks_of(detected: list[FrameDetections], painter: Painter) -> CameraMasks:
    detected = [in_frame for in_frame in detected if in_frame.frame.area]
    boxes = []
    for in_frame in detected:
        hidden, frame = painter.boxes(in_frame.frame, in_frame.detections), in_frame.frame
        boxes.append([box.scaled(1 / frame.width, 1 / frame.height) for box in hidden])
    aspect = detected[0].frame.width / detected[0].frame.height if detected else 0
    return CameraMasks(aspect, [in_frame.time_ns for in_frame in detected], boxes)


def _person_labels(stream: str, detected: Sequence[FrameDetections], level: str) -> list[Label]:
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
