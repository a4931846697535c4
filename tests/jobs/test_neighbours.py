"""Another team on the same Dagster, whose job, assets and partition are named as ours are."""

import dagster as dg
import pytest

from regrasp.flow.profiles import set_up_profile
from regrasp.storage.home import Home
from regrasp_jobs.definitions import definitions_for
from regrasp_jobs.history import forget_runs
from regrasp_jobs.instance import open_instance
from tests.cell import write_cell
from tests.webhook import webhook  # noqa: F401

PARTITIONS = dg.StaticPartitionsDefinition(["cell"])
LOGS = dg.AssetKey("logs")


def their_run(instance, name, *, fails=False):
    @dg.asset(
        name=name, partitions_def=PARTITIONS, check_specs=[dg.AssetCheckSpec("full", asset=name)]
    )
    def theirs():
        assert not fails
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    definitions = dg.Definitions(assets=[theirs], jobs=[dg.define_asset_job("flow")])
    job = definitions.resolve_job_def("flow")
    return job.execute_in_process(instance=instance, partition_key="cell", raise_on_error=False)


def our_run(instance, home, profile):
    """As from the UI's asset graph, which uses none of our jobs."""
    job = definitions_for(home, retries=None).resolve_implicit_global_asset_job_def()
    return job.execute_in_process(
        instance=instance, partition_key=profile, asset_selection=[LOGS], raise_on_error=False
    )


@pytest.fixture
def home(tmp_path):
    home = Home.at(tmp_path / "home")
    for name in ("cell", "press"):
        logs = write_cell(tmp_path / name, 1)
        next(logs.glob("run-*")).rename(logs / f"marked-{name}.csv")
        set_up_profile(home.folder(name), logs)
    return home


def test_an_erasure_takes_the_runs_of_its_own_profile_and_nothing_else(home):
    def holds(text):
        files = (path for path in home.dagster.rglob("*") if path.is_file())
        return any(text in path.read_bytes() for path in files)

    with open_instance(home) as instance:
        press = our_run(instance, home, "press")
        revenue, model, logs = (their_run(instance, name) for name in ("revenue", "model", "logs"))
        assert our_run(instance, home, "cell").success
    assert holds(b"marked-cell")
    forget_runs(home, ["cell"])
    assert (holds(b"marked-cell"), holds(b"marked-press")) == (False, True)
    with open_instance(home) as instance:
        assert set(instance.get_run_ids()) == {x.run_id for x in (press, revenue, model, logs)}
        for name, run in {"revenue": revenue, "model": model, "logs": logs}.items():
            key = dg.AssetKey(name)
            assert instance.get_latest_materialization_event(key).run_id == run.run_id
            assert instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key, "full"))
        fresh = instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(LOGS, "fresh"))
        assert fresh.run_id == press.run_id
        assert "press" in instance.get_materialized_partitions(LOGS)


def test_only_our_own_failures_are_posted(home, tmp_path, webhook):  # noqa: F811
    (tmp_path / "cell").rename(tmp_path / "unmounted")
    with open_instance(home) as instance:
        ours = our_run(instance, home, "cell")
        for run in (their_run(instance, "logs", fails=True), ours):
            context = dg.build_run_status_sensor_context(
                "failed_runs", run.get_run_failure_event(), instance, run.dagster_run
            )
            definitions_for(home).resolve_sensor_def("failed_runs")(context.for_run_failure())
    assert [each["run"] for each in webhook] == [ours.run_id]


def test_our_jobs_leave_out_the_assets_that_are_merged_with_ours(home):
    @dg.asset(group_name="watch")
    def revenue():
        pass

    @dg.asset
    def costs():
        pass

    merged = dg.Definitions.merge(definitions_for(home), dg.Definitions(assets=[revenue, costs]))
    for job in ("flow", "watch"):
        assert not {"revenue", "costs"} & set(merged.resolve_job_def(job).graph.node_names())


def test_our_profiles_do_not_become_their_partitions(home):
    with open_instance(home) as instance:
        assert instance.get_dynamic_partitions("profiles") == []
        assert our_run(instance, home, "cell").success
