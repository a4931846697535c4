"""The files below a folder, and the places below it that could not be looked into."""

import os
from dataclasses import dataclass
from pathlib import Path

from regrasp.storage.outages import raise_if_outage
from regrasp.storage.places import is_remote

FILESYSTEMS_OWN = "lost+found"


@dataclass(frozen=True)
class FolderListing:
    """`unlisted` gives the reason for each folder or link that may hide more files."""

    files: list[Path]
    unlisted: dict[Path, str]


def list_files(folder: Path) -> FolderListing:
    """All regular files, except hidden ones and those in hidden folders, such as a home.

    A link to a folder elsewhere is followed, unless it leads to files that are found anyway.
    """
    if is_remote(folder):
        return FolderListing(list(folder.files_below()), {})  # type: ignore[attr-defined]
    files: list[Path] = []
    unlisted: dict[Path, str] = {}
    roots, walked = [folder], set[Path]()
    for root in roots:
        pending = [root]
        while pending:
            parent = pending.pop()
            if (real := parent.resolve()) in walked:
                continue
            walked.add(real)
            folders = []
            for entry in _entries(parent, unlisted):
                path = parent / entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                elif entry.is_file(follow_symlinks=False) or path.is_file():
                    files.append(path)
                elif entry.is_symlink() and not path.exists():
                    unlisted[path] = "The link leads nowhere"
                elif path.is_dir() and not real.is_relative_to(path.resolve()):
                    roots.append(path)
            pending += reversed(folders)
    return FolderListing(sorted(files, key=lambda file: file.parts), dict(sorted(unlisted.items())))


def name_below(root: Path, path: Path) -> str:
    """As `relative_to` for a path that is known to lie below the root, and far quicker."""
    return "/".join(path.parts[len(root.parts) :])


def _entries(folder: Path, unlisted: dict[Path, str]) -> list[os.DirEntry[str]]:
    """By name. Unlike a path, an entry knows whether it is a file without asking the disk."""
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if _is_visible(entry.name)]
    except OSError as error:
        raise_if_outage(error)
        unlisted[folder] = str(error.strerror)
        return []
    return sorted(visible, key=lambda entry: entry.name)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != FILESYSTEMS_OWN
