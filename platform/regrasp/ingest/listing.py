"""The files below a folder, and their first bytes, by which formats know their own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from regrasp.storage.outages import raise_if_outage, suppress_damage
from regrasp.storage.places import is_remote

FILESYSTEMS_OWN = "lost+found"

MAGIC_BYTES, HEAD_BYTES = 64, 4096
ZIP_MAGIC = b"PK\x03\x04"

_magic_by_file: ContextVar[dict[Path, bytes]] = ContextVar("magic_by_file")


def list_files(folder: Path) -> tuple[list[Path], dict[Path, str]]:
    """All regular files, and each folder or link that may hide more, with the reason.

    Hidden files and folders, such as a home, are left out. A link to a folder elsewhere is
    followed, unless it leads to files that are found anyway.
    """
    if is_remote(folder):
        return list(folder.files_below()), {}  # type: ignore[attr-defined]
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
            for entry in visible_entries(parent, unlisted):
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
    return sorted(files, key=lambda file: file.parts), dict(sorted(unlisted.items()))


def name_below(root: Path, path: Path) -> str:
    """As `relative_to` for a path that is known to lie below the root, and far quicker."""
    return "/".join(path.parts[len(root.parts) :])


def visible_entries(folder: Path, unlisted: dict[Path, str]) -> list[os.DirEntry[str]]:
    """By name. Unlike a path, an entry knows whether it is a file without asking the disk."""
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".")]
    except OSError as error:
        raise_if_outage(error)
        unlisted[folder] = str(error.strerror)
        return []
    own = (entry for entry in visible if entry.name != FILESYSTEMS_OWN)
    return sorted(own, key=lambda entry: entry.name)


@contextmanager
def caching_magic() -> Iterator[None]:
    """For one search, in which every format asks about every file: open each file only once."""
    token = _magic_by_file.set({})
    try:
        yield
    finally:
        _magic_by_file.reset(token)


def magic_of(path: Path) -> bytes:
    """Enough of a file's start to hold a magic number, or nothing if it cannot be read."""
    cached = _magic_by_file.get({})
    if (magic := cached.get(path)) is None:
        magic = cached[path] = head_of(path, MAGIC_BYTES)
    return magic


def head_of(path: Path, size: int = HEAD_BYTES) -> bytes:
    """The start of a file, or nothing if it cannot be read."""
    with suppress_damage(OSError), path.open("rb", buffering=min(size, HEAD_BYTES)) as file:
        return file.read(size)
    return b""
