"""The record of work done: for each step and log, its key and the files that it wrote."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from regrasp import stored
from regrasp.home import ProfileFolder
from regrasp.lake.damage import load_intact
from regrasp.lake.files import DataFile
from regrasp.lake.tables import TABLES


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
        self._lake = folder.lake
        self._folder = folder.state / "ledger"
        self._steps = {
            path.stem: load_intact(path, dict[str, Receipt])
            for path in sorted(self._folder.glob("*.json"))
        }

    def receipts(self, step: str) -> dict[str, Receipt]:
        """A step's receipts, by log."""
        return dict(self._steps.get(step, {}))

    def of_log(self, log_id: str, without: Collection[str] = ()) -> dict[str, Receipt]:
        """A log's receipts, by step."""
        steps = sorted(self._steps.items())
        return {
            step: done[log_id] for step, done in steps if log_id in done and step not in without
        }

    def files(self, log_id: str) -> list[DataFile]:
        """A log's current files."""
        return [file for receipt in self.of_log(log_id).values() for file in receipt.files]

    def all_files(self) -> list[DataFile]:
        receipts = (receipt for done in self._steps.values() for receipt in done.values())
        return [file for receipt in receipts for file in receipt.files]

    def forget(self, log_id: str) -> None:
        for step, done in list(self._steps.items()):
            self.record(step, (), keep=done.keys() - {log_id})

    def record(self, step: str, receipts: Iterable[Receipt], keep: Collection[str]) -> None:
        """Add receipts to a step, and forget those of logs that are not to be kept."""
        before = self.receipts(step)
        after = {log_id: receipt for log_id, receipt in before.items() if log_id in keep}
        after.update((receipt.log_id, receipt) for receipt in receipts)
        if after != before:
            stored.save(self._folder / f"{step}.json", after)
            self._steps[step] = after

    def commit(self, tables: Iterable[str] = TABLES) -> None:
        """Bring Delta tables up to date. This also mends what a crash left half done."""
        from regrasp.lake import delta

        files = self.all_files()
        for table in tables:
            delta.commit(self._lake, table, [file for file in files if file.table == table])
