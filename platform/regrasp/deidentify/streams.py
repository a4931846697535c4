"""De-identifies each kind of media stream of one log, and labels the people in view."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from tempfile import SpooledTemporaryFile

import pyarrow as pa

from regrasp.core.records import Frame, Label, Log
from regrasp.core.roles import Role
from regrasp.core.schemas import MEDIA
from regrasp.deidentify import registered
from regrasp.deidentify.audio import band_energies, treatment_of
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.held_frames import with_detections
from regrasp.deidentify.keyframes import detect_in_video
from regrasp.deidentify.lineage import Applied, describe
from regrasp.deidentify.paint import Painter, mask_of
from regrasp.deidentify.person_labels import PersonLabeller
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.registered import CameraMasks, Registration, registration_of
from regrasp.deidentify.shares import ZONE, MaskedShares, ShareMeter, masks_of
from regrasp.deidentify.tracks import FrameDetections
from regrasp.deidentify.weights import detector_hashes
from regrasp.profile.privacy import PrivacySettings, is_listed
from regrasp.storage import media

DECLARED = "declared free of people"
GEOMETRY_ROLES = {Role.DEPTH, Role.POINT_CLOUD}
MOST_BYTES_WAITING_IN_MEMORY = 32 * 2**20


@dataclass
class Redactor:
    """Writes one log's media. Cameras come first, as depth and clouds take their masks."""

    log: Log
    frames: Callable[[str], Iterator[Frame]]
    settings: PrivacySettings
    write: Callable[[pa.Table], None]
    labels: list[Label] = field(default_factory=list)
    shares: list[MaskedShares] = field(default_factory=list)
    _cameras: dict[str, CameraMasks] = field(default_factory=dict)

    def camera(self, stream: str) -> Applied:
        """Find what is personal in a camera's frames, and store them masked.

        Until that is done its masks hide everything, so if it fails its depth is not laid open.
        """
        self._cameras[stream] = CameraMasks(_aspect(self.log.streams[stream]))
        is_declared = is_listed(stream, self.settings.no_people)
        painter, meter = Painter(self.settings, stream), ShareMeter(stream)
        people, for_geometry = PersonLabeller(stream, self.settings.level), CameraMasks()
        has_geometry = not GEOMETRY_ROLES.isdisjoint(self.log.roles.values())

        def masked() -> Iterator[Frame]:
            for frame, in_frame in self._searched(stream, is_declared=is_declared):
                masks = masks_of(painter, in_frame.frame, in_frame.detections)
                meter.add(frame.log_time_ns, frame.data.shape, masks)
                people.add(in_frame)
                if has_geometry:
                    for_geometry.add(frame.log_time_ns, in_frame.frame, masks)
                if masks:
                    yield replace(frame, data=painter.paint(frame.data, in_frame.detections))
                else:
                    yield frame

        count = self._store(stream, masked())
        self.labels += people.labels()
        self._cameras[stream] = for_geometry
        applied = self._applied(stream, DECLARED if is_declared else "masked", count, meter)
        return applied if is_declared else self._with_detectors(applied)

    def geometry(self, stream: str) -> Applied:
        """Blank a depth stream or cloud where its cameras were masked."""
        is_declared = is_listed(stream, self.settings.no_people)
        zones = [(ZONE, PixelBox(*zone)) for zone in self.settings.zones_of(stream)]
        own = [] if is_declared else self._own_masks(stream)
        meter = ShareMeter(stream)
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
                masks = defaultdict(list)
                for kind, box in dict.fromkeys(chain(zones, *around)):
                    masks[kind].append(box.scaled(shape[1], shape[0]))
                meter.add(frame.log_time_ns, data.shape, masks)
                mask = mask_of(data.shape, [*chain(*masks.values())])
                yield replace(frame, data=registered.blanked(data, mask))

        count = self._store(stream, masked())
        if is_declared:
            return self._applied(stream, DECLARED, count, meter)
        used = sorted({name for registration in by_shape.values() for name in registration.cameras})
        treatment = "masked" if own else "geometry only, no camera"
        if used:
            treatment = f"masked like {', '.join(used)}"
        applied = self._applied(stream, treatment, count, meter)
        return self._with_detectors(applied) if own else applied

    def audio(self, stream: str) -> Applied:
        """Store band energies in place of sound."""
        count = self._store(stream, band_energies(self.frames(stream)))
        return self._applied(stream, treatment_of(stream, self.settings), count)

    @cached_property
    def _detectors(self) -> Detectors:
        return Detectors(self.settings)

    def _searched(
        self, stream: str, *, is_declared: bool
    ) -> Iterator[tuple[Frame, FrameDetections]]:
        """Each frame with what is to be masked in it."""
        if is_declared:
            for frame in self.frames(stream):
                whole = PixelBox.of_picture(frame.data.shape)
                yield frame, FrameDetections(frame.log_time_ns, whole, [])
        else:
            read = partial(self.frames, stream)
            yield from with_detections(read, lambda frame: frame, self._detectors)

    def _own_masks(self, stream: str) -> list[CameraMasks]:
        """What the detectors find in a depth stream that may be a picture."""
        first = next((frame for frame in self.frames(stream) if frame.data.size), None)
        if first is None or not registered.may_be_picture(stream, first.data):
            return []
        painter, own = Painter(self.settings, stream), CameraMasks()
        for in_frame in detect_in_video(self.frames(stream), self._detectors):
            masks = masks_of(painter, in_frame.frame, in_frame.detections)
            own.add(in_frame.time_ns, in_frame.frame, masks)
        return [own]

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

    def _applied(
        self, stream: str, treatment: str, count: int, meter: ShareMeter | None = None
    ) -> Applied:
        share = 0.0
        if meter and count:
            self.shares.append(meter.result())
            share = round(self.shares[-1].mean, 4)
        role = self.log.roles[stream].value
        return Applied(stream, role, treatment, count, share, describe(self.settings))


def _aspect(figures: pa.Table) -> float:
    """A camera's width over its height, by the figures of its frames, or 0."""
    if not {"width", "height"} <= set(figures.column_names):
        return 0
    sizes = figures.select(["width", "height"]).drop_null()[:1].to_pylist()
    return next((size["width"] / size["height"] for size in sizes if size["height"]), 0)
