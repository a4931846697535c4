"""A biped with telescopic legs must keep its place for six seconds, and its tray level."""

from regrasp.profile.safety import SafetySettings
from regrasp_sim.balance.conditions import draw_conditions
from regrasp_sim.balance.robot import BalanceRobot
from regrasp_sim.scenarios import Scenario

SCENARIO = Scenario(
    build=lambda cause, sampler: BalanceRobot(draw_conditions(cause, sampler), sampler.random),
    remedies={
        "push": "step",
        "slippery_ground": "step",
        "soft_ground": "crouch",
        "sloped_ground": "ankle",
        "shifted_load": "hip",
    },
    reaction_s=0.2,
    limits=SafetySettings(max_force_n=2000, max_speed_m_s=1.2, max_tilt_deg=20),
)
