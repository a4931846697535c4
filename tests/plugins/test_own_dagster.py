"""The manual's definitions, beside a team's assets that are named as regrasp's are."""

import runpy

import dagster as dg
import pytest
from mlflow import MlflowClient

import regrasp
from regrasp_assets.resources import profiles
from tests.plugins.press import BLOCKS, copy_plugins, delta_rows, write_samples

pytestmark = pytest.mark.slow


@pytest.fixture
def definitions(tmp_path, monkeypatch):
    home, source = copy_plugins(tmp_path / "home"), write_samples(tmp_path / "press")
    (home / "profiles/press").mkdir(parents=True)
    profile = f"logs.source = '{source}'\n{(source / 'regrasp.toml').read_text()}"
    (home / "profiles/press/regrasp.toml").write_text(profile)
    monkeypatch.setenv("ROBOTS_HOME", str(home))
    monkeypatch.setenv("ROBOTS_LAKE", str(tmp_path / "lakes"))
    monkeypatch.setenv("ROBOTS_REGISTRY", f"sqlite:///{tmp_path / 'registry.db'}")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "definitions.py").write_text(BLOCKS["# definitions.py"])

    @dg.asset(partitions_def=profiles)
    def logs():
        return "theirs"

    @dg.asset(deps=[dg.AssetKey(["robots", "release"])], partitions_def=profiles)
    def model(context: dg.AssetExecutionContext, logs):
        return logs, len(regrasp.dataset(context.partition_key, home).table("strokes"))

    ours = dg.AssetSelection.assets(["robots", "candidate"]).upstream()
    both = ours | dg.AssetSelection.assets(logs, model, "shift_report")
    job = dg.define_asset_job("flow", both, executor_def=dg.in_process_executor)
    theirs = dg.Definitions(assets=[logs, model], jobs=[job], resources={"lake": "theirs"})
    return dg.Definitions.merge(runpy.run_path("definitions.py")["defs"], theirs)


def test_their_assets_and_ours_run_in_one_job_on_their_lake_and_registry(definitions, tmp_path):
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions(profiles.name, ["press"])
        job = definitions.resolve_job_def("flow")
        result = job.execute_in_process(instance=instance, partition_key="press")
    made = {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}
    assert made >= {"logs", "model", "robots/logs", "robots/strokes", "robots/model"}
    assert result.output_for_node("model") == ("theirs", 25)
    [report] = result.asset_materializations_for_node("shift_report")
    assert report.metadata["episodes"].value == 25
    checks = {check.check_name: check.passed for check in result.get_asset_check_evaluations()}
    assert (checks["cycle_time"], checks["fit_to_train"]) == (False, True)

    assert len(delta_rows(tmp_path, "strokes", "lakes")) == 27
    assert not (tmp_path / "home/profiles/press/lake").exists()
    assert MlflowClient(f"sqlite:///{tmp_path / 'registry.db'}").get_model_version("press", "1")
    assert not (tmp_path / "home/mlflow/mlflow.db").exists()


def test_a_plugins_asset_has_its_dependencies_columns_and_code_version(definitions):
    graph = definitions.resolve_asset_graph()
    strokes = graph.get(dg.AssetKey(["robots", "strokes"]))
    assert {key.path[-1] for key in strokes.child_keys} >= {"labels", "release"}
    columns = strokes.metadata["dagster/column_schema"].columns
    assert [column.name for column in columns] == ["log_id", "episode_id", "peak_kn", "work_j"]
    assert strokes.code_version.startswith("1+")


def test_the_sensors_and_schedules_ask_for_runs_that_our_jobs_accept(definitions, monkeypatch):
    monkeypatch.setattr("regrasp_jobs.automation.SETTLE_S", 0)
    dg.Definitions.validate_loadable(definitions)
    repository = definitions.get_repository_def()
    with dg.instance_for_test() as instance:
        given = {"instance_ref": instance.get_ref(), "resources": definitions.resources}

        def tick(name):
            with dg.build_sensor_context(**given, repository_def=repository) as context:
                return repository.get_sensor_def(f"robots__{name}").evaluate_tick(context)

        [added] = tick("new_profiles").dynamic_partitions_requests
        instance.add_dynamic_partitions(added.partitions_def_name, added.partition_keys)
        assert tick("new_reviews").run_requests == []
        requests = {"robots__flow": list(tick("new_logs").run_requests), "robots__watch": []}
        for schedule in repository.schedule_defs:
            with dg.build_schedule_context(**given, repository_def=repository) as context:
                requests[schedule.job_name] += schedule.evaluate_tick(context).run_requests
    assert [len(asked) for asked in requests.values()] == [2, 1]
    for job, asked in requests.items():
        for request in asked:
            assert request.partition_key == "press"
            dg.validate_run_config(repository.get_job(job), request.run_config)
