"""What a release consists of, and the digest that stands for it."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from regrasp import schemas
from regrasp.stored import content_key

# What a researcher can read through a release, and what its digest therefore covers.
RELEASED_TABLES = ("streams", "samples", "clocks", "signals", "media")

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
        ]
    ),
    "episodes": schemas.EPISODES,
    "labels": schemas.LABELS,
    "findings": schemas.FINDINGS,
    "quarantined": pa.schema([*schemas.EPISODES, ("reason", pa.string())]),
}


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
    parts: dict[str, str]

    @property
    def pin(self) -> str:
        return f"{self.name}@{self.version}"


def release_digest(files: pa.Table, episodes: pa.Table, labels: pa.Table) -> str:
    """The SHA-256 of the sorted hashes of each log's rows, episodes, splits and labels.

    No file name, path or wall-clock time enters it, so the same data gives the same digest in
    any home.
    """
    facts: defaultdict[str, list[str]] = defaultdict(list)
    hashed = files.select(["log_id", "table", "row_hash"])
    for table in (hashed, episodes.drop_columns("log"), labels.drop_columns("log")):
        for row in table.to_pylist():
            facts[row["log_id"]].append(content_key(row))
    log_hashes = sorted(content_key(sorted(each)) for each in facts.values())
    return hashlib.sha256("".join(log_hashes).encode()).hexdigest()
