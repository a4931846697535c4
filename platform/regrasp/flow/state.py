"""A profile as the flow finds it: its settings, its logs, and the work done on them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from regrasp.flow.intake import Arrival, load_intake
from regrasp.ingest.bans import HOLDS_ERASED
from regrasp.profile.load import load_profile
from regrasp.storage.gathered import read_gathered
from regrasp.storage.home import ProfileFolder
from regrasp.storage.ledger import Ledger

# The steps that a log must get through, in order. One that fails at `redact` only has no media.
VITAL_STEPS = ("ingest", "align", "cut", "rules", "check")


@dataclass(frozen=True)
class Refusal:
    """A log that was set aside."""

    name: str
    reason: str

    @property
    def is_erasure(self) -> bool:
        return self.reason.startswith(HOLDS_ERASED)


class State:
    """Read once for each run. A writer holds the profile's lock while it uses one."""

    def __init__(self, folder: ProfileFolder) -> None:
        self.folder = folder
        self.profile = load_profile(folder.profile_file)
        self.ledger = Ledger(folder)
        self.arrivals = load_intake(folder)
        self.logs: dict[str, Arrival] = {}
        """By id. Of several copies of a recording, the first by name stands for all."""
        for arrival in self.arrivals:
            if not arrival.error:
                self.logs.setdefault(arrival.log_id, arrival)

    def passed(self, step: str) -> list[str]:
        """The ids of the logs that got through a vital step and those before it."""
        steps = VITAL_STEPS[: VITAL_STEPS.index(step) + 1]
        done = [self.ledger.receipts(each) for each in steps]
        return [
            log_id
            for log_id in self.logs
            if all(log_id in receipts and not receipts[log_id].error for receipts in done)
        ]

    def refusals(self) -> list[Refusal]:
        """Every log that was set aside, with the first reason."""
        refused = []
        for arrival in self.arrivals:
            receipts = self.ledger.of_log(arrival.log_id)
            errors = [receipts[step].error for step in VITAL_STEPS if step in receipts]
            if reason := next(filter(None, [arrival.error, *errors]), None):
                name = arrival.source.name
                subject, _, cause = reason.partition(": ")
                refused.append(Refusal(name, cause if subject.endswith(name) else reason))
        return refused

    def copies(self) -> list[Arrival]:
        """The files that repeat a recording found under another name."""
        return [each for each in self.arrivals if self.logs.get(each.log_id, each) is not each]

    def name_of(self, log_id: str) -> str:
        return self.logs[log_id].source.name

    def read(self, table: str, log_ids: Sequence[str], steps: Collection[str] = ()) -> pa.Table:
        """The current rows of some logs in one of the small tables, from some steps or from all."""
        files = self.ledger.table_files(table, log_ids, steps)
        return read_gathered(self.folder, table, files, self.ledger.all_files())
