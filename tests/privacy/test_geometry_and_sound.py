import numpy as np
import pytest

from regrasp.core.records import Frame
from regrasp.core.roles import Role
from regrasp.profile.privacy import PrivacySettings
from tests.privacy.scenes import FACES_ONLY, redacted, room, timed, with_face

PICTURE, FACE = with_face(room(), 10, 10)
FAR_CORNER = np.s_[80:, 110:]
CAMERA = {"/head/color/image_raw": (Role.RGB, timed([PICTURE]))}
RATE_HZ = 16_000


def wall(shape=(96, 128)):
    return np.full(shape, 1500, np.uint16)


def cloud(*fields, shape=(96, 128)):
    return np.ones(shape, [(name, np.float32) for name in ("x", "y", "z", *fields)])


def stored_beside_camera(name, role, data, **options):
    _, stored = redacted({**CAMERA, name: (role, timed([data]))}, **options)
    return stored[name][0].data


@pytest.mark.parametrize("shrink", [1, 2])
def test_depth_has_no_return_where_its_camera_saw_a_face(shrink):
    depth = stored_beside_camera("/head/depth", Role.DEPTH, wall()[::shrink, ::shrink])
    depth = depth.repeat(shrink, 0).repeat(shrink, 1)
    assert not depth[FACE].any()
    assert (depth[FAR_CORNER] == 1500).all()


def test_depth_takes_the_masks_of_its_own_camera_and_not_of_another():
    wrist = {
        "/wrist/color": (Role.RGB, timed([room()])),
        "/wrist/depth": (Role.DEPTH, timed([wall()])),
    }
    redaction, stored = redacted({**CAMERA, **wrist})
    assert stored["/wrist/depth"][0].data.all()
    assert redaction.applied[-1].treatment == "masked like /wrist/color"


def test_depth_is_blank_while_its_camera_is_silent():
    late = [Frame(5 * 10**9, wall())]
    _, stored = redacted({**CAMERA, "/head/depth": (Role.DEPTH, late)})
    assert not stored["/head/depth"][0].data.any()


def test_registering_to_an_unknown_camera_lists_those_of_the_log():
    settings = PrivacySettings(show=("text",), registered={"/head/depth": "/head"})
    redaction, stored = redacted({**CAMERA, "/head/depth": (Role.DEPTH, timed([wall()]))}, settings)
    assert "It has: /head/color/image_raw" in redaction.findings[0].message
    assert stored["/head/depth"] == []


def test_stream_that_fails_is_left_out_whole_and_alone():
    breaks_late = [*timed([wall()] * 40), Frame(5 * 10**9, np.array([[None]]))]
    streams = {"/mic": (Role.AUDIO, timed([wall()])), "/tof": (Role.DEPTH, breaks_late)}
    settings = PrivacySettings(show=("text",), no_people=("/tof",))
    redaction, stored = redacted({**CAMERA, **streams}, settings)
    assert [len(frames) for frames in stored.values()] == [1, 0, 0]
    assert [found.stream for found in redaction.findings if found.kind == "no_media"] == [*streams]


def test_depth_is_blank_if_its_camera_fails():
    streams = {"/colour": (Role.RGB, timed([np.ones(3)])), "/depth": (Role.DEPTH, timed([wall()]))}
    _, stored = redacted(streams, frame_ids=dict.fromkeys(streams, "optical"))
    assert not stored["/depth"][0].data.any()


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("/boson/image_raw", (PICTURE.mean(axis=2) * 40).astype(np.uint16)),
        ("/tof/depth/amplitude", (PICTURE.mean(axis=2) * 40).astype(np.uint16)),
        ("/depth", (PICTURE.mean(axis=2) * 40).astype(np.uint16)),
        ("depth_camera.mp4", PICTURE),
    ],
)
def test_picture_that_was_taken_for_depth_is_masked(name, pixels):
    redaction, stored = redacted({name: (Role.DEPTH, timed([pixels]))})
    assert not stored[name][0].data[FACE].any()
    assert (stored[name][0].data[FAR_CORNER] == pixels[FAR_CORNER]).all()
    assert "CenterFace" in redaction.applied[0].detectors


def test_depth_of_a_range_sensor_is_spared_the_detectors():
    depth = (2000 - PICTURE.mean(axis=2)).astype(np.uint16)
    depth[:, -4:] = 0
    redaction, stored = redacted({"/depth": (Role.DEPTH, timed([depth]))})
    assert (stored["/depth"][0].data == depth).all()
    assert not redaction.applied[0].detectors


def test_cloud_in_the_frame_of_a_camera_keeps_its_colour_outside_the_masks():
    frame_ids = dict.fromkeys([*CAMERA, "/points"], "optical")
    points = stored_beside_camera("/points", Role.POINT_CLOUD, cloud("rgb"), frame_ids=frame_ids)
    for field in ("z", "rgb"):
        assert np.isnan(points[field][FACE]).all()
        assert (points[field][FAR_CORNER] == 1).all()


@pytest.mark.parametrize(
    ("points", "kept"),
    [
        pytest.param(cloud("rgb", "normal_x"), ("normal_x",), id="camera only guessed"),
        pytest.param(cloud("3", "4", "5", shape=(1, 500)), (), id="unnamed colour"),
        pytest.param(cloud("intensity", "ambient", shape=(64, 512)), (), id="infrared grid"),
        pytest.param(cloud("intensity", "rgba", shape=(1, 500)), ("intensity",), id="lidar"),
    ],
)
def test_cloud_without_a_known_camera_keeps_only_geometry(points, kept):
    stored = stored_beside_camera("/points", Role.POINT_CLOUD, points)
    assert stored.dtype.names == ("x", "y", "z", *kept)
    assert stored.shape == points.shape


def stored_sound(samples):
    messages = np.split(samples.astype(np.float32)[:, None], 50)
    frames = timed(messages, step_ns=20_000_000, sample_rate_hz=RATE_HZ)
    return redacted({"/audio": (Role.AUDIO, frames)}, FACES_ONLY)[1]["/audio"]


def test_second_of_sound_becomes_twenty_numbers_with_the_tone_in_its_band():
    stored = stored_sound(np.sin(2 * np.pi * 440 * np.arange(RATE_HZ) / RATE_HZ))
    bands = np.concatenate([frame.data for frame in stored])
    assert bands.shape == (4, 5)
    assert (bands[:, 1] == -3).all()
    assert np.delete(bands, 1, axis=1).max() < -60


def test_crash_shows_once_its_window_is_complete_and_not_before():
    samples = np.zeros(RATE_HZ)
    samples[round(0.6 * RATE_HZ)] = 1
    [loud] = [frame for frame in stored_sound(samples) if frame.data.max() > -100]
    assert loud.log_time_ns == 740_000_000
