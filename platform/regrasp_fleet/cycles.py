"""A cycle is an episode, reduced to its motion and a few measures."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.records import Episode
from regrasp.core.robust import usual

ALARMS = "alarms"
"""The measure that counts the champion's alarms in a cycle."""
Key = tuple[str, str]
"""A measure, and the channel that it is of."""
Cycles = Sequence["Cycle"]


@dataclass(frozen=True)
class Trajectory:
    """Channels at even steps, as steps x channels."""

    channels: tuple[str, ...]
    values: Float64Array
    step_s: float


@dataclass(frozen=True)
class Cycle:
    episode: Episode
    robot: str
    program: str
    """What labels say of its program and payload, if anything."""
    is_good: bool
    motion: Trajectory | None
    measures: dict[Key, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Alert:
    kind: str
    robot: str
    log: str
    channel: str
    value: float
    message: str
    episode_id: str
    log_id: str

    @classmethod
    def of(cls, kind: str, cycle: Cycle, channel: str, value: float, message: str) -> "Alert":
        episode = cycle.episode
        ids = episode.episode_id, episode.log_id
        return cls(kind, cycle.robot, episode.log, channel, float(value), message, *ids)


@dataclass(frozen=True)
class Trend:
    """One measure over a robot's cycles, with the band that is usual."""

    robot: str
    measure: str
    channel: str
    values: Float64Array
    band: tuple[float, float]
    is_alerting: bool
    note: str = ""


@dataclass
class FleetComparison:
    """The alerts and trends that the comparisons collect."""

    alerts: list[Alert] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)

    def alert(self, kind: str, cycle: Cycle, channel: str, value: float, message: str) -> None:
        self.alerts.append(Alert.of(kind, cycle, channel, value, message))


def noise_of(values: Float64Array) -> Float64Array:
    """The standard deviation from one cycle to the next, to which a trend adds nothing."""
    return np.asarray(usual(np.diff(values, axis=0))[1] / np.sqrt(2))
