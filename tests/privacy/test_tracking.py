"""The real detector, which is made to miss at chosen moments."""

import numpy as np
import pytest

from regrasp.deidentify.detect import Detectors, PictureDetections
from regrasp.deidentify.keyframes import detect_in_video
from regrasp.deidentify.paint import mask_of
from tests.privacy.scenes import FACES_ONLY, room, timed, with_face

VIDEO_STEP_NS = 33_000_000


class Blinking(Detectors):
    """Finds nothing on one keyframe, and in any glance between the keyframes on either side."""

    def __init__(self, missed_keyframe=None):
        super().__init__(FACES_ONLY)
        self.missed_keyframe, self.keyframes, self.glances = missed_keyframe, 0, 0

    def detect(self, *arguments, **options):
        self.keyframes += 1
        is_missed = self.keyframes == self.missed_keyframe
        return PictureDetections() if is_missed else super().detect(*arguments, **options)

    def glance(self, *arguments):
        self.glances += 1
        is_missed = self.missed_keyframe in (self.keyframes, self.keyframes + 1)
        return PictureDetections() if is_missed else super().glance(*arguments)


def exposed(scenes, detectors):
    """The frames in which under 90% of the face is masked. A scene is a picture and its face."""
    shots = detect_in_video(timed([picture for picture, _ in scenes], VIDEO_STEP_NS), detectors)
    masks = [mask_of(scenes[0][0].shape, [seen.box for seen in shot.detections]) for shot in shots]
    faces = enumerate(zip(masks, scenes, strict=True))
    return [index for index, (mask, (_, face)) in faces if face and mask[face].mean() < 0.9]


def walk(frames=61):
    return [with_face(room(96, 192), 5 + 2 * step, 10 + step % 3) for step in range(frames)]


@pytest.mark.parametrize("missed_keyframe", [1, 2, 3])
def test_one_missed_keyframe_exposes_no_frame(missed_keyframe):
    detectors = Blinking(missed_keyframe)
    assert exposed(walk(), detectors) == []
    assert missed_keyframe <= detectors.keyframes < len(walk()) / 10


def test_face_in_a_single_frame_between_looks_is_masked():
    scenes = [(room(192, 256), None)] * 9
    scenes[4] = with_face(room(192, 256), 100, 60)
    assert exposed(scenes, Blinking()) == []


def test_upside_down_face_in_a_single_frame_is_masked():
    picture, (rows, columns) = with_face(room(192, 256), 100, 60)
    turned = (
        slice(192 - rows.stop, 192 - rows.start),
        slice(256 - columns.stop, 256 - columns.start),
    )
    scenes = [(np.rot90(room(192, 256), 2), None)] * 9
    scenes[4] = np.rot90(picture, 2), turned
    assert exposed(scenes, Blinking()) == []


def test_face_is_followed_through_a_fast_pan():
    wide, (rows, columns) = with_face(room(128, 512), 230, 30)
    scenes = []
    for left in range(0, 320, 16):
        is_in_view = left <= columns.start and columns.stop <= left + 192
        face = rows, slice(columns.start - left, columns.stop - left)
        scenes.append((wide[:, left : left + 192], face if is_in_view else None))
    assert exposed(scenes, Blinking()) == []


def test_still_scene_stays_masked_and_is_not_searched_again():
    detectors = Blinking()
    assert exposed([with_face(room(), 30, 20)] * 60, detectors) == []
    assert (detectors.keyframes, detectors.glances) == (2, 0)


def test_mask_ends_after_its_face_has_gone():
    frames = timed([with_face(room(), 30, 20)[0]] * 5 + [room()] * 30, VIDEO_STEP_NS)
    shots = list(detect_in_video(frames, Blinking()))
    assert shots[4].detections
    assert not shots[-1].detections
