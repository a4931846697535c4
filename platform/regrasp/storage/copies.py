"""Files that regrasp wrote outside the home from some logs. `erase` lists them for their owner."""

from collections.abc import Collection, Iterable
from pathlib import Path

from regrasp.core.errors import UsageError
from regrasp.storage import record
from regrasp.storage.home import Home

KIND = "copy"


def note_copy(home: Home, path: Path, log_ids: Iterable[str]) -> None:
    record.append(home, KIND, str(path.resolve()), {"logs": sorted(set(log_ids))})


def copies_of(home: Home, log_ids: Collection[str]) -> list[str]:
    """A path that was written again holds what was written last."""
    held = {entry.subject: entry.details["logs"] for entry in record.entries(home, KIND)}
    return sorted(path for path, logs in held.items() if not set(log_ids).isdisjoint(logs))


def require_free(home: Home, path: Path, *beside: Path) -> None:
    """Refuse to write over a file, or those that go with it, unless this home wrote it before."""
    taken = [file for file in (path, *beside) if file.exists()]
    if taken and str(path.resolve()) not in _paths_written(home):
        raise UsageError(
            f"{taken[0]}: this would overwrite a file that regrasp did not write. Name another."
        )


def _paths_written(home: Home) -> set[str]:
    exports = {str(entry.details["path"]) for entry in record.entries(home, "export")}
    return exports | {entry.subject for entry in record.entries(home, KIND)}
