"""Give each release a version of each Delta table, and list those in the table `releases`.

A table cannot list another's files, so a derived release has its versions in the lakes of the
profiles that it came from. At a release's version, a table of data holds the release's files for
its logs, and the current files for all other logs. So a release commits only what has changed, and
takes no log away from those who read the newest version meanwhile.
"""

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
from filelock import Timeout

from regrasp.core.errors import RegraspError
from regrasp.storage import record
from regrasp.storage.claims import has_a_keeper
from regrasp.storage.files import NAME_DIGITS, DataFile, as_stored_rows, log_of, store_rows
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.places import missing_from
from regrasp.storage.published import (
    EXTREMES,
    MODEL_EPISODES,
    MODEL_EPISODES_SCHEMA,
    OF_RELEASES,
    RELEASES,
    RELEASES_SCHEMA,
)
from regrasp.storage.release import Release, all_folders, find_release, is_sealed, versions
from regrasp.storage.release_rows import store_release_rows
from regrasp.storage.versions import ENTRY, DeltaVersions, all_versions, files_by_table


def commit_release(
    release: Release, extremes: Collection[str] = (), keep: DeltaVersions | None = None
) -> DeltaVersions | None:
    """Commit a release to each table but those in `keep`. None if that must wait, or is not ours.

    The record's entry comes last, so whatever a crash cuts short is done again.
    """
    home, files = release.folder.home, files_by_table(release)
    host = keep.lake if keep else next(iter(files), None)
    if host is None:
        return None
    folders = [
        home.folder(name) for name in dict.fromkeys([host, *files, *(keep.tables if keep else ())])
    ]
    try:
        with _locked(folders):
            lakes = {folder.name: Lake(Ledger(folder)) for folder in folders}
            if not all(lake.follows_this_home for lake in lakes.values()):
                return None
            pinned = DeltaVersions(host, {name: {} for name in lakes}, sorted(extremes))
            for owner, table, version in keep or ():
                pinned.tables[owner][table] = version
            _commit_tables(release, pinned, files, lakes)
            publish_releases(home.folder(host), all_versions(home) | {release.pin: pinned})
            record.append(home, ENTRY, release.pin, asdict(pinned))
            return pinned
    except Timeout:
        message = f"{release.pin} has logs of a profile that is being run"
        warnings.warn(f"{message}, so the next run gives it Delta versions.", stacklevel=1)
        return None


def pins_for(folder: ProfileFolder) -> list[str]:
    """The pins that may have files in a profile's lake: its own, and those of derived datasets."""
    derived = [other for other in all_folders(folder.home) if not other.profile_file.exists()]
    return [
        f"{owner.name}@{version}" for owner in (folder, *derived) for version in versions(owner)
    ]


def is_made_from(release: Release, folder: ProfileFolder) -> bool:
    return folder.name in (release.folder.name, *release.manifest.source_profiles)


def commit_pending(folder: ProfileFolder) -> None:
    """Commit the releases and models of a lake that format 1 made, or that a crash left undone."""
    done = all_versions(folder.home)
    pending = [pin for pin in pins_for(folder) if pin not in done]
    for pin in pending if pending and not has_a_keeper(folder) else ():
        with warning_if_it_fails(f"{pin} has no Delta versions."):
            if is_made_from(release := find_release(folder.home, pin), folder):
                _commit_if_whole(release)
    commit_models(folder)


def commit_models(folder: ProfileFolder, *, again: bool = False) -> None:
    """Add to `model_episodes` each model whose release is in this lake, and that it lacks.

    This needs no lock, since two writers would add the same file.
    """
    home, pins = folder.home, {}
    for entry in record.entries(home):
        if entry.kind == "model":
            pins[entry.subject] = entry.details["entry"]["release"]
        elif entry.kind == MODEL_EPISODES and not again:
            pins.pop(entry.subject, None)
    hosts = {pin: committed.lake for pin, committed in all_versions(home).items()} if pins else {}
    for model, pin in pins.items():
        if hosts.get(pin) == folder.name and not has_a_keeper(folder):
            with warning_if_it_fails(f"{MODEL_EPISODES} lacks {model}."):
                _commit_model(folder, model, find_release(home, pin))


def _commit_model(folder: ProfileFolder, model: str, release: Release) -> None:
    episodes = release.part("episodes")
    for name, value in {"model": model, "release": release.pin}.items():
        episodes = episodes.append_column(name, pa.repeat(value, len(episodes)))
    rows = as_stored_rows(episodes, MODEL_EPISODES_SCHEMA)
    file = store_rows(folder.lake / MODEL_EPISODES, [rows], MODEL_EPISODES_SCHEMA)
    metadata = {"model": model, **_metadata(release)}
    version = _add_rows(folder.lake / MODEL_EPISODES, MODEL_EPISODES_SCHEMA, file, metadata)
    record.append(folder.home, MODEL_EPISODES, model, {"lake": folder.name, "version": version})


@contextmanager
def warning_if_it_fails(consequence: str) -> Iterator[None]:
    """Damage to an earlier release must not keep the next from being made."""
    try:
        yield
    except RegraspError as error:
        warnings.warn(f"{consequence} {error}", stacklevel=1)


def publish_releases(folder: ProfileFolder, committed: Mapping[str, DeltaVersions]) -> None:
    """Write the table `releases` of a lake whole."""
    from regrasp.storage.delta import DeltaFolder

    hosted = {pin: pinned for pin, pinned in committed.items() if pinned.lake == folder.name}
    rows = [row for pin, pinned in hosted.items() for row in _listing(folder.home, pin, pinned)]
    table = as_stored_rows(pa.Table.from_pylist(rows, RELEASES_SCHEMA), RELEASES_SCHEMA)
    file = store_rows(folder.lake / RELEASES, [table], RELEASES_SCHEMA)
    DeltaFolder(folder.lake / RELEASES).commit(lambda: [file.name], RELEASES_SCHEMA)


def _listing(home: Home, pin: str, pinned: DeltaVersions) -> list[dict[str, object]]:
    """A release whose manifest is lost has no rows. `verify` names it."""
    try:
        manifest = find_release(home, pin).manifest
    except RegraspError:
        return []
    failed_suites = [check.partition(":")[0] for check in manifest.failed_checks]
    about = {
        "release": pin,
        "digest": manifest.digest,
        "created_at": manifest.created_at.isoformat(),
        "recipe": str(manifest.recipe) if manifest.recipe else None,
        "failed_checks": ", ".join(failed_suites) or None,
        "erased_logs": len(manifest.erased),
    }
    return [
        about | {"table_name": name, "version": version}
        for name, version in pinned.by_folder().items()
    ]


def _commit_if_whole(release: Release) -> None:
    home = release.folder.home
    if not is_sealed(release):
        raise RegraspError("Its manifest is not the one that the record holds.")
    for owner, tables in files_by_table(release).items():
        lake = home.folder(owner).lake
        if any(missing_from(lake / table, names) for table, names in tables.items()):
            raise RegraspError("Some of its files are gone. `regrasp verify` names them.")
    commit_release(release)


def _commit_tables(
    release: Release,
    pinned: DeltaVersions,
    files: Mapping[str, Mapping[str, set[str]]],
    lakes: Mapping[str, Lake],
) -> None:
    """Fill in the versions that `pinned` lacks."""
    home, metadata = release.folder.home, _metadata(release)
    logs = {log_id[:NAME_DIGITS] for log_id in release.part("logs")["log_id"].to_pylist()}
    for owner, tables in files.items():
        for table in sorted(tables.keys() - pinned.tables[owner].keys()):
            others = {name for name in lakes[owner].current(table) if log_of(name) not in logs}
            pinned.tables[owner][table] = lakes[owner].pin(table, tables[table], others, metadata)
    hosted, host = pinned.tables[pinned.lake], home.folder(pinned.lake)
    if pinned.extremes and EXTREMES.name not in hosted:
        hosted[EXTREMES.name] = lakes[pinned.lake].pin(
            EXTREMES.name, set(pinned.extremes), set(), metadata
        )
    for table in (table for table in OF_RELEASES if table not in hosted):
        file = store_release_rows(host.lake, release, table)
        hosted[table] = _add_rows(host.lake / table, OF_RELEASES[table], file, metadata)


def _add_rows(
    table: Path, schema: pa.Schema, file: DataFile | None, metadata: Mapping[str, str]
) -> int:
    """Append a release's or a model's rows, in the place of any that an earlier attempt left.

    The table's first column says whose a row is.
    """
    from regrasp.storage.delta import DeltaFolder

    delta, key = DeltaFolder(table), schema.names[0]
    added = {file.name} if file else set()
    may_have_others = delta.files(where=(key, metadata[key])) - added
    if may_have_others or missing_from(table, delta.files()):
        delta.delete_rows(key, metadata[key])
    commit = delta.commit(lambda: delta.files() | added, schema, metadata)
    assert commit is not None
    return commit.version


def _metadata(release: Release) -> dict[str, str]:
    return {"release": release.pin, "digest": release.digest}


@contextmanager
def _locked(folders: Collection[ProfileFolder]) -> Iterator[None]:
    """The caller holds a lock already, so to wait for another could be to wait for ever."""
    with ExitStack() as locks:
        for folder in folders:
            locks.enter_context(folder.lock().acquire(timeout=0))
        yield
