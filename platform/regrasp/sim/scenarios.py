"""The table of scenarios. Listing them imports no simulator."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from regrasp.records import Label

SCENARIOS = {
    "pick": "regrasp.sim.pick.scenario",
}
"""Each module has a function `record(seed, index) -> Recording`."""


@dataclass(frozen=True)
class Recording:
    """One simulated attempt: its MCAP file, and what the simulator knows to have happened."""

    mcap: bytes
    labels: tuple[Label, ...]


def record(scenario: str, seed: int, index: int) -> Recording:
    """Simulate one attempt. The result depends on the arguments alone."""
    recorder: Callable[[int, int], Recording] = import_module(SCENARIOS[scenario]).record
    return recorder(seed, index)
