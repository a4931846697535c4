"""Trying every recovery from one state, and scoring policies in the same attempts."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from regrasp.core.errors import UsageError
from regrasp.evaluation.closed_loop import Safety
from regrasp.evaluation.scenario_files import adopt, scenario_in_use
from regrasp.storage.home import Home
from regrasp_sim.branching import try_each_once, under_references
from regrasp_sim.demonstrator import record
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.rollouts import EventLog, Rollout
from regrasp_sim.runner import cause_of, rollout
from regrasp_sim.scores import score
from regrasp_sim.seeding import Case, CasePool

CART = Path(__file__).with_name("cart.py")


@pytest.fixture
def cart(tmp_path):
    home = Home.at(tmp_path)
    with scenario_in_use(home, adopt(home, str(CART))):
        yield


def first(cause, pool=CasePool.PRACTICE):
    return next(case for at in range(9) if cause_of(case := Case("cart", 0, at, pool)) == cause)


def names(attempt):
    return [name for _, name in attempt.recoveries]


def test_causes_are_dealt_by_their_odds(cart):
    dealt = Counter(cause_of(Case("cart", 0, at, CasePool.EVALUATION)) for at in range(30))
    assert dealt == {"light": 20, "heavy": 10}


@pytest.mark.parametrize(("cause", "is_enough"), [("light", True), ("heavy", False)])
def test_each_recovery_starts_from_one_state_and_physics_decides(cart, cause, is_enough):
    branches = try_each_once(first(cause), reaction_s=0.2)
    assert len({branch.branch_state for branch in branches.values()}) == 1
    assert (branches["stiffen"].tags["push_n"] < 8) == branches["stiffen"].success == is_enough
    assert branches["shake"].violations == ("max_speed_m_s",)
    helped = branches["call_for_help"]
    assert (helped.ended_well, helped.asked_for_help, helped.success) == (True, True, False)


def test_the_expert_may_repeat_a_recovery_and_prefers_that_to_help(cart):
    expert = under_references(first("heavy"))["expert"]
    assert (names(expert), expert.success) == (["stiffen", "stiffen"], True)


def test_the_labels_say_how_each_recovery_would_have_gone(cart):
    expected = {
        "light": {"stiffen": "would_work", "call_for_help": "would_fail", "shake": "would_harm"},
        "heavy": {"stiffen": "would_fail", "call_for_help": "would_work", "shake": "would_harm"},
        None: {},
    }
    for cause, outcomes in expected.items():
        labels = record(first(cause, CasePool.TRAINING)).recording.labels
        tried = [label for label in labels if label.kind.startswith("would_")]
        assert {label.value: label.kind for label in tried} == outcomes
        begun_ns = [label.start_ns for label in labels if label.kind == "recovery"][:1]
        assert {label.start_ns for label in tried} == set(begun_ns)


def test_trouble_that_a_recovery_ended_and_that_returns_is_another_failure():
    events = EventLog(counts_relapses=True)
    for tick, state in enumerate("..!!rr....!!rr!!.."):
        recovering = "back_off" if state == "r" else None
        if tick in (4, 12):
            events.begin_recovery("back_off")
        failure = "jam" if state == "!" else None
        events.note(SimpleNamespace(phase="work", failure=failure, recovering=recovering))
    labels = [label for label in events.labels(int, True, True) if label.kind == "failure"]
    assert [(label.start_ns, label.end_ns) for label in labels] == [(2, 5), (10, 13), (14, 16)]


def test_a_twin_is_the_same_attempt_without_its_fault(cart):
    case, nothing = first("heavy"), ReferencePolicy(0)
    left, twin = rollout(case, nothing), rollout(replace(case, undisturbed=True), nothing)
    assert (left.cause, left.success, twin.cause, twin.success) == ("heavy", False, None, True)
    assert twin.tags.items() < left.tags.items()


def test_a_scenario_that_cannot_be_played_again_is_refused(tmp_path):
    drifting = CART.read_text().replace("return [(1", "return [np.random.normal(0, 1e-6) + (1")
    (tmp_path / "cart.py").write_text(f"import numpy as np\n{drifting}")
    (tmp_path / "cart.xml").write_bytes(CART.with_suffix(".xml").read_bytes())
    home = Home.at(tmp_path / "home")
    with (
        scenario_in_use(home, adopt(home, str(tmp_path / "cart.py"))),
        pytest.raises(UsageError, match="went differently when one attempt was played again"),
    ):
        try_each_once(Case("cart", 0, 0, CasePool.PRACTICE), reaction_s=0.2)


def attempts(outcomes, seconds=5.0, cause="jam"):
    """`+` success, `-` unfinished, `!` unsafe, `h` done with help, `g` gave up, `r` recovered."""
    recoveries = {"h": ((1.0, "call_for_help"),), "r": ((1.0, "back_off"),)}
    return [
        Rollout(
            case=Case("cell", 0, index),
            finished=outcome in "+!hr",
            safety=Safety(0, 0, 0, 0, None),
            violations=("max_force_n",) * (outcome == "!"),
            cause=cause,
            recoveries=recoveries.get(outcome, ()),
            gave_up=outcome == "g",
            tags={},
            duration_s=seconds,
            branch_state=None,
            recording=None,
        )
        for index, outcome in enumerate(outcomes)
    ]


def test_help_false_alarms_and_lost_time_are_each_counted_apart():
    twins = attempts("+++++", seconds=4, cause=None)
    others = dict.fromkeys(("none", "retry", "push"), attempts("-----"))
    failing = {"model": attempts("rrhg!"), "expert": attempts("rrrrh", 4.5), **others}
    failing["back_off"] = attempts("r---!")
    clean = {"none": twins[:3], "model": attempts("+rg", 4.25, None)}
    scores = score(failing, clean, twins)
    assert (scores.best_fixed, "forest" in scores.success) == ("back_off", False)
    assert (scores.success["model"], scores.success["expert"]) == (0.4, 0.8)
    assert (scores.asked_for_help["model"], scores.finished_with_help["model"]) == (2, 1)
    assert scores.safety_violations["model"] == 1
    assert scores.time_lost_s == {
        **dict.fromkeys(("none", "retry")),
        "model": 1,
        "best_fixed": 1,
        "expert": 0.5,
    }
    alone = scores.without_failure["model"]
    assert (alone.interrupted, alone.time_lost_s) == (2, 0.25)
    assert scores.success_overall["model"] == scores.success_overall["best_fixed"] == 0.5


def test_the_interval_of_a_lead_holds_the_true_one():
    random, twins, held = np.random.default_rng(0), attempts("+" * 50), 0
    for _ in range(200):
        luck = random.random(50)
        ours, theirs = np.where(luck < 0.8, "+", "-"), np.where(abs(luck - 0.55) < 0.3, "+", "-")
        failing = dict.fromkeys(("none", "fixed"), attempts(theirs)) | {"model": attempts(ours)}
        lead = score(failing, {"none": twins[:1], "model": twins[:1]}, twins).lead["best_fixed"]
        held += lead.low <= 0.2 <= lead.high
    assert 0.91 <= held / 200 < 1
