"""The plant is what a controller acts on: a MuJoCo model, and the way in which it is stepped."""

from abc import ABC, abstractmethod
from typing import Any

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array

BULK = ("mesh_", "tex_", "bvh_", "oct_", "skin_", "hfield_data")
"""Prefixes of a model's large arrays, which no attempt changes."""


class Plant(ABC):
    """Loading a model can take seconds, so a process keeps one, and runs an attempt at a time."""

    model: mujoco.MjModel
    data: mujoco.MjData
    step_s: float
    """The time from one action to the next."""
    action_size: int
    env: Any = None
    observation: Any = None
    info: Any = None
    attempt = 0
    """How often it has been reset."""

    @abstractmethod
    def reset(self, seed: int) -> None:
        """Start an attempt, with the model as it was loaded. The first call loads it."""

    @abstractmethod
    def step(self, action: Float64Array) -> bool:
        """Advance by `step_s`. False if the plant itself has ended the attempt."""

    @abstractmethod
    def resting_action(self) -> Float64Array:
        """What leaves the robot where it is, as far as that can be known."""


class SavedModel:
    """A model's parameters, so that one attempt's faults and draws do not reach the next."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        names = (name for name in dir(model) if not name.startswith(("_", *BULK)))
        arrays = (getattr(model, name) for name in names)
        self._arrays = [(own, own.copy()) for own in arrays if _is_writable_array(own)]
        self._settings = [
            (group, name, np.copy(getattr(group, name)))
            for group in (model.opt, model.stat)
            for name in dir(group)
            if not name.startswith("_")
        ]

    def restore(self) -> None:
        for own, saved in self._arrays:
            own[...] = saved
        for group, name, saved in self._settings:
            setattr(group, name, saved if saved.ndim else saved.item())


def _is_writable_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.flags.writeable and value.size > 0
