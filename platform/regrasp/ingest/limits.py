"""Limits that keep time and memory in proportion to a file's size, whatever it declares."""

from codecs import BOM_UTF8
from pathlib import Path

from regrasp.ingest.errors import DamageError, UndecodableError

MIB = 1 << 20

LARGEST_RECORD = 512 * MIB
LARGEST_METADATA = 64 * MIB
"""The size of a JSON file that describes a container."""
DEEPEST_NESTING = 32
MOST_FIELDS = 10_000
"""The fields of one message type, counting those of nested types."""
MOST_TOPICS = 10_000
MOST_COLUMNS = 16_384
MOST_ARRAY_COLUMNS = 4_096
MOST_BYTE_COLUMNS = 32
MOST_BATCH_CELLS = 1 << 26
MOST_CELLS_PER_BYTE = 64
MOST_PIXELS = 1 << 26
MOST_VALUES = 1 << 28
"""The values of one recording in a container, without its media."""

FREE_EXPANSION = 256 * MIB
MOST_EXPANSION = 1_000
FREE_RECORDS = 1_000_000
FREE_STEPS = 100_000


class WorkBudget:
    """The work that a pass over a file may take: a free amount, and more for each byte on disk."""

    def __init__(self, bytes_on_disk: int) -> None:
        self.bytes = FREE_EXPANSION + MOST_EXPANSION * bytes_on_disk
        self.records = FREE_RECORDS + bytes_on_disk
        self._steps = FREE_STEPS + bytes_on_disk

    def spend_bytes(self, count: int) -> None:
        """Account for bytes that come out of a decompressor."""
        self.bytes -= count
        if self.bytes < 0:
            raise DamageError(
                f"expands past the limit of {FREE_EXPANSION // MIB} MiB plus {MOST_EXPANSION:,} "
                "times its size. If it is a real recording, store it without compression."
            )

    def spend_records(self, count: int) -> None:
        """Account for the records that frame the messages."""
        self.records -= count
        if self.records < 0:
            raise _too_many("records", FREE_RECORDS)

    def spend_steps(self, count: int) -> None:
        """Account for fields of array items that can only be found one after another."""
        self._steps -= count
        if self._steps < 0:
            raise _too_many("array items of varying size", FREE_STEPS)


def read_metadata(path: Path) -> bytes:
    """The content of a JSON file that describes a container."""
    if path.stat().st_size > LARGEST_METADATA:
        raise DamageError(f"has a {path.name} past the limit of {LARGEST_METADATA // MIB} MiB.")
    return path.read_bytes().removeprefix(BOM_UTF8)


def oversize(size: int) -> str:
    """The phrase for a record that is larger than any that is read."""
    return f"declares a record of {size:,} bytes, past the limit of {LARGEST_RECORD // MIB} MiB"


def check_table(rows: int, columns: int, most_cells: int = MOST_BATCH_CELLS) -> None:
    """Refuse a table before it is built, if ever new field names would make it huge."""
    if columns > MOST_COLUMNS:
        raise UndecodableError(f"they hold more than the limit of {MOST_COLUMNS:,} columns")
    if rows * columns > most_cells:
        raise UndecodableError(f"they would fill more than the limit of {most_cells:,} cells")


def _too_many(what: str, free: int) -> DamageError:
    return DamageError(
        f"holds more {what} than the limit of {free:,} plus one for each of its bytes. "
        "If it is a real recording, store it without compression."
    )
