"""Every window of a release's episodes, as a torch Dataset over a memory map.

The signals are cached as a `.npy` file of steps x channels, with an index as JSON beside it.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, Literal, NamedTuple, overload

import numpy as np
import torch
from numpy.lib import format as npy
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel
from torch import Tensor
from torch.utils.data import Dataset
from torch.utils.data._utils.collate import default_collate_fn_map

from regrasp.align.examples import Examples
from regrasp.core.arrays import Float32Array, Float64Array
from regrasp.core.errors import UsageError
from regrasp.core.labels.truth import Truth, causes_of, step_of, truth_of
from regrasp.core.precision import Levels
from regrasp.core.records import Example
from regrasp.core.signals import select
from regrasp.core.units import NS_PER_S
from regrasp.storage import stored

IGNORED = -100
"""A target that the labels do not give. It is what torch's cross-entropy ignores."""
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


def _cached_index(examples: Sequence[Example], path: Path, usual: Sequence[Example]) -> CacheIndex:
    """The index of a cache, which is written first if it is missing, damaged or outdated.

    The channels' offsets are taken from the `usual` examples.
    """
    with suppress(OSError, ValueError, TokenError):
        index = CacheIndex.model_validate_json(path.with_suffix(".json").read_bytes())
        if npy.open_memmap(path, "r").shape == index.shape:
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


def _write(examples: Sequence[Example], file: BinaryIO, usual: Sequence[Example]) -> CacheIndex:
    """In one pass. NumPy pads its header, so the number of rows can be filled in at the end."""
    channels = examples[0].signals.channels if examples else ()
    offsets = offsets_of(usual, channels)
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


def offsets_of(usual: Sequence[Example], channels: Sequence[str]) -> Float64Array:
    """The level of each channel whose changes float32 would lose, and 0 for the others."""
    places = range(0, len(usual), 1 + len(usual) // EPISODES_FOR_OFFSETS)
    levels = Levels.of(len(channels), (select(usual[at].signals, channels).last for at in places))
    return levels.offsets(for_arithmetic=False)


def _write_header(file: BinaryIO, index: CacheIndex) -> None:
    file.seek(0)
    header = {"descr": VALUE.str, "fortran_order": False, "shape": index.shape}
    npy.write_array_header_1_0(file, header)


def _spans(example: Example, index: CacheIndex, *, is_labelled: bool) -> Iterator[CachedSpan]:
    time_ns, episode_id = example.signals.time_ns, example.episode.episode_id
    resumptions = np.flatnonzero(np.diff(time_ns) >= 2 * index.step_ns) + 1
    for first, stop in pairwise(sorted({0, *resumptions.tolist(), len(time_ns)})):
        start_ns, first_row = int(time_ns[first]), index.rows + first
        yield CachedSpan(episode_id, start_ns, first_row, stop - first, is_labelled)


def _onsets(example: Example, truth: Truth, first_row: int) -> list[Onset]:
    time_ns = example.signals.time_ns
    if not len(time_ns):
        return []
    last_row, onsets = first_row + len(time_ns) - 1, []
    for failure in truth.failures:
        if failure.onset_ns is None:
            return [Onset(first_row, last_row, failure.cause)]
        row = min(first_row + int(time_ns.searchsorted(failure.onset_ns)), last_row)
        onsets.append(Onset(row, row, failure.cause))
    return onsets


class Window(NamedTuple):
    """One window. Its signals are a read-only view of the file, so nothing is copied."""

    signals: Float32Array
    """Steps x channels of held values, less `Windows.offsets`. 0 until a channel's first sample."""
    failure: int
    """1 if a failure begins in the window, 0 if none does, `IGNORED` if unlabelled."""
    cause: int
    """That failure's place in `Windows.causes`, or `IGNORED`."""


class Batch(NamedTuple):
    """What a DataLoader makes of windows: the same fields as tensors, free to change."""

    signals: Tensor
    failure: Tensor
    cause: Tensor


class Windows(Dataset[Window]):
    """The windows that lie within one episode and span no silence, one starting at each step."""

    def __init__(
        self,
        examples: Sequence[Example],
        seconds: float,
        cache_file: Path,
        causes: Sequence[str] = (),
        usual: Sequence[Example] = (),
    ) -> None:
        """Give each split the same `causes` and `usual` examples, for like numbers and offsets."""
        if not 0 < seconds < math.inf:
            raise UsageError(f"A window must last more than 0 seconds, not {seconds}.")
        self._file = cache_file
        write = partial(_cached_index, examples, cache_file, usual or examples)
        # Other sequences may hold their signals, which would then be sent to each worker.
        self._write_again = write if isinstance(examples, Examples) else None
        self._index = index = write()
        self.spans, self.step_ns = index.spans, index.step_ns
        self.channels = index.channels
        self.offsets = np.array(index.offsets)
        """What was subtracted from each channel: 0, unless float32 would lose its changes."""
        seen = (onset.cause for onset in index.onsets if onset.cause)
        self.causes = tuple(sorted({*causes, *seen}))
        self.steps = _steps_in(seconds, index)

        counts = (max(span.steps - self.steps + 1, 0) for span in index.spans)
        self._first_windows = [0, *accumulate(counts)]
        self._onset_rows = [onset.first_row for onset in index.onsets]
        self._numbers: dict[str | None, int] = {cause: at for at, cause in enumerate(self.causes)}
        if len(self):
            # Mapped now, it outlasts `gc` in this process and in the workers that it forks.
            _ = self._by_first_row

    def __len__(self) -> int:
        return self._first_windows[-1]

    def __getitem__(self, index: int) -> Window:
        row, failure, cause = self._row_and_targets(index)
        return Window(self._by_first_row[row], failure, cause)

    def __getitems__(self, indices: Sequence[int]) -> "_BatchRequest":
        """What a DataLoader asks for. Nothing is read until the windows are collated."""
        return _BatchRequest(self, indices)

    def batch(self, indices: Sequence[int]) -> Batch:
        """Several windows, copied out of the file in one go."""
        rows, failures, causes = np.array([*map(self._row_and_targets, indices)]).T.copy()
        return Batch(*map(torch.from_numpy, (self._by_first_row[rows], failures, causes)))

    def locate(self, index: int) -> tuple[str, int]:
        """A window's `episode_id`, and the time of its last step."""
        span, offset = self.find(index)
        last_step = offset + self.steps - 1
        return span.episode_id, span.start_ns + last_step * self.step_ns

    def find(self, index: int) -> tuple[CachedSpan, int]:
        """A window's span, and its place in that."""
        count = self._first_windows[-1]
        if not -count <= index < count:
            raise IndexError(f"No window {index}: there are {count}.")
        index = int(index) % count
        place = bisect_right(self._first_windows, index) - 1
        return self._index.spans[place], index - self._first_windows[place]

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the memory map, which would be pickled as a copy. Workers open their own."""
        return {name: value for name, value in vars(self).items() if name != "_by_first_row"}

    @cached_property
    def _by_first_row(self) -> Float32Array:
        """A spawned worker writes the cache again if `gc` has removed it since."""
        if self._write_again and not self._file.exists():
            self._write_again()
        rows = npy.open_memmap(self._file, "r")
        return sliding_window_view(rows, (self.steps, len(self.channels)))[:, 0]

    def _row_and_targets(self, index: int) -> tuple[int, int, int]:
        span, offset = self.find(index)
        row = span.first_row + offset
        begun = bisect_left(self._onset_rows, row + self.steps)
        if begun and (onset := self._index.onsets[begun - 1]).last_row >= row:
            return row, 1, self._numbers.get(onset.cause, IGNORED)
        return row, 0 if span.is_labelled else IGNORED, IGNORED


def _steps_in(seconds: float, index: CacheIndex) -> int:
    if not index.step_ns:
        return 1
    longest_s = max(span.steps for span in index.spans) * index.step_ns / NS_PER_S
    if seconds > longest_s:
        raise UsageError(
            f"No episode lasts {seconds:g} s: the longest has {longest_s:g} s. "
            "Ask for shorter windows."
        )
    return max(round(seconds * NS_PER_S / index.step_ns), 1)


@dataclass(frozen=True)
class _BatchRequest(Sequence[Window]):
    """The windows of one batch. To a custom `collate_fn` they are a plain sequence."""

    windows: Windows
    indices: Sequence[int]

    def __len__(self) -> int:
        return len(self.indices)

    @overload
    def __getitem__(self, index: int) -> Window: ...
    @overload
    def __getitem__(self, index: slice) -> "_BatchRequest": ...
    def __getitem__(self, index: int | slice) -> "Window | _BatchRequest":
        if isinstance(index, slice):
            return _BatchRequest(self.windows, self.indices[index])
        return self.windows[self.indices[index]]


def _collate(windows: Sequence[Window], **_: object) -> Batch:
    if isinstance(windows, _BatchRequest):
        return windows.windows.batch(windows.indices)
    signals, failures, causes = zip(*windows, strict=True)
    return Batch(*(torch.from_numpy(np.array(field)) for field in (signals, failures, causes)))


# Torch's documented hook. Its own way makes a tensor of each window first, and warns of each view.
default_collate_fn_map[Window] = _collate
