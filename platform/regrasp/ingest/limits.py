"""Limits that keep time and memory in proportion to a file's size, whatever it declares."""

from codecs import BOM_UTF8
from pathlib import Path

from regrasp.ingest.errors import LimitError, UndecodableError

MIB = 1 << 20

LARGEST_RECORD = 512 * MIB
LARGEST_METADATA = 64 * MIB
"""The size of a JSON file that describes a container."""
DEEPEST_NESTING = 32
MOST_FIELDS = 10_000
"""The fields of one message type, counting those of nested types."""
LARGEST_DEFINITION = MIB
"""The text that defines one message type, with the types that it uses."""
LONGEST_NAME = 1_024
MOST_ITEMS = 1 << 22
"""The items of one message that are each decoded apart: structs, strings and values in JSON."""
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
FREE_ITEMS = 2 * MOST_ITEMS
MOST_ITEMS_PER_BYTE = 128
FREE_DEFINITIONS = 2 * MIB
MOST_DEFINITION_EXPANSION = 20


class WorkBudget:
    """The work that a pass over a file may take: a free amount, and more for each byte on disk."""

    def __init__(self, bytes_on_disk: int) -> None:
        self.renew(bytes_on_disk)

    def renew(self, bytes_on_disk: int) -> None:
        """Begin again, as for each message of a stream that has no end."""
        self.bytes = FREE_EXPANSION + MOST_EXPANSION * bytes_on_disk
        self.records = FREE_RECORDS + bytes_on_disk
        self._steps = FREE_STEPS + bytes_on_disk
        self._items = FREE_ITEMS + MOST_ITEMS_PER_BYTE * bytes_on_disk
        self._definitions = FREE_DEFINITIONS + MOST_DEFINITION_EXPANSION * bytes_on_disk

    def spend_bytes(self, count: int) -> None:
        """Account for bytes that come out of a decompressor."""
        self.bytes -= count
        if self.bytes < 0:
            raise LimitError(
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
            raise _too_many("array items and fields", FREE_STEPS)

    def spend_items(self, count: int) -> None:
        """Account for values that are each decoded apart. Those that are refused cost nothing."""
        if count > self._items:
            raise UndecodableError(
                f"they hold more items than the limit of {FREE_ITEMS:,} plus "
                f"{MOST_ITEMS_PER_BYTE} for each byte of the file. Store it without compression"
            )
        self._items -= count

    def spend_definition(self, size: int) -> None:
        """Account for the bytes that define a type."""
        if size > LARGEST_DEFINITION:
            limit = f"{LARGEST_DEFINITION // MIB} MiB"
            raise UndecodableError(f"their definition is longer than the limit of {limit}")
        self._definitions -= size
        if self._definitions < 0:
            raise LimitError(
                f"holds definitions of types past the limit of {FREE_DEFINITIONS // MIB} MiB plus "
                f"{MOST_DEFINITION_EXPANSION} times its size. If it is a real recording, store it "
                "without compression."
            )


def read_metadata(path: Path) -> bytes:
    """The content of a JSON file that describes a container."""
    if path.stat().st_size > LARGEST_METADATA:
        raise LimitError(f"has a {path.name} past the limit of {LARGEST_METADATA // MIB} MiB.")
    return path.read_bytes().removeprefix(BOM_UTF8)


def oversize(size: int) -> str:
    """The phrase for a record that is larger than any that is read."""
    return f"declares a record of {size:,} bytes, past the limit of {LARGEST_RECORD // MIB} MiB"


def too_many_items() -> str:
    """Why a message is not decoded, whatever else its file holds."""
    return f"they hold more than the limit of {MOST_ITEMS:,} items each"


def check_table(rows: int, columns: int, most_cells: int = MOST_BATCH_CELLS) -> None:
    """Refuse a table before it is built, if ever new field names would make it huge."""
    if columns > MOST_COLUMNS:
        raise UndecodableError(f"they hold more than the limit of {MOST_COLUMNS:,} columns")
    if rows * columns > most_cells:
        raise UndecodableError(f"they would fill more than the limit of {most_cells:,} cells")


def _too_many(what: str, free: int) -> LimitError:
    return LimitError(
        f"holds more {what} than the limit of {free:,} plus one for each of its bytes. "
        "If it is a real recording, store it without compression."
    )
