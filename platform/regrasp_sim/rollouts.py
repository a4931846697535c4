"""What happened in an attempt: its events, the labels that state them, and its result."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from regrasp.core.records import Label
from regrasp.evaluation.closed_loop import Safety
from regrasp_sim.policy import CALL_FOR_HELP
from regrasp_sim.seeding import Case

if TYPE_CHECKING:
    from regrasp_sim.world import World


@dataclass
class RecoverySpan:
    """A recovery, and the ticks at which it began and ended."""

    recovery: str
    start: int
    end: int


class EventLog:
    """An attempt's phases, its recoveries and its failures, which all have the first one's cause.

    With `counts_relapses`, trouble that a recovery has ended and that returns is another failure.
    Otherwise the first lasts until the attempt is mended for good.
    """

    def __init__(self, counts_relapses: bool) -> None:
        self._counts_relapses = counts_relapses
        self._in_trouble: list[bool] = []
        self.cause: str | None = None
        self.onset = 0
        self.recoveries: list[RecoverySpan] = []
        self._phases: list[str] = []

    @property
    def tick(self) -> int:
        """The number of the last tick."""
        return len(self._phases) - 1

    def note(self, world: "World") -> None:
        """Call this after every tick."""
        self._phases.append(world.phase)
        self._in_trouble.append(bool(world.failure))
        if self.cause is None and world.failure:
            self.cause, self.onset = world.failure, self.tick
        if world.recovering:
            self.recoveries[-1].end = self.tick

    def begin_recovery(self, recovery: str) -> None:
        self.recoveries.append(RecoverySpan(recovery, self.tick, self.tick))

    def labels(self, time_ns: Callable[[int], int], success: bool, safe: bool) -> Iterator[Label]:
        """A recovery has worked if the attempt then succeeded without another."""
        for phase, run in groupby(range(len(self._phases)), key=self._phases.__getitem__):
            ticks = list(run)
            yield Label("phase", phase, time_ns(ticks[0]), time_ns(ticks[-1]))
        if self.cause:
            for onset, end in self._failures(success):
                yield Label("failure", self.cause, time_ns(onset), time_ns(end))
            yield Label("severity", "minor" if success else "major" if safe else "critical")
        else:
            yield Label("failure", "none")
        for span in self.recoveries:
            end_ns = time_ns(span.end)
            worked = success and span is self.recoveries[-1]
            yield Label("recovery", span.recovery, time_ns(span.start), end_ns)
            yield Label("recovery_outcome", _outcome(worked), end_ns, end_ns)
        yield Label("outcome", _outcome(success))

    def _failures(self, success: bool) -> Iterator[tuple[int, int]]:
        """Each lasts until a recovery ends it, so its aftermath is not labelled clean."""
        if not self._counts_relapses:
            is_recovered = success and self.recoveries and self.recoveries[-1].end > self.onset
            yield self.onset, self.recoveries[-1].end if is_recovered else self.tick
            return
        onset: int | None = self.onset
        while onset is not None:
            ends = (span.end for span in self.recoveries if span.end > onset)
            answered = next(ends, onset if success else self.tick)
            end = self._first_tick(answered, in_trouble=False) or self.tick
            yield onset, end
            onset = self._first_tick(end + 1, in_trouble=True)

    def _first_tick(self, start: int, in_trouble: bool) -> int | None:
        ticks = range(start, self.tick + 1)
        return next((tick for tick in ticks if self._in_trouble[tick] == in_trouble), None)


def _outcome(success: bool) -> str:
    return "success" if success else "failure"


@dataclass(frozen=True)
class SimulatedLog:
    """An attempt as a log: its MCAP file, its labels, its image streams and its commands."""

    mcap: bytes
    labels: tuple[Label, ...]
    cameras: tuple[str, ...]
    commands: tuple[str, ...]


@dataclass(frozen=True)
class Rollout:
    """How an attempt went."""

    case: Case
    finished: bool
    """Whether the task got done, safely or not."""
    safety: Safety
    violations: tuple[str, ...]
    """The scenario's limits that were broken."""
    cause: str | None
    recoveries: tuple[tuple[float, str], ...]
    """Each with the seconds from the attempt's start to its own."""
    gave_up: bool
    tags: Mapping[str, float]
    duration_s: float
    branch_state: bytes | None
    """The state of the physics in which the first recovery began."""
    recording: SimulatedLog | None

    @property
    def ended_well(self) -> bool:
        """Whether the task got done within every limit, perhaps with a person's help."""
        return self.finished and not self.violations

    @property
    def asked_for_help(self) -> bool:
        return self.gave_up or any(name == CALL_FOR_HELP for _, name in self.recoveries)

    @property
    def success(self) -> bool:
        """Whether the robot alone got the task done within every limit."""
        return self.ended_well and not self.asked_for_help
