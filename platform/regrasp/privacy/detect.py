"""The detectors of a level, run together on one picture."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from regrasp.arrays import ByteArray
from regrasp.privacy.boxes import Box, Seen, Sighting
from regrasp.privacy.faces import CLEAR_SCORE, OTHER_TURN_SCORE, find_faces, glimpse_faces
from regrasp.privacy.pictures import zoomed
from regrasp.privacy.text import find_text
from regrasp.privacy.weights import FACES, TEXT
from regrasp.profile.privacy import PrivacySettings

LONGEST_FACES_SIDE = 1920
LONGEST_TEXT_SIDE = 1280
CLOSE_UP_SIDE = 160
"""A face that fills a large picture is found only when the picture is shrunk to about this."""
LEAST_CLOSE_UP_SHRINK = 2.5
HEAD_SHARE = 0.25
SURE_PERSON_SCORE = 0.9
SAME_OBJECT_OVERLAP = 0.5


class Detectors:
    """Raises `DetectorError` if one that the settings call for is missing."""

    def __init__(self, settings: PrivacySettings) -> None:
        self._face_weights = FACES.path()
        self._text_weights = None if "text" in settings.show else TEXT.path()
        self._hides_screens = "screens" not in settings.show
        self._detr = None
        if settings.level == "strict":
            from regrasp.privacy.objects import load_detr

            self._detr = load_detr(settings.weights)

    def glance(self, picture: ByteArray, regions: Sequence[Box], turns: int) -> list[Sighting]:
        """Text, and the faces that these quarter turns make upright, in some regions."""
        zoom = min(1, LONGEST_FACES_SIDE / max(picture.shape))
        found = self._text(picture, regions)
        for region in regions:
            faces = glimpse_faces(self._face_weights, zoomed(picture[region.slices], zoom), turns)
            found += _placed(faces, zoom, region)
        return found

    def look(
        self, picture: ByteArray, regions: Sequence[Box], expected_turns: int | None = None
    ) -> Seen:
        """Text and faces in some regions, and close-ups, people and screens anywhere."""
        zoom = min(1, LONGEST_FACES_SIDE / max(picture.shape))
        found, turns = self._text(picture, regions), None
        for region in sorted(regions, key=lambda each: each.area):
            crop = zoomed(picture[region.slices], zoom)
            faces = find_faces(self._face_weights, crop, expected_turns)
            found += _placed(faces.sightings, zoom, region)
            turns = turns if faces.upright_turns is None else faces.upright_turns
        found += self._close_ups(picture, found)
        if self._detr is not None:
            found += self._objects(picture, turns, found)
        return Seen(found, turns)

    def _text(self, picture: ByteArray, regions: Sequence[Box]) -> list[Sighting]:
        if self._text_weights is None:
            return []
        zoom = min(1, LONGEST_TEXT_SIDE / max(picture.shape))
        frame_side = min(picture.shape[:2]) * zoom
        found = []
        for region in regions:
            lines = find_text(self._text_weights, zoomed(picture[region.slices], zoom), frame_side)
            found += _placed(lines, zoom, region)
        return found

    def _close_ups(self, picture: ByteArray, found: Sequence[Sighting]) -> list[Sighting]:
        zoom = CLOSE_UP_SIDE / max(picture.shape)
        if zoom * LEAST_CLOSE_UP_SHRINK > 1:
            return []
        faces = find_faces(self._face_weights, zoomed(picture, zoom)).sightings
        clear = [face for face in faces if face.score >= OTHER_TURN_SCORE]
        return [face for face in _placed(clear, zoom, Box(0, 0, 0, 0)) if _is_new(face, found)]

    def _objects(
        self, picture: ByteArray, turns: int | None, found: Sequence[Sighting]
    ) -> list[Sighting]:
        """Where no face tells which way is up, the other three turns are searched too."""
        from regrasp.privacy.objects import find_objects

        objects: list[Sighting] = []
        for each in range(4) if turns is None else [turns]:
            turned = np.rot90(picture, each)
            seen = find_objects(self._detr, turned, is_upright=each == (turns or 0))
            seen = [thing for thing in seen if self._hides_screens or thing.kind != "screen"]
            seen = [
                replace(thing, box=thing.box.turned_back(each, turned.shape))
                for thing in (*seen, *_heads(seen))
            ]
            objects += [thing for thing in seen if _is_new(thing, objects)]
        faces = [face.box for face in found if face.kind == "face" and face.score >= CLEAR_SCORE]
        return [
            thing
            for thing in objects
            if thing.kind != "head" or not any(thing.box.holds(*face.centre) for face in faces)
        ]


def _heads(upright: Iterable[Sighting]) -> list[Sighting]:
    """The tops of people who stand in view. An arm that reaches in is wide, or meets the edge."""
    heads = []
    for person in upright:
        box = person.box
        is_standing = box.height > box.width and box.top > 0
        if person.kind == "person" and person.score >= SURE_PERSON_SCORE and is_standing:
            top = box._replace(bottom=box.top + HEAD_SHARE * box.height)
            heads.append(Sighting("head", top, person.score))
    return heads


def _is_new(sighting: Sighting, known: Iterable[Sighting]) -> bool:
    alike = (each.box for each in known if each.kind == sighting.kind)
    return all(box.overlap(sighting.box) < SAME_OBJECT_OVERLAP for box in alike)


def _placed(sightings: Iterable[Sighting], zoom: float, region: Box) -> list[Sighting]:
    """Sightings in a zoomed crop, in the whole picture's pixels."""
    return [
        replace(each, box=each.box.scaled(1 / zoom, 1 / zoom).moved(region.left, region.top))
        for each in sightings
    ]
