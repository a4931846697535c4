"""What is said of a stored file that is gone, or no longer holds what was written."""

from pathlib import Path
from typing import Any, TypeVar, cast

from regrasp.core.errors import RegraspError
from regrasp.storage import stored

Content = TypeVar("Content")
MOST_SHARED = 20
_shared: dict[Path, tuple[tuple[int, ...], Any]] = {}


class DamagedError(RegraspError):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return (
            f"{self.path}: is missing or was changed. Restore it from a backup; "
            "`regrasp verify` names all such files."
        )


def load_shared(path: Path, kind: type[Content]) -> Content:
    """A large record, parsed once for as long as its file stays the same. Do not change it."""
    version = _version(path)
    known_version, known = _shared.get(path, (None, None))
    content = cast(Content, known) if known_version == version else load_intact(path, kind)
    _share(path, version, content)
    return content


def save_shared(path: Path, content: object) -> None:
    """Store a large record under its profile's lock, and spare `load_shared` the parsing."""
    stored.save(path, content)
    _share(path, _version(path), content)


def _version(path: Path) -> tuple[int, ...]:
    state = path.stat()
    return state.st_ino, state.st_size, state.st_ctime_ns


def _share(path: Path, version: tuple[int, ...], content: object) -> None:
    if path not in _shared and len(_shared) >= MOST_SHARED:
        _shared.clear()
    _shared[path] = version, content


def load_intact(path: Path, kind: type[Content]) -> Content:
    """A stored record, which must still be readable."""
    try:
        return stored.load(path, kind)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(path) from error
