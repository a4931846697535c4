"""Know a recording again, in whatever file it comes: saved anew, converted, restamped or cut."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import LOG_TIME, STAMP, Log, group_by
from regrasp.core.roles import MEASURED, MOST_CHANNELS, quantity_of
from regrasp.core.units import NS_PER_S
from regrasp.ingest.copies.directions import Directions, directions_of, rounded_copies
from regrasp.ingest.copies.sketch import (
    FEWEST_COMPARED,
    SAME_RECORDING,
    Sketch,
    parse_sketch,
    shared_part,
    sketch_noise,
)
from regrasp.ingest.media.recordings import MEDIA_FORMAT

FIGURES = ("brightness", "contrast", "loudness")
PAIR, HASH_DIGITS = 2, 16
SAME_TIME_NS = NS_PER_S // 1000
LEAST_OVERLAP = 0.15
"""The share of the shorter that two logs have in common if they overlap by more than a margin."""
MOST_COPIES = 16
"""Where more logs than this have a hash in common, each is compared with this many of them."""

Twins = Mapping[str, frozenset[str]]
"""For each log that has some, the ids of the others that hold all or a part of its recording."""


@dataclass(frozen=True)
class Signature:
    """Hashes of what a log holds. No reading can be recovered from them."""

    content: str
    """Of its times and values, whatever the file calls them."""
    sketch: str = ""
    """Of its sensors' noise. A log without noise has none, and is known by its content alone."""
    span_ns: tuple[int, int] = (0, 0)
    directions: Directions | None = None
    """By these it is known with fewer decimals."""

    def is_twin_of(self, other: "Signature") -> bool:
        """Whether one of the two is the other's recording, or a part of it."""
        if self.content == other.content:
            return True
        if self.sketch and other.sketch:
            shared = shared_part(parse_sketch(self.sketch), parse_sketch(other.sketch))
            if shared >= SAME_RECORDING:
                return True
        return any(rounded_copies([self.directions, other.directions]))

    def has_times_of(self, other: "Signature") -> bool:
        ends = zip(self.span_ns, other.span_ns, strict=True)
        return all(abs(own_ns - other_ns) <= SAME_TIME_NS for own_ns, other_ns in ends)


def signature_of(log: Log) -> Signature:
    columns = (
        _hash_column(name, table[name])
        for table in log.streams.values()
        for name in table.column_names
        if name != STAMP
    )
    content = hashlib.sha256(b"".join(sorted(columns))).hexdigest()
    if log.format == MEDIA_FORMAT:
        # No directions: those of a steady hum, or of a repeated motion, are alike in every log.
        return Signature(content, sketch_noise(_figures(log)), log.span_ns)
    longest = max(log.streams, key=lambda stream: len(log.streams[stream]))
    directions = directions_of(_readings(log), log.times(longest))
    return Signature(content, sketch_noise(_readings(log)), log.span_ns, directions)


def find_twins(signatures: Mapping[str, Signature]) -> Twins:
    """Only logs with a hash in common are compared, so the time grows with the number of logs."""
    twins = defaultdict(set)
    for first, second in {
        *_same_content(signatures),
        *_sharing_a_hash(signatures),
        *_rounded(signatures),
    }:
        if signatures[first].is_twin_of(signatures[second]):
            twins[first].add(second)
            twins[second].add(first)
    return {log_id: frozenset(others) for log_id, others in twins.items()}


def find_overlaps(signatures: Mapping[str, Signature], twins: Twins | None = None) -> Twins:
    """The twins, and the logs that share a lesser part, as two cuts of one recording do.

    Only noise that two recordings alone have counts: many may replay the same reference.
    """
    by_content = _by_content(signatures)
    recordings = list(by_content.values())
    sketches = [signatures[log_ids[0]].sketch for log_ids in recordings]
    hashes, owners = _shared_hashes(sketches)
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    of_two = firsts[counts == PAIR]
    pairs, shared = np.unique(np.c_[owners[of_two], owners[of_two + 1]], axis=0, return_counts=True)
    twins = find_twins(signatures) if twins is None else twins
    among_them = {log_id: signatures.keys() & twins[log_id] for log_id in signatures.keys() & twins}
    overlaps = defaultdict(set, {log_id: others for log_id, others in among_them.items() if others})
    for one, other in pairs[shared >= FEWEST_COMPARED]:
        if shared_part(*map(parse_sketch, (sketches[one], sketches[other]))) >= LEAST_OVERLAP:
            for first, second in product(recordings[one], recordings[other]):
                overlaps[first].add(second)
                overlaps[second].add(first)
    return {log_id: frozenset(others) for log_id, others in overlaps.items()}


def _hash_column(name: str, values: pa.ChunkedArray) -> bytes:
    """Numbers are hashed as float64, since `1` and `1.0` are the same reading."""
    if pa.types.is_string(values.type):
        return hashlib.sha256("\0".join(values.fill_null("").to_pylist()).encode()).digest()
    numbers = values.to_numpy() if name == LOG_TIME else _as_floats(values)
    return hashlib.sha256(np.ascontiguousarray(numbers).data).digest()


def _readings(log: Log) -> Iterator[Float64Array]:
    """Commands are left out: a robot that replays them makes another recording."""
    for stream, table in log.streams.items():
        for channel in log.channels(stream)[:MOST_CHANNELS]:
            if quantity_of(stream, log.roles[stream], channel) in MEASURED:
                yield _as_floats(table[channel])


def _figures(log: Log) -> Iterator[Float64Array]:
    """Of video and sound. They stay the same in another container, and not when coded again."""
    for stream, table in log.streams.items():
        yield from (_as_floats(table[name]) for name in log.channels(stream) if name in FIGURES)


def _as_floats(values: pa.ChunkedArray) -> Float64Array:
    floats: Float64Array = values.drop_null().cast(pa.float64(), safe=False).to_numpy()
    return floats[np.isfinite(floats)]


def _by_content(signatures: Mapping[str, Signature]) -> dict[str, list[str]]:
    return group_by(signatures, lambda log_id: signatures[log_id].content)


def _same_content(signatures: Mapping[str, Signature]) -> Iterator[tuple[str, str]]:
    for log_ids in _by_content(signatures).values():
        yield from combinations(log_ids[:MOST_COPIES], 2)
        yield from ((log_ids[0], other) for other in log_ids[MOST_COPIES:])


def _rounded(signatures: Mapping[str, Signature]) -> Iterator[tuple[str, str]]:
    log_ids = sorted(signatures, key=lambda log_id: (signatures[log_id].span_ns, log_id))
    for first, second in rounded_copies([signatures[log_id].directions for log_id in log_ids]):
        yield log_ids[first], log_ids[second]


def _sharing_a_hash(signatures: Mapping[str, Signature]) -> Iterator[tuple[str, str]]:
    log_ids = list(signatures)
    hashes, owners = _shared_hashes([signature.sketch for signature in signatures.values()])
    for apart in range(1, MOST_COPIES):
        shared = np.flatnonzero(hashes[apart:] == hashes[:-apart])
        pairs = np.unique(np.stack([owners[shared], owners[shared + apart]], axis=1), axis=0)
        yield from ((log_ids[first], log_ids[second]) for first, second in pairs)


def _shared_hashes(sketches: Sequence[str]) -> tuple[Sketch, Int64Array]:
    """The hashes that occur more than once, in order, and the sketch that each is from."""
    hashes = parse_sketch("".join(sketches))
    owners = np.repeat(np.arange(len(sketches)), [len(text) // HASH_DIGITS for text in sketches])
    ordered = np.sort(hashes)
    places = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    order = places[hashes[places].argsort(kind="stable")]
    return hashes[order], owners[order]
