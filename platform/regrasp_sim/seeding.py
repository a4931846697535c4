"""The seeds of an attempt, and the domain randomisation of its robot and its day."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from functools import cache

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.units import NS_PER_S
from regrasp.profile.simulation_fit import SimulationFit

WIDER = 0.15
"""In evaluation each range grows at both ends by this share of its width."""

DAYS = 9
EVALUATION_DAYS = 50
FIRST_SERVICE_WEEK, SERVICE_WEEKS, WORKING_DAYS, DAYS_PER_WEEK = 9, 52, 5, 7
FIRST_MORNING = datetime(2025, 3, 3, 8, tzinfo=UTC)
SECONDS_BETWEEN_EPISODES = 30


class CasePool(IntEnum):
    """What an attempt is for. No two pools share an attempt, whatever their seeds."""

    TRAINING = 0
    """Some attempts are set up to fail, and some are not."""
    PRACTICE = 1
    """Training's ranges, and every attempt meets a failure. A model's rollouts may be kept."""
    EVALUATION = 2
    """Wider ranges, and every attempt meets a failure. Never stored as a log to learn from."""
    SERVICE = 3
    """As in training, but on later days: each seed has a working week of its own."""

    @property
    def always_fails(self) -> bool:
        return self in (CasePool.PRACTICE, CasePool.EVALUATION)


@dataclass(frozen=True)
class Case:
    """Names one attempt. All that is random about it follows from the first four fields."""

    scenario: str
    seed: int
    index: int
    pool: CasePool = CasePool.TRAINING
    undisturbed: bool = False
    """Whether it is the twin of that attempt: the same robot and task, with no fault."""
    fit: SimulationFit | None = field(default=None, hash=False, repr=False)
    """How the scenario's sensors and joints are changed to be like a real robot's."""

    def random(self, purpose: str, number: int = 0) -> np.random.Generator:
        """A generator for one purpose, so that drawing more for one changes no other."""
        key = [self.pool, self.index, number, *purpose.encode()]
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))


class ParameterSampler:
    """Draws an attempt's parameters, and keeps them as its tags."""

    def __init__(self, random: np.random.Generator, pool: CasePool) -> None:
        self.random, self.pool = random, pool
        self.tags: dict[str, float] = {}
        self._wider = WIDER if pool is CasePool.EVALUATION else 0.0

    def draw(self, tag: str, low: float, high: float) -> float:
        """A value from training's range, or in evaluation from a wider one."""
        beyond = self._wider * (high - low)
        # A range that keeps to one side of zero, as that of a mass does, stays there.
        lowest = max(low - beyond, low / 2) if low >= 0 else low - beyond
        highest = min(high + beyond, high / 2) if high <= 0 else high + beyond
        self.tags[tag] = self.random.uniform(lowest, highest)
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
        stiffness = sampler.draw("stiffness", 0.85, 1.15)
        return cls(stiffness, sampler.draw("backlash", 0.3, 1.7), sampler.draw("wear", 0.3, 1.7))

    def after_play(self, driven: float, wanted: float, usual_play: float) -> float:
        """Where a gear's driven side ends up: it stays until the play is taken up."""
        play = usual_play * self.backlash
        return min(max(driven, wanted - play), wanted + play)


@dataclass(frozen=True)
class Day:
    """A fictional working day. Each has its own sensor errors, so a split by day is a real test."""

    number: int
    noise: float
    """A factor on the noise of every sensor."""
    latency_s: float
    """The least time from a sensor's stamp to the recorder."""
    light: float

    @classmethod
    def of(cls, case: Case) -> "Day":
        """Episodes cycle through the days, so a few cover them all. Evaluation uses later days."""
        number = case.index % DAYS
        if case.pool is CasePool.EVALUATION:
            number = DAYS + case.index % EVALUATION_DAYS
        elif case.pool is CasePool.SERVICE:
            week = FIRST_SERVICE_WEEK + case.seed % SERVICE_WEEKS
            number = week * DAYS_PER_WEEK + case.index % WORKING_DAYS
        sampler = ParameterSampler(np.random.default_rng(number), case.pool)
        noise, latency_s = sampler.draw("noise", 0.7, 1.4), sampler.draw("latency_s", 0.001, 0.004)
        return cls(number, noise, latency_s, sampler.draw("light", 0.75, 1.1))

    @property
    def tags(self) -> dict[str, float]:
        return {"noise": self.noise, "latency_s": self.latency_s, "light": self.light}

    @property
    def morning(self) -> datetime:
        return FIRST_MORNING + timedelta(days=self.number)

    def start_ns(self, case: Case) -> int:
        """When an episode of this day starts."""
        slot = case.index // (WORKING_DAYS if case.pool is CasePool.SERVICE else DAYS)
        slot_s = int(self.morning.timestamp()) + slot * SECONDS_BETWEEN_EPISODES
        return slot_s * NS_PER_S + int(case.random("start").integers(10 * NS_PER_S))

    def latency_around(self, usual_s: float) -> float:
        """This day's least latency for a fitted stream. A very short one varies in proportion."""
        unfitted_s = _usual_latency_s()
        return usual_s + (self.latency_s - unfitted_s) * min(usual_s / unfitted_s, 1)

    def bias(self, sensor: str, channels: int) -> Float64Array:
        """A sensor's offsets on this day, in standard deviations."""
        return np.random.default_rng([self.number, *sensor.encode()]).standard_normal(channels)


@cache
def _usual_latency_s() -> float:
    return float(np.median([Day.of(Case("", 0, index)).latency_s for index in range(DAYS)]))
