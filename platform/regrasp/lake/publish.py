"""Freeze tables into a release."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import pyarrow as pa

from regrasp import stored
from regrasp.home import ProfileFolder
from regrasp.lake.files import parquet_bytes
from regrasp.lake.manifest import PARTS, Manifest, release_digest
from regrasp.lake.release import Release, manifest_path, newest_release, part_path


def publish(
    folder: ProfileFolder,
    parts: Mapping[str, pa.Table],
    profile_toml: str,
    channels: Sequence[str],
    failed_checks: Sequence[str],
) -> Release:
    """The newest release if it holds the same and passed the same checks, else a new one."""
    digest = release_digest(parts["files"], parts["episodes"], parts["labels"])
    newest = newest_release(folder)
    if newest and (newest.digest, newest.manifest.failed_checks) == (digest, tuple(failed_checks)):
        return newest
    manifest = Manifest(
        name=folder.name,
        version=newest.manifest.version + 1 if newest else 1,
        digest=digest,
        created_at=datetime.now(UTC).replace(microsecond=0),
        profile_toml=profile_toml,
        channels=tuple(channels),
        episodes=len(parts["episodes"]),
        failed_checks=tuple(failed_checks),
        parts={name: _store(folder, parts[name].cast(schema)) for name, schema in PARTS.items()},
    )
    stored.save(manifest_path(folder, manifest.version), manifest, overwrite=False)
    return Release(folder, manifest)


def _store(folder: ProfileFolder, part: pa.Table) -> str:
    data = parquet_bytes(part)
    sha256 = hashlib.sha256(data).hexdigest()
    stored.write_whole(part_path(folder, sha256), data)
    return sha256
