"""The lake's data files. Each is named by its content and never changes.

Most hold rows of one log, and their names begin with its id.
"""

import hashlib
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from regrasp.core.schemas import undescribed
from regrasp.storage.outages import is_outage
from regrasp.storage.places import for_library, is_remote
from regrasp.storage.stored import draft_path, write_if_different
from regrasp.storage.tables import INEXACT_COLUMNS, TABLES
from regrasp.storage.tombstones import loss_of

Result = TypeVar("Result")
NAME_DIGITS = 24
REQUESTS_AT_ONCE = 16
ALL_LOGS = "all"
"""In place of a log's id, in the name of a file that holds many."""
OF_ONE_LOG = re.compile(rf"[0-9a-f]{{{NAME_DIGITS}}}-[0-9a-f]{{{NAME_DIGITS}}}\.parquet")
ROWS_PER_FILE = 8192
"""On average, where a table of all logs is cut into files."""
CUT_DIGITS = 8
KEYED_WORD, KEYLESS_WORD = r"(person|withheld)-(?:[0-9a-f]{12}|[0-9a-f]{10})", r"\1-*"
"""A stand-in, which differs from home to home, and what a digest has in its place."""
KEYLESS = ":"
"""It follows the hash of rows that hold a stand-in, and comes before their hash without it."""


@dataclass(frozen=True)
class DataFile:
    """A Parquet file of a table, with the hash of its bytes and the hash of its rows."""

    table: str
    name: str
    rows: int
    bytes: int
    sha256: str
    row_hash: str
    owner: str | None = None
    """The profile whose lake holds it, for a release that was made from other releases."""

    @property
    def key(self) -> str:
        """How a listing of the lake names it."""
        return f"{self.table}/{self.name}"

    @property
    def exact_hash(self) -> str:
        return self.row_hash.partition(KEYLESS)[0]

    def path(self, lake: Path) -> Path:
        if self.owner:
            lake = lake.parent.with_name(self.owner) / lake.name
        return lake / self.table / self.name


class _Draft:
    """A data file that is still being written."""

    def __init__(self, lake: Path, table: str, schema: pa.Schema) -> None:
        self.folder = lake / table
        # A bucket cannot rename, so its draft is a local file without a name.
        self.path = None if is_remote(lake) else draft_path(self.folder)
        if self.path:
            self.folder.mkdir(parents=True, exist_ok=True)
        self.file = self.path.open("w+b") if self.path else TemporaryFile()  # noqa: SIM115
        flat_columns = [column.name for column in schema if not pa.types.is_list(column.type)]
        self.table = table
        self.rows = 0
        self.row_hash = RowHash(table)
        self.writer = pq.ParquetWriter(
            self.file,
            undescribed(schema),
            compression="zstd",
            use_dictionary=flat_columns,
            write_statistics=flat_columns,
            write_page_checksum=True,
        )

    def append(self, rows: pa.Table) -> None:
        self.writer.write_table(rows)
        self.row_hash.update(rows)
        self.rows += len(rows)

    def finish(self, log_id: str) -> DataFile:
        self.writer.close()
        with self.file as file:
            size, _ = file.tell(), file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            name = f"{log_id[:NAME_DIGITS]}-{sha256[:NAME_DIGITS]}.parquet"
            if self.path:
                self.path.replace(self.folder / name)
            else:
                file.seek(0)
                with (self.folder / name).open("wb") as target:
                    shutil.copyfileobj(file, target)
        return DataFile(self.table, name, self.rows, size, sha256, self.row_hash.hexdigest())


class LogWriter:
    """Writes what one step makes of one log. Nothing has a name in the lake before `finish`."""

    def __init__(self, lake: Path, log_id: str, schemas: Mapping[str, pa.Schema] = TABLES) -> None:
        """`schemas` are those of the tables that it may write."""
        self._schemas = schemas
        self._lake = lake
        self._log_id = log_id
        self._drafts: dict[str, _Draft] = {}

    def write(self, table: str, rows: pa.Table) -> None:
        """Append rows, as one row group. The `log_id` column is filled in."""
        if not len(rows):
            return
        if "log_id" not in rows.column_names:
            rows = rows.add_column(0, "log_id", pa.repeat(self._log_id, len(rows)))
        schema = self._schemas[table]
        if table not in self._drafts:
            self._drafts[table] = _Draft(self._lake, table, schema)
        self._drafts[table].append(rows.select(schema.names).cast(schema))

    def write_records(self, table: str, records: Iterable[Any]) -> None:
        """Append dictionaries or dataclasses, whose keys or fields are the table's columns."""
        given = (record if isinstance(record, dict) else vars(record) for record in records)
        rows = [{"log_id": self._log_id, **row} for row in given]
        self.write(table, pa.Table.from_pylist(rows, self._schemas[table]))

    def finish(self) -> tuple[DataFile, ...]:
        return tuple(draft.finish(self._log_id) for draft in self._drafts.values())

    def discard(self) -> None:
        for draft in self._drafts.values():
            with suppress(OSError, ValueError), draft.file:
                draft.writer.close()
            if draft.path:
                draft.path.unlink(missing_ok=True)


def read_files(lake: Path, table: str, files: Iterable[DataFile]) -> pa.Table:
    """The rows of those of the files that belong to a table, in their order."""
    parts = read_each([file.path(lake) for file in files if file.table == table])
    return pa.concat_tables(parts).combine_chunks() if parts else TABLES[table].empty_table()


def read_each(paths: Sequence[Path]) -> list[pa.Table]:
    return map_files(read_parquet, paths)


def map_files(read: Callable[[Path], Result], paths: Sequence[Path]) -> list[Result]:
    """In order. A bucket is asked for several files at once."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list((pool.map if paths and is_remote(paths[0]) else map)(read, paths))


def read_parquet(path: Path) -> pa.Table:
    """A whole file. Unlike `pq.read_table`, this does not import pandas."""
    with open_parquet(path) as file:
        return file.read(use_threads=False)


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """A file whose pages are checked as they are read, so that damage never passes for data."""
    try:
        with pq.ParquetFile(for_library(path), page_checksum_verification=True) as file:
            yield file
    except PermissionError:
        raise
    except (OSError, pa.ArrowInvalid) as error:
        if is_outage(error):
            raise
        raise loss_of(path) from error


def parquet_bytes(table: pa.Table) -> bytes:
    return _encoded([table], table.schema)


def _encoded(parts: Iterable[pa.Table], schema: pa.Schema) -> bytes:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema, compression="zstd", write_page_checksum=True) as writer:
        for part in parts:
            writer.write_table(part)
    return bytes(sink.getvalue())


def as_stored_rows(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Rows in the one form that gives the same bytes, however they were put together."""
    return rows.select(schema.names).cast(undescribed(schema)).combine_chunks()


def store_rows(
    folder: Path, parts: Iterable[pa.Table], schema: pa.Schema, prefix: str = ALL_LOGS
) -> DataFile:
    """Store rows of many logs as one file in a table's folder, unless it is there already."""
    data = _encoded(parts, undescribed(schema))
    sha256, rows = (
        hashlib.sha256(data).hexdigest(),
        pq.read_metadata(pa.BufferReader(data)).num_rows,
    )
    path = folder / f"{prefix}-{sha256[:NAME_DIGITS]}.parquet"
    write_if_different(path, data)
    return DataFile(folder.name, path.name, rows, len(data), sha256, sha256)


def cut_by_content(rows: pa.Table) -> Iterator[pa.Table]:
    """Consecutive slices. Whether one ends after a log depends on that log's id and rows alone.

    So a log that is new or has changed makes one slice differ, and the others are not stored again.
    """
    start = 0
    if len(rows) > ROWS_PER_FILE:
        runs = pc.run_end_encode(rows["log_id"].combine_chunks())
        before = 0
        for log_id, end in zip(runs.values.to_pylist(), runs.run_ends.to_pylist(), strict=True):
            draw = int(log_id[:CUT_DIGITS], 16) / 16**CUT_DIGITS if log_id else 1
            if draw < (end - before) / ROWS_PER_FILE:
                yield rows[start:end]
                start = end
            before = end
    if start < len(rows):
        yield rows[start:]


def log_of(name: str) -> str:
    """The start of the id of the log whose rows a file holds, or `ALL_LOGS`."""
    return name.partition("-")[0]


class RowHash:
    """A hash of a table's rows that does not depend on how they were batched, encoded or stored."""

    def __init__(self, table: str = "") -> None:
        """With a table's name, its `INEXACT_COLUMNS` are left out."""
        self._left_out = INEXACT_COLUMNS.get(table, ())
        self._parts: defaultdict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
        self._keyless: dict[str, hashlib._Hash] = {}

    def update(self, rows: pa.Table) -> "RowHash":
        for name in rows.column_names:
            for chunk in () if name in self._left_out else rows[name].chunks:
                self._add(name, chunk)
        return self

    def hexdigest(self, like: str = KEYLESS) -> str:
        """`like` is a stored hash to compare it with. An older one has no second half."""
        halves = [self._parts]
        halves += [self._parts | self._keyless] if self._keyless and KEYLESS in like else []
        listed = (sorted(f"{name}={x.hexdigest()}" for name, x in own.items()) for own in halves)
        return KEYLESS.join(hashlib.sha256("\n".join(own).encode()).hexdigest() for own in listed)

    def _add(self, name: str, values: pa.Array) -> None:
        """Feed a column's nulls, lengths and contents each to a hash of their own."""
        if not len(values):
            return
        self._parts[f"{name}.null"].update(values.is_null().to_numpy(zero_copy_only=False))
        values = values.drop_null()
        if not len(values):
            return
        if pa.types.is_list(values.type):
            self._add(f"{name}.length", pc.list_value_length(values))
            self._add(f"{name}.item", values.flatten())
        elif values.type in (pa.string(), pa.binary()):
            self._add(f"{name}.length", pc.binary_length(values))
            joined = _joined(values)
            if values.type == pa.string():
                self._add_keyless(name, values, joined)
            self._parts[name].update(joined)
        else:
            self._parts[name].update(values.to_numpy(zero_copy_only=False))

    def _add_keyless(self, name: str, texts: pa.Array, joined: bytes) -> None:
        """A column's second hash branches off at its first stand-in."""
        keyless = joined
        if b"person-" in joined or b"withheld-" in joined:
            keyless = _joined(pc.replace_substring_regex(texts, KEYED_WORD, KEYLESS_WORD))
        if keyless != joined and name not in self._keyless:
            self._keyless[name] = self._parts[name].copy()
        if name in self._keyless:
            self._keyless[name].update(keyless)


def _joined(values: pa.Array) -> bytes:
    return b"".join(values.cast(pa.binary()).to_pylist())
