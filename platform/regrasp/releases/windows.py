"""Every window of a release's episodes, as a torch Dataset over a memory map."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.utils.data import Dataset
from torch.utils.data._utils.collate import default_collate_fn_map

from regrasp.core.arrays import Float32Array
from regrasp.core.errors import UsageError
from regrasp.core.records import Example
from regrasp.core.units import NS_PER_S
from regrasp.releases.window_cache import CachedSpan, CacheIndex, cached_index, map_rows

IGNORED = -100
"""A target that the labels do not give. It is what torch's cross-entropy ignores."""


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
        self._index = index = cached_index(examples, cache_file, usual or examples)
        self.channels = index.channels
        self.offsets = np.array(index.offsets)
        """What was subtracted from each channel: 0, unless float32 would lose its changes."""
        self.causes = tuple(
            sorted({*causes, *(onset.cause for onset in index.onsets if onset.cause)})
        )
        self.steps = _steps_in(seconds, index)

        counts = (max(span.steps - self.steps + 1, 0) for span in index.spans)
        self._first_windows = [0, *accumulate(counts)]
        self._onset_rows = [onset.first_row for onset in index.onsets]
        self._numbers: dict[str | None, int] = {
            cause: number for number, cause in enumerate(self.causes)
        }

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
        rows, failures, causes = np.array(
            [self._row_and_targets(index) for index in indices]
        ).T.copy()
        return Batch(*map(torch.from_numpy, (self._by_first_row[rows], failures, causes)))

    def locate(self, index: int) -> tuple[str, int]:
        """A window's `episode_id`, and the time of its last step."""
        span, offset = self._find(index)
        last_step = offset + self.steps - 1
        return span.episode_id, span.start_ns + last_step * self._index.step_ns

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the memory map, which would be pickled as a copy. Workers open their own."""
        return {name: value for name, value in vars(self).items() if name != "_by_first_row"}

    @cached_property
    def _by_first_row(self) -> Float32Array:
        return sliding_window_view(map_rows(self._file), (self.steps, len(self.channels)))[:, 0]

    def _row_and_targets(self, index: int) -> tuple[int, int, int]:
        span, offset = self._find(index)
        row = span.first_row + offset
        begun = bisect_left(self._onset_rows, row + self.steps)
        if begun and (onset := self._index.onsets[begun - 1]).last_row >= row:
            return row, 1, self._numbers.get(onset.cause, IGNORED)
        return row, 0 if span.is_labelled else IGNORED, IGNORED

    def _find(self, index: int) -> tuple[CachedSpan, int]:
        """A window's span, and its place in that."""
        count = self._first_windows[-1]
        if not -count <= index < count:
            raise IndexError(f"No window {index}: there are {count}.")
        index = int(index) % count
        place = bisect_right(self._first_windows, index) - 1
        return self._index.spans[place], index - self._first_windows[place]


def _steps_in(seconds: float, index: CacheIndex) -> int:
    if not index.step_ns:
        return 1
    longest = max(span.steps for span in index.spans)
    longest_s = longest * index.step_ns / NS_PER_S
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
