"""Finds faces with CenterFace, whichever way up they are.

The network sees the picture in four quarter turns. The turn with the best faces is taken to be
upright. If people are there, it is seen once more in a mirror, and even faint faces count.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from regrasp.arrays import ByteArray
from regrasp.privacy.boxes import Box, Sighting
from regrasp.privacy.networks import run_network
from regrasp.privacy.pictures import as_batch

STRIDE = 4
TRACE_SCORE = 0.03
AMONG_PEOPLE_SCORE = 0.08
"""The least mean score, over the picture and its mirror image, where a clear face is near."""
LONE_SCORE = 0.2
CLEAR_SCORE = 0.3
OTHER_TURN_SCORE = 0.5
MOST_LIFT = 1.5
"""How far the other view may raise a score. Without a limit, a clear face lifts noise near it."""
MARGIN_SHARE = 0.05
DOUBT_MARGIN_SHARE = 0.15
"""Added in step with doubt, as faint faces get boxes that are too small."""
MARGIN_PX = 3
COVERED_SHARE = 0.7


@dataclass(frozen=True)
class Faces:
    """The faces in a picture, and the quarter turns that make it upright if they tell."""

    sightings: list[Sighting]
    upright_turns: int | None


def find_faces(weights: Path, picture: ByteArray) -> Faces:
    """All faces, each with a margin."""
    views = [_peaks(weights, picture, turns) for turns in range(4)]
    turns = max(range(4), key=lambda each: sum(face.score**4 for face in views[each]))
    upright = views.pop(turns)
    has_people = any(face.score >= CLEAR_SCORE for face in upright)
    if has_people:
        mirrored = _peaks(weights, picture, turns, mirror=True)
        upright = [*_averaged(upright, mirrored), *_averaged(mirrored, upright)]
    least = AMONG_PEOPLE_SCORE if has_people else LONE_SCORE
    faces = _join_twins([_with_margin(face) for face in upright if face.score >= least])
    others = [face for view in views for face in view if face.score >= OTHER_TURN_SCORE]
    faces += [_with_margin(face) for face in others if not _is_covered(face.box, faces)]
    return Faces(faces, turns if has_people else None)


def _peaks(weights: Path, picture: ByteArray, turns: int, mirror: bool = False) -> list[Sighting]:
    turned = np.rot90(picture, turns)
    (heat,), log_sizes, offsets, _ = run_network(
        weights, as_batch(turned[:, ::-1] if mirror else turned)
    )
    faces = []
    for row, column in np.argwhere(
        (heat > TRACE_SCORE) & (heat == ndimage.maximum_filter(heat, 3))
    ):
        height, width = (STRIDE * np.exp(log_sizes[:, row, column])).tolist()
        y, x = (STRIDE * (offsets[:, row, column] + (row, column) + 0.5)).tolist()
        box = Box.around(turned.shape[1] - x if mirror else x, y, width, height)
        faces.append(
            Sighting("face", box.turned_back(turns, turned.shape), float(heat[row, column]))
        )
    return faces


def _averaged(faces: Sequence[Sighting], other_view: Sequence[Sighting]) -> list[Sighting]:
    """The faces, with the mean of their own score and the best one nearby in another view."""
    centres = np.array([face.box.centre for face in other_view]).reshape(-1, 2)
    scores = np.array([face.score for face in other_view])
    averaged = []
    for face in faces:
        reach = max(face.box.width, face.box.height) / 2
        support = scores[np.hypot(*(centres - face.box.centre).T) < reach].max(initial=0)
        score = min((face.score + float(support)) / 2, MOST_LIFT * face.score)
        averaged.append(replace(face, score=score))
    return averaged


def _join_twins(faces: Sequence[Sighting]) -> list[Sighting]:
    """One sighting for a face that both views found."""
    joined: list[Sighting] = []
    for face in sorted(faces, key=lambda each: -each.score):
        twin = next((each for each in joined if _is_covered(face.box, [each])), None)
        if twin:
            joined.remove(twin)
        joined.append(replace(twin, box=twin.box.joined(face.box)) if twin else face)
    return joined


def _is_covered(box: Box, faces: Sequence[Sighting]) -> bool:
    return any(box.within(face.box).area >= COVERED_SHARE * box.area for face in faces)


def _with_margin(face: Sighting) -> Sighting:
    share = MARGIN_SHARE + DOUBT_MARGIN_SHARE * (1 - face.score)
    return replace(face, box=face.box.grown(share, MARGIN_PX))
