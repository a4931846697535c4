import numpy as np
import pyarrow as pa
import pytest

from benchmarks.sim_truth import witness
from regrasp.core.errors import ProfileError, RegraspError
from regrasp.core.records import LOG_TIME, STAMP, Log
from regrasp.core.roles import Role
from regrasp.label.rules.apply import CustomRule, apply_rules
from regrasp.label.rules.teleop import cleaned_commands
from regrasp.profile.labels import RuleSettings
from regrasp.profile.schema import Profile
from regrasp_sim.seeding import Case, CasePool
from tests.label.test_rules import T, between, noisy, said, table_log


@pytest.mark.parametrize(
    ("scenario", "cause", "called"),
    [
        ("pick", "missed_grasp", "missed_grasp"),
        ("pick", "bumped", "unexpected_force"),
        ("insert", "blocked", "unexpected_force"),
        ("navigate", "wheel_slip", "wheel_slip"),
        ("balance", "soft_ground", "soft_ground"),
    ],
)
def test_a_simulated_failure_is_found_at_its_onset_with_its_outcome(scenario, cause, called):
    cases = (Case(scenario, 3, index, CasePool.PRACTICE) for index in range(6))
    seen = next(each for each in map(witness, cases) if each.said("failure") == cause)
    labels = {each.kind: each for each in apply_rules(seen.log, [seen.log.span_ns], Profile())}
    onset_ns = next(each.start_ns for each in seen.labels if each.kind == "failure")
    assert (labels["failure"].value, labels["outcome"].value) == (called, seen.said("outcome"))
    assert abs(labels["failure"].start_ns - onset_ns) < 10**8


def test_the_robots_own_state_and_stop_become_labels():
    log = table_log(task_state=np.where(T < 4, "Move In", "Weld"), ProtectiveStop=between(6, 7) > 0)
    assert said(log, "phase") == [("move_in", 0, 4), ("weld", 4, 10)]
    assert said(log, "failure") == [("protective_stop", 6, 6)]


def test_a_halt_within_one_action_is_a_hesitation_and_an_empty_grasp_is_repeated():
    speed = noisy(between(1, 2) + between(2.6, 3.5) + between(7, 8.5), 1)
    log = table_log(
        tcp_speed=speed, gripper=between(4, 5) + between(6, 9), tactile=noisy(between(6, 9))
    )
    doing = [value for value, *_ in said(log, "action") if value != "idle"]
    assert doing == ["approach", "approach", "grasp", "abort", "grasp", "transport", "place"]
    assert [value for value, *_ in said(log, "hesitation")] == ["approach"]
    assert said(log, "repetition") == [("grasp", 6, 6)]


def test_a_force_past_the_profiles_limit_is_a_violation_and_fails_the_episode():
    log = table_log(force_z=noisy(90 * between(3, 4)))
    labels = apply_rules(log, [log.span_ns], Profile(safety={"max_force_n": 80}))
    assert {("safety_violation", "force"), ("severity", "critical"), ("outcome", "failure")} <= {
        (x.kind, x.value) for x in labels
    }


@pytest.mark.parametrize(("palm", "grip"), [(0, "pinch"), (1, "power")])
def test_a_grip_that_loads_the_palm_is_a_power_grip(palm, grip):
    pads = {"tip": 2, "palm": palm}
    columns = {
        f"taxel_{pad}_{n}": noisy(load * (1 + n) * between(2, 6), n)
        for pad, load in pads.items()
        for n in range(4)
    }
    assert said(table_log(**columns), "grip") == [(grip, 2, 6)]
    assert said(table_log(**columns), "contact_place") == [("table:taxel_tip_3", 2, 6)]


def demonstration(x):
    time_ns = np.arange(len(T)) * 10**7
    table = pa.table({LOG_TIME: time_ns, STAMP: time_ns, "x": x, "y": 0.5 * x})
    return Log("demo", "csv", {"action": table}, {"action": "table"}, {"action": Role.COMMAND})


def test_tremor_pauses_and_false_moves_are_marked_and_cleaned_away():
    meant = np.interp(T, [0, 4, 5, 7, 8, 10], [0, 0.4, 0.4, 0.6, 0.6, 0.8])
    tremor = 0.008 * np.sin(2 * np.pi * 8 * T) * between(1, 3)
    false_move = 0.1 * np.sin(np.pi * (T - 7.1) / 0.8) ** 2 * between(7.1, 7.9)
    log = demonstration(meant + tremor + false_move)
    marked = {value: (start, end) for value, start, end in said(log, "teleop")}
    spans = {"tremor": (1, 3), "pause": (4, 5), "false_move": (7.1, 7.9)}
    assert marked == {name: pytest.approx(span, abs=0.25) for name, span in spans.items()}
    assert cleaned_commands(log, RuleSettings(skip=["teleop"])) == {}
    cleaned = cleaned_commands(log, RuleSettings())["cleaned:action"]
    assert (
        np.abs(
            cleaned["x"].to_numpy() - np.interp(cleaned[LOG_TIME].to_numpy() / 1e9, T, meant)
        ).max()
        < 0.01
    )
    assert set(np.diff(cleaned["cleaned_time_ns"])) == {10**7}
    assert said(demonstration(np.sin(T)), "teleop") == []


def test_a_teams_own_rule_is_one_function(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import regrasp\n"
        "def ends(log, episodes): return [regrasp.Label('note', 7, end) for _, end in episodes]\n"
        "def floats(log, episodes): yield regrasp.Label('note', 'x', 1.5)\n"
    )
    [label] = CustomRule.load(tmp_path, "mine:ends").apply(table_log(), [(0, 9)])
    assert (label.value, label.end_ns, label.source, label.version[:9]) == (
        "7",
        9,
        "rule",
        "mine:ends",
    )
    with pytest.raises(RegraspError, match="whole nanoseconds"):
        list(CustomRule.load(tmp_path, "mine:floats").apply(table_log(), []))
    with pytest.raises(ProfileError, match="It has: ends"):
        CustomRule.load(tmp_path, "mine:end")
    with pytest.raises(ProfileError, match="It has: mine"):
        CustomRule.load(tmp_path, "../mine:ends")
