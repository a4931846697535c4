"""Mend the releases and their Delta versions after files went from the lake, as by a forced VACUUM.

To look at every version takes long, so a run does that only if something has gone since the last.
"""

import warnings
from collections.abc import Collection, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import product

from regrasp.core.errors import RegraspError
from regrasp.core.progress import activity
from regrasp.core.units import counted
from regrasp.deidentify.lineage import has_todays_method
from regrasp.engine.results import Results
from regrasp.releases.rebuild import lost_files, rebuild
from regrasp.storage import stored
from regrasp.storage.claims import stored_files
from regrasp.storage.committing import (
    commit_models,
    commit_pending,
    commit_release,
    is_made_from,
    pins_for,
    warning_if_it_fails,
)
from regrasp.storage.delta_log import DeltaLogError, commit_info, commit_path
from regrasp.storage.files import DataFile
from regrasp.storage.home import ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.places import missing_from
from regrasp.storage.published import EXTREMES, MODEL_EPISODES, OF_RELEASES
from regrasp.storage.release import Release, find_release, is_sealed, versions
from regrasp.storage.release_rows import store_release_rows
from regrasp.storage.stored import DamagedError, load_intact
from regrasp.storage.tables import MEDIA
from regrasp.storage.versions import DeltaVersions, all_versions

LAKE_NOTE = "lake-note.json"


@dataclass(frozen=True)
class LakeNote:
    """How the lake was when its releases were last known to need no mending."""

    listing: list[str]
    awaited: list[str]
    """The logs of which releases have lost files, and that are not in the source."""


def note_the_lake(folder: ProfileFolder, awaited: Collection[str] | None = None) -> None:
    """Without `awaited`, the same logs are awaited as before."""
    if awaited is None:
        awaited = note.awaited if (note := _note(folder)) else ()
    note = LakeNote(list(_listing(folder)), sorted(awaited))
    stored.save(folder.state / LAKE_NOTE, note)


def may_need_mending(folder: ProfileFolder) -> bool:
    """Whether a file has gone, or a raw log is back whose files are lost."""
    if not (note := _note(folder)) or not _listing(folder).issuperset(note.listing):
        return True
    return bool(note.awaited) and not Results(folder).intake.logs.keys().isdisjoint(note.awaited)


@contextmanager
def mending(folder: ProfileFolder) -> Iterator[None]:
    """Mend the earlier releases, and note the lake once the next one is in it.

    What the profile's own run has made again is whole by now. The caller holds its lock.
    """
    is_done, awaited = True, None
    if versions(folder) and may_need_mending(folder):
        with activity("Looking at the earlier releases"):
            is_done, awaited = _mend(folder)
    yield
    if is_done:
        note_the_lake(folder, awaited)
    else:
        (folder.state / LAKE_NOTE).unlink(missing_ok=True)


def _mend(folder: ProfileFolder) -> tuple[bool, set[str]]:
    """Whether all was tried, so that another run would do no better, and the logs to await."""
    damaged = [release for release, _ in _losses(folder)]
    is_done = not damaged or rebuild(folder, damaged)
    left = list(_losses(folder)) if damaged else []
    awaited = {log_id for _, lost in left for log_id in lost} - Results(folder).intake.logs.keys()
    for release, lost in left if is_done else ():
        pin = release.pin
        for cause, alike in _by_cause(release, lost, awaited).items():
            warnings.warn(
                f"{pin} lacks files of {counted(len(alike), 'log')}, which cannot be made again: "
                f"{cause}. Restore them from a backup. `regrasp verify {pin}` names them.",
                stacklevel=1,
            )
    if Lake(Ledger(folder)).follows_this_home:
        is_done &= _mend_versions(folder, {release.pin for release, _ in left})
    return is_done, awaited


def _by_cause(
    release: Release, lost: dict[str, list[DataFile]], awaited: Set[str]
) -> dict[str, set[str]]:
    """The logs of which a release has lost files for good, under the reason for that."""
    gone = lost.keys() & awaited
    masked_otherwise = {
        log["log_id"]
        for log in release.part("logs").select(["log_id", "lineage"]).to_pylist()
        if any(file.table == MEDIA.name for file in lost.get(log["log_id"], ()))
        and not has_todays_method(log["lineage"])
    } - gone
    by_cause = {
        "the raw log is gone from the source": gone,
        "an earlier version masked the frames, and today's masks differ": masked_otherwise,
        "an earlier version read the log otherwise, or a backbone's weights are gone": (
            lost.keys() - gone - masked_otherwise
        ),
    }
    return {cause: alike for cause, alike in by_cause.items() if alike}


def _note(folder: ProfileFolder) -> LakeNote | None:
    with suppress(DamagedError):
        return load_intact(folder.state / LAKE_NOTE, LakeNote)
    return None


def _losses(folder: ProfileFolder) -> Iterator[tuple[Release, dict[str, list[DataFile]]]]:
    """Each release that has lost files of this lake, with those files by log."""
    present = stored_files(folder)
    for release in _releases_in(folder):
        if lost := lost_files(folder, release, present):
            yield release, lost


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


def _mend_versions(folder: ProfileFolder, incomplete: Set[str]) -> bool:
    """Give each whole release a new version of the tables whose old one can no longer be read.

    Returns whether that was done for all.
    """
    from regrasp.storage.delta import DeltaFolder

    commit_pending(folder)
    committed, present = all_versions(folder.home), stored_files(folder)
    releases = {
        release.pin: release for release in _releases_in(folder) if release.pin in committed
    }
    broken = {pin: _broken(folder, pin, committed[pin], present) for pin in releases}
    if any(tables & OF_RELEASES.keys() for tables in broken.values()):
        # These files come back under their old names, so most versions keep their numbers.
        for pin, table in product(releases, OF_RELEASES):
            if committed[pin].lake == folder.name:
                store_release_rows(folder.lake, releases[pin], table)
        present = stored_files(folder)
    waiting = {pin for pin in releases if broken[pin] and pin not in incomplete}
    for pin in [pin for pin in releases if pin in waiting]:
        with warning_if_it_fails(f"Some Delta versions of {pin} cannot be read."):
            tables = _broken(folder, pin, committed[pin], present)
            if not tables or _commit_again(folder, releases[pin], committed[pin], tables):
                waiting.remove(pin)
    models = DeltaFolder(folder.lake / MODEL_EPISODES)
    if not models.files() or missing_from(models.path, models.files()):
        commit_models(folder, again=True)
    return not waiting


def _broken(
    folder: ProfileFolder, pin: str, committed: DeltaVersions, present: Set[str]
) -> set[str]:
    """The tables whose version of a release is gone, is another's, or lists a lost file."""
    from regrasp.storage.delta import DeltaFolder

    def is_whole(table: str, version: int) -> bool:
        if commit_info(folder.lake / table, version).get("release") != pin:
            return False
        try:
            names = DeltaFolder(folder.lake / table, version).files()
        except DeltaLogError:
            return False
        return all(f"{table}/{name}" in present for name in names)

    tables = committed.tables.get(folder.name, {})
    return {table for table, version in tables.items() if not is_whole(table, version)}


def _commit_again(
    folder: ProfileFolder, release: Release, committed: DeltaVersions, broken: Set[str]
) -> bool:
    """Without its files of `extremes` a release does without that table, and is slower to ask."""
    before = committed.tables[folder.name]
    intact = {table: before[table] for table in before if table not in broken}
    extremes = committed.extremes
    if EXTREMES.name in broken and missing_from(folder.lake / EXTREMES.name, extremes):
        extremes = []
    keep = replace(committed, tables=committed.tables | {folder.name: intact})
    if not commit_release(release, extremes, keep):
        return False
    message = f"{release.pin} has new Delta versions, since its earlier ones of"
    warnings.warn(f"{message} {', '.join(sorted(broken))} could not be read.", stacklevel=1)
    return True
