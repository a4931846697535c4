"""One run of logs that have names, a telephone number and a place at every door."""

import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import regrasp
from tests.cell import add_labels, run_name, write_cell
from tests.shell import answer

pytestmark = pytest.mark.slow

RUNS = 10
STOP = "Protective stop: joint 3 deviates from path"
OPERATORS_LOG, WORKERS_LOG = f"jane_doe/{run_name(6)}", f"maple/{run_name(7)}"
PERSONAL = ("jane", "doe_", "maple", "priya", "555-123", "elm street", "691650", "5334754")


def write_logs(cell):
    write_cell(cell, RUNS)
    for index in range(RUNS):
        rows = pd.read_csv(cell / run_name(index))
        rows["utm_x"], rows["utm_y"] = 691_650.37 + rows.index / 4, 5_334_754.21 + rows.index / 8
        rows["worker"] = "Maple"
        rows["error"] = np.where((rows.index > 100) & (index in (0, 1)), STOP, "")
        rows.to_csv(cell / run_name(index), index=False)
    for name in (OPERATORS_LOG, WORKERS_LOG):
        (cell / name).parent.mkdir()
        (cell / name.partition("/")[2]).rename(cell / name)
    shutil.copy(cell / run_name(2), cell / "z_priya.csv")
    (cell / "priya.csv").write_text("time,force_z\n1,2\nPriya,3\n2,4\n")
    add_labels(
        cell,
        f"{OPERATORS_LOG},,,operator,Jane Doe",
        f"{run_name(3)},,,operator,none",
        f"{run_name(3)},,,failure,none",
        f"{run_name(4)},,,note,ask Jane Doe",
        f'{run_name(5)},,,note,"555-123-4567, 12 Elm Street"',
    )
    labels = (cell / "labels.csv").read_text().replace("day-2", "jane_doe_2")
    (cell / "labels.csv").write_text(labels)
    (cell / "regrasp.toml").write_text('[labels]\ncolumns = { failure = "error" }\n')
    return cell


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    root = tmp_path_factory.mktemp("doors")
    answer("run", write_logs(root / "cell"), "--home", root / "home", "--until", "release")
    return root


@pytest.fixture
def root(released, tmp_path, monkeypatch):
    shutil.copytree(released, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    return tmp_path


def text_of(path):
    if path.suffix == ".parquet":
        return repr(pq.ParquetFile(path).read().to_pylist()).casefold()
    return path.read_bytes().decode(errors="replace").casefold()


def test_nothing_personal_is_in_the_lake_the_reports_or_an_export(root):
    for layout in ("parquet", "lerobot"):
        answer("dataset", "export", "cell@1", root / "out" / layout, "--format", layout)
    profile = root / "home/profiles/cell"
    folders = (profile / "lake", profile / "reports", root / "out")
    texts = {x: text_of(x) for folder in folders for x in folder.rglob("*") if x.is_file()}
    data = regrasp.dataset("cell@1")
    texts["findings"] = repr(data.findings.to_pylist()).casefold()
    assert [(path, x) for path, text in texts.items() for x in PERSONAL if x in text] == []
    assert f"/{run_name(6)}" in texts[profile / "reports/run.html"]
    east_m = pq.read_table(next(root.glob("out/parquet/signals/train*")))["table:from_start.utm_x"]
    assert east_m[:3].to_pylist() == [0, 0.25, 0.5]


def test_privacy_spoils_no_label(root):
    labels = regrasp.dataset("cell@1").labels.to_pandas().query("source == 'import'")
    failures = labels.query("kind == 'failure'").groupby("log")["value"].agg(set)
    assert [failures[run_name(index)] for index in (0, 1, 3)] == [{STOP}, {STOP}, {"none"}]
    [operator] = set(labels.query("kind == 'operator'")["value"]) - {"none"}
    assert f"ask {operator}" in set(labels["value"])


def test_a_pattern_fits_a_logs_real_name_and_the_new_release_does_not_keep_it(root):
    made = answer("dataset", "create", "hers", "cell@1", "--where", "log=jane*")
    assert made["episodes"] == 1
    assert "jane" not in str([made["recipe"], made["excluded"]])


def test_a_pattern_that_cannot_see_through_a_stand_in_is_refused(root):
    create = "dataset", "create", "others", "cell@1", "--exclude", "operator=j*"
    assert "may or may not fit" in answer(*create, status=2)["error"]


def test_the_owner_traces_and_erases_a_log_by_its_real_name_though_it_is_gone(root):
    shutil.rmtree(root / "cell/jane_doe")
    answer("run", root / "cell", "--until", "release")
    assert answer("trace", "--log", OPERATORS_LOG)["releases"] == ["cell@1"]
    assert answer("erase", OPERATORS_LOG, "--reason", "asked")["releases"] == ["cell@1"]


def test_a_model_scores_a_raw_log_as_it_does_the_stored_one(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    cell = write_cell(tmp_path / "cell", 24)
    for path in cell.glob("run-*.csv"):
        rows = pd.read_csv(path)
        rows["utm_x"], rows["utm_y"] = 691_650.37 + rows["force_z"], 5_334_754.21 + rows.index / 8
        rows.to_csv(path, index=False)
    answer("run", cell)
    model, data = regrasp.model("cell/1"), regrasp.dataset("cell@1")
    assert "table:from_start.utm_x" in data.channels
    assert not [channel for channel in model.channels if "utm" in channel]
    episode = data.episodes.to_pylist()[0]
    of_raw = model.predict(regrasp.read(cell / episode["log"]))
    assert of_raw.score == pytest.approx(model.predict(data.log(episode["episode_id"])).score)
