"""The interface of a policy, and the reference policies that a model is measured against."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from regrasp.core.arrays import Float32Array, Float64Array
from regrasp_sim.scenarios import Scenario

DECISION_S = 0.02
"""A policy is asked this often."""
GIVE_UP = "give_up"
"""Stop, and leave the task to a person. The attempt has then failed."""
RETRY = "retry"
"""Repeat the step that failed, and change nothing."""

GUESSING = 0.5
"""The share of attempts in which the demonstrator first takes any recovery, whatever the cause."""
IDLING = 0.08
"""The share in which it does nothing, so that logs also show a failure running its course."""
DEMONSTRATOR_DELAY = (0.8, 1.6)
"""Its reaction time, as a multiple of the expert's."""


class Message(NamedTuple):
    """One message, with the channels that reading it from the log gives. Cameras add pixels."""

    stream: str
    log_time_ns: int
    stamp_ns: int
    channels: tuple[str, ...]
    values: Float32Array
    pixels: NDArray[Any] | None = None


@dataclass(frozen=True)
class Decision:
    """One of the scenario's recoveries, `RETRY` or `GIVE_UP`.

    It replaces a recovery under way, unless it is the same. With `motion`, which is steps x the
    scenario's `commands`, the robot follows those rows instead of the recovery's own path. A new
    chunk replaces what is left of the last, and once none is left the task goes on from there.
    """

    recovery: str
    motion: Float32Array | Float64Array | None = None
    step_s: float = DECISION_S


class Policy(Protocol):
    """Watches one attempt through the robot's messages alone."""

    def receive(self, message: Message) -> None:
        """Take a message. They come in order of arrival."""

    def decide(self, time_ns: int, recovering: str | None) -> Decision | None:
        """Answer, or None to let the robot go on. `recovering` is the recovery under way."""


@dataclass(frozen=True)
class ReferencePolicy:
    """Sees each true failure, and answers after `reaction_s` unless a recovery is under way."""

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
