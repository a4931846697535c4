"""A format and a rule are plain functions. The rest is tested on one run of the sample logs."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from regrasp_press.model import Envelope
from regrasp_press.rule import label_alarms
from regrasp_press.samples import write_samples, write_stroke

import regrasp


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    logs, home = write_samples(folder / "press"), folder / "home"
    command = Path(sys.executable).with_name("regrasp")
    subprocess.run([command, "run", logs, "--home", home, "--until", "release"], check=True)
    return regrasp.dataset("press", home)


def episodes_labelled(release, value):
    return [label["episode_id"] for label in release.labels.to_pylist() if label["value"] == value]


def test_samples_and_alarms_become_two_streams(tmp_path):
    log = regrasp.read(write_stroke(tmp_path / "stroke.jsonl", "tilted"))
    assert log.channels("ram") == ["position_mm", "force_kn"]
    assert log.streams["alarms"]["alarm"].to_pylist() == ["E41"]


def test_a_file_that_was_cut_short_is_refused(tmp_path):
    path = write_stroke(tmp_path / "stroke.jsonl")
    path.write_text(path.read_text()[:-10])
    with pytest.raises(regrasp.UnreadableLogError, match="Line 200"):
        regrasp.read(path)


@pytest.mark.parametrize(("kind", "cause"), [("good", "none"), ("cracked", "cracked_housing")])
def test_the_alarm_names_the_failure(tmp_path, kind, cause):
    log = regrasp.read(write_stroke(tmp_path / "stroke.jsonl", kind))
    assert [label.value for label in label_alarms(log, [log.span_ns])] == [cause]


def test_the_overloaded_and_the_interrupted_stroke_are_quarantined(release):
    errors = [row["kind"] for row in release.findings.to_pylist() if row["severity"] == "error"]
    assert sorted(errors) == ["expectation", "overload"]
    assert len(release.episodes) == 25


def test_the_stroke_with_too_little_force_is_measured_and_labelled_loose(release):
    [episode] = [row for row in release.episodes.to_pylist() if row["log"] == "stroke-24.jsonl"]
    strokes = {row["episode_id"]: row for row in release.table("strokes").to_pylist()}
    stroke = strokes[episode["episode_id"]]
    assert stroke["peak_kn"] == pytest.approx(4.5, abs=0.1)
    assert stroke["work_j"] == pytest.approx(4.5 * 20 / 2, abs=1)  # A triangle of 4.5 kN by 20 mm.
    assert episode["episode_id"] in episodes_labelled(release, "loose")


def test_the_envelope_is_left_by_tilted_bearings_and_not_by_good_ones(release):
    model, signals = Envelope(), release.signals()
    model.fit(release)
    scores = model.score(signals)
    is_tilted = np.isin(signals["episode_id"], episodes_labelled(release, "tilted_bearing"))
    is_clean = np.isin(signals["episode_id"], episodes_labelled(release, "none"))
    assert scores[is_tilted].max() > 1.5 * scores[is_clean].max()
