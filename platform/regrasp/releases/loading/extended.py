"""Windows that also hold frames, embeddings and the next actions, as a torch Dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset
from torch.utils.data._utils.collate import default_collate_fn_map

from regrasp.core.arrays import BoolArray, Float32Array, FloatArray, Int64Array
from regrasp.core.units import NS_PER_S
from regrasp.releases.loading.batch_memory import BlockPool, for_sending
from regrasp.releases.loading.cameras import CameraFrames
from regrasp.releases.loading.vectors import Vectors
from regrasp.releases.windows import Windows


class ExtendedWindow(NamedTuple):
    """One window. The dictionaries are by camera, and what was not asked for is empty."""

    signals: Float32Array
    failure: int
    cause: int
    frames: dict[str, NDArray[Any]]
    """Frame steps x channels x height x width: the newest that had arrived by each of them."""
    has_frame: dict[str, BoolArray]
    """False, with a frame of zeros, where none had arrived within the episode."""
    frame_age_s: dict[str, Float32Array]
    """How long before its step the frame arrived. Infinite where there is none."""
    embeddings: dict[str, Float32Array]
    """Steps x width: that of the newest embedded frame at each of the window's steps."""
    has_embedding: dict[str, BoolArray]
    embedding_age_s: dict[str, Float32Array]
    actions: FloatArray
    """Steps x `action_channels`, as recorded: no offset is taken off."""
    has_action: BoolArray
    """False past the episode's end, where its last action repeats, and for 0 in place of none."""


class ExtendedBatch(NamedTuple):
    """What a DataLoader makes of such windows: the same fields as tensors, free to change."""

    signals: Tensor
    failure: Tensor
    cause: Tensor
    frames: dict[str, Tensor]
    has_frame: dict[str, Tensor]
    frame_age_s: dict[str, Tensor]
    embeddings: dict[str, Tensor]
    has_embedding: dict[str, Tensor]
    embedding_age_s: dict[str, Tensor]
    actions: Tensor
    has_action: Tensor


class _Place(NamedTuple):
    episode_id: str
    start_ns: int
    steps_left: int
    """From the window's first step to the last before the episode's end or a silence."""


@dataclass(frozen=True)
class HeldField:
    """What some cameras had last given at some of a window's steps."""

    sources: Mapping[str, CameraFrames | Vectors]
    steps: Int64Array
    pools: dict[str, BlockPool] = field(default_factory=dict)

    def read(self, places: Sequence[_Place], step_ns: int) -> list[dict[str, Tensor]]:
        """By camera: the values, whether there are any, and their ages."""
        values, present, ages = {}, {}, {}
        for name, source in self.sources.items():
            shape = (len(places), len(self.steps))
            pool = self.pools.setdefault(name, BlockPool())
            out = pool.empty((*shape, *source.shape), source.dtype)
            age_s = np.full(shape, np.inf, np.float32)
            for row, place in enumerate(places):
                times_ns = place.start_ns + step_ns * self.steps
                if held := source.fill(place.episode_id, times_ns, out[row]):
                    has_arrived = np.not_equal(held.numbers, -1)
                    age_s[row, has_arrived] = held.age_ns[has_arrived] / NS_PER_S
            out[np.isinf(age_s)] = 0
            values[name], ages[name] = torch.from_numpy(out), torch.from_numpy(age_s)
            present[name] = ages[name].isfinite()
        return [values, present, ages]


@dataclass(frozen=True)
class ActionField:
    """The commands in force at some steps from a window's last on."""

    source: Vectors
    channels: tuple[str, ...]
    steps: Int64Array
    """Counted from the window's first step."""
    dtype: type[np.floating[Any]]

    def read(self, places: Sequence[_Place], step_ns: int) -> list[Tensor]:
        """The actions, and whether each was recorded."""
        values = np.empty((len(places), len(self.steps), len(self.channels)), self.dtype)
        for place, out in zip(places, values, strict=True):
            steps = np.minimum(self.steps, place.steps_left)
            self.source.fill(place.episode_id, place.start_ns + step_ns * steps, out)
        is_sent = np.isfinite(values)
        values[~is_sent] = 0
        is_within = self.steps <= np.array([[place.steps_left] for place in places])
        return [torch.from_numpy(values), torch.from_numpy(is_sent & is_within[..., None])]


class ExtendedWindows(Dataset[ExtendedWindow]):
    """The same windows as `Windows`, in the same order, with more fields."""

    def __init__(
        self,
        windows: Windows,
        frames: HeldField,
        embeddings: HeldField,
        actions: ActionField | None,
    ) -> None:
        self._windows, self._frames, self._embeddings = windows, frames, embeddings
        self._actions = actions
        self.channels, self.offsets = windows.channels, windows.offsets
        self.causes, self.steps = windows.causes, windows.steps
        self.cameras = tuple(dict.fromkeys([*frames.sources, *embeddings.sources]))
        self.frame_steps = tuple(frames.steps.tolist())
        """The steps of `signals` that the frames belong to."""
        self.action_channels = actions.channels if actions else ()

    def __len__(self) -> int:
        return len(self._windows)

    def __getitem__(self, index: int) -> ExtendedWindow:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> "_ReadBatch":
        """What a DataLoader asks for. Frames are decoded straight into the batch."""
        return _ReadBatch(self.batch(indices))

    def batch(self, indices: Sequence[int]) -> ExtendedBatch:
        """Several windows, as a DataLoader gives them."""
        places, step_ns = list(map(self._place, indices)), self._windows.step_ns
        nothing = torch.empty(len(places), 0, 0)
        fields: list[Any] = [
            *self._windows.batch(indices),
            *self._frames.read(places, step_ns),
            *self._embeddings.read(places, step_ns),
            *(self._actions.read(places, step_ns) if self._actions else [nothing, nothing.bool()]),
        ]
        return ExtendedBatch(*fields)

    def locate(self, index: int) -> tuple[str, int]:
        """A window's `episode_id`, and the time of its last step."""
        return self._windows.locate(index)

    def _place(self, index: int) -> _Place:
        span, offset = self._windows.find(index)
        start_ns = span.start_ns + offset * self._windows.step_ns
        return _Place(span.episode_id, start_ns, span.steps - 1 - offset)


@dataclass(frozen=True)
class _ReadBatch(Sequence[ExtendedWindow]):
    """The windows of one batch. To a custom `collate_fn` they are a plain sequence."""

    batch: ExtendedBatch

    def __len__(self) -> int:
        return len(self.batch.signals)

    @overload
    def __getitem__(self, index: int) -> ExtendedWindow: ...
    @overload
    def __getitem__(self, index: slice) -> list[ExtendedWindow]: ...
    def __getitem__(self, index: int | slice) -> ExtendedWindow | list[ExtendedWindow]:
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        window = ExtendedWindow(*(_row_of(tensors, index) for tensors in self.batch))
        return window._replace(failure=int(window.failure), cause=int(window.cause))


def _row_of(tensors: Any, index: int) -> Any:
    if isinstance(tensors, dict):
        return {camera: _row_of(tensor, index) for camera, tensor in tensors.items()}
    return tensors.numpy()[index]


def _stacked(rows: Sequence[Any]) -> Any:
    if isinstance(rows[0], dict):
        return {camera: _stacked([row[camera] for row in rows]) for camera in rows[0]}
    return torch.from_numpy(np.stack(rows))


def _collate(windows: Sequence[ExtendedWindow], **_: object) -> ExtendedBatch:
    if isinstance(windows, _ReadBatch):
        return windows.batch
    return ExtendedBatch(*map(_stacked, zip(*windows, strict=True)))


def _reduce(batch: ExtendedBatch) -> tuple[Any, ...]:
    return ExtendedBatch, tuple(map(for_sending, batch))


default_collate_fn_map[ExtendedWindow] = _collate
ForkingPickler.register(ExtendedBatch, _reduce)
