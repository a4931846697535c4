"""A model learns from a declared microphone, and hears on the robot what it hears in a log."""

import numpy as np
import pytest

from regrasp.align.channels import ChannelStatistics
from regrasp.align.grid import hold_signals
from regrasp.core.records import Episode, Example, Label, Signals
from regrasp.models.export import export_files
from regrasp.models.training import train_model
from regrasp.privacy.screen import reduce_streams
from regrasp_runtime import Runtime
from regrasp_runtime.sound import BANDS, SPECTRUM
from tests.privacy.sounds import (
    MIC,
    START_NS,
    S,
    as_audio_messages,
    as_numbers,
    messages_of,
    motor,
    profile_of,
)

pytestmark = pytest.mark.slow

PROFILE = profile_of(model={"families": ["forest"]})


def example(index):
    fails, name = index % 2, f"run-{index}"
    onset_s = 3 + index / 10 if fails else np.inf
    sound = motor(index, seconds=5, squeals_from_s=onset_s)
    log = reduce_streams(as_audio_messages(messages_of(sound, size=320)), PROFILE)
    start_ns, end_ns = log.span_ns
    label = Label("failure", "none", start_ns, end_ns)
    if fails:
        label = Label("failure", "bearing", START_NS + round(onset_s * S), end_ns)
    episode = Episode(name, name, name, start_ns, end_ns, f"day-{index % 3}", "train")
    return Example(episode, hold_signals(log, PROFILE), (label,))


@pytest.fixture(scope="module")
def hearing():
    return train_model([example(index) for index in range(12)], PROFILE)


@pytest.fixture(scope="module")
def runtime(hearing):
    return Runtime(export_files(hearing))


@pytest.mark.parametrize(
    ("source", "rate_hz", "size"),
    [(as_audio_messages, 16_000, 160), (as_audio_messages, 16_000, 640), (as_numbers, 16_000, 200)],
)
def test_hearing_gives_the_alarms_of_predict_and_names_the_pitch(
    hearing, runtime, source, rate_hz, size
):
    frames = messages_of(motor(100, rate_hz, squeals_from_s=1), rate_hz, size)
    predicted = hearing.predict(source(frames))
    runtime.reset()
    sent = ((MIC, frame.log_time_ns, frame.data, rate_hz) for frame in frames)
    alarms = [alarm for message in sent for alarm in runtime.hear(*message)] + runtime.finish()
    assert [vars(alarm) for alarm in alarms] == [
        vars(alarm) | {"score": pytest.approx(alarm.score, abs=1e-4)} for alarm in predicted.alarms
    ]
    assert runtime.score == pytest.approx(predicted.score[-1], abs=1e-4)
    assert 1 < (alarms[0].time_ns - START_NS) / S < 1.5
    assert "/mic:spectrum_db.2475_hz" in alarms[0].channels
    assert not predicted.blind


def test_pcm_is_scaled_and_other_integers_are_refused(runtime):
    pcm, scores = (motor(100)[:, 0] * 2**15).astype(np.int16), []
    for samples in pcm, pcm / 2**15:
        runtime.reset()
        for frame in messages_of(samples):
            runtime.hear(MIC, frame.log_time_ns, frame.data, 16_000)
        scores.append(runtime.score)
    assert scores[0] == scores[1]
    with pytest.raises(ValueError, match="such as int16"):
        runtime.hear(MIC, START_NS, pcm.astype(np.int64), 16_000)


def test_bands_at_rest_are_no_dead_sensor(hearing):
    repeating = np.tile(motor(100)[:320], (150, 1))
    frames = messages_of(repeating, size=200)
    assert not hearing.predict(as_audio_messages(frames)).blind


@pytest.mark.parametrize("is_audible", [False, True])
def test_beside_other_sensors_only_bands_that_differ_in_failures_are_inputs(is_audible):
    random, channels = (
        np.random.default_rng(0),
        ("/wrench:fx", *(f"{MIC}:{x}" for x in sorted(BANDS))),
    )
    statistics, failing = ChannelStatistics(channels), np.arange(50) >= 40
    squealing = channels.index(f"{MIC}:spectrum_db.2475_hz")
    for _ in range(30):
        values = random.normal(0, 1, (50, len(channels))) + random.normal(0, 3, len(channels))
        values[:, squealing] += 10 * failing * is_audible
        signals = Signals(np.arange(50), channels, values, values, values, 0 * values)
        statistics.add(signals, ~failing, failing)
    inputs = statistics.input_map(channels, most=256)
    assert inputs.kept == ((0, squealing) if is_audible else (0,))
    assert [len(pool) for pool in inputs.pools] == [len(SPECTRUM.channels)]
    assert len(statistics.input_map(channels[1:], most=256).kept) == len(BANDS)
