"""The jobs. The shell, the sensors, the schedules and the UI all launch these same ones."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from regrasp_jobs.own_runs import ASSETS

FLOW, WATCH = "flow", "watch"
PATIENTLY = dg.RetryPolicy(max_retries=3, delay=15, backoff=dg.Backoff.EXPONENTIAL)
"""A step that fails is tried for about three minutes more, which outlasts a server's restart."""

OURS = dg.AssetSelection.assets(*ASSETS)
"""These definitions may be merged with another team's."""
WATCHING = OURS & dg.AssetSelection.groups(WATCH)
JOBS = {
    FLOW: (
        OURS - WATCHING,
        "From a profile's raw logs to a registered model. Only what changed is redone.",
    ),
    WATCH: (
        WATCHING,
        "Compares the cycles that the flow has taken in, and writes the fleet's page.",
    ),
}


def jobs_with(retries: dg.RetryPolicy | None) -> Iterator[Any]:
    """A run is one process, so that Ray starts at most once and the lock is held throughout."""
    for name, (selection, description) in JOBS.items():
        yield dg.define_asset_job(
            name,
            selection,
            description=description,
            executor_def=dg.in_process_executor,
            op_retry_policy=retries,
        )
