"""What the writer is given, whether the logs were LeRobot's or of another format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Episode
from regrasp.ingest.containers.exports import MISSING

if TYPE_CHECKING:
    from regrasp.releases.export.lerobot.cameras import Camera

STATE, ACTION = "observation.state", "action"
CAMERA_PREFIX = "observation.images."
CAMERA_SIDES = ["height", "width", "channels"]
UNKNOWN_TASK = "unknown"

Described = dict[str, Any]
"""A feature as `info.json` has it."""


@dataclass(frozen=True)
class EpisodeSteps:
    """One episode's steps, without its pictures and its labels."""

    episode: Episode
    time_ns: Int64Array
    columns: Mapping[str, pa.Array]
    tasks: Sequence[str]
    """That of each step. It is empty where the log states none."""
    timestamp: Float64Array | None = None
    """The source's own, if they can stay."""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """Further columns of the list of episodes, which say where in the source it lay."""


class Content(Protocol):
    """A release, ready to be written."""

    fps: float
    robot_type: str | None
    episodes: list[Episode]
    features: dict[str, Described]
    """In their order, with those of the cameras."""
    cameras: dict[str, "Camera"]
    tasks: dict[str, int]
    """The number of each task that is known beforehand."""
    is_of_source: bool
    """Whether it is a LeRobot source's own, whose tasks and statistics must stay as they are."""

    def steps(self) -> Iterator[EpisodeSteps]: ...


def described(dtype: str, shape: Sequence[int] = (1,), names: Any = None) -> Described:
    return {"dtype": dtype, "shape": list(shape), "names": names}


def missing_flag(feature: str) -> str:
    """LeRobot's tools want a picture's statistics of any feature with `image` in its name."""
    return f"{MISSING}.{feature.removeprefix(CAMERA_PREFIX)}".replace("image", "img")


def as_column(values: NDArray[Any], is_null: NDArray[np.bool_] | None = None) -> pa.Array:
    """Steps x any shape, as LeRobot stores it: a vector of one is a plain value."""
    column, shape = pa.array(np.ascontiguousarray(values).ravel()), values.shape[1:]
    if len(shape) > 1:
        for side in reversed(shape):
            offsets = np.arange(0, len(column) + 1, side, dtype=np.int32)
            column = pa.ListArray.from_arrays(offsets, column)
    elif shape and shape != (1,):
        column = pa.FixedSizeListArray.from_arrays(column, shape[0])
    if is_null is None or not is_null.any():
        return column
    return column.take(pa.array(np.arange(len(column)), mask=is_null))


def newest_at(sample_ns: Int64Array, step_ns: Int64Array) -> Int64Array:
    """The newest sample at each step, or before any the first."""
    newest = np.searchsorted(np.maximum.accumulate(sample_ns), step_ns, side="right") - 1
    return np.maximum(newest, 0)
