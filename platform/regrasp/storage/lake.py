"""Keep a profile's Delta tables, and its claim on a shared lake, in step with its receipts."""

import hashlib
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pydantic import TypeAdapter

from regrasp.storage.claims import Claims, is_shared, stored_files
from regrasp.storage.compaction import keeping_compacted
from regrasp.storage.delta_log import is_newest
from regrasp.storage.files import DataFile
from regrasp.storage.ledger import Ledger
from regrasp.storage.published import PUBLISHED
from regrasp.storage.receipts import WHOLE_PROFILE
from regrasp.storage.release import all_releases
from regrasp.storage.stored import DamagedError
from regrasp.storage.tables import TABLES

if TYPE_CHECKING:
    from regrasp.storage.delta import Commit


@dataclass(frozen=True)
class Committed:
    """What this home last made of a table. Knowing it spares reading the table's log."""

    version: int
    definition: str
    """The hash of the schema that it was given."""
    files: frozenset[str]
    """regrasp's own. The table may list compacted files in the place of some."""


NOTE = TypeAdapter(Committed)


class Lake:
    """Use one under the profile's lock."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._folder, self._path = ledger, ledger.folder, ledger.folder.lake

    def needed(self) -> set[Path]:
        """The files that are current, or in one of the profile's releases."""
        releases = all_releases(self._folder)
        released = (files for release in releases for files in release.files.values())
        return {file.path(self._path) for file in chain(self._ledger.all_files(), *released)}

    @cached_property
    def claims(self) -> Claims | None:
        """None if the lake is this home's alone. A writer that asks is given a claim."""
        if not is_shared(self._folder):
            return None
        claims = Claims(self._folder)
        if not claims.own:
            claims.join(self.needed())
        return claims

    @property
    def follows_this_home(self) -> bool:
        """Whether the Delta tables are this home's to write."""
        return not (self.claims and self.claims.keeper)

    def lost(self) -> set[str]:
        """The current files that are gone, as after a forced VACUUM, each as `table/name`."""
        return self._current_keys() - stored_files(self._folder)

    def present_files(self) -> list[DataFile]:
        """The current files that are not gone."""
        lost = self.lost()
        return [file for file in self._ledger.all_files() if file.key not in lost]

    def current(self, table: str) -> set[str]:
        """The files of a table's rows. Those that hold it whole stand in for those of each log."""
        return self._ledger.file_names(table, WHOLE_PROFILE) or self._ledger.file_names(table)

    def commit(
        self, tables: Iterable[str] | None = None, schemas: Mapping[str, pa.Schema] = TABLES
    ) -> None:
        """Bring some Delta tables up to date, or all. This also mends what a crash left undone."""
        tables = sorted(self._ledger.tables() if tables is None else tables)
        if tables and self.claims:
            self.claims.add(self._current_keys())
        for table in tables if tables and self.follows_this_home else ():
            self._list_files(table, self.current(table), PUBLISHED.get(table, schemas.get(table)))

    def pin(self, table: str, own: Set[str], others: Set[str], metadata: Mapping[str, str]) -> int:
        """Commit a version with a release's files beside others, and then the current ones again.

        Where the release's columns are no longer the table's, it has that version to itself.
        """
        current = self.current(table)
        needed, present = self._schemas_for(table, own) or (None, None)
        changes_columns = present is not None
        files = own if changes_columns else own | others
        commit = self._list_files(table, files, needed, metadata)
        if files != current or changes_columns:
            self._list_files(table, current, present)
        if commit is None or not commit.left_out.isdisjoint(own):
            raise DamagedError(self._path / table / min(commit.left_out & own if commit else own))
        return commit.version

    def _schemas_for(
        self, table: str, files: Set[str]
    ) -> tuple[pa.Schema, pa.Schema | None] | None:
        """The schema that some files need, and the one that the table has. None if that will do."""
        from regrasp.storage.delta import DeltaFolder, has_columns, read_footers

        folder, before = self._path / table, self._committed(table)
        if before and files <= before.files and is_newest(folder, before.version):
            return None
        delta = DeltaFolder(folder)
        schemas = [footer.schema for footer in read_footers(folder, files - delta.files())]
        if not schemas:
            return None
        needed, present = pa.unify_schemas(schemas, promote_options="permissive"), delta.schema()
        if present and has_columns(needed, present):
            return None
        described = PUBLISHED.get(table, TABLES.get(table))
        return described if described and has_columns(needed, described) else needed, present

    def _list_files(
        self,
        table: str,
        files: Set[str],
        schema: pa.Schema | None,
        metadata: Mapping[str, str] | None = None,
    ) -> "Commit | None":
        """Make a table hold the rows of some files. None if it did, or cannot be made."""
        folder, before = self._path / table, self._committed(table)
        definition = before.definition if before else ""
        if schema is not None:
            definition = hashlib.sha256(schema.serialize()).hexdigest()
        if before and before.definition != definition:
            before = None
        if before and before.files == files and not metadata and is_newest(folder, before.version):
            return None
        from regrasp.storage.delta import DeltaFolder

        delta = DeltaFolder(folder)

        def choose() -> Set[str]:
            if before and delta.has_only_been_maintained(before.version):
                return keeping_compacted(folder, delta.files(), before.files, files)
            return files

        self._ledger.note_commit(table, None)
        if commit := delta.commit(choose, schema, metadata):
            note = Committed(commit.version, definition, frozenset(files - commit.left_out))
            self._ledger.note_commit(table, NOTE.dump_json(note).decode())
        return commit

    def _committed(self, table: str) -> Committed | None:
        try:
            return NOTE.validate_json(self._ledger.committed(table) or "")
        except ValueError:
            return None

    def _current_keys(self) -> set[str]:
        tables = self._ledger.tables()
        return {f"{table}/{name}" for table in tables for name in self._ledger.file_names(table)}
