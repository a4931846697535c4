"""Fill a folder with simulated logs and their labels."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from regrasp.core.errors import UsageError
from regrasp.core.records import Label
from regrasp_sim.folder import LogFolder
from regrasp_sim.rollouts import Rollout
from regrasp_sim.scenarios import check_scenario, load_scenario
from regrasp_sim.seeding import Case

MOST_EPISODES = 10_000

Spread = Callable[[Callable[[Case], Rollout], Iterable[Case]], Iterable[Rollout]]


@dataclass(frozen=True)
class SimulationSummary:
    """What happened in the simulated logs. `failures` counts them by cause."""

    logs: int
    failures: Mapping[str, int]
    recoveries_worked: int
    recoveries_failed: int


def simulate(
    scenario: str, out: Path, episodes: int, seed: int, spread: Spread = map
) -> SimulationSummary:
    """Write one MCAP log for each episode into `out`, and their rows into its labels.csv.

    `spread` is a map that keeps the order. An episode depends on the seed and its own number
    alone, so asking again for more episodes, or with another seed, only adds logs.
    """
    check_request(scenario, episodes, seed)
    labels: list[Label] = []
    folder = LogFolder(out, scenario)
    for rollout in spread(record, [Case(scenario, seed, index) for index in range(episodes)]):
        folder.add(rollout)
        labels += rollout.recording.labels if rollout.recording else ()
    causes = Counter(label.value for label in labels if label.kind == "failure")
    del causes["none"]
    recoveries = Counter(label.value for label in labels if label.kind == "recovery_outcome")
    return SimulationSummary(
        logs=episodes,
        failures=dict(sorted(causes.items())),
        recoveries_worked=recoveries["success"],
        recoveries_failed=recoveries["failure"],
    )


def record(case: Case) -> Rollout:
    """Record an attempt under the demonstrator. The result depends on the case alone."""
    from regrasp_sim.references import demonstrator
    from regrasp_sim.runner import rollout

    policy = demonstrator(load_scenario(case.scenario), case.random("teacher"))
    return rollout(case, policy, record=True)


def check_request(scenario: str, episodes: int, seed: int) -> None:
    check_scenario(scenario)
    if not 1 <= episodes <= MOST_EPISODES:
        raise UsageError(
            f"Cannot simulate {episodes} episodes. Ask for 1 to {MOST_EPISODES:,}; "
            "another seed adds more to the same folder."
        )
    if not 0 <= seed < 2**64:
        raise UsageError(f"Cannot use {seed} as a seed. Give a whole number from 0 to 2^64 - 1.")
