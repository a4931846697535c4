"""Fictional working days. Each has its own sensor errors, so that a split by day is a real test."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.units import NS_PER_S
from regrasp_sim.seeding import Case, CasePool, ParameterSampler

DAYS = 9
EVALUATION_DAYS = 50
FIRST_MORNING = datetime(2025, 3, 3, 8, tzinfo=UTC)
SECONDS_BETWEEN_EPISODES = 30


@dataclass(frozen=True)
class Day:
    """What all of a day's episodes share, whatever their seed."""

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
        sampler = ParameterSampler(np.random.default_rng(number), case.pool)
        return cls(
            number=number,
            noise=sampler.draw("noise", 0.7, 1.4),
            latency_s=sampler.draw("latency_s", 0.001, 0.004),
            light=sampler.draw("light", 0.75, 1.1),
        )

    @property
    def tags(self) -> dict[str, float]:
        """What was drawn for the day."""
        return {"noise": self.noise, "latency_s": self.latency_s, "light": self.light}

    @property
    def morning(self) -> datetime:
        """When work begins."""
        return FIRST_MORNING + timedelta(days=self.number)

    def start_ns(self, case: Case) -> int:
        """When an episode of this day starts."""
        slot_s = int(self.morning.timestamp()) + case.index // DAYS * SECONDS_BETWEEN_EPISODES
        return slot_s * NS_PER_S + int(case.random("start").integers(10 * NS_PER_S))

    def bias(self, sensor: str, channels: int) -> Float64Array:
        """A sensor's offsets on this day, in standard deviations."""
        return np.random.default_rng([self.number, *sensor.encode()]).standard_normal(channels)
