"""The hash of each log of a new release, worked out only for those that have changed."""

from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from regrasp.storage import stored
from regrasp.storage.home import ProfileFolder
from regrasp.storage.manifest import HASHED_PARTS, log_hashes, release_digest
from regrasp.storage.release import Release
from regrasp.storage.rows import by_log, without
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
        for name in HASHED_PARTS:
            earlier = newest.part(name)
            if not earlier.equals(parts[name]):
                before, now = by_log(earlier), by_log(parts[name])
                known = {key: known[key] for key in known if before.get(key) == now.get(key)}
        return known
    return {}
