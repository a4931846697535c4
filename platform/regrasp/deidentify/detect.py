"""The detectors of a level, run together on one picture."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.centerface import Candidate, View
from regrasp.deidentify.faces import (
    CLEAR_CONFIDENCE,
    QUARTER_TURNS,
    TILT_DEGREES,
    Face,
    FaceSearch,
    Scrutiny,
)
from regrasp.deidentify.heads import bare_heads
from regrasp.deidentify.paint import mask_of
from regrasp.deidentify.pictures import Detection, PixelBox, grey_without_shadows
from regrasp.deidentify.text import TextFinder
from regrasp.deidentify.weights import FACES, detr_path
from regrasp.profile.privacy import PrivacySettings

LONGEST_FACES_SIDE = 1920
SMALL_PICTURE_SIDE = 960
"""Faces are also sought in a small picture enlarged."""
COARSE_ZOOM, LEAST_COARSE_SIDE = 0.5, 256
"""A coarse view costs a quarter, and still proposes most faces of 20 px."""
CLOSE_UP_SIDE = 160
"""A face that fills a large picture is found only when the picture is shrunk to about this."""
LEAST_CLOSE_UP_SHRINK = 2.5
THUMBNAIL_SIDE = 64
"""A face that fills a tiny picture is found only when that is enlarged to this, within a border."""
THOROUGH = Scrutiny(0.08, 8, 0.085)
BRISK = Scrutiny(0.12, 4, 0.08)
GLANCING = Scrutiny(0.15, 2, None)
FURTHER_CONFIDENCE, MASKED_SHARE = 0.15, 0.85
"""Strict's further looks add a face of this confidence, unless this much of it is masked."""
FURTHER = Scrutiny(0.1, 16, FURTHER_CONFIDENCE)
PLATE_MARGIN = 0.5
"""Text on a vehicle grows by this share of its thickness, to take in the plate around it."""
SAME_OBJECT_OVERLAP = 0.5

# For faces in profile, and for frames that were squeezed into a square.
SHRINKING = (View(0, 1, 0.7), View(0, 0.7, 0.5))
WIDENED = View(0, 1.4, 1, mirror=True)
ENLARGED = View(0, 1.5, 1.5, mirror=True)
# Strict's views of the picture in grey, with its shadows lifted.
GREY_SHRINKING = (View(0, 1, 0.7, mirror=True), View(0, 0.6, 0.4))
GREY_ENLARGED = View(0, 1.8, 1.3)


class Angles(NamedTuple):
    """The anticlockwise turns at which a frame is seen, in degrees."""

    in_full: Sequence[int] = ()
    coarse: Sequence[int] = ()


@dataclass(frozen=True)
class PictureDetections:
    """What is in a picture, and the anticlockwise turn that makes it upright if a face tells."""

    faces: Sequence[Face] = ()
    """Those that were not accepted too, since in a video they bear on other frames."""
    others: Sequence[Detection] = ()
    upright_degrees: int | None = None

    @property
    def detections(self) -> list[Detection]:
        """What is masked if this picture is all there is."""
        return [*(face.detection for face in self.faces if face.is_accepted), *self.others]


class Detectors:
    """Raises `DetectorError` if one that the settings call for is missing."""

    def __init__(self, settings: PrivacySettings) -> None:
        self._face_weights = FACES.path()
        self._text_finder = None if "text" in settings.show else TextFinder(settings)
        self._hides_screens = "screens" not in settings.show
        self.is_strict = settings.level == "strict"
        self._detr = None
        if self.is_strict:
            weights = detr_path(settings.weights)
            from regrasp.deidentify.objects import load_detr

            self._detr = load_detr(weights)

    def detect(self, picture: ByteArray, regions: Sequence[PixelBox]) -> PictureDetections:
        """Text and faces in some regions, and close-ups, people and screens anywhere."""
        search = FaceSearch(self._face_weights, picture, THOROUGH)
        search.look(regions, _views(picture, QUARTER_TURNS))
        _look_at_close_ups(search)
        _look_at_tilt(search, picture, regions)
        is_small = max(picture.shape) <= SMALL_PICTURE_SIDE
        _look_upright(search, picture, regions, [*SHRINKING, WIDENED] if is_small else SHRINKING)
        if is_small and search.best_angle() in (TILT_DEGREES, 360 - TILT_DEGREES):
            search.look(regions, [WIDENED])  # One tilted head does not show that the camera is.
        seen = _concluded(search)
        if self.is_strict:
            seen = _with_more(seen, self._further_faces(search, picture, regions))
        return self._with_others(picture, regions, seen)

    def detect_briskly(
        self,
        picture: ByteArray,
        regions: Sequence[PixelBox],
        angles: Angles,
        known: Sequence[PixelBox],
    ) -> PictureDetections:
        """The same with fewer views, for one frame of many. `known` are the faces being tracked."""
        search = FaceSearch(self._face_weights, picture, BRISK, known)
        search.look(regions, _views(picture, *angles))
        _look_at_close_ups(search)
        if _concluded(search).upright_degrees is None:
            _look_at_tilt(search, picture, regions)
        if any(face.is_accepted for face in search.faces()):
            _look_upright(search, picture, regions, SHRINKING[1:] if known else SHRINKING)
        return self._with_others(picture, regions, _concluded(search))

    def glance(
        self,
        picture: ByteArray,
        regions: Sequence[PixelBox],
        angles: Angles,
        known: Sequence[PixelBox],
    ) -> PictureDetections:
        """The faces in some regions, from one view at each of these angles."""
        search = FaceSearch(self._face_weights, picture, GLANCING, known)
        search.look(regions, _views(picture, *angles))
        return _concluded(search)

    def find_text(
        self, picture: ByteArray, regions: Sequence[PixelBox], faces: Sequence[PixelBox]
    ) -> list[Detection]:
        """The text to mask in some regions. What hangs below one of these faces is a badge."""
        return self._text_finder.find(picture, regions, faces) if self._text_finder else []

    def confidences(self, picture: ByteArray, candidates: Sequence[Candidate]) -> list[float]:
        """How much each of these places looks like a face, by a second look alone."""
        return list(map(FaceSearch(self._face_weights, picture, GLANCING).confidence, candidates))

    def _further_faces(
        self, search: FaceSearch, picture: ByteArray, regions: Sequence[PixelBox]
    ) -> list[Face]:
        """What further looks show: faces that are small, in shadow or in coloured light."""
        sizes = list(GREY_SHRINKING)
        if max(picture.shape) <= SMALL_PICTURE_SIDE:
            _look_upright(search, picture, regions, [ENLARGED])
            sizes.append(GREY_ENLARGED)
        in_grey = FaceSearch(self._face_weights, grey_without_shadows(picture), FURTHER)
        for plain in _views(picture, [search.best_angle() or 0, 0]):
            in_grey.look(regions, _resized(plain, sizes))
        return [*search.faces(), *in_grey.faces()]

    def _with_others(
        self, picture: ByteArray, regions: Sequence[PixelBox], seen: PictureDetections
    ) -> PictureDetections:
        faces = [face.box for face in seen.faces if face.confidence >= CLEAR_CONFIDENCE]
        found = self.find_text(picture, regions, faces)
        if self.is_strict:
            found = self._with_objects(picture, seen, found)
        return replace(seen, others=found)

    def _with_objects(
        self, picture: ByteArray, shown: PictureDetections, found: Sequence[Detection]
    ) -> list[Detection]:
        """The picture is searched as it is, and as its faces are. With none, at every turn."""
        from regrasp.deidentify.objects import find_objects

        degrees = shown.upright_degrees
        upright_turns = (degrees or 0) // 90
        objects: list[Detection] = []
        for turns in range(4) if degrees is None else dict.fromkeys([upright_turns, 0]):
            turned = np.rot90(picture, turns)
            seen = find_objects(self._detr, turned, is_upright=turns in (0, upright_turns))
            heads = bare_heads(seen, shown.detections, turns, turned.shape)
            seen = [
                replace(thing, box=thing.box.turned_back(turns, turned.shape)) for thing in seen
            ]
            objects += [thing for thing in (*seen, *heads) if _is_new(thing, objects)]
        vehicles = [thing.box for thing in objects if thing.kind == "vehicle"]
        plated = [_with_plate(detection, vehicles) for detection in found]
        kinds = ("head", "person", "screen") if self._hides_screens else ("head", "person")
        return plated + [thing for thing in objects if thing.kind in kinds]


def _views(
    picture: ByteArray, angles: Sequence[int], coarse_angles: Sequence[int] = ()
) -> list[View]:
    side = max(picture.shape)
    zoom = min(1, LONGEST_FACES_SIDE / side)
    coarse_zoom = zoom * float(np.clip(LEAST_COARSE_SIDE / side, COARSE_ZOOM, 1))
    in_full = [View(angle, zoom, zoom) for angle in angles]
    return in_full + [View(angle, coarse_zoom, coarse_zoom) for angle in coarse_angles]


def _look_at_close_ups(search: FaceSearch) -> None:
    whole, side = search.frame, max(search.frame.width, search.frame.height)
    if side <= THUMBNAIL_SIDE:
        whole, zoom = whole.grown(pixels=side // 2), THUMBNAIL_SIDE / side
    elif side >= LEAST_CLOSE_UP_SHRINK * CLOSE_UP_SIDE:
        zoom = CLOSE_UP_SIDE / side
    else:
        return
    search.look([whole], [View(angle, zoom, zoom) for angle in QUARTER_TURNS])


def _look_at_tilt(search: FaceSearch, picture: ByteArray, regions: Sequence[PixelBox]) -> None:
    if (tilt := search.better_tilt()) is not None:
        search.look(regions, _views(picture, [tilt]))


def _look_upright(
    search: FaceSearch, picture: ByteArray, regions: Sequence[PixelBox], sizes: Sequence[View]
) -> None:
    [plain] = _views(picture, [search.best_angle() or 0])
    search.look(regions, [plain, *_resized(plain, sizes)])


def _resized(plain: View, sizes: Sequence[View]) -> list[View]:
    return [size._replace(degrees=plain.degrees).zoomed(plain.zoom_x) for size in sizes]


def _concluded(search: FaceSearch) -> PictureDetections:
    faces = search.faces()
    is_clear = any(face.confidence >= CLEAR_CONFIDENCE for face in faces)
    return PictureDetections(faces, (), search.best_angle() if is_clear else None)


def _with_more(seen: PictureDetections, further: Iterable[Face]) -> PictureDetections:
    """Faces are only added, so that strict masks whatever standard does."""
    faces = list(seen.faces)
    for face in further:
        if face.is_accepted and face.confidence >= FURTHER_CONFIDENCE:
            masked = [known.box for known in faces if known.is_accepted]
            if _share_under(face.box, masked) < MASKED_SHARE:
                faces.append(face)
    return replace(seen, faces=faces)


def _share_under(box: PixelBox, masks: Iterable[PixelBox]) -> float:
    shape = math.ceil(box.height), math.ceil(box.width)
    return float(mask_of(shape, [mask.moved(-box.left, -box.top) for mask in masks]).mean())


def _with_plate(detection: Detection, vehicles: Sequence[PixelBox]) -> Detection:
    box = detection.box
    if detection.kind != "text" or not any(vehicle.touches(box) for vehicle in vehicles):
        return detection
    return replace(detection, box=box.grown(pixels=PLATE_MARGIN * min(box.width, box.height)))


def _is_new(detection: Detection, known: Iterable[Detection]) -> bool:
    alike = (other.box for other in known if other.kind == detection.kind)
    return all(box.overlap(detection.box) < SAME_OBJECT_OVERLAP for box in alike)
