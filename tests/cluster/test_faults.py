"""After each fault on one machine, the next run gives the digest of an undisturbed one."""

import os
import shutil
import subprocess
import time

import numpy as np
import psutil
import pytest
from deltalake import DeltaTable

import regrasp
from regrasp.engine.results import Results
from regrasp.storage.home import Home
from tests.cell import run_name, write_run
from tests.cluster.conftest import RUNS, Shell, answer_of
from tests.cluster.processes import kill
from tests.shell import answer

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("REGRASP_KILLS", 3))
MOMENTS = (
    "state/receipts.sqlite",
    "lake/samples",
    "lake/signals",
    "lake/episodes",
    "lake/figures",
    "reports/data-docs",
    "releases",
)
TRAP = """
import os, time

def trap(log, episodes):
    if log.name == "run-001.csv":
        os.abort()
    if log.name == "run-002.csv":
        time.sleep(600)
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def release(logs, *options):
    return answer("run", logs, "--until", "release", *options)


def assert_whole(home, cell, digest):
    again = release(cell)
    assert (again["digest"], again["episodes"]) == (digest, RUNS)
    assert len(DeltaTable(home / "profiles/cell/lake/samples").file_uris()) == RUNS
    assert answer("verify", again["release"])["ok"]


@pytest.mark.parametrize("seed", range(KILLS))
def test_a_run_that_is_killed_at_any_moment(home, cell, digest, seed):
    random, run = np.random.default_rng(seed), Shell({}).start("run", cell, "--until", "release")
    moment = home / "profiles/cell" / random.choice(MOMENTS)
    while not moment.exists():
        assert run.poll() is None
        time.sleep(0.002)
    time.sleep(random.exponential(0.1))
    kill([*psutil.Process(run.pid).children(recursive=True), psutil.Process(run.pid)])
    run.communicate()
    for seen in answer("dataset", "list")["releases"]:
        assert len(regrasp.dataset(seen["release"]).signals()["episode_id"].unique()) == RUNS
    assert_whole(home, cell, digest)


def test_two_runs_at_once_make_one_release(home, cell, digest):
    runs = [Shell({}).start("run", cell, "--until", "release") for _ in range(2)]
    answers = list(map(answer_of, runs))
    assert {(each["release"], each["digest"]) for each in answers} == {("cell@1", digest)}
    assert sorted(each["logs"]["new"] for each in answers) == [0, RUNS]


def test_a_full_disk_stops_the_run_and_blames_no_log(home, cell, digest):
    (lake := home / "profiles/cell/lake").mkdir(parents=True)
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=300k", "none", lake], capture_output=True
    ).returncode:
        pytest.skip("needs permission to mount a small disk")
    try:
        assert "space" in answer("run", cell, status=1)["error"]
        assert answer("status")["profiles"][0]["refused"] == []
        subprocess.run(["mount", "-o", "remount,size=100m", lake], check=True)
        assert_whole(home, cell, digest)
    finally:
        subprocess.run(["umount", "--lazy", lake], check=True)


def test_logs_that_crash_or_hang_their_workers_are_set_aside(home, cell, digest, tmp_path):
    (home / "rules").mkdir(parents=True)
    (home / "rules/mine.py").write_text(TRAP)
    (profile := tmp_path / "trap.toml").write_text(
        'rules.custom = ["mine:trap"]\nflow.timeout_s = 4'
    )
    trapped = release(cell, "--profile", profile)
    assert [each["name"] for each in trapped["refused"]] == [run_name(1), run_name(2)]
    assert trapped["episodes"] == RUNS - 2
    (home / "rules/mine.py").write_text("def trap(log, episodes): return []")
    assert release(cell, "--profile", profile)["episodes"] == RUNS


def test_a_log_that_is_replaced_during_a_run_never_passes_for_the_one_hashed(
    home, cell, digest, tmp_path
):
    logs = shutil.copytree(cell, tmp_path / "cell")
    write_run(tmp_path, 99)
    shutil.copy(tmp_path / run_name(99), logs / run_name(5))
    run = Shell({}).start("run", logs, "--until", "release")
    while not Results(Home.at().folder("cell")).intake.arrivals:
        time.sleep(0.002)
    shutil.copy(cell / run_name(5), logs / run_name(5))
    [refused] = answer_of(run)["refused"]
    assert (refused["name"], "changed while" in refused["reason"]) == (run_name(5), True)
    assert_whole(home, logs, digest)


def test_a_backup_restores_in_another_place(home, cell, digest, tmp_path):
    release(cell)
    subprocess.run(
        ["tar", "-C", home, "--exclude=cache", "-czf", tmp_path / "home.tgz", "."], check=True
    )
    shutil.rmtree(home)
    (restored := tmp_path / "restored").mkdir()
    subprocess.run(["tar", "-C", restored, "-xzf", tmp_path / "home.tgz"], check=True)
    assert answer("verify", "cell@1", "--home", restored)["ok"]
    again = release(cell, "--home", restored)
    assert (again["release"], again["digest"], again["logs"]["new"]) == ("cell@1", digest, 0)
