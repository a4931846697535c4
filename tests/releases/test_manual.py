"""The manual's code, run as it is printed."""

import re
import runpy
import sys
from pathlib import Path

import regrasp

ROOT = Path(__file__).parents[2]


def test_the_documented_query_finds_each_logs_peak(history):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/releases.md").read_text(), re.DOTALL)
    names = {}
    exec(code.replace(".regrasp/profiles/pick", f"{history.home}/profiles/cell"), names)
    highest = regrasp.dataset("cell").signals().to_pandas()["table:force_z:max"].max()
    assert names["peaks"].fetchall()[0][1:] == ("table:force_z", highest)


def test_the_example_goes_from_a_pin_to_a_loss(history, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setattr(sys, "argv", ["explore_release.py", "cell@1"])
    names = runpy.run_path(str(ROOT / "examples" / "explore_release.py"))
    causes = names["data"].labels.to_pandas().query("kind == 'failure' and value != 'none'")
    assert sum(row[-1] for row in names["failures"].fetchall()) == len(causes) > 0
    assert names["client"].get_run(names["run"].run_id).data.metrics["loss"] > 0
