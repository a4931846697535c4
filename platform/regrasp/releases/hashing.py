"""The hash of each log of a new release, worked out only for those that have changed."""

from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.storage import stored
from regrasp.storage.files import KEYLESS
from regrasp.storage.home import ProfileFolder
from regrasp.storage.manifest import (
    HASHED_PARTS,
    STAND_INS,
    hash_of_stand_ins,
    log_hashes,
    release_digest,
    with_stand_ins,
)
from regrasp.storage.release import Release
from regrasp.storage.rows import among, by_log, without
from regrasp.storage.stored import DamagedError, load_intact

CACHE = "log-hashes.json"


def hashes_of(
    folder: ProfileFolder, parts: Mapping[str, pa.Table], newest: Release | None, version: int
) -> dict[str, str]:
    """What `stored_hashes` will give of some parts."""
    hashes = _unchanged(folder, parts, newest, version) if newest else {}
    files, episodes, labels = (without(parts[name], "log_id", hashes) for name in HASHED_PARTS)
    hashes |= log_hashes(files, episodes, labels, version)
    is_due = version > 1 and STAND_INS not in hashes
    if is_due and (shared := hash_of_stand_ins(parts["episodes"], parts["labels"])):
        hashes[STAND_INS] = shared
    stored.save(folder.cache / CACHE, hashes)
    return hashes


def holds_the_same(
    release: Release, parts: Mapping[str, pa.Table], hashes: Mapping[str, str]
) -> bool:
    """`hashes` are those of the parts. They do not show a name put for another, or a new key."""
    if release_digest(hashes.values()) != release.digest:
        return False
    if (keyed := _keyed_hashes(parts["files"])) and keyed != _keyed_hashes(release.part("files")):
        return False
    if STAND_INS not in hashes:
        return True
    held = with_stand_ins(release.part("episodes"), release.part("labels"))
    return bool(held.equals(with_stand_ins(parts["episodes"], parts["labels"])))


def _keyed_hashes(files: pa.Table) -> set[str]:
    hashes = files["row_hash"]
    return set(hashes.filter(pc.match_substring(hashes, KEYLESS)).to_pylist())


def _unchanged(
    folder: ProfileFolder, parts: Mapping[str, pa.Table], newest: Release, version: int
) -> dict[str, str]:
    """The cached hashes count only if they give the newest release's digest."""
    if newest.manifest.erased or newest.manifest.digest_version != version:
        return {}
    with suppress(DamagedError):
        known = load_intact(folder.cache / CACHE, dict[str, str])
        if release_digest(known.values()) != newest.digest:
            return {}
        changed = set().union(
            *(_changed_logs(newest.part(name), parts[name]) for name in HASHED_PARTS)
        )
        return (
            {key: known[key] for key in known.keys() - changed - {STAND_INS}} if changed else known
        )
    return {}


def _changed_logs(before: pa.Table, now: pa.Table) -> set[str]:
    """Logs are compared one by one only if those in both tables differ."""
    had, has = (set(rows["log_id"].unique().to_pylist()) for rows in (before, now))
    before, now = (among(rows, "log_id", had & has) for rows in (before, now))
    if before.equals(now):
        return had ^ has
    earlier = by_log(before)
    return (had ^ has) | {log_id for log_id, rows in by_log(now).items() if rows != earlier[log_id]}
