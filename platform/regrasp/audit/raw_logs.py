"""The raw logs behind a release: the hashes of their files, and whether they still have them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from regrasp.audit.verification import HASHING_THREADS, Problem, Verification, compare_hashes
from regrasp.core.errors import RegraspError, UnreadableLogError, first_few
from regrasp.core.progress import track
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.listing import list_files
from regrasp.ingest.reader import find_logs, identify, is_whole_files
from regrasp.ingest.source import LogSource, hash_files, id_of_hashes
from regrasp.storage.outages import suppress_damage, watching_the_store
from regrasp.storage.places import place
from regrasp.storage.release import Release
from regrasp.storage.stored import file_sha256

RAW_LOG = "raw log"
MOST_FILES_NAMED = 3
LogRow = dict[str, Any]
"""A row of a release's part `logs`."""


def logs_with_files(release: Release) -> pa.Table:
    """A release's logs, each with the name and the hash of every file of which it consists.

    A recording within a container has none: its id is the hash of its own rows. An earlier release
    noted none, so the files of its split logs are hashed now, if they are still there.
    """
    logs, is_whole = release.part("logs"), cache(is_whole_files)
    names, hashes = [], []
    for log in logs.drop_columns("lineage").to_pylist():
        own = log["file_hashes"]
        if own is None:
            own = _hashes_now(log) if is_whole(log["format"], log["raw_part"]) else []
        numbered = [f"part {number}" for number in range(1, len(own) + 1)]
        names.append([log["log"]] if len(own) == 1 else log["file_names"] or numbered)
        hashes.append(own)
    for name, values in {"file_names": names, "file_hashes": hashes}.items():
        column = logs.field(name)
        logs = logs.set_column(logs.column_names.index(name), column, pa.array(values, column.type))
    return logs


def verify_in_place(release: Release, moved: Mapping[str, LogSource], result: Verification) -> None:
    """Where each log lay when it was released, or else where `moved` has it, by its id."""
    logs = release.part("logs").to_pylist()
    with ThreadPoolExecutor(HASHING_THREADS) as pool:
        checks = pool.map(partial(_check_in_place, moved), logs)
        for log, problem in zip(logs, track(checks, "Hashing raw logs", len(logs)), strict=True):
            result.add(RAW_LOG, replace(problem, log=log["log"]) if problem else None)


def verify_in_folders(release: Release, folders: Sequence[Path], result: Verification) -> None:
    """Find each log by its content. As the user has said where they are, none may be lacking."""
    logs = logs_with_files(release).to_pylist()
    settings = {release.profile_of(log["log_id"]).logs.model_dump_json(): log for log in logs}
    profiles = [release.profile_of(log["log_id"]) for log in settings.values()]
    sources = {
        source
        for profile in profiles
        for root in folders
        for source in find_logs(root, profile.logs)
    }
    by_name = _by_name(sources)
    namesakes = {source for log in logs for source in by_name[log["log"]]}
    ids = _identified(namesakes)
    if not {log["log_id"] for log in logs} <= {*ids.values()}:
        ids |= _identified(sources - namesakes)
    found, of_files = set(ids.values()), cache(partial(_hashes_below, folders))
    changed = {ids[source] for source in namesakes} - {log["log_id"] for log in logs}
    for log in logs:
        others = [source for source in by_name[log["log"]] if ids[source] in changed]
        if log["log_id"] in found:
            result.add(RAW_LOG, None)
        elif others:
            result.add(RAW_LOG, _changed(log, min(others, key=lambda source: source.name)))
        elif log["file_hashes"] and of_files().issuperset(log["file_hashes"]):
            # Its files have names by which no format knows them, or knows them to be one log.
            result.add(RAW_LOG, None)
        else:
            result.problems.append(_not_found(log))


def _hashes_now(log: LogRow) -> list[str]:
    if len(log["raw_files"]) == 1:
        return [log["log_id"]]
    with suppress(OSError):
        hashes = [file_sha256(place(file)) for file in log["raw_files"]]
        return hashes if id_of_hashes(hashes) == log["log_id"] else []
    return []


def _check_in_place(moved: Mapping[str, LogSource], log: LogRow) -> Problem | None:
    files = tuple(map(place, log["raw_files"]))
    source = LogSource(log["log"], log["format"], files, log["raw_part"])
    if not (files and all(file.exists() for file in files)):
        source = moved.get(log["log_id"], source)
    if not source.files:
        message = "It came in a pack, which holds no raw log. Say where it is with --logs."
        return Problem(RAW_LOG, log["log"], "absent", message)
    if gone := [file for file in source.files if not file.exists()]:
        message = f"{log['log']} was moved or deleted, so its hash cannot be recomputed."
        return Problem(RAW_LOG, str(gone[0]), "absent", message)
    where = ", ".join(map(str, source.files))
    is_installed = source.format in FORMATS.extensions()
    try:
        with watching_the_store():
            found = identify(source) if is_installed else hash_files(source)
    except OSError as error:
        return Problem(RAW_LOG, where, "absent", f"It cannot be opened: {error.strerror}.")
    except RegraspError as error:
        return Problem(RAW_LOG, where, "altered", f"It can no longer be read: {error}")
    if not is_installed and found != log["log_id"]:
        message = (
            f'It has changed, or its format "{source.format}" hashes it in its own way. Install '
            "that plug-in again to tell which."
        )
        return Problem(RAW_LOG, where, "altered", message)
    if found != log["log_id"] and len(log["file_hashes"] or ()) > 1:
        return _changed(log, source)
    return compare_hashes(RAW_LOG, where, found, log["log_id"])


def _by_name(sources: Iterable[LogSource]) -> defaultdict[str, list[LogSource]]:
    """By every ending of its path, since the folder given may lie above the one that was read."""
    by_name = defaultdict(list)
    for source in sources:
        parts = source.name.split("/")
        for start in range(len(parts)):
            by_name["/".join(parts[start:])].append(source)
    return by_name


def _identified(sources: set[LogSource]) -> dict[LogSource, str | None]:
    """None for one that cannot be read."""

    def id_of(source: LogSource) -> str | None:
        with suppress_damage(UnreadableLogError, OSError):
            return identify(source)
        return None

    with ThreadPoolExecutor(HASHING_THREADS) as pool:
        ids = track(pool.map(id_of, sources), "Hashing raw logs", len(sources))
        return dict(zip(sources, ids, strict=True))


def _hashes_below(folders: Sequence[Path]) -> set[str]:
    def files_at(path: Path) -> Iterator[Path]:
        yield from list_files(path)[0] if path.is_dir() else [path]

    return {file_sha256(file) for folder in folders for file in files_at(folder)}


def _changed(log: LogRow, source: LogSource) -> Problem:
    """Of a log in several files, it names those that differ."""
    where = ", ".join(map(str, source.files))
    message = f"The log {log['log']} no longer has the hash {log['log_id']}."
    if len(log["file_hashes"]) > 1:
        with suppress_damage(OSError):
            found = {file_sha256(file): file for file in source.files}
            strange = [str(file) for key, file in found.items() if key not in log["file_hashes"]]
            sealed = zip(log["file_names"], log["file_hashes"], strict=True)
            lacking = [f"{name} ({sha256})" for name, sha256 in sealed if sha256 not in found]
            where = ", ".join(strange) or where
            message = "It has a file that it did not have when it was released."
            if lacking:
                message = f"No file of it is the released {first_few(lacking, MOST_FILES_NAMED)}."
    return Problem(RAW_LOG, where, "altered", message, log["log"])


def _not_found(log: LogRow) -> Problem:
    message = f"No log under --logs has its hash, {log['log_id']}. It is elsewhere, or has changed."
    if not log["file_hashes"] and log["format"] not in FORMATS.extensions():
        message = f'Only its format, "{log["format"]}", can find and hash it. Install that plug-in.'
    return Problem(RAW_LOG, log["log"], "missing", message, log["log"])
