"""Freeze tables into a release."""

import hashlib
from collections.abc import Mapping, Sequence

import pyarrow as pa

from regrasp.core.records import CodeOrigin
from regrasp.core.software import running_software
from regrasp.profile.load import parse_profile
from regrasp.releases.as_stored import is_of_scan
from regrasp.releases.hashing import hashes_of, holds_the_same
from regrasp.storage import record, stored
from regrasp.storage.files import as_stored_rows, cut_by_content, parquet_bytes
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.manifest import (
    DIGEST_VERSION,
    INPUTS_VERSION,
    PARTS,
    STAND_INS,
    Manifest,
    Recipe,
    release_digest,
)
from regrasp.storage.release import (
    Release,
    all_folders,
    manifest_path,
    newest_release,
    part_path,
    versions,
)
from regrasp.storage.stored import DamagedError, file_sha256


def publish(
    folder: ProfileFolder,
    parts: Mapping[str, pa.Table],
    profile_toml: str,
    channels: Sequence[str],
    failed_checks: Sequence[str],
    suites: Mapping[str, bool],
    recipe: Recipe | None = None,
    source_profiles: Mapping[str, str] | None = None,
    plugins: Sequence[CodeOrigin] = (),
) -> Release:
    """The newest release if it holds the same and passed the same checks, else a new one."""
    newest = newest_release(folder)
    # Hashed as the newest was, so that an upgrade alone makes no release.
    version = newest.manifest.digest_version if newest else DIGEST_VERSION
    hashes = hashes_of(folder, parts, newest, version)
    if (
        newest
        and newest.manifest.failed_checks == tuple(failed_checks)
        and holds_the_same(newest, parts, hashes)
        and _reads_alike(newest, profile_toml)
    ):
        return newest
    if version != DIGEST_VERSION:
        hashes = hashes_of(folder, parts, newest, DIGEST_VERSION)
    manifest = Manifest(
        name=folder.name,
        version=next_version(folder, newest),
        digest=release_digest(hashes.values()),
        digest_version=DIGEST_VERSION,
        stand_ins=hashes.get(STAND_INS),
        created_at=record.now(),
        profile_toml=profile_toml,
        channels=tuple(channels),
        episodes=len(parts["episodes"]),
        failed_checks=tuple(failed_checks),
        parts=store_parts(folder, parts),
        suites=dict(suites),
        recipe=recipe,
        source_profiles=dict(source_profiles or {}),
        plugins=tuple(plugins),
        inputs_version=INPUTS_VERSION,
        software=running_software(),
    )
    seal(folder, manifest, overwrite=False)
    return Release(folder, manifest)


def _reads_alike(release: Release, profile_toml: str) -> bool:
    """Equal data may hide a difference: its models would still misread a beam that is too close."""
    if not any(map(is_of_scan, release.manifest.channels)):
        return True
    return release.profile.logs.as_stored == parse_profile(profile_toml, release.pin).logs.as_stored


def next_version(folder: ProfileFolder, newest: Release | None) -> int:
    """The record remembers a manifest that was lost, so its pin never comes to mean other data."""
    pins = (entry.subject.partition("@") for entry in record.entries(folder.home, "release"))
    taken = [int(version) for name, _, version in pins if name == folder.name]
    return max([*taken, newest.manifest.version if newest else 0]) + 1


def store_parts(folder: ProfileFolder, parts: Mapping[str, pa.Table]) -> dict[str, tuple[str, ...]]:
    """Store the files of each part under their SHA-256, and return those."""
    hashes = {}
    for name, schema in PARTS.items():
        rows = as_stored_rows(parts[name], schema)
        slices = cut_by_content(rows) if len(rows) else [rows]
        hashes[name] = tuple(_store_part(folder, parquet_bytes(piece)) for piece in slices)
    return hashes


def _store_part(folder: ProfileFolder, data: bytes) -> str:
    sha256 = hashlib.sha256(data).hexdigest()
    stored.write_if_different(part_path(folder, sha256), data)
    return sha256


def seal(folder: ProfileFolder, manifest: Manifest, *, overwrite: bool) -> None:
    """Enter a manifest's hash in the record, and only then let the manifest appear."""
    draft = stored.draft_path(folder.releases)
    try:
        stored.save(draft, manifest)
        details = {"digest": manifest.digest, "manifest": file_sha256(draft)}
        record.append(folder.home, "release", manifest.pin, details)
        path = manifest_path(folder, manifest.version)
        stored.write_whole(path, draft.read_bytes(), overwrite=overwrite)
    finally:
        draft.unlink(missing_ok=True)


def require_sealed(home: Home) -> None:
    """What deletes files must not go by a manifest that was changed, nor seal one anew."""
    sealed = {entry.details.get("manifest") for entry in record.entries(home, "release")}
    for folder in all_folders(home):
        for version in versions(folder):
            if file_sha256(path := manifest_path(folder, version)) not in sealed:
                raise DamagedError(path)
