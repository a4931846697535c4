"""Any message as flat columns: `wrench.force.x`, `data.0`, `position.elbow`."""

import re
from base64 import b64decode
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.ingest.bags.buffers import contents, edges_of, places_of
from regrasp.ingest.bags.columns.nested import (
    Columns,
    children,
    dotted,
    item_table,
    lengths,
    spread,
    time_ns,
)
from regrasp.ingest.limits import MOST_ARRAY_COLUMNS, MOST_BYTE_COLUMNS, check_table

NAME_LISTS = ("name", "names", "joint_names", "interface_names")
BY_NAME = re.compile(
    r"(position|effort|acceleration|command|displacement|torque|current|temperature|transform"
    r"|pose|twist|value|interface_value)s?|velocit(y|ies)|wrench(es)?"
)
BLOB_NAMES = {"data", "payload", "blob", "bytes", "buffer", "raw", "uuid"}
MEDIA_SIGNS = {"encoding", "format", "point_step", "point_stride"}
ITEM = "*"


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
            if _is_media(fields) and not self._is_not_media(dotted(path, "data.*")):
                self.withheld.add(dotted(path, "data"))
                return {}
            if path.rpartition(".")[-1] == "header" and "stamp" in fields:
                fields = {
                    name: part for name, part in fields.items() if name not in ("seq", "stamp")
                }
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
            dotted(name, inner): column
            for name, values in fields.items()
            for inner, column in self._flatten(values, dotted(path, name), names).items()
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
        items = self._flatten(values, dotted(path, ITEM), inherited)
        if longest * len(items) > MOST_ARRAY_COLUMNS:
            self.too_long.add(path)
            return {}
        if by_name:
            return spread(items, *_by_name(counts, names))
        check_table(len(counts), longest)
        places = np.arange(longest)[:, np.newaxis]
        item_of = np.where(places < counts, edges_of(counts)[:-1] + places, -1)
        return spread(items, item_of, [str(place) for place in range(longest)])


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
    item_of = item_table(key, row, len(labels), len(counts))
    if np.count_nonzero(item_of >= 0) < len(key):
        repeated = item_of[key, row] != np.arange(len(key))
        item_of = item_table(np.where(repeated, by_place, key), row, len(labels), len(counts))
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
