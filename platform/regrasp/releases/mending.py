"""Mend the releases and their Delta versions after files went from the lake, as by a forced VACUUM.

To look at every version takes long, so a run does that only if something has gone since the last.
"""

import warnings
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace
from itertools import product

from regrasp.core.errors import RegraspError
from regrasp.core.progress import activity
from regrasp.core.units import counted
from regrasp.engine.results import Results
from regrasp.releases.rebuild import lost_files, rebuild
from regrasp.storage import stored
from regrasp.storage.claims import stored_files
from regrasp.storage.delta_log import commit_info, commit_path
from regrasp.storage.home import ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.published import EXTREMES, MODEL_EPISODES, OF_RELEASES
from regrasp.storage.release import Release, find_release, is_sealed, versions
from regrasp.storage.release_rows import store_release_rows
from regrasp.storage.stored import DamagedError, load_intact
from regrasp.storage.versions import (
    DeltaVersions,
    all_versions,
    commit_models,
    commit_pending,
    commit_release,
    is_made_from,
    pins_for,
    publish_releases,
)

LISTING, AWAITED = "lake-listing.txt", "awaited-logs.json"


def note_the_lake(folder: ProfileFolder) -> None:
    stored.write_whole(folder.cache / LISTING, "\n".join(_listing(folder)).encode())


def mend_releases(folder: ProfileFolder) -> None:
    """What a profile's own run has made again is whole by now. The caller holds its lock."""
    if not versions(folder) or not _may_need_mending(folder):
        return
    with activity("Looking at the earlier releases"):
        if damaged := list(_losses(folder)):
            rebuild(folder, [release for release, _ in damaged])
        left = {release.pin: log_ids for release, log_ids in _losses(folder)} if damaged else {}
        for pin, log_ids in left.items():
            warnings.warn(
                f"{pin} lacks files of {counted(len(log_ids), 'log')}, which the source does not "
                f"give again. `regrasp verify {pin}` names them.",
                stacklevel=1,
            )
        awaited = set().union(*left.values()) - Results(folder).intake.logs.keys()
        stored.save(folder.cache / AWAITED, sorted(awaited))
        if Lake(Ledger(folder)).follows_this_home:
            _mend_versions(folder, left.keys())


def _losses(folder: ProfileFolder) -> Iterator[tuple[Release, set[str]]]:
    """Each release that has lost files of this lake, with the logs that they were of."""
    present = stored_files(folder)
    for release in _releases_in(folder):
        if lost := lost_files(folder, release, present):
            yield release, set(lost)


def _may_need_mending(folder: ProfileFolder) -> bool:
    """Whether a file has gone, or a raw log is back whose files are lost."""
    try:
        noted = (folder.cache / LISTING).read_text().split()
    except FileNotFoundError:
        return True
    with suppress(DamagedError):
        awaited = load_intact(folder.cache / AWAITED, set[str])
        if awaited and not awaited.isdisjoint(Results(folder).intake.logs):
            return True
    return not _listing(folder).issuperset(noted)


def _listing(folder: ProfileFolder) -> set[str]:
    """The data files, and the tables whose logs still begin at version 0."""
    files = stored_files(folder)
    tables = {key.partition("/")[0] for key in files} | OF_RELEASES.keys()
    return files | {table for table in tables if commit_path(folder.lake / table, 0).exists()}


def _releases_in(folder: ProfileFolder) -> Iterator[Release]:
    """The releases that have files in a profile's lake, if their manifests can be trusted."""
    for pin in pins_for(folder):
        with suppress(RegraspError):
            release = find_release(folder.home, pin)
            if is_made_from(release, folder) and is_sealed(release):
                yield release


def _mend_versions(folder: ProfileFolder, incomplete: Set[str]) -> None:
    """A whole release gets a new version of each table whose old one can no longer be read."""
    from regrasp.storage.delta import DeltaFolder

    commit_pending(folder)
    committed, present = all_versions(folder.home), stored_files(folder)
    releases = [release for release in _releases_in(folder) if release.pin in committed]
    broken = {own.pin: _broken(folder, own.pin, committed[own.pin], present) for own in releases}
    hosted = [release for release in releases if committed[release.pin].lake == folder.name]
    if any(tables & OF_RELEASES.keys() for tables in broken.values()):
        # These files come back under their old names, so most versions keep their numbers.
        for release, table in product(hosted, OF_RELEASES):
            store_release_rows(folder.lake, release, table)
        present = stored_files(folder)
    for release in (own for own in releases if broken[own.pin] and own.pin not in incomplete):
        if tables := _broken(folder, release.pin, made := committed[release.pin], present):
            _commit_again(folder, release, made, tables, present)
    if hosted:
        publish_releases(folder, all_versions(folder.home))
    models = DeltaFolder(folder.lake / MODEL_EPISODES).files()
    if not models or not _are_among(present, MODEL_EPISODES, models):
        commit_models(folder, again=True)


def _broken(folder: ProfileFolder, pin: str, made: DeltaVersions, present: Set[str]) -> set[str]:
    """The tables whose version of a release is gone, is another's, or lists a lost file."""
    from regrasp.storage.delta import DeltaFolder, DeltaLogError

    def is_whole(table: str, version: int) -> bool:
        if commit_info(folder.lake / table, version).get("release") != pin:
            return False
        try:
            return _are_among(present, table, DeltaFolder(folder.lake / table, version).files())
        except DeltaLogError:
            return False

    tables = made.tables.get(folder.name, {})
    return {table for table, version in tables.items() if not is_whole(table, version)}


def _commit_again(
    folder: ProfileFolder,
    release: Release,
    made: DeltaVersions,
    broken: Set[str],
    present: Set[str],
) -> None:
    """Without its files of `extremes` a release does without that table, and is slower to ask."""
    intact = {
        table: version for table, version in made.tables[folder.name].items() if table not in broken
    }
    are_there = _are_among(present, EXTREMES.name, set(made.extremes))
    has_extremes = are_there or EXTREMES.name not in broken
    keep = replace(made, tables=made.tables | {folder.name: intact})
    if commit_release(release, made.extremes if has_extremes else (), keep):
        message = f"{release.pin} has new Delta versions of {', '.join(sorted(broken))}"
        warnings.warn(f"{message}, since the earlier ones could no longer be read.", stacklevel=1)


def _are_among(present: Set[str], table: str, names: Set[str]) -> bool:
    return all(f"{table}/{name}" in present for name in names)
