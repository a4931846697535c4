"""What a release consists of, and the digest that stands for it."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator

from regrasp.core import schemas
from regrasp.core.records import CodeOrigin
from regrasp.core.software import Software
from regrasp.storage.files import KEYED_WORD, KEYLESS, KEYLESS_WORD
from regrasp.storage.stored import content_key

ROWS_AT_ONCE = 10_000
INPUTS_VERSION = 2
DIGEST_VERSION = 2

PARTS: dict[str, pa.Schema] = {
    "logs": pa.schema(
        [
            *schemas.LOGS,
            ("raw_files", pa.list_(pa.string())),
            ("raw_part", pa.string()),
            ("lineage", pa.string()),
            # Of a recording that is whole files: each one's stored name and SHA-256.
            ("file_names", pa.list_(pa.string())),
            ("file_hashes", pa.list_(pa.string())),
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
    digest_version: int = 1
    """Of how its digest is worked out: see `log_hashes`."""
    stand_ins: str | None = None
    """What `hash_of_stand_ins` gave. With it the digest still holds after an erasure."""
    inputs_version: int = 1
    """Of how its logs were read. Version 1 is what `as_stored` under [logs] gives."""
    software: Software | None = None
    """What made it. None for a release from before this was noted."""

    @property
    def pin(self) -> str:
        return f"{self.name}@{self.version}"


HASHED_PARTS = ("files", "episodes", "labels")
STAND_INS = "stand-ins"
"""The key of `hash_of_stand_ins` among the hashes of a release's logs."""


def stored_hashes(manifest: Manifest, part: Callable[[str], pa.Table]) -> dict[str, str]:
    """The hashes that give a stored release's digest, worked out anew from its parts."""
    files, episodes, labels = map(part, HASHED_PARTS)
    hashes = log_hashes(files, episodes, labels, manifest.digest_version) | manifest.erased
    if manifest.digest_version == 1:
        return hashes
    shared = manifest.stand_ins if manifest.erased else hash_of_stand_ins(episodes, labels)
    return hashes | ({STAND_INS: shared} if shared else {})


def log_hashes(
    files: pa.Table, episodes: pa.Table, labels: pa.Table, version: int
) -> dict[str, str]:
    """The hash of each log's rows, episodes, splits and labels, by `log_id`.

    No name, path, time of day or key enters it, so the same data has the same in any home.
    Version 1 also had each label's `version`, its reviewer and the digits of stand-ins.
    """
    if version > 1:
        episodes, labels = _keyless(episodes, "group"), _keyless(_unsigned(labels), "value")
        hashes = pc.replace_substring_regex(files["row_hash"], f".*{KEYLESS}", "")
        files = files.drop_columns("row_hash").append_column("row_hash", hashes)
    facts: defaultdict[str, list[str]] = defaultdict(list)
    hashed = files.select(["log_id", "table", "row_hash"])
    for table in (hashed, episodes.drop_columns("log"), labels.drop_columns("log")):
        for batch in filter(len, table.to_batches(ROWS_AT_ONCE)):
            for log_id, row in zip(batch["log_id"].to_pylist(), _as_json(batch), strict=True):
                facts[log_id].append(hashlib.sha256(row.encode()).hexdigest())
    return {log_id: content_key(sorted(hashes)) for log_id, hashes in facts.items()}


def hash_of_stand_ins(episodes: pa.Table, labels: pa.Table) -> str | None:
    """The hash of which groups and labels share a stand-in, whatever the home's key made of it."""
    rows, places = with_stand_ins(episodes, labels), defaultdict(list)
    for batch in filter(len, _keyless(rows, "value").to_batches(ROWS_AT_ONCE)):
        texts, rows = rows["value"][: len(batch)].to_pylist(), rows[len(batch) :]
        for text, row in zip(texts, _as_json(batch), strict=True):
            for number, found in enumerate(re.finditer(KEYED_WORD, text)):
                places[found[0]].append(f"{number} {row}")
    return content_key(sorted(map(sorted, places.values()))) if places else None


def with_stand_ins(episodes: pa.Table, labels: pa.Table) -> pa.Table:
    """The groups and labels that hold a stand-in, in order. A group has no kind."""
    columns = ["episode_id", "start_ns", "end_ns", "value"]
    groups = episodes.rename_columns({"group": "value"}).select(columns)
    said = _unsigned(labels).select([*columns, "kind"])
    rows = pa.concat_tables([said, groups], promote_options="default")
    texts = rows["value"].unique()
    keyed = texts.filter(pc.match_substring_regex(texts, KEYED_WORD))
    rows = rows.filter(pc.is_in(rows["value"], keyed))
    return rows.sort_by([(name, "ascending") for name in rows.column_names])


def _unsigned(labels: pa.Table) -> pa.Table:
    """What labels say, without who or what said so and when."""
    values = pc.if_else(pc.equal(labels["kind"], "reviewed"), "", labels["value"])
    return labels.drop_columns(["version", "value"]).append_column("value", values)


def _keyless(rows: pa.Table, column: str) -> pa.Table:
    texts = pc.replace_substring_regex(rows[column], KEYED_WORD, KEYLESS_WORD)
    return rows.drop_columns(column).append_column(column, texts)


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
