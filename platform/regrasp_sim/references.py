"""Reference policies to measure a model against. They read the simulator's true failure."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regrasp_sim.policy import RETRY, Decision
from regrasp_sim.scenarios import Scenario
from regrasp_sim.world import World

GUESSING = 0.5
"""The share of attempts in which the demonstrator first takes any recovery, whatever the cause."""
IDLING = 0.08
"""The share in which it does nothing, so that logs also show a failure running its course."""
DEMONSTRATOR_DELAY = (0.8, 1.6)
"""Its reaction time, as a multiple of the expert's."""


@dataclass(frozen=True)
class ReferencePolicy:
    """Answers each failure `reaction_s` after its onset, unless a recovery is under way."""

    choices: Mapping[str, str]
    reaction_s: float
    repeats: bool = True
    """Whether it tries again what it has just tried."""
    first: str | None = None
    """What it tries first, whatever the cause."""


def references(scenario: Scenario) -> dict[str, ReferencePolicy]:
    """`none`, `retry`, each recovery as the answer to everything, and `expert`."""
    fixed = {
        name: ReferencePolicy(dict.fromkeys(scenario.causes, name), scenario.reaction_s)
        for name in (RETRY, *scenario.recoveries)
    }
    expert = ReferencePolicy(scenario.remedies, scenario.reaction_s, repeats=False)
    return {"none": ReferencePolicy({}, scenario.reaction_s), **fixed, "expert": expert}


def demonstrator(scenario: Scenario, random: np.random.Generator) -> ReferencePolicy:
    """The policy of a simulated log: an expert that is often wrong at first, and at times late."""
    guess = scenario.recoveries[random.integers(len(scenario.recoveries))]
    return ReferencePolicy(
        choices={} if random.random() < IDLING else scenario.remedies,
        reaction_s=scenario.reaction_s * random.uniform(*DEMONSTRATOR_DELAY),
        repeats=False,
        first=guess if random.random() < GUESSING else None,
    )


class Supervisor:
    """Runs a reference policy through one attempt."""

    def __init__(self, reference: ReferencePolicy) -> None:
        self._reference = reference
        self._noticed: tuple[float, str] | None = None
        self._last: str | None = None

    def decide(self, world: World) -> Decision | None:
        """Call this at every tick."""
        reference = self._reference
        if self._noticed is None:
            if world.failure in reference.choices and world.recovering is None:
                self._noticed = world.time_s, str(world.failure)
            return None
        onset_s, cause = self._noticed
        if world.time_s - onset_s < reference.reaction_s:
            return None
        self._noticed = None
        choice = reference.choices[cause]
        if self._last is None:
            choice = reference.first or choice
        elif choice == self._last and not reference.repeats:
            return None
        self._last = choice
        return Decision(choice)
