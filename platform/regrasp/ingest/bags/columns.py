"""Nested messages as the flat columns of a stream.

They are named like `wrench.force.x`, `data.0`, `position.elbow` and `base->tool.translation.x`.
"""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import contents, edges_of, places_of
from regrasp.ingest.errors import UndecodableError
from regrasp.ingest.limits import MOST_ARRAY_COLUMNS, MOST_BYTE_COLUMNS, check_table

NAME_LISTS = ("name", "names", "joint_names", "interface_names")
BY_NAME = re.compile(
    r"(position|effort|acceleration|command|displacement|torque|current|temperature|transform"
    r"|pose|twist|value|interface_value)s?|velocit(y|ies)|wrench(es)?"
)
BLOB_NAMES = {"data", "payload", "blob", "bytes", "buffer", "raw", "uuid"}
MEDIA_SIGNS = {"encoding", "format", "point_step", "point_stride"}
ITEM = "*"

TRANSFORM_KINDS = {
    *("TFMessage", "tfMessage", "TransformStamped", "FrameTransform", "FrameTransforms"),
}
AXES = {"translation": "xyz", "rotation": "xyzw"}

Columns = dict[str, pa.Array]

STAMP_PATHS = (("header", "stamp"), ("stamp",), ("timestamp",))
TIME_FIELDS = (("sec", "nanosec"), ("sec", "nsec"), ("secs", "nsecs"), ("seconds", "nanos"))
LAST_SECOND = np.iinfo(np.int64).max // NS_PER_S - 5


class Flattener:
    """Flattens the batches of one stream, and remembers which arrays proved too long."""

    def __init__(self, most_data_bytes: int, is_not_media: Callable[[str], bool]) -> None:
        """`most_data_bytes` is for a type whose field `data` holds readings, and is no blob.

        `is_not_media` says the same of any array of bytes, by its path.
        """
        self._is_not_media = is_not_media
        self.withheld: set[str] = set()
        """The blobs, but for identifiers, and media within messages."""
        self._most_data_bytes = most_data_bytes
        self.too_long: set[str] = set()
        self._blobs: set[str] = set()

    def __call__(self, messages: pa.StructArray) -> Columns:
        fields = children(messages)
        if "stamp" in children(fields.get("header")):
            fields = {**children(fields.pop("header")), **fields}
            fields.pop("seq", None)
        if "data_offset" in children(fields.get("layout")):
            del fields["layout"]  # The sizes of a MultiArray would pass for readings.
        for name in ("stamp", "timestamp"):
            if time_ns(fields.get(name)) is not None:
                del fields[name]
        return self._struct(fields, "", None)

    def without_long_arrays(self, table: pa.Table) -> pa.Table:
        """Without the columns that early batches made of arrays that later grew too long."""
        if not (paths := self.too_long | self._blobs):
            return table
        patterns = (re.escape(path).replace(re.escape(ITEM), "[^.]+") for path in paths)
        left_out = re.compile(rf"({'|'.join(patterns)})\.")
        return table.select([name for name in table.column_names if not left_out.match(name)])

    def _flatten(self, values: pa.Array, path: str, names: pa.Array | None) -> Columns:
        if isinstance(values, pa.StructArray):
            fields = children(values)
            if _is_media(fields) and not self._is_not_media(_dotted(path, "data.*")):
                self.withheld.add(_dotted(path, "data"))
                return {}
            if path.rpartition(".")[-1] == "header" and "stamp" in fields:
                fields = {name: fields[name] for name in fields if name not in ("seq", "stamp")}
            return self._struct(fields, path, names)
        if isinstance(values, pa.LargeListArray):
            return self._lists(values, path, names)
        if isinstance(values, pa.LargeBinaryArray):
            return self._bytes(values, path)
        if isinstance(values, pa.LargeStringArray):
            return self._bytes(_from_base64(values), path)
        return {} if isinstance(values, pa.NullArray) else {"": values}

    def _struct(self, fields: Columns, path: str, names: pa.Array | None) -> Columns:
        own = next((name for name in NAME_LISTS if _is_names(fields.get(name))), None)
        if own and (own == "joint_names" or any(map(BY_NAME.fullmatch, fields))):
            names = fields.pop(own)
        columns = {
            _dotted(name, inner): column
            for name, values in fields.items()
            for inner, column in self._flatten(values, _dotted(path, name), names).items()
        }
        check_table(0, len(columns))
        return columns

    def _bytes(self, values: pa.LargeBinaryArray, path: str) -> Columns:
        """A few bytes, such as one flag for each foot, are numbers. More are a blob."""
        data, edges = contents(values)
        most = 0 if path.rpartition(".")[-1] in BLOB_NAMES else MOST_BYTE_COLUMNS
        longest = np.diff(edges).max(initial=0)
        if longest > (self._most_data_bytes or most) and not self._is_not_media(f"{path}.*"):
            self._blobs.add(path)
            if not path.endswith("uuid"):
                self.withheld.add(path)
        if path in self._blobs:
            return {}
        numbers = pa.array(np.frombuffer(data, np.uint8))
        return self._lists(pa.LargeListArray.from_arrays(edges, numbers), path, None)

    def _lists(self, lists: pa.LargeListArray, path: str, names: pa.Array | None) -> Columns:
        counts = lengths(lists)
        longest = int(counts.max(initial=0))
        if longest > MOST_ARRAY_COLUMNS:
            self.too_long.add(path)
        if not longest or path in self.too_long:
            return {}
        by_name = names is not None and BY_NAME.fullmatch(path.rpartition(".")[-1])
        values = lists.flatten()
        inherited = None
        if names is not None and not by_name and isinstance(values, pa.StructArray):
            check_table(len(values), int(lengths(names).max()))
            inherited = names.take(places_of(counts)[0])
        items = self._flatten(values, _dotted(path, ITEM), inherited)
        if longest * len(items) > MOST_ARRAY_COLUMNS:
            self.too_long.add(path)
            return {}
        if by_name:
            return _spread(items, *_by_name(counts, names))
        check_table(len(counts), longest)
        places = np.arange(longest)[:, np.newaxis]
        item_of = np.where(places < counts, edges_of(counts)[:-1] + places, -1)
        return _spread(items, item_of, [str(place) for place in range(longest)])


def _by_name(counts: Int64Array, names: pa.LargeListArray) -> tuple[Int64Array, list[str]]:
    """Each item under the name at its place in its own message. Lacking one, under that place."""
    row, place = places_of(counts)
    name_counts = lengths(names)
    coded = names.flatten().dictionary_encode(null_encoding="encode")
    labels = [label or "" for label in coded.dictionary.to_pylist()]
    key = coded.indices.to_numpy()
    unnamed = np.zeros(len(row), bool)
    if not np.array_equal(counts, name_counts):
        unnamed = place >= name_counts[row]
        key = np.append(key, 0)[np.where(unnamed, -1, edges_of(name_counts)[row] + place)]
    if "" in labels:
        unnamed |= key == labels.index("")
    by_place = len(labels) + place
    labels += map(str, range(counts.max()))
    key = np.where(unnamed, by_place, key)
    item_of = _item_table(key, row, len(labels), len(counts))
    if np.count_nonzero(item_of >= 0) < len(key):
        repeated = item_of[key, row] != np.arange(len(key))
        item_of = _item_table(np.where(repeated, by_place, key), row, len(labels), len(counts))
    used = np.flatnonzero(item_of.max(axis=1) >= 0)
    return item_of[used], [labels[index] for index in used]


def _from_base64(texts: pa.LargeStringArray) -> pa.LargeBinaryArray:
    """What is no base64 after all is taken byte for byte."""
    try:
        return pa.array([b64decode(text or "") for text in texts.to_pylist()], pa.large_binary())
    except ValueError:
        return texts.fill_null("").cast(pa.large_binary())


def _is_names(values: pa.Array | None) -> bool:
    return isinstance(values, pa.LargeListArray) and values.type.value_type == pa.string()


def _is_media(fields: Columns) -> bool:
    """Whether these are the fields of an image, a cloud or a sound within another message."""
    blobs = pa.LargeBinaryArray | pa.LargeStringArray | pa.StringArray | pa.LargeListArray
    return isinstance(fields.get("data"), blobs) and not MEDIA_SIGNS.isdisjoint(fields)


def transform_columns(messages: pa.StructArray) -> tuple[Int64Array, Columns]:
    """The stamp of each message's first transform, and seven columns for each edge of the tree."""
    transforms, counts = messages, np.ones(len(messages), np.int64)
    if isinstance(lists := _descend(messages, "transforms"), pa.LargeListArray):
        transforms, counts = lists.flatten(), lengths(lists)
    firsts = np.append(stamps_ns(transforms), 0)[edges_of(counts)[:-1]]
    stamps = np.where(counts > 0, firsts, 0)
    if not len(transforms):
        return stamps, {}
    key, edges = _edges(transforms)
    item_of = _item_table(key, places_of(counts)[0], len(edges), len(messages))
    pose = children(transforms).get("transform", transforms)
    paths = [(part, axis) for part, axes in AXES.items() for axis in axes]
    items = {".".join(path): _numbers(_descend(pose, *path), len(pose)) for path in paths}
    return stamps, _spread(items, item_of, edges)


def _edges(transforms: pa.StructArray) -> tuple[Int64Array, list[str]]:
    """Which edge each transform is, and the edges' names."""
    fields = children(transforms)
    parent_ids = fields.get("parent_frame_id", _descend(transforms, "header", "frame_id"))
    parent, parents = _frames(parent_ids)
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
    if isinstance(values, pa.FloatingPointArray | pa.IntegerArray):
        return values.cast(pa.float64(), safe=False)
    return pa.nulls(count, pa.float64())


def merge(tables: Sequence[pa.Table], most_cells: int) -> pa.Table:
    """All rows and all columns. Where types differ, a column takes one that holds them all."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    types: dict[str, set[pa.DataType]] = defaultdict(set)
    for schema in {table.schema: None for table in tables}:
        for column in schema:
            types[column.name].add(column.type)
    check_table(sum(map(len, tables)), len(types), most_cells)
    common = {name: _common(kinds) for name, kinds in types.items() if len(kinds) > 1}

    def cast(table: pa.Table) -> pa.Table:
        fields = [(field.name, common.get(field.name, field.type)) for field in table.schema]
        return table.cast(pa.schema(fields), safe=False)

    return pa.concat_tables(map(cast, tables) if common else tables, promote_options="default")


def _common(types: set[pa.DataType]) -> pa.DataType:
    if pa.string() in types:
        return pa.string()
    if all(map(pa.types.is_unsigned_integer, types)):
        return pa.uint64()
    whole = not any(map(pa.types.is_floating, types)) and pa.uint64() not in types
    return pa.int64() if whole else pa.float64()


def children(values: pa.Array | None) -> Columns:
    """The fields of structs. Anything else has none."""
    if not isinstance(values, pa.StructArray):
        return {}
    return dict(zip(values.type.names, values.flatten(), strict=True))


def _descend(values: pa.Array, *path: str) -> pa.Array | None:
    for name in path:
        values = children(values).get(name)
    return values


def lengths(lists: pa.LargeListArray) -> Int64Array:
    return np.asarray(np.diff(lists.offsets.to_numpy()))


def time_ns(times: pa.Array | None) -> Int64Array | None:
    """Structs of seconds and nanoseconds as whole nanoseconds, with 0 for none. Else None."""
    parts = children(times)
    are_whole = all(pa.types.is_integer(part.type) for part in parts.values())
    for names in TIME_FIELDS:
        if are_whole and set(names) == set(parts):
            return joined_ns(*(_whole(parts[name]) for name in names))
    return None


def joined_ns(seconds: Int64Array, nanoseconds: Int64Array) -> Int64Array:
    """Their sum, or 0 where that would overflow."""
    return np.where(np.abs(seconds) < LAST_SECOND, seconds * NS_PER_S + nanoseconds, 0)


def stamps_ns(messages: pa.Array) -> Int64Array:
    """The sensor's stamp of each message, or 0."""
    for path in STAMP_PATHS:
        if (stamps := time_ns(_descend(messages, *path))) is not None:
            return stamps
    return np.zeros(len(messages), np.int64)


def _spread(items: Columns, item_of: Int64Array, keys: Sequence[str]) -> Columns:
    """A column `KEY.field` for each key and each field of the items.

    `item_of` is keys x rows: which item has that key in that row, or -1.
    """
    rows = item_of.shape[1]
    check_table(rows, len(keys) * len(items))
    missing = item_of.ravel() < 0
    indices = pa.array(item_of.ravel(), mask=missing if missing.any() else None)
    taken = {name: values.take(indices) for name, values in items.items()}
    return {
        _dotted(key, name): values.slice(place * rows, rows)
        for place, key in enumerate(keys)
        for name, values in taken.items()
    }


def _item_table(key: Int64Array, row: Int64Array, keys: int, rows: int) -> Int64Array:
    """The `item_of` of `_spread`, from each item's key and row. In a tie the last counts."""
    check_table(rows, keys)
    item_of = np.full((keys, rows), -1)
    item_of[key, row] = np.arange(len(key))
    return item_of


def _dotted(outer: str, inner: str) -> str:
    return f"{outer}.{inner}" if outer and inner else outer or inner


def _whole(values: pa.Array) -> Int64Array:
    numbers: Int64Array = (values.fill_null(0) if values.null_count else values).to_numpy()
    return numbers.astype(np.int64)
