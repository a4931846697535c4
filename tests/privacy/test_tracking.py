"""The real detector, which is made to miss at chosen moments."""

import numpy as np
import pytest

from regrasp.deidentify.centerface import Candidate
from regrasp.deidentify.detect import Detectors, PictureDetections
from regrasp.deidentify.faces import Face
from regrasp.deidentify.fresh_print import FreshPrint
from regrasp.deidentify.keyframes import detect_in_video
from regrasp.deidentify.motion import TrackingFrame
from regrasp.deidentify.paint import mask_of
from regrasp.deidentify.tracks import MOST_FRAMES_HELD_BACK, Tracks
from regrasp.profile.privacy import PrivacySettings
from tests.privacy.scenes import FACES_ONLY, room, timed, with_face, with_text

VIDEO_STEP_NS = 33_000_000


class Blinking(Detectors):
    """Finds nothing on one keyframe, and in any glance between the keyframes on either side."""

    def __init__(self, missed_keyframe=None):
        super().__init__(FACES_ONLY)
        self.missed_keyframe, self.keyframes, self.glances = missed_keyframe, 0, 0

    def detect(self, *arguments):
        return self._unless_missed(super().detect, arguments)

    def detect_briskly(self, *arguments):
        return self._unless_missed(super().detect_briskly, arguments)

    def _unless_missed(self, detect, arguments):
        self.keyframes += 1
        is_missed = self.keyframes == self.missed_keyframe
        return PictureDetections() if is_missed else detect(*arguments)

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


@pytest.mark.parametrize(("right", "down"), [(8, 0), (0, 14)])
def test_note_that_slides_through_between_two_keyframes_is_masked(right, down):
    scenes = [(room(192, 256), None)] * 24
    for step in range(12):
        scenes[4 + step] = with_text(
            room(192, 256), 8 + right * step, 8 + down * step, "Maria Garcia\n12 Elm Street"
        )
    assert exposed(scenes, Detectors(PrivacySettings())) == []


def test_print_is_fresh_until_it_is_read_and_a_cable_never_is():
    blank = room(192, 256)
    noted, cabled = with_text(blank, 60, 60)[0], blank.copy()
    cabled[90:93] = 0
    fresh = FreshPrint(blank, TrackingFrame(blank))

    def cells(picture):
        view = TrackingFrame(picture)
        everywhere = np.ones(view.cells_shape, bool)
        return fresh.cells(picture, view, unmasked=everywhere, new=~everywhere)

    assert not cells(cabled).any()
    assert cells(noted).any()
    fresh.note_read(cells(noted))
    assert not cells(noted).any()


def test_still_scene_stays_masked_and_is_not_searched_again():
    detectors = Blinking()
    assert exposed([with_face(room(), 30, 20)] * 60, detectors) == []
    assert (detectors.keyframes, detectors.glances) == (2, 0)


def test_mask_ends_after_its_face_has_gone():
    frames = timed([with_face(room(), 30, 20)[0]] * 5 + [room()] * 30, VIDEO_STEP_NS)
    shots = list(detect_in_video(frames, Blinking()))
    assert shots[4].detections
    assert not shots[-1].detections


def test_detections_come_in_order_and_no_later_than_promised():
    read = []

    def frames():
        for frame in timed([room()] * (MOST_FRAMES_HELD_BACK + 5), VIDEO_STEP_NS):
            read.append(frame.log_time_ns)
            yield frame

    for index, shot in enumerate(detect_in_video(frames(), Blinking())):
        assert shot.time_ns == read[index]
        assert len(read) <= index + 1 + MOST_FRAMES_HELD_BACK
    assert shot.time_ns == read[-1]


def masked_frames(confidences):
    """Of a thing that stays in view, is sighted once a frame, and needs 0.25 to be a face."""
    tracks, view = Tracks(), TrackingFrame(with_face(room(), 30, 20)[0])
    for index, confidence in enumerate(confidences):
        candidate = Candidate(58, 50, 30, 38, 0, confidence)
        tracks.advance(view, index * VIDEO_STEP_NS, (0, 0))
        tracks.add(PictureDetections([Face(candidate, candidate.box, confidence, 0.25)]))
    return sum(bool(shot.detections) for shot in tracks.conclude(held_back=0))


def test_thing_that_looks_like_a_face_for_a_moment_is_masked_in_no_frame():
    assert masked_frames([0.1, 0.3, 0.12, 0.1, 0.15, 0.1]) == 0


@pytest.mark.parametrize("first", [[0.55, 0.1, 0.1], [0.45, 0.4, 0.4]])
def test_face_that_turns_away_stays_masked(first):
    assert masked_frames(first + [0.16] * 7) == 10


def test_faint_face_that_is_seen_only_once_is_masked():
    assert masked_frames([0.3]) == 1
