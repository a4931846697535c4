"""A team's own steps, with the mistakes that their authors make."""

import pytest

import regrasp
from tests.plugins.press import BLOCKS, copy_plugins, delta_rows, write_stroke
from tests.shell import answer

pytestmark = pytest.mark.slow

HEAD = """\
import os
import pyarrow as pa
from pydantic import BaseModel
from regrasp import *

class Limits(BaseModel):
    limit_kn: float = 1

def table(name):
    return Table(name, [("count", pa.int64())])

COUNTS = table("counts")

def step(name, work=lambda task: None, kind=Step, **declared):
    declared = {"reads": (EPISODES,), "writes": (COUNTS, LABELS)} | declared
    return kind(name, version=1, work=work, **declared)

"""
FIRST_LINE = HEAD.count("\n") + 1
MISTAKES = {
    "raises": (
        "task.write(COUNTS, [{'count': 1}]) or 1 / 0",
        f"The step raises failed in line {FIRST_LINE} with ZeroDivisionError",
    ),
    "reads_log": ("task.log()", "uses regrasp.LOG. Add it to its `reads`"),
    "reads_labels": ("task.labels()", 'uses "labels". Add it to its `reads`'),
    "writes_other": ("task.write(FINDINGS, [])", 'uses "findings". Add it to its `writes`'),
    "column": ("task.write(COUNTS, [{'cuont': 1}])", 'no column "cuont". It has: log_id, count'),
    "text": ("task.write(COUNTS, [{'count': 'many'}])", '"count" of the table counts holds int64'),
    "fraction": ("task.write(COUNTS, [{'count': 1.5}])", '"count" of the table counts holds int64'),
    "arrow": ("task.write(COUNTS, pa.table({'count': [[1]]}))", '"count" of the table counts'),
    "one_row": ("task.write(COUNTS, {'count': 1})", "A str is no row"),
    "returns": ("[{'count': 1}]", "Pass them to `task.write`"),
    "yields": ("(yield {'count': 1})", "Pass them to `task.write`"),
}


@pytest.fixture
def home(tmp_path):
    (logs := tmp_path / "press").mkdir()
    for number, kind in enumerate(("good", "tilted", "interrupted")):
        write_stroke(logs / f"{kind}.jsonl", kind, number)
    return copy_plugins(tmp_path / "home", "log_format.py")


def run(home, code, until, profile="", status=0):
    (home / "plugins/mine.py").write_text(HEAD + code)
    (home.with_name("press") / "regrasp.toml").write_text(profile)
    return answer("run", home.with_name("press"), "--home", home, "--until", until, status=status)


def test_the_manuals_steps_run_and_until_stops_after_them(home):
    (home / "plugins/pauses.py").write_text(BLOCKS["# .regrasp/plugins/pauses.py"])
    (home / "plugins/pace.py").write_text(BLOCKS["# .regrasp/plugins/pace.py"])
    assert run(home, "", "pauses", BLOCKS["# regrasp.toml"])["release"] is None
    assert sorted(row["count"] for row in delta_rows(home, "pauses")) == [0, 199, 199, 449]
    assert not (home / "profiles/press/lake/episodes").exists()

    data = regrasp.dataset(run(home, "", "release")["release"], home)
    [slow] = [label for label in data.labels.to_pylist() if label["kind"] == "pace"]
    assert (slow["log"], slow["source"], slow["version"]) == ("interrupted.jsonl", "rule", "pace 1")
    assert set(data.table("pauses")["count"].to_pylist()) == {0}


def test_a_mistake_in_the_work_is_named_and_costs_only_that_steps_rows(home):
    code = "".join(
        f"{name} = step('{name}', lambda task: {work})\n" for name, (work, _) in MISTAKES.items()
    )
    code += "sound = step('sound', lambda task: task.write(COUNTS, [{'count': 7, 'log_id': ''}]))"
    reply = run(home, code, "release")
    for name, (_, message) in MISTAKES.items():
        [warning] = [
            text for text in reply["warnings"] if f"good.jsonl lacks the step {name}." in text
        ]
        assert message in warning
    data = regrasp.dataset(reply["release"], home)
    assert data.table("counts")["count"].to_pylist() == [7, 7, 7]
    assert set(data.table("counts")["log_id"]) == set(data.episodes["log_id"])
    assert data.findings["kind"].to_pylist().count("step_failed") == 3 * len(MISTAKES)


def test_a_blocking_step_refuses_the_log_that_crashes_its_worker(home):
    work = "lambda task: os._exit(1) if 'alarms' in task.log().streams else None"
    reply = run(home, f"crash = step('crash', {work}, reads=(LOG,), blocking=True)", "episodes")
    [refused] = reply["refused"]
    assert (refused["name"], reply["episodes"]) == ("tilted.jsonl", 2)
    assert "Its worker died or hung 3 times" in refused["reason"]


def test_a_step_reads_another_steps_table_and_its_error_quarantines(home):
    code = """
def judge(task):
    if task.rows(COUNTS)["count"][0].as_py() > 1:
        task.write(FINDINGS, [Finding("alarmed", "error", "The press raised an alarm.")])

def count(task):
    for log_id in task.log_ids:
        task.write(COUNTS, {log_id: pa.table({"count": [len(task.log(log_id).streams)]})})

second = step("judge", judge, reads=(COUNTS,), writes=(FINDINGS,))
first = step("count", count, DatasetStep, reads=(LOG,))
"""
    data = regrasp.dataset(run(home, code, "release")["release"], home)
    assert sorted(data.episodes["log"].to_pylist()) == ["good.jsonl", "interrupted.jsonl"]


def test_a_step_across_logs_that_fails_stops_the_run_with_the_cause(home):
    for work, status, message in (
        ("1 / 0", 1, f"plugins/mine.py, line {FIRST_LINE}: the step whole failed. ZeroDivision"),
        ("task.write(COUNTS, {'good.jsonl': [{'count': 1}]})", 2, "which is the id of no log"),
        ("task.write(COUNTS, {task.log_ids[0]: [{'count': 'a'}]})", 1, "counts holds int64"),
    ):
        code = f"whole = step('whole', lambda task: {work}, DatasetStep, reads=(LOG,))"
        assert message in run(home, code, "whole", status=status)["error"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "a = step('a', reads=(table('of_b'),), writes=(table('of_a'),))\n"
            "b = step('b', reads=(table('of_a'),), writes=(table('of_b'),))\n"
            "c = step('c', reads=(table('of_a'),))",
            "One of the steps a, b reads what is made from its own output",
        ),
        ("a = step('a', reads=(LABELS,))", "with `.of(...)`"),
        ("a = step('a', reads=(table('absent'),))", 'reads "absent", which no step writes'),
        ("a = step('a', reads=())", "reads nothing"),
        ("a = step('a', reads=('episodes',))", "which is no table"),
        ("a = step('a', writes=(COUNTS))", "as in `writes=(TABLE,)`"),
        ("a = step('a', writes=(table('signals'),))", 'different things called "signals"'),
        ("a = step('a', settings=Limits())", "a pydantic model's class"),
        ("a = step('a', settings=dict)", "a pydantic model's class"),
        ("a = step('release')", 'Two steps are called "release"'),
        ("a = step('model')", 'both the asset "model"'),
        ("Table('times', [('at', pa.timestamp('ns'))])", "Times are int64"),
        ("import absent", f"plugins/mine.py, line {FIRST_LINE}: loading it failed"),
    ],
)
def test_a_wrong_declaration_stops_the_run_before_any_work(home, code, message):
    assert message in run(home, code, "release", status=2)["error"]
    assert not (home / "profiles").exists()


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ("[steps.press.waer]", "remove the section, or choose from: press.wear."),
        ("[steps.press.wear]\nlimit = 2", 'has no key "limit". It has: limit_kn'),
        ("[steps.press.wear]\nlimit_kn = 'high'", "[steps.press.wear] limit_kn: Input should be"),
        ("[steps.press.wear]\n[steps.'Press.Wear']", "twice"),
    ],
)
def test_a_mistake_in_the_steps_section_stops_the_run_before_any_work(home, profile, message):
    reply = run(home, "a = step('press.wear', settings=Limits)", "release", profile, status=2)
    assert message in reply["error"]
    assert not (home / "profiles/press/lake").exists()


@pytest.mark.parametrize("folder", ["plugins", "rules", "models"])
def test_code_in_a_default_home_among_the_logs_is_refused(home, monkeypatch, folder):
    monkeypatch.chdir(logs := home.with_name("press"))
    monkeypatch.delenv("REGRASP_HOME", raising=False)
    (logs / ".regrasp" / folder).mkdir(parents=True)
    (logs / ".regrasp" / folder / "mine.py").write_text("open('ran', 'w').close()")
    assert "may have come with them" in answer("run", ".", status=2)["error"]
    assert not (logs / "ran").exists()


def test_code_that_came_with_the_logs_is_not_run_from_another_home(home, monkeypatch):
    monkeypatch.chdir(logs := home.with_name("press"))
    for folder in (logs / "plugins", logs / ".regrasp/plugins"):
        folder.mkdir(parents=True)
        (folder / "theirs.py").write_text(f"open({str(logs / 'ran')!r}, 'w').close()")
    assert run(home, "", "labels")["episodes"] == 3
    assert not (logs / "ran").exists()
