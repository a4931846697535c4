"""A gantry pushes a square peg into a hole with a millimetre to spare."""

from regrasp.profile.safety import SafetySettings
from regrasp_sim.insert.conditions import draw_conditions
from regrasp_sim.insert.robot import JOINTS, InsertRobot
from regrasp_sim.scenarios import Scenario

SCENARIO = Scenario(
    build=lambda cause, sampler: InsertRobot(draw_conditions(cause, sampler), sampler.random),
    remedies={
        "offset": "spiral_search",
        "part_moved": "retract_and_retry",
        "tilted": "comply",
        "blocked": "call_for_help",
    },
    reaction_s=0.2,
    limits=SafetySettings(max_force_n=80, max_speed_m_s=0.5, max_tilt_deg=15),
    commands=tuple(f"/joint_commands:position.{joint}" for joint in JOINTS[:3]),
)
