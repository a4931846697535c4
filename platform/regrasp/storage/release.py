"""Open a release. It reads the files of its manifest, whatever has happened to the Delta logs."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

import pyarrow as pa

from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp.core.records import Episode, Frame, Log
from regrasp.core.schemas import MEDIA, undescribed
from regrasp.profile.load import parse_profile, set_key
from regrasp.profile.schema import Profile
from regrasp.storage import record
from regrasp.storage.files import DataFile, read_parquet
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.locks import Lock
from regrasp.storage.manifest import INPUTS_VERSION, PARTS, Manifest
from regrasp.storage.media import read_frames, read_rows
from regrasp.storage.pack import pack_meant
from regrasp.storage.rows import among
from regrasp.storage.samples import read_log
from regrasp.storage.stored import DamagedError, file_sha256, load_intact
from regrasp.storage.tombstones import erased_while_open, erasures_affecting

PIN = re.compile(r"(?P<name>[^@]+)(@(?P<version>\d{1,7}))?")
DIGEST = re.compile(r"((?P<name>[^@]+)@)?(sha256:)?(?P<digits>[0-9a-fA-F]{8,64})")


@dataclass(frozen=True)
class Release:
    """An immutable dataset version."""

    folder: ProfileFolder
    manifest: Manifest
    episode_ids: frozenset[str] | None = None
    """If given, it shows these episodes alone."""

    def only(self, episode_ids: Iterable[str]) -> "Release":
        return replace(self, episode_ids=frozenset(episode_ids))

    @property
    def pin(self) -> str:
        return self.manifest.pin

    @property
    def digest(self) -> str:
        return self.manifest.digest

    @cached_property
    def profile_toml(self) -> str:
        """The text of the profile with which its logs are read as they were for the release."""
        return self._as_it_was_read(self.manifest.profile_toml)

    @cached_property
    def source_tomls(self) -> dict[str, str]:
        """With a recipe: the same of each profile that its logs came from, by name."""
        texts = self.manifest.source_profiles
        return {name: self._as_it_was_read(text) for name, text in texts.items()}

    @property
    def tomls_of_logs(self) -> dict[str, str]:
        """By name, the profiles that its logs came from: its sources', or else its own."""
        return self.source_tomls or {self.manifest.name: self.profile_toml}

    @cached_property
    def profile(self) -> Profile:
        """The profile as it was when the release was made."""
        return parse_profile(self.profile_toml, self.pin)

    def profile_of(self, log_id: str) -> Profile:
        """The profile that a log was read with. In a merged release they differ."""
        return self._source_profiles.get(self.files[log_id][0].owner, self.profile)

    def part(self, name: str) -> pa.Table:
        """One of the frozen tables in `manifest.PARTS`."""
        # An earlier release lacks the newer columns, which are then null.
        pieces = [*map(self._read_part, self.manifest.parts[name]), _without_rows(name)]
        rows = pa.concat_tables(pieces, promote_options="default").combine_chunks()
        if self.episode_ids is None:
            return rows
        if "episode_id" in rows.column_names:
            return among(rows, "episode_id", self.episode_ids)
        return among(rows, "log_id", self.part("episodes")["log_id"])

    @cached_property
    def files(self) -> dict[str, list[DataFile]]:
        """The data files of each log."""
        by_log = defaultdict(list)
        for row in self.part("files").to_pylist():
            log_id = row.pop("log_id")
            by_log[log_id].append(DataFile(**row))
        return dict(by_log)

    @property
    def all_files(self) -> list[DataFile]:
        return list(chain(*self.files.values()))

    def log(self, log_id: str) -> Log:
        """A log's streams at their native rates, with the profile's roles."""
        name, log_format = self._names_and_formats[log_id]
        log = read_log(self.folder.lake, self.files[log_id], name, log_format)
        return self.profile_of(log_id).assign_roles(log)

    def media(self, episode: Episode) -> pa.Table:
        """The rows of the `media` table that touch an episode."""
        parts = list(read_rows(self.folder.lake, self.files[episode.log_id], episode.span_ns))
        return pa.concat_tables(parts) if parts else MEDIA.empty_table()

    def frames(self, episode: Episode, stream: str) -> Iterator[Frame]:
        """An episode's de-identified frames from one camera, cloud or microphone."""
        return read_frames(self.folder.lake, self.files[episode.log_id], stream, episode.span_ns)

    @property
    def part_files(self) -> dict[Path, str]:
        """The files of all its parts, each with its SHA-256."""
        hashes = chain(*self.manifest.parts.values())
        return {part_path(self.folder, sha256): sha256 for sha256 in hashes}

    def _read_part(self, sha256: str) -> pa.Table:
        path = part_path(self.folder, sha256)
        if not path.exists() or file_sha256(path) != sha256:
            raise self._loss_of(path)
        return read_parquet(path)

    def _loss_of(self, part: Path) -> RegraspError:
        """An erasure writes a release's parts anew, and deletes those that this manifest names."""
        if _load(self.folder, self.manifest.version).manifest.parts == self.manifest.parts:
            return DamagedError(part)
        return erased_while_open(erasures_affecting(self.folder.home, self.pin))

    @cached_property
    def _source_profiles(self) -> dict[str | None, Profile]:
        return {name: parse_profile(text, self.pin) for name, text in self.source_tomls.items()}

    def _as_it_was_read(self, profile_toml: str) -> str:
        if self.manifest.inputs_version >= INPUTS_VERSION:
            return profile_toml
        return set_key(profile_toml, "logs", "as_stored", True)

    @cached_property
    def _names_and_formats(self) -> dict[str, tuple[str, str]]:
        logs = self.part("logs").select(["log_id", "log", "format"]).to_pylist()
        return {log["log_id"]: (log["log"], log["format"]) for log in logs}


def open_release(home: Home, pin: str, *, without_erased: bool = False) -> Release:
    """A release whose data is to be read. If some of it was erased, the caller must accept that."""
    release = find_release(home, pin)
    erasures = erasures_affecting(home, release.pin)
    if unfinished := [erasure.log_id for erasure in erasures if erasure.unfinished]:
        raise RegraspError(
            f"{release.pin}: an erasure was interrupted. Finish it: regrasp erase {unfinished[0]}"
        )
    if (erasures or release.manifest.erased) and not without_erased:
        raise RegraspError(
            "\n".join([f"{release.pin} is no longer whole.", *map(str, erasures)])
            + "\nUse a later release, or ask for the rest: without_erased=True in Python, "
            "--without-erased with `regrasp query`, `dataset create`, `stats` or `export`."
        )
    return release


def open_checked(
    home: Home,
    pin: str | Path,
    *,
    without_erased: bool = False,
    despite_failed_checks: bool = False,
) -> Release:
    """A release whose data leaves regrasp. The caller must accept one that failed its checks."""
    release = open_release(*wherever(home, pin), without_erased=without_erased)
    if not release.manifest.failed_checks or despite_failed_checks:
        return release
    passed = [
        other.pin for other in all_releases(release.folder) if not other.manifest.failed_checks
    ]
    instead = (
        f"use {passed[-1]}, the newest that passed" if passed else "mend the cause and run again"
    )
    raise RegraspError(
        "\n".join([f"{release.pin} failed its checks.", *release.manifest.failed_checks])
        + f"\nEither {instead}, or accept this one: despite_failed_checks=True in Python, "
        "--despite-failed-checks with `regrasp query`, `dataset stats` or `export`."
    )


def wherever(home: Home, pin: str | Path) -> tuple[Home, str]:
    """For what only reads, a pack's folder may stand for a pin. It is then the home as well."""
    if not (pack := pack_meant(home, pin)):
        return home, str(pin)
    pack.require_as_written(manifest_path(*locate(pack.home, own := pack.contents().release)))
    return pack.home, own


def find_release(home: Home, pin: str) -> Release:
    """The release `name@N`, a digest's, or a bare name's newest, whatever was erased from it."""
    folder, version = locate(home, pin)
    return _load(folder, version)


def locate(home: Home, pin: str) -> tuple[ProfileFolder, int]:
    """The folder and version of a release that exists."""
    if pack_meant(home, pin):
        raise UsageError(f"{pin}: is a pack. Take it into the home first: regrasp unpack {pin}")
    match = PIN.fullmatch(pin.strip())
    if (digest := DIGEST.fullmatch(pin.strip())) and pin.strip() not in _names(home):
        found = _with_digest(home, digest["digits"].lower(), digest["name"])
        return found.folder, found.manifest.version
    if not match:
        raise UsageError(f'"{pin}" names no release. Write name@N, such as kitting@1.')
    folder = home.folder(match["name"])
    held = versions(folder)
    version = int(match["version"] or max(held, default=0))
    if version not in held:
        folders = [folder] if held else all_folders(home)
        pins = [f"{owner.name}@{number}" for owner in folders for number in versions(owner)]
        way_out = "" if pins else " Make one with `regrasp run LOGS`, or name another home."
        raise UsageError(
            f'{home.path}: no release "{pin}". It has: {list_choices(pin, pins)}.{way_out}'
        )
    return folder, version


def _with_digest(home: Home, start: str, name: str | None) -> Release:
    """Of several with the same data, the newest, but a profile's own before one derived from it."""
    releases = all_releases(home.folder(name)) if name else every_release(home)
    found = [release for release in releases if release.digest.startswith(start)]
    if not found:
        raise UsageError(
            f"{home.path}: no release {f'of {name} ' if name else ''}has the digest {start}. "
            "`regrasp dataset list` shows those that it has, and `regrasp unpack` takes one in."
        )
    if len({release.digest for release in found}) > 1:
        pins = list_choices("", (release.pin for release in found))
        raise UsageError(f"{start} begins several digests, those of {pins}. Give more of it.")

    def rank(release: Release) -> tuple[object, ...]:
        manifest = release.manifest
        is_sound = not manifest.erased, not manifest.failed_checks
        return *is_sound, not manifest.recipe, manifest.created_at, manifest.version

    return max(found, key=rank)


def all_folders(home: Home) -> list[ProfileFolder]:
    """The folders of the profiles, and of the datasets that were derived or unpacked."""
    return list(map(home.folder, _names(home)))


def _names(home: Home) -> list[str]:
    released = {path.parent.name for path in home.path.glob("profiles/*/releases")}
    return sorted({*home.names(), *released})


@contextmanager
def locked(
    home: Home, names: Collection[str] | None = None, check: Callable[[], object] | None = None
) -> Iterator[None]:
    """Wait until nothing else writes to the folders of these names, or to any of the home.

    Releases refer to files across its folders. `check` is called before any wait.
    """
    once = cache(check) if check else None
    with ExitStack() as locks:
        locks.enter_context(Lock(home.path / ".lock", f"the home {home.path}").after(once))
        for folder in all_folders(home):
            if names is None or folder.name in names:
                locks.enter_context(folder.lock().after(once))
        yield


def every_release(home: Home) -> list[Release]:
    return [release for folder in all_folders(home) for release in all_releases(folder)]


def all_releases(folder: ProfileFolder) -> list[Release]:
    return [_load(folder, version) for version in versions(folder)]


def newest_release(folder: ProfileFolder) -> Release | None:
    held = versions(folder)
    return _load(folder, held[-1]) if held else None


def is_sealed(release: Release) -> bool:
    """Whether its manifest is one that the record holds the hash of."""
    entries = record.entries(release.folder.home, "release", release.pin)
    found = file_sha256(manifest_path(release.folder, release.manifest.version))
    return any(entry.details.get("manifest") == found for entry in entries)


def manifest_path(folder: ProfileFolder, version: int) -> Path:
    return folder.releases / f"{version}.json"


def part_path(folder: ProfileFolder, sha256: str) -> Path:
    return folder.releases / "parts" / f"{sha256}.parquet"


def versions(folder: ProfileFolder) -> Sequence[int]:
    names = [path.stem for path in folder.releases.glob("*.json")]
    return sorted(int(name) for name in names if name.isdecimal())


@cache
def _without_rows(part: str) -> pa.Table:
    return pa.Table.from_batches([], undescribed(PARTS[part]))


def _load(folder: ProfileFolder, version: int) -> Release:
    return Release(folder, load_intact(manifest_path(folder, version), Manifest))
