"""An episode of a LeRobot dataset in version 2.0, 2.1 or 3.0: its rows, and their video frames."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from regrasp.core.arrays import Float64Array
from regrasp.core.records import Finding
from regrasp.core.signals import ROUNDING_NS
from regrasp.core.units import NS_PER_S
from regrasp.ingest.containers.lerobot_cameras import add_camera, is_same_rate, rate_of
from regrasp.ingest.containers.lerobot_depth import from_millimetres
from regrasp.ingest.containers.lerobot_episodes import MEND_LISTING, Episode, index_mismatch
from regrasp.ingest.containers.lerobot_index import Dataset, dataset_of
from regrasp.ingest.containers.lerobot_meta import TASK, LeRobotFeature, read_tasks
from regrasp.ingest.containers.lerobot_tables import EPISODE, read_rows
from regrasp.ingest.containers.recording import LogBuilder, Steps, StepTimes, decoded
from regrasp.ingest.date_units import PER_SECOND
from regrasp.ingest.errors import DamageError, UndecodableError
from regrasp.ingest.source import LogSource
from regrasp.profile.logs import LogSettings, TimeUnit

TIME, ROW_NUMBER = "timestamp", "index"
NUMBERING = (EPISODE, TASK, TIME, ROW_NUMBER, "frame_index")
"""Merging datasets numbers their rows anew, so these are neither channels nor part of the id."""
LISTS = pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray


@dataclass(frozen=True)
class ReadEpisode:
    """An episode's streams, beside the columns that they were made of."""

    log: LogBuilder
    dataset: Dataset
    columns: Mapping[str, pa.Array]
    steps: Steps


@contextmanager
def open_lerobot(source: LogSource, settings: LogSettings) -> Iterator[LogBuilder]:
    yield read_episode(source, settings).log


def read_episode(source: LogSource, settings: LogSettings) -> ReadEpisode:
    dataset = dataset_of(source)
    if (episode := dataset.episode_of(source)) is None or episode.refusal:
        raise DamageError(episode.refusal if episode else _why_no_episode(dataset, source))
    info, log = dataset.info, LogBuilder(settings, dataset.info.fps)
    log.warnings += dataset.findings_of(episode)
    table = _rows(log, dataset, episode)
    whole = (column.combine_chunks() for column in table.columns)
    columns = dict(zip(table.column_names, whole, strict=True))
    log.warnings += map(index_mismatch, _misnumbering(columns, episode, info.listing_name))
    clock, row_s = None, np.arange(len(table)) / info.fps
    if TIME in columns:
        times = scalars(TIME, columns[TIME])
        times = times if settings.as_stored else without_rounding(times, info.fps)
        unit = _unit_of(log, times, info.fps)
        clock, row_s = StepTimes(TIME, times, unit), times / PER_SECOND[unit]
    steps = Steps(np.arange(len(table)), clock)
    for name, column in columns.items():
        if name not in NUMBERING and name not in info.cameras:
            _add_column(log, name, column, steps, info.features.get(name) or LeRobotFeature())
    if TASK in columns and (tasks := read_tasks(dataset.folder)):
        numbers = scalars(TASK, columns[TASK]).tolist()
        log.add_text("task", (tasks.get(number, "") for number in numbers), steps)
    for camera in info.cameras:
        add_camera(log, dataset, episode, camera, steps, row_s)
    for name in info.features:
        if name not in (*NUMBERING, *columns, *info.cameras):
            log.leave_out(
                name, f"info.json lists it, but {episode.tables[0].name} lacks its column"
            )
    for name in sorted(dataset.media_folders - {*info.features, *log.streams, ""}):
        log.leave_out(name, 'info.json does not list it. To read its videos, add it as a "video"')
    return ReadEpisode(log, dataset, columns, steps)


def _why_no_episode(dataset: Dataset, source: LogSource) -> str:
    if (layout := dataset.census.layouts.get(source.files[0])) and layout.damage:
        return layout.damage
    if source.part:
        return "is no longer where it was found. Run again."
    causes = [finding.message for finding in dataset.census.findings()]
    return " ".join(["holds no episode's data. Copy its folders data/ and meta/ again.", *causes])


def _rows(log: LogBuilder, dataset: Dataset, episode: Episode) -> pa.Table:
    """Every row that can be read, whatever the listing says of their number."""
    parts, lost = [], 0
    for path in episode.tables:
        layout = dataset.census.layouts.get(path)
        part, damaged = read_rows(path, layout.pieces[episode.number] if layout else None)
        parts.append(part)
        lost += damaged
    if any(part.schema != parts[0].schema for part in parts):
        raise DamageError("lies in several data files whose columns differ. Convert it again.")
    table, listing = pa.concat_tables(parts), dataset.info.listing_name
    rows, listed = len(table), episode.entry.length if episode.entry else len(table)
    if lost:
        message = f"{episode.tables[0].name} is damaged in {lost:,} of its rows. Copy it again."
        log.warnings.append(Finding("truncated", "warning", message, value=lost))
    elif rows < listed:
        message = f"It has {rows:,} of the {listed:,} rows that {listing} lists. Copy it again"
        log.warnings.append(Finding("truncated", "warning", f"{message}, or correct the listing."))
    elif rows > listed:
        message = f"It has {rows:,} rows, but {listing} lists {listed:,}. All of them are read."
        log.warnings.append(index_mismatch(f"{message} {MEND_LISTING}"))
    return table


def _misnumbering(columns: Mapping[str, pa.Array], episode: Episode, listing: str) -> Iterator[str]:
    """Where the numbers in the rows differ from the file's name, or from the listing."""
    if EPISODE in columns and episode.rows is None:
        with suppress(DamageError):
            if len(others := np.setdiff1d(scalars(EPISODE, columns[EPISODE]), [episode.number])):
                yield (
                    f"{episode.tables[0].name} has rows whose {EPISODE} is {others[0]:g}. It is "
                    "read as one episode, with the videos of its name. Check that they are its own."
                )
    first, stop = episode.entry.row_range if episode.entry else (None, None)
    if ROW_NUMBER in columns and first is not None and stop is not None:
        with suppress(DamageError):
            numbers = scalars(ROW_NUMBER, columns[ROW_NUMBER])
            is_whole = episode.entry is not None and episode.entry.length == len(numbers) > 0
            if is_whole and (numbers[0], numbers[0] + len(numbers)) != (first, stop):
                yield (
                    f"{listing} gives it the rows {first:,.0f} to {stop - 1:,.0f}, but those with "
                    f"its {EPISODE}, which are read, start at {numbers[0]:,.0f} and number "
                    f"{len(numbers):,}. {MEND_LISTING}"
                )


def without_rounding(times: Float64Array, fps: float) -> Float64Array:
    """After some minutes float32 is off by so much that a row would miss its step of the grid."""
    with np.errstate(all="ignore"):
        exact = np.rint(times * fps) / fps
        is_rounded = np.array_equal(exact.astype(np.float32), times)
        error_ns = np.abs(exact - times).max(initial=0) * NS_PER_S
    return exact if is_rounded and error_ns > ROUNDING_NS else times


def _unit_of(log: LogBuilder, times: Float64Array, fps: float) -> TimeUnit:
    """LeRobot's times are seconds. Some converters write a unit that only `fps` gives away."""
    if log.settings.as_stored or not (rate := rate_of(times)) or is_same_rate(rate, fps):
        return "s"
    for unit, ticks in PER_SECOND.items():
        if 0.5 * fps < rate * ticks < 2 * fps and unit != "s":
            message = f'"{TIME}" fits the fps of info.json only in {unit}, and is read so.'
            log.warnings.append(Finding("converted", "info", message))
            return unit
    message = (
        f'"{TIME}" gives {rate:.4g} rows a second, but info.json gives fps as {fps:g}. The rows '
        "keep their times. Correct the wrong one."
    )
    log.warnings.append(index_mismatch(message, value=rate))
    return "s"


def scalars(name: str, column: pa.Array) -> Float64Array:
    with suppress(UndecodableError):
        if (values := stacked(column)).size == len(column):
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
        if 0 < len(column) == column.null_count:
            recording.leave_out(name, "its rows only name image files. Embed them in the table")
    if isinstance(column, pa.BinaryArray | pa.LargeBinaryArray):
        in_mm = feature.details.get("depth_unit") == "mm" and not recording.settings.as_stored
        decode = from_millimetres if in_mm else decoded
        recording.add_images(
            name, lambda: (image.as_py() or b"" for image in column), steps, decode
        )
    elif isinstance(column, pa.StringArray | pa.LargeStringArray):
        recording.add_text(name, column.cast(pa.large_binary()).to_pylist(), steps)
    else:
        try:
            channels = _channels(feature.names, as_stored=recording.settings.as_stored)
            recording.add(name, stacked(column), steps, channels)
        except UndecodableError as error:
            recording.leave_out(name, str(error))


def stacked(column: pa.Array) -> NDArray[Any]:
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


def _channels(stated: object, *, as_stored: bool) -> list[str]:
    """Some writers give each name with its place."""
    places = stated if isinstance(stated, dict) and not as_stored else {}
    if places and all(isinstance(place, int) for place in places.values()):
        return sorted(places, key=places.__getitem__)
    return list(_names(stated))


def _names(stated: object) -> Iterator[str]:
    """Writers give a list, a list within a list, or lists by a heading such as `motors`."""
    if isinstance(stated, str):
        yield stated
    elif isinstance(stated, list | dict):
        for inner in stated.values() if isinstance(stated, dict) else stated:
            yield from _names(inner)
