"""Sound as samples between -1 and 1."""

import re
from dataclasses import dataclass

import numpy as np

from regrasp.arrays import ByteArray, Float32Array
from regrasp.logs.faults import UndecodableError

SAMPLE_FORMAT = re.compile(r"(?P<kind>[suf])(?P<bits>8|16|24|32|64)(?P<order>le|be)?")
MOST_CHANNELS = 1_024


@dataclass(frozen=True)
class SoundFormat:
    """How bytes are samples. The defaults are those of the ROS node `audio_capture`."""

    rate_hz: int = 16_000
    channels: int = 1
    samples: str = "s16le"
    codec: str = "wave"


def pcm_samples(data: ByteArray, sound: SoundFormat) -> Float32Array:
    """Samples x channels."""
    stated = SAMPLE_FORMAT.fullmatch(sound.samples.lower().removeprefix("pcm-"))
    if not stated or (stated["kind"] == "f" and stated["bits"] in ("8", "24")):
        raise UndecodableError(f"their sample format {sound.samples[:40]!r} is not known")
    size, order = int(stated["bits"]) // 8, ">" if stated["order"] == "be" else "<"
    if not 0 < sound.channels <= MOST_CHANNELS or len(data) % (size * sound.channels):
        raise UndecodableError(f"{len(data):,} bytes are no samples of {sound.channels} channels")
    if size == 3:
        padding = (0, 1) if order == ">" else (1, 0)
        data, size = np.pad(data.reshape(-1, size), ((0, 0), padding)).ravel(), 4
    with np.errstate(all="ignore"):
        samples = data.view(f"{order}{stated['kind'].replace('s', 'i')}{size}").astype(np.float32)
    if stated["kind"] != "f":
        samples = samples / 2.0 ** (8 * size - 1) - (stated["kind"] == "u")
    return np.clip(np.nan_to_num(samples), -1, 1).reshape(-1, sound.channels)


def sound_figures(samples: Float32Array) -> dict[str, float]:
    """The number of samples, their root mean square and their peak."""
    if not samples.size:
        return {"samples": 0}
    loudness, peak = np.sqrt(np.mean(samples**2)), np.abs(samples).max()
    return {"samples": len(samples), "loudness": float(loudness), "peak": float(peak)}
