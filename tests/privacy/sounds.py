"""A generated motor that hums, and squeals when its bearing fails, as each source records it."""

import numpy as np
import pyarrow as pa

from regrasp.core.records import LOG_TIME, STAMP, Frame, Log
from regrasp.core.roles import Role
from regrasp.profile.schema import Profile
from regrasp_runtime.sound import loudness_of

S = 10**9
START_NS = 1_750_000_000 * S
SQUEAL_HZ = 2500
MIC = "/mic"


def motor(seed, rate_hz=16_000, seconds=2.0, squeals_from_s=np.inf):
    """Samples x 1. The squeal is 20 dB below the hum, so that loudness does not show it."""
    random, t = np.random.default_rng(seed), np.arange(round(seconds * rate_hz)) / rate_hz
    hum = random.uniform(0.1, 0.3) * np.sin(2 * np.pi * 120 * t) + random.normal(0, 0.01, len(t))
    squeal = 0.02 * np.sin(2 * np.pi * SQUEAL_HZ * t) * (t >= squeals_from_s)
    return (hum + squeal).astype(np.float32)[:, None]


def messages_of(samples, rate_hz=16_000, size=160, start_ns=START_NS):
    """Each is received when its last sample has been taken."""
    return [
        Frame(start_ns + (first + size) * S // rate_hz, samples[first : first + size], rate_hz)
        for first in range(0, len(samples) - size + 1, size)
    ]


def as_audio_messages(frames, name="log"):
    times = dict.fromkeys((LOG_TIME, STAMP), pa.array(frame.log_time_ns for frame in frames))
    figures = pa.Table.from_pylist([loudness_of(frame.data) for frame in frames]).to_pydict()
    streams, types = {MIC: pa.table(times | figures)}, {MIC: "AudioData"}
    return Log(name, "mcap", streams, types, {MIC: Role.AUDIO}, frames=lambda _: iter(frames))


def as_numbers(frames):
    """A row for each message, with a column for each of its samples."""
    times = dict.fromkeys((LOG_TIME, STAMP), pa.array(frame.log_time_ns for frame in frames))
    by_place = np.hstack([frame.data for frame in frames])
    columns = {f"data.{place}": values for place, values in enumerate(by_place)}
    return Log("log", "csv", {MIC: pa.table(times | columns)}, {MIC: "table"}, {MIC: Role.SIGNAL})


def profile_of(no_speech=(MIC,), **sections):
    stated = {"streams": {MIC: {"role": "audio"}}, "privacy": {"no_speech": no_speech}}
    return Profile.model_validate({"align": {"rate_hz": 50}} | stated | sections)
