"""Lasting changes in what a camera shows, in views of generated scenes."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.ndimage import gaussian_filter

from regrasp.check.across_logs.camera_drift import camera_changes
from regrasp.embed.views import view_of
from regrasp.storage.embeddings import Embeddings

pytestmark = pytest.mark.slow

SIDE, MARGIN, DEPTH = 40, 8, 16


def scene(seed):
    """A map of features that is larger than the picture."""
    noise = np.random.default_rng(seed).normal(size=(SIDE + MARGIN, SIDE + MARGIN, DEPTH))
    return 10 * gaussian_filter(noise, (3, 3, 0))


def view(number, room=0, shift=0):
    """Each episode has its own object in the middle, and a little noise."""
    random = np.random.default_rng(number)
    features = scene(room)[:SIDE, shift : shift + SIDE]
    features[12:28, 12:28] += random.normal(0, 0.6, DEPTH)
    regions = features.reshape(4, 10, 4, 10, DEPTH).mean(axis=(1, 3))
    regions += random.normal(0, 0.05, regions.shape)
    return view_of(Embeddings(np.zeros(1), np.zeros((1, 1)), regions[None], "", "", 5)).ravel()


def changes(*episodes):
    """Each episode is the settings of `/top`. The camera `/side` never changes."""
    views, figures = [], []
    for number, settings in enumerate(episodes):
        for stream, own in ("/top", dict(settings)), ("/side", {}):
            key = {"episode_id": str(number), "stream": stream}
            brightness = own.pop("brightness", 0.5) + 0.01 * (number % 3)
            figures.append(key | {"channel": "brightness", "mean": brightness})
            views.append(key | {"view": view(number, **own)})
    tables = map(pa.Table.from_pylist, (views[::-1], figures))
    found = camera_changes(*tables, list(map(str, range(len(episodes)))))
    return [(change.stream, int(change.episode_id), change.what) for change in found]


@pytest.mark.parametrize(
    ("settings", "what"),
    [
        ({"shift": 3}, "has moved"),
        ({"room": 1}, "shows another scene"),
        ({"brightness": 0.25}, "has other lighting, at 51% of its brightness"),
    ],
)
def test_a_lasting_change_names_its_camera_and_first_episode(settings, what):
    assert changes(*[{}] * 9, *[settings] * 3) == [("/top", 9, what)]


def test_other_objects_and_one_odd_episode_are_no_drift():
    assert changes(*[{}] * 10, {"room": 1}, *[{}] * 10) == []


def test_a_return_to_an_earlier_scene_is_not_reported_again():
    there_and_back = [*[{}] * 10, *[{"room": 1}] * 10] * 2
    assert changes(*there_and_back) == [("/top", 10, "shows another scene")]
