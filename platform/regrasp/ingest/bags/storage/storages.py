"""The ways of storing a bag, and how a file shows which one it is."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from regrasp.ingest.bags.messages import Block, IndexSummary
from regrasp.ingest.bags.storage import mcap, ros1, sqlite
from regrasp.ingest.bags.storage.compression import first_bytes
from regrasp.ingest.limits import WorkBudget
from regrasp.ingest.magic import MAGIC_BYTES

SQLITE_SCHEMA_BYTES = 4_096


@dataclass(frozen=True)
class Storage:
    name: str
    extension: str
    signature: re.Pattern[bytes]
    scan: Callable[[Path, WorkBudget], Iterator[Block]]
    span: Callable[[Path], IndexSummary | None]


MCAP = Storage("mcap", "mcap", re.compile(rb"\x89MCAP"), mcap.scan, mcap.span)
ROS1 = Storage("ros1", "bag", re.compile(rb"#ROS(BAG|RECORD) V"), ros1.scan, ros1.span)
ROS2_SQLITE = Storage(
    "ros2_sqlite",
    "db3",
    re.compile(rb"(?s)SQLite format 3\0.*serialization_format"),
    sqlite.scan,
    sqlite.span,
)
STORAGES = (MCAP, ROS1, ROS2_SQLITE)
BY_EXTENSION = {storage.extension: storage for storage in STORAGES}
FILE_NAME = re.compile(r"(?is)(?P<stem>.*)\.(?P<extension>mcap|bag|db3)(\.active|\.zstd?)?")


def storage_of(path: Path) -> Storage | None:
    """By content. A file of no known content goes by its extension, to be refused with a reason."""
    if path.name.endswith(("-wal", "-shm")):
        return None
    start = first_bytes(path, MAGIC_BYTES)
    if start.startswith(sqlite.MAGIC):
        start = first_bytes(path, SQLITE_SCHEMA_BYTES)
    for storage in STORAGES:
        if storage.signature.match(start):
            return storage
    named = FILE_NAME.fullmatch(path.name)
    return BY_EXTENSION.get(named["extension"].lower()) if named else None
