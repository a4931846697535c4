"""A small scenario whose two joints swing both ways, so that their friction shows."""

from pathlib import Path

import numpy as np

from regrasp_sim.toolkit import Controller, Limits, ModelFile, faults, make_scenario, sensors

GOALS, SWINGS_RAD_S = np.array([0.5, 0.4]), np.array([5.0, 8.0])
LENGTH_S, LAG_RAD = 1.5, 0.2


class Swing(Controller):
    def __init__(self, sim):
        super().__init__(sim)
        self.pace, self.goal = sim.draw("pace", 0.7, 1.3), np.zeros(2)

    def act(self):
        self.goal = GOALS * (1 - np.cos(SWINGS_RAD_S * self.pace * self.sim.time_s))
        return self.goal

    def is_done(self):
        return self.sim.time_s > LENGTH_S

    def in_trouble(self):
        return np.abs(self.goal - self.sim.data.qpos).max() > LAG_RAD


def pause(robot):
    for _ in robot.steps(0.1):
        yield robot.stop()


SCENARIO = make_scenario(
    "swinging_arm",
    plant=ModelFile(Path(__file__).with_suffix(".xml"), control_hz=100),
    controller=Swing,
    faults={"push": faults.Push("forearm", (400, 600), (0.1, 0.2), after_s=(0.4, 0.8))},
    recoveries=[pause],
    sensors=[sensors.Joints(), sensors.Actions(), sensors.Position("base")],
    limits=Limits(max_speed_m_s=20),
    time_limit_s=2,
)
