"""Transforms as columns named for their frames: `base->tool.translation.x`."""

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.ingest.bags.buffers import edges_of, places_of
from regrasp.ingest.bags.columns.nested import (
    Columns,
    children,
    descend,
    item_table,
    lengths,
    spread,
    stamps_ns,
)
from regrasp.ingest.errors import UndecodableError

TRANSFORM_KINDS = {
    "TFMessage",
    "tfMessage",
    "TransformStamped",
    "FrameTransform",
    "FrameTransforms",
}
AXES = {"translation": "xyz", "rotation": "xyzw"}


def transform_columns(messages: pa.StructArray) -> tuple[Int64Array, Columns]:
    """The stamp of each message's first transform, and seven columns for each edge of the tree."""
    transforms, counts = messages, np.ones(len(messages), np.int64)
    if isinstance(lists := descend(messages, "transforms"), pa.LargeListArray):
        transforms, counts = lists.flatten(), lengths(lists)
    firsts = np.append(stamps_ns(transforms), 0)[edges_of(counts)[:-1]]
    stamps = np.where(counts > 0, firsts, 0)
    if not len(transforms):
        return stamps, {}
    key, edges = _edges(transforms)
    item_of = item_table(key, places_of(counts)[0], len(edges), len(messages))
    pose = children(transforms).get("transform", transforms)
    items = {
        f"{part}.{axis}": _numbers(descend(pose, part, axis), len(pose))
        for part, axes in AXES.items()
        for axis in axes
    }
    return stamps, spread(items, item_of, edges)


def _edges(transforms: pa.StructArray) -> tuple[Int64Array, list[str]]:
    """Which edge each transform is, and the edges' names."""
    fields = children(transforms)
    parent, parents = _frames(
        fields.get("parent_frame_id", descend(transforms, "header", "frame_id"))
    )
    child, childs = _frames(fields.get("child_frame_id"))
    pairs, pair = np.unique(parent * len(childs) + child, return_inverse=True)
    names = [f"{parents[pair // len(childs)]}->{childs[pair % len(childs)]}" for pair in pairs]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return np.array([numbers[name] for name in names])[pair], list(numbers)


def _frames(frames: pa.Array | None) -> tuple[Int64Array, list[str]]:
    if not isinstance(frames, pa.StringArray):
        raise UndecodableError("their transforms do not name both frames")
    coded = frames.dictionary_encode(null_encoding="encode")
    names = [(name or "").lstrip("/") for name in coded.dictionary.to_pylist()]
    return coded.indices.to_numpy().astype(np.int64), names


def _numbers(values: pa.Array | None, count: int) -> pa.Array:
    if values is None or not (
        pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
    ):
        return pa.nulls(count, pa.float64())
    return values.cast(pa.float64(), safe=False)
