"""The randomised conditions of one stand, and the physics of the biped on its ground."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from regrasp_sim.seeding import Drives, ParameterSampler
from regrasp_sim.world import load_scene

SIDES = ("left", "right")
JOINTS = [f"{side}_{joint}" for side in SIDES for joint in ("hip", "leg", "ankle")]
STATE = np.dtype(
    [(name, float, 6) for name in ("position", "velocity", "effort", "imu")]
    + [("feet", float, (2, 6))]
)
SINK, SLOPE, X, Z, PITCH, FIRST_JOINT, TRAY = 0, 1, 2, 3, 4, 5, 11
"""Places among the positions and the velocities."""
TICK_S, STEPS_PER_TICK = 0.004, 2
SETTLING_STEPS = 300
"""The robot takes its weight before the log begins."""
STANDING_M, ANKLE_HEIGHT_M = 0.72, 0.04
HIP_GAIN, ANKLE_GAIN, JOINT_FRICTION = 1500, 1200, 0.3
PUSH_S, SLOPING_S, SHIFTING_S = 0.12, 2.0, 2.5
SOFT_N_M, SOFT_DAMPING, SOFT_LEAN = 20_000, 60, math.radians(0.8)
LIFTED_M = 0.01
ONSETS = {
    "push": (X, 0.002),
    "slippery_ground": (X, 0.002),
    "soft_ground": (SINK, 0.005),
    "sloped_ground": (SLOPE, math.radians(0.5)),
    "shifted_load": (TRAY, 0.02),
}
"""Each cause counts as a failure once this position has changed by this much."""


@dataclass(frozen=True)
class BalanceConditions:
    """The truth about an attempt. Its disturbance begins at `onset_s`."""

    cause: str | None
    onset_s: float
    drives: Drives
    mass_kg: float
    load_kg: float
    friction: float
    cable_n: float
    """A trailing cable drags at the feet."""
    sway_m: float
    """The robot rocks a little as it works."""
    amount: float = 0
    """The push in m/s, the wet friction, the soft ground's stiffness, the slope, or the shift."""


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> BalanceConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    nominal = BalanceConditions(
        cause=cause,
        onset_s=sampler.random.uniform(1.0, 2.2),
        drives=Drives.draw(sampler),
        mass_kg=sampler.draw("mass", 18, 21),
        load_kg=sampler.draw("load", 8.5, 9.5),
        friction=sampler.draw("friction", 0.8, 1.1),
        cable_n=-sampler.draw("cable_n", 14, 18),
        sway_m=sampler.draw("sway_m", 0.002, 0.005),
    )
    match cause:
        case "push":
            return replace(nominal, amount=sampler.draw("push_m_s", 0.48, 0.58))
        case "slippery_ground":
            return replace(nominal, amount=sampler.draw("wet_friction", 0.02, 0.028))
        case "soft_ground":
            return replace(nominal, amount=sampler.draw("ground_n_m_rad", 245, 275))
        case "sloped_ground":
            slope = sampler.side() * math.radians(sampler.draw("slope_deg", 9, 12))
            return replace(nominal, amount=slope)
        case "shifted_load":
            return replace(nominal, amount=-sampler.draw("shift_m", 0.36, 0.45))
    return nominal


class Ground:
    """`state` is always that of the last tick."""

    def __init__(self, conditions: BalanceConditions) -> None:
        self._conditions = conditions
        drives = conditions.drives
        self.model = load_scene(
            __package__,
            mass=conditions.mass_kg,
            load_mass=conditions.load_kg,
            hip_gain=HIP_GAIN * drives.stiffness,
            ankle_gain=ANKLE_GAIN * drives.stiffness,
            joint_friction=JOINT_FRICTION * drives.wear,
        )
        self.data = mujoco.MjData(self.model)
        self.data.qpos[Z] = STANDING_M + ANKLE_HEIGHT_M
        self.data.qpos[FIRST_JOINT:TRAY] = self.data.ctrl[:] = [0, STANDING_M, 0] * len(SIDES)
        self._feet = [self.data.body(f"{side}_foot") for side in SIDES]
        self._soles = [self.model.geom(f"{side}_foot").friction for side in SIDES]
        for foot, sole in zip(self._feet, self._soles, strict=True):
            foot.xfrc_applied[0], sole[0] = conditions.cable_n / len(SIDES), conditions.friction
        mujoco.mj_step(self.model, self.data, SETTLING_STEPS)
        self.data.time = 0
        self.state = self.data.sensordata.view(STATE)[0]
        self._before: list[float] | None = None

    @property
    def has_begun(self) -> bool:
        """Whether the cause has had an effect."""
        if self._before is None or self._conditions.cause is None:
            return False
        place, change = ONSETS[self._conditions.cause]
        return bool(abs(self.data.qpos[place] - self._before[place]) > change)

    def tick(self, targets: Sequence[float]) -> None:
        """Advance by `TICK_S`, with a target for each joint."""
        self.data.ctrl[:] = targets
        if (elapsed_s := self.data.time - self._conditions.onset_s) >= 0:
            self._disturb(elapsed_s, is_first=self._before is None)
            self._before = self._before or self.data.qpos.tolist()
        mujoco.mj_step(self.model, self.data, STEPS_PER_TICK)

    def _disturb(self, elapsed_s: float, is_first: bool) -> None:
        model, conditions, amount = self.model, self._conditions, self._conditions.amount
        match conditions.cause:
            case "push":
                force_n = amount * (conditions.mass_kg + conditions.load_kg) / PUSH_S
                self.data.qfrc_applied[X] = force_n * (elapsed_s < PUSH_S)
            case "slippery_ground":
                # The film is under the soles. A foot that is lifted comes down on dry ground.
                for foot, sole in zip(self._feet, self._soles, strict=True):
                    if is_first or foot.xpos[2] > ANKLE_HEIGHT_M + LIFTED_M:
                        sole[0] = amount if is_first else conditions.friction
            case "soft_ground":
                model.jnt_stiffness[[SINK, SLOPE]] = SOFT_N_M, amount
                model.dof_damping[SLOPE], model.qpos_spring[SLOPE] = SOFT_DAMPING, SOFT_LEAN
            case "sloped_ground":
                model.qpos_spring[SLOPE] = amount * _eased(elapsed_s / SLOPING_S)
            case "shifted_load":
                model.qpos_spring[TRAY] = amount * _eased(elapsed_s / SHIFTING_S)


def _eased(share: float) -> float:
    return (1 - math.cos(math.pi * min(share, 1))) / 2
