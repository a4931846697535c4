"""Bring a step up to date log by log, in workers."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from regrasp.core.errors import OutageError, RegraspError
from regrasp.core.progress import track
from regrasp.engine import compute
from regrasp.engine.attempt import Attempt, Outage
from regrasp.engine.data import Records, Source, Summary
from regrasp.engine.execution import StepExecution, Tally, hash_of
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask, LogJob
from regrasp.engine.worker import WorkerDiedError
from regrasp.storage.format_1 import KEY_PREFIX
from regrasp.storage.receipts import Receipt
from regrasp.storage.stored import content_key

RECORD_EVERY_S = 2
MOST_RUNS_CRASHED = 3
UNSELECTED = "not selected"


class PerLogRun:
    """Finds the logs for which a step is due, has workers do them, and records the receipts."""

    def __init__(self, step: Step[Any], execution: StepExecution) -> None:
        self._step, self._execution = step, execution
        self._results, self._ledger = execution.results, execution.results.ledger
        self._timeout_s = execution.context.profile.flow.timeout_s

    def run(self) -> Tally:
        step = self._step
        overview, arguments = self._select()
        keys = self._ledger.keys(step.name)
        # Later steps pass over a log for which a blocking step has no receipt.
        spared = set(overview.log_ids) - arguments.keys() if step.blocking else set()
        empty = [Receipt(log_id, UNSELECTED) for log_id in spared if keys.get(log_id) != UNSELECTED]
        self._ledger.record(step.name, empty, keys.keys() - arguments.keys() - spared)
        due = dict(self._due(arguments, keys) if arguments else ())
        if due:
            jobs = [self._job(overview, log_id, due[log_id], arguments[log_id]) for log_id in due]
            overview.due = {log_id: arguments[log_id] for log_id in due}
            self._work(self._attempt(overview), jobs)
        failed = {failed.log_id for failed in self._ledger.failures() if failed.step == step.name}
        if step.blocking and len(failed) == len(overview.log_ids):
            raise RegraspError(self._why_nothing_is_left())
        done = len(due.keys() - failed)
        return Tally(done, len(arguments) - done - len(failed), len(failed))

    def is_done(self) -> bool:
        """Whether every log has a result or a failure for today's inputs."""
        keys, (_, arguments) = self._ledger.keys(self._step.name), self._select()
        due = self._due(arguments, keys) if arguments else ()
        # A failure that may pass has no key, and is due in every run.
        return all(keys.get(log_id, UNSELECTED) is None for log_id, _ in due)

    def _select(self) -> tuple[DatasetTask[Any], Mapping[str, Any]]:
        task, select = self._execution.task(self._execution.context.profile), self._step.select
        return task, select(task) if select else dict.fromkeys(task.log_ids)

    def _due(
        self, arguments: Mapping[str, Any], keys: Mapping[str, str | None]
    ) -> Iterator[tuple[str, str]]:
        """The logs that are neither done nor set aside under this time limit, with their keys."""
        shared, graph = self._execution.shared_key() or str(time.time_ns()), self._execution.graph
        tables = self._execution.tables_read
        hashes = [self._results.hashes(table.name, graph.writers(table)) for table in tables]
        for log_id, argument in arguments.items():
            own = [of_table.get(log_id, "") for of_table in hashes]
            key = hash_of(shared, log_id, "" if argument is None else content_key(argument), *own)
            if (stored := keys.get(log_id)) != key and stored != self._key_of_crashes(key):
                yield log_id, key

    def _job(self, overview: DatasetTask[Any], log_id: str, key: str, argument: Any) -> LogJob:
        step, ledger = self._step, self._ledger
        names = (read.name for read in step.inputs if isinstance(read, Records))
        records = {name: ledger.records(name, log_id).get(log_id, b"[]") for name in names}
        earlier = ledger.receipt(step.name, log_id) if step.upgrade else None
        if earlier and (earlier.error or not str(earlier.key).startswith(KEY_PREFIX)):
            earlier = None
        arrival = self._results.intake.logs[log_id]
        return LogJob(key, arrival, overview.files(log_id), records, argument, earlier)

    def _attempt(self, overview: DatasetTask[Any]) -> Attempt:
        step, execution = self._step, self._execution
        reads = (read for read in step.inputs if isinstance(read, Source | Summary))
        shared = {read.name: execution.load(read) for read in reads}
        prepared = step.prepare(overview) if step.prepare else None
        return Attempt(step, execution.settings, overview.lake, shared, prepared)

    def _work(self, attempt: Attempt, jobs: Sequence[LogJob]) -> None:
        """Receipts are recorded as the logs finish, so a slow one holds up no other."""
        step, lasting = self._step, self._execution.lasting
        refused_at = self._execution.graph.steps.index(step) if step.blocking else None
        batch: list[Receipt] = []
        recorded_s, outage = time.monotonic(), None
        with closing(compute.as_completed(attempt, jobs, self._timeout_s)) as results:
            for place, result in track(results, step.name, len(jobs)):
                if isinstance(result, Outage):
                    outage = result
                    break
                if isinstance(result, WorkerDiedError):
                    result = self._crashed(jobs[place])
                batch.append(replace(result, refused_at=refused_at) if result.error else result)
                if time.monotonic() - recorded_s > RECORD_EVERY_S:
                    self._ledger.record(step.name, batch, lasting=lasting)
                    batch, recorded_s = [], time.monotonic()
        self._ledger.record(step.name, batch, lasting=lasting)
        if outage:
            raise OutageError(f"{outage.reason}\nNo log is at fault. Mend that, and run again.")

    def _crashed(self, job: LogJob) -> Receipt:
        """A few more runs try again, since the fault may have been the machine's."""
        before = self._ledger.receipt(self._step.name, job.arrival.log_id)
        runs = 1 + (before.crashes if before else 0)
        is_final = runs >= MOST_RUNS_CRASHED
        reason = (
            f"Its worker died or hung {runs * (compute.CRASH_RETRIES + 1)} times. It may need "
            "more memory, or a longer `timeout_s` under [flow]. "
            + ("It is tried again when that changes." if is_final else "The next run tries again.")
        )
        key = self._key_of_crashes(job.key) if is_final else None
        return Receipt(job.arrival.log_id, key, error=reason, crashes=runs)

    def _key_of_crashes(self, key: str) -> str:
        return f"{key} {self._timeout_s}"

    def _why_nothing_is_left(self) -> str:
        if refused := self._results.refusals():
            return f"Every log was refused. The first, {refused[0].name}: {refused[0].reason}"
        name = self._results.folder.name
        return f"{name}: the steps before this one have no log. Run the whole flow."
