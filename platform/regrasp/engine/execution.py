"""One step within one run: its inputs, the logs that reach it, and the keys of its work."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from regrasp.core.errors import UsageError
from regrasp.engine.data import (
    ARRIVALS,
    FAILURES,
    UNIDENTIFIED,
    Records,
    RunContext,
    Source,
    Summary,
)
from regrasp.engine.graph import AnyStep, Graph
from regrasp.engine.results import Results
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask
from regrasp.storage.stored import content_key
from regrasp.storage.tables import Table


@dataclass(frozen=True)
class Tally:
    """How many logs a step worked on, found done, and failed on, now or in an earlier run."""

    done: int = 0
    cached: int = 0
    failed: int = 0
    skipped: str | None = None
    """Why a step across logs made nothing."""


@dataclass(frozen=True)
class StepExecution:
    step: AnyStep
    graph: Graph
    results: Results
    context: RunContext
    settings_by_step: Mapping[str, Any]
    loaded: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> Any:
        return self.settings_by_step[self.step.name]

    @property
    def tables_read(self) -> list[Table | Records[Any]]:
        return [read for read in self.step.inputs if isinstance(read, Table | Records)]

    @property
    def lasting(self) -> set[str]:
        return {output.name for output in self.step.writes if getattr(output, "lasting", False)}

    def load(self, read: Source[Any] | Summary[Any]) -> Any:
        """Each is loaded once, when it is first asked for."""
        if read.name not in self.loaded:
            content = read.load(self.context) if isinstance(read, Source) else self._summary(read)
            self.loaded[read.name] = content
        return self.loaded[read.name]

    def task(self, settings: Any) -> DatasetTask[Any]:
        """A task on the logs that every blocking step before it has done."""
        earlier, results = self.graph.before(self.step), self.results
        log_ids = list(results.intake.logs) if earlier else []
        for other in earlier:
            if isinstance(other, Step) and other.blocking:
                read = partial(results.ledger.logs_done, other.name)
                done = results.remembered(other.name, "done", read)
                log_ids = [log_id for log_id in log_ids if log_id in done]
        return DatasetTask(self.step, settings, self.load, self.graph, results, log_ids)

    def shared_key(self) -> str | None:
        """The hash of the inputs that all logs share. None if the step must always run."""
        step = self.step
        parts = [step.name, step.version, self.graph.code(step), self.settings]
        for read in step.inputs:
            if isinstance(read, Summary):
                parts.append(self.results.digest(read.name, self.graph.writers(read)))
            elif isinstance(read, Source):
                if read.version is None:
                    return None
                parts.append(read.version(self.load(read)))
        return content_key(parts)

    def key_across_logs(self, task: DatasetTask[Any]) -> str | None:
        if not (shared := self.shared_key()):
            return None
        reads = [*self.tables_read, *([UNIDENTIFIED] if ARRIVALS in self.step.inputs else [])]
        digests = [self.results.digest(read.name, self.graph.writers(read)) for read in reads]
        failures = [failed for _, failed in task.failures()] if FAILURES in self.step.inputs else []
        return content_key(shared, digests, failures, hash_of(*task.log_ids))

    def of(self, other: AnyStep) -> "StepExecution":
        """The execution of another step in the same run."""
        return replace(self, step=other, loaded={})

    def is_done_across_logs(self) -> bool:
        """Whether a step across logs has run on today's inputs, as far as that can be known."""
        key = self.key_across_logs(self.task(self.settings))
        return key in (None, self.results.ledger.key(self.step.name))

    def out_of_date(self) -> UsageError:
        return UsageError(
            f"{self.results.folder.name}: the asset {self.step.asset_name} is missing or out of "
            "date. Materialize it and those downstream of it, or use `regrasp run`."
        )

    def _summary(self, summary: Summary[Any]) -> Any:
        if (content := self.results.summary(summary)) is None:
            raise self.of(self.graph.step(self.graph.writers(summary)[0])).out_of_date()
        return content


def hash_of(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogateescape")).hexdigest()
