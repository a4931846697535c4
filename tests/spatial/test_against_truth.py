from collections import defaultdict
from functools import cache

import numpy as np
import pytest

from benchmarks import spatial
from benchmarks.sim_truth import witness
from regrasp.align.poses import tilt_of
from regrasp.core.records import Label
from regrasp_sim.seeding import Case, CasePool

SEED = 4


@cache
def attempt(scenario, cause):
    cases = (Case(scenario, SEED, index, CasePool.PRACTICE) for index in range(6))
    return next(each for each in map(witness, cases) if each.said("condition") == cause)


def figures(score, cause):
    gathered = defaultdict(list)
    for name, value in score(attempt(score.__name__, cause), np.random.default_rng(0)):
        gathered[name].append(value)
    return {name: np.median(values) for name, values in gathered.items()}


def test_the_arm_its_object_and_drawn_boxes_are_where_the_simulator_has_them():
    found = figures(spatial.pick, "missed_grasp")
    most = {
        "skeleton, mm": 1,
        "keypoints, px": 1,
        "pose, mm": 10,
        "pose, degrees": 5,
        "grasp point, mm": 10,
    }
    assert {name: found[name] < limit for name, limit in most.items()} == dict.fromkeys(most, True)
    assert (
        found["share of zone entries within a step"] == found["share of forbidden parts right"] == 1
    )
    assert found["IoU of a 3D box in the image"] > 0.8
    assert found["IoU of an image box, lifted and projected"] > 0.8


@pytest.mark.parametrize(
    "cause", ["slippery_ground", "soft_ground", "sloped_ground", "shifted_load"]
)
def test_the_ground_and_the_centre_of_mass(cause):
    found = figures(spatial.balance, cause)
    assert found["share of grounds right"] == 1
    assert found["centre of mass, mm"] < 5
    assert found.get("slope, degrees", 0) < 1


def test_the_margin_is_the_distance_to_the_edge_of_the_feet():
    results = attempt("balance", "push").label({"spatial": {"views_hz": 0}})
    standing = results.tables["balance"].to_pylist()[20]
    assert standing["margin_m"] == pytest.approx(0.085 - abs(standing["x"]), abs=0.002)
    phases = [each.value for each in results.labels if each.kind == "gait_phase"]
    assert "right_support" in phases
    assert phases[-1] == "double_support"


def test_a_person_is_placed_and_glare_is_found():
    found = figures(spatial.navigate, "person_crossing")
    assert found["person, cm"] < 10
    assert (found["share of glare found"], found["share of clean logs with glare or glass"]) == (
        1,
        0,
    )


def test_a_low_obstacle_gets_its_height():
    assert figures(spatial.navigate, "low_obstacle")["obstacle's height, cm"] < 1


def test_coming_too_near_a_person_is_a_violation():
    seen = attempt("navigate", "person_crossing")
    box = '{"stream": "/camera/image_raw", "track": 1, "box": [24, 0, 40, 20]}'
    person = [
        Label("person", box, seen.log.span_ns[0] + 3 * 10**9, seen.log.span_ns[0] + 4 * 10**9)
    ]
    near, far = (
        seen.label({"safety": {"min_person_distance_m": m}}, person).labels for m in (3, 0.1)
    )
    assert [x.value for x in near if x.kind == "safety_violation"] == ["separation"]
    assert not [x for x in far if x.kind == "safety_violation"]


def test_a_shared_zone_is_violated_only_by_two_robots_at_once():
    zone = {"centre": [0, 0, 0], "size": [1, 1, 0.1], "shared": True}
    seen = attempt("balance", "push")
    for robots, violated in (
        ({"a": "left_*", "b": "right_*"}, True),
        ({"a": "left_*", "b": "load"}, False),
    ):
        labels = seen.label(
            {"spatial": {"zones": {"floor": zone}, "robots": robots, "views_hz": 0}}
        ).labels
        assert any(each.kind == "zone" for each in labels)
        assert any(each.value == "shared_zone:floor" for each in labels) == violated


def test_tilt_ignores_a_turn_about_the_vertical():
    turned, leaning = np.eye(4), np.eye(4)
    turned[:2, :2] = leaning[1:3, 1:3] = [[0, -1], [1, 0]]
    assert tilt_of(np.array([np.eye(4), turned, leaning])) == pytest.approx([0, 0, 90])
