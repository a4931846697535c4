"""A gantry with a two-finger gripper carries an object across a table."""

from regrasp.profile.safety import SafetySettings
from regrasp_sim.pick.cell import JOINTS
from regrasp_sim.pick.conditions import draw_conditions
from regrasp_sim.pick.robot import PickRobot
from regrasp_sim.scenarios import Scenario

SCENARIO = Scenario(
    build=lambda cause, sampler: PickRobot(draw_conditions(cause, sampler), sampler.random),
    remedies={
        "weak_grip": "grip_harder",
        "wet_surface": "slow_down",
        "off_centre_mass": "regrasp",
        "missed_grasp": "pick_again",
        "drop": "pick_again",
        "bumped": "stop",
    },
    reaction_s=0.2,
    limits=SafetySettings(max_force_n=140, max_speed_m_s=1.5, max_tilt_deg=60, max_collisions=1),
    commands=(
        *(f"/joint_commands:position.{joint}" for joint in JOINTS[:-1]),
        "/joint_commands:effort.finger_left",
    ),
)
