"""The files of a Delta log, and the one change that is ever made to its past: an erasure.

Delta's own DELETE would leave the rows in every earlier version, and their least and greatest
values in the log. So the log is rewritten in place. Each version keeps its number, and so the
releases and models that name one stay right.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from regrasp.storage.files import parquet_bytes, read_parquet
from regrasp.storage.places import refresh
from regrasp.storage.stored import write_whole

FOLDER = "_delta_log"
FILE_ACTIONS = ("add", "remove", "cdc")
LAST_CHECKPOINT = "_last_checkpoint"

FileAction = Mapping[str, Any]
Edit = Callable[[FileAction], FileAction | None]
"""Gives what takes an action's place, or None to drop it."""


def commit_path(table: Path, version: int) -> Path:
    return table / FOLDER / f"{version:020}.json"


def commit_info(table: Path, version: int) -> dict[str, Any]:
    """What a commit says of itself. deltalake's `history` counts back from the newest alone."""
    with suppress(FileNotFoundError, ValueError), commit_path(table, version).open("rb") as lines:
        return next(filter(None, (json.loads(line).get("commitInfo") for line in lines)), {})
    return {}


def is_newest(table: Path, version: int) -> bool:
    """Whether a table has this version and no later one. No log is read for it."""
    refresh(table)
    return commit_path(table, version).exists() and not commit_path(table, version + 1).exists()


def rewrite_log(table: Path, edit: Edit) -> None:
    """Edit each action on a file, in every commit and checkpoint. It is safe to repeat."""
    refresh(table)
    files = sorted(path for path in (table / FOLDER).rglob("*") if path.is_file())
    # Checksums and the pointer to a checkpoint are optional, and would contradict the new text.
    summaries = [path for path in files if path.suffix == ".crc" or path.name == LAST_CHECKPOINT]
    for path in files:
        rewrite = {".json": _rewritten_commit, ".parquet": _rewritten_checkpoint}.get(path.suffix)
        if rewrite and (data := rewrite(path, edit)) is not None:
            while summaries:
                summaries.pop().unlink(missing_ok=True)
            write_whole(path, data)


def _rewritten_commit(path: Path, edit: Edit) -> bytes | None:
    actions = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    if (edited := _edited(actions, edit)) == actions:
        return None
    return b"".join(to_json(action) + b"\n" for action in edited)


def _rewritten_checkpoint(path: Path, edit: Edit) -> bytes | None:
    rows = read_parquet(path)
    actions = rows.to_pylist()
    if (edited := _edited(actions, edit)) == actions:
        return None
    return parquet_bytes(pa.Table.from_pylist(edited, rows.schema))


def _edited(actions: list[dict[str, Any]], edit: Edit) -> list[dict[str, Any]]:
    kept = []
    for action in actions:
        kind = next((kind for kind in FILE_ACTIONS if action.get(kind)), None)
        if kind is None:
            kept.append(action)
        elif (edited := edit(action[kind])) is not None:
            kept.append(action | {kind: edited})
    return kept
