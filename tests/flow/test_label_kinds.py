"""Phases from a column say nothing of failures, in a whole run."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import regrasp
from tests.shell import answer

pytestmark = pytest.mark.slow

RUNS, STOPPED = 8, {1, 4}
LEVEL = 5_334_754


def write_run(folder, index):
    noise, start_s = np.random.default_rng(index).normal(size=(2, 200)), 1.7e9 + index * 86_400
    rows = [
        f"{start_s + step / 20:.2f},{5 + noise[0, step]:.4f},{LEVEL + noise[1, step] / 10:.6f},"
        f"{'reach' if step < 100 else 'lift'},{int(index in STOPPED and step > 150)}"
        for step in range(200)
    ]
    header = "time,force_z,strain,task,protective_stop"
    (folder / f"run-{index}.csv").write_text("\n".join([header, *rows, ""]))


def test_stops_outlive_phases_unjudged_runs_are_not_clean_and_readings_are_kept(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    (logs := tmp_path / "cell").mkdir()
    for index in range(RUNS):
        write_run(logs, index)
    (logs / "regrasp.toml").write_text('labels.columns = { phase = "task" }\n')
    (logs / "labels.txt").write_text("log,kind,value\nrun-0,failure,none\nrun-2,failure,n/a\n")
    [warning] = answer("run", logs, "--until", "release")["warnings"]
    assert 'failure "n/a" (1)' in warning

    data = regrasp.dataset("cell@1")
    failures = {(x["log"], x["value"]) for x in data.labels.to_pylist() if x["kind"] == "failure"}
    assert failures == {
        ("run-0.csv", "none"),
        *((f"run-{n}.csv", "protective_stop") for n in STOPPED),
    }
    answer("dataset", "create", "clean", "cell@1", "--where", "cause=none")
    clean = regrasp.dataset("clean@1")
    assert clean.episodes["log"].to_pylist() == ["run-0.csv"]
    typed = np.loadtxt(logs / "run-0.csv", delimiter=",", skiprows=1, usecols=2)
    assert clean.signals()["table:strain"].to_pylist() == typed.tolist()

    for layout in ("parquet", "lerobot"):
        answer("dataset", "export", "clean@1", tmp_path / layout, "--format", layout)
    [signals] = (tmp_path / "parquet/signals").iterdir()
    assert pq.read_table(signals)["table:strain"].to_pylist() == typed.tolist()
    [rows] = (tmp_path / "lerobot/data").rglob("*.parquet")
    states = pq.read_table(rows)["observation.state"].to_pylist()
    assert [max(state) for state in states] == typed.tolist()
