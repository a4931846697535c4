"""The one job. `regrasp run`, the sensor, the schedule and the UI all launch it."""

import dagster as dg

# One process for the whole run, so that Ray starts at most once and the lock is held throughout.
flow = dg.define_asset_job(
    "flow",
    description="From a profile's raw logs to a registered model. Only what changed is redone.",
    executor_def=dg.in_process_executor,
)
