"""Episodes' signals as a `.npy` file of steps x channels, with its index as JSON beside it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO, Literal

import numpy as np
from numpy.lib import format as npy
from pydantic import BaseModel

from regrasp.core.arrays import Float32Array
from regrasp.core.labels.truth import Truth, causes_of, step_of, truth_of
from regrasp.core.precision import Levels
from regrasp.core.records import Example
from regrasp.core.signals import select
from regrasp.storage import stored

VALUE = np.dtype("<f4")
EPISODES_FOR_OFFSETS = 16


@dataclass(frozen=True, slots=True)
class CachedSpan:
    """Consecutive steps of one episode. A silence in the log ends a span."""

    episode_id: str
    start_ns: int
    first_row: int
    steps: int
    is_labelled: bool


@dataclass(frozen=True, slots=True)
class Onset:
    """The rows in which a failure began: one, or its episode's if the time is unknown."""

    first_row: int
    last_row: int
    cause: str | None


class CacheIndex(BaseModel):
    """What the rows of a cache are."""

    format: Literal[3] = 3
    channels: tuple[str, ...] = ()
    offsets: tuple[float, ...] = ()
    step_ns: int = 0
    rows: int = 0
    spans: list[CachedSpan] = []
    onsets: list[Onset] = []

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.channels)


def cached_index(examples: Sequence[Example], path: Path, usual: Sequence[Example]) -> CacheIndex:
    """The index of a cache, which is written first if it is missing, damaged or outdated.

    The channels' offsets are taken from the `usual` examples.
    """
    with suppress(OSError, ValueError, TokenError):
        index = CacheIndex.model_validate_json(path.with_suffix(".json").read_bytes())
        if map_rows(path).shape == index.shape:
            return index
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = stored.draft_path(path.parent)
    try:
        with draft.open("wb") as file:
            index = _write(examples, file, usual)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    stored.write_whole(path.with_suffix(".json"), index.model_dump_json().encode())
    return index


def map_rows(path: Path) -> Float32Array:
    """A cache's rows, read-only."""
    return npy.open_memmap(path, "r")


def _write(examples: Sequence[Example], file: BinaryIO, usual: Sequence[Example]) -> CacheIndex:
    """In one pass. NumPy pads its header, so the number of rows can be filled in at the end."""
    channels = examples[0].signals.channels if examples else ()
    places = range(0, len(usual), 1 + len(usual) // EPISODES_FOR_OFFSETS)
    levels = Levels.of(len(channels), (select(usual[at].signals, channels).last for at in places))
    offsets = levels.offsets(for_arithmetic=False)
    index = CacheIndex(channels=channels, offsets=tuple(offsets.tolist()))
    _write_header(file, index)
    for example in examples:
        index.step_ns = index.step_ns or step_of(example.signals.time_ns)
        truth = truth_of(example, idle_phases=())
        is_judged = truth is not None and bool(causes_of(example.labels))
        index.spans += _spans(example, index, is_labelled=is_judged)
        index.onsets += _onsets(example, truth, index.rows) if truth else []
        values = np.nan_to_num(select(example.signals, channels).last - offsets)
        file.write(values.astype(VALUE, copy=False).tobytes())
        index.rows += len(values)
    _write_header(file, index)
    return index


def _write_header(file: BinaryIO, index: CacheIndex) -> None:
    file.seek(0)
    header = {"descr": VALUE.str, "fortran_order": False, "shape": index.shape}
    npy.write_array_header_1_0(file, header)


def _spans(example: Example, index: CacheIndex, *, is_labelled: bool) -> Iterator[CachedSpan]:
    time_ns = example.signals.time_ns
    resumptions = np.flatnonzero(np.diff(time_ns) >= 2 * index.step_ns) + 1
    for first, stop in pairwise(sorted({0, *resumptions.tolist(), len(time_ns)})):
        yield CachedSpan(
            episode_id=example.episode.episode_id,
            start_ns=int(time_ns[first]),
            first_row=index.rows + first,
            steps=stop - first,
            is_labelled=is_labelled,
        )


def _onsets(example: Example, truth: Truth, first_row: int) -> list[Onset]:
    time_ns = example.signals.time_ns
    if not len(time_ns):
        return []
    last_row = first_row + len(time_ns) - 1
    onsets = []
    for failure in truth.failures:
        if failure.onset_ns is None:
            return [Onset(first_row=first_row, last_row=last_row, cause=failure.cause)]
        row = min(first_row + int(time_ns.searchsorted(failure.onset_ns)), last_row)
        onsets.append(Onset(first_row=row, last_row=row, cause=failure.cause))
    return onsets
