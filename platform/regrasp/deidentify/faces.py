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

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.centerface import USUAL_ASPECT, Candidate, View, first_look, second_look
from regrasp.deidentify.pictures import Detection, PixelBox

QUARTER_TURNS = (0, 90, 180, 270)
TILT_DEGREES = 45
SAME_FACE_OVERLAP = 0.5
HUGE_FACE_PX = 250
"""Views at full size take only a part of such a face, and must not shrink its box."""

LIKELY_SCORE = 0.4
"""A candidate with this score always gets a second look, unless it is a face already known."""
KNOWN_FACE_OVERLAP = 0.4
PLAUSIBLE_CONFIDENCE = 0.15
MOST_TILTED = 2
CLEAR_CONFIDENCE = 0.5
LONE_SHARES, LONE_CONFIDENCES = (0.004, 0.04), (0.24, 0.4)
"""The least confidence of a lone face rises between these shares of the picture."""
TURNED_SURCHARGE = 0.08
"""Most cameras stand upright, and most false faces are found at the other angles."""
FURTHER_FACE_WEIGHT = 0.25
AMONG_PEOPLE_SIZE = 1.5
"""A faint face that is this much larger than every clear one is more likely a hand or a gripper."""


class Scrutiny(NamedTuple):
    """How far down the list of candidates the second looks go."""

    least_score: float
    most_candidates: int
    """Beyond those that are likely."""
    faintest: float | None
    """The least confidence of a face among clear ones. Without it each is judged alone."""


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
    needed = float(np.interp(math.log(share), np.log(LONE_SHARES), LONE_CONFIDENCES))
    return needed + (TURNED_SURCHARGE if candidate.degrees else 0)


class FaceSearch:
    """The looks at one picture so far, and what follows from them."""

    def __init__(
        self, weights: Path, picture: ByteArray, scrutiny: Scrutiny, known: Sequence[PixelBox] = ()
    ) -> None:
        """`known` are the places of faces that earlier frames have settled."""
        self._scrutiny, self._known = scrutiny, known
        self._best: list[Face] | None = None
        self._weights, self._picture = weights, picture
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
                    self._best = None
                    peaks = first_look(self._weights, self._picture, region, view)
                    self._peaks.setdefault(view.degrees, []).extend(peaks)

    def confidence(self, candidate: Candidate) -> float:
        """The mean score of the first look and the two portraits of the second."""
        if candidate not in self._confidences:
            overlaps = (box.overlap(candidate.box) >= KNOWN_FACE_OVERLAP for box in self._known)
            is_known = candidate.score >= PLAUSIBLE_CONFIDENCE and any(overlaps)
            second = (
                candidate.score
                if is_known
                else second_look(self._weights, self._picture, candidate)
            )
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
            size, narrowing = face.candidate.size, math.sqrt(USUAL_ASPECT)
            tilted = [
                face.candidate._replace(
                    degrees=angle, width=size * narrowing, height=size / narrowing
                )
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
        faintest = self._scrutiny.faintest
        if upright is None or faintest is None or not _shows_people(alike):
            return faces
        largest = AMONG_PEOPLE_SIZE * max(face.candidate.size for face in alike if face.is_accepted)
        askew = [face for face in faces if face.candidate.degrees != upright]
        return _distinct(self._among_people(upright, largest, faintest) + askew)

    def _among_people(self, upright: int, largest: float, faintest: float) -> list[Face]:
        faces = []
        for candidate, box in _fused(self._peaks[upright], self._scrutiny.least_score):
            needed = faintest if candidate.size <= largest else LONE_CONFIDENCES[0]
            faces.append(Face(candidate, box, self.confidence(candidate), needed))
        return faces

    def _best_faces(self) -> list[Face]:
        if self._best is None:
            self._best = self._confirmed()
        return self._best

    def _confirmed(self) -> list[Face]:
        least_score, most_candidates, _ = self._scrutiny
        fused = [face for peaks in self._peaks.values() for face in _fused(peaks, least_score)]
        fused.sort(key=lambda face: -face[0].score)
        faces = [
            Face(candidate, box, self.confidence(candidate), _needed_alone(candidate, self.frame))
            for rank, (candidate, box) in enumerate(fused)
            if rank < most_candidates or candidate.score >= LIKELY_SCORE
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
    faces: list[tuple[Candidate, PixelBox]] = []
    if all(peak.score < least_score for peak in peaks):
        return faces
    rest = [(peak, peak.box) for peak in sorted(peaks, key=lambda peak: -peak.score)]
    while rest and rest[0][0].score >= least_score:
        best, best_box = rest[0]
        same = {peak: box for peak, box in rest if box.overlap(best_box) >= SAME_FACE_OVERLAP}
        rest = [(peak, box) for peak, box in rest if peak not in same]
        mean = np.average(list(same.values()), 0, [peak.score for peak in same])
        box = PixelBox(*mean.tolist())
        faces.append((best, box.joined(best_box) if best.size > HUGE_FACE_PX else box))
    return faces
