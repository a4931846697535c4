import json
import re
from pathlib import Path

import pytest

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
    assert "Nothing has been altered" in page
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
