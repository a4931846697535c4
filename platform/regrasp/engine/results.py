"""What the steps have made of a profile's logs so far."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import pyarrow as pa

from regrasp.engine.data import ARRIVALS, UNIDENTIFIED, Arrival, Records, Summary
from regrasp.profile.load import load_profile
from regrasp.profile.schema import Profile
from regrasp.storage.gathered import read_gathered
from regrasp.storage.home import ProfileFolder
from regrasp.storage.ledger import Ledger
from regrasp.storage.receipts import WHOLE_PROFILE, StepFailure
from regrasp.storage.tables import Table

Content = TypeVar("Content")
ONLY_A_JOURNAL = "It holds a node's journal, and too few readings for an episode."
"""Such a clip goes no further, and is not at fault. Its events count."""


@dataclass(frozen=True)
class Refusal:
    """A log that was set aside."""

    name: str
    reason: str


@dataclass(frozen=True)
class Intake:
    """What the log source held when it was last scanned."""

    arrivals: Sequence[Arrival]
    """By name."""

    @cached_property
    def logs(self) -> dict[str, Arrival]:
        """By id. Of several copies of a recording, the first by name stands for all."""
        logs: dict[str, Arrival] = {}
        for arrival in self.arrivals:
            if not arrival.error:
                logs.setdefault(arrival.log_id, arrival)
        return logs

    def name_of(self, log_id: str) -> str:
        return self.logs[log_id].name

    def copies(self) -> list[Arrival]:
        """The files that repeat a recording found under another name."""
        return [file for file in self.arrivals if self.logs.get(file.log_id, file) is not file]

    def refusals(self, failures: Collection[StepFailure]) -> list[Refusal]:
        """Every log that was set aside, with the first reason."""
        refusing = [failure for failure in failures if failure.refused_at is not None]
        last_first = sorted(refusing, key=lambda failure: -(failure.refused_at or 0))
        reasons = {failure.log_id: failure.error for failure in last_first}
        refused = []
        for arrival in self.arrivals:
            reason = arrival.error or reasons.get(arrival.log_id)
            if reason and reason != ONLY_A_JOURNAL:
                subject, _, cause = reason.partition(": ")
                is_named = subject.endswith(arrival.name)
                refused.append(Refusal(arrival.name, cause if is_named else reason))
        return refused


class Results:
    """Commands read these freely. A step sees them only through its task."""

    def __init__(self, folder: ProfileFolder) -> None:
        self.folder = folder
        self.ledger = Ledger(folder)
        self._read: defaultdict[str, dict[Hashable, Any]] = defaultdict(dict)

    def forget(self, outputs: Iterable[str]) -> None:
        """What was read of an output is kept for the next reader, until a step writes it."""
        for name in outputs:
            self._read.pop(name, None)

    def remembered(self, output: str, how: Hashable, read: Callable[[], Content]) -> Content:
        if how not in self._read[output]:
            self._read[output][how] = read()
        return cast(Content, self._read[output][how])

    @cached_property
    def profile(self) -> Profile:
        return load_profile(self.folder.profile_file)

    @property
    def intake(self) -> Intake:
        return self.remembered(ARRIVALS.name, Intake, self._intake)

    def _intake(self) -> Intake:
        identified = (file for files in self.records(ARRIVALS).values() for file in files)
        arrivals = [*identified, *(self.summary(UNIDENTIFIED) or ())]
        return Intake(sorted(arrivals, key=lambda arrival: arrival.name))

    def refusals(self) -> list[Refusal]:
        return self.intake.refusals(self.ledger.failures())

    def log_ids(self) -> list[str]:
        """Of the logs that no step has refused, by name."""
        failures = self.ledger.failures()
        refused = {failure.log_id for failure in failures if failure.refused_at is not None}
        return [log_id for log_id in self.intake.logs if log_id not in refused]

    def rows(self, table: Table, log_ids: Sequence[str] | None = None) -> pa.Table:
        """The current rows of one of the small tables, of some logs or of all that are in."""
        log_ids = self.log_ids() if log_ids is None else log_ids
        read = partial(read_gathered, self.ledger, table, log_ids, table.writers)
        return self.remembered(table.name, (table.writers, *log_ids), read)

    def records(self, table: Records[Content]) -> dict[str, list[Content]]:
        """By log."""
        read = partial(self.ledger.records, table.name)
        return self.remembered(table.name, Records, lambda: table.decode_all(read()))

    def records_of(self, table: Records[Content], log_id: str) -> list[Content]:
        return table.decode(self.ledger.records(table.name, log_id).get(log_id, b"[]"))

    def digest(self, output: str, steps: tuple[str, ...]) -> str:
        read = partial(self.ledger.digest, output, steps)
        return self.remembered(output, ("digest", steps), read)

    def hashes(self, output: str, steps: tuple[str, ...]) -> dict[str, str]:
        read = partial(self.ledger.hashes, output, steps)
        return self.remembered(output, ("hashes", steps), read)

    def summary(self, summary: Summary[Content]) -> Content | None:
        body = self.ledger.records(summary.name, WHOLE_PROFILE).get(WHOLE_PROFILE)
        return None if body is None else summary.decode(body)
