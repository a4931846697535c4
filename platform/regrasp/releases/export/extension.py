"""Where export formats are registered."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from regrasp.align.examples import Clock
from regrasp.engine.extensions import ExtensionPoint
from regrasp.storage.release import Release


@dataclass(frozen=True)
class ExportFormat:
    """A layout of files that `regrasp dataset export --format` can write."""

    name: str
    """In lower case."""
    write: Callable[[Release, Path, Clock], dict[str, str]]
    """Fills an empty folder, and returns the pattern of each Parquet table's files by its name."""


EXPORT_FORMATS = ExtensionPoint("exports", ExportFormat)
