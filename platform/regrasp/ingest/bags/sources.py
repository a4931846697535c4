"""Sensors that take turns on one topic, and the streams that they are told apart into."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Int64Array
from regrasp.core.records import LOG_TIME, STAMP
from regrasp.core.roles import MOST_CHANNELS
from regrasp.core.spelling import distinct_names
from regrasp.ingest.bags.item_names import DEVICES, label_of
from regrasp.ingest.bags.topic_reader import SERIAL
from regrasp.ingest.tables.turns import APART, Turns
from regrasp.privacy.personal import says_person, says_private

MARK = "@"
"""Between a topic and one of its sources, as in `/imu@left_foot`."""
FRAME_COLUMNS = ("frame_id", "child_frame_id")
ID_COLUMN = re.compile(rf"({DEVICES})_?(id|name)|name|id", re.IGNORECASE)
POSSIBLE_ID_COLUMN = re.compile(
    rf"(\w+_)?(id|name|index|idx)|\w+(?-i:Id|ID)|key|tag|label|source|instance|{DEVICES}"
    r"|[a-z_.]+\.frame_id",
    re.IGNORECASE,
)
"""Such a field may as well count messages, so it tells sources apart only if the values leap."""
MOST_ID_COLUMNS = 8
MOST_SOURCES = 64
MOST_BARE_IDS = 8
"""A field that is called just `id` may count messages, and wrap around."""
FEWEST_TURNS = 2
LONGEST_TURN_OF_A_FRAME, LONGEST_TURN_OF_AN_ID = 25, 2
"""In messages. What lasts longer is a change of tool or of state."""
MAIN_SHARE = 0.99
"""A source with this share of the messages keeps the topic's name, and the others are strays."""


@dataclass(frozen=True)
class Sources:
    columns: list[str]
    """Those that tell them apart."""
    rows: dict[str, Int64Array]
    """By each source's label."""


def sources_of(table: pa.Table, is_media: bool) -> Sources | None:
    """The sources that take turns in the same channels of a table in order of time, if any do."""
    frames = [name for name in FRAME_COLUMNS if name in table.column_names]
    named = (
        name
        for pattern in (ID_COLUMN, POSSIBLE_ID_COLUMN)
        for name in filter(pattern.fullmatch, table.column_names)
        if pattern is ID_COLUMN or not (says_person(name) or says_private(name))
    )
    ids = islice((name for name in dict.fromkeys(named) if _varies(table[name])), MOST_ID_COLUMNS)
    for candidates in (frames, *([name] for name in ids)):
        columns = [name for name in candidates if _varies(table[name])]
        if columns and (sources := _by_values(table, columns, is_media)):
            return sources
    return None


def stream_names(topic: str, counts: Mapping[str, int]) -> dict[str, str]:
    """The name of each source's stream, given how many messages each has."""
    total = sum(counts.values())
    names = [
        topic if count >= MAIN_SHARE * total else f"{topic}{MARK}{_as_word(label)}"
        for label, count in counts.items()
    ]
    return dict(zip(counts, distinct_names(names), strict=True))


def possible_streams(topic: str, kind: str, fields: Mapping[str, Any]) -> Iterator[str]:
    """The names that one message's stream would have, were its topic told apart in a log."""
    frames = [str(fields[name]).lstrip("/") for name in FRAME_COLUMNS if name in fields]
    ids = (
        label_of(value)
        for name, value in fields.items()
        if isinstance(value, str | int)
        and (ID_COLUMN.fullmatch(name) or POSSIBLE_ID_COLUMN.fullmatch(name))
    )
    for label in chain(["-".join(frames)] if frames else [], frames, ids, [kind]):
        yield f"{topic}{MARK}{_as_word(label)}"


def _varies(column: pa.ChunkedArray) -> bool:
    """Nearly every topic has one frame throughout, which a comparison of buffers shows fastest."""
    if not (column.type == pa.string() or pa.types.is_integer(column.type)):
        return False
    return not column[1:].equals(column[:-1])


def _by_values(table: pa.Table, columns: list[str], is_media: bool) -> Sources | None:
    is_frame = columns[0].rpartition(".")[2] in FRAME_COLUMNS
    source, labels = np.zeros(len(table), np.int64), [""]
    for name in columns:
        coded = table[name].combine_chunks().dictionary_encode(null_encoding="encode")
        if len(values := coded.dictionary.to_pylist()) > MOST_SOURCES:
            return None
        own = [(value or "").lstrip("/") if is_frame else label_of(value) for value in values]
        if not is_frame and any(
            value and not label for value, label in zip(values, own, strict=True)
        ):
            return None
        source = source * len(own) + coded.indices.to_numpy()
        labels = [f"{outer}-{inner}" if outer else inner for outer in labels for inner in own]
    distinct, code_of = np.unique(labels, return_inverse=True)
    source = code_of[source]
    is_known = np.asarray(table[columns[0]].is_valid().to_numpy())
    if not is_known.any():
        return None
    longest = LONGEST_TURN_OF_A_FRAME if is_frame else LONGEST_TURN_OF_AN_ID
    if not _take_turns(source[is_known], longest):
        return None
    source[~is_known] = np.bincount(source[is_known]).argmax()
    is_sure = _is_sure(columns[0], distinct.tolist(), is_media)
    if not (is_sure or (not is_media and _values_leap(table, columns, source))):
        return None
    rows = {str(distinct[code]): np.flatnonzero(source == code) for code in np.unique(source)}
    return Sources(columns, rows) if is_media or _share_a_channel(table, columns, source) else None


def _is_sure(column: str, labels: list[str], is_media: bool) -> bool:
    """Whether the name settles it. A blank frame is often the same one, from another publisher."""
    if column in FRAME_COLUMNS:
        return is_media or "" not in labels
    if column.lower() == "id":
        return len(labels) <= MOST_BARE_IDS
    return ID_COLUMN.fullmatch(column) is not None


def _values_leap(table: pa.Table, columns: list[str], source: Int64Array) -> bool:
    """Whether a row is much nearer to the last one of its own source than to the row before it."""
    fields = table.drop_columns([LOG_TIME, STAMP, SERIAL, *columns]).columns
    floats = [cells for cells in fields if pa.types.is_floating(cells.type)]
    numbers = floats or [cells for cells in fields if pa.types.is_integer(cells.type)]
    values = [cells.combine_chunks() for cells in numbers[:MOST_CHANNELS]]
    return Turns.of(source, table[LOG_TIME].to_numpy(), values).ratio > APART


def _take_turns(source: Int64Array, longest_turn: int) -> bool:
    """Whether two sources come back again and again, and one of them never for long."""
    turns = np.bincount(source[np.diff(source, prepend=-1) != 0], minlength=source.max() + 1)
    returns = turns >= FEWEST_TURNS
    is_brief = np.bincount(source) <= longest_turn * turns
    return bool(returns.sum() > 1 and (returns & is_brief).any())


def _share_a_channel(table: pa.Table, columns: list[str], source: Int64Array) -> bool:
    """An arm and its gripper each fill their own columns, and are apart already."""
    for name in set(table.column_names) - {LOG_TIME, STAMP, SERIAL, *columns}:
        if table[name].type != pa.string():
            own = source[table[name].is_valid().to_numpy()]
            if (own[1:] != own[:-1]).any():
                return True
    return False


def _as_word(label: str) -> str:
    return re.sub(r"[^\w-]+", "_", label).strip("_") or "unnamed"
