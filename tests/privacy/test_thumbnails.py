"""A camera of a few pixels, such as a small array in a container."""

import numpy as np
import pytest
from PIL import Image

from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.pictures import PixelBox
from tests.privacy.scenes import FACES_ONLY, head, room


def found_in(picture, side):
    tiny = np.asarray(Image.fromarray(picture).convert("L").convert("RGB").resize((side, side)))
    return Detectors(FACES_ONLY).detect(tiny, [PixelBox.of_picture(tiny.shape)]).detections


@pytest.mark.parametrize("side", [20, 24])
def test_a_face_that_fills_a_tiny_picture_is_found_where_it_is(side):
    middle = PixelBox(side / 3, side / 3, 2 * side / 3, 2 * side / 3)
    [face] = found_in(head(96), side)
    assert middle.within(face.box).area == pytest.approx(middle.area)
    assert found_in(room(), side) == []
