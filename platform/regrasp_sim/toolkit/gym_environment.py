"""A Gymnasium environment on MuJoCo as a plant."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import UsageError
from regrasp_sim.toolkit.plant import Plant, SavedModel

INSTALL = 'In regrasp\'s checkout, run: pip install ".[sim]"'
OF_THE_EXTRA = ("gymnasium", "ogbench")


class GymEnvironment(Plant):
    """An environment by its id with the options of `gymnasium.make`, or a function that makes one.

    Its `unwrapped` must have MuJoCo's `model` and `data`, and its actions must be a `Box`.
    """

    _saved: SavedModel

    def __init__(self, environment: str | Callable[[], Any], **options: Any) -> None:
        self._environment, self._options = environment, options

    def reset(self, seed: int) -> None:
        if self.env is None:
            self._load()
        self._saved.restore()
        self._reset(self.env, seed)
        if self.model is not self._saved.model:
            self._saved = SavedModel(self.model)
        self.attempt += 1

    def step(self, action: Float64Array) -> bool:
        self.observation, _, terminated, truncated, self.info = self.env.step(action)
        return not (terminated or truncated)

    def resting_action(self) -> Float64Array:
        return np.zeros(self.action_size)

    def _load(self) -> None:
        env = self._make()
        self._reset(env, seed=0)
        shape = list(env.action_space.shape or ())
        if len(shape) != 1:
            raise UsageError(f"{env}: its actions are {env.action_space}, and not a flat Box.")
        self._saved, self.action_size = SavedModel(self.model), shape[0]
        before_s = self.data.time
        env.step(self.resting_action())
        self.env, self.step_s = env, round(self.data.time - before_s, 9)

    def _make(self) -> Any:
        try:
            if callable(self._environment):
                return self._environment(**self._options)
            import gymnasium

            return gymnasium.make(self._environment, **self._options)
        except ModuleNotFoundError as error:
            if error.name not in OF_THE_EXTRA:
                raise
            raise UsageError(f"This scenario needs {error.name}. {INSTALL}") from error

    def _reset(self, env: Any, seed: int) -> None:
        """Some environments compile their model anew, so it is looked up each time."""
        env.action_space.seed(seed)
        self.observation, self.info = env.reset(seed=seed)
        self.model, self.data = (getattr(env.unwrapped, name, None) for name in ("model", "data"))
        if not (isinstance(self.model, mujoco.MjModel) and isinstance(self.data, mujoco.MjData)):
            raise UsageError(f"{env}: does not run on MuJoCo, as it has no `model` and `data`.")
