"""What is said of a stored file that is gone, or no longer holds what was written."""

from pathlib import Path
from typing import TypeVar

from regrasp.core.errors import RegraspError
from regrasp.storage import stored

Content = TypeVar("Content")


class DamagedError(RegraspError):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return (
            f"{self.path}: is missing or was changed. Restore it from a backup; "
            "`regrasp verify` names all such files."
        )


def load_intact(path: Path, kind: type[Content]) -> Content:
    """A stored record, which must still be readable."""
    try:
        return stored.load(path, kind)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(path) from error
