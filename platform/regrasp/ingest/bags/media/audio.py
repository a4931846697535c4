"""Sound as samples between -1 and 1."""

import re
from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import ByteArray, Float32Array, Int64Array
from regrasp.ingest.bags.buffers import edges_of
from regrasp.ingest.errors import UndecodableError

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
    if stated["kind"] == "f":
        samples = np.clip(np.nan_to_num(samples), -1, 1)
    else:
        samples *= 2.0 ** (1 - 8 * size)
        samples -= stated["kind"] == "u"
    return samples.reshape(-1, sound.channels)


def sound_figures(samples: Float32Array, counts: Int64Array) -> list[dict[str, float]]:
    """The number, root mean square and peak of the samples, for each message of a run."""
    channels, sounding = samples.shape[1], counts > 0
    starts, flat = edges_of(counts)[:-1][sounding] * channels, samples.ravel()
    loudness = np.sqrt(np.add.reduceat(flat**2, starts) / (counts[sounding] * channels))
    peaks = np.maximum.reduceat(np.abs(flat), starts)
    levels = iter({"loudness": a, "peak": b} for a, b in np.c_[loudness, peaks].tolist())
    return [{"samples": count, **(next(levels) if count else {})} for count in counts.tolist()]
