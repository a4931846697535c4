"""All that Dagster loads."""

from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from regrasp.engine.extensions import files_in, using
from regrasp.engine.graph import registered_graph
from regrasp.storage.home import Home
from regrasp_assets.assets import asset_of
from regrasp_assets.naming import Naming
from regrasp_assets.resources import (
    HomeResource,
    LabelStudioResource,
    LakeResource,
    MlflowResource,
    RayResource,
    Services,
    TrainingResource,
)
from regrasp_jobs.automation import Automation

PATIENTLY = dg.RetryPolicy(max_retries=3, delay=15, backoff=dg.Backoff.EXPONENTIAL)
"""In an outage a step is tried for about three minutes more, which outlasts a server's restart."""
JOBS = {
    "flow": "From a profile's raw logs to a registered model. Only what changed is redone.",
    "watch": "Compares the cycles that the flow has taken in, and writes the fleet's page.",
}


def definitions_for(
    home: Home | str | Path | None = None,
    *,
    key_prefix: str | Sequence[str] = (),
    ray: RayResource | None = None,
    lake: LakeResource | None = None,
    mlflow: MlflowResource | None = None,
    label_studio: LabelStudioResource | None = None,
    retries: dg.RetryPolicy | None = PATIENTLY,
) -> dg.Definitions:
    """A home's assets, jobs, sensors, schedules and resources, to merge with a team's own."""
    home = home if isinstance(home, Home) else Home.at(home)
    naming = Naming((key_prefix,) if isinstance(key_prefix, str) else tuple(key_prefix))
    with using(files_in(home)):
        graph = registered_graph()
        assets = {step: asset_of(step, graph, naming, retries) for step in graph.steps}
    # A run is one process, so that workers start once and the lock is held throughout.
    jobs = [
        dg.define_asset_job(
            naming(job),
            [asset for step, asset in assets.items() if step.job == job],
            description=JOBS.get(job),
            executor_def=dg.in_process_executor,
        )
        for job in dict.fromkeys(step.job for step in graph.steps)
    ]
    services = Services(
        HomeResource(path=str(home.path), on_trial=home.on_trial),
        ray or RayResource(),
        lake or LakeResource(),
        mlflow or MlflowResource(),
        label_studio or LabelStudioResource(),
        TrainingResource(),
    )
    automation = Automation(naming)
    return dg.Definitions(
        assets=list(assets.values()),
        jobs=jobs,
        sensors=automation.sensors(),
        schedules=automation.schedules(),
        resources={naming(name): resource for name, resource in vars(services).items()},
    )


@dg.definitions
def defs() -> dg.Definitions:
    """For the home at `REGRASP_HOME`, else `./.regrasp`."""
    return dg.Definitions.merge(definitions_for(), dg.Definitions(executor=dg.in_process_executor))
