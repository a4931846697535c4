"""Open a release. A pin reads its files directly, so it depends on no Delta retention setting."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from regrasp import stored
from regrasp.errors import UsageError, list_choices
from regrasp.home import Home, ProfileFolder
from regrasp.lake.files import DataFile, read_parquet
from regrasp.lake.manifest import Manifest
from regrasp.lake.samples import read_log
from regrasp.profile.load import parse_profile
from regrasp.profile.schema import Profile
from regrasp.records import Log

PIN = re.compile(r"(?P<name>[^@]+)(@(?P<version>\d{1,9}))?")


@dataclass(frozen=True)
class Release:
    """An immutable dataset version."""

    folder: ProfileFolder
    manifest: Manifest

    @property
    def pin(self) -> str:
        return self.manifest.pin

    @property
    def digest(self) -> str:
        return self.manifest.digest

    @cached_property
    def profile(self) -> Profile:
        """The profile as it was when the release was made."""
        return parse_profile(self.manifest.profile_toml, self.pin)

    def part(self, name: str) -> pa.Table:
        """One of the frozen tables in `manifest.PARTS`."""
        return read_parquet(part_path(self.folder, self.manifest.parts[name]))

    @cached_property
    def files(self) -> dict[str, list[DataFile]]:
        """The data files of each log."""
        by_log = defaultdict(list)
        for row in self.part("files").to_pylist():
            log_id = row.pop("log_id")
            by_log[log_id].append(DataFile(**row))
        return dict(by_log)

    def log(self, log_id: str) -> Log:
        """A log's streams at their native rates, with the profile's roles."""
        name, log_format = self._names_and_formats[log_id]
        log = read_log(self.folder.lake, self.files[log_id], name, log_format)
        return self.profile.assign_roles(log)

    @cached_property
    def _names_and_formats(self) -> dict[str, tuple[str, str]]:
        logs = self.part("logs").select(["log_id", "log", "format"]).to_pylist()
        return {log["log_id"]: (log["log"], log["format"]) for log in logs}


def open_release(home: Home, pin: str) -> Release:
    """The release `name@N`, or with a bare name the newest."""
    match = PIN.fullmatch(pin)
    if not match:
        raise UsageError(f'"{pin}" names no release. Write name@N, such as kitting@1.')
    folder = home.existing(match["name"])
    held = _versions(folder)
    version = int(match["version"] or max(held, default=0))
    if version not in held:
        pins = list_choices(pin, (f"{folder.name}@{each}" for each in held))
        raise UsageError(f'{home.path}: no release "{pin}". It has: {pins}.')
    return _load(folder, version)


def all_releases(folder: ProfileFolder) -> list[Release]:
    return [_load(folder, version) for version in _versions(folder)]


def newest_release(folder: ProfileFolder) -> Release | None:
    versions = _versions(folder)
    return _load(folder, versions[-1]) if versions else None


def manifest_path(folder: ProfileFolder, version: int) -> Path:
    return folder.releases / f"{version}.json"


def part_path(folder: ProfileFolder, sha256: str) -> Path:
    return folder.releases / "parts" / f"{sha256}.parquet"


def _versions(folder: ProfileFolder) -> Sequence[int]:
    names = [path.stem for path in folder.releases.glob("*.json")]
    return sorted(int(name) for name in names if name.isdecimal())


def _load(folder: ProfileFolder, version: int) -> Release:
    return Release(folder, stored.load(manifest_path(folder, version), Manifest))
