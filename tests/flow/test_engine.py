"""What is redone after a change, and what a step is kept from doing."""

import os
import sqlite3
from contextlib import closing

import pytest

import regrasp
from regrasp.core.errors import UsageError
from regrasp.engine.graph import registered_graph
from regrasp.engine.run import Run
from regrasp.engine.step import Step
from regrasp.profile.load import set_key
from regrasp.storage.home import Home
from tests.cell import add_labels, run_name, write_cell, write_run
from tests.engine.driving import run_steps
from tests.shell import answer

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(cell):
    """With its profile at this copy of the logs."""
    folder = Home.at().folder("cell")
    edit(folder, "logs", "source", str(cell))
    return folder


def edit(folder, section, key, value):
    folder.profile_file.write_text(set_key(folder.profile_file.read_text(), section, key, value))


def logs_worked_on(folder):
    run, steps = Run(folder), registered_graph().until("check.logs")
    done = {step.name: run.step(step.name).done for step in steps}
    return {
        step.name: done[step.name] for step in steps if isinstance(step, Step) and done[step.name]
    }


def test_only_the_steps_that_read_a_change_are_redone_and_only_for_its_logs(cell, folder):
    assert logs_worked_on(folder) == {}
    edit(folder, "model", "seed", 7)
    assert logs_worked_on(folder) == {}
    edit(folder, "safety", "max_force_n", 1e6)
    assert logs_worked_on(folder) == {"label.rules": 12}
    add_labels(cell, f"{run_name(3)},,,phase,grasp")
    assert logs_worked_on(folder) == {"align.cut": 1, "check.logs": 1}
    add_labels(cell, *write_run(cell, 12))
    assert set(logs_worked_on(folder).values()) == {1}


def test_a_release_is_not_made_from_a_verdict_on_other_logs(cell, folder):
    write_run(cell, 12)
    logs_worked_on(folder)
    with pytest.raises(UsageError, match="the asset quality is missing or out of date"):
        run_steps(folder, "release")
    run_steps(folder, "check.suites", "check.report")
    run_steps(folder, "release")
    assert len(regrasp.dataset("cell").episodes) == 13


def test_nothing_is_judged_while_a_step_on_single_logs_is_out_of_date(folder):
    edit(folder, "safety", "max_force_n", 1)
    run_steps(folder, "ingest.scan", "ingest.labels", "ingest.fit", "align.split", "review")
    with pytest.raises(UsageError, match="the asset rule_labels is missing or out of date"):
        run_steps(folder, "label.precedence", "check.suites")


def test_the_release_alone_can_be_materialised_again_after_a_run(cell, folder):
    add_labels(cell, *write_run(cell, 12))
    pin = answer("run", cell, "--until", "release")["release"]
    run_steps(folder, "release")
    assert regrasp.dataset("cell").digest == regrasp.dataset(pin).digest


CURVES = """
import numpy as np, pyarrow as pa, pydantic, regrasp

CURVES = regrasp.Table("curves", [("values", pa.list_(pa.float64()))])

class Settings(pydantic.BaseModel):
    gain: float = 1

def work(task):
    values = np.r_[np.zeros(999), task.settings.gain, np.zeros(999)]
    task.write(CURVES, {task.log_ids[0]: [{"values": values}]})

STEP = regrasp.DatasetStep(
    "curves", version=1, reads=(regrasp.EPISODES,), writes=(CURVES,), settings=Settings, work=work
)
"""


def test_a_change_in_the_midst_of_a_long_array_is_stored(folder):
    folder.home.plugins.mkdir()
    (folder.home.plugins / "curves.py").write_text(CURVES)
    assert run_steps(folder, "curves").done == 1
    edit(folder, "steps", "curves", {"gain": 7})
    assert run_steps(folder, "curves").done == 1


def test_odd_paths_are_read_and_what_is_left_out_is_listed_without_names(tmp_path):
    logs, home = write_cell(tmp_path / "cell", 3), tmp_path / "cell%20two [b]?"
    (logs / run_name(2)).rename(logs / os.fsdecode(b"caf\xe9.csv"))
    (logs / "labels.csv").unlink()
    (logs / "jane_doe.xyz").write_bytes(b"\x07\x00\x01")
    done = answer("run", logs, "--home", home, "--until", "release")
    assert (done["episodes"], done["refused"]) == (3, [])
    counted = answer("query", "SELECT count(*) n FROM episodes", "--in", "cell@1", "--home", home)
    assert counted["rows"] == [{"n": 3}]
    folder = Home.at(home).folder("cell")
    assert "jane_doe.xyz is in no known format" in folder.profile_file.read_text()
    report = (folder.reports / "run.html").read_text()
    assert "It is in no known format" in report
    assert "jane" not in report + (folder.releases / "1.json").read_text()


def test_a_chosen_rate_is_in_the_release_stays_and_leaves_the_profile_alone(tmp_path):
    logs, home = write_cell(tmp_path / "cell", 3), tmp_path / "home"
    (logs / "regrasp.toml").write_text("[split]\nvalidation = 0\n")
    answer("run", logs, "--home", home, "--until", "ingest")
    profile = Home.at(home).folder("cell").profile_file
    before = profile.read_text()
    header, *rows = (logs / run_name(2)).read_text().splitlines()
    for number in range(5):
        (logs / f"a-slow-{number}.csv").write_text("\n".join([header, *rows[number::5], ""]))
    answer("run", logs, "--home", home, "--until", "release")
    assert profile.read_text() == before
    assert "rate_hz" not in before
    manifest = (home / "profiles/cell/releases/1.json").read_text()
    assert "rate_hz = 20" in manifest


def test_a_deleted_report_is_written_again(cell, folder):
    report = folder.reports / "run.html"
    answer("check", cell)
    report.unlink()
    answer("check", cell)
    assert report.exists()


def test_receipts_that_are_damaged_or_newer_are_refused_in_a_sentence(folder):
    path = folder.state / "receipts.sqlite"
    with closing(sqlite3.connect(path)) as receipts:
        receipts.execute("PRAGMA user_version = 99")
    assert "newer regrasp" in answer("status", status=2)["error"]
    path.write_bytes(b"damaged" * 1000)
    assert "Restore it from a backup" in answer("gc", status=1)["error"]
    assert len(regrasp.dataset("cell@1").signals())
