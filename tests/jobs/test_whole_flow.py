import hashlib
import signal
import subprocess
import sys

import dagster as dg
import pytest
from deltalake import DeltaTable
from mlflow import MlflowClient

import regrasp
from regrasp.storage.home import Home
from regrasp_jobs.definitions import definitions_for
from regrasp_jobs.instance import open_instance
from tests.cell import cause_of, run_name, start_s, write_cell, write_run
from tests.releases.outsider import versions_of
from tests.shell import EXECUTABLE, answer

RUNS = 48


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGRASP_HOME", str(root / "home"))
        yield root / "cell", answer("run", write_cell(root / "cell", RUNS))


def test_logs_become_a_release_and_a_model_that_scores_on_held_out_days(trained):
    assert (trained[1]["release"], trained[1]["model"]) == ("cell@1", "cell/1")
    scores = answer("evaluate", "cell/1")
    assert scores["auroc"] > 0.9
    assert scores["named"] > 0.7
    assert scores["against_labels"]["forest"]


def test_mlflow_shows_the_table_of_candidates(trained):
    version = MlflowClient(Home.at().tracking_uri).get_model_version("cell", "1")
    lines = [" ".join(line.split()) for line in version.description.splitlines()]
    assert len(trained[1]["compared"]) > 4
    for row in trained[1]["compared"]:
        assert any(line.startswith(f"{row['name']} {row['merit']:.3f} ") for line in lines)


def test_a_second_run_starts_nothing_heavy_and_makes_nothing_new(trained):
    command = [sys.executable, "-X", "importtime", EXECUTABLE, "run", trained[0], "--json"]
    again = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in again.stderr.splitlines()}
    assert '"release":"cell@1"' in again.stdout
    assert '"model":"cell/1"' in again.stdout
    assert "dagster" in imported
    assert not imported & {"great_expectations", "mlflow", "ray", "torch"}


def test_the_model_names_a_failure_in_a_log_that_it_never_saw(trained, tmp_path):
    index = RUNS + 6
    failure = write_run(tmp_path, index)[-1].split(",")
    [log] = answer("predict", "cell/1", tmp_path / run_name(index))["logs"]
    alarm = [each for each in log["alarms"] if each["time_ns"] / 1e9 < float(failure[1]) + 1][-1]
    assert alarm["cause"] == cause_of(index) == "jam"
    assert alarm["time_ns"] / 1e9 == pytest.approx(float(failure[1]), abs=1)
    assert len(log["scores"]["time_ns"]) == len(log["scores"]["value"]) == 160


def test_the_model_is_traced_to_the_hash_of_each_raw_file(trained):
    cell, first = trained
    traced = answer("trace", "cell/1")
    assert (traced["release"], traced["digest"]) == ("cell@1", first["digest"])
    assert {(each["log"], each["sha256"], each["start_ns"]) for each in traced["episodes"]} == {
        (
            run_name(n),
            hashlib.sha256((cell / run_name(n)).read_bytes()).hexdigest(),
            start_s(n) * 10**9,
        )
        for n in range(RUNS)
    }
    assert answer("trace", "--log", cell / run_name(0))["models"] == ["cell/1"]


def test_mlflow_alone_loads_the_model_and_gives_the_same_scores(trained, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", Home.at().tracking_uri)
    data = regrasp.dataset("cell@1")
    episode = next(each for each in data.episodes.to_pylist() if each["split"] == "test")
    rows = data.signals("test").to_pandas()
    scored = mlflow.pyfunc.load_model("models:/cell/1").predict(
        rows[rows["episode_id"] == episode["episode_id"]]
    )
    replayed = regrasp.model("cell/1").predict(regrasp.read(trained[0] / episode["log"]))
    assert scored["score"].to_numpy() == pytest.approx(replayed.score, abs=1e-5)
    assert mlflow.MlflowClient().get_model_version("cell", "1").tags["digest"] == data.digest


def test_the_run_is_in_dagsters_history_with_its_links(trained):
    with open_instance(Home.at()) as instance:
        run = instance.get_runs(ascending=True)[0]
        event = instance.get_latest_materialization_event(dg.AssetKey("registration"))
    assert (run.job_name, run.tags["dagster/partition"], run.is_success) == ("flow", "cell", True)
    assert "/runs/" in event.asset_materialization.metadata["MLflow run"].value


def test_a_run_in_the_background_can_still_be_terminated_afterwards(trained):
    # If pytest itself runs in the background, tests that call Dagster have left SIGTERM ignored.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        answer("run", trained[0], "--until", "ingest")
    finally:
        signal.signal(signal.SIGINT, interrupt)
    assert signal.getsignal(signal.SIGTERM) != signal.SIG_IGN


def test_each_gate_is_an_asset_check_and_one_that_was_not_evaluated_is_no_pass(trained):
    gates = {gate["name"]: gate["passed"] for gate in trained[1]["gates"]}
    assert gates == {"better than chance": True, "safety": None}
    with open_instance(Home.at()) as instance:
        shown = {
            name: instance.get_latest_asset_check_evaluation_record(
                dg.AssetCheckKey(dg.AssetKey("candidate"), name)
            ).evaluation
            for name in ("better_than_chance", "safety")
        }
    assert shown["better_than_chance"].passed
    assert (shown["safety"].passed, shown["safety"].severity) == (False, dg.AssetCheckSeverity.WARN)


def test_an_asset_has_its_step_s_columns_and_a_data_version_that_follows_its_rows(trained):
    answer("run", trained[0], "--until", "align")
    key = dg.AssetKey("episodes")
    with open_instance(Home.at()) as instance:
        events = instance.fetch_materializations(key, limit=10).records
    versions = {event.asset_materialization.tags["dagster/data_version"] for event in events}
    assert (len(events) > 1, len(versions)) == (True, 1)
    spec = definitions_for(Home.at()).resolve_asset_graph().get(key)
    columns = [column.name for column in spec.metadata["dagster/column_schema"].columns]
    stored = DeltaTable(Home.at().folder("cell").lake / "episodes").schema()
    assert columns == [field.name for field in stored.fields]
    assert all(column.description for column in spec.metadata["dagster/column_schema"].columns)


def test_the_releases_asset_names_its_delta_versions(trained):
    with open_instance(Home.at()) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("release"))
    metadata = event.asset_materialization.metadata
    expected = versions_of(Home.at().folder("cell").lake, metadata["release"].value)
    assert metadata["delta versions"].value == expected
    assert "signals" in expected
