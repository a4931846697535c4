"""Bring a step up to date. Work is keyed by content, so none is done twice."""

import hashlib
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.progress import activity, track
from regrasp.engine import compute
from regrasp.engine.attempt import Attempt, Outage
from regrasp.engine.data import (
    ARRIVALS,
    FAILURES,
    UNIDENTIFIED,
    Page,
    Records,
    RunContext,
    RunOptions,
    Source,
    Summary,
)
from regrasp.engine.extensions import files_in, naming_errors, using
from regrasp.engine.graph import AnyStep, registered_graph
from regrasp.engine.results import Results
from regrasp.engine.rows import write_rows
from regrasp.engine.settings import settings_by_step
from regrasp.engine.step import DatasetStep, Step
from regrasp.engine.task import DatasetTask, LogJob, call_work
from regrasp.engine.worker import WorkerDiedError
from regrasp.storage.files import LogWriter
from regrasp.storage.format_1 import KEY_PREFIX
from regrasp.storage.home import ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.receipts import WHOLE_PROFILE, Receipt
from regrasp.storage.stored import content_key
from regrasp.storage.tables import Table

RECORD_EVERY_S = 2
MOST_RUNS_CRASHED = 3
NOT_SELECTED = "not selected"


@dataclass(frozen=True)
class Tally:
    """How many logs a step worked on, found done, and failed on, now or in an earlier run."""

    done: int = 0
    cached: int = 0
    failed: int = 0
    skipped: str | None = None
    """Why a step across logs made nothing."""


class Run:
    """One run on one profile, whose lock the caller holds."""

    def __init__(self, folder: ProfileFolder) -> None:
        self._plugin_files = files_in(folder.home)
        self.results = Results(folder)
        with using(self._plugin_files):
            self.graph = registered_graph()
            self._settings = settings_by_step(self.graph.steps, self.results.profile, folder)
        self._ledger = self.results.ledger
        self._current: set[str] = set()
        """The steps that this run has brought up to date."""

    def step(self, name: str, options: RunOptions | None = None) -> Tally:
        step, results = self.graph.step(name), self.results
        context = RunContext(results.folder, results.profile, options or RunOptions())
        inputs = _Inputs(self, step, context)
        with using(self._plugin_files):
            lake = self._lake
            try:
                work = self._for_each_log if isinstance(step, Step) else self._across_logs
                tally = work(cast(Any, step), inputs)
            finally:
                results.forget([name, *(output.name for output in step.writes)])
        lake.commit((table.name for table in step.tables), self.graph.schemas)
        self._current.add(name)
        return tally

    def data_version(self, name: str) -> str:
        """Changes with anything that a step has written."""
        outputs = self.graph.step(name).writes
        return content_key([self._digest(output.name, (name,)) for output in outputs])

    def summary(self, summary: Summary[Any], reader: AnyStep, context: RunContext) -> Any:
        """It must fit today's inputs, or a release could hold what the checks never saw.

        The steps of another job take what the flow last left.
        """
        writer = self.graph.step(self.graph.writers(summary)[0])
        content = self.results.summary(summary)
        if content is not None and writer.name not in self._current and reader.job == writer.job:
            key = self._key_across(writer, self._task(writer, _Inputs(self, writer, context)))
            if key and key != self._ledger.key(writer.name):
                content = None
        if content is None:
            raise UsageError(
                f"{self.results.folder.name}: the asset {writer.asset_name} is missing or out of "
                "date. Materialize it first, or use `regrasp run`."
            )
        return content

    def _digest(self, output: str, steps: tuple[str, ...]) -> str:
        read = partial(self._ledger.digest, output, steps)
        return self.results.remembered(output, ("digest", steps), read)

    def _hashes(self, table: Table | Records[Any]) -> dict[str, str]:
        steps = self.graph.writers(table)
        read = partial(self._ledger.hashes, table.name, steps)
        return self.results.remembered(table.name, ("hashes", steps), read)

    @cached_property
    def _lake(self) -> Lake:
        """Before the first step, the receipts lose what is no longer there."""
        self.results.folder.home.settle_lakes()
        lake = Lake(self._ledger)
        if lost := lake.lost():
            self._ledger.invalidate(lost)
        for name in set(self._ledger.steps()) - {step.name for step in self.graph.steps}:
            message = f"The step {name} is no longer registered. The next release lacks its rows."
            warnings.warn(message, stacklevel=1)
            self._ledger.record(name, [], self._ledger.keys(name))
            lake.commit(schemas=self.graph.schemas)
        return lake

    def _task(self, step: AnyStep, inputs: "_Inputs", settings: Any = None) -> DatasetTask[Any]:
        earlier = self.graph.before(step)
        log_ids = list(self.results.intake.logs) if earlier else []
        for other in earlier:
            if isinstance(other, Step) and other.blocking:
                read = partial(self._ledger.logs_done, other.name)
                done = self.results.remembered(other.name, Step, read)
                log_ids = list(filter(done.__contains__, log_ids))
        settings = settings or self._settings[step.name]
        return DatasetTask(step, settings, inputs.load, self.graph, self.results, log_ids)

    def _shared_key(self, step: AnyStep, settings: Any, task: DatasetTask[Any]) -> str | None:
        """Of all that is the same for every log. None if a change of it cannot be seen."""
        parts = [step.name, step.version, self.graph.code(step), settings]
        for read in step.inputs:
            if isinstance(read, Source):
                if read.version is None:
                    return None
                parts.append(read.version(task.get(read)))
            elif isinstance(read, Summary):
                parts.append(self._ledger.digest(read.name, self.graph.writers(read)))
        return content_key(parts)

    def _key_across(self, step: AnyStep, task: DatasetTask[Any]) -> str | None:
        if not (shared := self._shared_key(step, task.settings, task)):
            return None
        tables = [read for read in step.inputs if isinstance(read, Table | Records)]
        if ARRIVALS in tables:
            tables.append(UNIDENTIFIED)  # type: ignore[arg-type]
        digests = [self._digest(table.name, self.graph.writers(table)) for table in tables]
        failures = [failure for _, failure in task.failures()] if FAILURES in step.inputs else []
        return content_key(shared, digests, failures, _hash(*task.log_ids))

    def _across_logs(self, step: DatasetStep[Any], inputs: "_Inputs") -> Tally:
        task, folder = self._task(step, inputs), self.results.folder
        key, keys = self._key_across(step, task), self._ledger.keys(step.name)
        pages = (output.path(folder) for output in step.writes if isinstance(output, Page))
        if key and key == keys.get(WHOLE_PROFILE) and all(page.exists() for page in pages):
            return Tally(cached=len(keys) - 1)
        with activity(step.name), naming_errors(self.graph.origin(step), f"the step {step.name}"):
            call_work(step, task)
        receipts = list(self._changed(step, task, keys))
        whole = Receipt(WHOLE_PROFILE, None if task.skipped else key, records=task.summaries)
        dropped = keys.keys() - task.by_log.keys()
        self._ledger.record(step.name, [*receipts, whole], dropped, _lasting(step))
        return Tally(len(receipts), len(task.by_log) - len(receipts), skipped=task.skipped)

    def _changed(
        self, step: AnyStep, task: DatasetTask[Any], keys: Mapping[str, str | None]
    ) -> Iterator[Receipt]:
        """Store the rows of each log for which they differ from the last run's."""
        schemas, version = self.graph.schemas, self.graph.code_version(step)
        for log_id, outputs in task.by_log.items():
            if (key := _hash(version, repr(list(outputs.values())))) != keys.get(log_id):
                writer, records = LogWriter(task.lake, log_id, schemas), {}
                for table, rows in outputs.items():
                    if isinstance(table, Table):
                        write_rows(writer, step, table, rows)
                    else:
                        records[table.name] = table.encode(rows)
                yield Receipt(log_id, key, writer.finish(), records)

    def _for_each_log(self, step: Step[Any], inputs: "_Inputs") -> Tally:
        profile, folder = self.results.profile, self.results.folder
        overview = self._task(step, inputs, profile)
        arguments = step.select(overview) if step.select else dict.fromkeys(overview.log_ids)
        stored = self._ledger.keys(step.name)
        # Later steps pass over a log for which a blocking step has no receipt.
        spared = set(overview.log_ids) - arguments.keys() if step.blocking else set()
        empty = [Receipt(key, NOT_SELECTED) for key in spared if stored.get(key) != NOT_SELECTED]
        self._ledger.record(step.name, empty, stored.keys() - arguments.keys() - spared)
        settings = self._settings[step.name]
        due = dict(self._due(step, settings, overview, arguments, stored) if arguments else ())
        if due:
            shared = {
                r.name: inputs.load(r) for r in step.inputs if isinstance(r, Source | Summary)
            }
            prepared = step.prepare(overview) if step.prepare else None
            jobs = [
                self._job(step, overview, log_id, key, arguments[log_id])
                for log_id, key in due.items()
            ]
            self._work(step, Attempt(step, settings, folder.lake, shared, prepared), jobs)
        failed = {failed.log_id for failed in self._ledger.failures() if failed.step == step.name}
        if step.blocking and len(failed) == len(overview.log_ids):
            raise RegraspError(self._why_nothing_is_left())
        done = len(due.keys() - failed)
        return Tally(done, len(arguments) - done - len(failed), len(failed))

    def _due(
        self,
        step: Step[Any],
        settings: Any,
        overview: DatasetTask[Any],
        arguments: Mapping[str, Any],
        stored: Mapping[str, str | None],
    ) -> Iterator[tuple[str, str]]:
        """The logs that are neither done nor set aside under this time limit, with their keys."""
        shared = self._shared_key(step, settings, overview) or str(time.time_ns())
        tables = (read for read in step.inputs if isinstance(read, Table | Records))
        hashes = list(map(self._hashes, tables))
        for log_id, argument in arguments.items():
            own = [of_table.get(log_id, "") for of_table in hashes]
            key = _hash(shared, log_id, "" if argument is None else content_key(argument), *own)
            if (held := stored.get(log_id)) != key and held != self._key_of_crashes(key):
                yield log_id, key

    def _job(
        self, step: Step[Any], overview: DatasetTask[Any], log_id: str, key: str, argument: Any
    ) -> tuple[LogJob, Receipt | None]:
        names = (read.name for read in step.inputs if isinstance(read, Records))
        records = {name: self._ledger.records(name, log_id).get(log_id, b"[]") for name in names}
        job = LogJob(
            key, self.results.intake.logs[log_id], overview.files(log_id), records, argument
        )
        earlier = self._ledger.receipt(step.name, log_id) if step.upgrade else None
        is_of_format_1 = earlier and not earlier.error and str(earlier.key).startswith(KEY_PREFIX)
        return job, earlier if is_of_format_1 else None

    def _work(
        self, step: Step[Any], attempt: Attempt, jobs: Sequence[tuple[LogJob, Receipt | None]]
    ) -> None:
        """Receipts are recorded as the logs finish, so a slow one holds up no other."""
        results = compute.as_completed(attempt, jobs, self.results.profile.flow.timeout_s)
        refused_at = self.graph.steps.index(step) if step.blocking else None
        batch: list[Receipt] = []
        recorded_s = time.monotonic()
        with closing(results):  # type: ignore[type-var]
            for place, result in track(results, step.name, len(jobs)):
                if isinstance(result, Outage):
                    self._ledger.record(step.name, batch, lasting=_lasting(step))
                    raise RegraspError(
                        f"{result.reason}\nNo log is at fault. Mend that, and run again."
                    )
                if isinstance(result, WorkerDiedError):
                    result = self._crashed(step, jobs[place][0])
                batch.append(replace(result, refused_at=refused_at) if result.error else result)
                if time.monotonic() - recorded_s > RECORD_EVERY_S:
                    self._ledger.record(step.name, batch, lasting=_lasting(step))
                    batch, recorded_s = [], time.monotonic()
        self._ledger.record(step.name, batch, lasting=_lasting(step))

    def _crashed(self, step: Step[Any], job: LogJob) -> Receipt:
        """A few more runs try again, since the fault may have been the machine's."""
        before = self._ledger.receipt(step.name, job.arrival.log_id)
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
        return f"{key} {self.results.profile.flow.timeout_s}"

    def _why_nothing_is_left(self) -> str:
        if refused := self.results.refusals():
            return f"Every log was refused. The first, {refused[0].name}: {refused[0].reason}"
        name = self.results.folder.name
        return f"{name}: the steps before this one have no log. Run the whole flow."


class _Inputs:
    """The sources and summaries of one step, each loaded once, when it is first asked for."""

    def __init__(self, run: Run, step: AnyStep, context: RunContext) -> None:
        self._run, self._step, self._context = run, step, context
        self._loaded: dict[str, Any] = {}

    def load(self, read: Source[Any] | Summary[Any]) -> Any:
        if read.name in self._loaded:
            return self._loaded[read.name]
        if isinstance(read, Source):
            return self._loaded.setdefault(read.name, read.load(self._context))
        return self._loaded.setdefault(
            read.name, self._run.summary(read, self._step, self._context)
        )


def _lasting(step: AnyStep) -> set[str]:
    return {output.name for output in step.writes if getattr(output, "lasting", False)}


def _hash(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogateescape")).hexdigest()
