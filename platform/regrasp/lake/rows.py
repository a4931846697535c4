"""Read a log's rows back as records."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from regrasp.lake.files import DataFile, read_files
from regrasp.records import Episode, Finding, Label

Record = TypeVar("Record", Episode, Finding, Label)


def as_records(rows: pa.Table, kind: type[Record]) -> list[Record]:
    """Each row as a record, without the columns that the record lacks."""
    columns = [field.name for field in fields(kind)]
    return [kind(**row) for row in rows.select(columns).to_pylist()]


def read_labels(lake: Path, files: Sequence[DataFile]) -> list[Label]:
    return as_records(read_files(lake, "labels", files), Label)


def read_episodes(lake: Path, files: Sequence[DataFile]) -> list[Episode]:
    return as_records(read_files(lake, "episodes", files), Episode)
