"""The names by which a labels file may call a log."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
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
        self._folder, depth = folder, len(below.parts)
        self._by_path: dict[str, LogSource] = {}
        for source in sources:
            parts = _parts_of_place(folder, source)
            if parts[:depth] == below.parts:
                self._by_path["/".join(parts[depth:]) or "."] = source

    def fitting(self, name: str) -> list[str]:
        """The logs that a name fits."""
        if name not in self._by_path:
            name = PurePosixPath(name.replace("\\", "/")).as_posix()
        if name in self._by_path:
            return [self._by_path[name].name]
        return sorted(self._by_ending.get(fold(name), ()))

    @cached_property
    def _by_ending(self) -> dict[str, set[str]]:
        """Built only if some row gives less than a log's whole path."""
        names = defaultdict(set)
        for source in self._by_path.values():
            for path in {place_of(self._folder, source), *source.files}:
                for ending in _endings(path):
                    names[ending].add(source.name)
        return names


def _parts_of_place(folder: Path, source: LogSource) -> tuple[str, ...]:
    if source.name == folder.name:
        return place_of(folder, source).parts
    return (*folder.parts, *source.name.split("/"))


def _endings(path: Path) -> list[str]:
    parts = fold(path.as_posix()).split("/")
    endings = ["/".join(parts[first:]) for first in range(len(parts))]
    suffix = fold(path.suffix)
    return [*endings, *(ending.removesuffix(suffix) for ending in endings)]


def fold(name: str) -> str:
    """macOS stores accents apart from their letters, and Windows ignores letter case."""
    return unicodedata.normalize("NFC", name).casefold()
