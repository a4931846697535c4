"""The recordings among the files of a folder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from regrasp.ingest.bags.parts import METADATA, listed_parts, numbered_parts, stem_of
from regrasp.ingest.bags.storage.sqlite import has_journal, journal_of
from regrasp.ingest.bags.storage.storages import Storage, storage_of
from regrasp.ingest.listing import name_below
from regrasp.ingest.source import Claim, LogSource
from regrasp.profile.logs import LogSettings


def find_bags(storage: Storage, root: Path, files: Sequence[Path], settings: LogSettings) -> Claim:
    """A file is named by its path, and a split bag by its folder or by what its parts share."""
    by_folder = defaultdict(list)
    for file in files:
        if storage_of(file) is storage:
            by_folder[file.parent].append(file)
    sources, companions = [], []
    for folder, bags in by_folder.items():
        for path, parts in _recordings(storage, folder, bags):
            name = root.name if path == root else name_below(root, path)
            journals = [journal_of(part) for part in parts if has_journal(part)]
            sources.append(LogSource(name, storage.name, (*parts, *journals)))
        beside = [bag.with_name(bag.name + suffix) for bag in bags for suffix in ("-wal", "-shm")]
        companions += [folder / METADATA, *bags, *beside]
    return Claim(sources, companions)


def _recordings(
    storage: Storage, folder: Path, files: Sequence[Path]
) -> Iterator[tuple[Path, list[Path]]]:
    listed = listed_parts(folder) if len(files) > 1 else []
    # Playing a compressed bag leaves a decompressed twin of each part. The listed one counts.
    by_stem = {stem_of(file): file for file in sorted(files, key=lambda file: file.name in listed)}
    stems = dict.fromkeys(stem_of(Path(name)) for name in listed)
    if parts := [by_stem[stem] for stem in stems if stem in by_stem]:
        yield folder if len(parts) > 1 else parts[0], parts
    rest = dict.fromkeys(file for file in files if stem_of(file) not in stems)
    for name, parts in list(numbered_parts(storage, list(rest))):
        yield folder if name == folder.name else folder / name, parts
        for part in parts:
            del rest[part]
    for file in rest:
        yield file, [file]
