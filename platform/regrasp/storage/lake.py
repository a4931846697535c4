"""Keep a profile's Delta tables, and its claim on a shared lake, in step with its receipts."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path

import pyarrow as pa

from regrasp.storage.claims import Claims, data_files, is_shared
from regrasp.storage.files import DataFile
from regrasp.storage.ledger import Ledger
from regrasp.storage.release import all_releases
from regrasp.storage.tables import TABLES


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

    def lost(self) -> list[DataFile]:
        """Current files that another home freed, before this one was restored from a backup."""
        if not (self.claims and self.claims.others):
            return []
        held = set(data_files(self._folder))
        return [file for file in self._ledger.all_files() if file.path(self._path) not in held]

    def commit(
        self, tables: Iterable[str] | None = None, schemas: Mapping[str, pa.Schema] = TABLES
    ) -> None:
        """Bring some Delta tables up to date, or all. This also mends what a crash left undone."""
        tables, writer = sorted(self._ledger.tables() if tables is None else tables), ""
        if tables and (claims := self.claims) and claims.own:
            claims.add(f"{file.table}/{file.name}" for file in self._ledger.all_files())
            if claims.keeper:
                return
            writer = claims.own.name + claims.own.state
        for table in tables:
            # Knowing what a table was last made to list spares reading its log.
            listing = f"{self._path}{writer}{self._ledger.file_names(table)}"
            state = hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()
            if self._ledger.committed(table) != state:
                from regrasp.storage import delta

                self._ledger.note_commit(table, None)
                delta.commit(self._path, table, self._ledger.file_sizes(table), schemas.get(table))
                self._ledger.note_commit(table, state)
