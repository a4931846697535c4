"""A LeRobot episode's features: as `info.json` states them, unless the rows show otherwise."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.ingest.containers.formats import channel_names
from regrasp.ingest.containers.lerobot import NUMBERING, ReadEpisode, stacked
from regrasp.ingest.containers.lerobot_meta import INFO, read_tasks
from regrasp.ingest.containers.recording import Media, StepValues
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import read_metadata
from regrasp.storage.layouts import Feature

NUMBER_TYPES = {
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
OTHER_TYPES = {"string", "image", "video", "language"}
UNKNOWN_TYPE = "unknown"
DEPTH_UNITS = ("m", "mm")
ANNOTATIONS = "annotation.human."
"""GR00T's columns of this name hold numbers of the list of tasks."""


def stated_in(folder: Path) -> tuple[str | None, dict[str, Feature]]:
    """A dataset's `robot_type` and features. Of their details no free text is kept."""
    info = json.loads(read_metadata(folder / INFO))
    robot_type = info.get("robot_type")
    features = {name: _stated(feature) for name, feature in info.get("features", {}).items()}
    return robot_type if isinstance(robot_type, str) else None, features


def features_of(episode: ReadEpisode, stated: Mapping[str, Feature]) -> dict[str, Feature]:
    """Those that are listed, and then the columns that are not."""
    unlisted = Feature(UNKNOWN_TYPE, [])
    names = dict.fromkeys([*stated, *episode.columns])
    return {name: _as_found(episode, name, stated.get(name, unlisted)) for name in names}


def texts_of(episode: ReadEpisode) -> dict[str, pa.Array]:
    """The columns that hold one text in each row."""
    texts = {}
    for name, column in episode.columns.items():
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if name not in NUMBERING and kind in (pa.string(), pa.large_string()):
            texts[name] = column.cast(pa.string())
    return texts


def _stated(feature: dict[str, Any]) -> Feature:
    dtype, shape = str(feature.get("dtype")), feature.get("shape")
    is_shape = isinstance(shape, list) and all(isinstance(side, int) for side in shape)
    parts = (feature.get("video_info"), feature.get("info"))
    info = {key: part[key] for part in parts if isinstance(part, dict) for key in part}
    details = _figures(feature) | ({"info": _figures(info)} if info else {})
    return Feature(
        dtype if dtype in NUMBER_TYPES | OTHER_TYPES else UNKNOWN_TYPE,
        list(shape or []) if is_shape else [],
        feature.get("names"),
        details=details,
    )


def _figures(stated: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in stated.items()
        if key not in ("shape", "names", "dtype")
        if isinstance(value, int | float) or (key == "depth_unit" and value in DEPTH_UNITS)
    }


def _as_found(episode: ReadEpisode, name: str, stated: Feature) -> Feature:
    stream, column = episode.log.streams.get(name), episode.columns.get(name)
    if column is None or name in NUMBERING:
        return stated
    if isinstance(stream, StepValues) and stream.is_text:
        return replace(stated, dtype="string", shape=[1])
    with suppress(UndecodableError):
        values = stacked(column.drop_null())
        found = list(values.shape[1:]) or [1]
        shape = stated.shape if stated.shape and prod(stated.shape) == prod(found) else found
        feature = replace(stated, dtype=_type_for(values, stated.dtype), shape=shape)
        if not isinstance(stream, StepValues):
            return feature
        is_annotation = name.startswith(ANNOTATIONS) and values.dtype.kind == "i"
        tasks = read_tasks(episode.dataset.folder) if is_annotation else {}
        is_task = is_annotation and all(number in tasks for number in np.unique(values).tolist())
        channels = channel_names(name, stream, episode.log)
        return replace(feature, channels=channels, refers_to_tasks=is_task)
    return replace(stated, dtype="image") if isinstance(stream, Media) else stated


def _type_for(values: NDArray[Any], stated: str) -> str:
    """The stated type is the one that LeRobot loads, so it counts unless the values do not fit."""
    if stated not in NUMBER_TYPES:
        return values.dtype.name
    with np.errstate(all="ignore"):
        fits = stated.startswith("float") or np.array_equal(values.astype(stated), values)
    return stated if fits else values.dtype.name
