"""An MJCF or URDF file as a plant. Its actions are the controls of its actuators."""

import inspect
from collections.abc import Callable, Mapping
from importlib.resources.abc import Traversable
from pathlib import Path

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UsageError
from regrasp_sim.toolkit import placing
from regrasp_sim.toolkit.description import read_description
from regrasp_sim.toolkit.gym_environment import INSTALL
from regrasp_sim.toolkit.parts import is_position_servo
from regrasp_sim.toolkit.plant import Plant, SavedModel
from regrasp_sim.toolkit.servos import add_motors, make_servos

OF_THE_EXTRA = ("dm_control", "gymnasium", "ogbench")


class ModelFile(Plant):
    """A relative `path` starts beside the file that names it. A function is asked for it late.

    `edit` may change the `mujoco.MjSpec` before it is compiled, such as by adding a table.
    `servos` turns motors into position servos, which a model without actuators gets anyway.
    `floating` frees the robot's base, and stands it on the ground. An attempt starts at the first
    keyframe, if there is one, with the joints that `pose` names at those positions.
    """

    def __init__(
        self,
        path: str | Path | Callable[[], str | Path | Traversable],
        control_hz: float = 50,
        edit: Callable[[mujoco.MjSpec], None] | None = None,
        *,
        servos: bool = False,
        floating: bool = False,
        pose: Mapping[str, float] | None = None,
    ) -> None:
        if not control_hz > 0:
            raise UsageError(f"{path}: control_hz must be above 0.")
        here = inspect.currentframe()
        caller = here.f_back.f_globals.get("__file__") if here and here.f_back else None
        self._folder = Path(caller).absolute().parent if caller else Path.cwd()
        self._path, self._control_hz, self._edit = path, control_hz, edit
        self._servos, self._floating, self._pose = servos, floating, pose or {}

    def reset(self, seed: int) -> None:
        if not self.attempt:
            self._load()
        self._saved.restore()
        if self.model.nkey:
            mujoco.mj_resetDataKeyframe(self.model, self.data, 0)
        else:
            mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:] = self._start
        mujoco.mj_fwdPosition(self.model, self.data)
        self.data.ctrl[self._is_servo] = self.data.actuator_length[self._is_servo]
        mujoco.mj_forward(self.model, self.data)
        self.attempt += 1

    def step(self, action: Float64Array) -> bool:
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, self._physics_steps)
        return True

    def resting_action(self) -> Float64Array:
        return np.where(self._is_servo, self.data.ctrl, 0.0)

    def _load(self) -> None:
        path = self._file()
        try:
            spec = self._spec(path)
            self.model = spec.compile()
            if needs_floor := placing.lacks_ground(self.model):
                placing.add_floor(spec)
                self.model = spec.compile()
        except ValueError as error:
            complaint = " ".join(str(error).removeprefix("Error: ").split())
            raise UsageError(f"{path}: MuJoCo cannot load it: {complaint}") from error
        self.data = placing.posed(self.model, self._pose)
        if self._floating or needs_floor:
            placing.set_down(self.data)
        self._start, self._saved = self.data.qpos.copy(), SavedModel(self.model)
        self._physics_steps = max(round(1 / self._control_hz / self.model.opt.timestep), 1)
        self.step_s = self._physics_steps * self.model.opt.timestep
        self.action_size, self._is_servo = self.model.nu, is_position_servo(self.model)

    def _file(self) -> Path:
        try:
            named = self._path() if callable(self._path) else self._path
        except ModuleNotFoundError as error:
            way_out = INSTALL if error.name in OF_THE_EXTRA else "Install it."
            raise UsageError(f"This scenario's model is in {error.name}. {way_out}") from error
        return self._folder / Path(str(named)).expanduser()

    def _spec(self, path: Path) -> mujoco.MjSpec:
        spec, is_urdf = read_description(path)
        if self._edit:
            self._edit(spec)
        if has_no_drives := not spec.actuators:
            add_motors(spec)
        if not spec.actuators:
            raise UsageError(f"{path}: has no actuator, hinge or slide, so nothing can move it.")
        if self._floating:
            placing.free_the_base(spec)
        if has_no_drives or self._servos:
            make_servos(spec)
        if is_urdf:
            placing.excuse_neighbours(spec, self._pose)
        return spec
