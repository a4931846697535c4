"""Find the logs that a user means: by a file's content, by its path, by name or by hash."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UnreadableLogError
from regrasp.privacy.stand_ins import restored
from regrasp.profile.load import load_profile
from regrasp.storage.home import Home
from regrasp.storage.places import place
from regrasp.storage.release import Release
from regrasp.storage.rows import among

FEWEST_HASH_DIGITS = 8
SIGHTINGS = pa.schema(
    [
        ("profile", pa.string()),
        ("log_id", pa.string()),
        ("log", pa.string()),
        ("raw_files", pa.list_(pa.string())),
    ]
)
"""A row for each place in a home that refers to a log."""


def seen_in(releases: Iterable[Release]) -> pa.Table:
    """The logs that releases hold, left out, or held until they were erased."""
    tables = [SIGHTINGS.empty_table()]
    for release in releases:
        for name in "logs", "quarantined", "excluded":
            part = release.part(name)
            known = part.select(
                [column for column in SIGHTINGS.names if column in part.column_names]
            )
            tables.append(known.append_column("profile", pa.repeat(release.folder.name, len(part))))
        erased = pa.array(list(release.manifest.erased), pa.string())
        tables.append(pa.table({"log_id": erased}))
    references = pa.concat_tables(tables, promote_options="default")
    return references.filter(references["log_id"].is_valid())


def ids_by_content(home: Home, log: str) -> set[str]:
    """The ids of the recordings at a path, as each of the home's profiles would read them."""
    from regrasp.ingest.reader import find_logs, identify

    ids: set[str] = set()
    if not place(log).exists():
        return ids
    profiles = (load_profile(home.folder(name).profile_file) for name in home.names())
    for source in {source for profile in profiles for source in find_logs(log, profile.logs)}:
        with suppress(UnreadableLogError):
            ids.add(identify(source))
    return ids


def logs_meant(home: Home, log: str, by_content: Collection[str], references: pa.Table) -> set[str]:
    """The ids of the logs that some text means, by the first way of matching that finds any."""
    stored, secret = references["log"].to_pylist(), cache(home.secret)
    real = pa.array([name and restored(name, log, secret) for name in stored], pa.string())
    references = references.set_column(references.column_names.index("log"), "log", real)
    rows = next(filter(len, _matches(log, by_content, references)), references[:0])
    return set(rows["log_id"].to_pylist())


def _matches(log: str, by_content: Collection[str], references: pa.Table) -> Iterator[pa.Table]:
    yield among(references, "log_id", by_content)
    # One file of several has no id of its own, and a deleted file none at all.
    files = references["raw_files"].combine_chunks()
    is_there = pc.is_in(files.flatten(), pa.array([str(place(log).resolve())]))
    yield references.take(files.value_parent_indices().filter(is_there))
    if not Path(log).is_file():
        yield references.filter(pc.equal(references["log"], log))
        yield references.filter(pc.ends_with(references["log"], f"/{log}"))
    if len(log) >= FEWEST_HASH_DIGITS:
        yield references.filter(pc.starts_with(references["log_id"], log.lower()))
