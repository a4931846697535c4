"""A sound track in blocks, as a microphone's driver would publish it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Float32Array, Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import LOG_TIME, STAMP, Finding, Frame
from regrasp.core.units import NS_PER_S, SECONDS_PER_HOUR
from regrasp.ingest.bags.media.audio import figures_by_message
from regrasp.ingest.media.damage import is_cut_short
from regrasp.ingest.media.tracks import Track, open_media, outruns_header
from regrasp.ingest.video import FLUSH, suppress_undecodable

BLOCKS_PER_S = 50
VALUES_PER_BATCH = 1 << 20
SHORTEST_GAP_NS = NS_PER_S // 20
"""Containers round their times, so a smaller jump is no lost sound."""
MOST_HOURS = 48
FREE_SAMPLES, MOST_SAMPLES_PER_BYTE = 1 << 30, 10_000
"""Digital silence takes a few bytes for thousands of samples, and as long to measure as any."""


@dataclass(frozen=True)
class Batch:
    """Samples x channels without a gap, in blocks. Only the last block may be shorter."""

    samples: Float32Array
    rate_hz: int
    start_ns: int

    @property
    def edges(self) -> Int64Array:
        size = block_size(self.rate_hz)
        return np.append(np.arange(0, len(self.samples), size), len(self.samples))

    @property
    def time_ns(self) -> Int64Array:
        """A block is received with its last sample, so that no model hears the future."""
        return self.start_ns + self.edges[1:] * NS_PER_S // self.rate_hz


def block_size(rate_hz: int) -> int:
    return max(1, round(rate_hz / BLOCKS_PER_S))


class Sound:
    """Decodes one track. However long it is, one batch of it is in memory."""

    def __init__(self, track: Track) -> None:
        self._track = track
        self._lost_packets = 0
        self._end_ns = track.start_ns

    def frames(self) -> Iterator[Frame]:
        """One frame for each row of the table."""
        for batch in self._batches():
            blocks = np.split(batch.samples, batch.edges[1:-1])
            for time_ns, block in zip(batch.time_ns.tolist(), blocks, strict=True):
                yield Frame(time_ns, block, batch.rate_hz)

    def table(self, stream: str) -> tuple[pa.Table, list[Finding]]:
        """The figures of each block, and what is amiss with the track."""
        path, tables = self._track.path, []
        for batch in self._batches():
            figures = pa.Table.from_pylist(figures_by_message(batch.samples, np.diff(batch.edges)))
            times = pa.array(batch.time_ns)
            tables.append(figures.add_column(0, LOG_TIME, times).add_column(1, STAMP, times))
        if not tables:
            raise UnreadableLogError(f"{path}: holds no sound that can be decoded. Copy it again.")
        findings, seconds = [], (self._end_ns - self._track.start_ns) / NS_PER_S
        if is_cut_short(path, seconds):
            message = (
                f"{path.name} is cut off, as after a power loss or an unfinished copy. Its first "
                f"{seconds:,.1f} s of sound are kept. If there is a longer file, copy it again."
            )
            findings.append(Finding("truncated", "warning", message, stream))
        elif outruns_header(path):
            message = (
                f"{path.name} holds more than its header says, as when the recorder was killed. "
                f"All of its {seconds:,.1f} s are kept."
            )
            findings.append(Finding("truncated", "warning", message, stream))
        elif lost := self._lost_packets:
            message = (
                f"Packets of sound in {path.name} cannot be decoded ({lost:,}), and are left out. "
                "For their content, copy the recording again."
            )
            findings.append(Finding("undecodable", "warning", message, stream, value=lost))
        return pa.concat_tables(tables).combine_chunks(), findings

    def _batches(self) -> Iterator[Batch]:
        """A gap, or a change of the rate or of the channels, ends a block early."""
        pending: list[Float32Array] = []
        start_ns, rate_hz, count, given = self._track.start_ns, 1, 0, 0

        def batch(samples: Float32Array) -> Batch:
            return Batch(samples, rate_hz, start_ns + given * NS_PER_S // rate_hz)

        for stated_ns, samples, own_rate_hz in self._decoded():
            has_gap = stated_ns is not None and stated_ns - self._end_ns > SHORTEST_GAP_NS
            is_alike = pending and (own_rate_hz, samples.shape[1]) == (rate_hz, pending[0].shape[1])
            if has_gap or not is_alike:
                if count > given:
                    yield batch(np.concatenate(pending))
                start_ns = stated_ns if has_gap and stated_ns else self._end_ns
                pending, rate_hz, count, given = [], own_rate_hz, 0, 0
            pending.append(samples)
            count += len(samples)
            self._end_ns = start_ns + count * NS_PER_S // rate_hz
            if self._end_ns > MOST_HOURS * SECONDS_PER_HOUR * NS_PER_S:
                raise UnreadableLogError(
                    f"{self._track.path}: lasts over {MOST_HOURS} hours, the limit. Split it."
                )
            whole = count - given - (count - given) % block_size(rate_hz)
            if whole * samples.shape[1] >= VALUES_PER_BATCH:
                joined = np.concatenate(pending)
                yield batch(joined[:whole])
                pending, given = [joined[whole:]], given + whole
        if count > given:
            yield batch(np.concatenate(pending))

    def _decoded(self) -> Iterator[tuple[int | None, Float32Array, int]]:
        """Each decoded piece, with the time that the file states for it, and its rate."""
        track = self._track
        allowance = FREE_SAMPLES + MOST_SAMPLES_PER_BYTE * track.path.stat().st_size
        with open_media(track.path) as file:
            stream = file.streams.audio[track.number]
            if not stream.codec_context:
                raise UnreadableLogError(f"{track.path}: has sound in no known codec. Convert it.")
            stream.codec_context.thread_count = 1
            tick_ns, first = float(stream.time_base or 0) * NS_PER_S, None
            for frame in self._frames_of(stream):
                samples = _as_floats(frame)
                if (allowance := allowance - samples.size) < 0:
                    raise UnreadableLogError(
                        f"{track.path}: expands past the limit of {FREE_SAMPLES:,} samples plus "
                        f"{MOST_SAMPLES_PER_BYTE:,} for each of its bytes. If it is a real "
                        "recording, split it."
                    )
                first = frame.pts if first is None else first
                ticks = None if frame.pts is None else frame.pts - first
                stated_ns = None if ticks is None else track.start_ns + round(ticks * tick_ns)
                yield stated_ns, samples, frame.sample_rate

    def _frames_of(self, stream: Any) -> Iterator[Any]:
        """As far as the file goes, without the packets that are damaged."""
        with suppress_undecodable():
            packets = (packet for packet in stream.container.demux(stream) if packet.size)
            for packet in chain(packets, [FLUSH]):
                frames = None
                with suppress_undecodable():
                    frames = stream.decode(packet)
                self._lost_packets += frames is None
                yield from (frame for frame in frames or () if frame.samples and frame.sample_rate)


def _as_floats(frame: Any) -> Float32Array:
    """Samples x channels from -1 to 1."""
    from av.audio.frame import format_dtypes

    channels, kind = frame.layout.nb_channels, np.dtype(format_dtypes[frame.format.name])
    if frame.format.is_planar:
        stored = np.stack([np.frombuffer(plane, kind, frame.samples) for plane in frame.planes], 1)
    else:
        stored = np.frombuffer(frame.planes[0], kind, frame.samples * channels)
    with np.errstate(all="ignore"):
        samples = stored.reshape(-1, channels).astype(np.float32)
    if kind.kind == "f":
        samples[np.isnan(samples)] = 0
        return samples.clip(-1, 1, out=samples)
    samples *= 2.0 ** (1 - 8 * kind.itemsize)
    samples -= kind.kind == "u"
    return samples
