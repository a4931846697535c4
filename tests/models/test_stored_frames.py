"""A model learns from the lake's frames, cut into episodes, and then meets a camera's own."""

import numpy as np
import pytest

from regrasp.align.examples import Examples
from regrasp.core.records import Episode, Example, Frame, Signals
from regrasp.core.roles import Role
from regrasp.models.examples import ReleaseExamples
from regrasp.models.training import train_model
from regrasp.profile.load import parse_profile
from regrasp.storage import media
from regrasp.storage.files import LogWriter

pytestmark = pytest.mark.slow

STEP_NS, LOG_ID = 100_000_000, "a" * 64
STILL, MOVING = "video:change.0.0", "video:change.2.2"


def signals_of(steps, **channels):
    values = np.array([*channels.values()], np.float32).reshape(-1, len(steps)).T
    return Signals(steps * STEP_NS, tuple(channels), values, values, values, values * 0)


def episode_of(name, steps):
    start_ns, end_ns = (steps[[0, -1]] * STEP_NS).tolist()
    return Episode(name, LOG_ID, name, start_ns, end_ns, name, "train")


def test_an_episode_and_its_history_have_the_cells_of_the_whole_log(tmp_path):
    """Frame n is as bright as 2n + 20, but for its last row."""
    pictures = np.zeros((100, 32, 32), np.uint8)
    pictures[:, :-1] = 2 * np.arange(100)[:, None, None] + 20
    frames = (Frame(number * STEP_NS, picture) for number, picture in enumerate(pictures))
    writer = LogWriter(tmp_path, LOG_ID)
    for row in media.encode("video", Role.RGB, frames):
        writer.write("media", row)
    before, steps = np.arange(40, 70), np.arange(70, 80)
    episode = episode_of("second", steps)
    stored = Examples(tmp_path, (), (episode,), {}, {LOG_ID: writer.finish()})
    examples = ReleaseExamples(stored, {"video": Role.RGB}, {"second": 40 * STEP_NS})

    seen = examples.with_cameras(Example(episode, signals_of(steps), (), signals_of(before)))

    for signals, numbers in (seen.history, before), (seen.signals, steps):
        for values in signals.last, signals.low, signals.high:
            np.testing.assert_allclose(255 * values[:, 0], 2 * numbers + 20, atol=1.5)


def clip(number, *, key_frame=0.0, intruder=0.0):
    """Each of the two moves a still region's embedding by so much, for a second."""
    random, steps = np.random.default_rng(number), np.arange(40)
    still = 0.1 + key_frame * (abs(steps - 20) < 5) + intruder * (abs(steps - 32) < 5)
    channels = {STILL: still, MOVING: 0.5 + 0.3 * np.sin(steps / 6)}
    noisy = {name: own + random.normal(0, 0.01, len(steps)) for name, own in channels.items()}
    return Example(episode_of(str(number), steps), signals_of(steps, **noisy), ())


def test_a_model_does_not_miss_the_traces_of_the_lakes_key_frames():
    profile = parse_profile('model.families = ["network"]', "regrasp.toml")
    model = train_model([clip(number, key_frame=0.1) for number in range(16)], profile)
    assert not any(model.replay(clip(number).signals).alarms for number in range(20, 24))
    assert model.replay(clip(24, intruder=0.6).signals).alarms
