"""The manual's code, run as it is printed."""

import math
import re
import runpy
import sys
from pathlib import Path

import pytest

import regrasp
from tests.releases.outsider import as_regrasp_reads, optimize

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def run_block(page, history):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    names = {}
    exec(code.replace(".regrasp/", f"{history.home}/"), names)
    return names


def test_the_documented_reader_without_regrasp_gets_a_pins_signals(history):
    optimize(history.home)
    found = run_block("lakehouse.md", history)["steps"].fetchall()
    steps = sorted(row for row in found if not math.isnan(row[-1]))
    assert steps == as_regrasp_reads("cell@1")["signals"]


def test_the_documented_question_in_python_counts_the_causes(history):
    causes = run_block("query.md", history)["causes"].to_pydict()
    labels = regrasp.dataset("cell@1").labels["value"].to_pylist()
    assert dict(zip(*causes.values(), strict=True))["jam"] == labels.count("jam")


def test_the_example_goes_from_a_pin_to_a_loss(history, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setattr(sys, "argv", ["explore_release.py", "cell@1"])
    names = runpy.run_path(str(ROOT / "examples" / "explore_release.py"))
    causes = names["data"].labels.to_pandas().query("kind == 'failure' and value != 'none'")
    assert sum(row[-1] for row in names["failures"].fetchall()) == len(causes) > 0
    assert names["client"].get_run(names["run"].run_id).data.metrics["loss"] > 0
