"""The names by which a labels file may call a log."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from regrasp.ingest.source import LogSource


def place_of(folder: Path, source: LogSource) -> Path:
    """A log's whole path. A bag that is itself the folder searched bears that folder's name."""
    is_the_folder = source.name == folder.name and not (folder / source.name).exists()
    return folder if is_the_folder else folder / source.name


class LogNames:
    """A log answers to any end of its path or its files' paths, with or without the suffix.

    The path from the labels file comes first, so `a.csv` can be told from `old/a.csv`.
    """

    def __init__(self, folder: Path, sources: Sequence[LogSource], below: Path) -> None:
        self._exact: dict[str, str] = {}
        self._loose: defaultdict[str, set[str]] = defaultdict(set)
        for source in sources:
            place = place_of(folder, source)
            if not place.is_relative_to(below):
                continue
            self._exact[place.relative_to(below).as_posix()] = source.name
            for path in {place, *source.files}:
                for ending in _endings(path):
                    self._loose[ending].add(source.name)

    def fitting(self, name: str) -> list[str]:
        """The logs that a name fits."""
        path = PurePosixPath(name.replace("\\", "/")).as_posix()
        if path in self._exact:
            return [self._exact[path]]
        return sorted(self._loose.get(fold(path), ()))


def _endings(path: Path) -> list[str]:
    parts = fold(path.as_posix()).split("/")
    endings = ["/".join(parts[first:]) for first in range(len(parts))]
    return [*endings, *(ending.removesuffix(fold(path.suffix)) for ending in endings)]


def fold(name: str) -> str:
    """macOS stores accents apart from their letters, and Windows ignores letter case."""
    return unicodedata.normalize("NFC", name).casefold()
