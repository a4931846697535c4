"""Logs that were LeRobot episodes: their own rows and features again, and not the grid."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import BoolArray, Float64Array, Int64Array
from regrasp.core.errors import name_some
from regrasp.core.records import LOG_TIME, Episode, group_by
from regrasp.core.units import counted
from regrasp.releases.export.lerobot.cameras import Camera
from regrasp.releases.export.lerobot.content import (
    Described,
    EpisodeSteps,
    as_column,
    described,
    missing_flag,
    newest_at,
)
from regrasp.releases.export.lerobot.folder import NUMBERING, TIMESTAMP
from regrasp.releases.export.lerobot.media import Media
from regrasp.releases.export.lerobot.source_features import (
    CAMERA_TYPES,
    CORE_FEATURES,
    as_array,
    camera_of,
    describe,
    describe_camera,
    is_stored,
    stated_features,
)
from regrasp.releases.export.lerobot.source_logs import SourceLog
from regrasp.storage.layouts import Feature
from regrasp.storage.rows import as_records
from regrasp.storage.samples import read_clocks, read_tables

TIMESTAMP_TOLERANCE_S = 5e-5
"""Half of that within which LeRobot wants a frame at a row's timestamp."""
SEE_FINDINGS = "`dataset.findings` says why."


class SourceContent:
    """In the order of the source's episodes."""

    is_of_source = True

    def __init__(self, media: Media, logs: Sequence[SourceLog], notes: list[str]) -> None:
        self._media, self._release, self._notes = media, media.release, notes
        self._stated = stated_features(logs)
        logs = self._with_core_features(logs)
        self._logs = {log.log_id: log for log in logs}
        episodes = as_records(self._release.part("episodes"), Episode)
        by_log = group_by(sorted(episodes, key=lambda own: own.start_ns), lambda own: own.log_id)
        self.episodes = [episode for log in logs for episode in by_log.get(log.log_id, ())]
        self.fps = min(logs, key=lambda log: log.is_inferred).layout.fps or 1.0
        self.robot_type = self._one_robot_type(logs)
        self.tasks = _number_tasks(logs)
        self.features: dict[str, Described] = {}
        self.cameras: dict[str, Camera] = {}
        self._choose_features(logs)
        self._flagged = [name for name in self.features if self._is_ever_missing(name)]
        self.features |= {missing_flag(name): described("bool") for name in self._flagged}
        if self._flagged:
            notes.append(
                f"Some values or frames of {name_some(self._flagged)} are not in the release. A "
                "value is then 0, and a frame the one before it or black. Those steps are "
                f"flagged in {name_some(map(missing_flag, self._flagged))}, and {SEE_FINDINGS}"
            )

    def steps(self) -> Iterator[EpisodeSteps]:
        retimed = 0
        for episode in self.episodes:
            log = self._logs[episode.log_id]
            rows = _rows_of(episode, log)
            if not len(rows):
                continue
            timestamp = self._own_timestamps(log, rows)
            retimed += timestamp is None and len(log.layout.timestamp) > 0 and not rows[0]
            tasks = [log.layout.tasks.get(number, "") for number in log.layout.task_index[rows]]
            origin = {
                "source_dataset": f"{log.profile}/{log.dataset}".rstrip("/"),
                "source_episode_index": log.number,
                "source_first_row": int(rows[0]),
            }
            columns = self._columns(episode, log, rows)
            yield EpisodeSteps(episode, log.layout.time_ns[rows], columns, tasks, timestamp, origin)
        if retimed:
            self._notes.append(
                f"In {counted(retimed, 'episode')} the source's `{TIMESTAMP}` is not `frame_index` "
                "/ `fps`, and LeRobot would load other frames by it, or none. It is counted anew, "
                "and `time_ns` has the recorded times."
            )

    def _with_core_features(self, logs: Sequence[SourceLog]) -> Sequence[SourceLog]:
        """A policy must not learn from stand-ins for a whole state or action."""
        for name in (name for name in CORE_FEATURES if name in self._stated):
            whole = [log for log in logs if is_stored(log, name, self._stated[name], self._media)]
            if 0 < len(whole) < len(logs):
                kept = {log.log_id for log in whole}
                numbers = name_some(str(log.number) for log in logs if log.log_id not in kept)
                self._notes.append(
                    f"The release has no `{name}` of the source's episodes {numbers}, which are "
                    f"left out. {SEE_FINDINGS}"
                )
                logs = whole
        return logs

    def _one_robot_type(self, logs: Sequence[SourceLog]) -> str | None:
        stated = Counter(log.layout.robot_type for log in logs if log.layout.robot_type)
        if len(stated) > 1:
            self._notes.append(f"There is no robot_type, as the sources have {name_some(stated)}.")
        return next(iter(stated)) if len(stated) == 1 else None

    def _choose_features(self, logs: Sequence[SourceLog]) -> None:
        left_out, remade = [], []
        for name, feature in self._stated.items():
            if name in NUMBERING:
                is_own_type = name == TIMESTAMP and feature.dtype == "float64"
                dtype = feature.dtype if is_own_type else NUMBERING[name]["dtype"]
                self.features[name] = describe(replace(feature, dtype=dtype, shape=[1]))
            elif feature.dtype in CAMERA_TYPES and (
                camera := camera_of(name, feature, self._media)
            ):
                self.cameras[name], self.features[name] = camera, describe_camera(feature, camera)
                found = self.features[name]["dtype"], self.features[name]["shape"]
                if feature.shape and found != (feature.dtype, feature.shape):
                    remade.append(name)
            elif self._is_in_every_log(logs, name, feature):
                self.features[name] = describe(_in_a_type_for_all(logs, name, feature))
            else:
                left_out.append(name)
        if left_out:
            self._notes.append(
                f"Left out, since the release lacks their values in some episodes or in all: "
                f"{', '.join(left_out)}. Unless the sources differ in them, {SEE_FINDINGS}"
            )
        if remade:
            self._notes.append(
                f"The frames of {name_some(remade)} do not fit the type or shape that the source "
                "states, and are described as they are."
            )

    def _is_in_every_log(self, logs: Sequence[SourceLog], name: str, feature: Feature) -> bool:
        if not all(is_stored(log, name, feature, self._media) for log in logs):
            return False
        frame = self._media.sample(name)
        return frame is None or as_array(frame, feature) is not None

    def _is_ever_missing(self, name: str) -> bool:
        if name in NUMBERING:
            return False
        logs = (self._logs[episode.log_id] for episode in self.episodes)
        pairs = zip(self.episodes, logs, strict=True)
        return any(self._missing(log, name, _rows_of(episode, log)).any() for episode, log in pairs)

    def _missing(self, log: SourceLog, name: str, rows: Int64Array) -> BoolArray:
        if name in self.cameras or name in self._media.by_log[log.log_id]:
            return ~np.isin(log.layout.time_ns[rows], self._media.times(log.log_id, name))
        return np.full(
            len(rows), bool({*self._stated[name].channels} - {*log.channels.get(name, ())})
        )

    def _columns(self, episode: Episode, log: SourceLog, rows: Int64Array) -> dict[str, pa.Array]:
        lake, files = self._release.folder.lake, self._release.files[log.log_id]
        streams = read_tables(lake, "samples", files)
        clocks = read_clocks(lake, files) if self._media.clock == "corrected" else {}
        columns = {}
        for name in self._stated.keys() & self.features.keys() - {*NUMBERING, *self.cameras}:
            feature = replace(self._stated[name], dtype=self.features[name]["dtype"])
            if name in log.layout.texts:
                columns[name] = pa.array(log.layout.texts[name], pa.string()).take(rows)
            elif name in self._media.by_log[log.log_id]:
                columns[name] = self._arrays(episode, name, feature, log.layout.time_ns[rows])
            else:
                columns[name] = self._numbers(log, rows, feature, streams[name], clocks.get(name))
        for name in self._flagged:
            columns[missing_flag(name)] = pa.array(self._missing(log, name, rows))
        return columns

    def _numbers(
        self,
        log: SourceLog,
        rows: Int64Array,
        feature: Feature,
        stream: pa.Table,
        corrected_ns: Int64Array | None,
    ) -> pa.Array:
        """A row that was null in the source is not in its stream, and is null again."""
        time_ns, stored_ns = log.layout.time_ns[rows], stream[LOG_TIME].to_numpy()
        is_whole = len(stream) == len(log.layout.time_ns)
        places = rows if is_whole else newest_at(stored_ns, time_ns)
        is_null = None if is_whole else stored_ns[places] != time_ns
        if corrected_ns is not None and not np.array_equal(corrected_ns, stored_ns):
            places = newest_at(corrected_ns, time_ns)
        values = np.zeros((len(rows), len(feature.channels)), feature.dtype)
        for place, channel in enumerate(feature.channels):
            if channel in stream.column_names and stream[channel].type != pa.string():
                values[:, place] = stream[channel].to_numpy()[places]
        if feature.refers_to_tasks:
            numbers = {number: self.tasks[task] for number, task in log.layout.tasks.items()}
            values = np.vectorize(lambda old: numbers.get(old, old), [values.dtype])(values)
        return as_column(values.reshape(-1, *feature.shape), is_null)

    def _arrays(
        self, episode: Episode, name: str, feature: Feature, time_ns: Int64Array
    ) -> pa.Array:
        blank = np.zeros(feature.shape, feature.dtype)
        arrays = (
            as_array(frame, feature) for frame in self._media.held(episode, name, time_ns, blank)
        )
        return as_column(np.stack([blank if array is None else array for array in arrays]))

    def _own_timestamps(self, log: SourceLog, rows: Int64Array) -> Float64Array | None:
        """None if the start was trimmed, or if they would not lead LeRobot to each row's frame."""
        if not len(log.layout.timestamp) or rows[0]:
            return None
        stated = log.layout.timestamp[rows]
        error_s = np.abs(stated - np.arange(len(rows)) / self.fps).max()
        has_videos = any(camera.is_video for camera in self.cameras.values())
        return stated if error_s <= TIMESTAMP_TOLERANCE_S or not has_videos else None


def _rows_of(episode: Episode, log: SourceLog) -> Int64Array:
    time_ns = log.layout.time_ns
    return np.flatnonzero((time_ns >= episode.start_ns) & (time_ns <= episode.end_ns))


def _number_tasks(logs: Sequence[SourceLog]) -> dict[str, int]:
    """In the sources' order. The numbers are the source's, unless the release lacks a task."""
    ordered: list[str] = []
    for of_dataset in group_by(logs, lambda log: (log.profile, log.dataset)).values():
        stated = {pair for log in of_dataset for pair in log.layout.tasks.items()}
        ordered += [task for _, task in sorted(stated)]
    return {task: number for number, task in enumerate(dict.fromkeys(ordered))}


def _in_a_type_for_all(logs: Sequence[SourceLog], name: str, feature: Feature) -> Feature:
    """Merged sources may hold one feature as float32 and as float64."""
    if not feature.channels:
        return feature
    stated = {log.layout.features[name].dtype for log in logs}
    return replace(feature, dtype=np.result_type(*stated).name)
