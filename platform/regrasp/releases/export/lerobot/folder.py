"""Write one LeRobot 3.0 dataset, episode by episode."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from regrasp.releases.export.lerobot.content import (
    ACTION,
    STATE,
    Content,
    Described,
    EpisodeSteps,
    described,
)
from regrasp.releases.export.lerobot.statistics import (
    FeatureStatistics,
    Figures,
    PixelSample,
    numbers_of,
)
from regrasp.releases.export.parquet import BYTES_PER_FILE, write_table

FILES_PER_CHUNK = 1000
FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
DATA_PATH = f"data/{FILE}.parquet"
VIDEO_PATH = f"videos/{{video_key}}/{FILE}.mp4"
EPISODES_PATH = f"meta/episodes/{FILE}.parquet"
ARRAY_TYPE = "datasets.features.features.Array{sides}DExtensionType"
TIMESTAMP = "timestamp"
COUNTERS = ("frame_index", "episode_index", "index", "task_index")
NUMBERING = {TIMESTAMP: described("float32")} | {name: described("int64") for name in COUNTERS}


class DatasetFolder:
    """Its own statistics are those of its episodes in the split `usual`."""

    def __init__(
        self, path: Path, content: Content, features: Mapping[str, Described], usual: str
    ) -> None:
        self.path, self._content, self._features, self._usual = path, content, features, usual
        self.listing: list[dict[str, Any]] = []
        self._statistics = self._no_statistics()
        self._waiting: list[pa.Table] = []
        self._frames = self._data_files = self._waiting_bytes = 0

    def add(
        self, steps: EpisodeSteps, columns: Mapping[str, pa.Array], tasks: Sequence[str]
    ) -> None:
        """`columns` has every feature but the cameras and the numbering."""
        index, length = len(self.listing), len(steps.time_ns)
        columns = {**columns, **self._numbering(steps, tasks)}
        entry = {
            "episode_index": index,
            "episode_id": steps.episode.episode_id,
            "split": steps.episode.split,
            **steps.origin,
            "tasks": list(dict.fromkeys(tasks)),
            "length": length,
            "dataset_from_index": self._frames,
            "dataset_to_index": self._frames + length,
            **_under("data", _place(self._data_files)),
            **_under("meta/episodes", _place(0)),
        }
        values = {}
        for key, camera in self._content.cameras.items():
            sample = PixelSample(length, is_depth=camera.depth_unit is not None)
            pictures = sample.passing(camera.pictures(steps.episode, steps.time_ns))
            if camera.is_video:
                path = self.path / VIDEO_PATH.format(video_key=key, **_place(index))
                camera.write_video(pictures, self._content.fps, path)
                span = {"from_timestamp": 0.0, "to_timestamp": length / self._content.fps}
                entry |= _under(f"videos/{key}", _place(index) | span)
            else:
                columns[key] = camera.as_images(pictures)
            values[key] = sample.values
        for key in self._statistics.keys() - values.keys():
            values[key] = numbers_of(columns[key], self._features[key]["shape"][-1])
        self.listing.append(entry | self._measured(steps, values))
        self._frames += length
        self._add_rows(pa.table({key: columns[key] for key in self._features if key in columns}))

    def finish(self) -> None:
        self._write_rows()
        write_table(
            pa.Table.from_pylist(self.listing), self.path / EPISODES_PATH.format(**_place(0))
        )
        self._write_tasks()
        stats = {key: statistics.figures() for key, statistics in self._statistics.items()}
        for key in () if self._content.is_of_source else stats.keys() & {STATE, ACTION}:
            # LeRobot divides by this, and a channel of the grid may vary only in other splits.
            stats[key]["std"] = [deviation or 1.0 for deviation in stats[key]["std"]]
        for name, content in {"info": self._info(), "stats": stats}.items():
            (self.path / "meta" / f"{name}.json").write_text(json.dumps(content, indent=2), "utf-8")

    def _numbering(self, steps: EpisodeSteps, tasks: Sequence[str]) -> dict[str, pa.Array]:
        frame_index, numbers = np.arange(len(steps.time_ns)), self._content.tasks
        timestamp = frame_index / self._content.fps if steps.timestamp is None else steps.timestamp
        numbering = {
            TIMESTAMP: timestamp.astype(self._features[TIMESTAMP]["dtype"]),
            "frame_index": frame_index,
            "episode_index": np.full(len(frame_index), len(self.listing)),
            "index": self._frames + frame_index,
            "task_index": [numbers.setdefault(task, len(numbers)) for task in tasks],
        }
        return {name: pa.array(values) for name, values in numbering.items()}

    def _no_statistics(self) -> dict[str, FeatureStatistics]:
        statistics = {}
        for key, feature in self._features.items():
            if camera := self._content.cameras.get(key):
                statistics[key] = FeatureStatistics(camera.channels, is_camera=True)
            elif feature["dtype"] != "string":
                statistics[key] = FeatureStatistics(feature["shape"][-1], is_camera=False)
        return statistics

    def _measured(self, steps: EpisodeSteps, values: Mapping[str, NDArray[Any]]) -> Figures:
        """The episode's statistics, as columns of the list of episodes."""
        figures: Figures = {}
        for key, own in self._no_statistics().items():
            own.add(values[key], len(steps.time_ns))
            figures |= _under(f"stats/{key}", own.figures())
            if steps.episode.split == self._usual:
                self._statistics[key].add(values[key], len(steps.time_ns))
        return figures

    def _add_rows(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        self._waiting_bytes += rows.nbytes
        if self._waiting_bytes >= BYTES_PER_FILE:
            self._write_rows()

    def _write_rows(self) -> None:
        """A row group for each episode, as LeRobot's streaming reader expects."""
        if not self._waiting:
            return
        path = self.path / DATA_PATH.format(**_place(self._data_files))
        path.parent.mkdir(parents=True, exist_ok=True)
        schema = _for_hugging_face(self._waiting[0].schema, self._features)
        with pq.ParquetWriter(path, schema, compression="zstd") as file:
            for rows in self._waiting:
                file.write_table(rows)
        self._data_files += 1
        self._waiting, self._waiting_bytes = [], 0

    def _write_tasks(self) -> None:
        import pandas as pd  # LeRobot reads the tasks from a data frame's index.

        numbers = self._content.tasks
        index = pd.Index(list(numbers), name="task", dtype=object)
        tasks = pd.DataFrame({"task_index": list(numbers.values())}, index=index)
        tasks.to_parquet(self.path / "meta/tasks.parquet")

    def _info(self) -> dict[str, Any]:
        has_videos = any(camera.is_video for camera in self._content.cameras.values())
        return {
            "codebase_version": "v3.0",
            "robot_type": self._content.robot_type,
            "total_episodes": len(self.listing),
            "total_frames": self._frames,
            "total_tasks": len(self._content.tasks),
            "chunks_size": FILES_PER_CHUNK,
            "fps": self._content.fps,
            "splits": _as_ranges([entry["split"] for entry in self.listing]),
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if has_videos else None,
            "features": self._features,
        }


def _for_hugging_face(schema: pa.Schema, features: Mapping[str, Described]) -> pa.Schema:
    """With the marks by which the library `datasets` knows images, and arrays of several sides.

    LeRobot's tools cannot copy such an array without them.
    """
    fields, images = [], {}
    for column in schema:
        dtype, shape = features[column.name]["dtype"], features[column.name]["shape"]
        marks = {}
        if dtype == "image":
            images[column.name] = {"_type": "Image"}
        elif len(shape) > 1:
            marks["ARROW:extension:name"] = ARRAY_TYPE.format(sides=len(shape))
            marks["ARROW:extension:metadata"] = json.dumps([shape, dtype])
        fields.append(column.with_metadata(marks))
    return pa.schema(fields, {"huggingface": json.dumps({"info": {"features": images}})})


def _as_ranges(splits: list[str]) -> dict[str, str]:
    """Empty if the splits take turns, since a range cannot say that."""
    spans = {name: (splits.index(name), splits.count(name)) for name in dict.fromkeys(splits)}
    if any({*splits[first : first + count]} != {name} for name, (first, count) in spans.items()):
        return {}
    return {name: f"{first}:{first + count}" for name, (first, count) in spans.items()}


def _place(file: int) -> dict[str, int]:
    return {"chunk_index": file // FILES_PER_CHUNK, "file_index": file % FILES_PER_CHUNK}


def _under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{key}": value for key, value in values.items()}
