"""Tell a run whose process has died from one that is still at work.

Dagster's default launcher cannot, so a dead run would stay started and hold up the queue. Each run
therefore locks a file in the home, which the system unlocks however the process ends. The file's
date is the moment from which the run, if it has not ended and holds no lock, counts as dead.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg

from regrasp.core.units import SECONDS_PER_DAY
from regrasp.storage.home import Home
from regrasp.storage.stored import draft_path
from regrasp_assets.failures import UNFINISHED_TAG

TIME_TO_END_S = 60
LEFT_TO_OTHER_INSTANCES_S = 7 * SECONDS_PER_DAY
DIED = "The process of this run has ended. The next run keeps its finished work, and does the rest."


@contextmanager
def shown_alive(home: Home, instance: dg.DagsterInstance, run_id: str) -> Iterator[None]:
    """Hold the run's file, unless this process does only one step of the run."""
    starts = instance.all_logs(run_id, of_type=dg.DagsterEventType.RUN_START)
    if not any(start.get_dagster_event().pid == os.getpid() for start in starts):
        yield
        return
    _folder(home).mkdir(parents=True, exist_ok=True)
    draft, path = draft_path(_folder(home)), _folder(home) / f"{run_id}.lock"
    with draft.open("wb") as file:
        # It gets its name once it is locked, or it could be taken for a dead run's.
        fcntl.flock(file, fcntl.LOCK_EX)
        draft.rename(path)
        try:
            yield
        finally:
            # Dagster records the run's end after this, unless the disk is full or it is killed.
            with suppress(OSError):
                os.utime(path, (0, time.time() + TIME_TO_END_S))


def end_dead_runs(home: Home, instance: dg.DagsterInstance) -> list[str]:
    """Mark as failed this instance's runs whose process is gone, and give their ids."""
    ended = []
    for path in _folder(home).glob("*.lock"):
        with suppress(FileNotFoundError, BlockingIOError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            overdue_s, run = time.time() - path.stat().st_mtime, instance.get_run_by_id(path.stem)
            if run and not run.is_finished and overdue_s >= 0:
                _end(instance, run)
                ended.append(run.run_id)
                path.unlink()
            elif run.is_finished if run else overdue_s > LEFT_TO_OTHER_INSTANCES_S:
                path.unlink()
    return ended


def _end(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    if run.status == dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run, DIED)
    else:
        instance.add_run_tags(run.run_id, {UNFINISHED_TAG: "died"})
        instance.report_run_failed(run, DIED)


def _folder(home: Home) -> Path:
    return home.path / "running"
