"""What regrasp writes into a folder of logs is no log."""

import shutil
from pathlib import Path

import pytest

import regrasp
from regrasp.ingest.reader import files_below
from regrasp.models.export import PACKAGE
from regrasp_runtime import runtime
from regrasp_runtime.graphs import STEP_GRAPH
from tests.cell import run_name, write_cell
from tests.privacy.test_files import write_video
from tests.shell import answer
from tests.shell import regrasp as command

pytestmark = pytest.mark.slow

RUNS = [run_name(index) for index in range(2)]


def inspected(folder):
    reply = answer("inspect", folder)
    assert reply["refused"] == []
    return [log["name"] for log in reply["logs"]], {
        (each["name"], each["kind"]) for each in reply["own_output"]
    }


def test_nothing_that_a_command_wrote_among_the_logs_is_read(tmp_path, monkeypatch):
    logs = write_cell(tmp_path / "cell", 2)
    monkeypatch.setenv("REGRASP_HOME", str(logs / "home"))
    monkeypatch.setenv("REGRASP_LAKE", str(logs / "store"))
    before = files_below(logs)
    answer("run", logs, "--until", "release")
    for layout in ("parquet", "lerobot"):
        answer("dataset", "export", "cell@1", logs / "out" / layout, "--format", layout)
    assert files_below(logs) == before, "so no sensor fires for them"
    answer("review", "push", "cell", "--csv", logs / "sheet.csv")
    assert inspected(logs) == (
        RUNS,
        {
            *(("home", "a home"), ("store/cell/lake", "a lake"), ("sheet.csv", "a review sheet")),
            *(("out/parquet", "an export"), ("out/lerobot", "an export")),
        },
    )
    assert "out/lerobot (an export)" in " ".join(command("inspect", logs).text.split())
    again = answer("run", logs, "--until", "release")
    assert (again["release"], again["refused"]) == ("cell@1", [])
    assert "out/lerobot (an export)" in " ".join(again["warnings"])
    assert len(regrasp.find_logs(logs / "out/lerobot")) == len(RUNS)


def test_masked_copy_joins_no_log_but_a_file_that_replaced_it_does(tmp_path):
    logs = write_cell(tmp_path / "cell", 2)
    video = write_video(logs / "run-000.mp4", "libx264")
    copy = logs / "run-000_masked.mp4"
    answer("redact", video, copy)
    for path in (logs, logs / RUNS[0]):
        assert regrasp.find_logs(path)[0].files == (logs / RUNS[0], video)
    assert inspected(logs) == (RUNS, {(".", "masked copies")})
    shutil.copy(video, copy)
    assert copy in regrasp.find_logs(logs)[0].files


def test_exported_model_is_counted_and_a_log_beside_it_is_read(tmp_path):
    robot = write_cell(tmp_path / "cell/robot", 1)
    shutil.copytree(Path(runtime.__file__).parent, robot / PACKAGE)
    for name in (runtime.SETTINGS_FILE, STEP_GRAPH):
        (robot / name).touch()
    assert inspected(robot.parent) == (["robot/run-000.csv"], {("robot", "an exported model")})


def test_sheet_is_known_after_a_spreadsheet_saved_it_and_others_folders_are_read(tmp_path):
    logs = write_cell(tmp_path / "cell", 2)
    sheet = '"log";"start_s";"end_s";"kind";"value"\r\nrun-000.csv;;;reviewer;?\r\n'
    (logs / "to do.csv").write_text(sheet, "utf-16")
    write_cell(logs / "profiles", 1)
    (logs / "profiles/croissant.json").write_text('{"description": "By another tool"}')
    assert inspected(logs) == (["profiles/run-000.csv", *RUNS], {("to do.csv", "a review sheet")})


def test_a_search_opens_each_table_once(tmp_path, monkeypatch):
    cell, opened, open_file = write_cell(tmp_path, 3), [], Path.open

    def noting(path, *mode, **options):
        opened.append(path.name)
        return open_file(path, *mode, **options)

    monkeypatch.setattr(Path, "open", noting)
    assert len(regrasp.find_logs(cell)) == 3
    assert [opened.count(run_name(index)) for index in range(3)] == [1, 1, 1]
