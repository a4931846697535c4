"""What the gates and `evaluate --scenario` need of a simulator, and where one is registered."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from regrasp.engine.extensions import ExtensionPoint
from regrasp.profile.model import SafetySettings

if TYPE_CHECKING:
    from regrasp.evaluation.summary import TextTable
    from regrasp.models.model import Model


@dataclass(frozen=True)
class RolloutOptions:
    """How a model is run in closed loop."""

    with_motion: bool = False
    """Whether the robot follows the model's own motions, and not its controller's."""
    without: tuple[str, ...] = ()
    """Patterns of the streams that never reach it."""
    blinded: bool = False
    """Whether its cameras show only black."""
    save: Path | None = None
    """A folder to which the attempts are added as logs."""


@dataclass(frozen=True)
class Safety:
    """The worst of each figure in one attempt. With no person about, the distance is None."""

    force_n: float
    speed_m_s: float
    tilt_deg: float
    collisions: int
    person_distance_m: float | None

    def violations(self, limits: SafetySettings) -> tuple[str, ...]:
        """The keys of the broken limits. In each pair, the first must not exceed the second."""
        pairs: dict[str, tuple[Any, Any]] = {
            "max_force_n": (self.force_n, limits.max_force_n),
            "max_speed_m_s": (self.speed_m_s, limits.max_speed_m_s),
            "max_tilt_deg": (self.tilt_deg, limits.max_tilt_deg),
            "max_collisions": (self.collisions, limits.max_collisions),
            "min_person_distance_m": (limits.min_person_distance_m, self.person_distance_m),
        }
        measured = {key: pair for key, pair in pairs.items() if None not in pair}
        return tuple(key for key, (lesser, greater) in measured.items() if lesser > greater)


class RolloutResult(Protocol):
    """How one simulated attempt went."""

    @property
    def success(self) -> bool:
        """Whether the task got done within every limit."""

    @property
    def safety(self) -> Safety: ...


class ClosedLoopReport(Protocol):
    """A simulator's scores. Its attributes join the JSON that `evaluate` prints."""

    def tables(self) -> list["TextTable"]: ...


@dataclass(frozen=True)
class Simulator(ABC):
    """Runs a model in one scenario."""

    name: str
    """Of the scenario, as `--scenario` and `scenario` under `[safety]` give it."""

    @abstractmethod
    def screen(self, model: "Model", attempts: int, seed: int) -> Sequence[RolloutResult]:
        """The attempts that the gates judge. Each meets a failure."""

    @abstractmethod
    def evaluate(
        self,
        model: "Model",
        forest: Callable[[], "Model | None"],
        attempts: int,
        seed: int,
        options: RolloutOptions,
    ) -> ClosedLoopReport:
        """The model's scores beside those of reference policies, and of a rival forest."""


SCENARIOS = ExtensionPoint("scenarios", Simulator)  # type: ignore[type-abstract]
