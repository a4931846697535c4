"""The table `layouts`: how a log's container arranged it, and which tasks it stated."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import RegraspError
from regrasp.core.schemas import INTEGER, NUMBER, TEXT
from regrasp.storage.files import DataFile, read_parquet
from regrasp.storage.tables import Table

FORMAT_VERSION = 1
NO_TASK = -1

LAYOUTS = Table(
    "layouts",
    [
        ("format_version", INTEGER, "The version of this row's format."),
        ("time_ns", pa.list_(INTEGER), "The receive time of each of the source's rows."),
        ("task_index", pa.list_(INTEGER), "The number of each row's task, or -1."),
        ("tasks", TEXT, "As JSON, the sentence of each number, without names."),
        ("fps", NUMBER, "The rate that a LeRobot source states. The rest is of those alone too."),
        ("robot_type", TEXT, "The kind of robot that it states."),
        ("timestamp", pa.list_(NUMBER), "Each row's timestamp, as the source has it."),
        ("features", TEXT, "As JSON, its features in their order."),
        ("texts", TEXT, "As JSON, the rows of each feature that holds text, without names."),
    ],
    "A row for each LeRobot episode, and for each log of another container that states its task.",
)


@dataclass(frozen=True)
class Feature:
    """A feature of a LeRobot dataset."""

    dtype: str
    shape: list[int]
    names: Any = None
    """As the source wrote them: a list, a list in a list, a dictionary or nothing."""
    channels: list[str] = field(default_factory=list)
    """The columns of its stream, in the order of its values."""
    details: dict[str, Any] = field(default_factory=dict)
    """What else is stated of it, such as the range of its depth codes."""
    refers_to_tasks: bool = False
    """Whether its values are numbers of tasks, as GR00T's annotations are."""


@dataclass(frozen=True)
class Layout:
    """One log's row of the table. The values of its features are in `samples` and `media`."""

    time_ns: Int64Array
    task_index: Int64Array
    tasks: Mapping[int, str]
    fps: float | None = None
    robot_type: str | None = None
    timestamp: Float64Array = field(default_factory=lambda: np.empty(0))
    features: Mapping[str, Feature] = field(default_factory=dict)
    texts: Mapping[str, Sequence[str | None]] = field(default_factory=dict)

    def as_row(self) -> dict[str, Any]:
        features = {name: asdict(feature) for name, feature in self.features.items()}
        as_json = {"tasks": self.tasks, "features": features, "texts": self.texts}
        written = {name: json.dumps(value, ensure_ascii=False) for name, value in as_json.items()}
        return vars(self) | written | {"format_version": FORMAT_VERSION}


def read_layout(lake: Path, files: Sequence[DataFile]) -> Layout | None:
    """A log's layout, if one is among its files."""
    file = next((file for file in files if file.table == LAYOUTS.name), None)
    if file is None:
        return None
    [row] = read_parquet(file.path(lake)).to_pylist()
    if row["format_version"] > FORMAT_VERSION:
        raise RegraspError(f"{file.key}: stored by a newer regrasp. Upgrade to read it.")
    return Layout(
        np.array(row["time_ns"], np.int64),
        np.array(row["task_index"], np.int64),
        {int(number): task for number, task in json.loads(row["tasks"]).items()},
        row["fps"],
        row["robot_type"],
        np.array(row["timestamp"], np.float64),
        {name: Feature(**stated) for name, stated in json.loads(row["features"]).items()},
        json.loads(row["texts"]),
    )
