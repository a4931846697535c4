"""The files of a Delta log, and the one change that is ever made to its past: an erasure.

Delta's own DELETE would leave the rows in every earlier version, and their least and greatest
values in the log. So the log is rewritten in place. Each version keeps its number, and so the
releases and models that name one stay right.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from regrasp.core.errors import RegraspError
from regrasp.storage.files import parquet_bytes, read_parquet
from regrasp.storage.places import refresh
from regrasp.storage.stored import DamagedError, write_whole

FOLDER = "_delta_log"
FILE_ACTIONS = ("add", "remove", "cdc")
LAST_CHECKPOINT = "_last_checkpoint"

Action = dict[str, Any]
FileAction = Mapping[str, Any]
Edit = Callable[[FileAction], FileAction | None]
"""Gives what takes an action's place, or None to drop it."""


class DeltaLogError(RegraspError):
    """A table's log cannot be read or written."""


def damaged_log(table: Path, cause: Exception) -> DeltaLogError:
    return DeltaLogError(
        f"{table}: its Delta log cannot be used: {cause}\nIf it is damaged, delete the folder "
        f"{FOLDER} there, and the next run writes it anew."
    )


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


def mentions(table: Path, text: str) -> bool:
    """Whether any commit of a table has some text."""
    return any(text.encode() in path.read_bytes() for path in (table / FOLDER).glob("*.json"))


def least_values(table: Path, names: re.Pattern[str]) -> Iterator[dict[str, Any]]:
    """The least value of each column, in each file of such a name that a table has ever listed."""
    for path in (table / FOLDER).glob("*.json"):
        with suppress(ValueError):
            for action in map(json.loads, path.read_bytes().splitlines()):
                if (added := action.get("add")) and names.fullmatch(added["path"]):
                    yield json.loads(added.get("stats") or "{}").get("minValues") or {}


def rewrite_log(table: Path, edit: Edit, strike: Callable[[str], str]) -> bool:
    """Edit each action on a file, in every commit and checkpoint. It is safe to repeat.

    `strike` is given the condition of each DELETE and the like. Returns whether anything changed.
    """
    refresh(table)
    files = sorted(path for path in (table / FOLDER).rglob("*") if path.is_file())
    # Checksums and the pointer to a checkpoint are optional, and would contradict the new text.
    summaries = [path for path in files if path.suffix == ".crc" or path.name == LAST_CHECKPOINT]
    has_changed = False
    for path in files:
        rewrite = {".json": _rewritten_commit, ".parquet": _rewritten_checkpoint}.get(path.suffix)
        try:
            data = rewrite(path, partial(_edited, edit, strike)) if rewrite else None
        except (json.JSONDecodeError, DamagedError) as error:
            raise damaged_log(table, error) from error
        if data is not None:
            while summaries:
                summaries.pop().unlink(missing_ok=True)
            write_whole(path, data)
            has_changed = True
    return has_changed


def _rewritten_commit(path: Path, edit: Callable[[Action], Action | None]) -> bytes | None:
    actions = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    if (edited := list(filter(None, map(edit, actions)))) == actions:
        return None
    return b"".join(to_json(action) + b"\n" for action in edited)


def _rewritten_checkpoint(path: Path, edit: Callable[[Action], Action | None]) -> bytes | None:
    rows = read_parquet(path)
    actions = rows.to_pylist()
    if (edited := list(filter(None, map(edit, actions)))) == actions:
        return None
    return parquet_bytes(pa.Table.from_pylist(edited, rows.schema))


def _edited(edit: Edit, strike: Callable[[str], str], action: Action) -> Action | None:
    if kind := next((kind for kind in FILE_ACTIONS if action.get(kind)), None):
        edited = edit(action[kind])
        return None if edited is None else action | {kind: edited}
    info = action.get("commitInfo") or {}
    parameters = info.get("operationParameters") or {}
    if isinstance(condition := parameters.get("predicate"), str):
        struck = parameters | {"predicate": strike(condition)}
        return action | {"commitInfo": info | {"operationParameters": struck}}
    return action
