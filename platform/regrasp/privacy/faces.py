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
from regrasp.privacy.boxes import Box, Seen, Sighting
from regrasp.privacy.networks import run_network
from regrasp.privacy.pictures import as_batch, zoomed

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
TWIN_OVERLAP = 0.55
SCOUT_ZOOM = 0.5


def find_faces(weights: Path, picture: ByteArray, expected_turns: int | None = None) -> Seen:
    """All faces, each with a margin.

    While the expected turn shows a clear face, the other three are searched at half size.
    """
    views = {} if expected_turns is None else {expected_turns: _peaks(weights, picture, expected_turns)}
    zoom = SCOUT_ZOOM if any(map(_has_clear_face, views.values())) else 1
    rest = [each for each in range(4) if each not in views]
    views |= {each: _peaks(weights, picture, each, zoom) for each in rest}
    turns = max(views, key=lambda each: sum(face.score**4 for face in views[each]))
    upright = views.pop(turns)
    has_people = _has_clear_face(upright)
    if has_people:
        mirrored = _peaks(weights, picture, turns, mirror=True)
        upright = [*_averaged(upright, mirrored), *_averaged(mirrored, upright)]
    faces = [face for face in upright if face.score >= (AMONG_PEOPLE_SCORE if has_people else LONE_SCORE)]
    faces += [face for view in views.values() for face in view if face.score >= OTHER_TURN_SCORE]
    return Seen(_join_twins(faces), turns if has_people else None)


def glimpse_faces(weights: Path, picture: ByteArray, turns: int) -> list[Sighting]:
    """The faces that one pass finds, at a fifth of the cost."""
    return _join_twins([face for face in _peaks(weights, picture, turns) if face.score >= LONE_SCORE])


def _has_clear_face(faces: Sequence[Sighting]) -> bool:
    return any(face.score >= CLEAR_SCORE for face in faces)


def _peaks(
    weights: Path, picture: ByteArray, turns: int, zoom: float = 1, mirror: bool = False
) -> list[Sighting]:
    turned = np.rot90(zoomed(picture, zoom), turns)
    batch = as_batch(turned[:, ::-1] if mirror else turned)
    (heat,), log_sizes, offsets, _ = run_network(weights, batch)
    is_peak = (heat > TRACE_SCORE) & (heat == ndimage.maximum_filter(heat, 3))
    faces = []
    for row, column in np.argwhere(is_peak):
        height, width = (STRIDE * np.exp(log_sizes[:, row, column])).tolist()
        y, x = (STRIDE * (offsets[:, row, column] + (row, column) + 0.5)).tolist()
        box = Box.around(turned.shape[1] - x if mirror else x, y, width, height)
        box = box.turned_back(turns, turned.shape).scaled(1 / zoom, 1 / zoom)
        faces.append(Sighting("face", box, float(heat[row, column])))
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
    """One sighting, with its margin, for a face that several views found."""
    joined: list[Sighting] = []
    for face in sorted(map(_with_margin, faces), key=lambda each: -each.score):
        twin = next((each for each in joined if each.box.overlap(face.box) >= TWIN_OVERLAP), None)
        if twin:
            joined[joined.index(twin)] = replace(twin, box=twin.box.joined(face.box))
        else:
            joined.append(face)
    return joined


def _with_margin(face: Sighting) -> Sighting:
    share = MARGIN_SHARE + DOUBT_MARGIN_SHARE * (1 - face.score)
    return replace(face, box=face.box.grown(share, MARGIN_PX))
