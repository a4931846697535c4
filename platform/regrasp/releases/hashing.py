"""The hash of each log of a new release, worked out only for those that have changed."""

from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from regrasp.storage import stored
from regrasp.storage.home import ProfileFolder
from regrasp.storage.manifest import HASHED_PARTS, log_hashes, release_digest
from regrasp.storage.release import Release
from regrasp.storage.rows import among, by_log, without
from regrasp.storage.stored import DamagedError, load_intact

CACHE = "log-hashes.json"


def hashes_of(
    folder: ProfileFolder, parts: Mapping[str, pa.Table], newest: Release | None
) -> dict[str, str]:
    """What `log_hashes` gives of some parts."""
    known = _unchanged(folder, parts, newest) if newest else {}
    hashes = known | log_hashes(*(without(parts[name], "log_id", known) for name in HASHED_PARTS))
    stored.save(folder.cache / CACHE, hashes)
    return hashes


def _unchanged(
    folder: ProfileFolder, parts: Mapping[str, pa.Table], newest: Release
) -> dict[str, str]:
    """The cached hashes count only if they give the newest release's digest."""
    with suppress(DamagedError):
        known = load_intact(folder.cache / CACHE, dict[str, str])
        if newest.manifest.erased or release_digest(known.values()) != newest.digest:
            return {}
        changed = (_changed_logs(newest.part(name), parts[name]) for name in HASHED_PARTS)
        return {log_id: known[log_id] for log_id in known.keys() - set().union(*changed)}
    return {}


def _changed_logs(before: pa.Table, now: pa.Table) -> set[str]:
    """Logs are compared one by one only if those in both tables differ."""
    had, has = (set(rows["log_id"].unique().to_pylist()) for rows in (before, now))
    before, now = (among(rows, "log_id", had & has) for rows in (before, now))
    if before.equals(now):
        return had ^ has
    earlier = by_log(before)
    return (had ^ has) | {log_id for log_id, rows in by_log(now).items() if rows != earlier[log_id]}
