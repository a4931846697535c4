"""What is said of a stored file that is gone, or no longer holds what was written."""

from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from regrasp import stored
from regrasp.errors import RegraspError

Content = TypeVar("Content")
MOST_SHARED = 20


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
    state = path.stat()
    content: Content = _load_once(path, kind, state.st_ino, state.st_size, state.st_ctime_ns)  # type: ignore[arg-type]
    return content


@lru_cache(maxsize=MOST_SHARED)
def _load_once(path: Path, kind: type[Any], *state: int) -> Any:
    return load_intact(path, kind)


def load_intact(path: Path, kind: type[Content]) -> Content:
    """A stored record, which must still be readable."""
    try:
        return stored.load(path, kind)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(path) from error
