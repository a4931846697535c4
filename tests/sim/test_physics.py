from dataclasses import replace

import numpy as np
import pytest

from regrasp.sim.pick.attempt import Attempt
from regrasp.sim.pick.conditions import FAULTS, draw_conditions
from regrasp.sim.pick.scenario import REMEDIES, ScriptedSupervisor


def conditions_named(name):
    drawn = (draw_conditions(3, index, np.random.default_rng(index)) for index in range(8))
    return next(conditions for conditions in drawn if conditions.name == name)


def run(conditions, recovery=None):
    supervisor = ScriptedSupervisor(dict.fromkeys(REMEDIES, recovery), reaction_s=0.2)
    return Attempt(conditions, np.random.default_rng(0)).run(supervisor)


def test_every_eight_episodes_hold_each_fault_once():
    names = [draw_conditions(5, index, np.random.default_rng(index)).name for index in range(8, 16)]
    assert sorted(names) == sorted([*FAULTS, *["nominal"] * 4])


def test_a_nominal_attempt_succeeds_and_the_wrist_feels_the_weight():
    conditions = conditions_named("nominal")
    trace = run(conditions)
    force_n = trace.states["wrench"][:, 2] - trace.states["wrench"][0, 2]
    carrying = np.array(trace.phases) == "transport"
    assert trace.succeeded
    assert trace.failure is None
    assert force_n[carrying].mean() == pytest.approx(conditions.mass_kg * 9.81, rel=0.03)


@pytest.mark.parametrize(
    ("condition", "cause", "right", "wrong"),
    [
        ("leaking_gripper", "weak_grip", "grip_harder", "slow_down"),
        ("wet", "wet_surface", "slow_down", "regrasp"),
        ("unbalanced", "off_centre_mass", "regrasp", "pick_again"),
        ("mislocated", "missed_grasp", "pick_again", "grip_harder"),
    ],
)
def test_the_choice_of_recovery_decides_the_outcome(condition, cause, right, wrong):
    conditions = conditions_named(condition)
    saved, lost = run(conditions, right), run(conditions, wrong)
    assert saved.failure == lost.failure
    assert saved.failure.cause == cause
    assert (saved.recovery.worked, saved.succeeded) == (True, True)
    assert (lost.recovery.worked, lost.succeeded) == (False, False)


def test_failures_come_from_the_physics_and_not_from_the_conditions_name():
    assert run(replace(conditions_named("wet"), friction=0.9)).failure is None
    assert run(replace(conditions_named("nominal"), mass_kg=2.0)).failure.cause == "weak_grip"


def test_gripping_harder_crushes_a_fragile_object():
    wet = conditions_named("wet")
    fragile = run(replace(wet, crush_n=2 * wet.item.grip_n), "grip_harder")
    sturdy = run(replace(wet, crush_n=4 * wet.item.grip_n), "grip_harder")
    assert (fragile.crushed, fragile.succeeded) == (True, False)
    assert (sturdy.crushed, sturdy.succeeded) == (False, True)
