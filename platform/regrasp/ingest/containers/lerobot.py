"""An episode of a LeRobot dataset, in version 2.0, 2.1 or 3.0."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regrasp.core.arrays import Float64Array
from regrasp.core.records import Finding
from regrasp.ingest.containers.lerobot_index import (
    LeRobotFeature,
    folder_of,
    load_index,
    open_parquet,
)
from regrasp.ingest.containers.lerobot_video import add_video
from regrasp.ingest.containers.recording import LogBuilder, Steps, StepTimes
from regrasp.ingest.errors import DamageError, UndecodableError
from regrasp.ingest.limits import read_metadata
from regrasp.ingest.source import LogSource
from regrasp.profile.logs import LogSettings
from regrasp.storage.outages import suppress_damage
from regrasp.storage.places import written

EPISODE, TASK, TIME = "episode_index", "task_index", "timestamp"
NUMBERING = (EPISODE, TASK, TIME, "index", "frame_index")
"""Merging datasets numbers their rows anew, so these are neither channels nor part of the id."""
LISTS = pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray


@contextmanager
def open_lerobot(source: LogSource, settings: LogSettings) -> Iterator[LogBuilder]:
    folder = folder_of(source)
    index = load_index(folder)
    if not source.part:
        raise DamageError("holds no episode's data. Copy its folders data/ and meta/ again.")
    recording, episode = LogBuilder(settings, index.info.fps), int(source.part)
    path, *videos = source.files
    if index.entries is None:
        with open_parquet(path) as file:
            table = file.read(use_threads=False)
    elif episode in index.entries:
        table = _shared_rows(path, episode)
        recording.warnings += _lacking(len(table), index.entries[episode].length)
    else:
        raise DamageError("is no longer listed in meta/episodes. Run again.")
    columns = {
        name: column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    clock = StepTimes(TIME, _scalars(TIME, columns[TIME]), "s") if TIME in columns else None
    steps = Steps(np.arange(len(table)), clock)
    for name, column in columns.items():
        if name not in NUMBERING and name not in index.info.cameras:
            _add_column(
                recording, name, column, steps, index.info.features.get(name, LeRobotFeature())
            )
    if TASK in columns and (tasks := _tasks(folder)):
        numbers = _scalars(TASK, columns[TASK]).tolist()
        recording.add_text("task", (tasks.get(number, "") for number in numbers), steps)
    for camera in index.info.cameras:
        video = next((file for file in videos if camera in file.parts[-3:-1]), None)
        add_video(recording, camera, video, index, episode, steps)
    yield recording


def _shared_rows(path: Path, episode: int) -> pa.Table:
    with open_parquet(path) as file:
        if EPISODE not in file.schema_arrow.names:
            raise DamageError(f"{path.name} has no column {EPISODE}. Convert the dataset again.")
        groups = tuple(
            group
            for group in range(file.num_row_groups)
            if _may_hold(file.metadata.row_group(group), episode)
        )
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
    with open_parquet(path) as file:
        return file.read_row_groups(groups, use_threads=False)


def _lacking(rows: int, listed: int) -> Iterator[Finding]:
    if rows < listed:
        message = f"It has {rows:,} of the {listed:,} rows that meta/episodes lists. Copy it again."
        yield Finding("truncated", "warning", message)


def _scalars(name: str, column: pa.Array) -> Float64Array:
    with suppress(UndecodableError):
        if (values := _stacked(column)).size == len(column):
            return values.ravel().astype(np.float64)
    raise DamageError(f'has not one number in each row of "{name}". Convert the dataset again.')


def _add_column(
    recording: LogBuilder, name: str, column: pa.Array, steps: Steps, feature: LeRobotFeature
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
            recording.add(name, _stacked(column), steps, list(_names(feature.names)))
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
        with open_parquet(listing) as file:
            rows = file.read(use_threads=False).to_pylist()
    return {row[TASK]: str(row.get("task") or row["__index_level_0__"]) for row in rows}
