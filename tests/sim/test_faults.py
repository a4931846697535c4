"""The library's faults, safety figures and variation, against schoolbook mechanics."""

import math

import numpy as np
import pytest

from regrasp_sim.seeding import CasePool, ParameterSampler
from regrasp_sim.toolkit import ModelFile, SafetyWatch, Simulation, Variation, faults, sensors
from regrasp_sim.world import SafetyMeter

G, BOX_KG, CART_KG, KP = 9.81, 2.0, 4.0, 400.0
SCENE = f"""
<mujoco>
  <option cone="elliptic" integrator="implicitfast"/>
  <worldbody>
    <geom name="floor" type="plane" size="9 9 1"/>
    <body name="box" pos="0 2 .05">
      <freejoint/><geom type="box" size=".2 .2 .05" mass="{BOX_KG}"/>
    </body>
    <body name="wall" pos="1 0 1"><geom type="box" size=".1 .5 .5"/></body>
    <body name="person" pos="-2 0 1"><geom size=".3"/></body>
    <body name="cart" pos="0 0 1">
      <joint name="rail" type="slide" axis="1 0 0"/><geom size=".1" mass="{CART_KG}"/>
    </body>
    <body name="mast" pos="0 -2 1">
      <joint name="lean" axis="0 1 0"/><geom size=".1" mass="1"/>
    </body>
  </worldbody>
  <actuator>
    <position name="servo" joint="rail" kp="{KP}" kv="80"/>
    <motor name="motor" joint="lean"/>
  </actuator>
</mujoco>
"""
TRACKER = "/cart/position"


@pytest.fixture
def plant(tmp_path):
    (tmp_path / "scene.xml").write_text(SCENE)
    return ModelFile(tmp_path / "scene.xml")


def begin(plant):
    sampler = ParameterSampler(np.random.default_rng(0), CasePool.TRAINING)
    return Simulation(plant, sampler, [sensors.Position("cart")])


def play(sim, seconds, fault=None, action=(0, 0), after_step=lambda: None):
    course = iter(fault.run(sim) or ()) if fault else iter(())
    for _ in range(round(seconds / sim.step_s)):
        next(course, None)
        sim.step(action)
        after_step()
    return sim


def exactly(value):
    return value, value


def cart_m(sim):
    return sim.data.joint("rail").qpos[0]


def test_a_push_gives_its_impulse(plant):
    sim = begin(plant)
    sim.model.opt.gravity[:] = 0
    play(sim, 0.5, faults.Push("box", exactly(6), exactly(0.2), direction=(0, 0, 5)))
    assert sim.velocity("box")[3:] == pytest.approx([0, 0, 6 * 0.2 / BOX_KG], abs=1e-3)


def test_a_box_slides_down_a_slope_only_once_it_has_lost_friction(plant):
    slope, friction, slid_m = math.radians(20), 0.1, []
    for fault in (None, faults.LostFriction("box", exactly(friction))):
        sim = begin(plant)
        sim.model.opt.gravity[:] = G * math.sin(slope), 0, -G * math.cos(slope)
        slid_m.append(play(sim, 1, fault).data.body("box").xpos[0])
    acceleration = G * (math.sin(slope) - friction * math.cos(slope))
    assert slid_m == pytest.approx([0, acceleration / 2], abs=0.02)


def test_a_box_sinks_into_soft_ground_by_about_g_times_the_time_constant_squared(plant):
    sim = play(begin(plant), 1, faults.SoftGround("floor", exactly(0.05)))
    sunk_m = 0.05 - sim.data.body("box").xpos[2]
    assert G * 0.05**2 / 10 < sunk_m < G * 0.05**2


def test_added_mass_weighs_on_the_floor(plant):
    sim = play(begin(plant), 0.5, faults.AddedMass("box", exactly(3)))
    assert sim.contact_force("box")[2] == pytest.approx((BOX_KG + 3) * G, rel=1e-3)


def test_a_weak_servo_yields_further_to_a_load(plant):
    sim = begin(plant)
    sim.data.joint("rail").qfrc_applied = 10
    play(sim, 4, faults.WeakActuator("servo", exactly(0.25)))
    assert cart_m(sim) == pytest.approx(10 / (0.25 * KP), rel=0.01)


def test_a_stuck_actuator_holds_until_it_comes_free(plant):
    places_m, sim = [], begin(plant)
    stuck = faults.StuckActuator("servo", duration_s=exactly(1))
    play(sim, 3, stuck, (0.5, 0), lambda: places_m.append(cart_m(sim)))
    assert [places_m[45], places_m[-1]] == pytest.approx([0, 0.5], abs=1e-3)


def test_a_seized_servo_stops_where_its_force_equals_the_friction(plant):
    sim = play(begin(plant), 3, faults.StuckActuator("servo", exactly(40)), (0.5, 0))
    assert cart_m(sim) == pytest.approx(0.5 - 40 / KP, abs=2e-3)


@pytest.mark.parametrize(("wanted_m", "reached_m"), [(0.05, 0), (0.5, 0.4), (-0.5, -0.4)])
def test_backlash_swallows_its_play(plant, wanted_m, reached_m):
    sim = begin(plant)
    course = faults.Backlash("servo", exactly(0.1)).run(sim)
    next(course)
    play(sim, 2, action=(wanted_m, 0), after_step=lambda: next(course))
    assert cart_m(sim) == pytest.approx(reached_m, abs=5e-3)


@pytest.mark.parametrize("body", ["box", "wall"])
def test_a_moved_object_is_found_that_far_away(plant, body):
    sim = begin(plant)
    before_m = sim.data.body(body).xpos.copy()
    play(sim, 0.1, faults.MovedObject(body, exactly(0.3)))
    assert math.dist(sim.data.body(body).xpos, before_m) == pytest.approx(0.3, abs=1e-3)


def test_a_blinded_sensor_repeats_itself_until_it_sees_again(plant):
    seen_m, sim = [], begin(plant)
    blinded = faults.BlindedSensor(TRACKER, exactly(1))
    play(sim, 2, blinded, (0.5, 0), lambda: seen_m.append(sim.sense(TRACKER)[0]))
    assert [seen_m[45], seen_m[-1]] == pytest.approx([0, 0.5], abs=1e-3)


def test_a_biased_sensor_errs_by_its_bias_in_the_named_channels(plant):
    sim = play(begin(plant), 0.2, faults.BiasedSensor(TRACKER, exactly(0.07), (0, 1)), (0.5, 0))
    error_m = sim.sense(TRACKER) - sim.data.body("cart").xpos
    assert [math.hypot(*error_m[:2]), error_m[2]] == pytest.approx([0.07, 0])


@pytest.mark.parametrize(
    "fault",
    [
        faults.Push("box", exactly(50), exactly(9)),
        faults.LostFriction("floor", exactly(0.01)),
        faults.SoftGround("floor", exactly(0.1)),
        faults.AddedMass("cart", exactly(50)),
        faults.WeakActuator("servo", exactly(0.1)),
        faults.StuckActuator("servo"),
        faults.Backlash("motor", exactly(0.1)),
        faults.MovedObject("wall", exactly(0.7), (-1, 0, 0)),
        faults.BlindedSensor(TRACKER),
        faults.BiasedSensor(TRACKER, exactly(1)),
    ],
    ids=lambda fault: type(fault).__name__,
)
def test_a_fault_does_not_reach_the_next_attempt(plant, fault):
    def undisturbed():
        sim = begin(plant)
        sim.data.body("box").xfrc_applied[0] += 5
        play(sim, 0.4, action=(0.5, 0.01))
        return [*sim.data.qpos, *sim.sense(TRACKER), sim.model.stat.meaninertia]

    before, sim = undisturbed(), begin(plant)
    Variation().apply(sim)
    play(sim, 0.2, fault, (0.5, 0.2))
    assert undisturbed() == before


def watched(plant, watch, seconds, action):
    sim = begin(plant)
    meter = SafetyMeter(sim.step_s)
    play(sim, seconds, action=action, after_step=watch.attach(sim, meter))
    return meter.read()


def test_the_watch_reads_speed_tilt_and_the_gap_to_a_person(plant):
    torque, inertia = 0.002, 0.4 * 0.1**2
    watch = SafetyWatch(body="cart", upright="mast", people="person")
    safety = watched(plant, watch, 2, (-0.5, torque))
    critically_damped_peak = 0.5 * math.sqrt(KP / CART_KG) / math.e
    assert safety.speed_m_s == pytest.approx(critically_damped_peak, rel=0.03)
    assert safety.tilt_deg == pytest.approx(math.degrees(torque / inertia * 2**2 / 2), rel=0.01)
    assert safety.person_distance_m == pytest.approx(2 - 0.5 - 0.3 - 0.1, abs=1e-3)
    assert (safety.force_n, safety.collisions) == (0, 0)


def test_a_lasting_force_is_the_servos_and_an_allowed_touch_is_no_collision(plant):
    peaks = watched(plant, SafetyWatch(), 2, (1, 0))
    lasting = watched(plant, SafetyWatch(may_touch="wall", force_lasts_s=0.3), 2, (1, 0))
    assert lasting.force_n == pytest.approx(KP * (1 - 0.8), rel=0.02)
    assert peaks.force_n > 1.5 * lasting.force_n
    assert (peaks.collisions, lasting.collisions) == (1, 0)


def test_variation_scales_weight_stiffness_and_friction(plant):
    sim = begin(plant)
    Variation(mass=exactly(1.5), friction=exactly(0.2), stiffness=exactly(2)).apply(sim)
    sim.data.joint("rail").qfrc_applied = 10
    play(sim, 2)
    assert sim.contact_force("box")[2] == pytest.approx(1.5 * BOX_KG * G, rel=1e-3)
    assert cart_m(sim) == pytest.approx(10 / (2 * KP), rel=0.01)
    play(sim, 1, faults.Push("box", exactly(12), exactly(1), (1, 0, 0)))
    assert sim.velocity("box")[3] == pytest.approx(12 / (1.5 * BOX_KG) - 0.2 * G, rel=0.05)
