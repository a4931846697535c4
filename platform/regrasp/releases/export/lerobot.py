"""A release as a LeRobot 3.0 dataset."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.align.examples import Clock, Examples, read_examples
from regrasp.core.errors import RegraspError
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.precision import Levels
from regrasp.core.progress import track
from regrasp.core.records import Example, Split
from regrasp.core.roles import Role, channel_role
from regrasp.releases.export.cameras import find_cameras
from regrasp.releases.export.extension import ExportFormat
from regrasp.releases.export.parquet import in_files, write_descriptions, write_table
from regrasp.storage.files import read_files, read_parquet
from regrasp.storage.release import Release
from regrasp.storage.rows import labels_by_episode

FILES_PER_CHUNK = 1000
FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH = f"data/{FILE}.parquet"
VIDEO_PATH = f"videos/{{video_key}}/{FILE}.mp4"
EPISODES_PATH = f"meta/episodes/{FILE}.parquet"
DESCRIPTIONS = "meta/regrasp"
LABELS_PER_STEP = ("phase", "failure", "recovery")
TASK_KINDS = ("task", "intent")
LEROBOT_TYPES = {"float": "float32", "double": "float64"}


def write_lerobot(release: Release, out: Path, clock: Clock) -> dict[str, str]:
    """Returns the pattern of each table's files."""
    described = write_descriptions(release, out / DESCRIPTIONS, clock)
    statistics = read_parquet(out / DESCRIPTIONS / described["statistics"])
    labels = read_parquet(out / DESCRIPTIONS / described["labels"])
    _Writer(release, out, clock, statistics, labels).write()
    tables = {name: f"{DESCRIPTIONS}/{file}" for name, file in described.items()}
    return tables | {"frames": "data/*/*.parquet"}


class _Writer:
    def __init__(
        self, release: Release, out: Path, clock: Clock, statistics: pa.Table, labels: pa.Table
    ) -> None:
        self._labels = labels_by_episode(labels)
        self._release, self._out, self._clock = release, out, clock
        rate_hz = release.profile.align.rate_hz or 1.0
        self._fps = int(rate_hz) if rate_hz.is_integer() else rate_hz
        self._statistics = {
            name: np.nan_to_num(statistics[name].to_numpy()) for name in statistics.column_names[1:]
        }
        # LeRobot divides by this, and a channel may vary only outside the training split.
        self._statistics["std"] = np.where(self._statistics["std"], self._statistics["std"], 1.0)
        self._vectors = _state_and_action(release)
        # Policies expect float32, which must not round away what a channel measures.
        readings = (example.signals.last for example in Examples.of(release, get_args(Split)))
        is_too_fine = Levels.of(len(release.manifest.channels), readings).is_too_fine
        self._types = {
            key: np.float64 if is_too_fine[places].any() else np.float32
            for key, places in self._vectors.items()
        }
        self._cameras = find_cameras(release)
        self._episodes: list[dict[str, Any]] = []
        self._tasks: dict[str, int] = {}
        self._frames = 0
        self._data_files = 0

    def write(self) -> None:
        schema = None
        for rows in in_files(self._episode_rows()):
            write_table(rows, self._out / DATA_PATH.format(**_place(self._data_files)))
            self._data_files += 1
            schema = rows.schema
        if schema is None:
            raise RegraspError(f"{self._release.pin} has no step of any episode to export.")
        episodes = pa.Table.from_pylist(self._episodes)
        write_table(episodes, self._out / EPISODES_PATH.format(**_place(0)))
        self._write_tasks()
        for name, content in {"info": self._info(schema), "stats": self._stats()}.items():
            (self._out / "meta" / f"{name}.json").write_text(json.dumps(content, indent=2), "utf-8")

    def _episode_rows(self) -> Iterator[pa.Table]:
        """Split by split, since LeRobot's splits are ranges of episodes."""
        release, clock = self._release, self._clock
        examples = (
            example
            for split in get_args(Split)
            for example in read_examples(release, [split], clock)
        )
        for example in track(examples, "Exporting", release.manifest.episodes):
            if len(example.signals.time_ns):
                labels = tuple(self._labels[example.episode.episode_id])
                yield self._add(replace(example, labels=labels))

    def _add(self, example: Example) -> pa.Table:
        index, steps = len(self._episodes), len(example.signals.time_ns)
        stated = (label.value for label in example.labels if label.kind in TASK_KINDS)
        task = next(stated, self._release.manifest.name)
        entry = {
            "episode_index": index,
            "episode_id": example.episode.episode_id,
            "split": example.episode.split,
            "tasks": [task],
            "length": steps,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + steps,
            **_under("data", _place(self._data_files)),
            **_under("meta/episodes", _place(0)),
        }
        for key, camera in self._cameras.items():
            path = self._out / VIDEO_PATH.format(video_key=key, **_place(index))
            camera.write_video(example, self._clock, self._fps, path)
            span = {"from_timestamp": 0.0, "to_timestamp": steps / self._fps}
            entry |= _under(f"videos/{key}", _place(index) | span)
        counters = {
            "timestamp": (np.arange(steps) / self._fps).astype(np.float32),
            "frame_index": np.arange(steps),
            "episode_index": np.full(steps, index),
            "index": self._frames + np.arange(steps),
            "task_index": np.full(steps, self._tasks.setdefault(task, len(self._tasks))),
        }
        self._episodes.append(entry)
        self._frames += steps
        return pa.table(self._signals(example) | _labels(example) | counters)

    def _signals(self, example: Example) -> dict[str, Any]:
        """Policies cannot learn from NaN, so the training mean stands in, and `missing` says so."""
        missing = np.isnan(example.signals.last)
        filled = np.where(missing, self._statistics["mean"], example.signals.last)
        vectors = {
            key: _vector(filled[:, places].astype(self._types[key]))
            for key, places in self._vectors.items()
        }
        return vectors | {"missing": _vector(missing), "time_ns": example.signals.time_ns}

    def _write_tasks(self) -> None:
        import pandas as pd  # LeRobot reads the tasks from a data frame's index.

        index = pd.Index(list(self._tasks), name="task", dtype=object)
        tasks = pd.DataFrame({"task_index": list(self._tasks.values())}, index=index)
        tasks.to_parquet(self._out / "meta/tasks.parquet")

    def _info(self, schema: pa.Schema) -> dict[str, Any]:
        channels = self._release.manifest.channels
        names = {
            key: [channels[place] for place in places] for key, places in self._vectors.items()
        }
        names["missing"] = list(channels)
        features = {column.name: _feature(column.type, names.get(column.name)) for column in schema}
        splits = [entry["split"] for entry in self._episodes]
        return {
            "codebase_version": "v3.0",
            "robot_type": self._release.manifest.name,
            "total_episodes": len(self._episodes),
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": FILES_PER_CHUNK,
            "fps": self._fps,
            "splits": {
                split: f"{splits.index(split)}:{splits.index(split) + splits.count(split)}"
                for split in dict.fromkeys(splits)
            },
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if self._cameras else None,
            "features": features
            | {key: camera.feature(self._fps) for key, camera in self._cameras.items()},
        }

    def _stats(self) -> dict[str, Any]:
        """Of the training split alone."""
        stats = {
            key: {name: values[places].tolist() for name, values in self._statistics.items()}
            for key, places in self._vectors.items()
        }
        for key, camera in self._cameras.items():
            figures = camera.colours.figures().items()
            stats[key] = {
                name: np.nan_to_num(values).reshape(-1, 1, 1).tolist() for name, values in figures
            }
        steps = sum(entry["length"] for entry in self._episodes if entry["split"] == "train")
        return {key: figures | {"count": [steps]} for key, figures in stats.items()}


def _state_and_action(release: Release) -> dict[str, list[int]]:
    """The places of the channels that sense, and of those that command."""
    commands: set[str] = set()
    for log_id, files in release.files.items():
        stated = release.profile_of(log_id).roles
        for row in read_files(release.folder.lake, "streams", files).to_pylist():
            stream, role = row["stream"], stated.get(row["stream"], Role(row["role"]))
            own = (
                channel
                for channel in row["channels"]
                if channel_role(role, channel) is Role.COMMAND
            )
            commands.update(f"{stream}:{channel}" for channel in own)
    vectors: dict[str, list[int]] = {}
    for place, channel in enumerate(release.manifest.channels):
        key = "action" if channel in commands else "observation.state"
        vectors.setdefault(key, []).append(place)
    return vectors


def _labels(example: Example) -> dict[str, Any]:
    """Each step's labels. An instant marks the first step at or after it."""
    time_ns = example.signals.time_ns
    marks = {kind: np.full(len(time_ns), "", object) for kind in LABELS_PER_STEP}
    for label in example.labels:
        if label.kind in marks and (label.kind, label.value) != ("failure", NO_FAILURE):
            first = min(int(time_ns.searchsorted(label.start_ns or 0)), len(time_ns) - 1)
            stop = int(time_ns.searchsorted(label.end_ns or 0)) + 1
            marks[label.kind][first:stop] = label.value
    is_last = time_ns == time_ns[-1]
    succeeded = any((label.kind, label.value) == ("outcome", "success") for label in example.labels)
    texts = {kind: pa.array(values, pa.string()) for kind, values in marks.items()}
    return texts | {"next.done": is_last, "next.success": is_last & succeeded}


def _vector(values: NDArray[Any]) -> pa.Array:
    """A list for each step. LeRobot stores a vector of one as a plain value."""
    flat, width = pa.array(values.ravel()), values.shape[1]
    return flat if width == 1 else pa.FixedSizeListArray.from_arrays(flat, width)


def _feature(kind: pa.DataType, names: list[str] | None) -> dict[str, Any]:
    dtype = str(kind.value_type if pa.types.is_fixed_size_list(kind) else kind)
    shape = [len(names) if names else 1]
    return {"dtype": LEROBOT_TYPES.get(dtype, dtype), "shape": shape, "names": names}


def _place(file: int) -> dict[str, int]:
    return {"chunk_index": file // FILES_PER_CHUNK, "file_index": file % FILES_PER_CHUNK}


def _under(prefix: str, values: Mapping[str, float]) -> dict[str, float]:
    return {f"{prefix}/{key}": value for key, value in values.items()}


FORMAT = ExportFormat("lerobot", write_lerobot)
