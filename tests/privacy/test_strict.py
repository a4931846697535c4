"""What strict adds to the faces that standard masks: faces in shadow, and heads."""

import numpy as np
import pytest

from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.heads import bare_heads
from regrasp.deidentify.paint import mask_of
from regrasp.deidentify.pictures import Detection, PixelBox
from tests.privacy.scenes import FACES_ONLY, room, with_face

SHAPE = (300, 400)
PERSON = Detection("person", PixelBox(100, 20, 200, 280), 0.9)
HEAD = PixelBox(110, 20, 190, 120)


def masked_faces(detectors, picture):
    seen = detectors.detect(picture, [PixelBox.of_picture(picture.shape)])
    return mask_of(picture.shape, [face.box for face in seen.detections])


def test_strict_adds_a_face_in_deep_shadow_to_all_that_standard_masks(monkeypatch):
    picture, lit = with_face(room(96, 256), 10, 20)
    picture, shaded = with_face(picture, 190, 30, side=32)
    picture[:, 128:] = picture[:, 128:] * (0.1, 0.02, 0.02)
    detectors = Detectors(FACES_ONLY)
    standard = masked_faces(detectors, picture)
    # DETR is a download, and has no say in faces.
    monkeypatch.setattr(detectors, "is_strict", True)
    monkeypatch.setattr(detectors, "_with_objects", lambda picture, seen, found: found)
    strict = masked_faces(detectors, picture)
    assert standard[lit].mean() > 0.8 > standard[shaded].mean()
    assert strict[shaded].mean() > 0.8
    assert strict[standard].all()


@pytest.mark.parametrize(
    ("box", "score", "is_bare"),
    [
        ((130, 40, 170, 90), 0.2, False),
        ((160, 100, 200, 160), 0.8, False),
        ((130, 40, 170, 90), 0.1, True),
        ((185, 110, 200, 130), 0.8, True),
        ((180, 60, 240, 140), 0.8, True),
    ],
    ids=["in the head", "bowed", "faint", "far behind", "a neighbour's"],
)
def test_head_is_masked_unless_its_own_face_was_found(box, score, is_bare):
    heads = bare_heads([PERSON], [Detection("face", PixelBox(*box), score)], 0, SHAPE)
    assert [head.box for head in heads] == ([HEAD] if is_bare else [])


def test_head_of_a_turned_picture_lies_where_it_is_in_the_picture():
    [head] = bare_heads([PERSON], [], 1, SHAPE)
    assert np.array_equal(np.rot90(mask_of(SHAPE[::-1], [head.box])), mask_of(SHAPE, [HEAD]))
