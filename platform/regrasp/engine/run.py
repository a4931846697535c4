"""Bring a profile's steps up to date. Work is keyed by content, so none is done twice."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from regrasp.core.progress import activity, announced
from regrasp.core.units import counted
from regrasp.engine.data import FAILURES, Page, RunContext, RunOptions
from regrasp.engine.execution import StepExecution, Tally, hash_of
from regrasp.engine.extensions import files_in, naming_errors, using
from regrasp.engine.graph import registered_graph
from regrasp.engine.per_log import PerLogRun
from regrasp.engine.results import Results
from regrasp.engine.rows import hash_rows, write_rows
from regrasp.engine.settings import settings_by_step
from regrasp.engine.step import DatasetStep, Step
from regrasp.engine.task import DatasetTask, call_work
from regrasp.storage.committing import commit_pending
from regrasp.storage.files import LogWriter
from regrasp.storage.home import ProfileFolder
from regrasp.storage.lake import Lake
from regrasp.storage.receipts import WHOLE_PROFILE, Receipt
from regrasp.storage.stored import content_key
from regrasp.storage.tables import Table


class Run:
    """One run on one profile, whose lock the caller holds."""

    def __init__(self, folder: ProfileFolder) -> None:
        self._plugin_files = files_in(folder.home)
        self.results = Results(folder)
        with using(self._plugin_files):
            self.graph = registered_graph()
            self._settings = settings_by_step(self.graph.steps, self.results.profile, folder)
        self._done: set[str] = set()

    def step(self, name: str, options: RunOptions | None = None) -> Tally:
        with announced(name):
            # Opening the lake drops the receipts of lost files, so it comes before the work.
            lake = self._lake
            tally = self.work(name, options)
            schemas = {table.name: table.schema for table in self.graph.step(name).delta_tables}
            lake.commit(schemas, schemas)
        return tally

    def work(self, name: str, options: RunOptions | None = None) -> Tally:
        """Write a step's files and receipts, and leave the Delta tables as they are."""
        step, results = self.graph.step(name), self.results
        context = RunContext(results.folder, results.profile, options or RunOptions())
        execution = StepExecution(step, self.graph, results, context, self._settings)
        try:
            with using(self._plugin_files):
                if FAILURES in step.inputs:
                    self._require_earlier_steps(execution)
                if isinstance(step, DatasetStep):
                    tally = _run_across_logs(step, execution)
                elif isinstance(step, Step):
                    tally = PerLogRun(step, execution).run()
        finally:
            results.forget([name, *(output.name for output in step.writes)])
        self._done.add(name)
        return tally

    def data_version(self, name: str) -> str:
        """Changes with anything that a step has written."""
        outputs = self.graph.step(name).writes
        return content_key([self.results.digest(output.name, (name,)) for output in outputs])

    def _require_earlier_steps(self, execution: StepExecution) -> None:
        """The verdict and the release speak for all earlier steps, so none may be out of date.

        That can only be so when a person has chosen some assets alone.
        """
        for step in self.graph.before(execution.step):
            if step.name not in self._done:
                earlier = execution.of(step)
                if not (
                    PerLogRun(step, earlier).is_done()
                    if isinstance(step, Step)
                    else earlier.is_done_across_logs()
                ):
                    raise earlier.out_of_date()

    @cached_property
    def _lake(self) -> Lake:
        """The lake, once the receipts of lost files and of uninstalled steps have been dropped.

        Releases of format 1 get their Delta versions first, while the tables still resemble them.
        """
        folder, ledger = self.results.folder, self.results.ledger
        folder.home.settle_lakes()
        commit_pending(folder)
        lake = Lake(ledger)
        if lost := lake.lost():
            message = f"{counted(len(lost), 'file')} of {folder.lake} had gone."
            warnings.warn(f"{message} They are made again from the raw logs.", stacklevel=1)
            ledger.invalidate(lost)
        for name in set(ledger.steps()) - {step.name for step in self.graph.steps}:
            message = f"The step {name} is no longer registered. The next release lacks its rows."
            warnings.warn(message, stacklevel=1)
            ledger.record(name, [], ledger.keys(name))
            lake.commit(schemas=self.graph.schemas)
        return lake


def _run_across_logs(step: DatasetStep[Any], execution: StepExecution) -> Tally:
    task, ledger = execution.task(execution.settings), execution.results.ledger
    key, keys = execution.key_across_logs(task), ledger.keys(step.name)
    pages = (output.path(ledger.folder) for output in step.writes if isinstance(output, Page))
    if key and key == keys.get(WHOLE_PROFILE) and all(page.exists() for page in pages):
        return Tally(cached=len(keys) - 1)
    with activity(step.name), naming_errors(execution.graph.origin(step), f"the step {step.name}"):
        call_work(step, task)
    if task.skipped:
        return Tally(skipped=task.skipped)
    receipts = list(_store_changed_rows(execution, task, keys))
    whole = Receipt(WHOLE_PROFILE, key, tuple(dict.fromkeys(task.published)), task.summaries)
    dropped = keys.keys() - task.by_log.keys()
    ledger.record(step.name, [*receipts, whole], dropped, execution.lasting)
    return Tally(len(receipts), len(task.by_log) - len(receipts))


def _store_changed_rows(
    execution: StepExecution, task: DatasetTask[Any], keys: Mapping[str, str | None]
) -> Iterator[Receipt]:
    """Store a log's rows only if they differ from those that the last run stored."""
    step, graph = execution.step, execution.graph
    schemas, version = graph.schemas, graph.code_version(step)
    for log_id, outputs in task.by_log.items():
        key = hash_of(version, *(hash_rows(step, *output) for output in outputs.items()))
        if key != keys.get(log_id):
            writer, records = LogWriter(task.lake, log_id, schemas), {}
            for table, rows in outputs.items():
                if isinstance(table, Table):
                    write_rows(writer, step, table, rows)
                else:
                    records[table.name] = table.encode(rows)
            yield Receipt(log_id, key, writer.finish(), records)
