"""The scenario is found by its name, with the model file that the package holds."""

import csv
import subprocess
import sys
from pathlib import Path


def test_a_stuck_valve_must_be_waited_out_and_a_tight_fit_pressed_through(tmp_path):
    command = [
        Path(sys.executable).with_name("regrasp"),
        "simulate",
        "press_fit",
        tmp_path / "logs",
    ]
    subprocess.run([*command, "--episodes", "3", "--home", tmp_path / "home"], check=True)
    with (tmp_path / "logs/labels.csv").open() as file:
        labels = list(csv.DictReader(file))
    causes = {label["log"]: label["value"] for label in labels if label["kind"] == "condition"}
    working = (label for label in labels if label["kind"] == "would_work")
    cures = {(causes[label["log"]], label["value"]) for label in working}
    assert cures == {("stuck_valve", "dwell"), ("tight_fit", "press_harder")}
