"""Fictional working days. Each has its own sensor errors, so that a split by day is a real test."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from regrasp.arrays import NS_PER_S, Float64Array

DAYS = 9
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
    def of_episode(cls, index: int) -> "Day":
        """Episodes take turns, so that even a few cover every day."""
        number = index % DAYS
        random = np.random.default_rng(number)
        return cls(
            number=number,
            noise=random.uniform(0.7, 1.4),
            latency_s=random.uniform(0.001, 0.004),
            light=random.uniform(0.75, 1.1),
        )

    @property
    def morning(self) -> datetime:
        """When work begins."""
        return FIRST_MORNING + timedelta(days=self.number)

    def start_ns(self, index: int, random: np.random.Generator) -> int:
        """When an episode of this day starts."""
        slot_s = int(self.morning.timestamp()) + index // DAYS * SECONDS_BETWEEN_EPISODES
        return slot_s * NS_PER_S + int(random.integers(10 * NS_PER_S))

    def bias(self, sensor: str, channels: int) -> Float64Array:
        """A sensor's offsets on this day, in standard deviations."""
        return np.random.default_rng([self.number, *sensor.encode()]).standard_normal(channels)
