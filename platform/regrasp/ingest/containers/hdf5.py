"""HDF5 files: a group for each episode as in robomimic, or one episode a file as in ALOHA."""

import json
import re
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from regrasp.core.errors import list_choices
from regrasp.core.roles import words_of
from regrasp.ingest.bags.columns import joined_ns
from regrasp.ingest.bags.storage.compression import first_bytes
from regrasp.ingest.containers.recording import (
    ANSWER_WORDS,
    LogBuilder,
    Media,
    Steps,
    StepTimes,
    decoded,
)
from regrasp.ingest.errors import DamageError
from regrasp.ingest.limits import LARGEST_RECORD, MOST_TOPICS, MOST_VALUES, WorkBudget, oversize
from regrasp.ingest.pictures import Picture
from regrasp.ingest.source import Claim, LogSource
from regrasp.ingest.tables.clock import find_time_column
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import suppress_damage
from regrasp.storage.places import for_library

MAGIC = b"\x89HDF\r\n\x1a\n"
SUFFIXES = (".h5", ".hdf5")
EPISODE_GROUP = re.compile(
    r"(demo|episode|ep|traj|trajectory|trial|rollout|run|attempt|pick|grasp|take|)[-_ ]?\d+",
    re.IGNORECASE,
)
EPISODE_PARENTS = ("/", "data", "episodes", "demos", "trajectories")
RATE_NAMES = ("fps", "rate_hz", "rate", "frame_rate", "frequency", "control_freq", "hz")
SLOWEST_HZ, FASTEST_HZ = 0.001, 1e9
ROBOSUITE_HZ, ALOHA_HZ = 20, 50
# h5py maps the errors of the HDF5 library to these.
LIBRARY_ERRORS = (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError)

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


def find_hdf5(root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    sources = []
    for file in files:
        start = first_bytes(file, len(MAGIC))
        if start == MAGIC or file.suffix.lower() in SUFFIXES:
            groups = []
            with suppress_damage(DamageError), _open(file) as opened:
                groups = _episode_groups(opened)
            name = file.relative_to(root).as_posix()
            sources += [
                LogSource(f"{name}/{group.rpartition('/')[-1]}", "hdf5", (file,), group)
                for group in groups
            ] or [LogSource(name, "hdf5", (file,))]
    return Claim(sources)


@contextmanager
def open_hdf5(source: LogSource, settings: LogSettings) -> Iterator[LogBuilder]:
    (path,) = source.files
    with _open(path) as file:
        group = file[source.part or "/"]
        rates = (_stated_rate_hz(holder.attrs) for holder in (group, group.parent, file))
        recording = LogBuilder(settings, next(filter(None, rates), None))
        if "observations/qpos" in group:
            recording.usual_rate_hz = ALOHA_HZ
        elif source.part.startswith("/data/demo_"):
            recording.usual_rate_hz = ROBOSUITE_HZ
        _add_arrays(recording, group, WorkBudget(path.stat().st_size))
        yield recording


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        with _file_at(path) as file:
            yield file
    except LIBRARY_ERRORS as error:
        raise DamageError(f"is no whole HDF5 file ({error}). Copy it again.") from error


def _file_at(path: Path) -> Any:
    """The traceback of a failed opening holds a handle, which would crash the process's exit."""
    import h5py

    try:
        return h5py.File(for_library(path), "r", locking=False)
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise


def _episode_groups(file: Any) -> list[str]:
    """The paths of the numbered groups, in the first of the usual places that has any."""
    for parent in EPISODE_PARENTS:
        if parent == "/" or _is_own_group(file, parent):
            group = file[parent]
            names = [name for name in group if isinstance(name, str)]
            numbered = filter(EPISODE_GROUP.fullmatch, names)
            if paths := [group[name].name for name in numbered if _is_own_group(group, name)]:
                return paths
    return []


def _is_own_group(parent: Any, name: str) -> bool:
    """Links are not followed, since they can lead to any other file."""
    import h5py

    is_link = not isinstance(parent.get(name, getlink=True), h5py.HardLink)
    return not is_link and parent.get(name, getclass=True) is h5py.Group


def _stated_rate_hz(attributes: Mapping[str, Any]) -> float | None:
    """From an attribute, or from robosuite's settings, which are JSON within one."""
    stated = {name: attributes[name] for name in (*RATE_NAMES, "dt") if name in attributes}
    for name in ("env_args", "env_info"):
        with suppress(KeyError, TypeError, ValueError, AttributeError, RecursionError):
            about = json.loads(attributes[name])
            stated["control_freq"] = about.get("env_kwargs", about)["control_freq"]
    for name, value in stated.items():
        with suppress(TypeError, ValueError, ZeroDivisionError):
            number = float(np.asarray(value).item())
            if SLOWEST_HZ <= (rate_hz := 1 / number if name == "dt" else number) <= FASTEST_HZ:
                return rate_hz
    return None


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


def _add_arrays(recording: LogBuilder, group: Any, budget: WorkBudget) -> None:
    """Add each dataset with as many rows as a clock has, or else as most datasets have.

    One row more or less is allowed: an episode of n actions has n + 1 observations.
    """
    arrays = dict(_arrays(recording, group, budget))
    clocks = _take_clocks(arrays, recording.settings)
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
        name, dataset = _as_text(stored), group[stored]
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
            whole = next(filter(arrays.__contains__, (split[1] + unit for unit in SECONDS)), None)
            if whole and _is_whole(fraction) and _is_whole(arrays[whole], len(fraction)):
                parts = (_clock(name, arrays.pop(name)).values for name in (whole, path))
                time_ns = joined_ns(*(part.astype(np.int64) for part in parts))
                stamps[whole] = StepTimes(whole, time_ns, "ns")
    clocks = {path: _clock(path, arrays.pop(path)) for path in _clock_paths(arrays, settings)}
    timed = {len(clock.values) for clock in clocks.values()}
    return clocks | {path: own for path, own in stamps.items() if len(own.values) not in timed}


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
        attributes = array.dataset.attrs
        names = next((attributes[key] for key in NAME_ATTRIBUTES if key in attributes), ())
        recording.add(name, array, steps, list(map(_as_text, np.ravel(names))))


def _as_text(name: object) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)


def _starts_as_image(row: Any) -> bool:
    content = row.tobytes() if isinstance(row, np.ndarray | np.void) else row
    return isinstance(content, bytes) and content.startswith(IMAGE_STARTS)


def _swapped(data: bytes) -> Picture:
    """ALOHA's recorder hands RGB to OpenCV, which takes it for BGR."""
    pixels = decoded(data)
    return pixels if pixels is None or pixels.ndim == 2 else pixels[..., ::-1]
