"""What starts runs when nobody is watching."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import dagster as dg

from regrasp.core.errors import RegraspError
from regrasp.flow.polling import poll_source
from regrasp.review.polling import poll_reviews
from regrasp.storage.home import Home
from regrasp.storage.outages import StoreError
from regrasp_assets.naming import Naming
from regrasp_assets.resources import Services, profiles
from regrasp_jobs.own_runs import is_ours

SETTLE_S = 30.0
POLL_S = 30
BUDGET_S = 20.0
REVIEWS_POLL_S = 600
WEBHOOK_TIMEOUT_S = 20
ON = dg.DefaultSensorStatus.RUNNING
Context = dg.SensorEvaluationContext | dg.ScheduleEvaluationContext


@dataclass(frozen=True)
class Automation:
    """Each sensor and schedule is named as its method, and described by its docstring."""

    naming: Naming

    def sensors(self) -> list[dg.SensorDefinition]:
        flow = self.naming("flow")
        failed_runs = dg.run_failure_sensor(
            name=self.naming("failed_runs"),
            description=post_failure.__doc__,
            monitor_all_code_locations=True,
            default_status=ON,
        )
        return [
            self._define(
                dg.sensor, "new_profiles", minimum_interval_seconds=POLL_S, default_status=ON
            ),
            self._define(dg.sensor, "new_logs", job_name=flow, minimum_interval_seconds=POLL_S),
            self._define(
                dg.sensor, "new_reviews", job_name=flow, minimum_interval_seconds=REVIEWS_POLL_S
            ),
            failed_runs(post_failure),
        ]

    def schedules(self) -> list[dg.ScheduleDefinition]:
        times = {"nightly": ("flow", "0 2 * * *"), "daily_fleet": ("watch", "0 5 * * *")}
        return [
            self._define(
                dg.schedule,
                name,
                job_name=self.naming(job),
                cron_schedule=cron,
                execution_timezone="UTC",
            )
            for name, (job, cron) in times.items()
        ]

    def new_profiles(self, context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Makes each folder under the home's profiles/ a partition. It starts no run."""
        known = context.instance.get_dynamic_partitions(str(profiles.name))
        new = [name for name in self._home(context).names() if name not in known]
        return dg.SensorResult(dynamic_partitions_requests=[profiles.build_add_request(new)])

    def new_logs(self, context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Runs a profile when its logs, labels or settings have changed and stopped growing."""
        seen, changed = json.loads(context.cursor or "{}"), []
        for name in self._partitions(context):
            try:
                folder = self._home(context).folder(name)
                fingerprint = poll_source(folder, SETTLE_S, BUDGET_S).fingerprint
            except (RegraspError, StoreError, OSError) as error:
                context.log.warning(str(error))
                continue
            if fingerprint and fingerprint != seen.get(name):
                seen[name] = fingerprint
                changed.append(self._request(name))
        return dg.SensorResult(run_requests=changed, cursor=json.dumps(seen))

    def new_reviews(self, context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Pulls from Label Studio, and runs a profile whose reviews have changed."""
        seen, changed = json.loads(context.cursor or "{}"), []
        studio = Services.of(context.resources, self.naming).label_studio.studio()
        for name in self._partitions(context):
            try:
                key = poll_reviews(self._home(context).folder(name), studio, BUDGET_S)
            except RegraspError as error:
                context.log.error(str(error))
                key = poll_reviews(self._home(context).folder(name), None, BUDGET_S)
            if key and key != seen.get(name):
                seen[name] = key
                changed.append(self._request(name))
        return dg.SensorResult(run_requests=changed, cursor=json.dumps(seen))

    def nightly(self, context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        """Runs every profile at 02:00 UTC."""
        return map(self._request, self._partitions(context))

    def daily_fleet(self, context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        """Compares every profile's cycles at 05:00 UTC."""
        return (dg.RunRequest(partition_key=name) for name in self._partitions(context))

    def _define(self, decorator: Any, name: str, **options: Any) -> Any:
        method = getattr(self, name)
        resources = set(Services.keys(self.naming))
        define = decorator(
            name=self.naming(name),
            description=method.__doc__,
            required_resource_keys=resources,
            **options,
        )

        def evaluate(context):  # type: ignore[no-untyped-def]  # Dagster reads the annotation.
            result = method(context)
            return list(result) if isinstance(result, Iterator) else result

        return define(evaluate)

    def _home(self, context: Context) -> Home:
        return Services.of(context.resources, self.naming).open_home()

    def _partitions(self, context: Context) -> list[str]:
        known = context.instance.get_dynamic_partitions(str(profiles.name))
        return [name for name in self._home(context).names() if name in known]

    def _request(self, name: str) -> dg.RunRequest:
        config = {
            "ops": {self.naming("logs"): {"config": {"settle_s": SETTLE_S}}},
            "resources": {self.naming("run"): {"config": {"only_if_needed": True}}},
        }
        return dg.RunRequest(partition_key=name, run_config=config)


def post_failure(context: dg.RunFailureSensorContext) -> None:
    """Posts each failed run of regrasp as JSON to REGRASP_WEBHOOK_URL, if that is set."""
    import requests

    # A run from the shell belongs to no code location, so the sensor has to be shown all runs.
    url, run = os.environ.get("REGRASP_WEBHOOK_URL"), context.dagster_run
    if url and is_ours(context.instance, run):
        # An error's own text may quote a log, so it stays in Dagster.
        steps = [event.step_key for event in context.get_step_failure_events()]
        about = {"profile": context.partition_key, "run": run.run_id, "steps": steps}
        text = f"regrasp: the {run.job_name} run of {context.partition_key} failed."
        requests.post(
            url, json={"text": text, **about}, timeout=WEBHOOK_TIMEOUT_S
        ).raise_for_status()
