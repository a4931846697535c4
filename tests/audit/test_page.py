import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from regrasp.audit.page import gather_facts, write_audit
from regrasp.registry.mirror import sync_mlflow
from regrasp.storage import record
from regrasp.storage.home import Home
from tests.audit.history import flip_byte
from tests.cell import run_name
from tests.shell import answer

pytestmark = pytest.mark.slow

GATES = [
    {"name": "beats the forest", "passed": True, "detail": "More failures caught."},
    {"name": "safety", "passed": None, "detail": "No scenario to run."},
]


def page_of(*options, status=0):
    facts = answer("audit", "cell/1", *options, status=status)
    return Path(facts["page"]).read_text(), facts


def test_the_page_needs_no_other_file_and_the_json_has_its_facts(trained, tmp_path):
    page, facts = page_of("--out", tmp_path)
    sections = {"lineage", "model", "data", "findings", "left-out", "approval", "evidence"}
    assert set(re.findall(r'<h2 id="(.+?)"', page)) == sections
    assert all(
        each.startswith(("#", "data:")) for each in re.findall(r'(?:href|src)="(.*?)"', page)
    )
    assert "What was checked is unaltered" in page
    assert "Nobody has approved" in page
    beside = json.loads(Path(facts.pop("json")).read_text())
    assert beside | {"page": facts["page"]} == facts
    assert len(beside["episodes"]) == beside["data"]["episodes"] == 13
    assert all(each["sha256"] in page for each in beside["episodes"])
    assert answer("trace", "--log", run_name(0))["exports"] == [facts["page"]]


def test_the_newest_gates_and_approval_come_from_the_record_and_stay_text(trained):
    home = Home.at()
    record.append(home, "gates", "cell/1", {"gates": [{"name": "outdated", "passed": False}]})
    record.append(home, "gates", "cell/1", {"gates": GATES})
    record.append(home, "approval", "cell/2", {"reason": "another model"})
    record.append(home, "approval", "cell/1", {"reason": "<b>fine</b>"}, by="safety-lead")
    sync_mlflow(home.folder("cell"))
    page, facts = page_of()
    assert facts["model_gates"] == GATES
    assert "not evaluated" in page
    assert "Approved by <b>safety-lead</b>" in page
    assert "&lt;b&gt;fine" in page
    assert "outdated" not in page


def test_the_page_of_an_altered_model_says_so_and_quotes_none_of_its_files(trained):
    flip_byte(next(trained.home.glob("mlflow/**/evaluation.json")))
    page, facts = page_of(status=1)
    assert "This model does not verify" in page
    assert (facts["card"], facts["evaluation"]) == (None, None)


def test_the_page_claims_only_the_raw_logs_that_were_read(trained, tmp_path):
    assert "So do 12 of the 13 raw recordings" in page_of()[0]
    moved = trained.cell.rename(tmp_path / "elsewhere")
    page, _ = page_of()
    assert "None of the 13 raw recordings was at hand" in page
    assert "Nothing has been altered" not in page
    assert str(trained.cell) not in page
    page, facts = page_of("--logs", moved, status=1)
    assert [problem["path"] for problem in facts["verification"]["problems"]] == [run_name(1)]


def test_the_page_lists_each_file_of_a_log_with_its_own_hash(trained):
    page, facts = page_of()
    [log] = [log for log in facts["raw_logs"] if log["log"] == run_name(0)]
    files = sorted(trained.cell.glob("run-000.*"))
    expected = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    assert {file["name"]: file["sha256"] for file in log["files"]} == expected
    assert len(expected) == 2
    assert all(sha256 in page for sha256 in expected.values())


def test_the_page_counts_the_episodes_that_were_scored_and_not_those_held_out(trained):
    facts = gather_facts(Home.at(), "cell/1", {})
    held_out = facts.data.splits[-1]["episodes"]
    scored = facts.evaluation.against_labels.model_copy(update={"episodes": held_out - 1})
    evaluation = facts.evaluation.model_copy(update={"against_labels": scored})
    page, _ = write_audit(Home.at(), replace(facts, evaluation=evaluation), None)
    assert f"scored on {held_out - 1} unseen episode" in page.read_text()
    assert "No label that can be trusted says whether the rest failed" in page.read_text()
