"""Files that regrasp wrote outside the home from some logs. `erase` lists them for their owner."""

from collections.abc import Collection, Iterable
from pathlib import Path

from regrasp.home import Home
from regrasp.lake import record

KIND = "copy"


def note_copy(home: Home, path: Path, log_ids: Iterable[str]) -> None:
    record.append(home, KIND, str(path.resolve()), {"logs": sorted(set(log_ids))})


def copies_of(home: Home, log_ids: Collection[str]) -> list[str]:
    """A path that was written again holds what was written last."""
    held = {entry.subject: entry.details["logs"] for entry in record.entries(home, KIND)}
    return sorted(path for path, logs in held.items() if not set(log_ids).isdisjoint(logs))
