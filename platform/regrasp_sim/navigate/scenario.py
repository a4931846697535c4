"""A differential-drive robot goes four metres down an aisle, against the clock."""

from regrasp.profile.safety import SafetySettings
from regrasp_sim.navigate.conditions import draw_conditions
from regrasp_sim.navigate.robot import NavigateRobot
from regrasp_sim.scenarios import Scenario

SCENARIO = Scenario(
    build=lambda cause, sampler: NavigateRobot(draw_conditions(cause, sampler), sampler.random),
    remedies={
        "sudden_obstacle": "detour",
        "low_obstacle": "reverse",
        "wheel_slip": "slow",
        "person_crossing": "wait",
    },
    reaction_s=0.3,
    limits=SafetySettings(
        max_force_n=280,
        max_speed_m_s=1.2,
        max_tilt_deg=15,
        max_collisions=1,
        min_person_distance_m=0.35,
    ),
)
