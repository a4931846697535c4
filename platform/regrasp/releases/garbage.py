"""Garbage collection: find the files that nothing needs. Only `gc` and `erase` delete any."""

import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from regrasp.core.units import NS_PER_S
from regrasp.releases.mending import may_need_mending, note_the_lake
from regrasp.releases.publish import require_sealed
from regrasp.storage.claims import Claims, data_files, is_shared, key_of, stored_files
from regrasp.storage.committing import commit_pending
from regrasp.storage.delta_log import DeltaLogError
from regrasp.storage.files import ALL_LOGS, OF_ONE_LOG, log_of
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.places import is_remote, remove_folder, written
from regrasp.storage.release import all_folders, all_releases, locked, part_path
from regrasp.storage.versions import all_versions

LONGEST_OPTIMIZE_S = 86_400
STAGED = ("*/*#[0-9]*", "*/_delta_log/*#[0-9]*", "*/_delta_log/*.tmp")
"""Where deltalake and Spark write a local file before it gets its name."""


def collect_garbage(home: Home, *, dry_run: bool) -> dict[Path, int]:
    """Delete caches, and what no release and no current table needs. Returns each file's size.

    A table needs what it lists now and at each release's version, whoever wrote that. On a shared
    lake, that is no release and no table of any home.
    """
    if not all_folders(home):
        return {}
    with locked(home):
        require_sealed(home)
        lakes = {folder: Lake(Ledger(folder)) for folder in all_folders(home)}
        needs = {folder: lake.needed() for folder, lake in lakes.items()}
        needed = set().union(*needs.values())
        writers = [folder for folder in lakes if not dry_run and _writes_tables(folder)]
        for folder in writers:
            commit_pending(folder)
            # After a crash a Delta table may still list files that the ledger has given up.
            lakes[folder].commit()
        sizes = {
            path: path.stat().st_size
            for folder in lakes
            for path in (*_unneeded(folder, needed), *leftovers(folder), *_files_at(folder.cache))
        }
        sound = [folder for folder in writers if not may_need_mending(folder)]
        if not dry_run:
            delete(sizes)
        for folder in sound:
            note_the_lake(folder)
        for folder in writers:
            if shared := lakes[folder].claims:
                shared.shrink_to(needs[folder])
    return sizes


def delete_data(folder: ProfileFolder, log_id: str) -> list[str]:
    """Delete the files of a log that this home has given up, unless another home claims them.

    Returns a sentence on each such home. The last to erase the log deletes its files.
    """
    files, lake = data_files(folder, log_id), Lake(Ledger(folder))
    if not files or not (shared := lake.claims):
        delete(files)
        return []
    shared.shrink_to(lake.needed())
    holders = [claim for claim in shared.rivals if not claim.files.isdisjoint(map(key_of, files))]
    delete(path for path in files if not any(key_of(path) in claim.files for claim in holders))
    return [
        f"Files of log {log_id[:12]} are still in {folder.lake}, since {claim.home} needs them. "
        f"Erase it there too. {shared.way_out(claim)} Then run: regrasp erase {log_id}"
        for claim in holders
    ]


def leftovers(folder: ProfileFolder) -> Iterator[Path]:
    """What killed writers left half written, and the parts that no manifest names."""
    drafts = {*folder.path.rglob(".draft-*"), *folder.lake.glob(".draft-*")}
    if is_shared(folder) and not Claims(folder).is_alone:
        drafts = {draft for draft in drafts if not str(draft).startswith(f"{folder.lake}/")}
    for draft in drafts:
        yield from _files_at(draft)
    named = {path for release in all_releases(folder) for path in release.part_files}
    parts = part_path(folder, "*")
    yield from (path for path in parts.parent.glob(parts.name) if path not in named)


def staged_files(folder: ProfileFolder) -> list[Path]:
    """What another program has half written in the tables, and may never finish."""
    if is_remote(folder.lake):
        return []
    return [path for pattern in STAGED for path in folder.lake.glob(pattern)]


def delete(paths: Iterable[Path]) -> None:
    """Remove files and whole folders, if they exist."""
    for path in list(paths):
        if path.is_dir():
            remove_folder(path)
        else:
            path.unlink(missing_ok=True)


def _writes_tables(folder: ProfileFolder) -> bool:
    """A copy of the home that has never run leaves no trace in a shared lake."""
    if not (folder.profile_file.exists() and folder.lake.exists()):
        return False
    return not is_shared(folder) or Claims(folder).own is not None


def _unneeded(folder: ProfileFolder, needed: set[Path]) -> list[Path]:
    present = stored_files(folder)
    listed = _listed(folder, {key.partition("/")[0] for key in present})
    unlisted = [folder.lake / key for key in sorted(present - listed)]
    unlisted += staged_files(folder)
    unneeded = [path for path in unlisted if path not in needed and not _may_be_in_the_making(path)]
    if not is_shared(folder):
        return unneeded
    shared = Claims(folder)
    for claim in shared.others:
        if count := sum(key_of(path) in claim.files for path in unneeded):
            kept = f"{count} files in {folder.lake} are kept for {claim.home}."
            warnings.warn(f"{kept} {shared.way_out(claim)}", stacklevel=1)
    return [path for path in unneeded if not shared.may_need(path)]


def _listed(folder: ProfileFolder, tables: set[str]) -> set[str]:
    """The files that some tables list now, and any at a release's version, as `table/name`."""
    from regrasp.storage.delta import DeltaFolder

    listed = {
        f"{table}/{name}" for table in tables for name in DeltaFolder(folder.lake / table).files()
    }
    for made in all_versions(folder.home).values():
        for table, version in made.tables.get(folder.name, {}).items():
            with suppress(DeltaLogError):
                names = DeltaFolder(folder.lake / table, version).files()
                listed.update(f"{table}/{name}" for name in names)
    return listed


def _may_be_in_the_making(path: Path) -> bool:
    """Whether another program may be about to commit a file, as OPTIMIZE does at its end."""
    is_own = OF_ONE_LOG.fullmatch(path.name) or log_of(path.name) == ALL_LOGS
    return not is_own and time.time_ns() - written(path)[1] < LONGEST_OPTIMIZE_S * NS_PER_S


def _files_at(path: Path) -> list[Path]:
    return [path] if path.is_file() else [below for below in path.rglob("*") if below.is_file()]
