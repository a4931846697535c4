import numpy as np
import pytest

from regrasp_runtime.image_figures import FLOW, ImageFigures


def waves(right_px=0.0, down_px=0.0):
    x, y = np.meshgrid(np.arange(320) - right_px, np.arange(240) - down_px)
    return 0.5 + 0.2 * np.sin(x / 25) + 0.2 * np.cos(y / 20)


def after(first, second):
    figures = ImageFigures()
    figures.measure(first)
    return figures.measure(second)


def test_flow_is_the_shift_in_shares_of_the_image():
    figures = after(waves(), waves(right_px=3.2, down_px=-1.2))
    assert [figures[name] for name in FLOW] == pytest.approx([0.01, -0.005, 0, 0], abs=0.001)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_whole_pixels_are_scaled_by_their_type(kind):
    pixels = (np.dstack([waves()] * 3) * np.iinfo(kind).max).astype(kind)
    figures = after(pixels, pixels)
    assert figures["brightness"] == pytest.approx(waves().mean(), abs=0.01)
    assert (figures["width"], figures["height"], figures["motion"]) == (320, 240, 0)


def test_blank_frames_do_not_flow_and_resized_ones_are_not_compared():
    assert after(np.zeros((9, 9)), np.full((9, 9), np.nan))["flow.x"] == 0
    assert np.isnan(after(waves(), waves()[:50])["motion"])
