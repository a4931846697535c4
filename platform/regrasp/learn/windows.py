"""Every window of a release's episodes, as a torch Dataset over a memory map."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.utils.data import Dataset
from torch.utils.data._utils.collate import default_collate_fn_map

from regrasp.arrays import NS_PER_S, Float32Array, Int64Array
from regrasp.errors import UsageError
from regrasp.learn.window_cache import VALUE, Index, Onset, cached_index
from regrasp.records import Example

IGNORED = -100
"""A target that the labels do not give. It is what torch's cross-entropy ignores."""


class Window(NamedTuple):
    """One window, or from a DataLoader a batch of them."""

    signals: Tensor
    """Steps x channels of held values, float32. A channel is 0 until its first sample."""
    failure: Tensor
    """1 if a failure begins in the window, 0 if none does, `IGNORED` if unlabelled."""
    cause: Tensor
    """That failure's place in `Windows.causes`, or `IGNORED`."""


class Windows(Dataset[Window]):
    """The windows that lie within one episode and span no silence, one starting at each step."""

    def __init__(
        self,
        examples: Sequence[Example],
        seconds: float,
        cache_file: Path,
        causes: Sequence[str] = (),
    ) -> None:
        """Give the same `causes` for each split, so that they number the causes alike."""
        if not 0 < seconds < math.inf:
            raise UsageError(f"A window must last more than 0 seconds, not {seconds}.")
        self._file = cache_file
        self._index = index = cached_index(examples, cache_file)
        self.channels = index.channels
        self.causes = tuple(sorted({*causes, *(each.cause for each in index.onsets if each.cause)}))
        self.steps = _steps_in(seconds, index)

        counts = [max(stretch.steps - self.steps + 1, 0) for stretch in index.stretches]
        self._first_windows = np.cumsum([0, *counts])
        self._first_rows = np.array([each.first_row for each in index.stretches], dtype=np.int64)
        self._quiet = np.array([0 if each.is_labelled else IGNORED for each in index.stretches])
        numbers: dict[str | None, int] = {cause: place for place, cause in enumerate(self.causes)}
        onsets = [Onset(first_row=-1, last_row=-1, cause=None), *index.onsets]
        self._onset_firsts = np.array([each.first_row for each in onsets])
        self._onset_lasts = np.array([each.last_row for each in onsets])
        self._onset_causes = np.array([numbers.get(each.cause, IGNORED) for each in onsets])

    def __len__(self) -> int:
        return int(self._first_windows[-1])

    def __getitem__(self, index: int) -> Window:
        return Window(*(field[0] for field in self.__getitems__([index]).stacked))

    def __getitems__(self, indices: Sequence[int]) -> "_Batch":
        """What a DataLoader asks for: the windows of a batch, copied in one go."""
        stretches, offsets = self._find(indices)
        rows = self._first_rows[stretches] + offsets
        newest = self._onset_firsts.searchsorted(rows + self.steps) - 1
        has_onset = self._onset_lasts[newest] >= rows
        failure = np.where(has_onset, 1, self._quiet[stretches])
        cause = np.where(has_onset, self._onset_causes[newest], IGNORED)
        return _Batch(Window(*map(torch.from_numpy, (self._by_first_row[rows], failure, cause))))

    def locate(self, index: int) -> tuple[str, int]:
        """A window's `episode_id`, and the time of its last step."""
        stretches, offsets = self._find([index])
        stretch, last_step = self._index.stretches[stretches[0]], int(offsets[0]) + self.steps - 1
        return stretch.episode_id, stretch.start_ns + last_step * self._index.step_ns

    def __getstate__(self) -> dict[str, Any]:
        """All but the map, which would be pickled as a copy of the file. Workers map it anew."""
        return {name: value for name, value in vars(self).items() if name != "_by_first_row"}

    @cached_property
    def _by_first_row(self) -> Float32Array:
        channels = len(self.channels)
        rows = np.memmap(self._file, VALUE, mode="r", shape=(self._index.rows, channels))
        return sliding_window_view(rows, (self.steps, channels))[:, 0]

    def _find(self, indices: Sequence[int]) -> tuple[Int64Array, Int64Array]:
        """Each window's stretch, and its place in that."""
        wanted = np.asarray(indices, dtype=np.int64)
        if ((wanted < -len(self)) | (wanted >= len(self))).any():
            raise IndexError(f"There are only {len(self)} windows.")
        wanted = wanted % len(self)
        stretches = self._first_windows.searchsorted(wanted, side="right") - 1
        return stretches, wanted - self._first_windows[stretches]


def _steps_in(seconds: float, index: Index) -> int:
    if not index.step_ns:
        return 1
    steps = max(round(seconds * NS_PER_S / index.step_ns), 1)
    longest = max(stretch.steps for stretch in index.stretches)
    if steps > longest:
        raise UsageError(
            f"No episode lasts {seconds:g} s: the longest has "
            f"{longest * index.step_ns / NS_PER_S:g} s. Ask for shorter windows."
        )
    return steps


class _Batch(Sequence[Window]):
    """Windows that are stacked already. To a custom `collate_fn` they are a plain sequence."""

    def __init__(self, stacked: Window) -> None:
        self.stacked = stacked

    def __len__(self) -> int:
        return len(self.stacked.signals)

    @overload
    def __getitem__(self, index: int) -> Window: ...
    @overload
    def __getitem__(self, index: slice) -> "_Batch": ...
    def __getitem__(self, index: int | slice) -> "Window | _Batch":
        part = Window(*(field[index] for field in self.stacked))
        return _Batch(part) if isinstance(index, slice) else part


def _collate(windows: Sequence[Window], **_: object) -> Window:
    if isinstance(windows, _Batch):
        return windows.stacked
    return Window(*(torch.stack(field) for field in zip(*windows, strict=True)))


# Torch's documented hook. Without it a DataLoader would take each batch apart and copy it again.
default_collate_fn_map[Window] = _collate
