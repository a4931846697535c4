"""Prove that a release's Delta versions give what its manifest seals."""

from collections import Counter
from collections.abc import Iterable, Iterator, Set
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from regrasp.audit.verification import Problem, Verification
from regrasp.core.errors import RegraspError
from regrasp.storage.claims import has_a_keeper
from regrasp.storage.compaction import row_groups
from regrasp.storage.delta_log import commit_info
from regrasp.storage.files import ALL_LOGS, NAME_DIGITS, OF_ONE_LOG, RowHash, log_of
from regrasp.storage.places import missing_from
from regrasp.storage.published import EXTREMES, OF_RELEASES, RELEASES, RELEASES_SCHEMA
from regrasp.storage.release import Release
from regrasp.storage.release_rows import release_rows, rows_in
from regrasp.storage.rows import among
from regrasp.storage.stored import file_sha256
from regrasp.storage.versions import DeltaVersions, files_by_table, versions_of

if TYPE_CHECKING:
    from regrasp.storage.delta import DeltaFolder

VERSION, FILE = "Delta version", "Delta file"
REBUILT = "A run makes it again where it can. Else restore it from a backup."


def verify_tables(release: Release, result: Verification) -> None:
    from regrasp.storage.delta import DeltaFolder

    home, files = release.folder.home, files_by_table(release)
    if not (pinned := versions_of(release)):
        why = "`regrasp run` or `gc` gives it some."
        if any(has_a_keeper(home.folder(owner)) for owner in files):
            why = "The tables follow another home."
        result.not_checked.append(f"{release.pin} has no Delta versions. {why}")
        return
    result.delta_versions = pinned.by_folder()
    listing = DeltaFolder(home.folder(pinned.lake).lake / RELEASES)
    _add(result, listing.path, _listing_problems(release, pinned, listing))
    for owner, table, version in pinned:
        delta = DeltaFolder(home.folder(owner).lake / table, version)
        own = files.get(owner, {}).get(table, set())
        _add(result, f"{delta.path} at version {version}", _problems(release, delta, own))


def _add(result: Verification, where: object, found: Iterator[Problem | str]) -> None:
    """A sentence says how a version differs from the manifest."""
    result.checked[VERSION] += 1
    named = {problem.path for problem in result.problems}
    try:
        for problem in found:
            if isinstance(problem, str):
                result.problems.append(Problem(VERSION, str(where), "altered", problem))
            elif problem.path not in named:
                result.problems.append(problem)
    except RegraspError as error:
        result.problems.append(Problem(VERSION, str(where), "altered", str(error)))


def _listing_problems(
    release: Release, pinned: DeltaVersions, delta: "DeltaFolder"
) -> Iterator[Problem | str]:
    if lost := _lost(delta, listed := delta.files()):
        yield from lost
        return
    rows = rows_in([delta.path / name for name in listed], RELEASES_SCHEMA, release.pin).to_pylist()
    found = sorted((row["table_name"], row["version"], row["digest"]) for row in rows)
    if not found:
        yield Problem(VERSION, str(delta.path), "missing", f"It lacks {release.pin}. {REBUILT}")
    elif found != sorted((*table, release.digest) for table in pinned.by_folder().items()):
        yield f"Its rows for {release.pin} do not have the digest and versions in the record."


def _problems(release: Release, delta: "DeltaFolder", own: Set[str]) -> Iterator[Problem | str]:
    if (version := delta.version()) is None:
        yield Problem(VERSION, str(delta.path), "missing", f"Its version is gone. {REBUILT}")
        return
    table, listed, metadata = delta.path.name, delta.files(), commit_info(delta.path, version)
    if (metadata.get("release"), metadata.get("digest")) != (release.pin, release.digest):
        yield f"Commit {version} does not name {release.pin} and its digest."
    if lost := _lost(delta, listed):
        yield from lost
    elif table in OF_RELEASES:
        candidates = [delta.path / name for name in sorted(delta.files(("release", release.pin)))]
        found = rows_in(candidates, OF_RELEASES[table], release.pin)
        if _sorted_hash(found) != _sorted_hash(release_rows(release, table)):
            yield f"Its rows for {release.pin} are not those of the manifest."
    elif table == EXTREMES.name:
        changed = (name for name in sorted(listed) if not _has_its_hash(delta.path / name))
        yield from (f"{name} no longer has the hash that it is named by." for name in changed)
    else:
        yield from _data_problems(release, delta.path, listed, own)


def _data_problems(
    release: Release, folder: Path, listed: Set[str], own: Set[str]
) -> Iterator[str]:
    """The version must list the manifest's files, or compacted files with just their rows."""
    log_ids = release.part("logs")["log_id"]
    logs = {log_id[:NAME_DIGITS] for log_id in log_ids.to_pylist()}
    others = listed - own
    if extra := sorted(name for name in others if log_of(name) in logs):
        yield f"It lists {extra[0]}, which the manifest does not."
    compacted = [folder / name for name in sorted(others) if not OF_ONE_LOG.fullmatch(name)]
    unlisted = [folder / name for name in sorted(own - listed)]
    # A lost file of the manifest has been named already, and leaves nothing to compare with.
    can_compare = all(path.exists() for path in unlisted)
    if can_compare and _rows(compacted, log_ids) != _rows(unlisted, log_ids):
        yield f"Its rows for the logs of {release.pin} are not those of the manifest's files."


def _rows(paths: Iterable[Path], log_ids: pa.ChunkedArray) -> Counter[str]:
    """The hash of each row of some logs. OPTIMIZE may have put them in any order."""
    hashes: Counter[str] = Counter()
    for path in paths:
        for group in row_groups(path):
            rows = among(group, "log_id", log_ids)
            hashes.update(
                RowHash().update(rows[row : row + 1]).hexdigest() for row in range(len(rows))
            )
    return hashes


def _sorted_hash(rows: pa.Table) -> str:
    in_order = rows.sort_by([(name, "ascending") for name in rows.column_names])
    return RowHash().update(in_order).hexdigest()


def _has_its_hash(path: Path) -> bool:
    return log_of(path.name) != ALL_LOGS or path.stem.endswith(file_sha256(path)[:NAME_DIGITS])


def _lost(delta: "DeltaFolder", listed: Set[str]) -> list[Problem]:
    message = f"A version of the table lists it, and it is gone. {REBUILT}"
    gone = sorted(missing_from(delta.path, listed))
    return [Problem(FILE, str(delta.path / name), "missing", message) for name in gone]
