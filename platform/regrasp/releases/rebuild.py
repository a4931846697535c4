"""Make a release's lost files again from the raw logs, with the profile that it was made with."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyarrow as pa

from regrasp.engine.data import ARRIVALS, Arrival
from regrasp.engine.results import Results
from regrasp.engine.run import Run
from regrasp.ingest.scan import SCAN, source_of
from regrasp.profile.load import load_profile, set_key
from regrasp.releases.publish import seal, store_parts
from regrasp.storage.claims import stored_files
from regrasp.storage.committing import warning_if_it_fails
from regrasp.storage.files import DataFile, log_of
from regrasp.storage.home import ProfileFolder
from regrasp.storage.ledger import Ledger
from regrasp.storage.manifest import PARTS
from regrasp.storage.places import remove_folder
from regrasp.storage.receipts import Receipt
from regrasp.storage.release import Release, is_sealed
from regrasp.storage.stored import write_whole

Content = tuple[str, str, str]
"""A file's table, log and row hash. The same rows may have other bytes from a newer PyArrow."""


class _Workshop(ProfileFolder):
    """The profile's lake, with a profile and receipts of its own that are thrown away."""

    @property
    def path(self) -> Path:
        return self.home.folder(self.name).cache / "rebuild"

    @property
    def cache(self) -> Path:
        return self.path / "cache"


def lost_files(
    folder: ProfileFolder, release: Release, present: Set[str]
) -> dict[str, list[DataFile]]:
    """Those of a release's files that a profile's lake should have and lacks, by log."""
    lost = {
        log_id: [
            file
            for file in files
            if (file.owner or release.folder.name) == folder.name and file.key not in present
        ]
        for log_id, files in release.files.items()
    }
    return {log_id: files for log_id, files in lost.items() if files}


def rebuild(folder: ProfileFolder, releases: Sequence[Release]) -> bool:
    """Restore what the raw logs that are in the source still give. The digests stay.

    Returns whether every step ran, so that to try again would give no more.
    """
    results, present = Results(folder), stored_files(folder)
    substitutes = _by_content(results.ledger.all_files(), present)
    by_profile: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for release in (release for release in releases if release.folder.name == folder.name):
        for log_id, files in lost_files(folder, release, present).items():
            tables = {file.table for file in files if _content(file) not in substitutes}
            if tables and log_id in results.intake.logs:
                by_profile[release.profile_toml][log_id] |= tables
    is_done = True
    for profile_toml, tables_by_log in by_profile.items():
        arrivals = [results.intake.logs[log_id] for log_id in tables_by_log]
        tables = set(chain(*tables_by_log.values()))
        made, has_run = _work_again(folder, profile_toml, arrivals, tables)
        is_done &= has_run
        present = stored_files(folder)
        substitutes |= _by_content(made, present)
    for release in releases:
        lost = chain(*lost_files(folder, release, present).values())
        found = {
            file.name: substitutes[key] for file in lost if (key := _content(file)) in substitutes
        }
        if found and is_sealed(release):
            _substitute(release, found)
    return is_done


def _work_again(
    folder: ProfileFolder, profile_toml: str, arrivals: Sequence[Arrival], tables: Set[str]
) -> tuple[list[DataFile], bool]:
    """The files that were made, and whether every step ran."""
    workshop = _Workshop(folder.home, folder.name)
    remove_folder(workshop.path)
    write_whole(workshop.profile_file, _with_todays_source(folder, profile_toml).encode())
    has_run = False
    with warning_if_it_fails("Lost files were not made again. The next run tries once more."):
        run = Run(workshop)
        found = [
            Receipt(log.log_id, None, records={ARRIVALS.name: ARRIVALS.encode([log])})
            for log in arrivals
        ]
        run.results.ledger.record(SCAN.name, found)
        for name in _steps_for(run, tables):
            run.work(name)
        has_run = True
    made = Ledger(workshop).all_files()
    remove_folder(workshop.path)
    return made, has_run


def _with_todays_source(folder: ProfileFolder, profile_toml: str) -> str:
    source = source_of(folder, load_profile(folder.profile_file))
    return set_key(profile_toml, "logs", "source", str(source))


def _steps_for(run: Run, tables: Set[str]) -> Iterator[str]:
    """The steps that write some tables and those that they depend on, but for the scan."""
    graph = run.graph
    writers = [step for step in graph.steps if any(table.name in tables for table in step.tables)]
    needed = {step.name for writer in writers for step in (*graph.before(writer), writer)}
    return (step.name for step in graph.steps if step.name in needed - {SCAN.name})


def _substitute(release: Release, substitutes: Mapping[str, DataFile]) -> None:
    """Have a manifest list files with the same rows in the place of lost ones, by name."""
    parts = {name: release.part(name) for name in PARTS}
    rows = parts["files"].to_pylist()
    for row in rows:
        if file := substitutes.get(row["name"]):
            row |= {"name": file.name, "bytes": file.bytes, "sha256": file.sha256}
    parts["files"] = pa.Table.from_pylist(rows, PARTS["files"])
    amended = replace(release.manifest, parts=store_parts(release.folder, parts))
    seal(release.folder, amended, overwrite=True)


def _by_content(files: Iterable[DataFile], present: Set[str]) -> dict[Content, DataFile]:
    return {_content(file): file for file in files if file.key in present}


def _content(file: DataFile) -> Content:
    return file.table, log_of(file.name), file.exact_hash
