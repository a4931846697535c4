"""A few forces beside a camera whose scene differs in every episode."""

import numpy as np
import pytest

from regrasp.core.records import Episode, Example, Label, Signals
from regrasp.models.export import export_files
from regrasp.models.model import Model
from regrasp.models.training import train_model
from regrasp.profile.schema import Profile
from regrasp_runtime import Runtime
from regrasp_runtime.camera_channels import CHANGES

pytestmark = pytest.mark.slow

S, RATE_HZ, STEPS = 10**9, 10, 60
FORCES, SEEN = ("/wrench:x", "/wrench:y"), tuple(f"/top:{name}" for name in CHANGES)
ONSET = 40


def episode(seed, jump=(), *, is_labelled=True):
    """`jump` is a channel, and by how much it rises for half a second."""
    random = np.random.default_rng(seed)
    scene = random.normal(size=(STEPS, len(SEEN))).cumsum(0) * random.lognormal(size=len(SEEN))
    values = np.hstack([random.normal(size=(STEPS, len(FORCES))), scene])
    onset = ONSET - seed % 20
    time_ns = np.arange(STEPS) * S // RATE_HZ
    label = Label("failure", "none", 0, int(time_ns[-1]))
    if jump:
        values[onset : onset + 5, (*FORCES, *SEEN).index(jump[0])] += jump[1]
        label = Label("failure", "jam", int(time_ns[onset]), int(time_ns[onset + 4]))
    ages = np.zeros_like(values, np.float32)
    signals = Signals(time_ns, (*FORCES, *SEEN), values, values, values, ages)
    own = Episode(*[f"run{seed}"] * 3, 0, int(time_ns[-1]), f"day{seed % 3}", "train")
    return Example(own, signals, (label,) * is_labelled)


def trained(examples, family):
    settings = {"align": {"rate_hz": RATE_HZ}, "model": {"families": [family]}}
    return train_model(examples, Profile.model_validate(settings))


@pytest.mark.parametrize(
    ("jump", "channels"), [(("/wrench:x", 2), FORCES), (("/top:change.1.2", 300), FORCES + SEEN)]
)
def test_a_camera_is_left_out_where_it_only_hides_the_failures(jump, channels):
    model = trained([episode(seed, jump * (seed % 4 == 0)) for seed in range(36)], "linear")
    assert model.channels == channels
    is_said = any("does not read the cameras" in limit for limit in model.card.limits)
    assert is_said == (channels == FORCES)


def test_without_labels_the_forces_have_a_detector_that_no_scene_disturbs(tmp_path):
    trained([episode(seed, is_labelled=False) for seed in range(24)], "neighbours").save(tmp_path)
    model = Model.load(tmp_path)
    names = [candidate.name for candidate in model.card.candidates]
    assert names[:2] == ["neighbours, of the other sensors", "neighbours, of the cameras"]
    signals = episode(100, ("/wrench:x", 12)).signals
    expected = model.replay(signals)
    [alarm] = [alarm for alarm in expected.alarms if alarm.time_ns >= ONSET * S // RATE_HZ]
    assert (alarm.channels[0], alarm.regions) == ("/wrench:x", ())

    runtime, scores = Runtime(export_files(model)), []
    for time_ns, row in zip(signals.time_ns.tolist(), signals.last, strict=True):
        runtime.receive("/wrench", time_ns, dict(zip("xy", row[:2], strict=True)))
        runtime.receive("/top", time_ns, dict(zip(CHANGES, row[2:], strict=True)))
        runtime.advance(time_ns + S // 100)
        scores.append(runtime.score)
    assert scores == pytest.approx(expected.score, abs=1e-3)
