"""Which frames a backbone is shown, and as which pictures."""

import cv2
import numpy as np
import pytest

from regrasp_runtime.embedding import RateLimit, backbone_input
from tests.embed.scenes import picture

NS_PER_S = 10**9


@pytest.mark.parametrize(
    ("height", "width", "method"),
    [(480, 640, cv2.INTER_AREA), (248, 1000, cv2.INTER_AREA), (72, 96, cv2.INTER_LINEAR)],
)
def test_the_whole_picture_is_resized_as_opencv_does(height, width, method):
    pixels = picture(0, height, width)
    expected = cv2.resize(pixels, (224, 224), interpolation=method)
    assert np.abs(backbone_input(pixels).astype(int) - expected).max() <= 1


def test_a_pattern_finer_than_the_input_becomes_grey():
    stripes = np.tile(np.uint8([0, 255]), (896, 448))
    assert set(np.unique(backbone_input(stripes))) <= {127, 128}


def test_grey_alpha_and_floats_give_the_picture_that_bytes_do():
    colour = picture(0)
    grey = colour[..., 0]
    assert np.array_equal(backbone_input(grey), backbone_input(np.dstack([grey] * 3)))
    assert np.array_equal(backbone_input(np.dstack([colour, grey])), backbone_input(colour))
    assert np.abs(backbone_input(colour / 255).astype(int) - backbone_input(colour)).max() <= 1


@pytest.mark.parametrize(("dtype", "masked"), [(np.uint16, 0), (np.float32, np.nan)])
def test_a_thermal_picture_keeps_its_contrast_beside_a_mask(dtype, masked):
    centikelvin = np.tile(np.linspace(29_300, 31_000, 224), (224, 1)).astype(dtype)
    centikelvin[:50, :50] = masked
    row = backbone_input(centikelvin)[100, :, 0]
    assert row == pytest.approx(np.linspace(0, 255, 224), abs=2)


@pytest.mark.parametrize(
    "pixels", [np.full((80, 80, 3), 7, np.uint8), np.full((9, 9), np.nan), np.zeros((0, 0, 3))]
)
def test_a_blinded_camera_gives_no_picture(pixels):
    assert backbone_input(pixels) is None


@pytest.mark.parametrize(("camera_hz", "every"), [(2, 1), (5, 1), (10, 2), (20, 4), (30, 6)])
def test_frames_are_taken_steadily_despite_jitter(camera_hz, every):
    jitter_s = np.random.default_rng(0).uniform(-0.004, 0.004, 600)
    limit, times_s = RateLimit(5), np.arange(600) / camera_hz + jitter_s
    taken = np.flatnonzero([limit.accepts(int(time_s * NS_PER_S)) for time_s in times_s])
    assert set(np.diff(taken[1:])) == {every}


def test_a_pause_earns_no_burst_and_a_clock_set_back_no_pause():
    limit = RateLimit(1)
    times_s = [0, 0, 50, 50.1, 50.2, 3, 3.1]
    taken = [time_s for time_s in times_s if limit.accepts(int(time_s * NS_PER_S))]
    assert taken == [0, 50, 3]
