"""What a release consists of, and the digest that stands for it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

import pyarrow as pa
from pydantic import BeforeValidator

from regrasp.core import schemas
from regrasp.core.records import CodeOrigin
from regrasp.core.software import Software
from regrasp.storage.stored import content_key

ROWS_AT_ONCE = 10_000
INPUTS_VERSION = 2

PARTS: dict[str, pa.Schema] = {
    "logs": pa.schema(
        [
            *schemas.LOGS,
            ("raw_files", pa.list_(pa.string())),
            ("raw_part", pa.string()),
            ("lineage", pa.string()),
        ]
    ),
    "files": pa.schema(
        [
            schemas.LOG_ID,
            ("table", pa.string()),
            ("name", pa.string()),
            ("rows", pa.int64()),
            ("bytes", pa.int64()),
            ("sha256", pa.string()),
            ("row_hash", pa.string()),
            ("owner", pa.string()),
        ]
    ),
    "episodes": schemas.EPISODES,
    "labels": schemas.LABELS,
    "findings": schemas.FINDINGS,
    "quarantined": pa.schema([*schemas.EPISODES, ("reason", pa.string())]),
    # Logs that were refused, and episodes that a recipe left out.
    "excluded": pa.schema([*schemas.OF_EPISODE, ("reason", pa.string())]),
}


@dataclass(frozen=True)
class Recipe:
    """How a release is made from others: merge them, select episodes, then trim those."""

    sources: tuple[str, ...]
    where: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    trim_start_s: float = 0
    trim_end_s: float = 0
    query: str | None = None
    """SQL whose answer lists the episodes to keep."""

    def __str__(self) -> str:
        steps = [" + ".join(self.sources)]
        steps += [f"in ({self.query})"] if self.query else []
        steps += [f"where {condition}" for condition in self.where]
        steps += [f"without {condition}" for condition in self.exclude]
        trims = {"start": self.trim_start_s, "end": self.trim_end_s}
        steps += [f"{seconds:g} s off each {end}" for end, seconds in trims.items() if seconds]
        return ", ".join(steps)


def _as_several(hashes: object) -> object:
    """Format 1 kept each part in one file."""
    return [hashes] if isinstance(hashes, str) else hashes


@dataclass(frozen=True)
class Manifest:
    """A release exists once this is stored. Its parts are Parquet files named by their SHA-256."""

    name: str
    version: int
    digest: str
    created_at: datetime
    profile_toml: str
    channels: tuple[str, ...]
    episodes: int
    failed_checks: tuple[str, ...]
    parts: dict[str, Annotated[tuple[str, ...], BeforeValidator(_as_several)]]
    """The files of each part, in order. Releases share those whose logs have not changed."""
    suites: dict[str, bool] = field(default_factory=dict)
    """Whether each suite of checks passed."""
    recipe: Recipe | None = None
    source_profiles: dict[str, str] = field(default_factory=dict)
    """With a recipe: the text of each profile that its logs came from, by name."""
    erased: dict[str, str] = field(default_factory=dict)
    """The hash of each log that was erased since, by `log_id`. With them the digest still holds."""
    plugins: tuple[CodeOrigin, ...] = ()
    """The plug-in formats, checks, suites, rules and steps that made it."""
    inputs_version: int = 1
    """Of how its logs were read. Version 1 is what `as_stored` under [logs] gives."""
    software: Software | None = None
    """What made it. None for a release from before this was noted."""

    @property
    def pin(self) -> str:
        return f"{self.name}@{self.version}"


HASHED_PARTS = ("files", "episodes", "labels")


def log_hashes(files: pa.Table, episodes: pa.Table, labels: pa.Table) -> dict[str, str]:
    """The hash of each log's rows, episodes, splits and labels, by `log_id`.

    No file name, path or wall-clock time enters it, so the same data has the same in any home.
    """
    facts: defaultdict[str, list[str]] = defaultdict(list)
    hashed = files.select(["log_id", "table", "row_hash"])
    for table in (hashed, episodes.drop_columns("log"), labels.drop_columns("log")):
        for batch in filter(len, table.to_batches(ROWS_AT_ONCE)):
            for log_id, row in zip(batch["log_id"].to_pylist(), _as_json(batch), strict=True):
                facts[log_id].append(hashlib.sha256(row.encode()).hexdigest())
    return {log_id: content_key(sorted(hashes)) for log_id, hashes in facts.items()}


def _as_json(rows: pa.RecordBatch) -> Iterator[str]:
    """Each row as `json.dumps([row], sort_keys=True)` gives it, written a column at a time."""
    names = sorted(rows.column_names)
    template = "[{" + ", ".join(f'"{name}": %s' for name in names) + "}]"
    # JSON escapes a line end within a string, so one can part the values.
    columns = (json.dumps(rows[name].to_pylist(), separators=("\n", ":")) for name in names)
    cells = (column[1:-1].split("\n") for column in columns)
    return (template % row for row in zip(*cells, strict=True))


def release_digest(hashes_of_logs: Iterable[str]) -> str:
    return hashlib.sha256("".join(sorted(hashes_of_logs)).encode()).hexdigest()
