"""What happened in an attempt, and the labels that say so."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from regrasp.core.records import Label
from regrasp_sim.world import World


@dataclass
class RecoverySpan:
    """A recovery, and the ticks at which it began and ended."""

    recovery: str
    start: int
    end: int


class EventLog:
    """Follows a world tick by tick. Of its failures it keeps the first: the others come of it."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self.onset = 0
        self.recoveries: list[RecoverySpan] = []
        self._phases: list[str] = []

    @property
    def tick(self) -> int:
        """The number of the last tick."""
        return len(self._phases) - 1

    def follow(self, world: World) -> None:
        """Note a tick."""
        self._phases.append(world.phase)
        if self.cause is None and world.failure:
            self.cause, self.onset = world.failure, self.tick
        if world.recovering:
            self.recoveries[-1].end = self.tick

    def begin(self, recovery: str) -> None:
        """Note that a recovery was called for."""
        self.recoveries.append(RecoverySpan(recovery, self.tick, self.tick))

    def labels(self, time_ns: Callable[[int], int], success: bool, safe: bool) -> Iterator[Label]:
        """A recovery has worked if the attempt then succeeded without another."""
        for phase, run in groupby(range(len(self._phases)), key=self._phases.__getitem__):
            ticks = list(run)
            yield Label("phase", phase, time_ns(ticks[0]), time_ns(ticks[-1]))
        if self.cause:
            # It lasts until it is put right, so that its aftermath is not taken for clean work.
            is_put_right = success and self.recoveries and self.recoveries[-1].end > self.onset
            end = self.recoveries[-1].end if is_put_right else self.tick
            yield Label("failure", self.cause, time_ns(self.onset), time_ns(end))
            yield Label("severity", "minor" if success else "major" if safe else "critical")
        else:
            yield Label("failure", "none")
        for each in self.recoveries:
            end_ns = time_ns(each.end)
            worked = success and each is self.recoveries[-1]
            yield Label("recovery", each.recovery, time_ns(each.start), end_ns)
            yield Label("recovery_outcome", _outcome(worked), end_ns, end_ns)
        yield Label("outcome", _outcome(success))


def _outcome(success: bool) -> str:
    return "success" if success else "failure"
