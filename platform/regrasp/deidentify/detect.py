"""The detectors of a level, run together on one picture."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from regrasp.core.arrays import ByteArray
from regrasp.deidentify import faces
from regrasp.deidentify.faces import ASKEW_SCORE, CLEAR_SCORE, Rescaling
from regrasp.deidentify.pictures import Detection, PictureDetections, PixelBox, zoomed
from regrasp.deidentify.text import TextFinder
from regrasp.deidentify.weights import FACES, detr_path
from regrasp.profile.privacy import PrivacySettings

LONGEST_FACES_SIDE = 1920
SMALL_PICTURE_SIDE = 960
"""Faces are also sought in a small picture enlarged."""
CLOSE_UP_SIDE = 160
"""A face that fills a large picture is found only when the picture is shrunk to about this."""
LEAST_CLOSE_UP_SHRINK = 2.5
THUMBNAIL_SIDE, THUMBNAIL_SCORE = 64, 0.5
"""A face that fills a tiny picture is found only when that is enlarged to this, within a border."""
HEAD_SHARES = (0.2, 0.5)
"""A head lies in the square at the top of a person's box, held to these shares of its height."""
FACE_IN_HEAD_SHARE = 0.5
PLATE_MARGIN = 0.5
"""Text on a vehicle grows by this share of its thickness, to take in the plate around it."""
SAME_OBJECT_OVERLAP = 0.5
SHRINKING = (Rescaling(1, 0.7), Rescaling(0.7, 0.5))
WIDENED = Rescaling(1.4, 1, mirror=True)
ENLARGED = Rescaling(1.5, 1.5, mirror=True)


class Detectors:
    """Raises `DetectorError` if one that the settings call for is missing."""

    def __init__(self, settings: PrivacySettings) -> None:
        self._face_weights = FACES.path()
        self._text_finder = None if "text" in settings.show else TextFinder(settings)
        self._hides_screens = "screens" not in settings.show
        self._detr = None
        if settings.level == "strict":
            weights = detr_path(settings.weights)
            from regrasp.deidentify.objects import load_detr

            self._detr = load_detr(weights)

    def detect_quickly(
        self, picture: ByteArray, regions: Sequence[PixelBox], upright_degrees: int | None
    ) -> list[Detection]:
        """Text and faces in some regions. Until it is known which way is up, all four are tried."""
        zoom = min(1, LONGEST_FACES_SIDE / max(picture.shape))
        found = self._text(picture, regions)
        for region in regions:
            crop = zoomed(picture[region.slices], zoom)
            seen = faces.find_faces_quickly(self._face_weights, crop, upright_degrees)
            found += _placed(seen, zoom, region)
        return found

    def detect(
        self, picture: ByteArray, regions: Sequence[PixelBox], expected_degrees: int | None = None
    ) -> PictureDetections:
        """Text and faces in some regions, and close-ups, people and screens anywhere."""
        zoom = min(1, LONGEST_FACES_SIDE / max(picture.shape))
        is_strict, is_small = self._detr is not None, max(picture.shape) <= SMALL_PICTURE_SIDE
        rescalings = list(SHRINKING)
        if is_small:
            rescalings += [WIDENED, ENLARGED] if is_strict else [WIDENED]
        found, degrees = self._text(picture, regions), None
        for region in sorted(regions, key=lambda box: box.area):
            crop = zoomed(picture[region.slices], zoom)
            seen = faces.find_faces(self._face_weights, crop, rescalings, expected_degrees)
            found += _placed(seen.detections, zoom, region)
            degrees = degrees if seen.upright_degrees is None else seen.upright_degrees
        found += self._close_ups(picture, found, expected_degrees)
        if self._detr is not None:
            found = self._with_objects(picture, degrees, found)
        return PictureDetections(found, degrees)

    def _text(
        self, picture: ByteArray, regions: Sequence[PixelBox], faces: Sequence[PixelBox] = ()
    ) -> list[Detection]:
        return self._text_finder.find(picture, regions, faces) if self._text_finder else []

    def _close_ups(
        self, picture: ByteArray, found: Sequence[Detection], expected_degrees: int | None
    ) -> list[Detection]:
        side = max(picture.shape)
        if side <= THUMBNAIL_SIDE:
            zoom, border, least_score = THUMBNAIL_SIDE / side, THUMBNAIL_SIDE // 2, THUMBNAIL_SCORE
        elif side >= LEAST_CLOSE_UP_SHRINK * CLOSE_UP_SIDE:
            zoom, border, least_score = CLOSE_UP_SIDE / side, 0, ASKEW_SCORE
        else:
            return []
        shown = np.pad(zoomed(picture, zoom), ((border, border), (border, border), (0, 0)))
        seen = faces.find_faces(self._face_weights, shown, (), expected_degrees)
        clear = [face for face in seen.detections if face.score >= least_score]
        known = [detection for detection in found if detection.score >= ASKEW_SCORE]
        whole = PixelBox.of_picture(picture.shape).moved(-border / zoom, -border / zoom)
        return [face for face in _placed(clear, zoom, whole) if _is_new(face, known)]

    def _with_objects(
        self, picture: ByteArray, degrees: int | None, found: Sequence[Detection]
    ) -> list[Detection]:
        """Where no face tells which way is up, the other three quarter turns are searched too."""
        from regrasp.deidentify.objects import find_objects

        upright_turns = (degrees or 0) // 90
        objects: list[Detection] = []
        for turns in range(4) if degrees is None else [upright_turns]:
            turned = np.rot90(picture, turns)
            seen = find_objects(self._detr, turned, is_upright=turns == upright_turns)
            seen = [
                replace(thing, box=thing.box.turned_back(turns, turned.shape))
                for thing in (*seen, *_heads(seen))
            ]
            objects += [thing for thing in seen if _is_new(thing, objects)]
        vehicles = [thing.box for thing in objects if thing.kind == "vehicle"]
        plated = [_with_plate(detection, vehicles) for detection in found]
        return plated + [thing for thing in objects if self._adds_to(found, thing)]

    def _adds_to(self, found: Sequence[Detection], thing: Detection) -> bool:
        if thing.kind == "head":
            return not any(_is_face_of(detection, thing.box) for detection in found)
        return thing.kind == "person" or (thing.kind == "screen" and self._hides_screens)


def _with_plate(detection: Detection, vehicles: Sequence[PixelBox]) -> Detection:
    box = detection.box
    if detection.kind != "text" or not any(vehicle.touches(box) for vehicle in vehicles):
        return detection
    return replace(detection, box=box.grown(pixels=PLATE_MARGIN * min(box.width, box.height)))


def _heads(upright: Iterable[Detection]) -> list[Detection]:
    """The tops of people who stand in view. An arm that reaches in is wide, or meets the edge."""
    heads = []
    for person in upright:
        box = person.box
        if person.kind == "person" and box.height > box.width and box.top > 0:
            height = box.height * float(np.clip(box.width / box.height, *HEAD_SHARES))
            heads.append(Detection("head", box._replace(bottom=box.top + height), person.score))
    return heads


def _is_face_of(detection: Detection, head: PixelBox) -> bool:
    """Whether a clear face shows where in this box the head is, so that the rest can be spared."""
    is_clear = detection.kind == "face" and detection.score >= CLEAR_SCORE
    shared = detection.box.within(head).area
    return is_clear and shared > FACE_IN_HEAD_SHARE * min(detection.box.area, head.area)


def _is_new(detection: Detection, known: Iterable[Detection]) -> bool:
    alike = (other.box for other in known if other.kind == detection.kind)
    return all(box.overlap(detection.box) < SAME_OBJECT_OVERLAP for box in alike)


def _placed(detections: Iterable[Detection], zoom: float, region: PixelBox) -> list[Detection]:
    """Detections in a zoomed crop, in the whole picture's pixels."""
    return [
        replace(seen, box=seen.box.scaled(1 / zoom, 1 / zoom).moved(region.left, region.top))
        for seen in detections
    ]
