"""Bring a profile's steps up to date. Work is keyed by content, so none is done twice."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from regrasp.core.progress import activity
from regrasp.engine.data import Page, RunContext, RunOptions
from regrasp.engine.execution import StepExecution, Tally, hash_of
from regrasp.engine.extensions import files_in, naming_errors, using
from regrasp.engine.graph import registered_graph
from regrasp.engine.per_log import PerLogRun
from regrasp.engine.results import Results
from regrasp.engine.rows import write_rows
from regrasp.engine.settings import settings_by_step
from regrasp.engine.step import DatasetStep, Step
from regrasp.engine.task import DatasetTask, call_work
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
        step, results, lake = self.graph.step(name), self.results, self._lake
        context = RunContext(results.folder, results.profile, options or RunOptions())
        execution = StepExecution(step, self.graph, results, context, self._settings, self._done)
        try:
            with using(self._plugin_files):
                if isinstance(step, DatasetStep):
                    tally = _run_across_logs(step, execution)
                elif isinstance(step, Step):
                    tally = PerLogRun(step, execution).run()
        finally:
            results.forget([name, *(output.name for output in step.writes)])
        lake.commit((table.name for table in step.tables), self.graph.schemas)
        self._done.add(name)
        return tally

    def data_version(self, name: str) -> str:
        """Changes with anything that a step has written."""
        outputs = self.graph.step(name).writes
        return content_key([self.results.digest(output.name, (name,)) for output in outputs])

    @cached_property
    def _lake(self) -> Lake:
        """Before the first step, the receipts lose what is no longer there."""
        self.results.folder.home.settle_lakes()
        lake = Lake(ledger := self.results.ledger)
        if lost := lake.lost():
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
    receipts = list(_store_changed_rows(execution, task, keys))
    whole = Receipt(WHOLE_PROFILE, None if task.skipped else key, records=task.summaries)
    dropped = keys.keys() - task.by_log.keys()
    ledger.record(step.name, [*receipts, whole], dropped, execution.lasting)
    return Tally(len(receipts), len(task.by_log) - len(receipts), skipped=task.skipped)


def _store_changed_rows(
    execution: StepExecution, task: DatasetTask[Any], keys: Mapping[str, str | None]
) -> Iterator[Receipt]:
    """Those of each log for which they differ from the last run's."""
    step, graph = execution.step, execution.graph
    schemas, version = graph.schemas, graph.code_version(step)
    for log_id, outputs in task.by_log.items():
        key = hash_of(version, *(f"{table.name}{rows!r}" for table, rows in outputs.items()))
        if key != keys.get(log_id):
            writer, records = LogWriter(task.lake, log_id, schemas), {}
            for table, rows in outputs.items():
                if isinstance(table, Table):
                    write_rows(writer, step, table, rows)
                else:
                    records[table.name] = table.encode(rows)
            yield Receipt(log_id, key, writer.finish(), records)
