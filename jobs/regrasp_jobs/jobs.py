"""The jobs. The shell, the sensors, the schedules and the UI all launch these same ones."""

import dagster as dg

# One process for the whole run, so that Ray starts at most once and the lock is held throughout.
flow = dg.define_asset_job(
    "flow",
    dg.AssetSelection.all() - dg.AssetSelection.groups("watch"),
    description="From a profile's raw logs to a registered model. Only what changed is redone.",
    executor_def=dg.in_process_executor,
)

watch = dg.define_asset_job(
    "watch",
    dg.AssetSelection.groups("watch"),
    description="Compares the cycles that the flow has taken in, and writes the fleet's page.",
    executor_def=dg.in_process_executor,
)
