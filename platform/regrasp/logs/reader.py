"""The one reader in front of every format."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from regrasp.errors import UnreadableLogError, UsageError
from regrasp.logs.formats import FORMATS
from regrasp.logs.own_output import OwnOutput, without_own_folders, without_own_output
from regrasp.logs.source import Format, LogSource, file_sha256, hash_files, id_of_hashes
from regrasp.outages import watching_the_store
from regrasp.places import is_remote, place, refresh
from regrasp.profile.logs import LogSettings
from regrasp.records import Frame, Log

DEFAULTS = LogSettings()


@dataclass(frozen=True)
class Found:
    """The recordings at a path, and what was passed over there because regrasp wrote it."""

    sources: list[LogSource]
    own_output: list[OwnOutput]


def find_logs(path: str | Path, settings: LogSettings = DEFAULTS) -> list[LogSource]:
    """The recordings in a file, a container or a folder and all below it, sorted by name.

    What regrasp itself wrote below the folder, such as an export, is no recording.
    """
    return search(path, settings).sources


@watching_the_store()
def search(path: str | Path, settings: LogSettings = DEFAULTS) -> Found:
    """As `find_logs`, with what was passed over."""
    path = place(path).absolute()
    refresh(path)
    if not path.exists():
        raise UsageError(f"{path}: no such file or folder. Give a log, or a folder of logs.")
    root, unclaimed, own = path.parent, [path], list[OwnOutput]()
    if path.is_dir():
        root, (unclaimed, own) = path, without_own_output(path, _all_files(path))
    sources: list[LogSource] = []
    for log_format in FORMATS:
        claim = log_format.find(root, unclaimed, settings)
        sources += claim.sources
        claimed = {*claim.companions, *(file for each in claim.sources for file in each.files)}
        unclaimed = [file for file in unclaimed if file not in claimed]
    return Found(sorted(sources, key=lambda source: source.name), own)


@watching_the_store()
def read(log: str | Path | LogSource, settings: LogSettings = DEFAULTS) -> Log:
    """Decode one recording, given by its path or as `find_logs` returned it."""
    source = log if isinstance(log, LogSource) else _only_log(log, settings)
    decoded = _format_of(source).read(source, settings)
    return replace(decoded, frames=partial(read_frames, source, settings=settings))


def read_frames(source: LogSource, stream: str, settings: LogSettings) -> Iterator[Frame]:
    """The raw content of a media stream, one frame for each row of its table."""
    return _format_of(source).frames(source, stream, settings)


@watching_the_store()
def identify(source: LogSource) -> str:
    """The recording's `log_id`, which depends on its content and not on where it lies."""
    return _format_of(source).identify(source)


@watching_the_store()
def identify_files(source: LogSource) -> tuple[str, tuple[str, ...]]:
    """The `log_id`, and the SHA-256 of each file if the recording is made of whole files."""
    if _format_of(source).identify is not hash_files:
        return identify(source), ()
    hashes = tuple(map(file_sha256, source.files))
    return id_of_hashes(hashes), hashes


def _format_of(source: LogSource) -> Format:
    return next(each for each in FORMATS if each.name == source.format)


def _only_log(path: str | Path, settings: LogSettings) -> LogSource:
    sources = find_logs(path, settings)
    if not sources:
        known = ", ".join(each.name for each in FORMATS)
        raise UnreadableLogError(f"{path}: holds no log in a known format ({known}).")
    if len(sources) > 1:
        raise UsageError(
            f"{path}: holds {len(sources)} logs. List them with find_logs() and read each."
        )
    return sources[0]


def files_below(folder: Path) -> list[Path]:
    """The files that may be logs or describe them: none of an export, a home or the like."""
    return without_own_folders(folder, _all_files(folder))[0]


def _all_files(folder: Path) -> list[Path]:
    """All regular files, except hidden ones and those in hidden folders, such as a home.

    A link to a folder elsewhere is followed, unless it leads to files that are found anyway.
    """
    files: list[Path] = []
    if is_remote(folder):
        return list(folder.files_below())  # type: ignore[attr-defined]
    roots, walked = [folder], set()
    for root in roots:
        for parent, folders, names in os.walk(root):
            if (real := Path(parent).resolve()) in walked:
                folders.clear()
                continue
            walked.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            links = filter(Path.is_symlink, (Path(parent, name) for name in folders))
            roots += [link for link in links if not real.is_relative_to(link.resolve())]
            files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if file.is_file())
