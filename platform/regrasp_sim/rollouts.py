"""The result of running one attempt."""

from collections.abc import Mapping
from dataclasses import dataclass

from regrasp.core.records import Label
from regrasp.evaluation.closed_loop import Safety
from regrasp_sim.seeding import Case


@dataclass(frozen=True)
class SimulatedLog:
    """An attempt as a log: its MCAP file, its labels, and the streams that hold images."""

    mcap: bytes
    labels: tuple[Label, ...]
    cameras: tuple[str, ...]


@dataclass(frozen=True)
class Rollout:
    """How an attempt went. Times are seconds from its start."""

    case: Case
    finished: bool
    """Whether the task got done, safely or not."""
    safety: Safety
    violations: tuple[str, ...]
    """The scenario's limits that were broken."""
    cause: str | None
    onset_s: float | None
    recoveries: tuple[tuple[float, str], ...]
    gave_up: bool
    duration_s: float
    tags: Mapping[str, float]
    recording: SimulatedLog | None

    @property
    def success(self) -> bool:
        """Whether the task got done within every limit."""
        return self.finished and not self.violations
