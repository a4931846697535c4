"""Keep a profile's Delta tables, and its claim on a shared lake, in step with its receipts."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from regrasp.storage.claims import Claims, is_shared, stored_files
from regrasp.storage.compaction import keeping_compacted
from regrasp.storage.delta_log import is_newest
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
        current, before = self.current(table), self._committed(table)
        is_listed = before and own <= before.files and is_newest(self._path / table, before.version)
        schema, usual = (None, None) if is_listed else self._schemas_to_pin(table, own)
        files = own if usual else own | others
        made = self._list_files(table, files, schema, metadata)
        if files != current or usual:
            self._list_files(table, current, usual)
        if made is None or not made.left_out.isdisjoint(own):
            raise DamagedError(self._path / table / min(made.left_out & own if made else own))
        return made.version

    def _schemas_to_pin(
        self, table: str, own: Set[str]
    ) -> tuple[pa.Schema | None, pa.Schema | None]:
        """The schema that some files need and the table's own, or None if it will do."""
        from regrasp.storage.delta import DeltaFolder, has_columns, read_footers

        delta = DeltaFolder(self._path / table)
        present, footers = delta.schema(), read_footers(delta.path, own - delta.files())
        if not footers:
            return None, None
        needed = pa.unify_schemas(
            [footer.schema for footer in footers], promote_options="permissive"
        )
        if present and has_columns(needed, present):
            return None, None
        known = PUBLISHED.get(table, TABLES.get(table))
        return known if known and has_columns(needed, known) else needed, present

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
        if made := delta.commit(choose, schema, metadata):
            note = made.version, definition, sorted(files - made.left_out)
            self._ledger.note_commit(table, json.dumps(note))
        return made

    def _committed(self, table: str) -> Committed | None:
        try:
            version, definition, files = json.loads(self._ledger.committed(table) or "")
        except ValueError:
            return None
        return Committed(version, definition, frozenset(files))

    def _current_keys(self) -> set[str]:
        tables = self._ledger.tables()
        return {f"{table}/{name}" for table in tables for name in self._ledger.file_names(table)}
