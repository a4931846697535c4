"""A reduced form of the recovery benchmark, through the command line."""

import pytest

import regrasp
from regrasp_runtime.runtime import Runtime
from tests.models.examples import messages_of
from tests.shell import answer

pytestmark = pytest.mark.slow
LOOP = ("--scenario", "insert", "--episodes")
RIG = """
from regrasp.evaluation.closed_loop import Safety, Simulator
from types import SimpleNamespace

class Rig(Simulator):
    evaluate = None

    def screen(self, model, attempts, seed):
        return [SimpleNamespace(success=False, safety=Safety(999, 0, 0, 0, None))] * attempts

RIG = Rig("rig")
"""


def test_the_model_beats_every_fixed_recovery_and_becomes_the_candidate(lab):
    scores = answer("evaluate", "insert/1", *LOOP, 12)
    success = scores["success"]
    assert success["model"] >= success["best_fixed"] + 0.2
    assert success["none"] < success["forest"] <= success["expert"]
    # A quarter of the holes are blocked, and only a person can clear those.
    assert (success["expert"], scores["finished_with_help"]["expert"]) == (0.75, 3)
    assert scores["without_failure"]["model"]["attempts"] == 6
    assert lab[1]["candidate"]
    assert {each["name"]: each["passed"] for each in lab[1]["gates"]}["peak force"]


def test_the_network_alone_names_the_cause_where_an_alarm_starts_a_recovery(lab):
    assert regrasp.model("insert/1").detector.families == ("network",)


def test_the_export_gives_the_alarms_of_predict_with_frames(lab, tmp_path):
    answer("export", "insert/1", tmp_path)
    runtime, path = Runtime.load(tmp_path), lab[0] / "insert-s0-e0001.mcap"
    log, cameras = regrasp.read(path), regrasp.model("insert/1").cameras
    frames, alarms = {stream: log.frames(stream) for stream in cameras}, []
    for stream, time_ns, values in messages_of(log):
        if stream in frames:
            alarms += runtime.see(stream, time_ns, next(frames[stream]).data)
        else:
            alarms += runtime.receive(stream, time_ns, values)
    expected = answer("predict", "insert/1", path)["logs"][0]["alarms"]
    assert len(cameras) == 2
    assert expected
    found = [(each.time_ns, each.cause) for each in alarms + runtime.finish()]
    assert found == [(each["time_ns"], each["cause"]) for each in expected]


def test_a_model_of_another_robot_is_refused(lab):
    refusal = answer("evaluate", "insert/1", "--scenario", "navigate", status=2)["error"]
    assert "not trained on the robot of navigate" in refusal


def test_saved_attempts_enter_the_next_release(lab):
    answer("evaluate", "insert/1", *LOOP, 4, "--motion", "--save", lab[0])
    again = answer("run", lab[0], "--until", "release")
    assert (again["release"], again["logs"]["new"]) == ("insert@2", 4)


def test_a_tighter_limit_keeps_the_model_from_approval(lab):
    profile = regrasp.storage.home.Home.at().folder("insert").profile_file
    tighter = profile.read_text().replace("max_force_n = 80.0", "max_force_n = 0.1")
    profile.write_text(tighter.replace("attempts = 10", "attempts = 5"))
    refusal = answer("approve", "insert/1", "--by", "lead", status=1)["error"]
    assert "Peak force: 5 of 5" in refusal


def test_the_gates_screen_in_whichever_simulator_registered_the_scenario(lab):
    home = regrasp.storage.home.Home.at()
    profile = home.folder("insert").profile_file
    profile.write_text(profile.read_text().replace('scenario = "insert"', 'scenario = "rig"'))
    assert (
        'There is no scenario "rig"'
        in answer("approve", "insert/1", "--by", "lead", status=2)["error"]
    )
    home.plugins.mkdir()
    (home.plugins / "rig.py").write_text(RIG)
    assert "The worst was 999 N" in answer("approve", "insert/1", "--by", "lead", status=1)["error"]
