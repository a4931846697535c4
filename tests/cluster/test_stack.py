"""One story on the native stack. Each test leaves the services running for the next."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import requests
from mlflow import MlflowClient

from infra.stack import HOST, PORTS, SERVICES
from regrasp.registry.lookup import models_of
from regrasp.registry.mirror import sync_mlflow
from regrasp.registry.provenance import SHOWN_TAG
from regrasp.storage.home import Home
from tests.cell import write_cell
from tests.cluster import graphql
from tests.cluster.conftest import BUCKET, DAGSTER, RUNS, Shell, answer_of
from tests.cluster.processes import descendants, kill
from tests.webhook import listening

pytestmark = pytest.mark.slow

PATIENCE_S = 900
SLEEPER = """
import os, pathlib, time

def sleep(log, episodes):
    pathlib.Path(%r).write_text(str(os.getpid()))
    time.sleep(3600)
"""


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.5)
    return found


def profile_folder(stack, name):
    return Path(stack.settings["REGRASP_HOME"], "profiles", name)


def add_profile(stack, name, source, more=""):
    profile_folder(stack, name).mkdir(parents=True)
    (profile_folder(stack, name) / "regrasp.toml").write_text(
        f'[logs]\nsource = "{source}"\n[model]\nfamilies = ["temporal"]\n{more}'
    )


@pytest.fixture(scope="module")
def one_log(bucket, tmp_path_factory):
    folder = write_cell(tmp_path_factory.mktemp("one"), 1)
    bucket.put(f"{folder}/", f"{BUCKET}/raw/one", recursive=True)
    return f"s3://{BUCKET}/raw/one"


class TestWithDagster:
    @pytest.fixture(scope="class")
    @staticmethod
    def webhook(stack, uploaded):
        """What the webhook has heard. Dagster's services run for as long as it listens."""
        add_profile(stack, "cell", uploaded)
        with listening() as heard:
            try:
                stack.start(*DAGSTER)
                yield heard
            finally:
                for name in stack.running.keys() & DAGSTER:
                    stack.stop(name, signal.SIGKILL)

    def test_logs_dropped_into_the_bucket_become_a_model_that_verifies(
        self, stack, shell, bucket, digest, webhook
    ):
        graphql.start_sensor("new_logs")
        [run] = until(lambda: graphql.runs_of("cell"))
        graphql.reset_sensor("new_logs")
        assert until(lambda: graphql.outcome(run)) == "SUCCESS"
        assert models_of(Home.at(stack.settings["REGRASP_HOME"]).folder("cell"))
        verified = shell.answer("verify", "cell/1")
        assert (verified["ok"], verified["checked"]["raw log"]) == (True, RUNS)
        assert shell.answer("trace", "cell/1")["digest"] == digest
        assert len(bucket.glob(f"{BUCKET}/lake/cell/lake/samples/*.parquet")) == RUNS
        assert not (profile_folder(stack, "cell") / "lake").exists()
        assert not list(Path(stack.settings["REGRASP_HOME"]).rglob("*.db"))
        manifest = graphql.links_of("release")["manifest"]
        assert digest in requests.get(manifest).text

    def test_the_experiment_lists_each_version_once_though_an_older_regrasp_did_not(
        self, stack, monkeypatch, webhook
    ):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", stack.settings["MLFLOW_TRACKING_URI"])
        folder, client = Home.at(stack.settings["REGRASP_HOME"]).folder("cell"), MlflowClient()
        run = client.get_run(client.get_model_version("cell", "1").run_id)
        [first] = client.search_logged_models([run.info.experiment_id])
        assert [output.model_id for output in run.outputs.model_outputs] == [first.model_id]
        client.delete_logged_model(first.model_id)
        client.delete_model_version_tag("cell", "1", SHOWN_TAG)
        for _ in range(2):
            sync_mlflow(folder)
        [model] = client.search_logged_models([run.info.experiment_id])
        assert (model.name, model.status, model.params) == ("cell-1", "READY", run.data.params)
        [auroc] = client.get_metric_history(run.info.run_id, "auroc")
        assert {score.key: score.value for score in model.metrics}["auroc"] == auroc.value

    def test_each_service_passes_its_health_check_and_shows_no_secret(self, stack, webhook):
        checked = [name for name, service in SERVICES.items() if "healthcheck" in service]
        assert list(stack.running.keys() ^ checked) == []
        assert [name for name in checked if not stack.is_healthy(name)] == []
        secrets = [path.read_text() for path in stack.folder.glob("*.secret")]
        commands = str([process.info["cmdline"] for process in descendants(os.getpid())])
        assert all(program in commands for program in ("postgres", "weed", "mlflow", "dagster"))
        assert [secret in commands for secret in secrets] == [False] * 3

    def test_mlflow_is_one_worker_that_answers_a_probe_by_any_name(self, stack, webhook):
        assert len(descendants(stack.running["mlflow"].pid)) == 1
        server, as_kubernetes = f"http://{HOST}:{PORTS['mlflow']}", {"Host": "pod.invalid:5000"}
        assert requests.get(f"{server}/health", headers=as_kubernetes).ok
        assert requests.get(server, headers=as_kubernetes).status_code == 403

    def test_mlflows_page_sets_the_choice_of_view_that_its_script_reads(self, webhook):
        server = f"http://{HOST}:{PORTS['mlflow']}"
        page = requests.get(server).text
        [key] = re.findall(r'localStorage\["(.*)_v1"\] \?\?= \'"machine_learning"', page)
        [script] = re.findall(r'src="(static-files/.*?)"', page)
        assert f'key:"{key}",version:1' in requests.get(f"{server}/{script}").text

    def test_a_mistake_fails_its_run_without_a_retry(self, stack, shell, one_log, webhook):
        add_profile(stack, "typo", one_log, '[labels]\nfile = "absent.csv"')
        shell.answer("run", one_log, "--name", "typo", status=2)
        run = graphql.launch("typo")
        assert until(lambda: graphql.outcome(run)) == "FAILURE"
        assert not graphql.retries(run)

    def test_terminate_reaches_a_run_and_its_task_and_frees_the_lock(
        self, stack, one_log, tmp_path, webhook
    ):
        home, asleep = Home.at(stack.settings["REGRASP_HOME"]), tmp_path / "pid"
        (home.path / "rules").mkdir()
        (home.path / "rules/mine.py").write_text(SLEEPER % str(asleep))
        add_profile(stack, "stuck", one_log, '[rules]\ncustom = ["mine:sleep"]')
        run = graphql.launch("stuck")
        until(lambda: (asleep.exists() and asleep.read_text()) or graphql.outcome(run))
        task, lock = int(asleep.read_text()), home.folder("stuck").lock()
        with pytest.raises(TimeoutError):
            lock.acquire(timeout=0)
        # In Compose, a run below either of these would be out of the other's reach.
        assert [descendants(stack.running[name].pid) for name in ("webserver", "daemon")] == [
            [],
            [],
        ]
        graphql.terminate(run)
        assert until(lambda: graphql.outcome(run)) == "CANCELED"
        with lock.acquire(timeout=PATIENCE_S):
            until(lambda: not psutil.pid_exists(task))
        shutil.rmtree(home.path / "rules")

    def test_a_backfill_outlives_a_killed_worker_and_an_outage_of_s3(
        self, stack, bucket, uploaded, digest, webhook
    ):
        def until_written(table):
            files = f"{BUCKET}/lake/away/lake/{table}/*.parquet"
            until(lambda: bucket.glob(files) or graphql.outcome(run))

        add_profile(stack, "away", uploaded)
        backfill = graphql.backfill("away", up_to="release")
        [run] = until(lambda: graphql.runs_of("away"))
        until_written("samples")
        on_the_node = descendants(stack.running["ray-worker"].pid)
        kill(process for process in on_the_node if (process.info["name"] or "").startswith("ray::"))
        until_written("signals")
        stack.stop("s3", signal.SIGKILL)
        until(lambda: graphql.retries(run) or graphql.outcome(run))
        stack.start("s3", "bucket")
        assert until(lambda: graphql.backfill_outcome(backfill)) == "COMPLETED_SUCCESS"
        assert (graphql.runs_of("away"), graphql.outcome(run)) == ([run], "SUCCESS")
        assert graphql.retries(run)
        assert digest in (profile_folder(stack, "away") / "releases/1.json").read_text()
        count = "import sys, deltalake; options = {'allow_http': 'true'}; "
        count += (
            "print(len(deltalake.DeltaTable(sys.argv[1], storage_options=options).file_uris()))"
        )
        command = [sys.executable, "-c", count, f"s3://{BUCKET}/lake/away/lake/samples"]
        assert int(subprocess.check_output(command, env=os.environ | stack.settings)) == RUNS

    def test_the_webhook_hears_once_of_each_failed_run_and_of_no_other(self, webhook):
        from_shell_and_from_dagster = graphql.runs_of("typo")
        until(lambda: len(webhook) >= len(from_shell_and_from_dagster) == 2)
        assert sorted(post["run"] for post in webhook) == sorted(from_shell_and_from_dagster)
        for post in webhook:
            assert (post["profile"], post["steps"]) == ("typo", ["imported_labels"])
            assert post["text"] == "regrasp: the flow run of typo failed."


def test_training_outlives_the_second_node_and_mlflow_may_be_away(stack, shell, bucket, uploaded):
    add_profile(stack, "shaken", uploaded)
    run = shell.start("run", uploaded, "--name", "shaken")
    drafts = f"{BUCKET}/lake/shaken/lake/.draft-training-*/temporal"
    until(lambda: bucket.glob(f"{drafts}/checkpoint_*/*") or run.poll() is not None)
    assert run.poll() is None
    stack.stop("ray-worker", signal.SIGKILL)
    stack.stop("mlflow")
    stack.start("ray-worker")
    assert "registry" in answer_of(run, status=1)["error"]
    stack.start("mlflow")
    assert shell.answer("run", uploaded, "--name", "shaken")["model"] == "shaken/1"
    assert not bucket.glob(f"{drafts}/**")
    log = f"{uploaded}/run-007.csv"
    assert shell.answer("predict", "shaken/1", log) == shell.answer("predict", "cell/1", log)


def test_a_backup_of_home_and_lake_restores_at_other_addresses(stack, bucket, uploaded, tmp_path):
    home = shutil.copytree(
        stack.settings["REGRASP_HOME"], tmp_path / "home", ignore=shutil.ignore_patterns("cache")
    )
    (home / "lake.json").unlink()
    moved = {"REGRASP_HOME": str(home), "REGRASP_LAKE": f"s3://{BUCKET}/restored"}
    restored = Shell(stack.settings | moved)
    assert not restored.answer("verify", "cell@1", status=1)["ok"]
    for file in bucket.find(f"{BUCKET}/lake/cell"):
        bucket.pipe(file.replace("/lake/", "/restored/", 1), bucket.cat(file))
    assert restored.answer("verify", "cell/1")["ok"]
    again = restored.answer("run", uploaded, "--until", "release")
    assert (again["release"], again["logs"]["new"]) == ("cell@1", 0)


def test_an_erasure_reaches_the_bucket(shell, bucket, uploaded):
    [log] = shell.answer("erase", f"{uploaded}/run-003.csv", "--reason", "request 1")["logs"]
    assert bucket.glob(f"{BUCKET}/lake/**/*.parquet")
    assert not bucket.glob(f"{BUCKET}/lake/**/{log['sha256'][:24]}*")
    shell.answer("gc")
    assert shell.answer("verify", "away@1")["ok"]


def test_every_public_log_reads_from_a_bucket_as_it_does_from_a_disk(shell, bucket, public_data):
    bucket.put(f"{public_data / 'logs'}/", f"{BUCKET}/public/logs", recursive=True)
    remote, local = (
        shell.answer("inspect", each)
        for each in (f"s3://{BUCKET}/public/logs", public_data / "logs")
    )
    assert remote["logs"] == local["logs"]
