"""One story on the native stack. Each test leaves the services running for the next."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests

from infra.stack import BUCKET, HOST, PORTS
from regrasp.registry.lookup import models_of
from regrasp.storage.home import Home
from tests.cluster.conftest import RUNS, Shell, answer_of
from tests.cluster.processes import descendants, kill

pytestmark = pytest.mark.slow

OUTAGE_S, PATIENCE_S = 60, 900
START_SENSOR = """mutation { startSensor(sensorSelector: {sensorName: "new_logs",
    repositoryName: "__repository__", repositoryLocationName: "%s"}) { __typename } }"""


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return found


def ask_dagster(query):
    reply = requests.post(f"http://{HOST}:{PORTS['dagster']}/graphql", json={"query": query})
    return reply.json()["data"]


def profile_folder(stack, name):
    return Path(stack.settings["REGRASP_HOME"], "profiles", name)


def add_profile(stack, name, source):
    profile_folder(stack, name).mkdir(parents=True)
    (profile_folder(stack, name) / "regrasp.toml").write_text(
        f'[logs]\nsource = "{source}"\n[model]\nfamilies = ["temporal"]\n'
    )


def test_logs_dropped_into_the_bucket_become_a_model_that_verifies(
    stack, shell, bucket, uploaded, digest, webhook
):
    add_profile(stack, "cell", uploaded)
    stack.start("dagster")
    try:
        entries = ask_dagster(
            "{ workspaceOrError { ... on Workspace { locationEntries { name } } } }"
        )
        ask_dagster(START_SENSOR % entries["workspaceOrError"]["locationEntries"][0]["name"])
        until(lambda: models_of(Home.at(stack.settings["REGRASP_HOME"]).folder("cell")))
        secrets = [path.read_text() for path in stack.folder.glob("*.secret")]
        commands = str([process.info["cmdline"] for process in descendants(os.getpid())])
        assert all(program in commands for program in ("postgres", "weed", "mlflow", "dagster"))
        assert [secret in commands for secret in secrets] == [False] * 3
        add_profile(stack, "typo", f"s3://{BUCKET}/nothing")
        (profile_folder(stack, "typo") / "regrasp.toml").write_text('labels.file = "absent.csv"')
        shell.answer("run", uploaded, "--name", "typo", status=2)
        assert until(lambda: webhook)[0]["profile"] == "typo"
    finally:
        stack.stop("dagster")
    verified = shell.answer("verify", "cell/1")
    assert (verified["ok"], verified["checked"]["raw log"]) == (True, RUNS)
    assert shell.answer("trace", "cell/1")["digest"] == digest
    assert len(bucket.glob(f"{BUCKET}/lake/cell/lake/samples/*.parquet")) == RUNS
    assert not (profile_folder(stack, "cell") / "lake").exists()
    assert not list(Path(stack.settings["REGRASP_HOME"]).rglob("*.db"))


def test_training_outlives_the_second_node_and_mlflow_may_be_away(stack, shell, bucket, uploaded):
    add_profile(stack, "shaken", uploaded)
    run = shell.start("run", uploaded, "--name", "shaken")
    drafts = f"{BUCKET}/lake/shaken/lake/.draft-training-*/temporal"
    until(lambda: bucket.glob(f"{drafts}/checkpoint_*/*") or run.poll() is not None)
    assert run.poll() is None
    stack.stop("ray-node", signal.SIGKILL)
    stack.stop("mlflow")
    stack.start("ray-node")
    assert "registry" in answer_of(run, status=1)["error"]
    stack.start("mlflow")
    assert shell.answer("run", uploaded, "--name", "shaken")["model"] == "shaken/1"
    assert not bucket.glob(f"{drafts}/**")
    log = f"{uploaded}/run-007.csv"
    assert shell.answer("predict", "shaken/1", log) == shell.answer("predict", "cell/1", log)


def test_a_killed_worker_and_a_minute_without_s3_lose_no_row(
    stack, shell, bucket, uploaded, digest
):
    def tables(name):
        return bucket.glob(f"{BUCKET}/lake/away/lake/{name}/*.parquet")

    run = shell.start("run", uploaded, "--name", "away", "--until", "release")
    until(lambda: tables("samples") or run.poll() is not None)
    on_the_node = descendants(stack.running["ray-node"].pid)
    kill(process for process in on_the_node if (process.info["name"] or "").startswith("ray::"))
    until(lambda: tables("signals") or run.poll() is not None)
    stack.stop("s3", signal.SIGKILL)
    time.sleep(OUTAGE_S)
    stack.start("s3")
    run.communicate(timeout=PATIENCE_S)
    again = shell.answer("run", uploaded, "--name", "away", "--until", "release")
    assert (again["release"], again["digest"]) == ("away@1", digest)
    count = "import sys, deltalake; options = {'allow_http': 'true'}; "
    count += "print(len(deltalake.DeltaTable(sys.argv[1], storage_options=options).file_uris()))"
    command = [sys.executable, "-c", count, f"s3://{BUCKET}/lake/away/lake/samples"]
    assert int(subprocess.check_output(command, env=os.environ | stack.settings)) == RUNS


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
