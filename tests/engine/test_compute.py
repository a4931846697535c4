import os
import subprocess
import sys
import time

import psutil
import pytest

from regrasp.core.errors import RegraspError
from regrasp.core.watchdog import as_progress
from regrasp.engine import compute, pool, ray_cluster
from regrasp.engine.worker import Worker, WorkerDiedError


@pytest.fixture(params=["", pytest.param("local", marks=pytest.mark.slow)], ids=["pool", "ray"])
def anywhere(request, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", request.param)
    monkeypatch.setattr(pool, "cores", lambda: 2)


def test_results_keep_their_order_and_come_from_other_processes(anywhere):
    results = list(compute.spread(lambda number: (number**2, os.getpid()), range(40)))
    assert [square for square, _ in results] == [number**2 for number in range(40)]
    assert os.getpid() not in {process for _, process in results}


def test_an_item_that_kills_its_worker_or_hangs_costs_only_itself(anywhere):
    def work(number):
        if number == 1:
            os._exit(1)
        time.sleep(60 * (number == 2))
        return number

    results = dict(compute.as_completed(work, range(4), timeout_s=0.5))
    assert (results[0], results[3]) == (0, 3)
    assert {type(results[1]), type(results[2])} == {WorkerDiedError}


def test_work_that_shows_progress_may_take_longer_than_the_timeout():
    def work(frames):
        for _ in as_progress(range(frames)):
            time.sleep(0.05)
        return frames

    assert dict(compute.as_completed(work, [80], timeout_s=3)) == {0: 80}


def test_a_slow_item_holds_up_no_other(anywhere, tmp_path):
    def work(number):
        while number == 0 and not (tmp_path / "go").exists():
            time.sleep(0.01)

    results = compute.as_completed(work, range(30), timeout_s=30)
    assert {next(results)[0] for _ in range(29)} == set(range(1, 30))
    (tmp_path / "go").touch()
    assert list(results) == [(0, None)]


def test_what_the_work_raises_is_raised_and_the_pool_serves_on():
    with pytest.raises(ZeroDivisionError):
        list(compute.spread(lambda number: 1 / number, range(3)))
    assert list(compute.spread(abs, [-1, -2])) == [1, 2]


def test_an_error_that_cannot_be_unpickled_arrives_as_its_traceback():
    class PickyError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    def work(number):
        raise PickyError("this", "that")

    with pytest.raises(RuntimeError, match="PickyError: this and that"):
        list(compute.spread(work, [1]))


def test_a_program_that_the_work_started_does_not_keep_its_dead_worker_waiting(tmp_path):
    def work(flag):
        os.system(f"(while [ ! -e {flag} ]; do sleep 0.05; done) &")
        os._exit(1)

    [(_, result)] = compute.as_completed(work, [tmp_path / "done"])
    (tmp_path / "done").touch()
    assert isinstance(result, WorkerDiedError)


def test_idle_workers_that_were_killed_are_no_failed_starts(monkeypatch):
    monkeypatch.setattr(pool, "_idle", [Worker() for _ in range(4)])
    for worker in pool._idle:
        worker.stop()
    assert list(compute.spread(abs, [-1])) == [1]


def test_workers_that_cannot_start_blame_no_item(monkeypatch):
    monkeypatch.setattr(pool, "_idle", [])
    monkeypatch.setenv("PYTHONHOME", "/nowhere")
    with pytest.raises(RegraspError, match="No worker process starts, and no log is at fault"):
        list(compute.as_completed(abs, [1]))


def test_a_worker_imports_nothing_from_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "cloudpickle.py").write_text("raise SystemExit")
    monkeypatch.setattr(pool, "_idle", [])
    monkeypatch.chdir(tmp_path)
    assert list(compute.spread(abs, [-1])) == [1]


def test_a_busy_worker_ends_when_its_driver_is_killed(tmp_path):
    program = f"""
import os, pathlib, time
from regrasp.engine import compute
def work(path):
    pathlib.Path(path).write_text(str(os.getpid()))
    time.sleep(600)
list(compute.spread(work, [{str(note := tmp_path / "worker")!r}]))
"""
    with subprocess.Popen([sys.executable, "-c", program]) as driver:
        while driver.poll() is None and not (note.exists() and note.read_text()):
            time.sleep(0.05)
        worker = psutil.Process(int(note.read_text()))
        driver.kill()
    deadline = time.monotonic() + 60
    with pytest.raises((psutil.NoSuchProcess, ProcessLookupError)):  # noqa: PT012
        while time.monotonic() < deadline:
            if worker.status() == psutil.STATUS_ZOMBIE:
                raise ProcessLookupError
            time.sleep(0.05)


class SlowToStart:
    """Ray's start cannot be made to time out on demand."""

    def __init__(self, failures):
        self.failures, self.is_up = failures, False

    def init(self, **_):
        self.failures -= 1
        if self.failures >= 0:
            raise Exception("The current node timed out during startup.")
        self.is_up = True

    def shutdown(self):
        self.is_up = False


def test_a_start_of_ray_that_times_out_is_tried_again_and_then_is_one_sentence():
    ray_cluster._init(ray := SlowToStart(failures=2), "Ray does not start.")
    assert ray.is_up
    with pytest.raises(RegraspError, match=r"^Ray does not start\. The current node timed out"):
        ray_cluster._init(SlowToStart(failures=3), "Ray does not start.")
