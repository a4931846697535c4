"""A fingerprint of a whole log that survives rounding.

Rounding may flatten a step between two readings, but never turns it round. So two logs of one size
are one recording if no sampled step goes the other way, and they have something in common that no
robot repeats: the zigzags of its sensors' noise, or the jitter of its clock.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array

RUNS, RUN_STEPS = 32, 12
PERIODS, FEWEST_TURNS = range(2, RUN_STEPS // 2 + 2), 4
STEPS_TRIED_FIRST = 2
SIGNS = "-0+"
DIGITS = 16
FEWEST_IN_COMMON = 32
"""Two recordings of noise agree in so many steps by chance once in billions of pairs."""
JITTER_NS, CLOCK_STEPS = 1000, 1024
MOST_COMPARED = 1024
"""Of logs that have the same size, each is compared with about so many that were recorded next."""


@dataclass(frozen=True)
class Directions:
    """Whether some of a log's readings rise or fall."""

    size: str
    """A hash of its channels' lengths."""
    clock: str
    """A hash of the intervals between its first samples, if those jitter."""
    signs: str


def directions_of(channels: Iterable[Float64Array], time_ns: Int64Array) -> Directions | None:
    """Runs of steps are sampled evenly over the channels and their time."""
    sampled = [(len(values), _runs_of(values)) for values in channels if len(values) > RUN_STEPS]
    if not sampled:
        return None
    runs = np.concatenate([runs for _, runs in sampled])
    places = _spread(len(runs))
    chosen = np.zeros((RUNS, RUN_STEPS), np.int8)
    chosen[: len(places)] = runs[places]
    intervals = np.diff(time_ns[:CLOCK_STEPS])
    jitters = len(np.unique(intervals // JITTER_NS)) >= FEWEST_IN_COMMON
    return Directions(
        size=_hash(np.array([length for length, _ in sampled])),
        clock=_hash(intervals) if jitters else "",
        signs="".join(SIGNS[sign + 1] for sign in chosen.ravel()),
    )


def rounded_copies(samples: Sequence[Directions | None]) -> Iterator[tuple[int, int]]:
    """The places of the pairs that are one recording. The samples come in order of time."""
    by_size = defaultdict(list)
    for place, sample in enumerate(samples):
        if sample:
            by_size[sample.size].append((place, sample))
    for of_size in by_size.values():
        for first in range(0, len(of_size) - 1, MOST_COMPARED // 2):
            places, near = zip(*of_size[first : first + MOST_COMPARED], strict=True)
            pairs = np.argwhere(_are_alike(near))
            yield from ((places[one], places[other]) for one, other in pairs)


def _are_alike(samples: Sequence[Directions]) -> BoolArray:
    """For each sample and each later one."""
    text = "".join(sample.signs for sample in samples).encode()
    signs = np.frombuffer(text, np.uint8).reshape(len(samples), RUNS, RUN_STEPS)
    up, down = signs == ord("+"), signs == ord("-")
    # A few steps of each run tell nearly all recordings apart, at a fraction of the cost.
    for steps in (slice(STEPS_TRIED_FIRST), slice(None)):
        rising, falling = up[..., steps], down[..., steps]
        opposed = _in_both(np.hstack([rising, falling]), np.hstack([falling, rising]))
        if np.count_nonzero(opposed) == len(samples) * (len(samples) - 1):
            return np.zeros((0, 0), bool)
    agree = np.triu(opposed == 0, 1)
    turns = (up[..., 1:] & down[..., :-1]) | (down[..., 1:] & up[..., :-1])
    # A counter or a bit that toggles zigzags too, and does so alike in every log.
    repeats = [(signs[..., period:] == signs[..., :-period]).all(axis=2) for period in PERIODS]
    is_noise = (turns.sum(axis=2) >= FEWEST_TURNS) & ~np.any(repeats, axis=0)
    zigzags = turns & is_noise[..., None]
    clocks = np.array([sample.clock for sample in samples])
    on_one_clock = (clocks[:, None] == clocks) & (clocks != "")
    in_common = np.where(on_one_clock, _in_both(up | down, up | down), _in_both(zigzags, zigzags))
    return np.asarray(agree & (in_common >= FEWEST_IN_COMMON))


def _in_both(these: BoolArray, those: BoolArray) -> NDArray[np.float32]:
    rows, columns = (side.reshape(len(side), -1).astype(np.float32) for side in (these, those))
    return rows @ columns.T


def _runs_of(values: Float64Array) -> NDArray[np.int8]:
    starts = _spread((len(values) - 1) // RUN_STEPS) * RUN_STEPS
    readings = values[starts[:, None] + np.arange(RUN_STEPS + 1)]
    return np.asarray(np.sign(np.diff(readings)), np.int8)


def _spread(count: int) -> Int64Array:
    """Up to `RUNS` places among so many."""
    return np.unique(np.linspace(0, count - 1, RUNS).astype(np.int64))


def _hash(values: Int64Array) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()[:DIGITS]
