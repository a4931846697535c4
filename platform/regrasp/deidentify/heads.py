"""Guesses where the heads are of people whose faces were not found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regrasp.deidentify.pictures import Detection, PixelBox

WIDTH_SHARE = 0.8
"""Of a person's box, which also holds shoulders and a margin."""
HEIGHT_SHARES = (0.2, 0.5)
"""A head lies in the square at the top of a person's box, held to these shares of its height."""
IN_HEAD_CONFIDENCE, IN_HEAD_SHARE = 0.15, 0.5
OWN_CONFIDENCE, OWN_INSIDE_SHARE, OWN_WIDTH_SHARE = 0.3, 0.8, 0.25
"""A face beside the guess is the person's own if it is clear, in their box and in proportion."""


def bare_heads(
    things: Sequence[Detection], faces: Sequence[Detection], turns: int, shape: tuple[int, ...]
) -> list[Detection]:
    """The heads that no face accounts for.

    `things` were found in `np.rot90(picture, turns)`, which has this shape. The faces and the heads
    are in the picture itself.
    """
    heads = []
    for person in filter(_stands_in_view, things):
        head = _top_of(person.box).turned_back(turns, shape)
        body = person.box.turned_back(turns, shape)
        if not any(_lies_in(face, head) or _is_own(face, head, body) for face in faces):
            heads.append(replace(person, kind="head", box=head))
    return heads


def _stands_in_view(thing: Detection) -> bool:
    """An arm that reaches in is wide, or meets the edge."""
    return thing.kind == "person" and thing.box.height > thing.box.width and thing.box.top > 0


def _top_of(body: PixelBox) -> PixelBox:
    height = body.height * float(np.clip(body.width / body.height, *HEIGHT_SHARES))
    return PixelBox.around(body.centre[0], body.top + height / 2, WIDTH_SHARE * body.width, height)


def _lies_in(face: Detection, head: PixelBox) -> bool:
    least_area = IN_HEAD_SHARE * min(face.box.area, head.area)
    return face.score >= IN_HEAD_CONFIDENCE and face.box.within(head).area > least_area


def _is_own(face: Detection, head: PixelBox, body: PixelBox) -> bool:
    box = face.box
    is_inside = box.within(body).area > OWN_INSIDE_SHARE * box.area
    is_large = min(box.width, box.height) > OWN_WIDTH_SHARE * min(body.width, body.height)
    return face.score >= OWN_CONFIDENCE and box.touches(head) and is_inside and is_large
