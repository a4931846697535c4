"""Which version of each Delta table holds a release."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.release import Release

ENTRY = "delta"
"""The kind of the record's entries that give a release's versions."""


@dataclass(frozen=True)
class DeltaVersions:
    """Where a release is in Delta. The record holds this, and the table `releases` repeats it."""

    lake: str
    """The profile whose lake has the release's episodes and labels, and its row in `releases`."""
    tables: dict[str, dict[str, int]]
    """By profile, then by table."""
    extremes: list[str] = field(default_factory=list)
    """The files of `extremes` that hold for its episodes, if any do."""

    def __iter__(self) -> Iterator[tuple[str, str, int]]:
        """Each profile, table and version."""
        for owner, tables in self.tables.items():
            yield from ((owner, table, version) for table, version in tables.items())

    def by_folder(self) -> dict[str, int]:
        """By each table's folder, as seen from `lake`."""
        return {
            table if owner == self.lake else f"../../{owner}/lake/{table}": version
            for owner, table, version in self
        }


def all_versions(home: Home) -> dict[str, DeltaVersions]:
    """By pin. A release has none until it is committed."""
    return {entry.subject: DeltaVersions(**entry.details) for entry in record.entries(home, ENTRY)}


def versions_of(release: Release) -> DeltaVersions | None:
    return all_versions(release.folder.home).get(release.pin)


def files_by_table(release: Release) -> dict[str, dict[str, set[str]]]:
    """The names of a release's data files, by the profile whose lake has them and by table."""
    files = release.part("files")
    owners = files["owner"].fill_null(release.folder.name).to_pylist()
    found: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for owner, table, name in zip(
        owners, files["table"].to_pylist(), files["name"].to_pylist(), strict=True
    ):
        found[owner][table].add(name)
    return {owner: dict(tables) for owner, tables in found.items()}
