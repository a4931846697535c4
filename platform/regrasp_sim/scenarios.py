"""The table of scenarios. Listing them imports no simulator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from regrasp.core.errors import UsageError, list_choices
from regrasp.profile.model import SafetySettings

if TYPE_CHECKING:
    from regrasp_sim.seeding import ParameterSampler
    from regrasp_sim.world import World

SCENARIOS = ("pick", "insert", "navigate", "balance")
"""Each is a package, whose module `scenario` has a `SCENARIO`."""


@dataclass(frozen=True)
class Scenario:
    """A task, the ways in which it fails, and what can be done about them."""

    build: Callable[[str | None, "ParameterSampler"], "World"]
    """Makes a world that is set up for a failure of this cause, or for none."""
    remedies: Mapping[str, str]
    """Each cause with the expert's recovery. Whether that works is up to the physics."""
    reaction_s: float
    """How long after a failure's onset the reference policies answer."""
    limits: SafetySettings
    commands: tuple[str, ...] = ()
    """The channels, as `stream:channel`, that a motion's columns stand for."""

    @property
    def causes(self) -> tuple[str, ...]:
        return tuple(self.remedies)

    @property
    def recoveries(self) -> tuple[str, ...]:
        """The recoveries that the controller can carry out."""
        return tuple(dict.fromkeys(self.remedies.values()))


def load_scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        choices = list_choices(name, SCENARIOS)
        raise UsageError(f'There is no scenario "{name}". Choose from: {choices}.')
    scenario: Scenario = import_module(f"regrasp_sim.{name}.scenario").SCENARIO
    return scenario
