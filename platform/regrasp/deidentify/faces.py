"""Decides what is a face, whichever way up it is.

First looks at several angles propose candidates, and a second look at each gives its confidence. A
candidate must be the more convincing, the more of the picture it would hide. Where there is a clear
face, its angle is taken to be upright, and faint faces of about its size are accepted too.
"""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from PIL import Image

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.centerface import Candidate, View, first_look, second_look
from regrasp.deidentify.pictures import Detection, PixelBox

QUARTER_TURNS = (0, 90, 180, 270)
TILT_DEGREES = 45
SAME_FACE_OVERLAP = 0.5
HUGE_FACE_PX = 250
"""Views at full size take only a part of such a face, and must not shrink its box."""

CANDIDATE_SCORE = 0.1
MOST_CANDIDATES = 8
"""Beyond those that are likely, this many get a second look."""
LIKELY_SCORE = 0.4
PLAUSIBLE_CONFIDENCE = 0.15
MOST_TILTED = 2
CLEAR_CONFIDENCE = 0.5
LONE_SHARES, LONE_CONFIDENCES = (0.004, 0.04), (0.25, 0.42)
"""The least confidence of a lone face rises between these shares of the picture."""
AMONG_PEOPLE_SCORE = 0.08
FURTHER_FACE_WEIGHT = 0.25
AMONG_PEOPLE_SIZE = 1.5
"""A faint face that is this much larger than every clear one is more likely a hand or a gripper."""


class Face(NamedTuple):
    """A candidate after its second look, with the box that all its views agree on."""

    candidate: Candidate
    box: PixelBox
    confidence: float
    needed: float
    """The least confidence at which it is masked, given its size and what else is in view."""

    @property
    def is_accepted(self) -> bool:
        return self.confidence >= self.needed

    @property
    def detection(self) -> Detection:
        return Detection("face", self.box, self.confidence)


def _needed_alone(candidate: Candidate, frame: PixelBox) -> float:
    """What a face needs when there is no clear one beside it."""
    share = candidate.size**2 / frame.area
    return float(np.interp(math.log(share), np.log(LONE_SHARES), LONE_CONFIDENCES))


class FaceSearch:
    """The looks at one picture so far, and what follows from them."""

    def __init__(self, weights: Path, picture: ByteArray, faintest: float) -> None:
        """`faintest` is the least confidence of a face among clear ones."""
        self._faintest = faintest
        self._weights, self._image = weights, Image.fromarray(picture)
        self.frame = PixelBox.of_picture(picture.shape)
        self._looked: set[tuple[PixelBox, View]] = set()
        self._peaks: dict[int, list[Candidate]] = {}
        self._confidences: dict[Candidate, float] = {}

    def look(self, regions: Sequence[PixelBox], views: Iterable[View]) -> None:
        """Take a first look at each region in each view, unless it had that one."""
        for view in views:
            for region in regions:
                if (region, view) not in self._looked:
                    self._looked.add((region, view))
                    peaks = first_look(self._weights, self._image, region, view)
                    self._peaks.setdefault(view.degrees, []).extend(peaks)

    def confidence(self, candidate: Candidate) -> float:
        """The mean score of the first look and the two portraits of the second."""
        if candidate not in self._confidences:
            second = second_look(self._weights, self._image, candidate)
            self._confidences[candidate] = fmean([candidate.score, second, second])
        return self._confidences[candidate]

    def best_angle(self) -> int | None:
        """The angle with the best faces, if there is anything like a face."""
        faces = [face for face in self._best_faces() if face.confidence >= PLAUSIBLE_CONFIDENCE]
        angles = [face.candidate.degrees for face in faces]

        def evidence(degrees: int) -> float:
            """The high power lets one clear face outweigh many faint ones."""
            return sum(face.confidence**4 for face in faces if face.candidate.degrees == degrees)

        return max(angles, key=evidence, default=None)

    def better_tilt(self) -> int | None:
        """An angle between the quarter turns at which one of the best faces is clearer."""
        faces = [face for face in self._best_faces() if face.confidence >= PLAUSIBLE_CONFIDENCE]
        for face in faces[:MOST_TILTED]:
            angles = [
                (face.candidate.degrees + tilt) % 360 for tilt in (-TILT_DEGREES, TILT_DEGREES)
            ]
            size = face.candidate.size
            tilted = [
                face.candidate._replace(degrees=angle, width=size * 0.88, height=size / 0.88)
                for angle in angles
            ]
            best = max(tilted, key=self.confidence)
            if self.confidence(best) > max(face.confidence, LONE_CONFIDENCES[0]):
                return best.degrees
        return None

    def faces(self) -> list[Face]:
        """Every candidate that got a second look, the most convincing first."""
        faces, upright = _distinct(self._best_faces()), self.best_angle()
        alike = [face for face in faces if face.candidate.degrees == upright]
        if upright is None or not _shows_people(alike):
            return faces
        largest = AMONG_PEOPLE_SIZE * max(face.candidate.size for face in alike if face.is_accepted)
        askew = [face for face in faces if face.candidate.degrees != upright]
        return _distinct(self._among_people(upright, largest) + askew)

    def _among_people(self, upright: int, largest: float) -> list[Face]:
        faces = []
        for candidate, box in _fused(self._peaks[upright], AMONG_PEOPLE_SCORE):
            needed = self._faintest if candidate.size <= largest else LONE_CONFIDENCES[0]
            faces.append(Face(candidate, box, self.confidence(candidate), needed))
        return faces

    def _best_faces(self) -> list[Face]:
        fused = [face for peaks in self._peaks.values() for face in _fused(peaks, CANDIDATE_SCORE)]
        fused.sort(key=lambda face: -face[0].score)
        faces = [
            Face(candidate, box, self.confidence(candidate), _needed_alone(candidate, self.frame))
            for rank, (candidate, box) in enumerate(fused)
            if rank < MOST_CANDIDATES or candidate.score >= LIKELY_SCORE
        ]
        return sorted(faces, key=lambda face: -face.confidence)


def _shows_people(faces: Sequence[Face]) -> bool:
    """Whether the first face is clear, or nearly so with other plausible ones beside it."""
    if not faces or not faces[0].is_accepted:
        return False
    further = (face.confidence for face in faces[1:] if face.confidence >= PLAUSIBLE_CONFIDENCE)
    return faces[0].confidence + FURTHER_FACE_WEIGHT * sum(further) >= CLEAR_CONFIDENCE


def _distinct(faces: Iterable[Face]) -> list[Face]:
    """The best of each group that several angles found in one place."""
    distinct: list[Face] = []
    for face in sorted(faces, key=lambda face: (not face.is_accepted, -face.confidence)):
        if all(face.box.overlap(other.box) < SAME_FACE_OVERLAP for other in distinct):
            distinct.append(face)
    return distinct


def _fused(peaks: Sequence[Candidate], least_score: float) -> list[tuple[Candidate, PixelBox]]:
    """Weighted box fusion: each face gets its best peak, and its peaks' weighted mean box."""
    faces = []
    rest = [(peak, peak.box) for peak in sorted(peaks, key=lambda peak: -peak.score)]
    while rest and rest[0][0].score >= least_score:
        best, best_box = rest[0]
        same = {peak: box for peak, box in rest if box.overlap(best_box) >= SAME_FACE_OVERLAP}
        rest = [(peak, box) for peak, box in rest if peak not in same]
        mean = np.average(list(same.values()), 0, [peak.score for peak in same])
        box = PixelBox(*mean.tolist())
        faces.append((best, box.joined(best_box) if best.size > HUGE_FACE_PX else box))
    return faces
