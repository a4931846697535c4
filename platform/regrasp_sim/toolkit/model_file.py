"""An MJCF or URDF file as a plant. Its actions are the controls of its actuators."""

from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UsageError
from regrasp_sim.toolkit.parts import is_position_servo
from regrasp_sim.toolkit.plant import Plant, SavedModel

SERVO_RAD_S = 40.0
"""The natural frequency of the critically damped servos that a model without actuators gets."""


class ModelFile(Plant):
    """`edit` may change the `mujoco.MjSpec` before it is compiled, such as by adding a table.

    An attempt starts at the model's first keyframe, if it has one.
    """

    def __init__(
        self,
        path: str | Path,
        control_hz: float = 50,
        edit: Callable[[mujoco.MjSpec], None] | None = None,
    ) -> None:
        self._path, self._control_hz, self._edit = Path(path), control_hz, edit

    def reset(self, seed: int) -> None:
        if not self.attempt:
            self._load()
        self._saved.restore()
        if self.model.nkey:
            mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        else:
            mujoco.mj_resetData(self.model, self.data)
        mujoco.mj_forward(self.model, self.data)
        self.attempt += 1

    def step(self, action: Float64Array) -> bool:
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self._physics_steps)
        return True

    def resting_action(self) -> Float64Array:
        return np.where(is_position_servo(self.model), self.data.actuator_length, 0.0)

    def _load(self) -> None:
        try:
            spec = mujoco.MjSpec.from_file(str(self._path))
            if self._edit:
                self._edit(spec)
            if not spec.actuators:
                _add_servos(spec)
            self.model = spec.compile()
        except ValueError as error:
            raise UsageError(f"{self._path}: MuJoCo cannot load it. {error}") from error
        self.data, self._saved = mujoco.MjData(self.model), SavedModel(self.model)
        self._physics_steps = max(round(1 / self._control_hz / self.model.opt.timestep), 1)
        self.step_s = self._physics_steps * self.model.opt.timestep
        self.action_size = self.model.nu


def _add_servos(spec: mujoco.MjSpec) -> None:
    model = spec.compile()
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for joint in spec.joints:
        if joint.type in (mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE):
            inertia = model.dof_M0[model.jnt_dofadr[joint.id]]
            servo = spec.add_actuator(name=joint.name, target=joint.name)
            servo.trntype = mujoco.mjtTrn.mjTRN_JOINT
            servo.set_to_position(kp=inertia * SERVO_RAD_S**2, kv=2 * inertia * SERVO_RAD_S)
