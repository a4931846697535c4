"""What starts runs, and looks after them, when nobody is watching."""

import json
import os
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from regrasp.core.errors import RegraspError
from regrasp.flow.polling import poll_source
from regrasp.ingest.scan import SCAN
from regrasp.review.polling import poll_reviews
from regrasp.storage.home import Home, ProfileFolder
from regrasp_assets.checks import FRESH
from regrasp_assets.liveness import end_dead_runs
from regrasp_assets.naming import Naming
from regrasp_assets.resources import Services, profiles
from regrasp_jobs.freshness import (
    EMPTY,
    UNREADABLE,
    as_evaluation,
    freshness_of,
    make_room,
    worth_reporting,
)
from regrasp_jobs.own_runs import SOURCE_TAG, ProfileRuns, is_ours
from regrasp_jobs.partitions import partition_changes

SETTLE_S = 30.0
POLL_S = 30
FRESHNESS_POLL_S = 120
REVIEWS_POLL_S = 600
BUDGET_S = 20.0
"""What a sensor may spend on all profiles together. Dagster ends an evaluation after 60 s."""
WEBHOOK_TIMEOUT_S = 20
NO_TIME = "there was no time left to look at it."
ON = dg.DefaultSensorStatus.RUNNING
Context = dg.SensorEvaluationContext | dg.ScheduleEvaluationContext


@dataclass
class Obstacles:
    """What kept a sensor from running some profiles: what will pass, and what needs a person."""

    waits: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def tick(
        self, context: dg.SensorEvaluationContext, requests: list[dg.RunRequest], cursor: object
    ) -> dg.SensorResult:
        """A fault fails the tick, which Dagster shows in red, unless that would drop a request."""
        for fault in self.faults:
            context.log.error(fault)
        if self.faults and not requests:
            raise dg.Failure("\n".join(sorted(self.faults)))
        reason = None if requests else "\n".join(sorted(self.waits)) or "Nothing is new."
        return dg.SensorResult(requests, reason, json.dumps(cursor))


@dataclass(frozen=True)
class Automation:
    """Each sensor and schedule is named as its method, and described by its docstring."""

    naming: Naming

    def sensors(self) -> list[dg.SensorDefinition]:
        failed_runs = dg.run_failure_sensor(
            name=self.naming("failed_runs"),
            description=post_failure.__doc__,
            monitor_all_code_locations=True,
            default_status=ON,
        )
        always_on, starts_runs = {"default_status": ON}, {"job_name": self.naming("flow")}
        sensors: dict[str, tuple[int, Mapping[str, object]]] = {
            "new_profiles": (POLL_S, always_on),
            "new_logs": (POLL_S, starts_runs),
            "new_reviews": (REVIEWS_POLL_S, starts_runs),
            "freshness": (FRESHNESS_POLL_S, always_on),
            "dead_runs": (POLL_S, always_on),
        }
        return [
            *(
                self._define(dg.sensor, name, minimum_interval_seconds=interval_s, **options)
                for name, (interval_s, options) in sensors.items()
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
        """Keeps a partition for each folder under the home's profiles/. It starts no run."""
        new, gone = partition_changes(self._home(context), context.instance)
        if not (new or gone):
            return dg.SensorResult(skip_reason="No profile is new or gone.")
        changes = [profiles.build_add_request(new)] if new else []
        deletions = [profiles.build_delete_request(gone)] if gone else []
        return dg.SensorResult(dynamic_partitions_requests=[*changes, *deletions])

    def new_logs(self, context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Runs a profile when its logs, labels or settings have changed and stopped growing, or
        when its last run died or met an outage."""
        seen, requests = json.loads(context.cursor or "{}"), []

        def look_at(folder: ProfileFolder, budget_s: float) -> str | None:
            source = poll_source(folder, SETTLE_S, budget_s)
            if not source.is_listed:
                return f"its source is still being listed, with {source.files:,} files so far."
            if not source.fingerprint:
                return "its files are still being written." if source.files else EMPTY
            runs = ProfileRuns.of(context.instance, self.naming, folder.name)
            if runs.is_busy:
                return None
            is_new = source.fingerprint not in (seen.get(folder.name), runs.source_taken_in)
            if is_new or runs.should_start_again:
                requests.append(self._request(folder.name, {SOURCE_TAG: source.fingerprint}))
            seen[folder.name] = source.fingerprint
            return None

        return self._for_each_profile(context, look_at).tick(context, requests, seen)

    def new_reviews(self, context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Pulls from Label Studio, and runs a profile whose reviews have changed."""
        seen, requests = json.loads(context.cursor or "{}"), []
        studio = Services.of(context.resources, self.naming).label_studio.studio()

        def note(folder: ProfileFolder, key: str | None) -> None:
            if key and key != seen.get(folder.name):
                seen[folder.name] = key
                # A run that has not begun will read these reviews too.
                if not ProfileRuns.of(context.instance, self.naming, folder.name).is_queued:
                    requests.append(self._request(folder.name))

        def look_at(folder: ProfileFolder, budget_s: float) -> None:
            try:
                note(folder, poll_reviews(folder, studio, budget_s))
            except RegraspError:
                note(folder, poll_reviews(folder, None, budget_s))
                raise

        return self._for_each_profile(context, look_at).tick(context, requests, seen)

    def freshness(self, context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Evaluates each profile's check `fresh` between runs, so that a silent robot is seen."""
        told, key = json.loads(context.cursor or "{}"), self.naming.key(SCAN.asset_name)
        found: list[dg.AssetCheckEvaluation] = []

        def look_at(folder: ProfileFolder, budget_s: float) -> None:
            if result := freshness_of(folder, SETTLE_S, budget_s):
                found.append(as_evaluation(result, key, folder.name))

        self._for_each_profile(context, look_at)
        news = worth_reporting(found, told, context.instance)
        for evaluation in news:
            make_room(context.instance, evaluation)
        return dg.SensorResult(
            asset_events=news,
            cursor=json.dumps(told),
            skip_reason=f"It starts no run. See the check {FRESH} on the asset {SCAN.asset_name}.",
        )

    def dead_runs(self, context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Marks a run as failed once its process is gone, so that it holds up no other."""
        ended = end_dead_runs(self._home(context), context.instance)
        return dg.SkipReason(f"Runs that have died: {', '.join(ended) or 'none'}.")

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
            description=" ".join(method.__doc__.split()),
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

    def _for_each_profile(
        self, context: Context, look_at: Callable[[ProfileFolder, float], str | None]
    ) -> Obstacles:
        """Give each profile a share of the time that is left, and collect what stands in its way.

        The order is random, so that a source which stalls keeps no other waiting for good.
        """
        home, names, obstacles = self._home(context), self._partitions(context), Obstacles()
        random.shuffle(names)
        deadline_s = time.monotonic() + BUDGET_S
        for place, name in enumerate(names):
            share_s = (deadline_s - time.monotonic()) / (len(names) - place)
            try:
                if wait := (look_at(home.folder(name), share_s) if share_s > 0 else NO_TIME):
                    obstacles.waits.append(f"{name}: {wait}")
            except UNREADABLE as error:
                obstacles.faults.append(f"{name}: {error}")
        return obstacles

    def _request(self, name: str, tags: dict[str, str] | None = None) -> dg.RunRequest:
        config = {
            "ops": {self.naming("logs"): {"config": {"settle_s": SETTLE_S}}},
            "resources": {self.naming("run"): {"config": {"only_if_needed": True}}},
        }
        return dg.RunRequest(partition_key=name, run_config=config, tags=tags)


def source_tags(instance: dg.DagsterInstance, folder: ProfileFolder) -> dict[str, str]:
    """For a whole run from the shell, so that `new_logs`, if it is on, does not repeat the run."""
    sensors = {
        state.instigator_name for state in instance.all_instigator_state() if state.is_running
    }
    if "new_logs" in sensors and not folder.home.on_trial:
        with suppress(*UNREADABLE):
            fingerprint = poll_source(folder, SETTLE_S, BUDGET_S).fingerprint
            return {SOURCE_TAG: fingerprint} if fingerprint else {}
    return {}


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
