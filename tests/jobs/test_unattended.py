"""What a platform engineer meets in Dagster when something goes wrong."""

import shutil
import subprocess
import sys
import time

import dagster as dg
import pytest

from regrasp.core.errors import OutageError, UsageError
from regrasp.engine.results import Results
from regrasp.engine.run import Run
from regrasp.flow.profiles import set_up_profile
from regrasp.flow.redo import chosen_logs
from regrasp.profile.load import set_key
from regrasp.storage.home import Home
from regrasp_assets.failures import UNFINISHED_TAG
from regrasp_jobs import automation
from regrasp_jobs.definitions import definitions_for
from regrasp_jobs.instance import open_instance
from regrasp_jobs.own_runs import MOST_RESTARTS
from tests.cell import run_name, write_cell, write_run
from tests.jobs.ticking import Sensors
from tests.shell import answer

pytestmark = pytest.mark.slow

AT_ONCE = dg.RetryPolicy(max_retries=2)
FRESH = dg.AssetCheckKey(dg.AssetKey("logs"), "fresh")
WAITING_RUN = """
import sys
import dagster as dg
from regrasp.storage.home import Home
from regrasp_jobs.definitions import definitions_for
from regrasp_jobs.instance import open_instance

home = Home.at(sys.argv[1])
job = definitions_for(home).resolve_job_def("flow")
job.execute_in_process(instance=open_instance(home), partition_key="cell")
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(automation, "SETTLE_S", 0)
    home = Home.at(tmp_path / "home")
    for name in ("cell", "press"):
        set_up_profile(home.folder(name), write_cell(tmp_path / name, 2))
    return home


@pytest.fixture
def instance(home):
    with open_instance(home) as instance:
        yield instance


def edit(home, name, section, key, value):
    file = home.folder(name).profile_file
    file.write_text(set_key(file.read_text(), section, key, value))


def from_the_graph(home, instance, *assets, upstream=False, **options):
    """As the UI's asset graph launches it, with none of our jobs."""
    definitions = definitions_for(home, retries=AT_ONCE)
    selection = dg.AssetSelection.assets(*assets)
    keys = (selection.upstream() if upstream else selection).resolve(
        definitions.resolve_asset_graph()
    )
    return definitions.resolve_implicit_global_asset_job_def().execute_in_process(
        instance=instance,
        partition_key="cell",
        asset_selection=list(keys),
        raise_on_error=False,
        **options,
    )


def retries_of(run):
    return sum(event.is_step_up_for_retry for event in run.all_events)


def error_of(run):
    [failure] = run.get_step_failure_events()
    return failure.step_failure_data.error


def freshness(instance):
    records = instance.event_log_storage.get_asset_check_execution_history(FRESH, limit=100)
    return {record.partition: record.evaluation for record in reversed(records)}


def test_a_dead_run_is_ended_and_started_again_and_a_live_one_is_left_alone(home, instance):
    sensors = Sensors(home, instance)
    assert sensors.requested("new_logs") == ["cell", "press"]
    command = [sys.executable, "-c", WAITING_RUN, home.path]
    with home.folder("cell").lock(), subprocess.Popen(command) as process:
        try:
            while not any(home.path.glob("running/*.lock")):
                assert process.poll() is None
                time.sleep(0.1)
            sensors.tick("dead_runs")
            [run] = instance.get_runs()
            assert (run.status.value, sensors.requested("new_logs")) == ("STARTED", [])
        finally:
            process.kill()
    assert run.run_id in sensors.tick("dead_runs").skip_message
    assert instance.get_run_by_id(run.run_id).is_failure
    assert sensors.requested("new_logs") == ["cell"]


def test_a_run_that_keeps_dying_is_not_started_for_ever(home, instance):
    sensors, job = Sensors(home, instance), definitions_for(home).resolve_job_def("flow")
    sensors.tick("new_logs")
    restarts = 0
    for _ in range(MOST_RESTARTS + 2):
        tags = {"dagster/partition": "cell", UNFINISHED_TAG: "died"}
        instance.add_run(dg.DagsterRun(job.name, tags=tags, status=dg.DagsterRunStatus.FAILURE))
        restarts += len(sensors.requested("new_logs"))
    assert restarts == MOST_RESTARTS


def test_a_silent_robot_fails_its_own_check_while_another_runs(home, instance):
    edit(home, "press", "flow", "stale_after_h", 1e-9)
    sensors = Sensors(home, instance)
    sensors.tick("freshness")
    assert from_the_graph(home, instance, "logs").success
    sensors.tick("freshness")
    assert instance.get_latest_asset_check_evaluation_record(FRESH).partition == "press"
    shown = freshness(instance)
    assert {name: shown[name].passed for name in shown} == {"cell": True, "press": False}
    assert shown["press"].description.startswith("press: the newest log arrived")
    edit(home, "press", "flow", "stale_after_h", 1)
    sensors.tick("freshness")
    assert freshness(instance)["press"].passed


def test_a_missing_source_is_named_by_the_sensor_and_by_the_check(home, instance, tmp_path):
    sensors = Sensors(home, instance)
    shutil.rmtree(tmp_path / "press")
    assert sensors.requested("new_logs") == ["cell"]
    with pytest.raises(dg.Failure, match=f"press: {tmp_path / 'press'}"):
        sensors.tick("new_logs")
    assert len(sensors.tick("freshness").asset_events) == 2
    assert str(tmp_path / "press") in freshness(instance)["press"].description
    assert not freshness(instance)["press"].passed


def test_a_deleted_profile_loses_its_partition_and_another_homes_stays(home, instance):
    instance.add_dynamic_partitions("regrasp_profiles", ["elsewhere"])
    shutil.rmtree(home.folder("press").path)
    [request] = Sensors(home, instance).tick("new_profiles").dynamic_partitions_requests
    assert isinstance(request, dg.DeleteDynamicPartitionsRequest)
    assert request.partition_keys == ["press"]


def test_a_typo_fails_at_once_with_its_sentence_and_no_cause(home, instance):
    edit(home, "cell", "episodes", "min_z", 1)
    run = from_the_graph(home, instance, "logs")
    error = error_of(run)
    assert (retries_of(run), error.cause, error.context) == (0, None, None)
    assert "min_z" in error.message
    assert UNFINISHED_TAG not in instance.get_run_by_id(run.run_id).tags


@pytest.mark.parametrize(("outages", "succeeds"), [(2, True), (3, False)])
def test_an_outage_is_retried_from_the_graph(home, instance, monkeypatch, outages, succeeds):
    step, left = Run.step, [OutageError("The store is away.")] * outages

    def flaky(*arguments):
        if left:
            raise left.pop()
        return step(*arguments)

    monkeypatch.setattr(Run, "step", flaky)
    run = from_the_graph(home, instance, "logs")
    assert (run.success, retries_of(run)) == (succeeds, 2)
    if not succeeds:
        assert "The store is away." in error_of(run).message
        assert UNFINISHED_TAG in instance.get_run_by_id(run.run_id).tags


def test_a_run_that_terminate_cannot_reach_stops_at_its_next_step(home, instance, monkeypatch):
    step = Run.step

    def terminated_meanwhile(*arguments):
        assert not instance.run_launcher.terminate(instance.get_run_ids()[0])
        return step(*arguments)

    monkeypatch.setattr(Run, "step", terminated_meanwhile)
    run = from_the_graph(home, instance, "logs", "imported_labels")
    assert "terminated" in error_of(run).message
    assert len(run.get_asset_materialization_events()) == 1


def test_a_short_log_and_too_few_episodes_are_explained_in_the_same_run(home, instance, tmp_path):
    write_run(tmp_path / "cell", 2)
    short = tmp_path / "cell" / run_name(2)
    short.write_text("".join(short.read_text().splitlines(keepends=True)[:42]))
    edit(home, "cell", "episodes", "min_s", 5)
    assert "model" in error_of(from_the_graph(home, instance, "evaluation")).message
    run = from_the_graph(home, instance, "model", upstream=True)
    observed = {
        event.asset_key.path[-1]: event.asset_observation_data.asset_observation
        for event in run.get_asset_observation_events()
    }
    [attempts] = run.asset_materializations_for_node("attempts")
    for metadata in (observed["streams"].metadata, attempts.metadata):
        [refused] = metadata["refused"].records
        assert run_name(2) in refused.data.values()
        assert "lasts 2 s, which is less than `min_s = 5`" in refused.data["reason"]
    checks = {check.check_name: check for check in run.get_asset_check_evaluations()}
    assert {check.partition for check in checks.values()} == {"cell"}
    reason = observed["model"].description
    assert (checks["enough_data"].passed, "episodes" in reason) == (False, True)
    assert reason in checks["enough_data"].description
    assert reason in error_of(from_the_graph(home, instance, "evaluation")).message


def test_one_days_logs_are_redone_and_no_others(home, instance, tmp_path):
    folder, options = home.folder("cell"), ["--until", "ingest", "--home", home.path]
    answer("run", tmp_path / "cell", *options)
    results = Results(folder)
    of_second_day = results.ledger.files_by_step(results.log_ids()[1])
    samples = of_second_day["ingest.decode", "samples"].path(folder.lake)
    whole = samples.read_bytes()
    samples.write_bytes(b"damaged")
    redone = answer("run", tmp_path / "cell", "--redo", "2026-01-02", *options)
    assert (redone["logs"]["new"], redone["logs"]["cached"]) == (1, 1)
    assert samples.read_bytes() == whole

    config = {"ops": {"logs": {"config": {"redo": ["run-000*"]}}}}
    run = from_the_graph(home, instance, "streams", upstream=True, run_config=config)
    assert run.asset_materializations_for_node("streams")[0].metadata["logs done"].value == 1
    assert len(chosen_logs(results, ["2025-12-31..2026-01-02"])) == 2
    with pytest.raises(UsageError, match="2026-01-01"):
        chosen_logs(results, ["2026-01-03"])
