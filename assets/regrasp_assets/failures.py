"""What Dagster is told when a step fails: a sentence, and whether to try again."""

from collections.abc import Callable
from typing import TypeVar

import dagster as dg

from regrasp.core.errors import OutageError, RegraspError
from regrasp.storage.outages import is_outage

Result = TypeVar("Result")

UNFINISHED_TAG = "regrasp/unfinished"
"""Marks a run that failed through no fault of its inputs, so that a sensor starts it again."""


class StepFailure(dg.Failure):
    """An error's own sentence, which Dagster shows without the frames of its cause."""

    def __init__(self, error: Exception) -> None:
        super().__init__(str(error), allow_retries=False)
        self.error = error


def reporting_failure(
    work: Callable[[], Result], context: dg.AssetExecutionContext, retries: dg.RetryPolicy | None
) -> Result:
    """Do an asset's work. A mistake in the input fails at once, and anything else is tried again.

    The asset asks for its own retries, as a job's policy misses the runs from the asset graph.
    """
    try:
        return work()
    except Exception as caught:  # noqa: BLE001
        error = caught
    is_away = isinstance(error, OutageError) or is_outage(error)
    is_explained = is_away or isinstance(error, RegraspError)
    attempt = context.retry_number + 1
    if retries and attempt <= retries.max_retries and (is_away or not is_explained):
        context.log.warning(str(error))
        raise dg.RetryRequested(retries.max_retries, retries.calculate_delay(attempt))
    if not is_explained:
        raise error
    context.log.error(str(error))
    if is_away and retries:
        context.instance.add_run_tags(context.run.run_id, {UNFINISHED_TAG: "outage"})
    raise StepFailure(error)


def stop_if_terminated(context: dg.AssetExecutionContext) -> None:
    """Terminate cannot interrupt a run from the shell, so each step looks before it begins."""
    run = context.instance.get_run_by_id(context.run.run_id)
    if run and run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED):
        raise RegraspError("The run was terminated in Dagster. Its finished work is kept.")
