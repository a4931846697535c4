"""Tell that a full disk has ended a command, and which. Most libraries name no file."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from regrasp.core.errors import OutageError, RegraspError
from regrasp.storage.home import Home
from regrasp.storage.outages import NO_SPACE, causes, ran_out_of_space
from regrasp.storage.places import is_remote

FULL_BYTES, NEARLY_FULL_BYTES = 2**18, 2**26
"""A failed write deletes its draft, so some space may be free again."""


def full_disk_behind(error: Exception, stdout: TextIO) -> str | None:
    """The sentence to print, if the error comes of a full disk."""
    chain = causes(error)
    rooms = {place: room for place in _places() if (room := _room_at(place)) is not None}
    fullest = min(rooms, key=rooms.__getitem__, default=None)
    is_told = ran_out_of_space(error) or (
        isinstance(error, OutageError) and NO_SPACE.search(str(error))
    )
    # SQLite may say only "disk I/O error", and PyTorch "unexpected pos".
    is_foreign = not all(isinstance(cause, RegraspError) for cause in chain)
    if not fullest or not (is_told or (is_foreign and rooms[fullest] < FULL_BYTES)):
        return None
    files = (cause.filename for cause in chain if isinstance(cause, OSError) and cause.filename)
    advice = "free some space there, and run the command again."
    if _is_refused(stdout):
        return f"The disk that standard output goes to is full; {advice}"
    if isinstance(file := next(files, None), str | Path):
        folder = _existing(Path(file).absolute().parent)
        alike = (place for place in rooms if _disk_of(place) == _disk_of(folder))
        return f"The disk that holds {next(alike, folder)} is full; {advice}"
    if rooms[fullest] < NEARLY_FULL_BYTES:
        return f"The disk that holds {fullest} is full; {advice}"
    return f"A disk or a quota is full, probably that of {fullest}; {advice}"


def _is_refused(stream: TextIO) -> bool:
    """What could not be written is still in the buffer."""
    try:
        stream.flush()
    except OSError:
        return True
    return False


def _places() -> Iterator[Path]:
    """Where a command may write, those first that its user knows best."""
    words = [part for word in sys.argv[1:] for part in word.split("=", word.startswith("--"))]
    with suppress(RegraspError, OSError):
        home = Home.at(words[words.index("--home") + 1] if "--home" in words[:-1] else None)
        yield home.path
        if not is_remote(home.lakes):
            yield home.lakes
    for word in reversed(words):
        # A query is too long to be a name.
        with suppress(OSError):
            if (path := Path(word)).exists() or (os.sep in word and path.parent.is_dir()):
                yield path.absolute()
    with suppress(OSError):
        yield Path.cwd()
        yield Path(tempfile.gettempdir())
    yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def _room_at(place: Path) -> int | None:
    """The free bytes. None if nothing is ever written there."""
    with suppress(OSError):
        disk = os.statvfs(_existing(place))
        if disk.f_blocks and not disk.f_flag & os.ST_RDONLY:
            return 0 if disk.f_files and not disk.f_favail else disk.f_bavail * disk.f_frsize
    return None


def _disk_of(place: Path) -> int:
    return _existing(place).stat().st_dev


def _existing(place: Path) -> Path:
    return next(path for path in (place, *place.parents) if path.exists())
