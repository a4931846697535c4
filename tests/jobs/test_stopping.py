"""The command line when nobody watches: piped, stopped by a signal, or on a full disk."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import dagster as dg
import psutil
import pytest

from regrasp.core import progress
from regrasp.engine.graph import registered_graph
from regrasp.storage.home import Home
from regrasp_jobs.instance import open_instance
from tests.cell import write_cell
from tests.shell import EXECUTABLE, answer

ROOT = Path(__file__).parents[2]
STEP_LINE = re.compile(r"\[\d+:\d\d\] (.*)")
# Each step holds up the run for as long as a file says so, and leaves a program running.
STALLING = """
import pathlib, subprocess, time
import regrasp

def stall(name):
    if pathlib.Path(f"stall-{name}").exists():
        subprocess.Popen(["sleep", "600"], start_new_session=name == "driver")
        pathlib.Path("stalled").touch()
        while True:
            try:
                time.sleep(1)
            except BaseException:
                pass

IN_WORKER = regrasp.Step(
    "worker", version=1, reads=(regrasp.LOG,), writes=(regrasp.LABELS,),
    work=lambda task: stall("worker"),
)
IN_DRIVER = regrasp.DatasetStep(
    "driver", version=1, reads=(regrasp.EPISODES,), writes=(regrasp.LABELS,),
    work=lambda task: stall("driver"),
)
"""
OWN_MOUNTS = ["unshare", "--mount", "--map-root-user"]


def lines_of(text):
    """The lines of steps without their times, and all other lines."""
    found = [(STEP_LINE.fullmatch(line), line) for line in text.splitlines()]
    return [step[1] for step, _ in found if step], [line for step, line in found if not step]


def wait_until(is_done, process=None):
    deadline = time.monotonic() + 300
    while not is_done():
        assert time.monotonic() < deadline
        assert not process or process.poll() is None, process.communicate()
        time.sleep(0.02)


def start(*arguments):
    command = [EXECUTABLE, *map(str, arguments), "--json"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **output)


def stop(process, number):
    """As a terminal sends SIGINT, or as a supervisor sends SIGTERM. The end must be a clean one."""
    children = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 128 + number
    assert lines_of(err)[1] == [json.loads(out)["error"]]
    for child in children:
        with suppress(psutil.NoSuchProcess):
            assert child.status() == psutil.STATUS_ZOMBIE, child.cmdline()
    return children


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return write_cell(tmp_path / "cell", 3)


def test_a_long_step_says_how_far_it_is_and_what_is_within_it_has_no_line(capfd, monkeypatch):
    monkeypatch.setattr(progress, "SHORTEST_SILENCE_S", 0.05)
    said = []

    def has_spoken():
        said.extend(lines_of(capfd.readouterr().err)[0])
        return "  train: Reading, 2 of 3" in said

    with progress.narrating(), progress.announced("train"), progress.activity("Training"):
        for number in progress.track(range(3), "Reading", 3):
            if number == 2:
                wait_until(has_spoken)
    assert [line for line in said if not line.startswith(" ")] == ["train"]


def test_the_library_says_nothing_of_its_steps(capfd):
    with progress.activity("Training"):
        assert list(progress.track([7], "Reading", 1)) == [7]
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_runs_that_are_stopped_end_cleanly_and_the_next_carries_on(cell, capfd):
    (plugins := Home.at().plugins).mkdir(parents=True)
    (plugins / "stalling.py").write_text(STALLING)
    stalled = cell.with_name("stalled")
    for where, number in {"worker": signal.SIGINT, "driver": signal.SIGTERM}.items():
        (stall := cell.with_name(f"stall-{where}")).touch()
        with start("run", cell, "--until", where) as process:
            wait_until(stalled.exists, process)
            assert len(stop(process, number)) >= 2
        stall.unlink()
        stalled.unlink()
        # Not `open_instance`, which would itself end a dead run.
        with dg.DagsterInstance.from_config(str(Home.at().dagster)) as instance:
            assert all(run.is_finished for run in instance.get_runs())
    assert answer("run", cell, "--until", "ingest")["logs"] == {"new": 0, "cached": 3, "refused": 0}
    steps = [step.name for step in registered_graph().until("ingest")]
    begun = [line for line in lines_of(capfd.readouterr().err)[0] if not line.startswith(" ")]
    assert sorted(begun) == sorted(["profile", *steps])
    with open_instance(Home.at()) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True, False, False]


@pytest.mark.slow
def test_a_wait_names_who_holds_the_lock_and_can_be_stopped(cell):
    answer("init", cell)
    with Home.at().folder("cell").lock(), start("gc") as process:
        while "Waiting" not in (line := process.stderr.readline()):
            assert line
        assert "the profile cell" in line
        assert f"(process {os.getpid()} on " in line
        stop(process, signal.SIGTERM)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_an_answer_that_meets_a_full_disk_is_one_sentence(cell):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run([EXECUTABLE, "gc"], stdout=full, stderr=subprocess.PIPE, text=True)
    [sentence] = lines_of(done.stderr)[1]
    assert done.returncode == 1
    assert "standard output goes to is full" in sentence


@pytest.mark.slow
def test_a_disk_that_fills_at_any_step_is_named_and_the_release_is_the_same(cell):
    mount = [*OWN_MOUNTS, "mount", "-t", "tmpfs", "none", cell]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs permission to make a mount namespace")
    command = [*OWN_MOUNTS, sys.executable, "-m", "tests.jobs.filling", cell]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Exception" not in done.stderr
