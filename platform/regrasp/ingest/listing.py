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
    entries: list[Path] = []
    unlisted: dict[Path, str] = {}

    def note(error: OSError) -> None:
        raise_if_outage(error)
        unlisted[Path(error.filename)] = str(error.strerror)

    roots, walked = [folder], set()
    for root in roots:
        for parent, folders, names in os.walk(root, onerror=note):
            if (real := Path(parent).resolve()) in walked:
                folders.clear()
                continue
            walked.add(real)
            folders[:] = sorted(name for name in folders if _is_users(name))
            links = filter(Path.is_symlink, (Path(parent, name) for name in folders))
            roots += [link for link in links if not real.is_relative_to(link.resolve())]
            entries += [Path(parent, name) for name in names if _is_users(name)]
    files = []
    for entry in sorted(entries):
        if entry.is_file():
            files.append(entry)
        elif entry.is_symlink() and not entry.exists():
            unlisted[entry] = "The link leads nowhere"
    return FolderListing(files, unlisted)


def _is_users(name: str) -> bool:
    return not name.startswith(".") and name != FILESYSTEMS_OWN
