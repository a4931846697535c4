"""Run the flow from a shell, in the home's own Dagster instance, so that the UI shows the run."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError
from dagster._core.storage.noop_compute_log_manager import NoOpComputeLogManager

from regrasp.core.interrupts import even_if_stuck, keeping_signal_handlers
from regrasp.engine.data import Summary
from regrasp.engine.graph import AnyStep
from regrasp.engine.results import Results
from regrasp.engine.step import FLOW
from regrasp.flow.steps import GATE
from regrasp.ingest.decode import DECODE
from regrasp.ingest.scan import SCAN
from regrasp.storage.home import ProfileFolder
from regrasp.storage.ledger import Ledger
from regrasp_assets.failures import StepFailure
from regrasp_jobs.automation import source_tags
from regrasp_jobs.definitions import definitions_for
from regrasp_jobs.event_log import held_open, without_complaints
from regrasp_jobs.instance import open_instance
from regrasp_jobs.own_runs import PARTITION_TAG

Content = TypeVar("Content")

# The run's log is in the UI. The shell gets a summary, or one sentence on what went wrong.
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
SHELL_TAG = "regrasp/launched_from"
UNFINISHED = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@dataclass(frozen=True)
class Outcome:
    """The assets that a run materialised, and how many logs it decoded, reused and refused."""

    results: Results
    steps: Sequence[AnyStep]
    materialised: frozenset[str]
    logs: dict[str, int]

    def made(self, summary: Summary[Content]) -> Content | None:
        """A summary, if this run got as far as its step."""
        writers = (step.asset_name for step in self.steps if summary in step.writes)
        return None if self.materialised.isdisjoint(writers) else self.results.summary(summary)


def run_flow(folder: ProfileFolder, steps: Sequence[AnyStep], *, accept_missing: bool) -> Outcome:
    """Materialise some steps' assets. What a step raises is raised here."""
    with folder.lock():
        keys_before = Ledger(folder).keys(DECODE.name)
        config = {"ops": {SCAN.asset_name: {"config": {"accept_missing": accept_missing}}}}
        materialised = _materialise(folder, FLOW, [step.asset_name for step in steps], config)
        results = Results(folder)
    keys = results.ledger.keys(DECODE.name)
    changed = {
        log_id for log_id in results.log_ids() if keys.get(log_id) != keys_before.get(log_id)
    }
    new = len(changed - results.ledger.logs_done(DECODE.name, upgraded=True))
    refused = len(results.refusals())
    counts = {
        "new": new,
        "cached": len(results.intake.arrivals) - new - refused,
        "refused": refused,
    }
    return Outcome(results, steps, materialised, counts)


def run_job(folder: ProfileFolder, job: str) -> None:
    _materialise(folder, job, None, {})


def _end_unfinished_runs(instance: dg.DagsterInstance, folder: ProfileFolder) -> None:
    """End a profile's runs from the shell. The caller holds its lock, so none is at work.

    Dagster ends a run only if an interrupt gets through to a step, and the disk has room.
    """
    tags = {SHELL_TAG: "shell", PARTITION_TAG: folder.name}
    for run in instance.get_runs(dg.RunsFilter(statuses=UNFINISHED, tags=tags)):
        # One that was started again from the UI has the tags too, and may be waiting for the lock.
        if not run.parent_run_id:
            instance.report_run_canceled(run, "The command that ran it was stopped.")


@contextmanager
def _with_own_errors() -> Iterator[None]:
    try:
        yield
    except StepFailure as failure:
        error = failure.error
        raise error from error.__cause__ or error.__context__


def _materialise(
    folder: ProfileFolder, job: str, assets: Sequence[str] | None, config: Mapping[str, Any]
) -> frozenset[str]:
    definitions = definitions_for(folder.home, retries=None)
    run_id = str(uuid.uuid4())
    with (
        open_instance(folder.home) as instance,
        even_if_stuck(lambda: _end_unfinished_runs(instance, folder)),
        keeping_signal_handlers(),
        without_complaints(),
        held_open(instance),
    ):
        _end_unfinished_runs(instance, folder)
        is_whole = GATE.asset_name in (assets or ())
        tags = source_tags(instance, folder) if is_whole else {}
        # Dagster would send all output through a file and `tail`: late, cut short, and no terminal.
        instance._compute_log_manager = NoOpComputeLogManager()
        # A release that fails its checks ends the run, and is an answer like any other.
        with suppress(DagsterAssetCheckFailedError), _with_own_errors():
            definitions.resolve_job_def(job).execute_in_process(
                run_config={**QUIET, **config},
                instance=instance,
                partition_key=folder.name,
                asset_selection=list(map(dg.AssetKey, assets)) if assets else None,
                tags={SHELL_TAG: "shell", **tags},
                run_id=run_id,
            )
        entries = instance.all_logs(run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION)
    made = [entry.asset_materialization for entry in entries]
    return frozenset(event.asset_key.path[-1] for event in made if event)
