"""An episode of a LeRobot dataset in version 2.0, 2.1 or 3.0: its rows, and their video frames."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import Finding
from regrasp.core.roles import camera_role
from regrasp.core.units import NS_PER_S
from regrasp.ingest.containers import lerobot_index
from regrasp.ingest.containers.lerobot_index import EpisodeRow, LeRobotIndex
from regrasp.ingest.containers.recording import LogBuilder, Media, Steps, StepTimes
from regrasp.ingest.errors import DamageError, UndecodableError
from regrasp.ingest.limits import read_metadata
from regrasp.ingest.source import LogSource
from regrasp.ingest.video import Video, open_video
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import raise_if_outage, suppress_damage
from regrasp.storage.places import written

EPISODE, TASK, TIME = "episode_index", "task_index", "timestamp"
NUMBERING = (EPISODE, TASK, TIME, "index", "frame_index")
"""Merging datasets numbers their rows anew, so these are neither channels nor part of the id."""
LISTS = pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray


@contextmanager
def open_lerobot(source: LogSource, settings: LogSettings) -> Iterator[LogBuilder]:
    folder = lerobot_index.folder_of(source)
    index = lerobot_index.load_index(folder)
    if not source.part:
        raise DamageError("holds no episode's data. Copy its folders data/ and meta/ again.")
    recording, episode = LogBuilder(settings, index.info.fps), int(source.part)
    path, *videos = source.files
    if index.entries is None:
        with lerobot_index.open_parquet(path) as file:
            table = file.read(use_threads=False)
    elif episode in index.entries:
        table = _shared_rows(path, episode)
        if (rows := len(table)) < (listed := index.entries[episode].length):
            message = f"It has {rows:,} of the {listed:,} rows that meta/episodes lists."
            recording.warnings.append(Finding("truncated", "warning", f"{message} Copy it again."))
    else:
        raise DamageError("is no longer listed in meta/episodes. Run again.")
    whole = (column.combine_chunks() for column in table.columns)
    columns = dict(zip(table.column_names, whole, strict=True))
    clock = StepTimes(TIME, _scalars(TIME, columns[TIME]), "s") if TIME in columns else None
    steps = Steps(np.arange(len(table)), clock)
    for name, column in columns.items():
        if name not in NUMBERING and name not in index.info.cameras:
            feature = index.info.features.get(name)
            _add_column(recording, name, column, steps, list(_names(feature and feature.names)))
    if TASK in columns and (tasks := _tasks(folder)):
        numbers = _scalars(TASK, columns[TASK]).tolist()
        recording.add_text("task", (tasks.get(number, "") for number in numbers), steps)
    for camera in index.info.cameras:
        video = next((file for file in videos if camera in file.parts[-3:-1]), None)
        _add_video(recording, camera, video, index, episode, steps)
    yield recording


def _shared_rows(path: Path, episode: int) -> pa.Table:
    with lerobot_index.open_parquet(path) as file:
        if EPISODE not in file.schema_arrow.names:
            raise DamageError(f"{path.name} has no column {EPISODE}. Convert the dataset again.")
        row_groups = map(file.metadata.row_group, range(file.num_row_groups))
        groups = tuple(at for at, group in enumerate(row_groups) if _may_hold(group, episode))
        table = _row_groups(path, groups, written(path))
        return table.filter(pc.equal(table[EPISODE], episode))


def _may_hold(group: Any, episode: int) -> bool:
    for column in map(group.column, range(group.num_columns)):
        if column.path_in_schema == EPISODE and (stated := column.statistics):
            is_number = isinstance(stated.min, int | float)
            return not is_number or bool(stated.min <= episode <= stated.max)
    return True


@lru_cache(maxsize=1)
def _row_groups(path: Path, groups: tuple[int, ...], state: object) -> pa.Table:
    """Cached, since a converted dataset has hundreds of episodes in one row group."""
    with lerobot_index.open_parquet(path) as file:
        return file.read_row_groups(groups, use_threads=False)


def _scalars(name: str, column: pa.Array) -> Float64Array:
    with suppress(UndecodableError):
        if (values := _stacked(column)).size == len(column):
            return values.ravel().astype(np.float64)
    raise DamageError(f'has not one number in each row of "{name}". Convert the dataset again.')


def _add_column(
    recording: LogBuilder, name: str, column: pa.Array, steps: Steps, channels: list[str]
) -> None:
    steps = Steps(steps.numbers[np.asarray(column.is_valid())], steps.clock)
    column = column.drop_null()
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    if isinstance(column, pa.StructArray) and "bytes" in column.type.names:
        column = column.field("bytes")
    if isinstance(column, pa.BinaryArray | pa.LargeBinaryArray):
        recording.add_images(name, lambda: (image.as_py() or b"" for image in column), steps)
    elif isinstance(column, pa.StringArray | pa.LargeStringArray):
        recording.add_text(name, column.cast(pa.large_binary()).to_pylist(), steps)
    else:
        try:
            recording.add(name, _stacked(column), steps, channels)
        except UndecodableError as error:
            recording.leave_out(name, str(error))


def _stacked(column: pa.Array) -> NDArray[Any]:
    """Lists of lists as one array."""
    shape = [len(column)]
    while isinstance(column, LISTS | pa.ExtensionArray):
        if isinstance(column, pa.ExtensionArray):
            column = column.storage
            continue
        lengths = pc.unique(pc.list_value_length(column)).to_pylist()
        if len(lengths) != 1 or None in lengths:
            raise UndecodableError("its rows differ in length")
        shape += lengths
        column = column.flatten()
    values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind not in "biuf":
        raise UndecodableError(f"its type {column.type} is no number")
    return values.reshape(shape)


def _names(stated: object) -> Iterator[str]:
    """Writers give a list, a list within a list, or lists by a heading such as `motors`."""
    if isinstance(stated, str):
        yield stated
    elif isinstance(stated, list | dict):
        for inner in stated.values() if isinstance(stated, dict) else stated:
            yield from _names(inner)


def _tasks(folder: Path) -> dict[object, str]:
    """Each task's text by its number, or nothing if the list is missing or malformed."""
    with suppress_damage(DamageError, OSError, ValueError, LookupError, TypeError, RecursionError):
        for listing in folder.glob("meta/tasks.*"):
            return _listed_tasks(listing, written(listing))
    return {}


@lru_cache(maxsize=4)
def _listed_tasks(listing: Path, state: object) -> dict[object, str]:
    if listing.suffix == ".jsonl":
        rows = [json.loads(line) for line in read_metadata(listing).splitlines() if line.strip()]
    else:
        with lerobot_index.open_parquet(listing) as file:
            rows = file.read(use_threads=False).to_pylist()
    return {row[TASK]: str(row.get("task") or row["__index_level_0__"]) for row in rows}


def _add_video(
    log: LogBuilder, camera: str, path: Path | None, index: LeRobotIndex, episode: int, steps: Steps
) -> None:
    """Add a camera with a row for each frame that it has, or say why it has none."""
    if path is None:
        message = f"info.json lists {camera}, but its video is not there. Copy it, or unlist it."
        log.warnings.append(Finding("missing_stream", "warning", message, camera))
        return
    try:
        video = open_video(path)
    except UnreadableLogError as error:
        raise_if_outage(error)
        lost = len(steps.numbers)
        log.warnings.append(Finding("undecodable", "warning", str(error), camera, value=lost))
        return
    first, stop = 0, len(video)
    if index.entries is not None:
        first, stop = _span(video, camera, index.entries, episode, index.info.fps)
    log.count_frames(camera, stop - first, len(steps.numbers))
    rows, frames = _pair(steps, video.time_ns[first:stop], index.info.fps)
    shown = np.isin(np.arange(stop - first), frames)
    log.streams[camera] = Media(
        Steps(rows, steps.clock),
        camera_role(camera),
        lambda: compress(video.pictures(first, stop), shown),
        lambda: video.digest(first, stop),
    )


def _span(
    video: Video, camera: str, entries: Mapping[int, EpisodeRow], episode: int, fps: float
) -> tuple[int, int]:
    """An episode's frames in a file that holds many.

    Its stated start is a sum of the rounded durations before it, which can be off by frames. Where
    whole numbers of frames account for the file exactly, those are summed instead.
    """
    own = entries[episode].clips[camera]
    sharing = sorted(
        (clip.from_timestamp, number, clip.to_timestamp, entry.length)
        for number, entry in entries.items()
        if (clip := entry.clips.get(camera))
        and (clip.chunk_index, clip.file_index) == (own.chunk_index, own.file_index)
    )
    starts_s, numbers, ends_s, lengths = np.array(sharing).T
    place = numbers.tolist().index(episode)
    for counts in (np.rint((ends_s - starts_s) * fps), lengths):
        if counts.sum() == len(video) and counts.min() >= 0:
            return int(counts[:place].sum()), int(counts[: place + 1].sum())
    edges_ns = (np.array([starts_s[place], ends_s[place]]) - 0.5 / fps) * NS_PER_S
    first, stop = np.searchsorted(video.time_ns, edges_ns).tolist()
    return first, max(first, stop)


def _pair(steps: Steps, frame_ns: Int64Array, fps: float) -> tuple[Int64Array, Int64Array]:
    """Rows and their frames: in order if there are as many of each, else by their times."""
    if len(frame_ns) == len(steps.numbers):
        return steps.numbers, steps.numbers
    row_s = steps.clock.values if steps.clock else steps.numbers / fps
    beats = [np.rint((times - times[:1]) * fps) for times in (row_s, frame_ns / NS_PER_S)]
    _, rows, frames = np.intersect1d(beats[0], beats[1], return_indices=True)
    return np.sort(rows), frames
