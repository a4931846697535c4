"""What starts runs when nobody is watching."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress

import dagster as dg
import requests

from regrasp.core.errors import RegraspError
from regrasp.flow.intake import settled_fingerprint
from regrasp.flow.review import pull_studio
from regrasp.review.store import all_reviews
from regrasp.review.studio import Studio
from regrasp.storage.outages import StoreError
from regrasp.storage.stored import content_key
from regrasp_assets.curate import IntakeConfig
from regrasp_assets.resources import HomeResource, TrainingResource, profiles
from regrasp_jobs.jobs import FLOW, WATCH
from regrasp_jobs.own_runs import is_ours

SETTLE_S = 30.0
POLL_S = 30
REVIEWS_POLL_S = 600
WEBHOOK_TIMEOUT_S = 20


@dg.sensor(minimum_interval_seconds=POLL_S, default_status=dg.DefaultSensorStatus.RUNNING)
def new_profiles(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """Makes each folder under the home's profiles/ a partition. It starts no run."""
    known = context.instance.get_dynamic_partitions(str(profiles.name))
    new = [name for name in home.home.names() if name not in known]
    return dg.SensorResult(dynamic_partitions_requests=[profiles.build_add_request(new)])


@dg.sensor(job_name=FLOW, minimum_interval_seconds=POLL_S)
def new_logs(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """Runs a profile when its logs, labels or settings have changed and stopped growing."""
    seen = json.loads(context.cursor or "{}")
    changed = []
    for name in _partitions(context.instance, home):
        try:
            fingerprint = settled_fingerprint(home.home.folder(name), SETTLE_S)
        except (RegraspError, StoreError, OSError) as error:
            context.log.warning(str(error))
            continue
        if fingerprint and fingerprint != seen.get(name):
            seen[name] = fingerprint
            changed.append(name)
    return dg.SensorResult(run_requests=list(map(_request, changed)), cursor=json.dumps(seen))


@dg.sensor(job_name=FLOW, minimum_interval_seconds=REVIEWS_POLL_S)
def new_reviews(context: dg.SensorEvaluationContext, home: HomeResource) -> dg.SensorResult:
    """Pulls from Label Studio, and runs a profile whose reviews have changed."""
    seen, studio, changed = json.loads(context.cursor or "{}"), Studio.from_environment(), []
    for name in _partitions(context.instance, home):
        folder = home.home.folder(name)
        # While a run holds the profile, its reviews wait on the server.
        with suppress(TimeoutError), folder.lock().acquire(timeout=0):
            if studio:
                try:
                    pull_studio(folder, studio)
                except RegraspError as error:
                    context.log.error(str(error))
            reviews = all_reviews(folder)
            if (reviews or name in seen) and content_key(reviews) != seen.get(name):
                seen[name] = content_key(reviews)
                changed.append(name)
    return dg.SensorResult(run_requests=list(map(_request, changed)), cursor=json.dumps(seen))


@dg.schedule(job_name=FLOW, cron_schedule="0 2 * * *", execution_timezone="UTC")
def nightly(context: dg.ScheduleEvaluationContext, home: HomeResource) -> Iterator[dg.RunRequest]:
    """Runs every profile at 02:00 UTC."""
    yield from map(_request, _partitions(context.instance, home))


@dg.schedule(job_name=WATCH, cron_schedule="0 5 * * *", execution_timezone="UTC")
def daily_fleet(
    context: dg.ScheduleEvaluationContext, home: HomeResource
) -> Iterator[dg.RunRequest]:
    """Compares every profile's cycles at 05:00 UTC."""
    yield from (dg.RunRequest(partition_key=name) for name in _partitions(context.instance, home))


@dg.run_failure_sensor(
    monitor_all_code_locations=True, default_status=dg.DefaultSensorStatus.RUNNING
)
def failed_runs(context: dg.RunFailureSensorContext) -> None:
    """Posts each failed run of regrasp as JSON to REGRASP_WEBHOOK_URL, if that is set."""
    # A run from the shell belongs to no code location, so the sensor has to be shown all runs.
    url, run = os.environ.get("REGRASP_WEBHOOK_URL"), context.dagster_run
    if url and is_ours(context.instance, run):
        # An error's own text may quote a log, so it stays in Dagster.
        steps = [each.step_key for each in context.get_step_failure_events()]
        about = {"profile": context.partition_key, "run": run.run_id, "steps": steps}
        text = f"regrasp: the {run.job_name} run of {context.partition_key} failed."
        requests.post(
            url, json={"text": text, **about}, timeout=WEBHOOK_TIMEOUT_S
        ).raise_for_status()


def _partitions(instance: dg.DagsterInstance, home: HomeResource) -> list[str]:
    known = instance.get_dynamic_partitions(str(profiles.name))
    return [name for name in home.home.names() if name in known]


def _request(name: str) -> dg.RunRequest:
    config = dg.RunConfig(
        ops={"logs": IntakeConfig(settle_s=SETTLE_S)},
        resources={"run": TrainingResource(only_if_needed=True)},
    )
    return dg.RunRequest(partition_key=name, run_config=config)
