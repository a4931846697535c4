"""What a step's work is handed. It gives what the step declares, and refuses anything else."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

import pyarrow as pa

from regrasp.core.errors import UsageError
from regrasp.core.records import CodeOrigin, Episode, Label, Log
from regrasp.engine.data import (
    ARRIVALS,
    FAILURES,
    RAW_LOG,
    ROLES,
    Arrival,
    Page,
    Records,
    Source,
    Summary,
)
from regrasp.engine.graph import Graph
from regrasp.engine.results import Intake, Results
from regrasp.engine.rows import Rows, write_rows
from regrasp.engine.step import BaseStep, DatasetStep, Input, Output, Step
from regrasp.storage.files import (
    DataFile,
    LogWriter,
    as_stored_rows,
    cut_by_content,
    read_files,
    store_rows,
)
from regrasp.storage.receipts import Receipt, StepFailure
from regrasp.storage.rows import as_records
from regrasp.storage.samples import read_log
from regrasp.storage.tables import EPISODES, LABELS, SAMPLES, STREAMS, Table

Settings = TypeVar("Settings")
Content = TypeVar("Content")
Declared = TypeVar("Declared", bound=Input | Output)


@dataclass(frozen=True)
class LogJob:
    """One log's part of a step, as it is sent to a worker."""

    key: str
    arrival: Arrival
    files: tuple[DataFile, ...]
    records: Mapping[str, bytes]
    argument: Any
    of_format_1: Receipt | None
    """The receipt that format 1 left, if the step may upgrade it."""


class _Task(Generic[Settings]):
    def __init__(
        self, step: BaseStep[Any], settings: Settings, lake: Path, load: Callable[[Any], Any]
    ) -> None:
        self.settings = settings
        self.lake = lake
        self._step = step
        self._load = load

    def get(self, read: Source[Content] | Summary[Content]) -> Content:
        """The content of a source, or an earlier step's summary."""
        return cast(Content, self._load(self._read(read)))

    def _read(self, wanted: Declared) -> Declared:
        return self._declared(wanted, self._step.inputs, "reads")

    def _written(self, wanted: Declared) -> Declared:
        return self._declared(wanted, self._step.writes, "writes")

    def _declared(self, wanted: Declared, among: Sequence[Input | Output], field: str) -> Declared:
        if wanted not in among:
            name = getattr(wanted, "name", wanted)
            is_of_the_log = field == "reads" and wanted in (STREAMS, SAMPLES)
            used = "regrasp.LOG" if is_of_the_log else f'"{name}"'
            raise UsageError(f"The step {self._step.name} uses {used}. Add it to its `{field}`.")
        return cast(Declared, among[among.index(wanted)])

    def _log(self, arrival: Arrival, files: Sequence[DataFile]) -> Log:
        for table in STREAMS, SAMPLES:
            self._read(table)
        log = read_log(self.lake, files, arrival.name, arrival.format)
        return self.get(ROLES).assign_roles(log) if ROLES in self._step.inputs else log


class LogTask(_Task[Settings]):
    """One log's inputs, and the means to write its rows."""

    def __init__(
        self,
        step: BaseStep[Any],
        settings: Settings,
        lake: Path,
        shared: Mapping[str, Any],
        prepared: Any,
        job: LogJob,
    ) -> None:
        super().__init__(step, settings, lake, lambda read: shared[read.name])
        self.log_id = job.arrival.log_id
        self.argument = job.argument
        self.prepared = prepared
        self.files = job.files
        """The log's files of the tables that the step reads."""
        self.writer = LogWriter(lake, self.log_id, {t.name: t.schema for t in step.tables})
        self.written: dict[str, bytes] = {}
        self._job = job

    @property
    def arrival(self) -> Arrival:
        """Where the raw log lies."""
        self._read(RAW_LOG)
        return self._job.arrival

    def log(self) -> Log:
        """The log's streams, from the lake. Nothing raw is decoded."""
        return self._log(self._job.arrival, self.files)

    def episodes(self) -> list[Episode]:
        return as_records(self.rows(EPISODES), Episode)

    def labels(self) -> list[Label]:
        """What each source says, before precedence."""
        return as_records(self.rows(LABELS), Label)

    def rows(self, table: Table) -> pa.Table:
        """The log's rows of a table."""
        name = self._read(table).name
        has_files = any(file.table == name for file in self.files)
        return read_files(self.lake, name, self.files) if has_files else table.schema.empty_table()

    def records(self, table: Records[Content]) -> list[Content]:
        return table.decode(self._job.records.get(self._read(table).name, b"[]"))

    def write(self, table: Table | Records[Any], rows: Rows) -> None:
        """Write an Arrow table, dictionaries or dataclasses. The column `log_id` is filled in."""
        self._written(table)
        if isinstance(table, Table):
            write_rows(self.writer, self._step, table, rows)
        elif records := list(rows):
            self.written[table.name] = table.encode(records)


class DatasetTask(_Task[Settings]):
    """The inputs of all logs together, and the means to write what comes of them."""

    def __init__(
        self,
        step: BaseStep[Any],
        settings: Settings,
        load: Callable[[Any], Any],
        graph: Graph,
        results: Results,
        log_ids: Sequence[str],
    ) -> None:
        super().__init__(step, settings, results.folder.lake, load)
        self.log_ids = log_ids
        """Of the logs that no earlier step has refused, by name."""
        self.due: Mapping[str, Any] = {}
        """For a step's `prepare`: the logs that are about to be worked on, with their arguments."""
        self.by_log: defaultdict[str, dict[Table | Records[Any], list[Any]]] = defaultdict(dict)
        self.summaries: dict[str, bytes] = {}
        self.published: list[DataFile] = []
        self.skipped: str | None = None
        self._graph = graph
        self._results = results

    @cached_property
    def intake(self) -> Intake:
        """The logs' real names and places."""
        self._read(RAW_LOG if RAW_LOG in self._step.inputs else ARRIVALS)
        return self._results.intake

    def rows(self, table: Table) -> pa.Table:
        """Every log's rows of a small table."""
        writers = self._graph.writers(self._read(table))
        return self._results.rows(table.of(*writers), self.log_ids)

    def records(self, table: Records[Content]) -> dict[str, list[Content]]:
        """By log, also of those that a later step refused."""
        return self._results.records(self._read(table))

    def files(self, log_id: str) -> tuple[DataFile, ...]:
        """A log's files of the tables that the step reads."""
        held = self._results.ledger.files_by_step(log_id)
        tables = (read for read in self._step.inputs if isinstance(read, Table))
        wanted = ((step, table.name) for table in tables for step in self._graph.writers(table))
        return tuple(held[place] for place in wanted if place in held)

    def file_rows(self, table: Table) -> list[tuple[Any, ...]]:
        """Each file of a table, as its log's id and the fields of `DataFile`."""
        return self._results.ledger.file_rows(table.name, self._graph.writers(self._read(table)))

    def tables(self) -> list[Table]:
        """Those that the step reads."""
        return [read for read in self._step.inputs if isinstance(read, Table)]

    def log(self, log_id: str) -> Log:
        return self._log(self._results.intake.logs[log_id], self.files(log_id))

    def failures(self) -> list[tuple[BaseStep[Any], StepFailure]]:
        """Where the earlier steps failed."""
        self._read(FAILURES)
        earlier = {step.name: step for step in self._graph.before(self._step)}
        failures = self._results.ledger.failures()
        return [(earlier[failed.step], failed) for failed in failures if failed.step in earlier]

    def code(self) -> list[CodeOrigin]:
        """The plug-ins of this step and of all before it."""
        steps = (*self._graph.before(self._step), self._step)
        return list(dict.fromkeys(code for step in steps for code in self._graph.code(step)))

    def previous(self, summary: Summary[Content]) -> Content | None:
        """What this step wrote when it last ran."""
        return self._results.summary(self._written(summary))

    def previous_records(self, table: Records[Content]) -> dict[str, list[Content]]:
        return self._results.records(self._written(table))

    def previous_intake(self) -> Intake:
        """For the step that scans the source."""
        self._written(ARRIVALS)
        return self._results.intake

    def write(self, table: Table | Records[Any], by_log: Mapping[str, Rows]) -> None:
        """Write each log's rows, by its id. Only what has changed is stored anew."""
        self._written(table)
        for log_id, rows in by_log.items():
            if not (self._step.is_core or log_id in self._results.intake.logs):
                raise UsageError(
                    f'The step {self._step.name} writes rows under "{log_id}", which is the id of '
                    "no log. Use those of `task.log_ids`."
                )
            if listed := rows.to_pylist() if isinstance(rows, pa.Table) else list(rows):
                self.by_log[log_id].setdefault(table, []).extend(listed)

    def put(self, summary: Summary[Content], content: Content) -> None:
        self.summaries[self._written(summary).name] = summary.encode(content)

    def publish(self, table: Table, rows: pa.Table) -> None:
        """Write a table whole. Only the files whose logs have changed are stored anew."""
        schema = self._declared(table, self._step.delta_tables, "publishes").schema
        slices = cut_by_content(as_stored_rows(rows, schema))
        self.published += [store_rows(self.lake / table.name, [piece], schema) for piece in slices]

    def page(self, page: Page) -> Path:
        """Where to write a page."""
        return self._written(page).path(self._results.folder)

    def skip(self, reason: str) -> None:
        """Say why the step made nothing. Its last output stays, and later steps are left out."""
        self.skipped = reason


def call_work(step: Step[Any] | DatasetStep[Any], task: Any) -> None:
    """Checks and rules yield their results. A step that did so would store nothing."""
    work: Callable[[Any], object] = step.work
    if work(task) is not None:
        raise UsageError(
            f"The step {step.name} returns or yields its rows. Pass them to `task.write` instead."
        )
