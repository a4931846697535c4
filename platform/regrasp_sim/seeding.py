"""The seeds of an attempt, and its domain randomisation."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

WIDER = 0.15
"""In evaluation each range grows at both ends by this share of its width."""


class CasePool(IntEnum):
    """What an attempt is for. No two pools share an attempt, whatever their seeds."""

    TRAINING = 0
    """Some attempts are set up to fail, and some are not."""
    PRACTICE = 1
    """Training's ranges, and every attempt meets a failure. A model's rollouts may be kept."""
    EVALUATION = 2
    """Wider ranges, and every attempt meets a failure. Never stored as a log to learn from."""


@dataclass(frozen=True)
class Case:
    """Names one attempt. All that is random about it follows from these four."""

    scenario: str
    seed: int
    index: int
    pool: CasePool = CasePool.TRAINING

    def random(self, purpose: str, number: int = 0) -> np.random.Generator:
        """A generator for one purpose, so that drawing more for one changes no other."""
        key = [self.pool, self.index, number, *purpose.encode()]
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))


class ParameterSampler:
    """Draws an attempt's parameters, and keeps them as its tags."""

    def __init__(self, random: np.random.Generator, pool: CasePool) -> None:
        self.random = random
        self.tags: dict[str, float] = {}
        self._wider = WIDER if pool is CasePool.EVALUATION else 0.0

    def draw(self, tag: str, low: float, high: float) -> float:
        """A value from training's range, or in evaluation from a wider one."""
        beyond = self._wider * (high - low)
        self.tags[tag] = self.random.uniform(low - beyond, high + beyond)
        return self.tags[tag]

    def side(self) -> float:
        """-1 or 1."""
        return float(self.random.choice([-1, 1]))


@dataclass(frozen=True)
class Drives:
    """How one robot's drives differ from the next one's."""

    stiffness: float
    """A factor on the gain of each servo."""
    backlash: float
    """A factor on the play in each gear."""
    wear: float
    """A factor on the dry friction in each joint."""

    @classmethod
    def draw(cls, sampler: ParameterSampler) -> "Drives":
        """Those of a robot of any age."""
        return cls(
            stiffness=sampler.draw("stiffness", 0.85, 1.15),
            backlash=sampler.draw("backlash", 0.3, 1.7),
            wear=sampler.draw("wear", 0.3, 1.7),
        )

    def after_play(self, driven: float, wanted: float, usual_play: float) -> float:
        """Where a gear's driven side ends up: it stays until the play is taken up."""
        play = usual_play * self.backlash
        return min(max(driven, wanted - play), wanted + play)
