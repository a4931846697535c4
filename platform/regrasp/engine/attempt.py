"""Do one step on one log, in a worker. This is the one place where a bad log is set aside."""

import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from regrasp.core.errors import RegraspError
from regrasp.engine.data import RAW_LOG
from regrasp.engine.step import Step
from regrasp.engine.task import LogJob, LogTask, call_work
from regrasp.storage.outages import StoreError, is_outage, may_pass, watching_the_store
from regrasp.storage.places import fingerprint, refresh
from regrasp.storage.receipts import Receipt
from regrasp.storage.stored import DamagedError


@dataclass(frozen=True)
class Outage:
    """The store, the disk or the network failed, and no log is at fault."""

    reason: str


@dataclass(frozen=True)
class Attempt:
    """A step with all that its logs share."""

    step: Step[Any]
    settings: Any
    lake: Path
    shared: Mapping[str, Any]
    prepared: Any

    def __call__(self, job: LogJob) -> Receipt | Outage:
        earlier = job.of_format_1
        task = LogTask(self.step, self.settings, self.lake, self.shared, self.prepared, job)
        try:
            with watching_the_store():
                if earlier and self._upgrades(task, earlier):
                    return replace(earlier, key=job.key, records=task.written, is_upgraded=True)
                self._work(task)
            return Receipt(task.log_id, job.key, task.writer.finish(), task.written)
        except Exception as error:  # noqa: BLE001
            task.writer.discard()
            if is_outage(error):
                return Outage(self._explain(error))
            key = None if self.step.retries_failures or may_pass(error) else job.key
            # The profile may name the columns of a refused log, so those records stay.
            records = task.written if self.step.blocking else {}
            return Receipt(task.log_id, key, (), records, self._explain(error))

    def _upgrades(self, task: LogTask[Any], earlier: Receipt) -> bool:
        """A stored file that is damaged or gone only means that the work is done again."""
        with suppress(DamagedError):
            return bool(self.step.upgrade and self.step.upgrade(task, earlier))
        return False

    def _work(self, task: LogTask[Any]) -> None:
        if RAW_LOG not in self.step.inputs:
            call_work(self.step, task)
            return
        paths = task.arrival.paths
        refresh(paths[0])
        call_work(self.step, task)
        refresh(paths[0])
        if fingerprint(paths)[0] != task.arrival.fingerprint:
            task.written.clear()
            raise OSError("it changed while it was being read; the next run reads it again")

    def _explain(self, error: Exception) -> str:
        if isinstance(error, RegraspError | StoreError):
            return str(error)
        code = getattr(self.step.work, "__code__", None)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if code and frame.filename == code.co_filename]
        where = f" in line {lines[-1]}" if lines and not self.step.is_core else ""
        return f"The step {self.step.name} failed{where} with {type(error).__name__}: {error}"
