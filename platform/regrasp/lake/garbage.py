"""Find what nothing needs, and delete files. Only `gc` and `erase` do."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from regrasp.home import Home, ProfileFolder
from regrasp.lake.files import NAME_DIGITS
from regrasp.lake.ledger import Ledger
from regrasp.lake.publish import require_sealed
from regrasp.lake.release import all_folders, all_releases, locked, part_path
from regrasp.places import refresh, remove_folder


def collect_garbage(home: Home, *, dry_run: bool) -> dict[Path, int]:
    """Delete caches, and what no release and no current table needs. Returns each file's size."""
    if not all_folders(home):
        return {}
    with locked(home):
        require_sealed(home)
        folders = all_folders(home)
        needed = {path for folder in folders for path in _needed_data(folder)}
        sizes = {
            path: path.stat().st_size
            for folder in folders
            for path in (*data_files(folder), *leftovers(folder), *_files_at(folder.cache))
            if path not in needed
        }
        if not dry_run:
            # After a crash a Delta table may still list files that the ledger has given up.
            for folder in folders:
                if folder.lake.exists():
                    Ledger(folder).commit()
            delete(sizes)
    return sizes


def data_files(folder: ProfileFolder, log_id: str = "") -> list[Path]:
    """The files of all logs or of one, current or not."""
    refresh(folder.lake)
    return sorted(folder.lake.glob(f"*/{log_id[:NAME_DIGITS]}*.parquet"))


def leftovers(folder: ProfileFolder) -> Iterator[Path]:
    """What killed writers left half written, and the parts that no manifest names."""
    for draft in {*folder.path.rglob(".draft-*"), *folder.lake.glob(".draft-*")}:
        yield from _files_at(draft)
    named = {sha256 for each in all_releases(folder) for sha256 in each.manifest.parts.values()}
    parts = part_path(folder, "*")
    yield from (path for path in parts.parent.glob(parts.name) if path.stem not in named)


def delete(paths: Iterable[Path]) -> None:
    """Remove files and whole folders, if they exist."""
    for path in list(paths):
        if path.is_dir():
            remove_folder(path)
        else:
            path.unlink(missing_ok=True)


def _needed_data(folder: ProfileFolder) -> Iterator[Path]:
    released = (files for each in all_releases(folder) for files in each.files.values())
    for files in chain([Ledger(folder).all_files()], released):
        yield from (file.path(folder.lake) for file in files)


def _files_at(path: Path) -> list[Path]:
    return [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]
