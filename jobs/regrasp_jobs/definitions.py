"""All that Dagster loads."""

import dagster as dg

from regrasp.storage.home import Home
from regrasp_assets import curate, fleet, label, learn, release
from regrasp_assets.resources import HomeResource, TrainingResource
from regrasp_jobs.automation import (
    daily_fleet,
    failed_runs,
    new_logs,
    new_profiles,
    new_reviews,
    nightly,
)
from regrasp_jobs.jobs import PATIENTLY, jobs_with


def definitions_for(home: Home, retries: dg.RetryPolicy | None = PATIENTLY) -> dg.Definitions:
    return dg.Definitions(
        assets=dg.load_assets_from_modules([curate, label, release, learn, fleet]),
        jobs=list(jobs_with(retries)),
        sensors=[new_profiles, new_logs, new_reviews, failed_runs],
        schedules=[nightly, daily_fleet],
        resources={
            "home": HomeResource(path=str(home.path), on_trial=home.on_trial),
            "run": TrainingResource(),
        },
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """For the home at `REGRASP_HOME`, else `./.regrasp`."""
    return definitions_for(Home.at())
