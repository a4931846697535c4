"""Run the flow on a disk that is full before each step, and that grows until the step fits.

It mounts that disk beside the logs, so it needs a mount namespace of its own.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from regrasp.engine import compute
from regrasp.engine.run import Run
from regrasp.flow.profiles import folder_for, set_up_profile
from regrasp.releases.step import RELEASE
from regrasp.storage.home import Home
from regrasp_jobs.cli.full_disk import full_disk_behind
from regrasp_jobs.instance import open_instance
from tests.engine.driving import released, work_in_this_process
from tests.shell import answer

FREE_KIB = (0, 16, 64, 256, 100_000)


def leave_free(disk, kib):
    size = max(4096, shutil.disk_usage(disk).used + kib * 1024)
    subprocess.run(["mount", "-o", f"remount,size={size}", "none", disk], check=True)


def step(folder, name):
    Run(folder).step(name)


def failures_until_it_fits(disk, work):
    for failures, kib in enumerate(FREE_KIB):
        leave_free(disk, kib)
        try:
            work()
        except Exception as error:
            if f"holds {disk}" not in (full_disk_behind(error, sys.stdout) or ""):
                raise
        else:
            return failures
    raise AssertionError("It never fits.")


def fill_during_a_run(disk, logs, patch):
    """Dagster then cannot store that the run has failed."""
    with patch.context() as filling:
        filling.setattr(Run, "data_version", lambda *_: leave_free(disk, 0) or "version")
        assert f"holds {disk}" in answer("check", logs, status=1)["error"]
    leave_free(disk, FREE_KIB[-1])
    answer("run", logs, "--until", "ingest")
    with open_instance(Home.at()) as instance:
        assert [run.is_finished for run in instance.get_runs()] == [True, True]


def main(logs):
    work_in_this_process(patch := pytest.MonkeyPatch())
    patch.setattr(compute, "call_with", lambda _, work, item: work(item))
    (disk := logs.with_name("disk")).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", disk], check=True)
    os.environ["REGRASP_HOME"] = str(disk / "home")
    folder, _ = set_up_profile(folder_for(Home.at(), logs, None), logs, None)
    steps = [partial(step, folder, due.name) for due in Run(folder).graph.until("release")]
    assert sum(failures_until_it_fits(disk, work) for work in steps) > len(steps)
    leave_free(disk, FREE_KIB[-1])
    results, clean = Run(folder).results, logs.with_name("clean")
    assert not results.ledger.failures()
    assert answer("verify", results.summary(RELEASE).pin)["ok"]
    expected = answer("dataset", "show", released(logs, clean), "--home", clean)
    assert results.summary(RELEASE).digest == expected["digest"]
    fill_during_a_run(disk, logs, patch)
    leave_free(disk, 0)
    assert f"holds {disk}" in answer("dataset", "create", "again", "cell@1", status=1)["error"]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
