import subprocess
import sys

import pytest

from tests.cell import run_name, start_s, write_cell
from tests.shell import EXECUTABLE, answer, regrasp


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    return write_cell(tmp_path / "cell", 2)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", EXECUTABLE, "--help"]
    helped = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in helped.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"dagster", "numpy", "pyarrow", "pydantic", "ray", "torch"}


def test_inspect_lists_streams_and_refusals_and_stores_nothing(cell):
    (cell / "empty.mcap").touch()
    found = answer("inspect", cell)
    [stream] = found["logs"][1]["streams"]
    assert [log["name"] for log in found["logs"]] == [run_name(0), run_name(1)]
    assert (stream["count"], stream["start_ns"]) == (160, start_s(1) * 10**9)
    assert [each["name"] for each in found["refused"]] == ["empty.mcap"]
    assert not (cell.parent / "home").exists()


def test_nothing_readable_exits_with_1(cell, tmp_path):
    (tmp_path / "junk.mcap").write_text("not a log")
    assert answer("inspect", tmp_path / "junk.mcap", status=1)["logs"] == []
    assert "junk.mcap" in answer("run", tmp_path / "junk.mcap", status=1)["error"]


def test_a_name_that_looks_like_markup_is_printed_as_it_is(cell):
    (cell / run_name(0)).rename(cell / "[bold]\x1b[2J.csv")
    shown = regrasp("inspect", cell).text
    assert "[bold] [2J.csv" in shown
    assert "\x1b[2J" not in shown


def test_init_never_replaces_an_edited_profile_unasked(cell):
    drafted = answer("init", cell)
    assert "# " in drafted["text"]
    assert "--force" in answer("init", cell, status=2)["error"]
    assert answer("init", cell, "--force") == drafted


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "nowhere"], "nowhere"),
        (["run", ".", "--until", "relase"], "release"),
        (["run", ".", "--name", "../up"], "cannot name a profile"),
        (["simulate", "juggle", "out"], "pick"),
        (["trace"], "--log"),
        (["trace", "cell@champion"], "cell/champion"),
        (["predict", "absent/1", "."], "absent"),
        (["dataset", "show", "a@b"], "name@N"),
    ],
)
def test_wrong_usage_gets_a_sentence_and_exits_with_2(cell, arguments, named):
    wrong = subprocess.run([EXECUTABLE, *arguments], cwd=cell, capture_output=True, text=True)
    assert (wrong.returncode, wrong.stdout) == (2, "")
    assert named in wrong.stderr
    assert "Traceback" not in wrong.stderr
