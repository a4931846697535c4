"""What a scenario is, and how one is found by its name."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from regrasp.core.errors import UsageError
from regrasp.engine.extensions import naming_errors
from regrasp.evaluation.closed_loop import SCENARIOS, RolloutOptions, Simulator
from regrasp.profile.model import SafetySettings
from regrasp_sim.seeding import ParameterSampler
from regrasp_sim.world import World

if TYPE_CHECKING:
    from regrasp.models.model import Model
    from regrasp_sim.rollouts import Rollout
    from regrasp_sim.scores import ClosedLoopScores

WorldBuilder = Callable[[str | None, ParameterSampler], World]
"""Makes a world that is set up for a failure of this cause, or for none."""


@dataclass(frozen=True)
class Scenario(Simulator):
    """A task, the ways in which it fails, and what can be done about them."""

    build: WorldBuilder
    deck: tuple[str, ...]
    """The causes that attempts are dealt. A common one is in it more than once."""
    recoveries: tuple[str, ...]
    """Those that the controller can carry out."""
    reaction_s: float
    """How long after a failure's onset the reference policies answer."""
    limits: SafetySettings
    remedies: Mapping[str, str] = field(default_factory=dict)
    """The expert's recovery for each cause. Without this table it tries them all, each time."""

    @classmethod
    def with_remedies(
        cls,
        name: str,
        build: WorldBuilder,
        remedies: Mapping[str, str],
        reaction_s: float,
        limits: SafetySettings,
    ) -> "Scenario":
        """One whose recoveries were each written for a cause."""
        recoveries = tuple(dict.fromkeys(remedies.values()))
        return cls(name, build, tuple(remedies), recoveries, reaction_s, limits, remedies)

    @property
    def causes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.deck))

    def screen(self, model: "Model", attempts: int, seed: int) -> Sequence["Rollout"]:
        from regrasp_sim.closed_loop import screen

        return screen(self.name, model, attempts, seed)

    def evaluate(
        self,
        model: "Model",
        forest: Callable[[], "Model | None"],
        attempts: int,
        seed: int,
        options: RolloutOptions,
    ) -> "ClosedLoopScores":
        from regrasp_sim.closed_loop import compare

        return compare(self.name, model, forest, attempts, seed, options)


def load_scenario(name: str) -> Scenario:
    """One that is registered, or whose file is in use."""
    scenario = SCENARIOS.get(name)
    if not isinstance(scenario, Scenario):
        raise UsageError(f"{name} belongs to another simulator, which records its logs itself.")
    return scenario


def naming_errors_of(name: str) -> AbstractContextManager[None]:
    """Turn an error in a team's own scenario into a message that names its file and line."""
    load_scenario(name)
    return naming_errors(SCENARIOS.extensions()[name].code, f"simulating {name}", UsageError)
