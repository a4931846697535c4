"""Where the rows of each table that a query may read are: in Delta, or in a manifest's parts."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import pyarrow as pa

from regrasp.core.errors import RegraspError
from regrasp.core.records import group_by
from regrasp.storage import published
from regrasp.storage.claims import has_a_keeper
from regrasp.storage.delta import DeltaFolder
from regrasp.storage.delta_log import FOLDER
from regrasp.storage.files import DataFile, read_each
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.places import names_in, refresh
from regrasp.storage.release import Release, open_checked
from regrasp.storage.release_rows import ROWS_OF, Parts
from regrasp.storage.rows import as_records
from regrasp.storage.tables import SAMPLES, TABLES

OF_A_RELEASE = {
    published.RELEASE_EPISODES: "episodes",
    published.RELEASE_LABELS: "labels",
    published.RELEASE_FINDINGS: "findings",
    published.RELEASE_EXCLUSIONS: "exclusions",
}
OF_A_PROFILE = {
    published.LABELLED_EPISODES.name: "episodes",
    published.EPISODE_LABELS.name: "labels",
    published.FINAL_FINDINGS.name: "findings",
    "labels": "stated_labels",
    "findings": "findings_of_logs",
}
"""The other names by which a query knows some Delta tables."""


@dataclass(frozen=True)
class Files:
    """The Parquet files of a table, as a Delta version or a manifest lists them."""

    folders: Mapping[Path, Iterable[str]]
    schema: Callable[[], pa.Schema | None]
    release: str | None = None
    """If the files hold several releases, the one that is meant."""


@dataclass(frozen=True)
class Queried:
    """A release or a profile. No table is opened until a query names it."""

    name: str
    tables: Mapping[str, Callable[[], Files | pa.Table]]
    secret: Callable[[], bytes]
    """The key of the stand-ins."""
    is_release: bool = True
    of_all_logs: frozenset[str] = field(default_factory=frozenset)
    """The tables that also have rows of logs which are not meant."""
    hidden: frozenset[str] = field(default_factory=frozenset)
    """The tables that only the views may read."""


def open_queried(
    home: Home, name: str, *, without_erased: bool = False, despite_failed_checks: bool = False
) -> Queried:
    """A pin, or a profile as it is now. The bare name of a derived dataset is its newest pin."""
    if name.strip() in home.names():
        return of_profile(home.folder(name.strip()))
    accepted = {"without_erased": without_erased, "despite_failed_checks": despite_failed_checks}
    return of_release(open_checked(home, name, **accepted))


def of_profile(folder: ProfileFolder) -> Queried:
    if has_a_keeper(folder):
        raise RegraspError(
            f"The Delta tables in {folder.lake} follow another home, so they do not show this "
            f"home's profile. Ask one of its releases, such as {folder.name}@1."
        )
    refresh(folder.lake)
    held = [name for name in names_in(folder.lake) if (folder.lake / name / FOLDER).exists()]
    if not OF_A_PROFILE.keys() <= set(held):
        raise RegraspError(
            f"{folder.name} has no tables to ask yet. Make them with `regrasp check LOGS`, or ask "
            f"a release, such as {folder.name}@1."
        )
    stored = {table: partial(_in_delta, {folder.lake / table: None}) for table in held}
    tables = stored | {view: stored[table] for table, view in OF_A_PROFILE.items()}
    return Queried(folder.name, tables, folder.home.secret, is_release=False)


def of_release(release: Release) -> Queried:
    """Through the table `releases`, as a reader without regrasp would."""
    if release.episode_ids is not None:
        # A model's `fit` must see nothing of the episodes that will score it.
        whole = of_parts(release.pin, release.part, release.folder)
        names = ("episodes", "labels", SAMPLES.name)
        tables = {name: whole.tables[name] for name in names}
        return replace(whole, tables=tables, hidden=frozenset({SAMPLES.name}))
    if release.folder.home.is_pack:
        return of_parts(release.pin, release.part, release.folder)
    if not (versions := _versions_in_delta(release)):
        message = f"{release.pin} has no Delta versions in this home, so its manifest is read."
        warnings.warn(message, stacklevel=1)
        return of_parts(release.pin, release.part, release.folder)
    tables = {
        OF_A_RELEASE.get(table, table): partial(
            _in_delta, folders, release.pin if table in OF_A_RELEASE else None
        )
        for table, folders in versions.items()
    }
    return Queried(
        release.pin,
        tables,
        release.folder.home.secret,
        of_all_logs=frozenset(versions.keys() - OF_A_RELEASE.keys()),
    )


def of_parts(name: str, part: Parts, folder: ProfileFolder) -> Queried:
    """From the parts of a manifest, or of one that is being made."""
    tables: dict[str, Callable[[], Files | pa.Table]]
    tables = {OF_A_RELEASE[table]: partial(rows_of, part) for table, rows_of in ROWS_OF.items()}
    files = cache(lambda: as_records(part("files"), DataFile))
    for table in part("files")["table"].unique().to_pylist():
        tables[table] = partial(_in_manifest, files, table, folder.lake)
    return Queried(name, tables, folder.home.secret)


def _versions_in_delta(release: Release) -> dict[str, dict[Path, int | None]]:
    """Each table's folders and versions. A merged release has a table in several lakes."""
    home, manifest = release.folder.home, release.manifest
    meant = release.pin, release.digest, len(manifest.erased)
    found: dict[str, dict[Path, int | None]] = {}
    for host in map(home.folder, manifest.source_profiles or [manifest.name]):
        listing = DeltaFolder(host.lake / published.RELEASES)
        files = read_each([listing.path / name for name in listing.files()])
        for row in (row for rows in files for row in rows.to_pylist()):
            if (row["release"], row["digest"], row["erased_logs"]) == meant:
                *place, table = row["table_name"].split("/")
                lake = home.folder(place[-2]).lake if place else host.lake
                found.setdefault(table, {})[lake / table] = row["version"]
    return found


def _in_delta(versions: Mapping[Path, int | None], release: str | None = None) -> Files:
    deltas = [DeltaFolder(path, version) for path, version in versions.items()]
    if lost := [delta.path for delta in deltas if delta.version() is None]:
        raise RegraspError(
            f"{lost[0]}: the release's version is gone. `regrasp run` gives it another."
        )
    where = ("release", release) if release else None
    return Files({delta.path: delta.files(where) for delta in deltas}, deltas[0].schema, release)


def _in_manifest(files: Callable[[], list[DataFile]], table: str, lake: Path) -> Files:
    owned = group_by((file for file in files() if file.table == table), lambda file: file.owner)
    folders = {own[0].path(lake).parent: [file.name for file in own] for own in owned.values()}
    return Files(folders, lambda: TABLES.get(table))
