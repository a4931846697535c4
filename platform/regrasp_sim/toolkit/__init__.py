"""The public interface for a scenario with your own robot. docs/own-robot.md is the guide."""

from regrasp.profile.model import SafetySettings as Limits
from regrasp_sim.toolkit import faults, sensors
from regrasp_sim.toolkit.controller import Controller
from regrasp_sim.toolkit.definition import make_scenario
from regrasp_sim.toolkit.gym_environment import GymEnvironment
from regrasp_sim.toolkit.model_file import ModelFile
from regrasp_sim.toolkit.safety import SafetyWatch
from regrasp_sim.toolkit.simulation import Simulation
from regrasp_sim.toolkit.variation import Variation

__all__ = [
    "Controller",
    "GymEnvironment",
    "Limits",
    "ModelFile",
    "SafetyWatch",
    "Simulation",
    "Variation",
    "faults",
    "make_scenario",
    "sensors",
]
