"""The record of work done: for each step and log, its key and the files that it wrote."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from regrasp.storage import stored
from regrasp.storage.claims import Claims, data_files, is_shared
from regrasp.storage.damage import load_shared, save_shared
from regrasp.storage.files import DataFile
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import all_releases
from regrasp.storage.tables import TABLES


@dataclass(frozen=True)
class Receipt:
    """What one step made of one log, or why it made nothing.

    Work is done again when its key changes. A failure that may pass has no key, so it is retried.
    """

    log_id: str
    key: str | None
    files: tuple[DataFile, ...] = ()
    details: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


class Ledger:
    """A profile's receipts. They decide which files are current, and the Delta logs follow."""

    def __init__(self, folder: ProfileFolder) -> None:
        self._profile = folder
        self._lake = folder.lake
        self._folder = folder.state / "ledger"
        self._notes = folder.state / "committed"
        self._uncommitted = set(TABLES)
        self.revision = 0
        """Counts the changes made through this ledger."""
        self._steps = {
            path.stem: load_shared(path, dict[str, Receipt])
            for path in sorted(self._folder.glob("*.json"))
        }

    def receipts(self, step: str) -> dict[str, Receipt]:
        """A step's receipts, by log."""
        return dict(self._steps.get(step, {}))

    def digest(self, step: str) -> str:
        """Changes with any of a step's receipts."""
        path = self._folder / f"{step}.json"
        return hashlib.sha256(path.read_bytes() if self._steps.get(step) else b"").hexdigest()

    def of_log(self, log_id: str) -> dict[str, Receipt]:
        """A log's receipts, by step."""
        return {step: done[log_id] for step, done in self._steps.items() if log_id in done}

    def files(self, log_id: str) -> list[DataFile]:
        """A log's current files."""
        return [file for receipt in self.of_log(log_id).values() for file in receipt.files]

    def table_files(
        self, table: str, log_ids: Iterable[str], steps: Collection[str] = ()
    ) -> list[DataFile]:
        """Some logs' current files of a table, from some steps or from all."""
        chosen = [done for step, done in self._steps.items() if step in steps or not steps]
        receipts = (done[log_id] for log_id in log_ids for done in chosen if log_id in done)
        return [file for receipt in receipts for file in receipt.files if file.table == table]

    def all_files(self) -> Iterator[DataFile]:
        receipts = (receipt for done in self._steps.values() for receipt in done.values())
        return (file for receipt in receipts for file in receipt.files)

    def needed(self) -> set[Path]:
        """The files that are current, or in one of the folder's releases."""
        released = (files for each in all_releases(self._profile) for files in each.files.values())
        return {file.path(self._lake) for file in chain(self.all_files(), *released)}

    @cached_property
    def claims(self) -> Claims | None:
        """None if the lake is this home's alone. A writer that asks is given a claim."""
        if not is_shared(self._profile):
            return None
        claims = Claims(self._profile)
        if not claims.own:
            claims.join(self.needed())
        return claims

    @cached_property
    def lost(self) -> set[DataFile]:
        """Current files that another home freed, before this one was restored from a backup."""
        if not (self.claims and self.claims.others):
            return set()
        held = set(data_files(self._profile))
        return {file for file in self.all_files() if file.path(self._lake) not in held}

    def forget(self, log_id: str) -> None:
        for step, done in list(self._steps.items()):
            self.record(step, (), keep=done.keys() - {log_id})

    def record(self, step: str, receipts: Iterable[Receipt], keep: Collection[str]) -> None:
        """Add receipts to a step, and forget those of logs that are not to be kept."""
        before = self.receipts(step)
        after = {log_id: receipt for log_id, receipt in before.items() if log_id in keep}
        after.update((receipt.log_id, receipt) for receipt in receipts)
        if after != before:
            save_shared(self._folder / f"{step}.json", after)
            self.revision += 1
            for these, others in (before, after), (after, before):
                changed = (x for log_id, x in these.items() if others.get(log_id) is not x)
                self._uncommitted.update(file.table for each in changed for file in each.files)
            self._steps = dict(sorted((self._steps | {step: after}).items()))

    def commit(self) -> None:
        """Bring the Delta tables up to date. This also mends what a crash left half done."""
        writer = ""
        if self._uncommitted and (claims := self.claims) and claims.own:
            claims.add(f"{file.table}/{file.name}" for file in self.all_files())
            if claims.keeper:
                return
            writer = claims.own.name + claims.own.state
        for table in sorted(self._uncommitted):
            files = [file for file in self.all_files() if file.table == table]
            # What a table was last known to list spares reading its log.
            note, names = self._notes / table, "".join(sorted(file.name for file in files))
            listed = hashlib.sha256(f"{self._lake}{writer}{names}".encode()).hexdigest()
            if not note.exists() or note.read_text() != listed:
                from regrasp.storage import delta

                note.unlink(missing_ok=True)
                delta.commit(self._lake, table, files)
                stored.write_whole(note, listed.encode())
            self._uncommitted.remove(table)
