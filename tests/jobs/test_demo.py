import html
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.shell import answer, regrasp

pytestmark = pytest.mark.slow

SMALL = ("--episodes", 1, "--attempts", 4)


def test_the_demo_tells_on_one_screen_and_one_page_what_evaluate_finds(lab, monkeypatch):
    logs, run = lab
    monkeypatch.chdir(logs.parent)
    shown = regrasp("demo", ".", *SMALL)
    found = answer("evaluate", run["model"], "--scenario", "insert", "--episodes", 4)
    ours, fixed = (found["success"][policy] for policy in ("model", "best_fixed"))
    assert ours > fixed

    lines = shown.text.splitlines()
    assert shown.status == 0
    assert len(lines) <= 32
    assert re.search(rf"the model +{ours:.0%}", shown.text)
    assert re.search(rf"forest with its recoveries +{found['success']['forest']:.0%}", shown.text)
    assert re.search(rf"fixed recovery, {found['best_fixed']} +{fixed:.0%}", shown.text)
    assert re.search(rf"false alarms per hour +{found['false_alarms_per_hour']:.1f}", shown.text)
    passed = sum(gate["passed"] is True for gate in run["gates"])
    assert f"Gates: {passed} passed, 0 failed, {len(run['gates']) - passed} not evaluated" in lines
    assert "distance to people: not evaluated" in shown.text

    page = html.unescape(Path("insert.html").read_text())
    assert (
        f"in {4 * ours:.0f} of 4 attempts, and the best fixed recovery in {4 * fixed:.0f}." in page
    )
    assert ("no clear lead" in page) == (
        found["success_intervals"]["model"]["low"]
        <= found["success_intervals"]["best_fixed"]["high"]
    )
    assert all(gate["detail"] in page for gate in run["gates"])
    assert Path(unquote(re.search(r'href="([^"]+)">The run', page)[1])).is_file()


def test_a_wrong_number_of_attempts_is_refused_before_any_work(tmp_path):
    assert "Cannot simulate 0" in answer("demo", tmp_path, "--attempts", 0, status=2)["error"]
    assert not any(tmp_path.iterdir())
