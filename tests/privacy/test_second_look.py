"""A face holds up to a second look, and other things do not."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

from regrasp.deidentify.centerface import Candidate, View, first_look, second_look
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.weights import FACES
from tests.privacy.scenes import FACES_ONLY, room, with_face


@pytest.mark.parametrize("degrees", [0, 45, 90, 270])
def test_second_look_stands_a_turned_face_upright(degrees):
    upright = Image.fromarray(with_face(room(160, 160), 30, 60, side=72)[0])
    picture = np.asarray(upright.rotate(-degrees))
    peaks = first_look(FACES.path(), picture, PixelBox(8, 8, 152, 152), View(degrees))
    face = max(peaks, key=lambda peak: peak.score)
    assert second_look(FACES.path(), picture, face) > 0.7
    assert second_look(FACES.path(), picture, face._replace(degrees=degrees + 180)) < 0.5


def test_place_outside_the_picture_is_no_face():
    assert second_look(FACES.path(), room(), Candidate(-200, -200, 20, 26, 0, 0.5)) < 0.05


@pytest.mark.parametrize("photo", [data.coffee, data.rocket])
def test_things_are_not_masked(photo):
    picture = np.asarray(Image.fromarray(photo()).reduce(2))
    whole = PixelBox.of_picture(picture.shape)
    assert Detectors(FACES_ONLY).detect(picture, [whole]).detections == []
