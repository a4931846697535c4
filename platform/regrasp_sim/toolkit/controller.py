"""What a user writes for a scenario: the robot's controller, and its recoveries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from numpy.typing import ArrayLike

from regrasp_sim.toolkit.simulation import Simulation


class Controller(ABC):
    """One attempt at the task. A new one is made for each, and may first arrange the scene."""

    phase = "work"
    """What the robot is doing. It becomes the logs' `phase` labels."""

    def __init__(self, sim: Simulation) -> None:
        self.sim = sim

    @abstractmethod
    def act(self) -> ArrayLike:
        """The next action."""

    @abstractmethod
    def is_done(self) -> bool:
        """Whether the task is done, which ends the attempt."""

    @abstractmethod
    def in_trouble(self) -> bool:
        """Whether a failure is under way. It may read the simulator's truth, and no model sees it.

        It is called after every step. The first time that it holds is the failure's onset.
        """

    def is_lost(self) -> bool:
        """Whether the task can no longer be done, so that the attempt need not run out its time."""
        return False

    def stop(self) -> ArrayLike:
        """The action once the robot has given up."""
        return self.sim.resting_action()

    def carry_on(self, seconds: float) -> Iterator[ArrayLike]:
        """The task's own actions for a while, for a recovery to yield."""
        return (self.act() for _ in self.steps(seconds))

    def steps(self, seconds: float) -> range:
        """The steps of so long a time, to loop over."""
        return range(max(round(seconds / self.sim.step_s), 1))


Recovery = Callable[[Any], Iterable[ArrayLike] | None]
"""Takes the controller, and yields actions. One that only changes a setting returns nothing."""
