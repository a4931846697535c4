"""The quadruped: its kinematics, what its recoveries are good for, and the labels of its logs."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import legged_labels
from regrasp.label.rules.evidence import Evidence
from regrasp.profile.schema import Profile
from regrasp_sim.legged import scenario
from regrasp_sim.legged.gait import HIP_M, LEGS, Gait
from regrasp_sim.runner import cause_of
from regrasp_sim.seeding import Case, CasePool, ParameterSampler
from regrasp_spatial.failure_signs import FINDERS

pytest.importorskip("dm_control")
LEGGED = scenario.SCENARIO


class Fixed(ParameterSampler):
    """Draws the middle of each range, but for the tags that are given."""

    def __init__(self, **given):
        super().__init__(np.random.default_rng(0), CasePool.TRAINING)
        self._given = given

    def draw(self, tag, low, high):
        return self._given.get(tag, (low + high) / 2)


def attempt(cause, recovery=None, after_s=1.74, **given):
    """Whether it succeeds, and when it was first in trouble."""
    [definition] = LEGGED.build.args
    timed = {name: replace(own, after_s=(after_s,) * 2) for name, own in definition.faults.items()}
    world = LEGGED.build.func(replace(definition, faults=timed), cause, Fixed(**given))
    onset_s = None
    while world.tick():
        onset_s = onset_s or (world.time_s if world.failure else None)
        if recovery and onset_s and world.time_s - onset_s >= LEGGED.reaction_s:
            world.recover(recovery)
            recovery = None
    return world.finished and not world.meter.read().violations(LEGGED.limits), onset_s


def test_the_kinematics_put_the_toes_where_the_gait_wants_them():
    data, gait = LEGGED.build(None, Fixed()).data, Gait()
    torso = data.body("torso")
    toes_m = [data.body(f"toe_{leg}").xpos - torso.xpos for leg in LEGS] @ torso.xmat.reshape(3, 3)
    corners = (HIP_M + gait.reach_m) * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]]) / np.sqrt(2)
    assert toes_m[:, :2] == pytest.approx(corners - [gait.lean_m, 0])
    assert toes_m[:, 2] == pytest.approx(-gait.body_height_m)


def test_undisturbed_it_reaches_the_door_without_trouble():
    assert attempt(None) == (True, None)


@pytest.mark.parametrize(
    ("cause", "helps", "fails"),
    [
        ("slippery_ground", "short_steps", "hurry"),
        ("soft_ground", "high_steps", "short_steps"),
        ("heavy_load", "stiffen", "brace"),
        ("weak_joint", "stiffen", "brace"),
    ],
)
def test_a_recovery_helps_after_some_causes_only(cause, helps, fails):
    assert attempt(cause, helps)[0]
    assert not attempt(cause, fails)[0]


@pytest.mark.parametrize(
    ("cause", "mild", "harsh", "quick", "sure"),
    [
        ("push", {"push_n": 450}, {"push_n": 640, "push_s": 1.4}, "sidestep", "brace"),
        ("soft_ground", {"yielding_s": 0.05}, {"yielding_s": 0.085}, "hurry", "high_steps"),
        ("heavy_load", {"added_kg": 105}, {"added_kg": 210}, "high_steps", "stiffen"),
    ],
)
def test_what_works_depends_on_the_severity(cause, mild, harsh, quick, sure):
    assert attempt(cause, quick, **mild)[0]
    assert not attempt(cause, quick, **harsh)[0]
    assert attempt(cause, sure, **harsh)[0]


def test_a_push_just_before_the_door_leaves_no_room_to_sidestep():
    assert attempt("push", "sidestep", after_s=1.3)[0]
    assert not attempt("push", "sidestep", after_s=3.0)[0]
    assert attempt("push", "brace", after_s=3.0)[0]


@pytest.mark.parametrize(
    ("cause", "ground", "sign"),
    [
        (None, None, None),
        ("slippery_ground", "slippery", "foot_slip"),
        ("soft_ground", "soft", "soft_ground"),
    ],
)
def test_its_logs_give_the_gait_the_ground_and_the_centre_of_mass(cause, ground, sign):
    cases = (Case("legged", 2, index) for index in range(18))
    seen = legged_labels.walk(next(case for case in cases if cause_of(case) == cause))
    results, figures = legged_labels.labelled(seen.log), defaultdict(list)
    for figure, value in legged_labels.figures(seen, results):
        figures[figure].append(value)
    assert legged_labels.grounds(results) == {"sloped", ground} - {None}
    assert np.mean(figures["share of steps with a foot's contact right"]) > 0.9
    assert max(figures["centre of mass as in the URDF, mm"]) < 1
    assert np.median(figures["corner of the support from the nearest toe, mm"]) < 10
    assert max(figures["slope, degrees"]) < 1.5
    evidence = Evidence(seen.log, [seen.log.span_ns], Profile())
    assert {found.cause for finder in FINDERS for found in finder.find(evidence)} == {sign} - {None}
