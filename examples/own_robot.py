"""An arm swings its tool to a goal. docs/own-robot.md takes it to the closed-loop gates."""

import numpy as np

from regrasp_sim.toolkit import Controller, Limits, ModelFile, faults, make_scenario

START = {"pan": -0.8, "shoulder": -0.7, "elbow": 1.0}
MOVE_S, OFF_PATH_RAD = 2.5, 0.08


class Swing(Controller):
    """The actions are the three joints' targets."""

    def __init__(self, sim):
        super().__init__(sim)
        self.start = self.target = sim.data.qpos.copy()
        pan, elbow = sim.draw("goal_pan", 0.4, 1.0), sim.draw("goal_elbow", 0.3, 0.7)
        self.goal = np.array([pan, -0.4, elbow])
        self.progress, self.gain, self.correction = 0.0, 0.0, np.zeros(3)

    def act(self):
        self.progress = min(self.progress + self.sim.step_s / MOVE_S, 1)
        self.target = self.start + self.progress * (self.goal - self.start)
        measured = self.sim.sense("/joint_states")[:3]
        self.correction += self.gain * self.sim.step_s * (self.target - measured)
        return self.target + self.correction

    def in_trouble(self):
        return np.abs(self.target - self.sim.data.qpos).max() > OFF_PATH_RAD

    def is_done(self):
        return self.progress == 1 and not self.in_trouble()


def compensate(arm):
    """A recovery may only change a setting."""
    arm.gain = 4.0


def wait(arm):
    """Or it yields actions. This one holds still, and the task then goes on from there."""
    arm.start = arm.target = arm.sim.sense("/joint_states")[:3]
    arm.progress = 0.0
    for _ in arm.steps(1.2):
        yield arm.target + arm.correction


SCENARIO = make_scenario(
    "swing",
    plant=ModelFile("own_robot.xml", servos=True, pose=START),
    controller=Swing,
    faults={
        "heavy_load": faults.AddedMass("tool", mass_kg=(4, 6)),
        "weak_elbow": faults.WeakActuator("elbow", strength=(0.08, 0.15)),
        "snagged": faults.StuckActuator("pan", duration_s=(0.8, 1.3)),
    },
    recoveries=[compensate, wait],
    limits=Limits(max_speed_m_s=2.0, max_collisions=0),
    time_limit_s=6,
)
