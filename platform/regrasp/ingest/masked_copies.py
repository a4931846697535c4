"""The hidden note in which `regrasp redact` lists the copies that it wrote into a folder."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from regrasp.storage.outages import suppress_damage
from regrasp.storage.places import is_remote
from regrasp.storage.stored import file_sha256

NOTE_FILE = ".regrasp-redacted"


class Written(NamedTuple):
    """A copy as it was written. One that differs has been edited or replaced by someone since."""

    name: str
    size: int
    sha256: str

    @classmethod
    def of(cls, name: str, content: Path) -> "Written":
        return cls(name, content.stat().st_size, file_sha256(content))


def note_copy(copy: Path, content: Path) -> None:
    """Note that `content` is about to become `copy`. A line is added, so a crash loses no other."""
    with copy.with_name(NOTE_FILE).open("a", encoding="ascii") as note:
        note.write("\n" + json.dumps(Written.of(copy.name, content)))


def copies_in(folder: Path) -> set[Written]:
    """All that was ever written into a folder. What cannot be read counts as someone else's."""
    copies = set()
    with suppress_damage(OSError):
        for line in (folder / NOTE_FILE).read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                copies.add(Written(*json.loads(line)))
    return copies


def masked_copies(files: Iterable[Path]) -> Iterator[Path]:
    """Those of the files that were written as copies, by name and size, so that none is read."""
    by_folder = defaultdict(list)
    for file in files:
        by_folder[file.parts[:-1]].append(file)
    for siblings in by_folder.values():
        folder = siblings[0].parent
        sizes = defaultdict(set)
        for copy in () if is_remote(folder) else copies_in(folder):
            sizes[copy.name].add(copy.size)
        for file in siblings if sizes else ():
            if file.name in sizes and file.stat().st_size in sizes[file.name]:
                yield file
