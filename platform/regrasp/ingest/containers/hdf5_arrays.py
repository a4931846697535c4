"""The datasets of one HDF5 episode, each with the clock that times it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from regrasp.core.errors import list_choices
from regrasp.core.roles import words_of
from regrasp.ingest.bags.columns.nested import joined_ns
from regrasp.ingest.containers.arrays import decoded
from regrasp.ingest.containers.recording import LogBuilder, Media, Steps, StepTimes
from regrasp.ingest.containers.roles import ANSWER_WORDS
from regrasp.ingest.errors import DamageError
from regrasp.ingest.limits import LARGEST_RECORD, MOST_TOPICS, MOST_VALUES, WorkBudget, oversize
from regrasp.ingest.pictures import Picture
from regrasp.ingest.tables.clock import find_time_column
from regrasp.profile.logs import LogSettings

JPEG_SIZES = "compress_len"
NO_STREAM = re.compile(rf"next_obs(ervations)?(/.*)?|{JPEG_SIZES}")
"""The next step's observations are a copy that would show a model the future."""
CLOCK_NAME = re.compile(
    r"(.*[/_.])?(time_?stamps?|times)(_[mun]?s)?|(.*/)?timestamps?/.*", re.IGNORECASE
)
NANOSECONDS = re.compile(r"(.*(?:time|stamp)[/_.])(?:nanos|nanosec|nanoseconds|nsecs?)")
SECONDS = ("sec", "secs", "seconds")
NAME_ATTRIBUTES = ("names", "columns", "column_names", "joint_names")
IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG")


@dataclass(frozen=True)
class _Array:
    """A dataset, or one field of a dataset of records."""

    dataset: Any
    field: str | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        base: np.dtype[Any] = self._item.base
        return base

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.dataset.shape, *self._item.shape)

    @property
    def _item(self) -> Any:
        return self.dataset.dtype[self.field] if self.field else self.dataset.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Any:
        return (self.dataset.fields(self.field) if self.field else self.dataset)[rows]


def add_arrays(
    recording: LogBuilder, group: Any, settings: LogSettings, budget: WorkBudget
) -> None:
    """Add each dataset with as many rows as a clock has, or else as most datasets have.

    One row more or less is allowed: an episode of n actions has n + 1 observations.
    """
    arrays = dict(_arrays(recording, group, budget))
    clocks = _take_clocks(arrays, settings)
    lengths = Counter(map(len, arrays.values()))
    usual = max(lengths, key=lambda rows: (rows > 1, lengths[rows], rows), default=0)
    for name, array in arrays.items():
        clock = _nearest(clocks, name, len(array))
        rows = len(clock.values) if clock else usual
        if abs(len(array) - rows) > 1:
            recording.leave_out(name, f"it has {len(array):,} rows, and no times for them")
            continue
        steps = Steps(np.arange(min(len(array), rows) if clock else len(array)), clock)
        _add(recording, name, array, steps, is_bgr=JPEG_SIZES in group)
        if isinstance(recording.streams.get(name), Media) and len(array) < rows:
            recording.count_frames(name, len(array), rows)
    first = Steps(np.arange(1), next(iter(clocks.values()), None))
    for name in group.attrs if recording.streams else ():
        if words_of(str(name)) & ANSWER_WORDS:
            value = np.ravel(group.attrs[name])
            if value.size == 1 and value.dtype.kind in "biuf":
                recording.add(f"episode_metadata/{name}", value, first)


def _arrays(recording: LogBuilder, group: Any, budget: WorkBudget) -> Iterator[tuple[str, _Array]]:
    import h5py

    names: list[str | bytes] = []
    group.visit(names.append)
    if len(names) > MOST_TOPICS:
        raise DamageError(f"holds more than the limit of {MOST_TOPICS:,} datasets. Split it.")
    for stored in names:
        name = stored if isinstance(stored, str) else stored.decode(errors="replace")
        dataset = group[stored]
        if not isinstance(dataset, h5py.Dataset) or NO_STREAM.fullmatch(name):
            continue
        if dataset.is_virtual or dataset.external:
            recording.leave_out(name, "its values lie in another file")
        elif dataset.shape and dataset.shape[0]:
            if (chunk := prod(dataset.chunks or ()) * dataset.dtype.itemsize) > LARGEST_RECORD:
                raise DamageError(f"{oversize(chunk)}. Store it in smaller chunks.")
            # A row takes a time and a step's number, however few bytes it has.
            budget.spend_bytes(prod(dataset.shape) * dataset.dtype.itemsize + 16 * len(dataset))
            for field in dataset.dtype.names or [None]:
                yield f"{name}/{field}" if field else name, _Array(dataset, field)


def _take_clocks(arrays: dict[str, _Array], settings: LogSettings) -> dict[str, StepTimes]:
    """Seconds with nanoseconds beside them are a device's own stamp, and so the last resort."""
    stamps = {}
    for path, fraction in [] if settings.time_column else list(arrays.items()):
        if split := NANOSECONDS.fullmatch(path):
            whole = next(filter(arrays.__contains__, (split[1] + s for s in SECONDS)), None)
            if whole and _is_whole(fraction) and _is_whole(arrays[whole], len(fraction)):
                parts = (_clock(name, arrays.pop(name)).values for name in (whole, path))
                time_ns = joined_ns(*(part.astype(np.int64) for part in parts))
                stamps[whole] = StepTimes(whole, time_ns, "ns")
    clocks = {path: _clock(path, arrays.pop(path)) for path in _clock_paths(arrays, settings)}
    timed = {len(clock.values) for clock in clocks.values()}
    return clocks | {
        path: stamp for path, stamp in stamps.items() if len(stamp.values) not in timed
    }


def _is_whole(array: _Array, rows: int | None = None) -> bool:
    return array.dtype.kind in "iu" and prod(array.shape) == len(array) == (rows or len(array))


def _clock_paths(arrays: Mapping[str, _Array], settings: LogSettings) -> list[str]:
    """The dataset that the profile names, or else all that are named for the time."""
    paths = [
        path
        for path, array in arrays.items()
        if prod(array.shape) == len(array) > 1 and array.dtype.kind in "iufSO"
        if any(find_time_column([name], settings) for name in (path, path.rpartition("/")[-1]))
        or (not settings.time_column and CLOCK_NAME.fullmatch(path))
    ]
    if settings.time_column and not paths:
        names = list_choices(settings.time_column, arrays)
        raise DamageError(f'has no times in "{settings.time_column}". It has: {names}.')
    return paths


def _clock(path: str, array: _Array) -> StepTimes:
    if len(array) > MOST_VALUES:
        raise DamageError(f"holds more than the limit of {MOST_VALUES:,} values. Split it.")
    values = array[:].ravel()
    is_text = values.dtype.kind in "SO"
    return StepTimes(path, values.astype(str if is_text else values.dtype.newbyteorder("=")))


def _nearest(clocks: Mapping[str, StepTimes], name: str, rows: int) -> StepTimes | None:
    """The clock most like the array by name, or if its length is far off, one that fits exactly."""

    def likeness(clock: StepTimes) -> tuple[int, int, bool]:
        own, its = (set(re.split(r"[/_.]", path)) for path in (name, clock.name))
        return len(own & its), -len(its - own), len(clock.values) == rows

    ranked = sorted(clocks.values(), key=likeness, reverse=True)
    if ranked and abs(len(ranked[0].values) - rows) > 1:
        ranked.sort(key=lambda clock: len(clock.values) != rows)
    return next(iter(ranked), None)


def _add(recording: LogBuilder, name: str, array: _Array, steps: Steps, is_bgr: bool) -> None:
    count = len(steps.numbers)
    is_bytes = array.dtype.kind in "SOV" and len(array.shape) == 1
    is_padded = array.dtype == np.uint8 and len(array.shape) == 2 and array.shape[1] > 0
    if (is_bytes or is_padded) and _starts_as_image(array[0]):
        decode = _swapped if is_bgr else decoded
        recording.add_images(name, lambda: (bytes(array[n]) for n in range(count)), steps, decode)
    elif is_bytes and isinstance(array[0], bytes):
        recording.add_text(name, array[:count], steps)
    else:
        recording.add(name, array, steps, _channel_names(array.dataset.attrs))


def _starts_as_image(row: Any) -> bool:
    content = row.tobytes() if isinstance(row, np.ndarray | np.void) else row
    return isinstance(content, bytes) and content.startswith(IMAGE_STARTS)


def _swapped(data: bytes) -> Picture:
    """ALOHA's recorder hands RGB to OpenCV, which takes it for BGR."""
    pixels = decoded(data)
    return pixels if pixels is None or pixels.ndim == 2 else pixels[..., ::-1]


def _channel_names(attributes: Mapping[str, Any]) -> Sequence[str]:
    stated = next((attributes[name] for name in NAME_ATTRIBUTES if name in attributes), ())
    return [
        name.decode(errors="replace") if isinstance(name, bytes) else str(name)
        for name in np.ravel(stated)
    ]
