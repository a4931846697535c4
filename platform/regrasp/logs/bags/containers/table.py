"""The containers, and how a file shows which one it is."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from regrasp.logs.bags.containers import mcap, ros1, sqlite
from regrasp.logs.bags.containers.compression import first_bytes
from regrasp.logs.bags.limits import Allowance
from regrasp.logs.bags.messages import Block, Span

SIGNATURE_BYTES = 4_096


@dataclass(frozen=True)
class Container:
    name: str
    extension: str
    signature: re.Pattern[bytes]
    scan: Callable[[Path, Allowance], Iterator[Block]]
    span: Callable[[Path], Span | None]


MCAP = Container("mcap", "mcap", re.compile(rb"\x89MCAP"), mcap.scan, mcap.span)
ROS1 = Container("ros1", "bag", re.compile(rb"#ROS(BAG|RECORD) V"), ros1.scan, ros1.span)
ROS2_SQLITE = Container(
    "ros2_sqlite",
    "db3",
    re.compile(rb"(?s)SQLite format 3\0.*serialization_format"),
    sqlite.scan,
    sqlite.span,
)
CONTAINERS = (MCAP, ROS1, ROS2_SQLITE)
FILE_NAME = re.compile(r"(?is)(?P<stem>.*)\.(?P<extension>mcap|bag|db3)(\.active|\.zstd?)?")


def container_of(path: Path) -> Container | None:
    """By content. A file of no known content goes by its extension, to be refused with a reason."""
    if path.name.endswith(("-wal", "-shm")):
        return None
    start = first_bytes(path, SIGNATURE_BYTES)
    by_content = next((each for each in CONTAINERS if each.signature.match(start)), None)
    named = FILE_NAME.fullmatch(path.name)
    if by_content or not named:
        return by_content
    return next(each for each in CONTAINERS if each.extension == named["extension"].lower())
